//! A reduction's inner loops. Only a folder makes them, so the contract of that trait holds.
//!
//! They are plain loops, since an iterator would be several calls for each element in a debug build.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::fold::Fold;
use super::lanes::{FEW_LANES, MANY_LANES, RowBlocks, SHORT_ROWS, SHORT_VECTOR};
use crate::compute::host::{OPERANDS, Register, Source};
use crate::layout::strip::Tile;
use crate::simd::{self, Isa, Simd, Vectorise};

/// Where a tile's values are in their reduction.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Batch {
    pub(super) lanes: usize,
    pub(super) position: usize,
    /// Whether these are the first, so that what they are combined into holds nothing yet.
    pub(super) is_first: bool,
}

/// The two arrays of some partial results.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Partials {
    pub(super) values: *mut u8,
    pub(super) tags: *mut u8,
}

pub(super) struct AlongRows<'a, F, I> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) batch: Batch,
    pub(super) block: usize,
    pub(super) fold: PhantomData<F>,
}

impl<F: Fold, I: Source<Value = F::Value>> AlongRows<'_, F, I> {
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
                    let rows = RowBlocks {
                        source,
                        tile,
                        rows: [row],
                        start,
                        len,
                    };
                    let [partial] = F::block::<S, 1>(&rows, total);
                    let next = F::widen(partial, batch.position + start);
                    total = Some(*out.write(total.map_or(next, |total| F::merge(total, next))));
                    start += len;
                }
            }
        } else if const { S::BYTES <= SHORT_VECTOR } {
            // Such a row is the whole of its reduction.
            // Rows that are taken together are far apart, so that each follows on from the last.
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
                    1 => blocks.serially::<S, F>(),
                    _ => F::block::<S, SHORT_ROWS>(&blocks, None),
                };
                for (row, partial) in rows.into_iter().zip(partials) {
                    totals[row].write(F::widen(partial, 0));
                }
            }
        }
    }
}

/// The columns that are kept in registers.
pub(super) const COLUMNS: usize = 32;

/// The rows that they go down before they are stored. The processor follows only so many streams.
pub(super) const TURNS: usize = 8;

/// Row `r` of the tile goes to lane `r % lanes`, and the height is a multiple of those.
pub(super) struct DownColumns<'a, F: Fold, I> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) batch: Batch,
    pub(super) tags: *mut F::Tag,
}

impl<F: Fold, I: Source<Value = F::Value>> Vectorise for DownColumns<'_, F, I> {
    type Item = F::Partial;

    #[inline(always)]
    fn run<S: Simd>(self, partials: &mut [MaybeUninit<F::Partial>]) {
        // Copies, which the compiler knows that no store changes.
        let (source, tile, lanes) = (&{ *self.source }, &{ *self.tile }, self.batch.lanes);
        let this = DownColumns::<F, I> {
            source,
            tile,
            ..self
        };
        let joined = this.joined_lanes();
        let (len, partials) = (joined * tile.len, partials.as_mut_ptr().cast());
        // The compiler keeps tags in registers only for a shorter pass.
        let most = if size_of::<F::Tag>() == 0 {
            TURNS
        } else {
            TURNS / 2
        };
        let (mut top, mut left) = (0, tile.height / lanes);
        while left > 0 {
            let (turns, mut lane) = (left.min(most), 0);
            while lane < lanes {
                match turns {
                    _ if len < FEW_LANES => this.pass::<S, 1>([top, lane], turns, partials, len),
                    _ if len < COLUMNS => {
                        this.pass::<S, FEW_LANES>([top, lane], turns, partials, len)
                    }
                    // Given a constant count, the compiler would combine integers across the turns.
                    _ if const { F::Value::TYPE.is_float() || F::FINDS_POSITION }
                        && turns == most =>
                    {
                        this.pass::<S, COLUMNS>([top, lane], most, partials, len)
                    }
                    _ => this.pass::<S, COLUMNS>([top, lane], turns, partials, len),
                }
                lane += joined;
            }
            (top, left) = (top + turns * lanes, left - turns);
        }
    }
}

impl<F: Fold, I: Source<Value = F::Value>> DownColumns<'_, F, I> {
    /// The widest instruction set whose vectors a group fills.
    pub(super) fn isa(&self, widest: Isa) -> Isa {
        let group = if self.joined_lanes() * self.tile.len < COLUMNS {
            FEW_LANES
        } else {
            COLUMNS
        };
        widest
            .within(group * size_of::<F::Partial>())
            .unwrap_or(widest)
    }

    /// Where rows follow each other, a turn of every lane is one long row.
    #[inline(always)]
    fn joined_lanes(&self) -> usize {
        match I::locate(self.tile, 1, 0) == I::locate(self.tile, 0, self.tile.len) {
            true => self.batch.lanes,
            false => 1,
        }
    }

    /// Adds some turns of a lane to `len` columns, `G` columns at a time. There are at least so many.
    #[inline(always)]
    fn pass<S: Simd, const G: usize>(
        &self,
        [top, lane]: [usize; 2],
        turns: usize,
        partials: *mut F::Partial,
        len: usize,
    ) {
        let (
            tile,
            Batch {
                lanes,
                position,
                is_first,
            },
        ) = (self.tile, self.batch);
        let place = |column: usize| {
            let at = lane * tile.len + column;
            let values = partials.wrapping_add(at).cast::<MaybeUninit<[_; G]>>();
            (
                values,
                self.tags.wrapping_add(at).cast::<MaybeUninit<[_; G]>>(),
            )
        };
        let (value, tag) = F::single(F::neutral(), (position + top) as u32);
        // SAFETY: each group is within each row, and within both arrays. They are taken to be
        // initialised only where an earlier pass wrote them.
        unsafe {
            // The last group steps back over its neighbour, so it first undoes that one's work.
            let (last, mut done) = (place(len - G), 0);
            let before = (*last.0, *last.1);
            while done < len {
                let column = done.min(len - G);
                if column < done {
                    (*last.0, *last.1) = before;
                }
                let (stored, mut turn) = (place(column), 0);
                let (mut values, mut tags) = match is_first && top == 0 {
                    true => ([value; G], [tag; G]),
                    false => ((*stored.0).assume_init(), (*stored.1).assume_init()),
                };
                while turn < turns {
                    let row = top + turn * lanes + lane;
                    let group = I::locate(tile, row, column);
                    F::absorb::<S, G>(
                        &mut values,
                        &mut tags,
                        #[inline(always)]
                        |at| self.source.value::<S>(&group, at),
                        (position + row) as u32,
                    );
                    turn += 1;
                }
                (*stored.0).write(values);
                (*stored.1).write(tags);
                done += G;
            }
        }
    }
}

/// The partial results of one block, for each lane in turn.
pub(super) struct Lanes<'a, F: Fold> {
    pub(super) values: &'a mut [F::Partial],
    pub(super) tags: &'a mut [F::Tag],
    pub(super) position: usize,
}

impl<F: Fold> Lanes<'_, F> {
    /// Combines the lanes, and calls `take` with each place in `out` and the total for it.
    #[inline(always)]
    fn join<T>(self, out: &mut [T], take: impl Fn(&mut T, F::Total)) {
        let Self {
            values,
            tags,
            position,
        } = self;
        let mut half = values.len() / 2;
        while half >= out.len() {
            let (values, tags) = (&mut values[..2 * half], &mut tags[..2 * half]);
            for at in 0..half {
                (values[at], tags[at]) =
                    F::combine((values[at], tags[at]), (values[half + at], tags[half + at]));
            }
            half /= 2;
        }
        let (values, tags) = (&values[..out.len()], &tags[..out.len()]);
        for at in 0..out.len() {
            take(&mut out[at], F::widen((values[at], tags[at]), position));
        }
    }
}

/// Adds a block to the totals, or starts them if it is the first.
pub(super) struct AddBlock<'a, F: Fold>(pub(super) Lanes<'a, F>, pub(super) bool);

impl<F: Fold> Vectorise for AddBlock<'_, F> {
    type Item = F::Total;

    #[inline(always)]
    fn run<S: Simd>(self, totals: &mut [MaybeUninit<F::Total>]) {
        let Self(lanes, is_first) = self;
        lanes.join(
            totals,
            #[inline(always)]
            |total, next| {
                total.write(if is_first {
                    next
                } else {
                    // SAFETY: an earlier block wrote the total.
                    F::merge(unsafe { total.assume_init() }, next)
                });
            },
        );
    }
}

/// Gives the outputs of a reduction that is one block.
pub(super) struct FinishBlock<'a, F: Fold>(pub(super) Lanes<'a, F>);

impl<F: Fold> Vectorise for FinishBlock<'_, F> {
    type Item = F::Output;

    #[inline(always)]
    fn run<S: Simd>(self, outputs: &mut [MaybeUninit<F::Output>]) {
        self.0.join(
            outputs,
            #[inline(always)]
            |output, total| _ = output.write(F::finish(total)),
        );
    }
}

pub(super) struct Finish<'a, F: Fold>(pub(super) &'a [F::Total]);

impl<F: Fold> Vectorise for Finish<'_, F> {
    type Item = F::Output;

    #[inline(always)]
    fn run<S: Simd>(self, outputs: &mut [MaybeUninit<F::Output>]) {
        for (output, &total) in outputs.iter_mut().zip(self.0) {
            output.write(F::finish(total));
        }
    }
}
