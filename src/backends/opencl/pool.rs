//! Keeps freed blocks for the next request of the same size.
//!
//! A block brings its history along, so its next owner's commands are ordered
//! after its last owner's, and nobody waits.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::Granularity;
use super::storage::Block;
use crate::device::PoolStats;

const MAX_BLOCKS: usize = 64;
const DEFAULT_LIMIT: usize = 512 << 20;

pub(super) struct Pool(Mutex<Shelf>);

struct Shelf {
    /// Oldest first.
    blocks: VecDeque<Block>,
    stats: PoolStats,
}

impl Pool {
    pub(super) fn new(device_bytes: usize) -> Self {
        let limit_bytes = DEFAULT_LIMIT.min(device_bytes / 8);
        let stats = PoolStats {
            limit_bytes,
            ..PoolStats::default()
        };
        Self(Mutex::new(Shelf {
            blocks: VecDeque::new(),
            stats,
        }))
    }

    pub(super) fn take(&self, bytes: usize, svm: Option<Granularity>) -> Option<Block> {
        let mut shelf = self.0.lock();
        let found = shelf
            .blocks
            .iter()
            .rposition(|block| block.bytes == bytes && block.svm == svm);
        let block = found.and_then(|index| shelf.blocks.remove(index));
        if block.is_some() {
            shelf.stats.hits += 1;
            shelf.stats.cached_bytes -= bytes;
        } else {
            shelf.stats.misses += 1;
        }
        block
    }

    pub(super) fn put(&self, block: Block) {
        let mut shelf = self.0.lock();
        let surplus = if block.bytes > shelf.stats.limit_bytes {
            vec![block]
        } else {
            shelf.stats.cached_bytes += block.bytes;
            shelf.blocks.push_back(block);
            shelf.trim(MAX_BLOCKS)
        };
        // Dropping SVM waits for its commands, which must not hold up other threads.
        drop(shelf);
        drop(surplus);
    }

    pub(super) fn clear(&self) {
        let surplus = self.0.lock().trim(0);
        drop(surplus);
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        let mut shelf = self.0.lock();
        shelf.stats.limit_bytes = bytes;
        let surplus = shelf.trim(MAX_BLOCKS);
        drop(shelf);
        drop(surplus);
    }

    pub(super) fn stats(&self) -> PoolStats {
        let shelf = self.0.lock();
        PoolStats {
            cached_blocks: shelf.blocks.len(),
            ..shelf.stats
        }
    }
}

impl Shelf {
    /// Takes out the oldest blocks until both bounds hold.
    fn trim(&mut self, max_blocks: usize) -> Vec<Block> {
        let mut surplus = Vec::new();
        while (self.blocks.len() > max_blocks || self.stats.cached_bytes > self.stats.limit_bytes)
            && let Some(block) = self.blocks.pop_front()
        {
            self.stats.cached_bytes -= block.bytes;
            surplus.push(block);
        }
        surplus
    }
}
