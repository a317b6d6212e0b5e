//! Runs an inner loop over any number of operands, of any layout.
//!
//! The planner cuts the work into tiles, and the loop sees each operand as a strip of dense rows.
//! One that is no such strip is staged in scratch memory by the copy loops.

mod operand;
pub(crate) mod runs;
mod scratch;
mod stage;

use std::ops::Range;
use std::sync::OnceLock;

pub(super) use operand::{Operand, Role, as_one_row, axes_of};
pub(crate) use scratch::Scratch;
use stage::JOINED;
pub(super) use stage::{Stages, needs_no_packing, should_join};

use super::threads;
use crate::error::Result;
use crate::layout::nest::Nest;
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::layout::tiles::{TileSize, Tiling};
use crate::simd::{self, CACHE_LINE, Isa};

/// The simple operations that a thread must have to do to repay waking it. Moving a byte is one.
const WORK_PER_THREAD: usize = 1 << 20;

/// What all the operands of a tile may take: much of the nearest cache, or of the next.
const TILE_BYTES: usize = 32 << 10;
const LARGE_TILE_BYTES: usize = 512 << 10;

/// What the packed rows of a tile may take, to stay in the nearest cache while others pass through.
const PACKED_BYTES: usize = 16 << 10;

/// The row of a tile that crosses an operand in a cache.
const NEAR_CROSSING: usize = 256;

/// Addresses a multiple of this apart share a few places in a cache.
const ALIASED_BYTES: usize = 2048;

/// From this cost on, packing short rows is cheaper than computing some elements twice at each end.
const COSTLY: usize = 16;

/// What one operation may use.
#[derive(Clone, Copy)]
pub(crate) struct Engine {
    pub(crate) isa: Isa,
    pub(crate) threads: usize,
    /// Roughly how many simple operations the inner loop takes for an element.
    pub(super) cost: usize,
}

impl Engine {
    /// Has `inner` do each position of `shape` once, in any order and on any thread.
    ///
    /// # Errors
    /// If there is no memory for a tile.
    ///
    /// # Safety
    /// The operands have this shape, which is not empty, and are [valid](Operand). The last is an
    /// output. `inner` may be given any tile whose inputs are aligned and initialised, and whose
    /// outputs overlap no other strip. It writes all of those.
    #[inline]
    pub(super) unsafe fn for_each<const N: usize>(
        &self,
        shape: &[usize],
        operands: &[Operand<'_>; N],
        inner: &(impl Fn(&Tile<N>) + Sync),
    ) -> Result<()> {
        let len = shape.iter().product();
        match as_one_row(operands, len) {
            Some(tile) if len < self.positions_per_thread(operands) => inner(&tile),
            // SAFETY: the caller's promise.
            _ => unsafe { self.for_each_tile(shape, operands, inner) }?,
        }
        Ok(())
    }

    /// # Safety
    /// As for [`for_each`](Self::for_each).
    #[inline(never)]
    unsafe fn for_each_tile<const N: usize>(
        &self,
        shape: &[usize],
        operands: &[Operand<'_>; N],
        inner: &(impl Fn(&Tile<N>) + Sync),
    ) -> Result<()> {
        let mut nest = Nest::new([0; N], axes_of(shape, operands));
        nest.run_forwards(N - 1);
        nest.follow(N - 1);
        let (len, is_far) = (nest.len(), is_far(&nest, operands));
        let size = self.tile_size_for(&nest, operands, is_far);
        // Gathering past a byte takes about as long as moving two.
        let cost = self.cost + 2 * skipped(&nest, operands);
        let tiling = Tiling::of_any_order(nest, size);

        Self { cost, ..*self }.split(operands, len, tiling.count(), &|tiles| {
            let mut scratch = Scratch::new();
            let mut stages = Stages::new(
                self.isa,
                &tiling.shape,
                operands,
                should_join(&tiling.shape, operands, size.short_row),
                MAX_GROUP,
                &mut scratch,
            );
            stages.attach(scratch.allocate()?);
            let _streaming = (is_far && simd::CAN_STREAM).then(|| {
                stages.stream();
                simd::Streaming
            });
            tiling.for_each(tiles, 1, |offsets, extent| {
                // SAFETY: the tile is within the operands, and only this thread has it.
                unsafe { stages.with_tile(offsets, extent, |tile| inner(tile)) }
            });
            Ok(())
        })
    }

    /// Shares out `count` equal parts of some work on `len` positions.
    #[inline]
    pub(super) fn split(
        &self,
        operands: &[Operand<'_>],
        len: usize,
        count: usize,
        work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        self.share_among(len / self.positions_per_thread(operands), count, work)
    }

    /// Shares out `count` parts that each take the engine's cost, and gives the first error.
    #[cfg(feature = "ops")]
    #[inline]
    pub(crate) fn share(
        &self,
        count: usize,
        work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        self.share_among(self.worthwhile_threads(count), count, work)
    }

    /// How many threads [`share`](Self::share) could use.
    #[cfg(feature = "ops")]
    #[inline]
    pub(crate) fn sharers(&self, count: usize) -> usize {
        match self.worthwhile_threads(count) {
            ..2 => 1,
            worthwhile => worthwhile.min(threads::available(self.threads)),
        }
    }

    #[cfg(feature = "ops")]
    #[inline]
    fn worthwhile_threads(&self, count: usize) -> usize {
        (count.saturating_mul(self.cost) / WORK_PER_THREAD).min(count)
    }

    #[inline]
    fn share_among(
        &self,
        worthwhile: usize,
        count: usize,
        work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        if worthwhile < 2 {
            return work(0..count);
        }
        let failure = OnceLock::new();
        threads::split(self.threads, count, count / worthwhile, |parts| {
            if let Err(error) = work(parts) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// How many threads some work on `len` positions could use.
    #[inline]
    pub(super) fn threads_for(&self, operands: &[Operand<'_>], len: usize) -> usize {
        match len / self.positions_per_thread(operands) {
            ..2 => 1,
            worthwhile => worthwhile.min(threads::available(self.threads)),
        }
    }

    /// As [`tile_size`](Self::tile_size), but where rows are long, fitted to what will be packed.
    #[inline]
    fn tile_size_for<const N: usize>(
        &self,
        nest: &Nest<[isize; N]>,
        operands: &[Operand<'_>],
        is_far: bool,
    ) -> TileSize {
        let mut size = self.tile_size(operands);
        let Some(row) = nest.axes.first().filter(|row| row.len >= size.short_row) else {
            return size;
        };
        let packed = |(operand, stride): (&Operand<'_>, isize)| match stride {
            _ if operand.role == Role::Unused => 0,
            0 => 0,
            1 if operand.is_usable_in_place() => 0,
            _ => operand.size,
        };
        let bytes = operands.iter().zip(row.strides).map(packed).sum::<usize>();
        // Where rows are joined, an operand that repeats is packed too.
        let joined = if row.len < JOINED * size.short_row {
            size_of::<f32>()
        } else {
            0
        };
        size.usual = match bytes.max(joined) {
            0 => size.large / 2,
            _ if is_far => size.usual,
            // A tile of long rows has twice the usual positions.
            bytes => (PACKED_BYTES / 2 / bytes.next_power_of_two()).clamp(1, size.usual),
        };
        // From a cache, one line of a crossed operand will do, and keeps the tile small. Memory gives
        // longer runs better, and so do columns that compete for a few places in the cache.
        let is_aliased = |(operand, stride): (&Operand<'_>, isize)| {
            stride != 0
                && stride
                    .unsigned_abs()
                    .wrapping_mul(operand.size)
                    .is_multiple_of(ALIASED_BYTES)
        };
        let lines = if is_far || operands.iter().zip(row.strides).any(is_aliased) {
            4
        } else {
            1
        };
        size.crossing_rows = (lines * CACHE_LINE).div_ceil(narrowest(operands));
        if !is_far {
            size.large = size.large.min(size.crossing_rows * NEAR_CROSSING);
        }
        size
    }

    /// The tiles that suit these operands.
    #[inline]
    pub(super) fn tile_size(&self, operands: &[Operand<'_>]) -> TileSize {
        let positions =
            |bytes: usize| (bytes >> footprint(operands).next_power_of_two().ilog2()).max(1);
        let narrowest = narrowest(operands);
        TileSize {
            short_row: match self.cost {
                COSTLY.. => 4 * MAX_GROUP,
                _ if narrowest == 1 => MAX_GROUP,
                _ => MAX_GROUP / 2,
            },
            crossing_rows: (2 * CACHE_LINE / narrowest).max(32),
            usual: positions(TILE_BYTES),
            large: positions(LARGE_TILE_BYTES),
        }
    }

    /// The fewest positions that are worth a thread.
    #[inline]
    fn positions_per_thread(&self, operands: &[Operand<'_>]) -> usize {
        (WORK_PER_THREAD >> (self.cost + footprint(operands)).ilog2()).max(1)
    }
}

/// Whether the operands' distinct elements overflow the caches.
#[inline]
fn is_far<const N: usize>(nest: &Nest<[isize; N]>, operands: &[Operand<'_>]) -> bool {
    let bytes =
        |(track, operand): (usize, &Operand<'_>)| nest.distinct(track).saturating_mul(operand.size);
    operands
        .iter()
        .enumerate()
        .map(bytes)
        .fold(0, usize::saturating_add)
        >= simd::CACHED_BYTES
}

/// The smallest element, in bytes.
#[inline]
fn narrowest(operands: &[Operand<'_>]) -> usize {
    let sizes = operands.iter().map(|operand| operand.size);
    sizes.filter(|&size| size > 0).min().unwrap_or(1)
}

/// The bytes that a step along a row passes over and no other row uses, up to a line for each operand.
#[inline]
fn skipped<const N: usize>(nest: &Nest<[isize; N]>, operands: &[Operand<'_>]) -> usize {
    let gap = |(track, operand): (usize, &Operand<'_>)| {
        let closest = nest.axes.iter().map(|axis| axis.spacing(track)).min();
        closest
            .filter(|&gap| gap < usize::MAX)
            .map_or(0, |gap| gap.saturating_mul(operand.size).min(CACHE_LINE))
    };
    operands.iter().enumerate().map(gap).sum()
}

/// The bytes at each position, or 1.
#[inline]
fn footprint(operands: &[Operand<'_>]) -> usize {
    operands
        .iter()
        .map(|operand| operand.size)
        .sum::<usize>()
        .max(1)
}
