//! A matrix in host memory, and the arithmetic of its elements.

use std::ops::Range;

use bytemuck::cast;
use half::f16;

use crate::compute::ir::Type;
use crate::compute::{Number, Register, Stored};
use crate::ops::products::plan::Scale;
use crate::simd::Simd;
use crate::simd::halves::{self, Format, bf16_bits};

/// The type that products of `T` are summed in.
pub(super) type Sum<T> = <T as Stored>::DevbufRegister;

/// Where some elements are. It is *valid* if they are all aligned and initialised, and no other thread
/// writes them. One that is written must be exclusive, and need not be initialised.
#[derive(Clone, Copy)]
pub(super) struct Matrix<T> {
    pub(super) first: *mut T,
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// From one row to the next, and from one column to the next.
    pub(super) strides: [isize; 2],
}

impl<T: Copy> Matrix<T> {
    /// One of the same size, row-major at `first`.
    #[inline(always)]
    pub(super) fn dense_at<U>(self, first: *mut U) -> Matrix<U> {
        Matrix {
            first,
            rows: self.rows,
            columns: self.columns,
            strides: [self.columns as isize, 1],
        }
    }

    #[inline(always)]
    pub(super) fn at(self, row: usize, column: usize) -> *mut T {
        let offset = row as isize * self.strides[0] + column as isize * self.strides[1];
        self.first.wrapping_offset(offset)
    }

    #[inline(always)]
    pub(super) fn moved(mut self, offset: isize) -> Self {
        self.first = self.first.wrapping_offset(offset);
        self
    }

    #[inline(always)]
    pub(super) fn with_rows(mut self, rows: Range<usize>) -> Self {
        (self.first, self.rows) = (self.at(rows.start, 0), rows.end - rows.start);
        self
    }

    #[inline(always)]
    pub(super) fn with_columns(self, columns: Range<usize>) -> Self {
        self.transposed().with_rows(columns).transposed()
    }

    #[inline(always)]
    pub(super) fn transposed(mut self) -> Self {
        (self.rows, self.columns) = (self.columns, self.rows);
        self.strides.reverse();
        self
    }

    #[inline(always)]
    pub(super) fn has_dense_rows(self) -> bool {
        self.strides[1] == 1
    }
}

/// The operands of `c = alpha a b + beta c`. It is *valid* if they are, and their sizes agree.
#[derive(Clone, Copy)]
pub(super) struct Block<T: Number> {
    pub(super) a: Matrix<T>,
    pub(super) b: Matrix<T>,
    pub(super) c: Matrix<T>,
    pub(super) scale: Scale<Sum<T>>,
}

impl<T: Number> Block<T> {
    /// What the element of `c` at `place` is to be, before rounding, if that of `a b` is `sum`.
    ///
    /// # Safety
    /// The block is valid, and `place` is in `c`.
    #[inline(always)]
    pub(super) unsafe fn scaled(&self, sum: Sum<T>, place: *const T) -> Sum<T> {
        let product = sum.mul::<false>(self.scale.alpha);
        match self.scale.beta {
            // SAFETY: the caller's promise.
            Some(beta) => {
                product.add::<false>(T::devbuf_widen(unsafe { *place }).mul::<false>(beta))
            }
            None => product,
        }
    }
}

#[inline(always)]
pub(super) fn zero<R: Register>() -> R {
    R::from_raw(0)
}

/// `sum + a * b`, in one instruction if there is one.
#[inline(always)]
pub(super) fn add_product<S: Simd, R: Register>(sum: R, a: R, b: R) -> R {
    match S::FMA && R::TYPE.is_float() {
        true => a.mul_add::<true>(b, sum),
        false => sum.add::<false>(a.mul::<false>(b)),
    }
}

/// How `T` is converted, if it is a 16-bit float. Any other type is its own [`Sum`].
#[inline(always)]
pub(super) const fn format<T: Number>() -> Option<Format> {
    match Type::of::<T>() {
        Type::F16 => Some(Format::F16),
        Type::BF16 => Some(Format::BF16),
        _ => None,
    }
}

/// Rounds a sum to its element.
#[inline(always)]
pub(super) fn narrow<T: Number>(sum: Sum<T>) -> T {
    match format::<T>() {
        Some(Format::F16) => cast(f16::from_f32(sum.convert())),
        Some(Format::BF16) => cast(bf16_bits(sum.convert())),
        // SAFETY: the two are one type.
        None => unsafe { std::mem::transmute_copy(&sum) },
    }
}

/// How many neighbours the loops take at once.
pub(super) const LANES: usize = 16;

/// # Safety
/// There are that many valid elements at `from`.
#[inline(always)]
pub(super) unsafe fn load_lanes<S: Simd, T: Number>(from: *const T) -> [Sum<T>; LANES] {
    let mut lanes = [zero(); LANES];
    let to: *mut Sum<T> = lanes.as_mut_ptr();
    // SAFETY: the caller's promise, and the casts are to the types that `format` implies.
    unsafe {
        match format::<T>() {
            Some(format) => halves::widen::<S>(format, from.cast(), to.cast(), LANES),
            None => lanes = *from.cast(),
        }
    }
    lanes
}

/// Cuts `0..len` into pieces of `most`, and a shorter last one.
#[inline(always)]
pub(super) fn pieces(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.div_ceil(most)).map(move |piece| piece * most..len.min((piece + 1) * most))
}
