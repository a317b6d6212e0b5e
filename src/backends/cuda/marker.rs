//! A driver event that has been recorded.

use std::ptr;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUstream};

use super::driver::{self, Status};
use super::handle::Handle;
use crate::error::{Error, Result};

/// The end of some queued work. Its holder keeps the context alive.
#[derive(Debug)]
pub(super) struct Marker {
    pub(super) raw: CUevent,
    context: Handle,
}

// SAFETY: the driver lets any number of threads use an event, and this one is recorded once.
unsafe impl Send for Marker {}
// SAFETY: as above.
unsafe impl Sync for Marker {}

#[derive(Clone, Copy)]
pub(super) enum Timing {
    Timed,
    /// Cheaper to record and to wait for.
    Untimed,
}

impl Marker {
    fn new(
        context: Handle,
        timing: Timing,
        record: impl FnOnce(CUevent) -> Status,
    ) -> Result<Self> {
        let flags = match timing {
            Timing::Timed => CUevent_flags::CU_EVENT_DEFAULT,
            Timing::Untimed => CUevent_flags::CU_EVENT_DISABLE_TIMING,
        };
        let _bound = context.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, and a context is current.
        unsafe { driver::cuEventCreate(&mut raw, flags as u32) }.check("create a CUDA event")?;
        let marker = Self { raw, context };
        record(raw).check("record a CUDA event")?;
        Ok(marker)
    }

    /// # Safety
    /// `stream` is a live stream of `context`.
    pub(super) unsafe fn of_stream(
        context: Handle,
        stream: CUstream,
        timing: Timing,
    ) -> Result<Self> {
        // SAFETY: the event and the stream are of one context.
        Self::new(context, timing, |raw| unsafe {
            driver::cuEventRecord(raw, stream)
        })
    }

    /// The end of every stream's work, other libraries' included. It fails before CUDA 12.5, and
    /// during a capture, which it spoils.
    pub(super) fn of_context(context: Handle) -> Result<Self> {
        // SAFETY: the event is of that context, which is alive.
        Self::new(context, Timing::Untimed, |raw| unsafe {
            driver::cuCtxRecordEvent(context.0, raw)
        })
    }

    /// Makes the later work of `stream` wait.
    ///
    /// # Safety
    /// `stream` is alive. If it is a default stream, its context is current.
    pub(super) unsafe fn precede(&self, stream: CUstream) -> Result<()> {
        // SAFETY: both are alive, and they may be of different contexts.
        unsafe { driver::cuStreamWaitEvent(stream, self.raw, 0) }.check("order two CUDA streams")
    }

    /// Makes the later work of every stream in its context wait. It fails as
    /// [`of_context`](Self::of_context) does.
    pub(super) fn precede_context(&self) -> Result<()> {
        let _bound = self.context.bind()?;
        // SAFETY: the context and the event are alive.
        unsafe { driver::cuCtxWaitEvent(self.context.0, self.raw) }.check("order a CUDA context")
    }

    /// Blocks until the work is done.
    pub(super) fn wait(&self) -> Result<()> {
        let _bound = self.context.bind()?;
        // SAFETY: the event is alive.
        unsafe { driver::cuEventSynchronize(self.raw) }.check("wait for a CUDA event")
    }

    pub(super) fn is_reached(&self) -> Result<bool> {
        let _bound = self.context.bind()?;
        // SAFETY: the event is alive.
        unsafe { driver::cuEventQuery(self.raw) }.check_ready("query a CUDA event")
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is ours. Waits that are already queued keep their effect.
        self.context
            .release(|| unsafe { driver::cuEventDestroy_v2(self.raw) });
    }
}

/// Refuses a stream that is capturing. Its work would not run now, and could be replayed after
/// its memory is freed. Any stream that waited for it would be drawn into the capture.
///
/// # Safety
/// `stream` is alive, and its context is current.
pub(super) unsafe fn refuse_capturing(stream: CUstream) -> Result<()> {
    const OPERATION: &str = "use a CUDA stream";
    let mut capturing = 0;
    // SAFETY: the stream is alive, and the output is writable.
    unsafe { driver::cuStreamIsCapturing(stream, &mut capturing) }.check(OPERATION)?;
    match capturing {
        0 => Ok(()),
        _ => Err(Error::unsupported(OPERATION, "it is capturing a graph")),
    }
}
