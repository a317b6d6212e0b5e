//! The order in which a block's values are combined.
//!
//! With `L` lanes, value `i` goes to lane `i % L`, except that those after the last whole turn go to
//! the last lanes. Then the upper half of the lanes is combined into the lower, until one is left.
//! Loops along a row do that in registers, and loops down columns with an array for each lane.

use super::fold::{Fold, Tagged};
use super::folder::Traits;
use crate::compute::host::vectors::{Combiner, MAX_VECTORS, replace_front, vector};
use crate::compute::host::{Inputs, OPERANDS, Register, Source};
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{READ_AHEAD, Simd, prefetch_all};

pub(super) const FEW_LANES: usize = 8;
pub(super) const MANY_LANES: usize = 32;

/// The most terms that one lane takes before there are more lanes.
const TURNS: usize = 32;

/// Rows with few lanes are taken this many at a time, in vectors of at most so many bytes.
pub(super) const SHORT_ROWS: usize = 4;
pub(super) const SHORT_VECTOR: usize = 32;

/// A fold with tags does shorter rows faster side by side than a few at a time.
const SHORT_SEARCH: usize = 64;

/// The lanes for blocks of `len` values. It does not depend on the width of a vector. Results that
/// are columns in row-major order fill vectors without lanes.
#[inline]
pub(super) fn lanes_for(len: usize, fold: &Traits, are_columns: bool) -> usize {
    match len {
        _ if len < TURNS && are_columns => 1,
        ..SHORT_SEARCH if fold.tag > 0 => 1,
        _ if len < FEW_LANES || 2 * len * fold.value < 3 * SHORT_VECTOR => 1,
        _ if len < FEW_LANES * TURNS && (fold.tag == 0 || fold.finds_position) => FEW_LANES,
        _ => MANY_LANES,
    }
}

/// One block of each of `N` rows of a tile. Its maker
/// vouches that the source may read them. A single row has many lanes, and at least one value.
/// Several have few, and fill a vector.
pub(super) struct RowBlocks<'a, I, const N: usize> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) rows: [usize; N],
    pub(super) start: usize,
    pub(super) len: usize,
}

// Plain loops, since an iterator would be several calls for each element in a debug build.
impl<I: Source, const N: usize> RowBlocks<'_, I, N> {
    const LANES: usize = if N == 1 { MANY_LANES } else { FEW_LANES };

    /// For each row, combines `single` of each value, its row and its position.
    #[inline(always)]
    pub(super) fn fold<S: Simd, T: Register>(
        &self,
        single: impl Fn(I::Value, usize, u32) -> T,
        by: Combiner<T, impl Fn(T, T) -> T>,
    ) -> [T; N] {
        let width = S::BYTES / size_of::<T>();
        let lanes = match by.any_order {
            true => MAX_GROUP.min(SHORT_ROWS / N * width),
            false => Self::LANES,
        };
        if N == 1 && self.len < lanes {
            let single = |value, at| (single(value, 0, at), ());
            let combine = |(a, ()), (b, ())| ((by.combine)(a, b), ());
            return [self
                .fold_pairs::<S, T, ()>(0, (by.neutral, ()), single, combine)
                .0; N];
        }
        let (count, neutral) = (lanes / width, vector::<S, T>(|_| by.neutral));
        let mut rows = [[neutral; MAX_VECTORS]; N];
        macro_rules! take_turn {
            ($at:expr, |$values:ident, $index:ident| $fresh:expr) => {
                for (row, vectors) in rows.iter_mut().enumerate() {
                    for ($index, kept) in vectors[..count].iter_mut().enumerate() {
                        // From one address, the compiler may cut a turn into other vectors than these.
                        let (first, at) = ($index * width, $at);
                        let moved = if by.vector_op.is_some() { 0 } else { first };
                        let group = self.locate(row, at + moved);
                        let $values = vector::<S, T>(
                            #[inline(always)]
                            |lane| {
                                // SAFETY: the turn is within the block, and is no longer than a group.
                                let value = unsafe { self.source.value::<S>(&group, first - moved + lane) };
                                single(value, row, (at + first) as u32 + lane as u32)
                            },
                        );
                        *kept = by.vectors::<S>(*kept, $fresh);
                    }
                }
            };
        }
        let mut at = 0;
        // The loop is spelt out twice, since a test in it would be much of its work.
        while N == 1 && self.tile.streams && at + lanes <= self.len {
            for input in self
                .locate(0, at)
                .into_iter()
                .take(2)
                .filter(|input| !input.is_null())
            {
                prefetch_all(
                    input.wrapping_add(READ_AHEAD),
                    lanes * size_of::<I::Value>(),
                );
            }
            take_turn!(at, |values, index| values);
            at += lanes;
        }
        while at + lanes <= self.len {
            take_turn!(at, |values, index| values);
            at += lanes;
        }
        if at < self.len {
            let (start, counted) = (self.len - lanes, (at + lanes - self.len) * size_of::<T>());
            take_turn!(start, |values, index| {
                replace_front::<S>(
                    values,
                    neutral,
                    counted as isize - (index * S::BYTES) as isize,
                )
            });
        }
        by.collapse::<S, N>(rows, count)
    }

    /// As [`fold`](Self::fold) for one row, whose values become pairs or are too few to fill the lanes.
    #[inline(always)]
    pub(super) fn fold_pairs<S: Simd, A: Copy, B: Copy>(
        &self,
        row: usize,
        neutral: (A, B),
        single: impl Fn(I::Value, u32) -> (A, B),
        combine: impl Fn((A, B), (A, B)) -> (A, B),
    ) -> (A, B) {
        let (mut lanes, mut at) = (Self::LANES, 0);
        let (mut firsts, mut seconds) = ([neutral.0; MANY_LANES], [neutral.1; MANY_LANES]);
        while at < self.len {
            let (group, count) = (self.locate(row, at), lanes.min(self.len - at));
            let (firsts, seconds) = (
                &mut firsts[lanes - count..lanes],
                &mut seconds[lanes - count..lanes],
            );
            for lane in 0..count {
                // SAFETY: the value is within the block, and within a group.
                let next = single(
                    unsafe { self.source.value::<S>(&group, lane) },
                    (at + lane) as u32,
                );
                (firsts[lane], seconds[lane]) = combine((firsts[lane], seconds[lane]), next);
            }
            at += count;
        }
        while lanes > 1 {
            lanes /= 2;
            for lane in 0..lanes {
                (firsts[lane], seconds[lane]) = combine(
                    (firsts[lane], seconds[lane]),
                    (firsts[lanes + lane], seconds[lanes + lane]),
                );
            }
        }
        (firsts[0], seconds[0])
    }

    /// For each row, combines the values in one lane.
    #[inline(always)]
    pub(super) fn serially<S: Simd, F: Fold<Value = I::Value>>(&self) -> [Tagged<F>; N] {
        let mut partials = [F::single(F::neutral(), 0); N];
        for at in 0..self.len {
            for (row, partial) in partials.iter_mut().enumerate() {
                let group = self.locate(row, at);
                // SAFETY: the value is within the block.
                let value = unsafe { self.source.value::<S>(&group, 0) };
                *partial = F::combine(*partial, F::single(value, at as u32));
            }
        }
        partials
    }

    /// A short part that has a single row's first value to pass `test`. Several rows are short already.
    #[inline(always)]
    pub(super) fn stretch_with<S: Simd>(&self, test: impl Fn(I::Value) -> bool) -> Self {
        let (mut at, len) = (
            0,
            if N == 1 {
                self.len.min(MAX_GROUP)
            } else {
                self.len
            },
        );
        while at + len < self.len {
            let (group, mut any, mut lane) = (self.locate(0, at), false, 0);
            while lane < MAX_GROUP {
                // SAFETY: the value is within the block, and within a group.
                any |= test(unsafe { self.source.value::<S>(&group, lane) });
                lane += 1;
            }
            if any {
                break;
            }
            at += MAX_GROUP;
        }
        let start = self.start + at.min(self.len - len);
        Self {
            start,
            len,
            ..*self
        }
    }

    #[inline(always)]
    fn locate(&self, row: usize, at: usize) -> Inputs {
        I::locate(self.tile, self.rows[row], self.start + at)
    }
}
