//! The loop that goes along rows. Only a folder makes it, so the contract of that trait holds.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::fold::Fold;
use super::lanes::{Batch, MANY_LANES, RowBlocks, SHORT_ROWS, SHORT_VECTOR};
use crate::compute::host::{OPERANDS, Source};
use crate::layout::strip::Tile;
use crate::simd::{self, Isa, Simd, Vectorise};

pub(super) struct AlongRows<'a, F, I> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) batch: Batch,
    pub(super) block: usize,
    pub(super) fold: PhantomData<F>,
}

impl<F, I> AlongRows<'_, F, I> {
    /// The instruction set to run on: no other has the loop for short rows.
    pub(super) fn isa(&self, widest: Isa) -> Isa {
        match self.batch.lanes {
            MANY_LANES => widest,
            _ => widest.within(SHORT_VECTOR).unwrap_or(Isa::PORTABLE),
        }
    }
}

impl<F: Fold, I: Source<Value = F::Value>> Vectorise for AlongRows<'_, F, I> {
    type Item = F::Total;

    #[inline(always)]
    fn run<S: Simd>(self, totals: &mut [MaybeUninit<F::Total>]) {
        // Copies, which the compiler knows that no store changes.
        let (source, tile, batch) = (&{ *self.source }, &mut { *self.tile }, self.batch);
        // While a block is searched, the processor's own prefetching stops.
        tile.streams &= F::FINDS_POSITION || simd::reads_need_prefetching();
        if batch.lanes == MANY_LANES {
            let block = if F::ANY_ORDER { tile.len } else { self.block };
            for (row, out) in totals.iter_mut().enumerate() {
                // SAFETY: an earlier batch wrote the total.
                let mut total = (!batch.is_first).then(|| unsafe { out.assume_init() });
                let mut start = 0;
                while start < tile.len {
                    let len = block.min(tile.len - start);
                    let blocks = RowBlocks {
                        source,
                        tile,
                        rows: [row],
                        start,
                        len,
                    };
                    let [partial] = F::block::<S, 1>(&blocks, total);
                    let next = F::widen(partial, batch.position + start);
                    total = Some(*out.write(total.map_or(next, |total| F::merge(total, next))));
                    start += len;
                }
            }
        } else if const { S::BYTES <= SHORT_VECTOR } {
            // A short row is the whole of its reduction. Those that are taken together are far
            // apart, so that each follows on from an earlier one in memory.
            let (share, last) = (totals.len().div_ceil(SHORT_ROWS), totals.len() - 1);
            for top in 0..share {
                let rows = std::array::from_fn(|part| last.min(top + part * share));
                let blocks = RowBlocks {
                    source,
                    tile,
                    rows,
                    start: 0,
                    len: tile.len,
                };
                let partials = match batch.lanes {
                    1 => F::serially::<S, SHORT_ROWS>(&blocks),
                    _ => F::block::<S, SHORT_ROWS>(&blocks, None),
                };
                for (row, partial) in rows.into_iter().zip(partials) {
                    totals[row].write(F::widen(partial, 0));
                }
            }
        }
    }
}
