//! Memory behind a `cl_mem`, which must outlive the driver's last reference to it.
//!
//! Only the object's destructor callback tells when that is. It can come late and on
//! a driver's thread, where neither OpenCL calls nor foreign deleters are allowed.

use std::alloc;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{mem, thread};

use cl3::ext::{self as cl, cl_mem};
use cl3::memory::{set_mem_object_destructor_callback, svm_alloc, svm_free};
use parking_lot::{Condvar, Mutex};

use super::Granularity;
use super::error::Status;
use super::handle::{ContextHandle, Mem};
use crate::device::pool::reclaiming;

/// Integrated GPUs use host memory in place only if it starts on a page and is whole
/// cache lines long. Less than a page is not worth that.
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;
/// The size of OpenCL's largest type, `long16`.
const VECTOR: usize = 128;

/// Uninitialised host memory, aligned so that a device can use it in place.
pub(super) struct Pages {
    start: NonNull<u8>,
    layout: alloc::Layout,
}

// SAFETY: it owns plain bytes.
unsafe impl Send for Pages {}

impl Pages {
    pub(super) fn new(bytes: usize) -> Status<Self> {
        let layout = match bytes {
            ..PAGE => alloc::Layout::from_size_align(bytes.max(1), VECTOR),
            _ => alloc::Layout::from_size_align(bytes, CACHE_LINE)
                .and_then(|layout| layout.pad_to_align().align_to(PAGE)),
        };
        let layout = layout.map_err(|_| cl::CL_OUT_OF_HOST_MEMORY)?;
        // SAFETY: the size is not zero.
        let allocate = || NonNull::new(unsafe { alloc::alloc(layout) });
        let start = reclaiming(|| allocate().ok_or(cl::CL_OUT_OF_HOST_MEMORY))?;
        Ok(Self { start, layout })
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// The size asked for, with any padding.
    pub(super) fn len(&self) -> usize {
        self.layout.size()
    }

    /// Frees the pages when `mem` is destroyed. No command has used it yet.
    pub(super) fn attach(self, mem: Mem) -> Status<Mem> {
        extern "C" fn free(_: cl_mem, pages: *mut c_void) {
            // SAFETY: this is the box from below, and the callback runs once.
            drop(unsafe { Box::from_raw(pages.cast::<Pages>()) });
        }
        let pages = Box::into_raw(Box::new(self)).cast();
        // SAFETY: `mem` is live, and the callback takes over the box.
        match unsafe { set_mem_object_destructor_callback(mem.raw(), free, pages) } {
            Ok(()) => Ok(mem),
            Err(code) => {
                drop(mem);
                free(std::ptr::null_mut(), pages);
                Err(code)
            }
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// One allocation of shared virtual memory.
pub(super) struct SvmPages {
    start: NonNull<u8>,
    context: Arc<ContextHandle>,
}

// SAFETY: it owns plain bytes, which any thread may free.
unsafe impl Send for SvmPages {}
// SAFETY: a shared reference gives out only the address.
unsafe impl Sync for SvmPages {}

impl SvmPages {
    pub(super) fn new(
        context: &Arc<ContextHandle>,
        bytes: usize,
        grain: Granularity,
    ) -> Status<Self> {
        let flags = match grain {
            Granularity::Coarse => cl::CL_MEM_READ_WRITE,
            Granularity::Fine => cl::CL_MEM_READ_WRITE | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER,
        };
        // SAFETY: the context is live. Alignment 0 asks for that of the largest type.
        let start = unsafe { svm_alloc(context.raw(), flags, bytes, 0) };
        let start = start
            .ok()
            .and_then(NonNull::new)
            .ok_or(cl::CL_MEM_OBJECT_ALLOCATION_FAILURE)?;
        Ok(Self {
            start: start.cast(),
            context: context.clone(),
        })
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for SvmPages {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it in this context, and its `Loan` has ended.
        let _ = unsafe { svm_free(self.context.raw(), self.start.as_ptr().cast()) };
    }
}

/// Tells when the driver has destroyed a `cl_mem`.
pub(super) struct Loan(Arc<Watch>);

#[derive(Default)]
struct Watch {
    stage: Mutex<Stage>,
    changed: Condvar,
}

#[derive(Default)]
enum Stage {
    #[default]
    InUse,
    /// Still in use, and this value is to be dropped afterwards.
    Abandoned(Box<dyn Send>, &'static Sender<Box<dyn Send>>),
    Over,
}

impl Loan {
    pub(super) fn watch(mem: &Mem) -> Status<Self> {
        extern "C" fn destroyed(_: cl_mem, watch: *mut c_void) {
            // SAFETY: this is the count from below, and the callback runs once.
            let watch = unsafe { Arc::from_raw(watch.cast::<Watch>()) };
            let stage = mem::replace(&mut *watch.stage.lock(), Stage::Over);
            watch.changed.notify_all();
            if let Stage::Abandoned(owner, reaper) = stage {
                mem::forget(reaper.send(owner));
            }
        }
        let watch = Arc::new(Watch::default());
        let count = Arc::into_raw(watch.clone()).cast_mut().cast();
        // SAFETY: `mem` is live, and the callback takes over the count.
        unsafe { set_mem_object_destructor_callback(mem.raw(), destroyed, count) }
            .inspect_err(|_| destroyed(mem.raw(), count))?;
        Ok(Self(watch))
    }

    /// Whether the object is destroyed within `patience`.
    pub(super) fn ends_within(&self, patience: Duration) -> bool {
        let in_use = |stage: &mut Stage| matches!(stage, Stage::InUse);
        let mut stage = self.0.stage.lock();
        self.0.changed.wait_while_for(&mut stage, in_use, patience);
        !in_use(&mut stage)
    }

    /// Drops `owner` now if the object is destroyed, and otherwise once it is.
    pub(super) fn then_drop(self, owner: impl Send + 'static) {
        let mut stage = self.0.stage.lock();
        match *stage {
            Stage::InUse => match reaper() {
                Some(reaper) => *stage = Stage::Abandoned(Box::new(owner), reaper),
                None => mem::forget(owner),
            },
            _ => drop(stage),
        }
    }
}

/// The thread that drops what callbacks send it, or `None` if it cannot be started.
fn reaper() -> Option<&'static Sender<Box<dyn Send>>> {
    static REAPER: OnceLock<Option<Sender<Box<dyn Send>>>> = OnceLock::new();
    let start = || {
        let (sender, owners) = channel::<Box<dyn Send>>();
        let reap = move || {
            for owner in owners {
                let _ = catch_unwind(AssertUnwindSafe(|| drop(owner)));
            }
        };
        let thread = thread::Builder::new().name("devbuf-opencl".into());
        thread.spawn(reap).ok().map(|_| sender)
    };
    REAPER.get_or_init(start).as_ref()
}
