//! A matrix in host memory, and the arithmetic of its elements.

use std::ops::Range;

use bytemuck::cast;
use half::f16;

use crate::compute::ir::Type;
use crate::compute::{Number, Register, Stored};
use crate::ops::products::plan::{Scale, Triple};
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
    pub(super) fn cast<U>(self) -> Matrix<U> {
        Matrix {
            strides: self.strides,
            ..self.dense_at(self.first.cast())
        }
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
    #[inline(always)]
    pub(super) fn moved(mut self, offsets: Triple) -> Self {
        for (matrix, offset) in [&mut self.a, &mut self.b, &mut self.c]
            .into_iter()
            .zip(offsets)
        {
            matrix.first = matrix.first.wrapping_offset(offset);
        }
        self
    }

    /// What some neighbours in a row of `c` are to be, before rounding, if those of `a b` are `sums`.
    ///
    /// # Safety
    /// The block is valid, and has `N` elements from this one on.
    #[inline(always)]
    pub(super) unsafe fn scaled<const N: usize>(
        &self,
        mut sums: [Sum<T>; N],
        row: usize,
        column: usize,
    ) -> [Sum<T>; N] {
        for sum in &mut sums {
            *sum = sum.mul::<false>(self.scale.alpha);
        }
        if let Some(beta) = self.scale.beta {
            for (n, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let old = T::devbuf_widen(unsafe { *self.c.at(row, column + n) });
                *sum = sum.add::<false>(old.mul::<false>(beta));
            }
        }
        sums
    }
}

/// Has the compiler make vectors within one turn of a loop. Across turns it would gather and scatter,
/// which was measured to be 50 times slower.
#[inline(always)]
pub(super) fn keep_order() {
    std::hint::black_box(());
}

#[inline(always)]
pub(super) fn zero<R: Register>() -> R {
    R::from_raw(0)
}

/// `sum + a * b`, in one instruction if there is one.
#[inline(always)]
pub(super) fn add_product<S: Simd, R: Register>(sum: R, a: R, b: R) -> R {
    match const { S::FMA && R::TYPE.is_float() } {
        true => a.mul_add::<true>(b, sum),
        false => sum.add::<false>(a.mul::<false>(b)),
    }
}

/// Adds each product of `a` and `b` to its sum, with the same result as [`add_product`].
#[inline(always)]
pub(super) fn add_products<S: Simd, R: Register, const N: usize>(
    sums: &mut [R; N],
    a: [R; N],
    b: [R; N],
) {
    let (width, mut done) = (S::BYTES / size_of::<R>(), 0);
    while done + width <= N {
        // SAFETY: each array has a vector from here on, and any bits are a number.
        unsafe {
            let vector = |lanes: &[R; N]| {
                lanes
                    .as_ptr()
                    .add(done)
                    .cast::<S::Vector>()
                    .read_unaligned()
            };
            let operands = [vector(&a), vector(&b), vector(sums)];
            let Some(result) = S::mul_add(const { R::TYPE.is_float() }, size_of::<R>(), operands)
            else {
                break;
            };
            sums.as_mut_ptr()
                .add(done)
                .cast::<S::Vector>()
                .write_unaligned(result);
        }
        done += width;
    }
    for lane in done..N {
        sums[lane] = add_product::<S, R>(sums[lane], a[lane], b[lane]);
    }
}

/// How `T` is converted, if it is a 16-bit float. Any other type is its own [`Sum`].
#[inline(always)]
pub(super) const fn format<T: Number>() -> Option<Format> {
    const {
        match Type::of::<T>() {
            Type::F16 => Some(Format::F16),
            Type::BF16 => Some(Format::BF16),
            _ => None,
        }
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
