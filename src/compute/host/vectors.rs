//! Combines registers a vector at a time. Left to itself, the compiler often splits such a loop.

use std::mem::MaybeUninit;

use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::simd::{CACHE_LINE, Class, LANE, Simd, VectorOp};

/// The most vectors that [`Combiner::collapse`] takes.
pub(crate) const MAX_VECTORS: usize = 16;

/// A way to combine values of one type.
pub(crate) struct Combiner<T, C> {
    /// A value that changes no result.
    pub(crate) neutral: T,
    pub(crate) combine: C,
    /// The same, if it is one of these.
    pub(crate) vector_op: Option<VectorOp>,
    /// Whether the order cannot change the result, so that any lanes will do.
    pub(crate) any_order: bool,
}

impl<T: Register, C: Fn(T, T) -> T> Combiner<T, C> {
    #[inline(always)]
    pub(crate) fn vectors<S: Simd>(&self, a: S::Vector, b: S::Vector) -> S::Vector {
        let class = match T::TYPE {
            Type::F32 | Type::F64 => Class::Float,
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => Class::Signed,
            _ => Class::Unsigned,
        };
        if let Some(op) = self.vector_op
            && let Some(combined) = S::combine(op, class, size_of::<T>(), a, b)
        {
            return combined;
        }
        vector::<S, T>(
            #[inline(always)]
            |at| (self.combine)(element::<S, T>(&a, at), element::<S, T>(&b, at)),
        )
    }

    /// Combines `value` of each index into that element.
    #[inline(always)]
    pub(crate) fn absorb<S: Simd, const G: usize>(
        &self,
        elements: &mut [T; G],
        value: impl Fn(usize) -> T,
    ) {
        let (width, mut start) = (S::BYTES / size_of::<T>(), 0);
        while start + width <= G {
            let place = elements[start..].as_mut_ptr().cast::<S::Vector>();
            let fresh = vector::<S, T>(
                #[inline(always)]
                |at| value(start + at),
            );
            // SAFETY: the array has a vector's elements from `start`, and combined `T`s are `T`s.
            unsafe { place.write_unaligned(self.vectors::<S>(place.read_unaligned(), fresh)) };
            start += width;
        }
        while start < G {
            elements[start] = (self.combine)(elements[start], value(start));
            start += 1;
        }
    }

    /// Combines the upper half of each row's first `count` vectors into the lower, until one value is
    /// left. `count` and `N` are powers of two, and several rows have vectors of at most 32 bytes.
    #[inline(always)]
    pub(crate) fn collapse<S: Simd, const N: usize>(
        &self,
        mut rows: [[S::Vector; MAX_VECTORS]; N],
        count: usize,
    ) -> [T; N] {
        assert!(N == 1 || S::BYTES <= 2 * LANE);
        let (size, mut live) = (size_of::<T>(), N);
        let per_lane = (N * LANE / S::BYTES).max(1);
        macro_rules! halve {
            (vectors $($half:literal)*; bytes $($bytes:literal)*) => {
                $(for row in &mut rows {
                    for index in 0..if count > $half { $half } else { 0 } {
                        row[index] = self.vectors::<S>(row[index], row[index + $half]);
                    }
                })*
                $(if const { size_of::<T>() <= $bytes && $bytes < S::BYTES } {
                    // Two rows share the vector that each would leave half empty.
                    let is_last = live == 1;
                    live = live.div_ceil(2);
                    for row in 0..live {
                        let (a, b) = (rows[row][0], rows[(row + live) % N][0]);
                        let [low, high] = match $bytes {
                            _ if is_last => [a, S::second(a, $bytes * per_lane)],
                            LANE => *S::transpose_lanes([a, b, a, b]).first_chunk().unwrap(),
                            _ => S::riffle(size, a, b),
                        };
                        rows[row][0] = self.vectors::<S>(low, high);
                    }
                })*
            };
        }
        halve!(vectors 8 4 2 1; bytes 32 16 8 4 2 1);
        let mut results = [self.neutral; N];
        for (row, result) in results.iter_mut().enumerate() {
            let (lane, row) = (row / per_lane, row % per_lane);
            *result = element::<S, T>(&rows[row % live][0], lane * LANE / size + row / live);
        }
        results
    }
}

#[inline(always)]
pub(crate) fn vector<S: Simd, T: Register>(element: impl Fn(usize) -> T) -> S::Vector {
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
pub(crate) fn element<S: Simd, T: Register>(vector: &S::Vector, at: usize) -> T {
    assert!(at < S::BYTES / size_of::<T>());
    // SAFETY: the element is within the vector, which is aligned for any number.
    unsafe { T::load(std::ptr::from_ref(vector).cast(), at) }
}

/// Takes the first `bytes` bytes, if there are any, from `front`, and the others from `back`.
#[inline(always)]
pub(crate) fn replace_front<S: Simd>(back: S::Vector, front: S::Vector, bytes: isize) -> S::Vector {
    static MASKS: [[u8; CACHE_LINE]; 2] = [[u8::MAX; _], [0; _]];
    // Clamped, so that no check keeps this inside a loop.
    let start = (CACHE_LINE as isize - bytes).clamp(0, CACHE_LINE as isize) as usize;
    let mask = bytemuck::pod_read_unaligned(&MASKS.as_flattened()[start..][..S::BYTES]);
    vector::<S, u64>(|at| {
        let word = |vector| element::<S, u64>(vector, at);
        word(&mask) & word(&front) | !word(&mask) & word(&back)
    })
}
