//! Combines registers a vector at a time. Left to itself, the compiler often splits such a loop.

use std::mem::MaybeUninit;

use crate::compute::scalar::Register;
use crate::simd::{CACHE_LINE, FloatOp, Simd};

/// The most vectors that [`Combiner::collapse`] takes.
pub(crate) const MAX_VECTORS: usize = 16;

/// A way to combine values of one type.
pub(crate) struct Combiner<T, C> {
    /// A value that changes no result.
    pub(crate) neutral: T,
    pub(crate) combine: C,
    /// The same, if the values are floats and it is one of these.
    pub(crate) float_op: Option<FloatOp>,
    /// Whether the order cannot change the result, so that any lanes will do.
    pub(crate) any_order: bool,
}

impl<T: Register, C: Fn(T, T) -> T> Combiner<T, C> {
    #[inline(always)]
    pub(crate) fn vectors<S: Simd>(&self, a: S::Vector, b: S::Vector) -> S::Vector {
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

    /// Combines the upper half of the first `count` vectors into the lower, until one value is left.
    /// `count` is a power of two.
    #[inline(always)]
    pub(crate) fn collapse<S: Simd>(
        &self,
        mut vectors: [S::Vector; MAX_VECTORS],
        count: usize,
    ) -> T {
        macro_rules! halve {
            (vectors $($half:literal)*; bytes $($bytes:literal)*) => {
                $(for index in 0..if count > $half { $half } else { 0 } {
                    vectors[index] = self.vectors::<S>(vectors[index], vectors[index + $half]);
                })*
                $(if const { size_of::<T>() <= $bytes && $bytes < S::BYTES } {
                    vectors[0] = self.vectors::<S>(vectors[0], S::second(vectors[0], $bytes));
                })*
            };
        }
        halve!(vectors 8 4 2 1; bytes 32 16 8 4 2 1);
        element::<S, T>(&vectors[0], 0)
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
