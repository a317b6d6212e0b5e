//! Vector clocks: which queued work is known to come before which.

use std::sync::Arc;

use super::table::Handle;

/// One piece of work. Ticks rise across all streams in the order of the calls.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub stream: Handle,
    pub tick: u64,
}

/// For each stream, the last piece of work in some set. Cheap to clone.
#[derive(Clone, Default)]
pub struct Clock(Arc<Vec<Stamp>>);

impl Clock {
    pub fn covers(&self, stamp: Stamp) -> bool {
        self.stamps()
            .any(|own| own.stream == stamp.stream && own.tick >= stamp.tick)
    }

    pub fn add(&mut self, stamp: Stamp) {
        if self.covers(stamp) {
            return;
        }
        let stamps = Arc::make_mut(&mut self.0);
        match stamps.iter_mut().find(|own| own.stream == stamp.stream) {
            Some(own) => *own = stamp,
            None => stamps.push(stamp),
        }
    }

    pub fn join(&mut self, other: &Self) {
        other.stamps().for_each(|stamp| self.add(stamp));
    }

    pub fn retain(&mut self, keep: impl Fn(Stamp) -> bool) {
        if !self.stamps().all(&keep) {
            Arc::make_mut(&mut self.0).retain(|&stamp| keep(stamp));
        }
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().copied()
    }
}

/// A piece of work's place in the order.
#[derive(Clone)]
pub struct Position {
    pub stamp: Stamp,
    /// Work in other streams that it waits for.
    pub after: Clock,
    /// Work that the host had waited for when it was queued.
    pub seen_by_host: Clock,
}

impl Position {
    pub fn follows(&self, earlier: Stamp) -> bool {
        (earlier.stream == self.stamp.stream && earlier.tick <= self.stamp.tick)
            || self.after.covers(earlier)
            || self.seen_by_host.covers(earlier)
    }
}
