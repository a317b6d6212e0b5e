//! The host's access to a block: one mapping, shared by all who hold it.
//!
//! OpenCL lets a device read memory that is mapped for reading, and nothing else.
//! So the mapping has the access of its first holder, ends with its last, and
//! meanwhile refuses the commands that conflict with it.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use cl3::command_queue::{
    enqueue_map_buffer, enqueue_read_buffer, enqueue_svm_map, enqueue_svm_unmap,
    enqueue_unmap_mem_object, enqueue_write_buffer,
};
use cl3::ext::{self as cl, CL_FALSE};

use super::Granularity;
use super::backing::Pages;
use super::error::{Context as _, driver};
use super::handle::QueueHandle;
use super::queue::{History, Queue, enqueue};
use super::storage::Block;
use crate::device::Access;
use crate::error::{Error, Result};

const MAP: &str = "map OpenCL memory to the host";

/// Why a block is mapped.
#[derive(Clone, Copy)]
pub(super) enum Holder {
    /// A guard, which exclusive access to the block proves dead.
    Guard,
    /// A tensor labelled `cpu`, which only its deleter ends.
    Export,
}

/// Who is using a block.
#[derive(Default)]
pub(super) struct State {
    pub(super) history: History,
    mapping: Option<Mapping>,
    guards: usize,
    exports: usize,
}

struct Mapping {
    queue: Arc<QueueHandle>,
    /// The driver's pointer, until it is unmapped.
    mapped: Option<NonNull<u8>>,
    access: Access,
    /// A mapping for reading can be neither written nor widened, so a writer that
    /// joins one, through another part of a split view, works on this copy.
    copy: Option<Pages>,
}

impl State {
    /// Checks that a command may use `block` now.
    pub(super) fn admit(&mut self, block: &Block, operation: &str, access: Access) -> Result<()> {
        self.settle(block)?;
        let Some(mapping) = &self.mapping else {
            return Ok(());
        };
        let host = match (mapping.access, &mapping.copy, access) {
            (Access::Read, None, Access::Read) => return Ok(()),
            (Access::Read, None, Access::Write) => "reading",
            _ => "writing",
        };
        let holder = match self.exports {
            0 => "drop its host guards",
            _ => "delete the tensors that were exported from it as cpu",
        };
        let reason = format_args!("the memory is mapped to the host for {host}; first {holder}");
        Err(Error::access(operation, reason))
    }

    fn count(&mut self, holder: Holder) -> &mut usize {
        match holder {
            Holder::Guard => &mut self.guards,
            Holder::Export => &mut self.exports,
        }
    }

    /// Adds a holder, mapping the block if it is the first.
    fn hold(
        &mut self,
        block: &Block,
        queue: &Arc<QueueHandle>,
        access: Access,
        holder: Holder,
    ) -> Result<NonNull<u8>> {
        self.settle(block)?;
        if access == Access::Write && block.has_gaps {
            let reason =
                "the imported tensor has gaps, which unmapping could overwrite; copy it first";
            return Err(Error::access("map OpenCL memory for writing", reason));
        }
        let mapping = match &mut self.mapping {
            Some(mapping) => mapping,
            vacant => vacant.insert(Mapping::open(block, queue, &mut self.history, access)?),
        };
        let start = mapping
            .start(block, access)?
            .as_ptr()
            .wrapping_sub(block.start);
        let start = NonNull::new(start).ok_or_else(|| driver(MAP, cl::CL_MAP_FAILURE))?;
        *self.count(holder) += 1;
        Ok(start)
    }

    /// Unmaps the block if nobody holds it. After a failure the next use tries again.
    fn settle(&mut self, block: &Block) -> Result<()> {
        if let (Some(mapping), 0, 0) = (&mut self.mapping, self.guards, self.exports) {
            mapping.close(block, &mut self.history)?;
            self.mapping = None;
        }
        Ok(())
    }
}

impl Mapping {
    fn open(
        block: &Block,
        queue: &Arc<QueueHandle>,
        history: &mut History,
        access: Access,
    ) -> Result<Self> {
        let flags = match access {
            Access::Read => cl::CL_MAP_READ,
            Access::Write => cl::CL_MAP_READ | cl::CL_MAP_WRITE,
        };
        let (mem, offset, bytes) = (block.mem.raw(), block.start, block.mapped_bytes());
        let svm = block.svm_pointer().map(|svm| svm.wrapping_byte_add(offset));
        let (mut start, write) = (svm.unwrap_or(ptr::null_mut()), history.last_write());
        // SAFETY: the range is the block's own, and no other mapping of it is open.
        let step = unsafe {
            enqueue(
                queue,
                &mut [(&mut *history, access)],
                |queue, n, waits| match svm {
                    Some(svm) => enqueue_svm_map(queue, CL_FALSE, flags, svm, bytes, n, waits),
                    None => enqueue_map_buffer(
                        queue, mem, CL_FALSE, flags, offset, bytes, &mut start, n, waits,
                    ),
                },
            )
        };
        let step = step.doing(MAP)?;
        let mut mapping = Self {
            queue: queue.clone(),
            mapped: NonNull::new(start.cast()),
            access,
            copy: None,
        };
        step.wait_after(write)
            .inspect_err(|_| _ = mapping.close(block, history))?;
        Ok(mapping)
    }

    /// Where a new holder finds the first mapped byte.
    fn start(&mut self, block: &Block, access: Access) -> Result<NonNull<u8>> {
        if let Some(copy) = &self.copy {
            return Ok(copy.start());
        }
        let mapped = self.mapped.ok_or_else(|| driver(MAP, cl::CL_MAP_FAILURE))?;
        if access == Access::Read || self.access == Access::Write {
            return Ok(mapped);
        }
        let copy = self
            .copy
            .insert(Pages::new(block.mapped_bytes()).doing(MAP)?)
            .start();
        // SAFETY: both have this length, and nothing writes a mapping for reading.
        unsafe { mapped.copy_to_nonoverlapping(copy, block.mapped_bytes()) };
        Ok(copy)
    }

    fn close(&mut self, block: &Block, history: &mut History) -> Result<()> {
        let (mem, operation) = (block.mem.raw(), "unmap OpenCL memory");
        if let Some(start) = self.mapped {
            let start = start.as_ptr().cast();
            // SAFETY: `open` mapped this pointer, and its holders are gone.
            let step = unsafe {
                enqueue(
                    &self.queue,
                    &mut [(&mut *history, self.access)],
                    |queue, n, waits| match block.svm {
                        Some(_) => enqueue_svm_unmap(queue, start, n, waits),
                        None => enqueue_unmap_mem_object(queue, mem, start, n, waits),
                    },
                )
            };
            step.doing(operation)?;
            self.mapped = None;
        }
        if let Some(copy) = &self.copy {
            let (copy, bytes) = (copy.start().as_ptr().cast(), block.mapped_bytes());
            // SAFETY: the copy has this length, and outlives the wait.
            let step = unsafe {
                enqueue(
                    &self.queue,
                    &mut [(history, Access::Write)],
                    |queue, n, waits| {
                        enqueue_write_buffer(
                            queue,
                            mem,
                            CL_FALSE,
                            block.start,
                            bytes,
                            copy,
                            n,
                            waits,
                        )
                    },
                )
            };
            step.doing(operation)?.wait()?;
        }
        Ok(())
    }
}

impl Block {
    pub(super) fn svm_pointer(&self) -> Option<*mut std::ffi::c_void> {
        self.svm
            .and(self.address)
            .map(|address| address.as_ptr().cast())
    }

    fn mapped_bytes(&self) -> usize {
        self.bytes - self.start
    }

    /// The address of memory that host and device may use at once, with no mapping.
    fn fine_address(&self) -> Option<NonNull<u8>> {
        self.address.filter(|_| self.svm == Some(Granularity::Fine))
    }

    /// Blocks until no queued command conflicts with `access`.
    pub(super) fn wait(&self, access: Access) -> Result<()> {
        let history = self.state.lock().history.clone();
        history.wait(access)
    }

    /// Shows the block, which is not empty and is of `queue`'s context, to the host.
    pub(super) fn hold(
        &self,
        queue: &Queue,
        access: Access,
        holder: Holder,
    ) -> Result<NonNull<u8>> {
        match self.fine_address() {
            Some(address) => self.wait(access).map(|()| address),
            None => self.state.lock().hold(self, &queue.handle, access, holder),
        }
    }

    /// Ends one [`hold`](Self::hold).
    pub(super) fn release(&self, holder: Holder) -> Result<()> {
        if self.fine_address().is_some() {
            return Ok(());
        }
        let mut state = self.state.lock();
        *state.count(holder) -= 1;
        state.settle(self)
    }

    #[inline]
    pub(super) fn forget_guards(&mut self) {
        if std::mem::take(&mut self.state.get_mut().guards) > 0 {
            let _ = self.state.lock().settle(self);
        }
    }

    /// Ends the mapping, whoever leaked a hold on it, and says whether that worked.
    pub(super) fn unmap_for_good(&mut self) -> bool {
        let mut state = self.state.lock();
        (state.guards, state.exports) = (0, 0);
        state.settle(self).is_ok()
    }

    /// Brings adopted pages up to date, since a device may work on a cache of them,
    /// and waits until they are idle.
    pub(super) fn write_back(&mut self) -> Result<()> {
        let mut state = self.state.lock();
        (state.guards, state.exports) = (0, 0);
        state.settle(self)?;
        if let Some(queue) = self.adopter() {
            state.mapping = Some(Mapping::open(
                self,
                queue,
                &mut state.history,
                Access::Read,
            )?);
            state.settle(self)?;
        }
        state.history.wait(Access::Write)
    }

    /// Moves `bytes` bytes between `host` and the block at `offset`, through the
    /// mapping if there is one. `access` is what is done to the block.
    ///
    /// # Safety
    /// The block is of `queue`'s context. Both ranges are valid for the transfer.
    pub(super) unsafe fn transfer(
        &self,
        queue: &Queue,
        access: Access,
        offset: usize,
        host: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if state.mapping.is_some() {
            let start = state.hold(self, &queue.handle, access, Holder::Guard)?;
            drop(state);
            // SAFETY: the block is held for `access`, and the caller vouches for the ranges.
            unsafe {
                let mapped = start.as_ptr().wrapping_add(offset);
                match access {
                    Access::Read => host.copy_from_nonoverlapping(mapped, bytes),
                    Access::Write => host.copy_to_nonoverlapping(mapped, bytes),
                }
            }
            return self.release(Holder::Guard);
        }
        let (mem, host, write) = (self.mem.raw(), host.cast(), state.history.last_write());
        // SAFETY: the caller vouches for the ranges, and `host` outlives the wait.
        let step = unsafe {
            enqueue(
                &queue.handle,
                &mut [(&mut state.history, access)],
                |queue, n, waits| match access {
                    Access::Read => {
                        enqueue_read_buffer(queue, mem, CL_FALSE, offset, bytes, host, n, waits)
                    }
                    Access::Write => {
                        enqueue_write_buffer(queue, mem, CL_FALSE, offset, bytes, host, n, waits)
                    }
                },
            )
        };
        drop(state);
        step.doing("copy between the host and OpenCL memory")?
            .wait_after(write)
    }
}
