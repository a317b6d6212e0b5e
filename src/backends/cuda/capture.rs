//! Keeping out of the graphs that other code captures.

use cudarc::driver::sys::{CUstream, CUstreamCaptureMode};

use super::driver;
use crate::error::{Error, Result};

/// Refuses a stream that is capturing. Its work would not run now, and could be
/// replayed after its memory is freed.
///
/// # Safety
/// `stream` is alive, and its context is current.
pub(super) unsafe fn refuse(stream: CUstream) -> Result<()> {
    const OPERATION: &str = "use a CUDA stream";
    let mut capturing = 0;
    // SAFETY: the stream is alive, and the output is writable.
    unsafe { driver::cuStreamIsCapturing(stream, &mut capturing) }.check(OPERATION)?;
    match capturing {
        0 => Ok(()),
        _ => Err(Error::unsupported(OPERATION, "it is capturing a graph")),
    }
}

/// Runs a wait or a free that has nothing to do with any capture. By default the driver
/// refuses those, and spoils the capture, while any thread is capturing.
pub(super) fn beside<R>(call: impl FnOnce() -> R) -> R {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
    // SAFETY: `mode` is writable and holds a valid mode, before and after.
    let mut exchange = || unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode) }.code;
    let relaxed = exchange() == driver::Status::SUCCESS;
    let output = call();
    if relaxed {
        exchange();
    }
    output
}
