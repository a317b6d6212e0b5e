//! Stream capture.

use super::{In, Out, call, check_process};
use crate::caller;
use crate::error::{Status, require};
use crate::model::capture::Mode;
use crate::model::stream::Role;
use crate::model::table::Handle;

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Status {
    call("cuStreamBeginCapture_v2", |driver| {
        let stream = driver.stream(stream)?;
        let is_legacy = driver.schedule.streams.get(stream)?.role == Role::Legacy;
        require(!is_legacy, Status::STREAM_CAPTURE_UNSUPPORTED)?;
        driver.begin_capture(stream, Mode::from_raw(mode)?)
    })
}

/// The graph is always null: only the status tells how the capture went.
#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Status {
    call("cuStreamEndCapture", |driver| {
        let stream = driver.stream(stream)?;
        graph.set(0)?;
        driver.captures.end(stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Status {
    call("cuStreamIsCapturing", |driver| {
        let stream = driver.stream(stream)?;
        status.set(driver.captures.status(stream))
    })
}

/// It only swaps a value of the thread's, so it is neither counted nor made to fail.
#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Out<u32>) -> Status {
    check_process("cuThreadExchangeStreamCaptureMode");
    let exchanged = In(mode.0)
        .get()
        .and_then(Mode::from_raw)
        .and_then(|wanted| {
            mode.set(
                caller::with(|thread| std::mem::replace(&mut thread.capture_mode, wanted)) as u32,
            )
        });
    exchanged.map_or_else(|error| error.status, |()| Status::SUCCESS)
}
