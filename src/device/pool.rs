//! Keeps freed blocks for reuse, and gives them up when memory runs short.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, Weak};

use crate::process::{PerProcess, lock};

/// How much a pool keeps, unless its device is small or its user says otherwise.
pub(crate) const DEFAULT_LIMIT_BYTES: usize = 512 << 20;
/// Bounds the search for a block.
const MAX_BLOCKS: usize = 64;

/// A snapshot of a pool that keeps freed blocks for reuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The size of the blocks that wait for reuse.
    pub cached_bytes: usize,
    /// How many blocks wait for reuse.
    pub cached_blocks: usize,
    /// The most that `cached_bytes` may be.
    pub limit_bytes: usize,
    /// Allocations that reused a block.
    pub hits: u64,
    /// Allocations that could have reused a block, but found none.
    pub misses: u64,
}

/// Memory that is freed when it is dropped.
pub(crate) trait Pooled: Send + 'static {
    fn capacity(&self) -> usize;
}

/// A block is moved in and out, so it never has two owners. None is dropped under the
/// lock, because that may wait for a device.
pub(crate) struct Pool<B>(Mutex<Shelf<B>>);

struct Shelf<B> {
    /// Oldest first.
    blocks: VecDeque<B>,
    stats: PoolStats,
}

impl<B: Pooled> Pool<B> {
    /// A pool that [`reclaiming`] empties.
    pub(crate) fn new(limit_bytes: usize) -> Arc<Self> {
        let pool = Arc::new(Self(Mutex::new(Shelf {
            blocks: VecDeque::new(),
            stats: PoolStats {
                limit_bytes,
                ..PoolStats::default()
            },
        })));
        let mut pools = lock(every_pool());
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::<Self>::downgrade(&pool));
        pool
    }

    /// The most recently freed block that fits.
    pub(crate) fn take(&self, fits: impl Fn(&B) -> bool) -> Option<B> {
        let mut shelf = lock(&self.0);
        let position = shelf.blocks.iter().rposition(fits);
        let block = position.and_then(|position| shelf.remove(position));
        match block {
            Some(_) => shelf.stats.hits += 1,
            None => shelf.stats.misses += 1,
        }
        block
    }

    /// Keeps `block` in place of the oldest ones, unless it alone is over the limit.
    pub(crate) fn put(&self, block: B) {
        loop {
            let mut shelf = lock(&self.0);
            let Some(room) = shelf.stats.limit_bytes.checked_sub(block.capacity()) else {
                return;
            };
            if shelf.stats.cached_bytes <= room && shelf.blocks.len() < MAX_BLOCKS {
                shelf.stats.cached_bytes += block.capacity();
                return shelf.blocks.push_back(block);
            }
            let oldest = shelf.remove(0);
            drop((shelf, oldest));
        }
    }

    pub(crate) fn set_limit(&self, bytes: usize) {
        let (mut shelf, mut surplus) = (lock(&self.0), Vec::new());
        shelf.stats.limit_bytes = bytes;
        while shelf.stats.cached_bytes > bytes {
            surplus.push(shelf.remove(0));
        }
        drop((shelf, surplus));
    }

    pub(crate) fn stats(&self) -> PoolStats {
        let shelf = lock(&self.0);
        PoolStats {
            cached_blocks: shelf.blocks.len(),
            ..shelf.stats
        }
    }
}

impl<B: Pooled> Shelf<B> {
    fn remove(&mut self, position: usize) -> Option<B> {
        let block = self.blocks.remove(position)?;
        self.stats.cached_bytes -= block.capacity();
        Some(block)
    }
}

/// A pool of any kind of block.
pub(crate) trait Clear: Send + Sync {
    /// Frees every block.
    fn clear(&self);
}

impl<B: Pooled> Clear for Pool<B> {
    fn clear(&self) {
        let mut shelf = lock(&self.0);
        shelf.stats.cached_bytes = 0;
        let blocks = mem::take(&mut shelf.blocks);
        drop((shelf, blocks));
    }
}

fn every_pool() -> &'static Mutex<Vec<Weak<dyn Clear>>> {
    static POOLS: PerProcess<Mutex<Vec<Weak<dyn Clear>>>> = PerProcess::new();
    POOLS.get_or_init(Mutex::default)
}

/// Calls `allocate`, and if that fails empties every pool and calls it again. Every large
/// host allocation goes through here, since any pool's blocks may be host memory.
#[inline]
pub(crate) fn reclaiming<T, E>(mut allocate: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    allocate().or_else(|_| {
        clear_every_pool();
        allocate()
    })
}

#[cold]
fn clear_every_pool() {
    let pools = lock(every_pool()).clone();
    for pool in pools.iter().filter_map(Weak::upgrade) {
        pool.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Pooled for usize {
        fn capacity(&self) -> usize {
            *self
        }
    }

    #[test]
    fn the_newest_block_that_fits_goes_to_one_owner() {
        let pool = Pool::new(100);
        [10, 11, 30].into_iter().for_each(|block| pool.put(block));
        let taken = [(); 3].map(|()| pool.take(|&block| block < 20));
        assert_eq!(taken, [Some(11), Some(10), None]);
        let stats = pool.stats();
        assert_eq!((stats.hits, stats.misses, stats.cached_bytes), (2, 1, 30));
    }

    #[test]
    fn the_bounds_evict_the_oldest_and_clearing_evicts_all() {
        let pool = Pool::new(80);
        let cached = || (pool.stats().cached_blocks, pool.stats().cached_bytes);
        [20, 40, 100].into_iter().for_each(|block| pool.put(block));
        assert_eq!(cached(), (2, 60));
        pool.put(30);
        assert_eq!(cached(), (2, 70));
        (0..70).for_each(|_| pool.put(1));
        assert_eq!(cached(), (64, 64));
        pool.set_limit(5);
        assert_eq!(cached(), (5, 5));
        pool.clear();
        assert_eq!(cached(), (0, 0));
    }
}
