//! The order in which a block's values are combined.
//!
//! With `L` lanes, value `i` goes to lane `i % L`, except that those after the last whole turn go to
//! the last lanes. Then the upper half of the lanes is combined into the lower, until one is left.
//! Loops along a row do that in registers, and loops down columns with an array for each lane.

use std::mem::MaybeUninit;

use crate::compute::host::{Inputs, OPERANDS, Register, Source};
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{CACHE_LINE, FloatOp, Simd, prefetch_all};

/// How far ahead of its use a row is asked for, in bytes.
const AHEAD: usize = 4096;

const FEW_LANES: usize = 16;
const MANY_LANES: usize = 32;

/// From this length on, a block has many lanes.
pub(super) const LONG_BLOCK: usize = 128;

/// The most vectors that the lanes fill.
const MAX_VECTORS: usize = 16;

/// The lanes for blocks of `len` values of `size` bytes. It does not depend on the width of a vector.
#[inline]
pub(super) fn lanes_for(len: usize, size: usize) -> usize {
    match len {
        _ if len <= FEW_LANES.max(CACHE_LINE / size) => 1,
        ..LONG_BLOCK => FEW_LANES,
        _ => MANY_LANES,
    }
}

/// A way to combine values of one type.
pub(super) struct Combiner<T, C> {
    /// A value that changes no result.
    pub(super) neutral: T,
    pub(super) combine: C,
    /// The same, if the values are floats and it is one of these.
    pub(super) float_op: Option<FloatOp>,
    /// Whether the order cannot change the result, so that any lanes will do.
    pub(super) any_order: bool,
}

impl<T: Register, C: Fn(T, T) -> T> Combiner<T, C> {
    #[inline(always)]
    fn vectors<S: Simd>(&self, a: S::Vector, b: S::Vector) -> S::Vector {
        if let Some(op) = self.float_op
            && let Some(combined) = S::combine(op, size_of::<T>(), a, b)
        {
            return combined;
        }
        vector::<S, T>(
            #[inline(always)]
            |at| (self.combine)(element::<S, T>(&a, at), element::<S, T>(&b, at)),
        )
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
        let (mut vectors, mut at) = ([neutral; MAX_VECTORS], 0);
        while at + lanes <= self.len {
            let group = self.locate(at);
            if LONG && self.prefetches {
                for input in group.into_iter().take(2).filter(|input| !input.is_null()) {
                    prefetch_all(input.wrapping_add(AHEAD), lanes * size_of::<I::Value>());
                }
            }
            for (index, vector) in vectors[..count].iter_mut().enumerate() {
                *vector = by.vectors::<S>(*vector, values(&group, at, index));
            }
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
        macro_rules! halve {
            (vectors $($half:literal)*; bytes $($bytes:literal)*) => {
                $(for index in 0..if count > $half { $half } else { 0 } {
                    vectors[index] = by.vectors::<S>(vectors[index], vectors[index + $half]);
                })*
                $(if const { size_of::<T>() <= $bytes && $bytes < S::BYTES } {
                    vectors[0] = by.vectors::<S>(vectors[0], S::second(vectors[0], $bytes));
                })*
            };
        }
        halve!(vectors 8 4 2 1; bytes 32 16 8 4 2 1);
        element::<S, T>(&vectors[0], 0)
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

#[inline(always)]
fn vector<S: Simd, T: Register>(element: impl Fn(usize) -> T) -> S::Vector {
    let (mut vector, mut at) = (MaybeUninit::<S::Vector>::uninit(), 0);
    while at < S::BYTES / size_of::<T>() {
        // SAFETY: the element is within the vector.
        unsafe { vector.as_mut_ptr().cast::<T>().add(at).write(element(at)) };
        at += 1;
    }
    // SAFETY: the elements fill it, and have no padding.
    unsafe { vector.assume_init() }
}

#[inline(always)]
fn element<S: Simd, T: Register>(vector: &S::Vector, at: usize) -> T {
    assert!(at < S::BYTES / size_of::<T>());
    // SAFETY: the element is within the vector, which is aligned for any number.
    unsafe { T::load(std::ptr::from_ref(vector).cast(), at) }
}

/// Takes the first `bytes` bytes, if there are any, from `front`, and the others from `back`.
#[inline(always)]
fn replace_front<S: Simd>(back: S::Vector, front: S::Vector, bytes: isize) -> S::Vector {
    const REACH: usize = 4 * CACHE_LINE;
    static MASKS: [[u8; REACH]; 2] = [[u8::MAX; REACH], [0; REACH]];
    let mask = bytemuck::pod_read_unaligned(
        &MASKS.as_flattened()[(REACH as isize - bytes) as usize..][..S::BYTES],
    );
    vector::<S, u64>(|at| {
        let word = |vector| element::<S, u64>(vector, at);
        word(&mask) & word(&front) | !word(&mask) & word(&back)
    })
}
