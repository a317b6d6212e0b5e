//! Stream capture: which streams a capture has drawn in, and the calls that spoil it.
//!
//! Captured work is thrown away, since no graph can be launched.

use std::collections::{BTreeMap, BTreeSet};

use super::table::Handle;
use super::{Context, Driver};
use crate::caller;
use crate::error::{Result, Status, require};

/// A `CUstreamCaptureMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    pub fn from_raw(mode: u32) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        Ok(*modes.get(mode as usize).ok_or(Status::INVALID_VALUE)?)
    }
}

/// The calls that a thread may not make beside a capture, unless its mode allows them.
const POTENTIALLY_UNSAFE: [&str; 12] = [
    "cuArray3DCreate",
    "cuArrayDestroy",
    "cuEventQuery",
    "cuEventSynchronize",
    "cuMemAlloc",
    "cuMemFree",
    "cuMemHostAlloc",
    "cuMemPoolTrimTo",
    "cuStreamQuery",
    "cuStreamSynchronize",
    "cublasCreate",
    "cublasDestroy",
];

/// Where in a capture an event was recorded.
#[derive(Clone)]
pub struct Point {
    capture: u64,
    follows: BTreeSet<Handle>,
}

struct Capture {
    id: u64,
    origin: Handle,
    context: Context,
    thread: u64,
    mode: Mode,
    /// Each stream in it, and the streams whose latest work that one follows.
    members: BTreeMap<Handle, BTreeSet<Handle>>,
    is_spoiled: bool,
}

#[derive(Default)]
pub struct Captures {
    open: Vec<Capture>,
    begun: u64,
}

impl Captures {
    fn of(&mut self, stream: Handle) -> Option<&mut Capture> {
        (self.open.iter_mut()).find(|capture| capture.members.contains_key(&stream))
    }

    /// The stream's `CUstreamCaptureStatus`.
    pub fn status(&mut self, stream: Handle) -> u32 {
        self.of(stream)
            .map_or(0, |capture| 1 + u32::from(capture.is_spoiled))
    }

    /// Ends the capture that began on `stream`, and says whether it made a graph.
    pub fn end(&mut self, stream: Handle) -> Result {
        let index = self
            .open
            .iter()
            .position(|capture| capture.origin == stream);
        let capture = self.open.remove(index.ok_or(Status::ILLEGAL_STATE)?);
        require(!capture.is_spoiled, Status::STREAM_CAPTURE_INVALIDATED)?;
        let is_joined = capture.members[&stream].len() == capture.members.len();
        require(is_joined, Status::STREAM_CAPTURE_UNJOINED)
    }

    pub fn abandon_all(&mut self) {
        self.open.clear();
    }

    /// Fails with `status` if any capture conflicts, and spoils those that do.
    fn forbid(&mut self, status: Status, conflicts: impl Fn(&Capture) -> bool) -> Result {
        let mut outcome = Ok(());
        for capture in self.open.iter_mut().filter(|capture| conflicts(capture)) {
            capture.is_spoiled = true;
            outcome = Err(status.into());
        }
        outcome
    }

    pub fn check_call(&mut self, name: &str) -> Result {
        let (thread, mode) = caller::with(|thread| (thread.caller.id, thread.capture_mode));
        self.forbid(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| {
            let binds = match capture.thread == thread {
                true => mode != Mode::Relaxed && capture.mode != Mode::Relaxed,
                false => mode == Mode::Global && capture.mode == Mode::Global,
            };
            binds && POTENTIALLY_UNSAFE.iter().any(|call| name.starts_with(call))
        })
    }

    /// For a call that involves every stream of a context.
    pub fn check_context(&mut self, context: Context) -> Result {
        self.forbid(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| {
            capture.context == context
        })
    }

    /// For a wait or a query by the host.
    pub fn check_stream(&mut self, stream: Handle) -> Result {
        self.forbid(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| {
            capture.members.contains_key(&stream)
        })
    }

    /// For any use of an event but a stream's wait.
    pub fn check_event(&mut self, point: Option<Point>) -> Result {
        let Some(point) = point else { return Ok(()) };
        self.forbid(Status::CAPTURED_EVENT, |capture| {
            capture.id == point.capture
        })?;
        Err(Status::CAPTURED_EVENT.into())
    }

    /// Takes a piece of work if the stream is capturing, and says whether it did.
    pub fn take_work(&mut self, stream: Handle) -> bool {
        let Some(capture) = self.of(stream) else {
            return false;
        };
        for (_, follows) in capture
            .members
            .iter_mut()
            .filter(|(other, _)| **other != stream)
        {
            follows.remove(&stream);
        }
        true
    }

    pub fn point(&mut self, stream: Handle) -> Option<Point> {
        self.of(stream).map(|capture| Point {
            capture: capture.id,
            follows: capture.members[&stream].clone(),
        })
    }

    /// Makes `stream` wait for an event, and says whether a capture took the wait. A captured
    /// event draws the stream in, and a capturing stream cannot wait for anything outside.
    pub fn take_wait(&mut self, stream: Handle, point: Option<Point>) -> Result<bool> {
        let awaited = point.as_ref().map(|point| point.capture);
        self.forbid(Status::STREAM_CAPTURE_ISOLATION, |capture| {
            capture.members.contains_key(&stream) && awaited != Some(capture.id)
        })?;
        let Some(point) = point else { return Ok(false) };
        let capture = self
            .open
            .iter_mut()
            .find(|capture| capture.id == point.capture);
        let follows = capture
            .ok_or(Status::CAPTURED_EVENT)?
            .members
            .entry(stream)
            .or_default();
        follows.extend(point.follows.into_iter().chain([stream]));
        Ok(true)
    }
}

impl Driver {
    pub fn begin_capture(&mut self, stream: Handle, mode: Mode) -> Result {
        require(self.captures.status(stream) == 0, Status::ILLEGAL_STATE)?;
        self.captures.begun += 1;
        self.captures.open.push(Capture {
            id: self.captures.begun,
            origin: stream,
            context: self.schedule.streams.get(stream)?.origin.context,
            thread: caller::current().id,
            mode,
            members: [(stream, [stream].into())].into(),
            is_spoiled: false,
        });
        Ok(())
    }
}
