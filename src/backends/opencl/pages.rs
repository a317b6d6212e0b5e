//! Host memory and shared virtual memory for a `cl_mem` to lie over.

use std::alloc;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use cl3::ext::{self as cl, cl_mem};
use cl3::memory::{set_mem_object_destructor_callback, svm_alloc, svm_free};

use super::error::Status;
use super::handle::{ContextHandle, Mem};
use super::platform::Granularity;
use crate::device::pool::reclaiming;

/// Intel's GPUs use host memory in place only if it starts on a page and is whole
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
