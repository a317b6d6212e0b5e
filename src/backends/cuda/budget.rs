//! The limit on managed memory.

use super::lock::Lock;
use crate::error::Result;

/// Keeps a context's managed memory within what its card has free, since going
/// beyond that can stall the GPU for every process on it.
#[derive(Default)]
pub(super) struct Budget(Lock<Ledger>);

#[derive(Default)]
struct Ledger {
    live: usize,
    /// The most that was seen free since `live` was zero. Managed pages take up the
    /// card only once touched, so the driver's figure alone would admit any number of blocks.
    ceiling: usize,
}

impl Ledger {
    fn admits(&mut self, bytes: usize, free: usize) -> bool {
        self.ceiling = if self.live == 0 {
            free
        } else {
            self.ceiling.max(free)
        };
        bytes <= free.min(self.ceiling.saturating_sub(self.live))
    }
}

impl Budget {
    /// Counts `bytes` as live if they fit beside the `free` bytes of the card, and says whether
    /// they do. With `None`, any number fits.
    pub(super) fn spend(&self, bytes: usize, free: Option<usize>) -> Result<bool> {
        let mut ledger = self.0.lock()?;
        let fits = free.is_none_or(|free| ledger.admits(bytes, free));
        match ledger.live.checked_add(bytes) {
            Some(live) if fits => ledger.live = live,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn refund(&self, bytes: usize) {
        if let Ok(mut ledger) = self.0.lock() {
            ledger.live -= bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ledger;

    #[test]
    fn untouched_blocks_count_against_free_memory() {
        let mut ledger = Ledger::default();
        assert!(ledger.admits(60, 100));
        ledger.live = 60;
        assert!(!ledger.admits(60, 100));
        assert!(ledger.admits(40, 100));
    }

    #[test]
    fn touched_blocks_are_not_counted_twice() {
        let mut ledger = Ledger::default();
        assert!(ledger.admits(60, 100));
        ledger.live = 60;
        assert!(ledger.admits(40, 40));
        assert!(!ledger.admits(41, 40));
    }
}
