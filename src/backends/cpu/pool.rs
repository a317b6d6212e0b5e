//! Keeps large freed blocks, whose pages are costly to fault in again.

use std::alloc::Layout;
use std::collections::VecDeque;

use parking_lot::Mutex;

use super::block::Block;
use crate::device::PoolStats;

/// Below this the system allocator already reuses memory.
const MIN_POOLED_BYTES: usize = 256 << 10;
const DEFAULT_LIMIT_BYTES: usize = 512 << 20;
/// Bounds the search for a block.
const MAX_BLOCKS: usize = 64;

/// The pool that every `Cpu` value shares.
pub(super) static POOL: Pool = Pool::new();

pub(super) struct Pool(Mutex<State>);

struct State {
    /// Oldest first. A block is moved in and out, so it never has two owners.
    blocks: VecDeque<Block>,
    stats: PoolStats,
}

impl Pool {
    const fn new() -> Self {
        Self(Mutex::new(State {
            blocks: VecDeque::new(),
            stats: PoolStats {
                cached_bytes: 0,
                cached_blocks: 0,
                limit_bytes: DEFAULT_LIMIT_BYTES,
                hits: 0,
                misses: 0,
            },
        }))
    }

    #[inline]
    pub(super) fn take(&self, request: Layout) -> Option<Block> {
        let is_pooled = request.size() >= MIN_POOLED_BYTES;
        let reused = is_pooled.then(|| self.0.lock().take(request)).flatten();
        reused.or_else(|| Block::new(request)).or_else(|| {
            self.clear();
            Block::new(request)
        })
    }

    #[inline]
    pub(super) fn give(&self, block: Block) {
        if block.capacity() >= MIN_POOLED_BYTES {
            self.0.lock().give(block);
        }
    }

    pub(super) fn stats(&self) -> PoolStats {
        let state = self.0.lock();
        PoolStats {
            cached_blocks: state.blocks.len(),
            ..state.stats
        }
    }

    pub(super) fn clear(&self) {
        self.0.lock().shrink_to(0);
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        let mut state = self.0.lock();
        state.stats.limit_bytes = bytes;
        state.shrink_to(bytes);
    }
}

impl State {
    /// The most recently freed block that wastes at most an eighth.
    fn take(&mut self, request: Layout) -> Option<Block> {
        let fitting = request.size()..=request.size() + request.size() / 8;
        let position = self.blocks.iter().rposition(|block| {
            block.element_align() == request.align() && fitting.contains(&block.capacity())
        });
        let Some(block) = position.and_then(|position| self.blocks.remove(position)) else {
            self.stats.misses += 1;
            return None;
        };
        self.stats.hits += 1;
        self.stats.cached_bytes -= block.capacity();
        Some(block)
    }

    fn give(&mut self, block: Block) {
        if let Some(room) = self.stats.limit_bytes.checked_sub(block.capacity()) {
            self.shrink_to(room);
            self.stats.cached_bytes += block.capacity();
            self.blocks.push_back(block);
        }
    }

    fn shrink_to(&mut self, bytes: usize) {
        while (self.stats.cached_bytes > bytes || self.blocks.len() >= MAX_BLOCKS)
            && let Some(oldest) = self.blocks.pop_front()
        {
            self.stats.cached_bytes -= oldest.capacity();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn take(pool: &Pool, bytes: usize) -> Block {
        pool.take(Layout::from_size_align(bytes, 4).unwrap())
            .unwrap()
    }

    #[test]
    fn a_freed_block_is_reused_by_one_owner() {
        let pool = Pool::new();
        let block = take(&pool, MIB);
        let address = block.start();
        pool.give(block);
        let (first, second) = (take(&pool, MIB), take(&pool, MIB));
        assert_eq!(first.start(), address);
        assert_ne!(second.start(), address);
        let stats = pool.stats();
        assert_eq!((stats.hits, stats.misses, stats.cached_bytes), (1, 2, 0));
    }

    #[test]
    fn a_block_of_the_wrong_size_is_not_reused() {
        let pool = Pool::new();
        pool.give(take(&pool, 2 * MIB));
        drop((take(&pool, MIB), take(&pool, 2 * MIB + 1)));
        assert_eq!((pool.stats().hits, pool.stats().cached_blocks), (0, 1));
    }

    #[test]
    fn the_limit_evicts_the_oldest_and_clearing_evicts_all() {
        let pool = Pool::new();
        pool.set_limit(4 * MIB);
        for size in [1, 2, 5].map(|size| take(&pool, size * MIB)) {
            pool.give(size);
        }
        assert_eq!(pool.stats().cached_bytes, 3 * MIB);
        pool.give(take(&pool, 3 * MIB / 2));
        assert_eq!(pool.stats().cached_bytes, 7 * MIB / 2);
        pool.clear();
        assert_eq!(
            (pool.stats().cached_bytes, pool.stats().cached_blocks),
            (0, 0)
        );
    }
}
