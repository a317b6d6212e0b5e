//! Sorts short rows in the device IR: a group takes a tile of them through a bitonic network.

use crate::buffer::Buffer;
use crate::compute::ir::Type;
use crate::device::{Access, Device};
use crate::error::Result;
use crate::gpu::ir::Fence;
use crate::gpu::{Arguments, Builder, Gpu};
use crate::simd::sort::Key;

/// The most keys in a group's memory.
pub(super) const TILE: usize = 2048;

#[derive(Clone, Hash, PartialEq, Eq)]
struct Bitonic(Type);

/// # Safety
/// The keys are on `gpu`, and are contiguous rows of `len`, which is from 2 to [`TILE`].
pub(super) unsafe fn sort<K: Key, D: Device>(
    gpu: &Gpu<'_, D::Storage>,
    keys: &mut Buffer<K, D>,
    len: usize,
) -> Result<()> {
    let (key, rows, padded) = (
        Bitonic(Type::of::<K>()),
        keys.len() / len,
        len.next_power_of_two(),
    );
    let kernel = gpu.kernel(&key, gpu.profile().group_size(), |b| key.write(b))?;
    let tile = padded.max(2 * kernel.group_size()).min(TILE);
    let mut arguments = Arguments::new();
    arguments.region(keys.region(), Access::Write);
    for word in [rows, len, padded.ilog2() as usize, tile] {
        arguments.scalar(word as u64);
    }
    // SAFETY: each group touches only its own rows, which are exclusive.
    unsafe { gpu.launch(&kernel, rows.div_ceil(tile / padded) as u64, &mut arguments) }
}

impl Bitonic {
    fn write(&self, b: &Builder) {
        let (keys, held) = (b.buffer(self.0, Access::Write), b.group_array(self.0, TILE));
        let [rows, len] = [(); 2].map(|()| b.scalar(Type::I64));
        let [row_bits, tile] = [(); 2].map(|()| b.scalar(Type::U32));
        let (one, first_row) = (
            tile.alike(1),
            b.group() * (tile >> row_bits).cast(Type::I64),
        );
        // Whether a place in the tile has a key, and where that is.
        let source = |at| {
            let [row, column] = [at >> row_bits, at & ((one << row_bits) - 1)]
                .map(|it: crate::gpu::Value<'_>| it.cast(Type::I64));
            (
                (first_row + row).lt(rows) & column.lt(len),
                (first_row + row) * len + column,
            )
        };

        b.count(b.thread(), tile, b.group_size(), |at| {
            let ((is_real, from), greatest) = (source(at), u64::MAX >> (65 - 8 * self.0.size()));
            b.branch(
                is_real,
                || held.store(at, keys.load(from)),
                || held.store(at, greatest),
            );
        });
        b.barrier(Fence::Group);
        b.count_cold(row_bits, |level| {
            b.count_cold(level + 1, |step| {
                // A merge starts by comparing mirror images, so that every run ascends.
                let distance = one << (level - step);
                let pattern = step.eq(0).select(distance + distance - 1, distance);
                b.count(b.thread(), tile >> 1, b.group_size(), |pair| {
                    let low = pair + (pair & !(distance - 1));
                    let [x, y] = [low, low ^ pattern].map(|at| held.load(at));
                    held.store(low, x.min(y));
                    held.store(low ^ pattern, x.max(y));
                });
                b.barrier(Fence::Group);
            });
        });
        b.count(b.thread(), tile, b.group_size(), |at| {
            let (is_real, to) = source(at);
            b.when(is_real, || keys.store(to, held.load(at)));
        });
    }
}
