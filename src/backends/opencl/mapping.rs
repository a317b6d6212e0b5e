//! Shows part of a memory object to the host, in place or as a copy.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use cl3::command_queue::{
    enqueue_map_buffer, enqueue_svm_map, enqueue_svm_unmap, enqueue_unmap_mem_object,
};
use cl3::ext::{self as cl, CL_FALSE, cl_mem};

use super::command::{History, enqueue};
use super::error::{Context as _, driver};
use super::handle::QueueHandle;
use super::pages::Pages;
use crate::device::Access;
use crate::error::Result;

pub(super) const MAP: &str = "map OpenCL memory to the host";

/// The bytes that a mapping covers.
pub(super) struct Window {
    pub(super) mem: cl_mem,
    /// The address of byte 0, if the object is to be mapped as SVM.
    pub(super) svm: Option<*mut c_void>,
    pub(super) bytes: Range<usize>,
}

/// It is closed or dropped before its window's object is released.
pub(super) struct Mapping {
    window: Window,
    queue: Arc<QueueHandle>,
    /// The driver's pointer and what it allows, until it is unmapped.
    mapped: Option<(NonNull<u8>, Access)>,
    /// What the host works on where the driver's pointer will not do.
    copy: Option<Pages>,
    /// The most that the host has been allowed.
    access: Access,
}

// SAFETY: any thread may unmap, and the pointers are handed out only under a lock.
unsafe impl Send for Mapping {}

impl Mapping {
    /// Maps nothing yet.
    pub(super) fn new(window: Window, queue: &Arc<QueueHandle>) -> Self {
        Self {
            window,
            queue: queue.clone(),
            mapped: None,
            copy: None,
            access: Access::Read,
        }
    }

    pub(super) fn host_access(&self) -> Access {
        self.access
    }

    /// What the driver takes the object to be mapped for.
    pub(super) fn driver_access(&self) -> Option<Access> {
        self.mapped.map(|(_, access)| access)
    }

    /// Where the host finds the window's first byte. If `detached`, a first call leaves a
    /// copy there and the object unmapped.
    pub(super) fn show(
        &mut self,
        history: &mut History,
        access: Access,
        detached: bool,
    ) -> Result<NonNull<u8>> {
        let start = match (&self.copy, self.mapped) {
            (Some(copy), _) => copy.start(),
            // A mapping for reading can be neither written nor widened.
            (None, Some((mapped, Access::Read))) if access == Access::Write => self.copy(mapped)?,
            (None, Some((mapped, _))) => mapped,
            (None, None) if detached => {
                let mapped = self.map(history, Access::Read)?;
                let copy = self.copy(mapped)?;
                self.unmap(history)?;
                copy
            }
            (None, None) => self.map(history, access)?,
        };
        if access == Access::Write {
            self.access = access;
        }
        Ok(start)
    }

    /// Gives the device what the host wrote. After a failure it can be called again.
    pub(super) fn close(&mut self, history: &mut History) -> Result<()> {
        self.unmap(history)?;
        if let (Some(copy), Access::Write) = (&self.copy, self.access) {
            // Not by a write command, which a mapping of another part would forbid.
            let (copy, mapped) = (copy.start(), self.map(history, Access::Write)?);
            // SAFETY: both have this length, and the host is done with the copy.
            unsafe { copy.copy_to_nonoverlapping(mapped, self.window.bytes.len()) };
            self.copy = None;
        }
        self.unmap(history)
    }

    fn copy(&mut self, mapped: NonNull<u8>) -> Result<NonNull<u8>> {
        let len = self.window.bytes.len();
        let copy = self.copy.insert(Pages::new(len).doing(MAP)?).start();
        // SAFETY: both have this length, and nothing writes a mapping for reading.
        unsafe { mapped.copy_to_nonoverlapping(copy, len) };
        Ok(copy)
    }

    fn map(&mut self, history: &mut History, access: Access) -> Result<NonNull<u8>> {
        let flags = match access {
            Access::Read => cl::CL_MAP_READ,
            Access::Write => cl::CL_MAP_READ | cl::CL_MAP_WRITE,
        };
        let Window { mem, svm, bytes } = &self.window;
        let (offset, len) = (bytes.start, bytes.len());
        let svm = svm.map(|svm| svm.wrapping_byte_add(offset));
        let (mut start, write) = (
            svm.unwrap_or(ptr::null_mut()),
            history.last_write().cloned(),
        );
        let histories = &mut [(history, access)];
        // SAFETY: the window is part of a live object, and no mapping conflicts with this one.
        let command = unsafe {
            enqueue(&self.queue, histories, |queue, n, waits| match svm {
                Some(svm) => enqueue_svm_map(queue, CL_FALSE, flags, svm, len, n, waits),
                None => enqueue_map_buffer(
                    queue, *mem, CL_FALSE, flags, offset, len, &mut start, n, waits,
                ),
            })
        };
        let command = command.doing(MAP)?;
        let start = NonNull::new(start.cast()).ok_or_else(|| driver(MAP, cl::CL_MAP_FAILURE))?;
        self.mapped = Some((start, access));
        command.wait_after(write).map(|()| start)
    }

    fn unmap(&mut self, history: &mut History) -> Result<()> {
        let Some((start, access)) = self.mapped else {
            return Ok(());
        };
        let (Window { mem, svm, .. }, start) = (&self.window, start.as_ptr().cast());
        let histories = &mut [(history, access)];
        // SAFETY: `map` gave this pointer, and the host is done with it.
        let command = unsafe {
            enqueue(&self.queue, histories, |queue, n, waits| match svm {
                Some(_) => enqueue_svm_unmap(queue, start, n, waits),
                None => enqueue_unmap_mem_object(queue, *mem, start, n, waits),
            })
        };
        command.doing("unmap OpenCL memory")?;
        self.mapped = None;
        Ok(())
    }
}
