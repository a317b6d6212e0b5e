//! What a loop may ask of an instruction set.

use std::mem::MaybeUninit;

use bytemuck::Pod;
use half::f16;
use half::slice::HalfFloatSliceExt;

pub(crate) const CACHE_LINE: usize = 64;

/// The bytes in a *lane*. A vector has one or more, and shuffles work within each.
pub(crate) const LANE: usize = 16;
pub(crate) const MAX_LANES: usize = 4;

/// A loop to compile for every instruction set. Mark `run` as `#[inline(always)]`.
pub(crate) trait Vectorise {
    /// What the loop fills.
    type Item;

    /// `out` is an argument of its own because only then does the compiler know that nothing
    /// aliases it, and vectorise without checking.
    fn run<S: Simd>(self, out: &mut [MaybeUninit<Self::Item>]);
}

/// An extreme is NaN if either operand is, and a sum of integers wraps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum VectorOp {
    Add,
    Min,
    Max,
}

/// What a vector's elements are, apart from their size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Float,
    Signed,
    Unsigned,
}

/// The operations that the compiler does not find by itself.
///
/// The types are private to this module, which hands one to [`Vectorise::run`] only on a processor
/// that has it. No pointer need be aligned, unless that is stated.
pub(crate) trait Simd {
    /// Whether a fused multiply-add is a single instruction.
    const FMA: bool;
    const BYTES: usize = size_of::<Self::Vector>();

    type Vector: Pod;

    /// Brings the second `bytes` bytes to the front: of each lane, if they are less than one. It is a
    /// power of two, less than a vector. A vector of more than one lane has its own method.
    #[inline(always)]
    fn second(mut vector: Self::Vector, bytes: usize) -> Self::Vector {
        bytemuck::bytes_of_mut(&mut vector).copy_within(bytes..2 * bytes, 0);
        vector
    }

    /// Combines numbers of `size` bytes, if there is a better way than one by one. Left to itself, the
    /// compiler often splits the vectors that a loop carries.
    #[inline(always)]
    fn combine(
        _op: VectorOp,
        _class: Class,
        _size: usize,
        _a: Self::Vector,
        _b: Self::Vector,
    ) -> Option<Self::Vector> {
        None
    }

    /// `a * b + c` for floats, fused, or for integers of `size` bytes, if that takes only an instruction
    /// or two. It is here for the same reason as [`combine`](Self::combine).
    #[cfg(feature = "ops")]
    #[inline(always)]
    fn mul_add(_is_float: bool, _size: usize, _: [Self::Vector; 3]) -> Option<Self::Vector> {
        None
    }

    /// Reads each lane `pitch` bytes after the one before.
    ///
    /// # Safety
    /// Those bytes are readable.
    #[inline(always)]
    unsafe fn load_lanes(from: *const u8, _pitch: isize) -> Self::Vector {
        // SAFETY: the caller's promise. A vector of more than one lane has its own method.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// Writes each lane `pitch` bytes after the one before.
    ///
    /// # Safety
    /// Those bytes are writable.
    #[inline(always)]
    unsafe fn store_lanes(to: *mut u8, _pitch: isize, vector: Self::Vector) {
        // SAFETY: as in `load_lanes`.
        unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
    }

    /// Writes past the cache, if the processor can.
    ///
    /// # Safety
    /// `to` is writable and aligned to a vector. Nothing touches it again until this thread has
    /// dropped a [`Streaming`](super::Streaming).
    #[inline(always)]
    unsafe fn stream(to: *mut u8, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write(vector) }
    }

    /// In each lane, takes elements of 1, 2, 4 or 8 bytes from `a` and `b` in turn.
    fn riffle(size: usize, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];

    /// Exchanges lane `i` of vector `j` with lane `j` of vector `i`, for as many vectors as there are lanes.
    #[inline(always)]
    fn transpose_lanes(vectors: [Self::Vector; MAX_LANES]) -> [Self::Vector; MAX_LANES] {
        vectors
    }

    #[inline(always)]
    fn widen(halves: [f16; 16]) -> [f32; 16] {
        let mut singles = [0.0; 16];
        halves.convert_to_f32_slice(&mut singles);
        singles
    }

    /// Left to itself, the compiler reads these one by one if much is then done with them.
    #[inline(always)]
    fn widen_bf16(halves: [u16; 16]) -> [u32; 16] {
        halves.map(|bits| u32::from(bits) << 16)
    }

    /// Rounds to the nearest, ties to even.
    #[inline(always)]
    fn narrow(singles: [f32; 16]) -> [f16; 16] {
        let mut halves = [f16::ZERO; 16];
        halves.convert_from_f32_slice(&singles);
        halves
    }
}
