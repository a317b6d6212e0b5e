//! Imports that were dropped while our work on them was queued, and whose deleters have to wait.
//!
//! A loop returns its earlier imports as it drops later ones. A thread sees to the last few.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use super::handle::Handle;
use super::lock::Lock;
use super::marker::Marker;
use crate::dlpack::custody::Keeper;
use crate::error::Result;

const MAX_IMPORTS: usize = 1024;
/// So many may be held whatever their size, so that the GPU has work while the host waits.
const MIN_IMPORTS: usize = 4;
/// They may hold this part of the card.
const HELD_FRACTION: usize = 8;
const PATROL_PERIOD: Duration = Duration::from_millis(250);

pub(super) struct Return {
    pub(super) address: u64,
    pub(super) bytes: usize,
    /// The end of our work on it.
    pub(super) due_at: Marker,
    pub(super) _keeper: Keeper,
}

#[derive(Default)]
struct Waiting {
    returns: VecDeque<Return>,
    /// Whether any came since the thread last looked.
    is_busy: bool,
    has_thread: bool,
}

pub(super) struct Returns {
    context: Handle,
    limit: usize,
    waiting: Lock<Waiting>,
}

impl Returns {
    pub(super) fn new(context: Handle, memory_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            context,
            limit: memory_bytes / HELD_FRACTION,
            waiting: Lock::default(),
        })
    }

    /// Holds an import until it is due. Only a host that is too far ahead of the GPU has to wait,
    /// and then for the oldest.
    pub(super) fn postpone(self: &Arc<Self>, import: Return) -> Result<()> {
        while let Some(due) = self.take_oldest(|waiting| is_due(&waiting[0])) {
            drop(due);
        }
        let mut waiting = self.waiting.lock()?;
        // One tensor that is passed again and again holds its memory only once.
        let same = |earlier: &&mut Return| {
            (earlier.address, earlier.bytes) == (import.address, import.bytes)
        };
        if let Some(earlier) = waiting.returns.iter_mut().rfind(same) {
            earlier.bytes = 0;
        }
        waiting.returns.push_back(import);
        waiting.is_busy = true;
        if !waiting.has_thread {
            let (returns, builder) = (Arc::clone(self), thread::Builder::new());
            let patrol = builder
                .name("devbuf-cuda".into())
                .spawn(move || returns.patrol());
            waiting.has_thread = patrol.is_ok();
        }
        drop(waiting);
        while let Some(oldest) = self.take_oldest(|waiting| self.is_too_much(waiting)) {
            oldest.finish();
        }
        Ok(())
    }

    fn is_too_much(&self, waiting: &VecDeque<Return>) -> bool {
        let bytes = || waiting.iter().map(|import| import.bytes).sum::<usize>();
        waiting.len() > MAX_IMPORTS || (waiting.len() > MIN_IMPORTS && bytes() > self.limit)
    }

    /// Deleters can do anything, so they run only after the lock is released.
    fn take_oldest(&self, test: impl FnOnce(&VecDeque<Return>) -> bool) -> Option<Return> {
        let returns = &mut self.waiting.lock().ok()?.returns;
        (!returns.is_empty() && test(returns)).then(|| returns.pop_front())?
    }

    /// Runs every deleter that is due.
    pub(super) fn run_due(&self) {
        let Ok(mut waiting) = self.waiting.lock() else {
            return;
        };
        let (due, rest): (VecDeque<_>, _) = mem::take(&mut waiting.returns)
            .into_iter()
            .partition(is_due);
        waiting.returns = rest;
        drop(waiting);
        drop(due);
    }

    /// Waits for our work on every import that is held now, and runs its deleter.
    pub(super) fn run_all(&self) {
        let taken = self
            .waiting
            .lock()
            .map(|mut waiting| mem::take(&mut waiting.returns));
        taken.into_iter().flatten().for_each(Return::finish);
    }

    /// Runs the deleters that no later call comes to run, and ends when none is left.
    fn patrol(&self) -> Result<()> {
        loop {
            thread::sleep(PATROL_PERIOD);
            let mut waiting = self.waiting.lock()?;
            if waiting.returns.is_empty() {
                waiting.has_thread = false;
                return Ok(());
            }
            let is_busy = mem::take(&mut waiting.is_busy);
            drop(waiting);
            if !is_busy {
                self.context.release(|| self.run_due());
            }
        }
    }
}

impl Return {
    fn finish(self) {
        // A wait that fails twice means a dead context, in which nothing runs.
        let _ = self.due_at.wait().or_else(|_| self.due_at.wait());
    }
}

fn is_due(import: &Return) -> bool {
    let query = || import.due_at.is_reached();
    // As for a wait, two failures mean a dead context.
    query().or_else(|_| query()).unwrap_or(true)
}
