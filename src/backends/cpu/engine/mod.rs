//! Runs an inner loop over operands of any layout.
//!
//! The loop sees only dense arrays of computed types. The planner cuts the work into tiles, and an
//! operand that is not such an array within a tile is staged in scratch memory by the copy loops.

mod operand;
mod scratch;
mod stage;

use std::ops::Range;
use std::sync::OnceLock;

use smallvec::SmallVec;

pub(super) use operand::{Operand, Role, Strides, axes_of};
pub(super) use scratch::Scratch;
pub(super) use stage::{Stages, Strip};

use super::copy::Stores;
use super::threads;
use crate::error::Result;
use crate::layout::nest::Nest;
use crate::layout::tiles::{TileSize, Tiling};
use crate::simd::{self, Isa};

/// The simple operations that a thread must have to do to repay waking it.
const WORK_PER_THREAD: usize = 1 << 21;

/// What moving a byte through the caches costs, in simple operations.
const BYTE_COST: usize = 1;

/// What all the operands of a tile may take: most of the nearest cache, and a part of the next.
const TILE_BYTES: usize = 16 << 10;
const CROSSING_TILE_BYTES: usize = 512 << 10;

/// Outputs of this many bytes would not stay in the cache, so writing them through it is a waste.
const MIN_STREAMED_BYTES: usize = 32 << 20;

/// Streamed tiles are short, so that loads and stores do not take turns.
const STREAMED_TILE: usize = 256;

/// Takes the address of a dense array for each operand, and their length.
pub(super) type InnerLoop<'a> = dyn Fn(&[*mut u8], usize) + Sync + 'a;

/// What one operation may use.
#[derive(Clone, Copy)]
pub(super) struct Engine {
    pub(super) isa: Isa,
    pub(super) threads: usize,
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
    /// The operands have this shape, which is not empty, and are [valid](Operand). An output comes
    /// last. `inner` may be called with any arrays that are aligned and initialised, and of which
    /// the outputs overlap no other. It writes all of those.
    #[inline]
    pub(super) unsafe fn for_each(
        &self,
        shape: &[usize],
        operands: &[Operand<'_>],
        inner: &InnerLoop<'_>,
    ) -> Result<()> {
        let len: usize = shape.iter().product();
        if len < self.positions_per_thread(operands) && operands.iter().all(Operand::is_array) {
            // One tile, which needs no plan.
            let mut arrays = SmallVec::<[_; 8]>::new();
            operands
                .iter()
                .for_each(|operand| arrays.push(operand.at(0)));
            inner(&arrays, len);
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.for_each_tile(shape, operands, inner) }
    }

    /// # Safety
    /// As for [`for_each`](Self::for_each).
    unsafe fn for_each_tile(
        &self,
        shape: &[usize],
        operands: &[Operand<'_>],
        inner: &InnerLoop<'_>,
    ) -> Result<()> {
        let leader = operands.len() - 1;
        let mut nest = Nest::new(
            Strides::from_elem(0, operands.len()),
            axes_of(shape, operands),
        );
        nest.run_forwards(leader);
        nest.follow(leader);
        let len = nest.len();

        let mut size = tile_size(operands);
        let mut operands = SmallVec::<[_; 6]>::from_slice(operands);
        let outputs = operands
            .iter_mut()
            .filter(|operand| operand.role == Role::Output);
        for output in
            outputs.filter(|output| simd::CAN_STREAM && len * output.size >= MIN_STREAMED_BYTES)
        {
            output.role = Role::StagedOutput(Stores::Streamed);
            size.usual = STREAMED_TILE;
        }
        let tiling = Tiling::of_any_order(nest, size);

        self.split(&operands, len, tiling.count(), &|tiles| {
            let mut scratch = Scratch::new();
            let mut stages = Stages::new(self.isa, &tiling.shape, 0, &operands, &mut scratch);
            stages.attach(scratch.allocate()?);
            tiling.for_each(tiles, 1, |offsets, extent| {
                // SAFETY: the tile is within the operands, and only this thread has it.
                unsafe { stages.run(offsets, extent, |arrays, _, len| inner(arrays, len)) }
            });
            Ok(())
        })
    }

    /// Shares out `count` equal parts of some work on `len` positions.
    pub(super) fn split(
        &self,
        operands: &[Operand<'_>],
        len: usize,
        count: usize,
        work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        let worthwhile = len / self.positions_per_thread(operands);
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

    /// The fewest positions that are worth a thread.
    #[inline]
    fn positions_per_thread(&self, operands: &[Operand<'_>]) -> usize {
        (WORK_PER_THREAD >> (self.cost + BYTE_COST * footprint(operands)).ilog2()).max(1)
    }
}

/// The tiles that suit these operands.
pub(super) fn tile_size(operands: &[Operand<'_>]) -> TileSize {
    let positions = |bytes: usize| 1 << (bytes / footprint(operands)).max(1).ilog2();
    TileSize {
        usual: positions(TILE_BYTES),
        crossing: positions(CROSSING_TILE_BYTES),
    }
}

/// The bytes that the inner loop sees at each position, or 1.
#[inline]
fn footprint(operands: &[Operand<'_>]) -> usize {
    operands
        .iter()
        .map(Operand::computed_size)
        .sum::<usize>()
        .max(1)
}
