//! Dropping a block of memory: behind its work, and without the host where that can be done.

use std::mem;
use std::sync::Arc;

use super::driver::{self, PROCESS};
use super::marker::Timing;
use super::returns::Return;
use super::storage::{Kind, Release, Storage};
use crate::device::Access;
use crate::dlpack::custody::Keeper;
use crate::error::Result;

impl Drop for Storage {
    fn drop(&mut self) {
        let keeper = self.keeper.take();
        if PROCESS.check().is_err() {
            // A forked child must not let the producer reach the driver either.
            return mem::forget(keeper);
        }
        if self.address == 0 {
            return;
        }
        let can_postpone = self.kind == Kind::Device && self.home.context.is_primary;
        let is_released = match (self.release, &keeper) {
            (Release::InStream, _) => self.free_in_stream(can_postpone).is_some(),
            (Release::Never, Some(keeper)) if can_postpone => self.return_later(keeper).is_ok(),
            _ => false,
        };
        if !is_released && self.usage.get_mut().settle() {
            self.free_now();
        }
    }
}

impl Storage {
    /// `None` if the block cannot be freed without a wait.
    #[inline]
    fn free_in_stream(&mut self, can_postpone: bool) -> Option<()> {
        let uses = self.usage.get_mut();
        let queue = uses.gather(&self.home).ok()?;
        let bound = queue.bind().or_else(|_| queue.bind());
        if bound.is_ok() && !uses.has_unseen_before(Access::Write) {
            // SAFETY: the block is ours, and that stream is behind all work on it.
            let _ = unsafe { driver::cuMemFreeAsync(self.address, queue.raw()) };
            return Some(());
        }
        let quarantine = &queue
            .context
            .pool
            .as_ref()
            .filter(|_| can_postpone)?
            .quarantine;
        // SAFETY: the block is ours. A consumer's work is in its context, and `gather` waited there
        // for ours.
        unsafe { quarantine.admit(self.address, self.bytes) };
        // Otherwise the stream is capturing, and any of these calls would spoil that.
        if bound.is_ok() {
            let _ = quarantine.mark();
            if !queue.free_quarantined() {
                // SAFETY: the blocks are ours, and no work on them is left.
                let free = |block| unsafe { driver::cuMemFreeAsync(block, queue.raw()) };
                let _ = quarantine.empty(free);
            }
        }
        Some(())
    }

    /// Makes the context's later work wait for ours, and its deleter too, in place of the host.
    fn return_later(&mut self, keeper: &Keeper) -> Result<()> {
        let uses = self.usage.get_mut();
        let queue = uses.gather(&self.home)?;
        let bound = queue.bind()?;
        let was_passed_on = uses.has_unseen_before(Access::Write);
        if !was_passed_on && queue.is_idle()? {
            return Ok(());
        }
        uses.follow_unseen(&queue)?;
        let due_at = queue.record(Timing::Untimed)?;
        // Even after a read, since any of the producer's streams may be the next to write.
        if uses.is_touched || was_passed_on {
            due_at.precede_context()?;
        }
        drop(bound);
        queue.context.returns.postpone(Return {
            address: self.address,
            bytes: self.bytes,
            due_at,
            _keeper: Arc::clone(keeper),
        })
    }

    /// For a block on which no work is left.
    fn free_now(&self) {
        let context = &self.home.context;
        // SAFETY: the block is ours, and each kind goes back the way that it came.
        context.handle.release(|| unsafe {
            let _ = match self.release {
                Release::Never => return,
                Release::Pinned => driver::cuMemFreeHost(self.pointer()),
                Release::InStream | Release::Device | Release::Managed => {
                    driver::cuMemFree_v2(self.address)
                }
            };
        });
        if self.release == Release::Managed {
            context.managed.refund(self.bytes);
        }
    }
}
