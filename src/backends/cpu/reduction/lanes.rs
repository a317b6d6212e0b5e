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

const FEW_LANES: usize = 8;
const MANY_LANES: usize = 32;

/// From this length on, a block has many lanes.
pub(super) const LONG_BLOCK: usize = 128;

/// The most vectors that the lanes fill.
const MAX_VECTORS: usize = 16;

/// The lanes for blocks of `len` values of `size` bytes. It does not depend on the width of a vector.
#[inline]
pub(super) fn lanes_for(len: usize, size: usize) -> usize {
    match len {
        _ if len <= (2 * FEW_LANES).max(32 / size) => 1,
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
/// With `LONG`, blocks have many lanes. Otherwise they have few, and vectors have at most 32 bytes.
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
            return self.fewer_than::<S, T>(lanes, &single, &by);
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

    /// The same for a last block, which may not fill the lanes.
    #[inline(always)]
    fn fewer_than<S: Simd, T: Register>(
        &self,
        mut lanes: usize,
        single: impl Fn(I::Value, u32) -> T,
        by: &Combiner<T, impl Fn(T, T) -> T>,
    ) -> T {
        let (group, mut all) = (self.locate(0), [by.neutral; MAX_GROUP]);
        for at in 0..self.len {
            // SAFETY: the value is within the run, and within a group.
            all[lanes - self.len + at] =
                single(unsafe { self.source.value::<S>(&group, at) }, at as u32);
        }
        while lanes > 1 {
            lanes /= 2;
            for lane in 0..lanes {
                all[lane] = (by.combine)(all[lane], all[lanes + lane]);
            }
        }
        all[0]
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
