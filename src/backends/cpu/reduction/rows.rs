//! The loop that goes along rows. Only a folder makes it, so the contract of that trait holds.

use std::hint::assert_unchecked;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::fold::Fold;
use super::lanes::{Batch, MANY_LANES, RowBlocks, SHORT_ROWS, SHORT_VECTOR, short_group};
use crate::compute::host::{OPERANDS, Room, Row, Source};
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{self, Isa, Simd, Vectorise};

/// The block of a search for a position, which is read again from the nearest cache.
const SEARCHED_BYTES: usize = 16 << 10;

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
        let (source, tile) = (&{ *self.source }, &{ *self.tile });
        // SAFETY: no tile is empty. Without this, the compiler makes loops for one that is.
        unsafe { assert_unchecked(tile.len > 0) };
        let this = AlongRows {
            source,
            tile,
            ..self
        };
        if this.batch.lanes == MANY_LANES {
            this.long::<S>(totals);
        } else if const { S::BYTES <= SHORT_VECTOR } {
            // With a constant pitch, a row that all results share is read once for several.
            macro_rules! sharing {
                ($slot:literal) => {{
                    let tile = &mut { *tile };
                    tile.strips[$slot].pitch = 0;
                    AlongRows { tile, ..this }.short::<S, true>(totals, None)
                }};
            }
            // Each loop is compiled for its case, since testing for one would be much of a row's work.
            if const { !F::HAS_FEW_LANES } || this.batch.lanes == 1 {
                this.short::<S, false>(totals, None);
            } else if const { I::TAKES_REPEATS } && tile.strips[0].repeats {
                this.short::<S, true>(totals, Some(0));
            } else if const { I::TAKES_REPEATS } && tile.strips[1].repeats {
                this.short::<S, true>(totals, Some(1));
            } else if const { I::TAKES_REPEATS } && tile.strips[0].pitch == 0 {
                sharing!(0);
            } else if const { I::TAKES_REPEATS } && tile.strips[1].pitch == 0 {
                sharing!(1);
            } else {
                this.short::<S, true>(totals, None);
            }
        }
    }
}

impl<F: Fold, I: Source<Value = F::Value>> AlongRows<'_, F, I> {
    #[inline(always)]
    fn long<S: Simd>(&self, totals: &mut [MaybeUninit<F::Total>]) {
        let (tile, batch, copies) = (self.tile, self.batch, Room::new());
        let block = match self.block {
            _ if F::ANY_ORDER => tile.len,
            _ if F::FINDS_POSITION => SEARCHED_BYTES / size_of::<F::Value>(),
            block => block,
        };
        // The processor's own prefetching stops while a block is searched, and lags beside an input that
        // is in the cache, such as a row that all results share.
        let lags = F::FINDS_POSITION
            || I::TAKES_REPEATS && tile.strips[..2].iter().any(|strip| strip.ahead == 0);
        let prefetches = tile.streams && (lags || simd::reads_need_prefetching());
        for (index, out) in totals.iter_mut().enumerate() {
            let (mut row, mut start) = (Row::new(tile, index, I::SIZES), 0);
            if I::TAKES_REPEATS {
                // SAFETY: the row is within the tile.
                unsafe { row.spread_all(tile, MAX_GROUP, &copies) };
            }
            // SAFETY: an earlier batch wrote the total.
            let mut total = (!batch.is_first).then(|| unsafe { out.assume_init() });
            while start < tile.len {
                let len = block.min(tile.len - start);
                let blocks = RowBlocks {
                    source: self.source,
                    prefetches: prefetches.then_some(tile),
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
    }

    /// A short row is the whole of its reduction. Those that are taken together are far apart, so
    /// that each follows on from an earlier one in memory. Only the `repeated` input repeats.
    #[inline(always)]
    fn short<S: Simd, const HAS_LANES: bool>(
        &self,
        totals: &mut [MaybeUninit<F::Total>],
        repeated: Option<usize>,
    ) {
        let (tile, copies) = (self.tile, [const { Room::new() }; SHORT_ROWS]);
        let group = short_group(size_of::<F::Value>());
        // The few rows that are left over make each share run on into the next.
        let apart = totals.len() / SHORT_ROWS;
        // Not `from_fn`, which may be left as a call that hides the sizes.
        let mut next = [Row::new(tile, 0, I::SIZES); SHORT_ROWS];
        for (part, row) in next.iter_mut().enumerate() {
            row.move_down(tile, part * apart);
        }
        for top in 0..apart + totals.len() % SHORT_ROWS {
            let mut rows = next;
            for part in 0..SHORT_ROWS {
                next[part].move_down(tile, 1);
                if let Some(slot) = repeated {
                    // SAFETY: the row is within the tile, the input is read, and the group is short.
                    unsafe { rows[part].spread(slot, group, &copies[part]) };
                }
            }
            let blocks = RowBlocks {
                source: self.source,
                prefetches: None,
                rows,
                start: 0,
                len: tile.len,
            };
            let partials = if const { HAS_LANES } {
                F::block::<S, SHORT_ROWS>(&blocks, None)
            } else {
                F::serially::<S, SHORT_ROWS>(&blocks)
            };
            for (part, partial) in partials.into_iter().enumerate() {
                // SAFETY: each share is within the totals.
                unsafe { totals.get_unchecked_mut(part * apart + top) }.write(F::widen(partial, 0));
            }
        }
    }
}
