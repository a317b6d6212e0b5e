//! The order in which a block's values are combined.
//!
//! With `L` lanes, value `i` goes to lane `i % L`, except that those after the last whole turn go to
//! the last lanes. Then the upper half of the lanes is combined into the lower, until one is left.
//! Loops along a row do that in registers, and loops down columns with an array for each lane.

use crate::compute::host::vectors::{Combiner, MAX_VECTORS, replace_front, vector};

use crate::compute::host::{Inputs, OPERANDS, Register, Source};
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{CACHE_LINE, Simd, prefetch_all};

/// How far ahead of its use a row is asked for, in bytes.
const AHEAD: usize = 4096;

const FEW_LANES: usize = 16;
const MANY_LANES: usize = 32;

/// From this length on, a block has many lanes.
pub(super) const LONG_BLOCK: usize = 128;

/// The lanes for blocks of `len` values of `size` bytes. It does not depend on the width of a vector.
#[inline]
pub(super) fn lanes_for(len: usize, size: usize) -> usize {
    match len {
        _ if len <= FEW_LANES.max(CACHE_LINE / size) => 1,
        ..LONG_BLOCK => FEW_LANES,
        _ => MANY_LANES,
    }
}

/// The values of one block of a row: at least one. Its maker vouches that the source may read them.
/// With `LONG`, blocks have many lanes. Otherwise they have few, and fill a vector.
pub(super) struct RowBlock<'a, I, const LONG: bool> {
    pub(super) source: &'a I,
    pub(super) tile: &'a Tile<OPERANDS>,
    pub(super) row: usize,
    pub(super) start: usize,
    pub(super) len: usize,
    pub(super) prefetches: bool,
}

// Plain loops, since an iterator would be several calls for each element in a debug build.
impl<I: Source, const LONG: bool> RowBlock<'_, I, LONG> {
    /// Combines `single` of each value and its position.
    #[inline(always)]
    pub(super) fn fold<S: Simd, T: Register>(
        &self,
        single: impl Fn(I::Value, u32) -> T,
        by: Combiner<T, impl Fn(T, T) -> T>,
    ) -> T {
        let width = S::BYTES / size_of::<T>();
        let lanes = match (by.any_order, LONG) {
            (true, true) => MAX_GROUP.min(4 * width),
            (true, false) => width,
            (false, true) => MANY_LANES,
            (false, false) => FEW_LANES,
        };
        let (count, neutral) = (lanes / width, vector::<S, T>(|_| by.neutral));
        let values = |group: &Inputs, at: usize, index: usize| {
            vector::<S, T>(
                #[inline(always)]
                |lane| {
                    // SAFETY: the turn at `at` is within the run, and is no longer than a group.
                    let value = unsafe { self.source.value::<S>(group, index * width + lane) };
                    single(value, at as u32 + (index * width + lane) as u32)
                },
            )
        };
        if LONG && self.len < lanes {
            let combine = |(a, ()), (b, ())| ((by.combine)(a, b), ());
            return self
                .fold_pairs::<S, T, ()>(
                    (by.neutral, ()),
                    |value, at| (single(value, at), ()),
                    combine,
                )
                .0;
        }
        let (mut vectors, mut group, mut at) = ([neutral; MAX_VECTORS], self.locate(0), 0);
        while at + lanes <= self.len {
            if LONG && self.prefetches {
                for input in group.into_iter().take(2).filter(|input| !input.is_null()) {
                    prefetch_all(input.wrapping_add(AHEAD), lanes * size_of::<I::Value>());
                }
            }
            for (index, vector) in vectors[..count].iter_mut().enumerate() {
                *vector = by.vectors::<S>(*vector, values(&group, at, index));
            }
            I::advance(self.tile, &mut group, lanes);
            at += lanes;
        }
        if at < self.len {
            let (start, counted) = (self.len - lanes, (at + lanes - self.len) * size_of::<T>());
            let group = self.locate(start);
            for (index, vector) in vectors[..count].iter_mut().enumerate() {
                let fresh = replace_front::<S>(
                    values(&group, start, index),
                    neutral,
                    counted as isize - (index * S::BYTES) as isize,
                );
                *vector = by.vectors::<S>(*vector, fresh);
            }
        }
        by.collapse::<S>(vectors, count)
    }

    /// As [`fold`](Self::fold), for values that become pairs, or too few to fill the lanes.
    #[inline(always)]
    pub(super) fn fold_pairs<S: Simd, A: Copy, B: Copy>(
        &self,
        neutral: (A, B),
        single: impl Fn(I::Value, u32) -> (A, B),
        combine: impl Fn((A, B), (A, B)) -> (A, B),
    ) -> (A, B) {
        let (mut lanes, mut at) = (if LONG { MANY_LANES } else { FEW_LANES }, 0);
        let (mut firsts, mut seconds) = ([neutral.0; MANY_LANES], [neutral.1; MANY_LANES]);
        while at < self.len {
            let (group, count) = (self.locate(at), lanes.min(self.len - at));
            let (firsts, seconds) = (
                &mut firsts[lanes - count..lanes],
                &mut seconds[lanes - count..lanes],
            );
            for lane in 0..count {
                // SAFETY: the value is within the run, and within a group.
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

    /// The position of the first value that passes `test`. There is one.
    #[inline(always)]
    pub(super) fn first_where<S: Simd>(&self, test: impl Fn(I::Value) -> bool) -> u32 {
        // SAFETY: the value is within the run.
        let passes = |&at: &usize| test(unsafe { self.source.value::<S>(&self.locate(at), 0) });
        (0..self.len).find(passes).unwrap_or(0) as u32
    }

    /// A short part that has the first value to pass `test`, and its position.
    #[inline(always)]
    pub(super) fn stretch_with<S: Simd>(&self, test: impl Fn(I::Value) -> bool) -> (u32, Self) {
        let mut at = 0;
        while LONG && at + MAX_GROUP < self.len {
            let (group, mut any, mut lane) = (self.locate(at), false, 0);
            while lane < MAX_GROUP {
                // SAFETY: the value is within the run, and within a group.
                any |= test(unsafe { self.source.value::<S>(&group, lane) });
                lane += 1;
            }
            if any {
                break;
            }
            at += MAX_GROUP;
        }
        let len = if LONG {
            self.len.min(MAX_GROUP)
        } else {
            self.len
        };
        let at = at.min(self.len - len);
        (
            at as u32,
            Self {
                start: self.start + at,
                len,
                ..*self
            },
        )
    }

    #[inline(always)]
    fn locate(&self, at: usize) -> Inputs {
        I::locate(self.tile, self.row, self.start + at)
    }
}
