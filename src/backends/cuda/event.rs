//! Points in a stream, to wait for and to time.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, ptr};

use cudarc::driver::sys::{CUevent, CUevent_flags, CUstream};

use super::capture;
use super::context::Context;
use super::driver::{self, Status};
use crate::dlpack::Pending;
use crate::error::{Error, Result};

/// The work that a stream held when [`record_event`](super::Cuda::record_event)
/// was called.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// let gpu = Cuda::new(0)?;
/// let start = gpu.record_event()?;
/// let zeros = Buffer::<f32, _>::zeros(&gpu, &[1 << 24])?;
/// println!("filled in {:?}", gpu.record_event()?.elapsed_since(&start)?);
/// # Ok::<(), Error>(())
/// ```
pub struct Event {
    raw: CUevent,
    context: Arc<Context>,
}

// SAFETY: the driver lets any number of threads use an event, and this one is recorded once.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

#[derive(Clone, Copy)]
pub(super) enum Timing {
    Timed,
    /// Cheaper to record and to wait for.
    Untimed,
}

impl Event {
    /// # Safety
    /// `stream` is a live stream of `context`.
    pub(super) unsafe fn record(
        context: &Arc<Context>,
        stream: CUstream,
        timing: Timing,
    ) -> Result<Self> {
        let flags = match timing {
            Timing::Timed => CUevent_flags::CU_EVENT_DEFAULT,
            Timing::Untimed => CUevent_flags::CU_EVENT_DISABLE_TIMING,
        };
        let _bound = context.handle.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, and a context is current.
        unsafe { driver::cuEventCreate(&mut raw, flags as u32) }.check("create a CUDA event")?;
        let event = Self {
            raw,
            context: Arc::clone(context),
        };
        // SAFETY: the event and the stream are of one context.
        unsafe { driver::cuEventRecord(raw, stream) }.check("record a CUDA event")?;
        Ok(event)
    }

    /// Makes the later work of `stream` wait for this event.
    ///
    /// # Safety
    /// `stream` is alive. If it is a default stream, its context is current.
    pub(super) unsafe fn precede(&self, stream: CUstream) -> Result<()> {
        // SAFETY: both are alive, and they may be of different contexts.
        unsafe { driver::cuStreamWaitEvent(stream, self.raw, 0) }.check("order two CUDA streams")
    }

    /// Blocks until the work is done.
    ///
    /// # Errors
    /// If the work failed.
    pub fn synchronize(&self) -> Result<()> {
        let _bound = self.context.handle.bind()?;
        // SAFETY: the event is alive.
        let wait = || unsafe { driver::cuEventSynchronize(self.raw) };
        capture::beside(wait).check("wait for a CUDA event")
    }

    /// Whether the work is done. It does not block.
    ///
    /// # Errors
    /// If the work failed.
    pub fn is_complete(&self) -> Result<bool> {
        let _bound = self.context.handle.bind()?;
        // SAFETY: the event is alive.
        let status = unsafe { driver::cuEventQuery(self.raw) };
        match status.code {
            Status::NOT_READY => Ok(false),
            _ => status.check("query a CUDA event").map(|()| true),
        }
    }

    /// Waits for both events, and gives the time on the GPU from `earlier` to this one.
    ///
    /// # Errors
    /// If they are of different contexts, `earlier` came later, or the work failed.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        const OPERATION: &str = "time from an event";
        self.context.check_same(&earlier.context, OPERATION)?;
        let _bound = self.context.handle.bind()?;
        earlier.synchronize()?;
        self.synchronize()?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the output is writable.
        unsafe { driver::cuEventElapsedTime(&mut milliseconds, earlier.raw, self.raw) }
            .check(OPERATION)?;
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).map_err(|_| {
            let found = format!("it came {} ms later", -milliseconds);
            Error::invalid(OPERATION, found, "an earlier one")
        })
    }

    /// The `CUevent`, which this value still owns.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw.cast()
    }
}

impl Pending for Event {
    fn wait(&self) -> Result<()> {
        self.synchronize()
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. Waits that are already queued keep their effect.
        self.context
            .handle
            .release(|| unsafe { driver::cuEventDestroy_v2(self.raw) });
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("device", &self.context.id())
            .finish_non_exhaustive()
    }
}
