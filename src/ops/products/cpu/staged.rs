//! Sums a block in scratch memory, one panel of the depth after another, and then stores it.

use super::loops::Panel;
use super::matrix::{Block, Matrix, Sum, format, narrow, pieces};
use super::packed;
use crate::backends::cpu::engine::Scratch;
use crate::compute::{Number, Register};
use crate::error::Result;
use crate::ops::products::plan::Scale;
use crate::simd::{Isa, halves};

/// What multiplies a panel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inner {
    /// Our loops, on `b` where it lies. Its rows or its columns must be dense.
    Loops,
    /// Our loops, on a dense copy of `b`.
    Gathered,
    /// `gemm`, on copies in `f32`. The elements must be 16-bit floats.
    Widened,
}

/// # Safety
/// The block is valid, and suits `inner`.
pub(super) unsafe fn multiply<T: Number>(
    isa: Isa,
    block: Block<T>,
    inner: Inner,
    panel_depth: usize,
) -> Result<()> {
    let Block { a, b, c, .. } = block;
    let depth = panel_depth.min(b.rows);
    let copied_depth = if inner == Inner::Loops { 0 } else { depth };
    let mut scratch = Scratch::new();
    let places = [c.rows * depth, copied_depth * c.columns, c.rows * c.columns]
        .map(|len| scratch.reserve(len * size_of::<Sum<T>>()));
    let memory = scratch.allocate()?;
    let [for_a, for_b, for_sums] = places.map(|place| memory.wrapping_add(place).cast::<Sum<T>>());
    let (sums, one) = (c.dense_at(for_sums), Sum::<T>::from_u64(1));

    // SAFETY: the caller's promise. Each place has room for a panel of its operand, and is written
    // before it is read.
    unsafe {
        for_sums.write_bytes(0, c.rows * c.columns);
        for steps in pieces(b.rows, depth) {
            let (a, mut b) = (a.with_columns(steps.clone()), b.with_rows(steps));
            if inner == Inner::Widened {
                let [a, b] = [(a, for_a), (b, for_b)].map(|(from, to)| match from.strides {
                    [1, _] => widen(isa, from.transposed(), to).transposed(),
                    _ => widen(isa, from, to),
                });
                let (alpha, beta) = (one, Some(one));
                packed::multiply(a, b, sums, Scale { alpha, beta });
                continue;
            }
            if inner == Inner::Gathered {
                b = gather(b, for_b.cast(), |element| element);
            }
            let a = widen(isa, a, for_a);
            Panel { a, b, sums }.accumulate(isa);
        }
        store(isa, block, sums);
    }
    Ok(())
}

/// Makes a row-major copy.
///
/// # Safety
/// `from` is valid, and `to` has room for it.
unsafe fn gather<T: Copy, U: Copy>(
    from: Matrix<T>,
    to: *mut U,
    convert: impl Fn(T) -> U,
) -> Matrix<U> {
    let to = from.dense_at(to);
    for row in 0..from.rows {
        for column in 0..from.columns {
            // SAFETY: the caller's promise.
            unsafe { *to.at(row, column) = convert(*from.at(row, column)) };
        }
    }
    to
}

/// Makes a row-major copy in the type of the sums.
///
/// # Safety
/// As for [`gather`].
unsafe fn widen<T: Number>(isa: Isa, from: Matrix<T>, to: *mut Sum<T>) -> Matrix<Sum<T>> {
    let Some(format) = format::<T>().filter(|_| from.has_dense_rows()) else {
        // SAFETY: the caller's promise.
        return unsafe { gather(from, to, T::devbuf_widen) };
    };
    let to = from.dense_at(to);
    for row in 0..from.rows {
        let (halves, singles) = (from.at(row, 0).cast(), to.at(row, 0).cast());
        // SAFETY: the caller's promise, and `format` implies these types.
        unsafe { halves::widen_all(isa, format, halves, singles, from.columns) };
    }
    to
}

/// Scales the sums, and rounds them into `c`.
///
/// # Safety
/// The block is valid, and `sums` is a row-major matrix of its product, which may be written.
unsafe fn store<T: Number>(isa: Isa, block: Block<T>, sums: Matrix<Sum<T>>) {
    let c = block.c;
    for row in 0..c.rows {
        // SAFETY: the caller's promise, and `format` implies the types of the casts.
        unsafe {
            let sums = std::slice::from_raw_parts_mut(sums.at(row, 0), c.columns);
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = block.scaled(*sum, c.at(row, column));
            }
            if let Some(format) = format::<T>().filter(|_| c.has_dense_rows()) {
                let (singles, halves) = (sums.as_ptr().cast(), c.at(row, 0).cast());
                halves::narrow_all(isa, format, singles, halves, c.columns);
                continue;
            }
            for (column, &sum) in sums.iter().enumerate() {
                *c.at(row, column) = narrow(sum);
            }
        }
    }
}
