//! The order in which a block's values are combined.
//!
//! With `L` lanes, value `i` goes to lane `i % L`, except that those after the last whole turn go to
//! the last lanes. Then the upper half of the lanes is combined into the lower, until one is left.
//! Loops along a row do that in registers, and loops down columns with an array for each lane.

use crate::compute::host::vectors::{Combiner, MAX_VECTORS, replace_front, vector};
use crate::compute::host::{Inputs, OPERANDS, Register, Room, Row, Source};
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{Simd, VectorOp, prefetch_all};

pub(super) const FEW_LANES: usize = 8;
pub(super) const MANY_LANES: usize = 32;

/// Rows with few lanes are taken this many at a time, in vectors of at most so many bytes.
pub(super) const SHORT_ROWS: usize = 4;
pub(super) const SHORT_VECTOR: usize = 32;

/// The fewest values of `size` bytes that fill those lanes and that vector.
#[inline(always)]
pub(super) fn short_group(size: usize) -> usize {
    FEW_LANES.max(SHORT_VECTOR / size)
}

/// Where a tile's values are in their reduction.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Batch {
    pub(super) lanes: usize,
    pub(super) position: usize,
    /// Whether these are the first, so that what they are combined into holds nothing yet.
    pub(super) is_first: bool,
}

/// One block of each of `N` rows of a tile, which its maker vouches that the source may read. A single
/// row has many lanes, and at least one value. Several have few, and at least a group.
/// A *group* is `MAX_GROUP` values of a single row, and a [`short_group`] of each of several.
pub(super) struct RowBlocks<'a, I, const N: usize> {
    pub(super) source: &'a I,
    /// The tile, if its inputs are to be asked for early.
    pub(super) prefetches: Option<&'a Tile<OPERANDS>>,
    pub(super) rows: [Row; N],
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
            let (folded, ()) = self.fold_pairs::<S, T, ()>((by.neutral, ()), single, combine);
            return [folded; N];
        }
        let (count, neutral) = (lanes / width, vector::<S, T>(|_| by.neutral));
        let mut rows = [[neutral; MAX_VECTORS]; N];
        macro_rules! take_turn {
            ($at:expr, |$kept:ident, $values:ident, $index:ident| $next:expr) => {
                for (row, vectors) in rows.iter_mut().enumerate() {
                    let room = Room::new();
                    // SAFETY: the turn is within the block, and is no longer than a group.
                    let group = unsafe { self.fetch::<S>(row, $at, lanes, &room) };
                    for ($index, $kept) in vectors[..count].iter_mut().enumerate() {
                        let first = $index * width;
                        let $values = vector::<S, T>(
                            #[inline(always)]
                            |lane| {
                                // SAFETY: the value is within the turn.
                                let value = unsafe { self.source.value::<S>(&group, first + lane) };
                                single(value, row, ($at + first) as u32 + lane as u32)
                            },
                        );
                        *$kept = $next;
                    }
                }
            };
        }
        let mut at = 0;
        // A short row starts from its first turn, unless the compiler would then read copies one by one.
        if N > 1 && !self.rows[0].has_copies() {
            take_turn!(0, |kept, values, index| values);
            at = lanes;
        }
        // The loop is spelt out twice, since a test in it would be much of its work.
        while N == 1
            && let Some(tile) = self.prefetches
            && at + lanes <= self.len
        {
            self.rows[0].prefetch(tile, self.start + at, lanes);
            take_turn!(at, |kept, values, index| by.vectors::<S>(*kept, values));
            at += lanes;
        }
        while at + lanes <= self.len {
            take_turn!(at, |kept, values, index| by.vectors::<S>(*kept, values));
            at += lanes;
        }
        let rest = self.len % lanes;
        if rest > 0 {
            let (start, counted) = (self.len - lanes, (lanes - rest) * size_of::<T>());
            take_turn!(start, |kept, values, index| {
                let bytes = counted as isize - (index * S::BYTES) as isize;
                let fresh = match by.vector_op {
                    // An extreme is the same if a value counts twice.
                    Some(VectorOp::Min | VectorOp::Max) => values,
                    _ => replace_front::<S>(values, neutral, bytes),
                };
                by.vectors::<S>(*kept, fresh)
            });
        }
        by.collapse::<S, N>(rows, count)
    }

    /// As [`fold`](Self::fold) for a single row, whose values become pairs or are too few to fill the lanes.
    #[inline(always)]
    pub(super) fn fold_pairs<S: Simd, A: Copy, B: Copy>(
        &self,
        neutral: (A, B),
        single: impl Fn(I::Value, u32) -> (A, B),
        combine: impl Fn((A, B), (A, B)) -> (A, B),
    ) -> (A, B) {
        let (mut lanes, mut at) = (MANY_LANES, 0);
        macro_rules! take_turn {
            ($firsts:ident, $seconds:ident, $count:expr) => {{
                let (count, room) = ($count, Room::new());
                // SAFETY: these values are within the block, and within a group.
                let group = unsafe { self.fetch::<S>(0, at, count, &room) };
                let (firsts, seconds) = (
                    &mut $firsts[lanes - count..lanes],
                    &mut $seconds[lanes - count..lanes],
                );
                for lane in 0..count {
                    // SAFETY: it was fetched.
                    let value = unsafe { self.source.value::<S>(&group, lane) };
                    let next = single(value, (at + lane) as u32);
                    (firsts[lane], seconds[lane]) = combine((firsts[lane], seconds[lane]), next);
                }
                at += count;
            }};
        }
        let (mut firsts, mut seconds) = ([neutral.0; MANY_LANES], [neutral.1; MANY_LANES]);
        while const { size_of::<B>() > 0 } && at + lanes <= self.len {
            take_turn!(firsts, seconds, MANY_LANES);
        }
        // Copies, so that the pairs of whole turns can stay in registers.
        let (mut firsts, mut seconds) = (firsts, seconds);
        while at < self.len {
            take_turn!(firsts, seconds, lanes.min(self.len - at));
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
    pub(super) fn serially<S: Simd, T: Copy>(
        &self,
        neutral: T,
        combine: impl Fn(T, I::Value, u32) -> T,
    ) -> [T; N] {
        let (mut partials, room) = ([neutral; N], Room::new());
        for at in 0..self.len {
            for (row, partial) in partials.iter_mut().enumerate() {
                // SAFETY: the value is within the block.
                let value = unsafe {
                    self.source
                        .value::<S>(&self.fetch::<S>(row, at, 1, &room), 0)
                };
                *partial = combine(*partial, value, at as u32);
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
            // Memory would be idle during the search, and what follows the block usually comes next.
            let next = self.rows[0].at(self.start + self.len + at)[0];
            prefetch_all::<true>(next, MAX_GROUP * I::SIZES[0]);
            let room = Room::new();
            // SAFETY: the group is within the block.
            let group = unsafe { self.fetch::<S>(0, at, MAX_GROUP, &room) };
            let (mut any, mut lane) = (false, 0);
            while lane < MAX_GROUP {
                // SAFETY: it was fetched.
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

    /// # Safety
    /// The values are within the block, and no more than a group.
    #[inline(always)]
    unsafe fn fetch<S: Simd>(&self, row: usize, at: usize, len: usize, room: &Room) -> Inputs {
        // SAFETY: the caller's promise, and that of the maker of `self`.
        unsafe { I::fetch::<S>(self.rows[row].at(self.start + at), len, room) }
    }
}
