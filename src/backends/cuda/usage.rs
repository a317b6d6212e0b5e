//! Which streams may still be working on a block of memory, and the one way to queue more.
//!
//! A block that stays on one stream needs no event: the stream orders its work. An
//! event is recorded when a second stream arrives, and from then on after each use,
//! so that a wait covers that use and not everything queued behind it.

use std::sync::Arc;

use cudarc::driver::sys::CUstream;
use smallvec::SmallVec;

use super::attachment::Attachment;
use super::handle::Handle;
use super::lock::Lock;
use super::marker::{Marker, Timing};
use super::queue::Queue;
use crate::device::Access;
use crate::device::tracker::{Queued, Tracker, in_lock_order};
use crate::error::Result;

/// Each reader keeps its stream alive, so beyond this many a new one waits for them all.
const MAX_READERS: usize = 8;

/// The work in flight on one allocation or array.
pub(super) type Usage = Lock<Uses>;

/// Some memory that a piece of work touches, and how.
pub(super) type Operand<'a> = (&'a Usage, Access);

/// The queued work of one stream on one block.
struct Use {
    /// Where that work ends. `None` stands for the end of the stream.
    end: Option<Arc<Marker>>,
    // Dropped last, as it keeps the context alive.
    queue: Arc<Queue>,
}

fn id_of(queue: &Arc<Queue>) -> usize {
    Arc::as_ptr(queue).addr()
}

impl Queued for Use {
    #[inline]
    fn queue_id(&self) -> usize {
        id_of(&self.queue)
    }
}

impl Use {
    #[inline]
    fn on(queue: &Arc<Queue>) -> Self {
        Self {
            end: None,
            queue: Arc::clone(queue),
        }
    }

    fn precede(&self, later: &Queue) -> Result<()> {
        match &self.end {
            Some(end) => later.wait_for(end),
            None => later.wait_for(&self.queue.record(Timing::Untimed)?),
        }
    }

    fn wait(&self) -> Result<()> {
        match &self.end {
            Some(end) => end.wait(),
            None => self.queue.synchronize(),
        }
    }
}

/// Work that a DLPack consumer may have left running, on streams that we are not told.
struct Unseen {
    access: Access,
    contexts: Vec<Handle>,
}

impl Unseen {
    #[inline]
    fn conflicts_with(&self, access: Access) -> bool {
        access == Access::Write || self.access == Access::Write
    }
}

#[derive(Default)]
pub(super) struct Uses {
    tracker: Tracker<Use>,
    unseen: Option<Unseen>,
    /// Whether any of our work has used the block.
    pub(super) is_touched: bool,
    /// Whether each use gets an event.
    precise: bool,
    /// Only for managed memory that the host and the GPU must take turns with.
    pub(super) attachment: Option<Attachment>,
}

impl Uses {
    /// For a block that is ready after what `queue` holds.
    #[inline]
    pub(super) fn after(queue: &Arc<Queue>) -> Self {
        let mut uses = Self::default();
        uses.tracker.record(Use::on(queue), Access::Write);
        uses
    }

    /// For a block that the host will wait for, while later work keeps the GPU busy.
    pub(super) fn for_host(attachment: Option<Attachment>) -> Self {
        Self {
            precise: true,
            attachment,
            ..Self::default()
        }
    }

    /// Orders `queue` behind conflicting work, and notes that it uses the block.
    pub(super) fn begin(&mut self, queue: &Arc<Queue>, mut access: Access) -> Result<()> {
        let moves = match &self.attachment {
            Some(attachment) => attachment.must_move_to_device()?,
            None => false,
        };
        self.is_touched = true;
        let is_elsewhere = |earlier: &Use| earlier.queue_id() != id_of(queue);
        let is_crowded = self.tracker.readers() == MAX_READERS
            && self.tracker.awaited_by(id_of(queue), Access::Write).count() == MAX_READERS;
        // Such a use stands for all before it, so every later one has to follow it.
        if moves || is_crowded || self.has_unseen_before(access) {
            access = Access::Write;
            self.follow_unseen(queue)?;
        }
        self.precise = self.precise || self.tracker.before(Access::Write).any(is_elsewhere);
        self.precede(queue, access)?;
        self.tracker.record(Use::on(queue), access);
        if access == Access::Write {
            self.unseen = None;
        }
        match &mut self.attachment {
            Some(attachment) if moves => attachment.move_to_device(queue),
            _ => Ok(()),
        }
    }

    /// Orders `queue` behind the known work that conflicts with `access`.
    #[inline]
    fn precede(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        self.tracker
            .awaited_by(id_of(queue), access)
            .try_for_each(|earlier| earlier.precede(queue))
    }

    /// Says where the use that [`begin`](Self::begin) just noted ends.
    fn ends_at(&mut self, marker: &Arc<Marker>) {
        if let Some(latest) = self.tracker.latest_mut().filter(|_| self.precise) {
            latest.end = Some(Arc::clone(marker));
        }
    }

    /// Blocks until the host may access the block.
    pub(super) fn wait(&mut self, access: Access) -> Result<()> {
        if self.has_unseen_before(access) {
            self.unseen_contexts().try_for_each(Handle::synchronize)?;
            self.unseen = None;
        }
        self.tracker.wait(access, Use::wait)?;
        self.tracker.forget_before(access);
        Ok(())
    }

    /// Waits for a destructor, and says whether the block can now be freed. It cannot if the
    /// context is dead or a parent's, or a consumer had it and some stream is capturing a graph.
    pub(super) fn settle(&mut self) -> bool {
        if (0..2).any(|_| self.wait(Access::Write).is_ok()) {
            return true;
        }
        // An import goes back to its producer whatever happens, so wait for all that we can.
        let _ = self.wait_for_ours();
        false
    }

    /// Blocks until our own reads and writes are over.
    pub(super) fn wait_for_ours(&self) -> Result<()> {
        self.tracker.wait(Access::Write, Use::wait)
    }

    /// Notes that a consumer has let go, with work that may still run in `contexts`.
    pub(super) fn note_unseen(&mut self, access: Access, contexts: Vec<Handle>) {
        let wrote = self.has_unseen_before(Access::Read);
        self.unseen = Some(Unseen {
            access: if wrote { Access::Write } else { access },
            contexts,
        });
    }

    #[inline]
    pub(super) fn has_unseen_before(&self, access: Access) -> bool {
        (self.unseen.as_ref()).is_some_and(|unseen| unseen.conflicts_with(access))
    }

    fn unseen_contexts(&self) -> impl Iterator<Item = Handle> {
        (self.unseen.iter()).flat_map(|unseen| unseen.contexts.iter().copied())
    }

    /// Orders `queue` behind the unseen work. The host waits if the driver has no event for that.
    pub(super) fn follow_unseen(&self, queue: &Queue) -> Result<()> {
        self.unseen_contexts()
            .try_for_each(|context| match Marker::of_context(context) {
                Ok(marker) => queue.wait_for(&marker),
                Err(_) => context.synchronize(),
            })
    }

    /// Orders all later work of `home`'s context behind ours, for a library that has the memory
    /// and knows nothing of our streams. The host waits if the driver cannot do that.
    pub(super) fn publish(&mut self, home: &Arc<Queue>) -> Result<()> {
        let queue = self.gather(home)?;
        if queue.is_idle()? || queue.record(Timing::Untimed)?.precede_context().is_ok() {
            return Ok(());
        }
        queue.synchronize()
    }

    /// A stream of `home`'s context that is behind all known work. It is the one that came last
    /// if possible, so that an idle stream is not held up.
    pub(super) fn gather(&self, home: &Arc<Queue>) -> Result<Arc<Queue>> {
        let last = (self.tracker.before(Access::Write))
            .rfind(|last| last.queue.context.handle == home.context.handle);
        let queue = last.map_or(home, |last| &last.queue);
        self.precede(queue, Access::Write)?;
        Ok(Arc::clone(queue))
    }
}

impl Queue {
    /// Lets `enqueue` queue work, with the context bound, behind whatever other
    /// streams are doing to the operands. An operand may be listed twice.
    pub(super) fn submit<R>(
        self: &Arc<Self>,
        operands: &[Operand<'_>],
        enqueue: impl FnOnce(CUstream) -> Result<R>,
    ) -> Result<R> {
        let _bound = self.bind()?;
        // The locks are held until the work is both queued and noted, so that no other
        // stream can order itself between the two.
        let mut held = SmallVec::<[_; 8]>::new();
        for (usage, access) in in_lock_order(operands.iter().copied()) {
            let mut uses = usage.lock()?;
            uses.begin(self, access)?;
            held.push(uses);
        }
        let output = enqueue(self.raw())?;
        if held.iter().any(|uses| uses.precise)
            // Without the event, waiters fall back to the end of the stream.
            && let Ok(marker) = self.record(Timing::Untimed)
        {
            let marker = Arc::new(marker);
            held.iter_mut().for_each(|uses| uses.ends_at(&marker));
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
