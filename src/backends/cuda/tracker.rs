//! Which streams may still be working on a block of memory.
//!
//! A block that stays on one stream needs no event: the stream orders its work. An
//! event is recorded when a second stream arrives, and from then on after each use,
//! so that a wait covers that use and not everything queued behind it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::context::Handle;
use super::event::{Event, Timing};
use super::managed::Attachment;
use super::queue::Queue;
use crate::device::Access;
use crate::error::Result;

/// Each reader keeps its stream alive, so beyond this many a new one waits for them all.
const MAX_READERS: usize = 8;

/// The queued work of one stream on one block.
struct Use {
    queue: Arc<Queue>,
    /// Where that work ends. `None` stands for the end of the stream.
    end: Option<Arc<Event>>,
}

impl Use {
    #[inline]
    fn is_on(&self, queue: &Arc<Queue>) -> bool {
        Arc::ptr_eq(&self.queue, queue)
    }

    #[inline]
    fn precede(&self, later: &Arc<Queue>) -> Result<()> {
        match &self.end {
            _ if self.is_on(later) => Ok(()),
            Some(end) => later.wait_for(end),
            None => later.wait_for(&self.queue.record(Timing::Untimed)?),
        }
    }

    fn wait(&self) -> Result<()> {
        match &self.end {
            Some(end) => end.synchronize(),
            None => self.queue.synchronize(),
        }
    }
}

/// Work that a DLPack consumer may have left running, on streams that we are not told.
struct Unseen {
    access: Access,
    contexts: Vec<Handle>,
}

#[derive(Default)]
pub(super) struct Usage {
    writer: Option<Use>,
    /// One for each stream. All of them come after the writer.
    readers: SmallVec<[Use; 1]>,
    unseen: Option<Unseen>,
    /// Whether each use gets an event.
    precise: bool,
    /// Only for managed memory that the host and the GPU must take turns with.
    pub(super) attachment: Option<Attachment>,
}

impl Usage {
    /// Orders `queue` behind conflicting work, and notes that it uses the block.
    pub(super) fn begin(&mut self, queue: &Arc<Queue>, mut access: Access) -> Result<()> {
        let moves = match &self.attachment {
            Some(attachment) => attachment.must_move_to_device()?,
            None => false,
        };
        if moves {
            access = Access::Write;
        }
        self.wait_for_unseen(access)?;
        self.precise = self.precise || self.uses().any(|earlier| !earlier.is_on(queue));
        match access {
            Access::Read => self.begin_read(queue)?,
            Access::Write => self.begin_write(queue)?,
        }
        match &mut self.attachment {
            Some(attachment) if moves => attachment.move_to_device(queue),
            _ => Ok(()),
        }
    }

    fn begin_read(&mut self, queue: &Arc<Queue>) -> Result<()> {
        if let Some(reader) = self.readers.iter_mut().find(|reader| reader.is_on(queue)) {
            reader.end = None;
            return Ok(());
        }
        self.writer
            .iter()
            .try_for_each(|writer| writer.precede(queue))?;
        if self.readers.len() == MAX_READERS {
            self.readers
                .iter()
                .try_for_each(|reader| reader.precede(queue))?;
            self.readers.clear();
        }
        self.readers.push(Use {
            queue: Arc::clone(queue),
            end: None,
        });
        Ok(())
    }

    fn begin_write(&mut self, queue: &Arc<Queue>) -> Result<()> {
        self.precede(queue)?;
        self.readers.clear();
        match &mut self.writer {
            Some(writer) if writer.is_on(queue) => writer.end = None,
            writer => {
                *writer = Some(Use {
                    queue: Arc::clone(queue),
                    end: None,
                })
            }
        }
        Ok(())
    }

    /// Orders `queue` behind all known work.
    fn precede(&self, queue: &Arc<Queue>) -> Result<()> {
        self.last_uses()
            .try_for_each(|earlier| earlier.precede(queue))
    }

    #[inline]
    pub(super) fn wants_event(&self) -> bool {
        self.precise
    }

    /// Says where the use that [`begin`](Self::begin) just noted ends.
    pub(super) fn ends_at(&mut self, queue: &Arc<Queue>, event: &Arc<Event>) {
        let latest = self
            .readers
            .iter_mut()
            .chain(&mut self.writer)
            .find(|own| own.is_on(queue));
        if let Some(latest) = latest.filter(|_| self.precise) {
            latest.end = Some(Arc::clone(event));
        }
    }

    /// Blocks until the host may access the block.
    pub(super) fn wait(&mut self, access: Access) -> Result<()> {
        self.wait_for_unseen(access)?;
        if access == Access::Write {
            self.last_uses().try_for_each(Use::wait)?;
            self.readers.clear();
        } else {
            self.writer.iter().try_for_each(Use::wait)?;
        }
        self.writer = None;
        Ok(())
    }

    /// Waits for a destructor, and says whether the block can now be freed. It cannot if
    /// the context is dead, or a consumer had it and some stream is capturing a graph.
    fn settle(&mut self) -> bool {
        if (0..2).any(|_| self.wait(Access::Write).is_ok()) {
            return true;
        }
        // An import goes back to its producer whatever happens, so wait for all that we can.
        self.uses().for_each(|earlier| drop(earlier.wait()));
        false
    }

    /// Notes that a consumer has let go, with work that may still run in `contexts`.
    pub(super) fn note_unseen(&mut self, access: Access, contexts: Vec<Handle>) {
        let wrote = self
            .unseen
            .as_ref()
            .is_some_and(|earlier| earlier.access == Access::Write);
        self.unseen = Some(Unseen {
            access: if wrote { Access::Write } else { access },
            contexts,
        });
    }

    #[inline]
    fn wait_for_unseen(&mut self, access: Access) -> Result<()> {
        if let Some(unseen) = &self.unseen
            && (access == Access::Write || unseen.access == Access::Write)
        {
            unseen
                .contexts
                .iter()
                .try_for_each(|context| context.synchronize())?;
            self.unseen = None;
        }
        Ok(())
    }

    fn uses(&self) -> impl DoubleEndedIterator<Item = &Use> {
        self.writer.iter().chain(&self.readers)
    }

    /// The uses that no other is known to follow.
    fn last_uses(&self) -> impl Iterator<Item = &Use> {
        self.writer
            .iter()
            .filter(|_| self.readers.is_empty())
            .chain(&self.readers)
    }
}

/// The work in flight on one allocation or array.
#[derive(Default)]
pub(super) struct Tracker(Mutex<Usage>);

impl Tracker {
    pub(super) fn new() -> Self {
        Self::default()
    }

    /// For a block that is ready after what `queue` holds.
    #[inline]
    pub(super) fn after(queue: &Arc<Queue>) -> Self {
        let writer = Some(Use {
            queue: Arc::clone(queue),
            end: None,
        });
        Self(Mutex::new(Usage {
            writer,
            ..Usage::default()
        }))
    }

    /// For a block that the host will wait for, while later work keeps the GPU busy.
    pub(super) fn for_host(attachment: Option<Attachment>) -> Self {
        Self(Mutex::new(Usage {
            precise: true,
            attachment,
            ..Usage::default()
        }))
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Usage> {
        self.0.lock()
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut Usage {
        self.0.get_mut()
    }

    /// Blocks until the host may access the block.
    pub(super) fn wait(&self, access: Access) -> Result<()> {
        self.lock().wait(access)
    }

    /// Blocks until nothing can touch the block, for a destructor. On `false` that
    /// could not be established, and the block must be leaked.
    pub(super) fn settle(&self) -> bool {
        self.lock().settle()
    }

    /// A stream of `home`'s context on which the block can be freed now. It is the
    /// one that came last if possible, so that an idle stream is not held up.
    pub(super) fn queue_for_free(&mut self, home: &Arc<Queue>) -> Option<Arc<Queue>> {
        let usage = self.get_mut();
        let waited = usage.wait_for_unseen(Access::Write);
        let last = usage
            .uses()
            .rfind(|last| last.queue.context.handle == home.context.handle);
        let queue = Arc::clone(last.map_or(home, |last| &last.queue));
        (waited.and_then(|()| usage.precede(&queue)).is_ok() || usage.settle()).then_some(queue)
    }
}
