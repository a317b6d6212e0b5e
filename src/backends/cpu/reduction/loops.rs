//! A reduction's inner loops. Only a folder makes them, so the contract of that trait holds.
//!
//! They are plain loops, since an iterator would be several calls for each element in a debug build.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::fold::{Fold, Tagged};
use super::lanes::{LONG_BLOCK, RowBlock, lanes_for};
use crate::compute::host::{OPERANDS, Source};
use crate::layout::strip::Tile;
use crate::simd::{self, Simd, Vectorise};

/// Some values, and where they are in their reduction.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Batch<'a> {
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) position: usize,
    /// Whether these are the first, so that what they are combined into holds nothing yet.
    pub(super) is_first: bool,
}

impl<'a> Batch<'a> {
    #[inline]
    pub(super) fn new(tile: &'a Tile<OPERANDS>, position: usize, is_first: bool) -> Self {
        Self {
            tile,
            position,
            is_first,
        }
    }
}

/// The two arrays of some partial results.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Partials {
    pub(super) values: *mut u8,
    pub(super) tags: *mut u8,
}

pub(super) struct AlongRows<'a, F, I> {
    pub(super) source: &'a I,
    pub(super) batch: Batch<'a>,
    pub(super) block: usize,
    pub(super) fold: PhantomData<F>,
}

impl<F: Fold, I: Source<Value = F::Value>> Vectorise for AlongRows<'_, F, I> {
    type Item = F::Total;

    #[inline(always)]
    fn run<S: Simd>(self, totals: &mut [MaybeUninit<F::Total>]) {
        // Copies, which the compiler knows that no store changes.
        let (
            source,
            tile,
            Batch {
                position, is_first, ..
            },
        ) = (&{ *self.source }, &{ *self.batch.tile }, self.batch);
        if self.block < LONG_BLOCK {
            // Such a row is the whole of its reduction.
            let (len, is_serial) = (tile.len, lanes_for(self.block, size_of::<F::Value>()) == 1);
            for (row, out) in totals.iter_mut().enumerate() {
                let run = RowBlock::<I, false> {
                    source,
                    tile,
                    row,
                    start: 0,
                    len,
                    prefetches: false,
                };
                let partial = if is_serial {
                    serially::<S, F, I>(&run)
                } else {
                    F::block::<S, false>(&run, None)
                };
                out.write(F::widen(partial, 0));
            }
            return;
        }
        let prefetches = tile.streams && simd::reads_need_prefetching();
        let block = if F::ANY_ORDER { tile.len } else { self.block };
        for (row, out) in totals.iter_mut().enumerate() {
            // SAFETY: an earlier batch wrote the total.
            let (mut total, mut start) = ((!is_first).then(|| unsafe { out.assume_init() }), 0);
            while start < tile.len {
                let len = block.min(tile.len - start);
                let run = RowBlock::<I, true> {
                    source,
                    tile,
                    row,
                    start,
                    len,
                    prefetches,
                };
                let next = F::widen(F::block::<S, true>(&run, total), position + start);
                total = Some(*out.write(total.map_or(next, |total| F::merge(total, next))));
                start += len;
            }
        }
    }
}

/// Combines a run in one lane.
#[inline(always)]
fn serially<S: Simd, F: Fold, I: Source<Value = F::Value>>(
    run: &RowBlock<'_, I, false>,
) -> Tagged<F> {
    let (mut partial, mut at) = (F::single(F::neutral(), 0), 0);
    while at < run.len {
        // SAFETY: the value is within the run.
        let value = unsafe { run.source.value::<S>(&I::locate(run.tile, run.row, at), 0) };
        partial = F::combine(partial, F::single(value, at as u32));
        at += 1;
    }
    partial
}

/// The columns that are kept in registers.
const COLUMNS: usize = 32;

/// The rows that they go down before they are stored. The processor follows only so many streams.
const ROWS: usize = 4;

pub(super) struct DownColumns<'a, F: Fold, I> {
    pub(super) source: &'a I,
    pub(super) batch: Batch<'a>,
    pub(super) tags: *mut F::Tag,
}

impl<F: Fold, I: Source<Value = F::Value>> Vectorise for DownColumns<'_, F, I> {
    type Item = F::Partial;

    #[inline(always)]
    fn run<S: Simd>(self, partials: &mut [MaybeUninit<F::Partial>]) {
        // Copies, which the compiler knows that no store changes.
        let (source, tile, mut top) = (&{ *self.source }, &{ *self.batch.tile }, 0);
        let this = DownColumns::<F, I> {
            source,
            batch: Batch { tile, ..self.batch },
            tags: self.tags,
        };
        while top < tile.height {
            match tile.height - top {
                rows if partials.len() < COLUMNS => {
                    this.pass::<S, 1>(top, rows.min(ROWS), partials)
                }
                ROWS.. => this.pass::<S, COLUMNS>(top, ROWS, partials),
                rows => this.pass::<S, COLUMNS>(top, rows, partials),
            }
            top += ROWS;
        }
    }
}

impl<F: Fold, I: Source<Value = F::Value>> DownColumns<'_, F, I> {
    /// Adds some rows to every column, `G` columns at a time. There are at least so many.
    #[inline(always)]
    fn pass<S: Simd, const G: usize>(
        &self,
        top: usize,
        rows: usize,
        partials: &mut [MaybeUninit<F::Partial>],
    ) {
        let Batch {
            tile,
            position,
            is_first,
        } = self.batch;
        let (len, partials, mut done) = (
            partials.len(),
            partials.as_mut_ptr().cast::<F::Partial>(),
            0,
        );
        while done < len {
            // The last group steps back over its neighbour, whose results it leaves alone.
            let column = done.min(len - G);
            // SAFETY: the group is within each row, and within both arrays. They are read only
            // where an earlier pass or group wrote them.
            unsafe {
                let (stored, stored_tags) = (
                    partials.add(column).cast::<[_; G]>(),
                    self.tags.add(column).cast::<[_; G]>(),
                );
                let (value, tag) = F::single(F::neutral(), (position + top) as u32);
                let starts = is_first && top == 0;
                let (mut values, mut tags) = if starts {
                    ([value; G], [tag; G])
                } else {
                    (*stored, *stored_tags)
                };
                let mut row = 0;
                while row < rows {
                    let (group, mut lane) = (I::locate(tile, top + row, column), 0);
                    while lane < G {
                        let single = F::single(
                            self.source.value::<S>(&group, lane),
                            (position + top + row) as u32,
                        );
                        (values[lane], tags[lane]) = F::combine((values[lane], tags[lane]), single);
                        lane += 1;
                    }
                    row += 1;
                }
                if column == done {
                    (*stored, *stored_tags) = (values, tags);
                } else {
                    let (values, tags) = std::hint::black_box((values, tags));
                    partials
                        .add(done)
                        .copy_from_nonoverlapping(values.as_ptr().add(done - column), len - done);
                    self.tags
                        .add(done)
                        .copy_from_nonoverlapping(tags.as_ptr().add(done - column), len - done);
                }
            }
            done = column + G;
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
