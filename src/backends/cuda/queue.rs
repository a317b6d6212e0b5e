//! A stream, and the one way to put work on it.

use std::sync::Arc;
use std::{fmt, mem, ptr};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUstream, CUstream_flags};
use smallvec::SmallVec;

use super::context::{Bound, Context};
use super::event::{Event, Timing};
use super::tracker::Tracker;
use super::{capture, driver};
use crate::device::Access;
use crate::dlpack::Stream;
use crate::error::{Error, Result};

/// Some memory that a piece of work touches, and how.
pub(super) type Operand<'a> = (&'a Tracker, Access);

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
        }))
    }

    #[inline]
    pub(super) fn raw(&self) -> CUstream {
        self.raw
    }

    /// Makes the context current, and checks that the stream can take work.
    #[inline]
    pub(super) fn bind(&self) -> Result<Bound> {
        let bound = self.context.handle.bind()?;
        // Only unsafe code can start a capture on a stream of ours.
        if !matches!(self.owner, Owner::Us) {
            // SAFETY: the stream is alive, and its context is current.
            unsafe { capture::refuse(self.raw) }?;
        }
        Ok(bound)
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive.
        let wait = || unsafe { driver::cuStreamSynchronize(self.raw) };
        capture::beside(wait).check("wait for a CUDA stream")
    }

    pub(super) fn record(&self, timing: Timing) -> Result<Event> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive and of this context.
        unsafe { Event::record(&self.context, self.raw, timing) }
    }

    pub(super) fn wait_for(&self, event: &Event) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive, and its context is current.
        unsafe { event.precede(self.raw) }
    }

    /// Lets `enqueue` queue work, with the context bound, behind whatever other
    /// streams are doing to the operands. An operand may be listed twice.
    pub(super) fn submit<R>(
        self: &Arc<Self>,
        operands: &[Operand<'_>],
        enqueue: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        let _bound = self.bind()?;
        // The locks are held until the work is both queued and noted, so that no other
        // stream can order itself between the two. One order for all prevents deadlock.
        let mut operands = SmallVec::<[Operand<'_>; 8]>::from_slice(operands);
        operands.sort_unstable_by_key(|&(tracker, access)| {
            (ptr::from_ref(tracker), access == Access::Read)
        });
        operands.dedup_by_key(|(tracker, _)| ptr::from_ref(*tracker));
        let mut usages: SmallVec<[_; 8]> = operands
            .iter()
            .map(|&(tracker, access)| (tracker.lock(), access))
            .collect();
        for (usage, access) in &mut usages {
            usage.begin(self, *access)?;
        }
        let output = enqueue(self.raw)?;
        if usages.iter().any(|(usage, _)| usage.wants_event())
            // Without the event, waiters fall back to the end of the stream.
            && let Ok(event) = self.record(Timing::Untimed)
        {
            let event = Arc::new(event);
            usages
                .iter_mut()
                .for_each(|(usage, _)| usage.ends_at(self, &event));
        }
        Ok(output)
    }

    /// As [`submit`](Self::submit), for work on borrowed host memory: it is over on return.
    pub(super) fn complete(
        self: &Arc<Self>,
        operands: &[Operand<'_>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        let _bound = self.bind()?;
        let queued = self.submit(operands, enqueue);
        // A wait that fails twice means a dead context, in which nothing runs.
        let waited = self.synchronize().inspect_err(|_| drop(self.synchronize()));
        queued.and(waited)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let owner = mem::replace(&mut self.owner, Owner::Caller);
        self.context.handle.release(|| match owner {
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
