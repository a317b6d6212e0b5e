//! A context's handle, and making it current.

use std::marker::PhantomData;
use std::ptr;

use cudarc::driver::sys::CUcontext;

use super::driver;
use crate::error::Result;

/// A `CUcontext`. Whoever stores one also keeps that context alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle(pub(super) CUcontext);

// SAFETY: the driver lets any number of threads use a context.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// Gives the thread its earlier context back on drop. PyTorch and the CUDA runtime
/// take their current device from that context, so it must not be left changed.
#[must_use]
pub(super) struct Bound {
    pushed: bool,
    _stays_on_thread: PhantomData<*const ()>,
}

impl Drop for Bound {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: `bind` pushed a context on this thread, and the output is writable.
            let _ = unsafe { driver::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        }
    }
}

impl Handle {
    /// Makes the context current on this thread.
    #[inline]
    pub(super) fn bind(self) -> Result<Bound> {
        let mut current = ptr::null_mut();
        // SAFETY: `current` is writable.
        unsafe { driver::cuCtxGetCurrent(&mut current) }.check("bind a CUDA context")?;
        let pushed = current != self.0;
        if pushed {
            // SAFETY: the context is alive.
            unsafe { driver::cuCtxPushCurrent_v2(self.0) }.check("bind a CUDA context")?;
        }
        Ok(Bound {
            pushed,
            _stays_on_thread: PhantomData,
        })
    }

    /// Runs a destructor's calls. It has nobody to report to, so it tries twice to bind;
    /// a context that still refuses is gone, or is a parent process's, and so are its objects.
    #[inline]
    pub(super) fn release<R>(self, free: impl FnOnce() -> R) {
        if let Ok(_bound) = self.bind().or_else(|_| self.bind()) {
            free();
        }
    }

    pub(super) fn free_memory(self) -> Result<usize> {
        let _bound = self.bind()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: both are writable, and a context is current.
        unsafe { driver::cuMemGetInfo_v2(&mut free, &mut total) }.check("measure free memory")?;
        Ok(free)
    }

    /// Waits for every stream of the context, other libraries' included.
    pub(super) fn synchronize(self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: a context is current.
        unsafe { driver::cuCtxSynchronize() }.check("wait for a CUDA context")
    }
}
