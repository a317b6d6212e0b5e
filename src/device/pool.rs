//! What a device's pool of freed blocks reports.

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
