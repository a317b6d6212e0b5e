//! A stream and its context.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, ptr};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUstream, CUstream_flags};

use super::context::Context;
use super::driver;
use super::handle::Bound;
use super::marker::{Marker, Timing, refuse_capturing};
use crate::dlpack::Stream;
use crate::error::{Error, Result};

pub(super) enum Owner {
    Us,
    Caller,
    Cudarc(Arc<CudaStream>),
}

/// A stream and its context. It is public only because a sealed trait names it.
pub struct Queue {
    raw: CUstream,
    pub(super) context: Arc<Context>,
    owner: Owner,
    /// Whether other code has the handle, and so can draw the stream into a capture.
    is_known_outside: AtomicBool,
}

// SAFETY: the driver lets any number of threads use a stream, and the per-thread one is refused.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// A new stream that does not wait for the legacy default stream.
    pub(super) fn new(context: Arc<Context>) -> Result<Arc<Self>> {
        let _bound = context.handle.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, and a context is current.
        unsafe { driver::cuStreamCreate(&mut raw, CUstream_flags::CU_STREAM_NON_BLOCKING as u32) }
            .check("create a CUDA stream")?;
        Ok(Arc::new(Self {
            raw,
            context,
            owner: Owner::Us,
            is_known_outside: false.into(),
        }))
    }

    /// # Safety
    /// `stream` outlives the result.
    pub(super) unsafe fn borrowed(
        context: Arc<Context>,
        stream: Stream,
        owner: Owner,
    ) -> Result<Arc<Self>> {
        const OPERATION: &str = "run on a stream";
        let Some(raw) = stream
            .as_raw()
            .filter(|_| stream != Stream::PER_THREAD_DEFAULT)
        else {
            let expected = "one that every thread can name, since buffers move between threads";
            return Err(Error::invalid(
                OPERATION,
                "it is per-thread or unordered",
                expected,
            ));
        };
        let _bound = context.handle.bind()?;
        let mut found = ptr::null_mut();
        // SAFETY: the stream is alive, and `found` is writable.
        unsafe { driver::cuStreamGetCtx(raw.cast(), &mut found) }.check(OPERATION)?;
        if found != context.handle.0 {
            let expected = format!("the given one, of {}", context.id());
            return Err(Error::mismatch(
                OPERATION,
                "it is of another context",
                expected,
            ));
        }
        Ok(Arc::new(Self {
            raw: raw.cast(),
            context,
            owner,
            is_known_outside: true.into(),
        }))
    }

    #[inline]
    pub(super) fn raw(&self) -> CUstream {
        self.raw
    }

    /// The handle, for other code.
    pub(super) fn lend(&self) -> CUstream {
        self.is_known_outside.store(true, Ordering::Relaxed);
        self.raw
    }

    /// Makes the context current, and checks that the stream can take work.
    #[inline]
    pub(super) fn bind(&self) -> Result<Bound> {
        let bound = self.context.handle.bind()?;
        if self.is_known_outside.load(Ordering::Relaxed) {
            // SAFETY: the stream is alive, and its context is current.
            unsafe { refuse_capturing(self.raw) }?;
        }
        Ok(bound)
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive.
        unsafe { driver::cuStreamSynchronize(self.raw) }.check("wait for a CUDA stream")
    }

    /// Frees the pool's quarantined blocks that are clear, and says whether few enough are left.
    #[inline]
    pub(super) fn free_quarantined(&self) -> bool {
        match &self.context.pool {
            Some(pool) if pool.quarantine.bytes() > 0 => {
                // SAFETY: the stream is alive and of the pool's context, and `bind` checks the rest.
                let free = |_bound| unsafe { pool.quarantine.free_in(self.raw) };
                self.bind().and_then(free).unwrap_or(true)
            }
            _ => true,
        }
    }

    pub(super) fn is_idle(&self) -> Result<bool> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive.
        unsafe { driver::cuStreamQuery(self.raw) }.check_ready("query a CUDA stream")
    }

    pub(super) fn record(&self, timing: Timing) -> Result<Marker> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive and of this context.
        unsafe { Marker::of_stream(self.context.handle, self.raw, timing) }
    }

    pub(super) fn wait_for(&self, marker: &Marker) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive, and its context is current.
        unsafe { marker.precede(self.raw) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // cudarc would call the driver even in a forked child, so it is leaked with the rest.
        let owner = ManuallyDrop::new(mem::replace(&mut self.owner, Owner::Caller));
        self.context
            .handle
            .release(|| match ManuallyDrop::into_inner(owner) {
                // SAFETY: the stream is ours. The driver finishes its work before freeing it.
                Owner::Us => _ = unsafe { driver::cuStreamDestroy_v2(self.raw) },
                // cudarc makes its context current here, and leaves it so.
                Owner::Cudarc(stream) => drop(stream),
                Owner::Caller => {}
            });
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.raw).finish()
    }
}
