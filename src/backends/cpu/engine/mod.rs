//! Runs an inner loop over any number of operands, of any layout.
//!
//! The planner cuts the work into tiles, and the loop sees each operand as a strip of dense rows.
//! One that is no such strip is packed by the copy loops, into scratch memory or the output.

mod operand;
mod packing;
pub(crate) mod runs;
mod scratch;
mod sizing;
mod stage;
mod unplanned;

use std::sync::OnceLock;

pub(super) use operand::{Operand, Role, axes_of};
pub(super) use packing::{needs_no_packing, should_join};
pub(crate) use scratch::Scratch;
use sizing::{distance, footprint, skipped};
pub(super) use stage::Stages;
pub(super) use unplanned::{FEW, Gathered, as_one_row};

use super::threads::{self, Parts};
use crate::error::Result;
use crate::layout::nest::Nest;
use crate::layout::strip::Tile;
use crate::layout::tiles::{TileSize, Tiling};
use crate::simd::{Distance, Isa, Streaming};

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
    /// The operands have this shape, which is not empty, and are [valid](Operand). An element has
    /// 1, 2, 4 or 8 bytes. The last is the output. `inner` may be given any tile whose inputs are
    /// aligned and initialised, and whose output is apart from them or has the very elements of some.
    /// It writes the whole output.
    #[inline]
    pub(super) unsafe fn for_each<const N: usize>(
        &self,
        shape: &[usize],
        operands: &[Operand<'_>; N],
        inner: &(impl Fn(&Tile<N>) + Sync),
    ) -> Result<()> {
        let (len, mut gathered) = (shape.iter().product(), Gathered::uninit());
        // SAFETY: the caller's promise.
        unsafe {
            match as_one_row(shape, None, operands, &mut gathered) {
                Some(firsts) if self.is_never_shared(operands, len) => {
                    inner(&Tile::of_row(&firsts, len))
                }
                _ => self.for_each_tile(shape, operands, inner)?,
            }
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
        let leader = nest.commonest_order();
        nest.run_forwards(leader);
        nest.follow(leader);
        let len = nest.len();
        let distance = distance(&nest, operands, self.threads_for(operands, len));
        let lodger = packing::lodger(&nest, operands).filter(|_| distance != Distance::Far);
        let size = sizing::fitted(&nest, operands, self.cost, distance, lodger.is_some());
        // Gathering past a byte takes about as long as moving two.
        let cost = self.cost + 2 * skipped(&nest, operands);
        let tiling = Tiling::of_any_order(nest, size);

        Self { cost, ..*self }.split(operands, len, tiling.count(), &|parts| {
            let mut scratch = Scratch::new();
            let mut stages = Stages::new(
                self.isa,
                &tiling.shape,
                operands,
                should_join(
                    &tiling.shape,
                    operands,
                    size.short_row,
                    tiling.rows(),
                    distance.streams(),
                ),
                &mut scratch,
            );
            stages.attach(scratch.allocate()?, distance);
            // SAFETY: it was found for these operands, and `inner` takes such tiles.
            unsafe { stages.lodge(lodger) };
            let _streaming = distance.streams().then(|| Streaming);
            for tiles in parts {
                tiling.for_each(tiles, 1, |offsets, extent| {
                    // SAFETY: the tile is within the operands, and only this thread has it.
                    unsafe { stages.with_tile(offsets, extent, |tile| inner(tile)) }
                });
            }
            Ok(())
        })
    }

    /// Shares out `count` equal parts of some work on `len` positions, and gives the first error.
    #[inline]
    pub(super) fn split(
        &self,
        operands: &[Operand<'_>],
        len: usize,
        count: usize,
        work: &(dyn Fn(Parts<'_>) -> Result<()> + Sync),
    ) -> Result<()> {
        let failure = OnceLock::new();
        threads::split(self.threads, count, self.work(operands, len), |parts| {
            if let Err(error) = work(parts) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The same for `count` parts that each take the engine's cost.
    #[cfg(feature = "ops")]
    #[inline]
    pub(crate) fn share(
        &self,
        count: usize,
        work: &(dyn Fn(std::ops::Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        self.split(&[], count, count, &|mut parts| {
            (&mut parts).try_for_each(work)
        })
    }

    /// How many threads [`share`](Self::share) could use.
    #[cfg(feature = "ops")]
    #[inline]
    pub(crate) fn sharers(&self, count: usize) -> usize {
        self.threads_for(&[], count)
    }

    /// How many threads some work on `len` positions could use.
    #[inline]
    pub(super) fn threads_for(&self, operands: &[Operand<'_>], len: usize) -> usize {
        match threads::worthwhile_now(self.work(operands, len)).min(len) {
            ..2 => 1,
            worthwhile => worthwhile.min(threads::available(self.threads)),
        }
    }

    #[inline]
    fn is_never_shared(&self, operands: &[Operand<'_>], len: usize) -> bool {
        threads::worthwhile(self.work(operands, len)) < 2
    }

    #[inline]
    fn work(&self, operands: &[Operand<'_>], len: usize) -> usize {
        len.saturating_mul(self.cost.saturating_add(footprint(operands)))
    }

    /// The tiles that suit these operands.
    #[inline]
    pub(super) fn tile_size(&self, operands: &[Operand<'_>]) -> TileSize {
        sizing::usual(operands, self.cost)
    }
}
