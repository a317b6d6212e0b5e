//! The queued work that may still be using one block of memory.
//!
//! Queues run in order, so it is enough to know the last write, and each queue's last read since.

use std::ptr;

use smallvec::SmallVec;

use super::Access;

/// A piece of queued work, with the backend's means of waiting for it.
pub(crate) trait Queued {
    /// Tells the queue that it is on from every other.
    fn queue_id(&self) -> usize;
}

/// The work in flight on one block.
#[derive(Clone)]
pub(crate) struct Tracker<W> {
    write: Option<W>,
    /// One for each queue. All of them follow the write.
    reads: SmallVec<[W; 1]>,
}

impl<W> Default for Tracker<W> {
    #[inline]
    fn default() -> Self {
        Self {
            write: None,
            reads: SmallVec::new(),
        }
    }
}

impl<W: Queued> Tracker<W> {
    /// The work that must be over before `access` starts, the write first.
    #[inline]
    pub(crate) fn before(&self, access: Access) -> impl DoubleEndedIterator<Item = &W> {
        let reads = match access {
            Access::Read => &[][..],
            Access::Write => &self.reads,
        };
        self.write.iter().chain(reads)
    }

    /// The part of that work which a queue has to be told to wait for: not its own, nor a write
    /// that it will follow anyway, by way of a read.
    #[inline]
    pub(crate) fn awaited_by(&self, queue_id: usize, access: Access) -> impl Iterator<Item = &W> {
        let is_own = move |work: &W| work.queue_id() == queue_id;
        let follows_write = match access {
            Access::Read => self.reads.iter().any(is_own),
            Access::Write => !self.reads.is_empty(),
        };
        self.before(access)
            .skip(usize::from(follows_write && self.write.is_some()))
            .filter(move |work| !is_own(work))
    }

    /// Notes work that has been ordered behind everything [`before`](Self::before) it.
    #[inline]
    pub(crate) fn record(&mut self, work: W, access: Access) {
        match access {
            Access::Read => {
                self.forget_reads(|read| read.queue_id() == work.queue_id());
                self.reads.push(work);
            }
            Access::Write => {
                self.reads.clear();
                self.write = Some(work);
            }
        }
    }

    /// The work that produced the contents.
    #[cfg(feature = "opencl")]
    #[inline]
    pub(crate) fn last_write(&self) -> Option<&W> {
        self.write.as_ref()
    }

    /// Forgets the reads that are over, or that later work stands for.
    #[inline]
    pub(crate) fn forget_reads(&mut self, mut is_needless: impl FnMut(&W) -> bool) {
        self.reads.retain(|read| !is_needless(read));
    }

    /// Blocks until `access` may start. It waits for all that work, even if some has failed.
    pub(crate) fn wait<E>(
        &self,
        access: Access,
        wait: impl Fn(&W) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        for work in self.before(access) {
            outcome = outcome.and(wait(work));
        }
        outcome
    }
}

#[cfg(feature = "cuda")]
impl<W> Tracker<W> {
    /// How many queues have read since the write.
    #[inline]
    pub(crate) fn readers(&self) -> usize {
        self.reads.len()
    }

    /// The work that was recorded last.
    #[inline]
    pub(crate) fn latest_mut(&mut self) -> Option<&mut W> {
        self.reads.last_mut().or(self.write.as_mut())
    }

    /// Forgets what the host has just waited for, before `access`.
    pub(crate) fn forget_before(&mut self, access: Access) {
        self.write = None;
        if access == Access::Write {
            self.reads.clear();
        }
    }
}

/// The operands of one command, each once, in the one order in which every thread locks them.
/// A write stands for a read of the same block too.
#[inline]
pub(crate) fn in_lock_order<'a, T>(
    operands: impl IntoIterator<Item = (&'a T, Access)>,
) -> SmallVec<[(&'a T, Access); 8]> {
    let mut operands: SmallVec<[_; 8]> = operands.into_iter().collect();
    operands
        .sort_unstable_by_key(|&(block, access)| (ptr::from_ref(block), access == Access::Read));
    operands.dedup_by_key(|(block, _)| ptr::from_ref(*block));
    operands
}

#[cfg(test)]
mod tests {
    use super::Access::{Read, Write};
    use super::*;

    /// The queue, and a name.
    impl Queued for (usize, char) {
        fn queue_id(&self) -> usize {
            self.0
        }
    }

    fn names<'a>(work: impl Iterator<Item = &'a (usize, char)>) -> String {
        work.map(|work| work.1).collect()
    }

    fn written_and_read() -> Tracker<(usize, char)> {
        let mut tracker = Tracker::default();
        tracker.record((9, 'x'), Read);
        tracker.record((0, 'w'), Write);
        for read in [(1, 'a'), (2, 'b'), (1, 'c')] {
            tracker.record(read, Read);
        }
        tracker
    }

    #[test]
    fn only_the_last_write_and_each_queues_last_read_are_kept() {
        let tracker = written_and_read();
        assert_eq!(names(tracker.before(Read)), "w");
        assert_eq!(names(tracker.before(Write)), "wbc");
    }

    #[test]
    fn a_queue_waits_only_for_what_it_does_not_follow() {
        let mut tracker = written_and_read();
        let reads = [0, 1, 3].map(|queue| names(tracker.awaited_by(queue, Read)));
        let writes = [0, 1, 3].map(|queue| names(tracker.awaited_by(queue, Write)));
        assert_eq!(reads, ["", "", "w"]);
        assert_eq!(writes, ["bc", "b", "bc"]);
        tracker.forget_reads(|_| true);
        assert_eq!(names(tracker.awaited_by(1, Write)), "w");
    }

    #[test]
    fn a_wait_goes_on_after_a_failure_and_reports_the_first() {
        let waits = std::cell::Cell::new(0);
        let outcome = written_and_read().wait(Write, |work| {
            waits.set(waits.get() + 1);
            Err(work.1)
        });
        assert_eq!((outcome, waits.get()), (Err('w'), 3));
    }

    #[test]
    fn a_block_named_twice_is_locked_once_for_the_stronger_access() {
        let blocks = [10, 20];
        let [first, second] = blocks.each_ref();
        let ordered = in_lock_order([(second, Read), (first, Read), (second, Write)]);
        assert_eq!(*ordered, [(first, Read), (second, Write)]);
    }
}
