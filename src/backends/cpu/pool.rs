//! Keeps large freed blocks, whose pages are costly to fault in again.

use std::alloc::Layout;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::block::Block;
use crate::device::pool::{DEFAULT_LIMIT_BYTES, Pool, Pooled, reclaiming};
use crate::element::MAX_ALIGN;
use crate::process::PerProcess;

/// Below this the system allocator already reuses memory.
const MIN_POOLED_BYTES: usize = 256 << 10;

/// Outside the pool, so that a forked child's new pool inherits it.
static LIMIT_BYTES: AtomicUsize = AtomicUsize::new(DEFAULT_LIMIT_BYTES);

/// The pool that every `Cpu` value shares.
pub(super) fn shared() -> &'static Pool<Block> {
    static POOL: PerProcess<Arc<Pool<Block>>> = PerProcess::new();
    POOL.get_or_init(|| Pool::new(LIMIT_BYTES.load(Relaxed)))
}

pub(super) fn set_limit(bytes: usize) {
    LIMIT_BYTES.store(bytes, Relaxed);
    shared().set_limit(bytes);
}

/// A freed block that wastes at most an eighth, or else a new one.
#[inline]
pub(super) fn take(request: Layout) -> Option<Block> {
    // What `put` will see, or else it would keep blocks that are never asked for.
    let size = request.size().next_multiple_of(MAX_ALIGN);
    let fits = |block: &Block| {
        block.element_align() == request.align()
            && (size..=size + size / 8).contains(&block.capacity())
    };
    let reused = (size >= MIN_POOLED_BYTES).then(|| shared().take(fits));
    (reused.flatten()).or_else(|| reclaiming(|| Block::new(request).ok_or(())).ok())
}

#[inline]
pub(super) fn put(block: Block) {
    if block.capacity() >= MIN_POOLED_BYTES {
        shared().put(block);
    }
}
