//! Does a block one panel of the depth after another, with scratch memory for what has to be copied
//! or widened, and for the sums.

use super::loops::Panel;
use super::matrix::{Block, Matrix, Sum, format, narrow, pieces};
use super::packed;
use crate::backends::cpu::copy::copy_along;
use crate::backends::cpu::engine::Scratch;
use crate::compute::{Number, Register};
use crate::error::Result;
use crate::layout::nest::Axis;
use crate::ops::products::plan::{Scale, Triple};
use crate::simd::{Isa, halves};

/// How a block is done.
#[derive(Clone, Copy)]
pub(super) struct Staging {
    /// Only for floats. Otherwise our loops multiply.
    pub(super) uses_gemm: bool,
    /// Whether a panel of `b` is first made row-major. Our loops need its rows or columns dense.
    pub(super) copies_b: bool,
    /// About the most rows and columns of a block.
    pub(super) sides: [usize; 2],
    /// That of a panel.
    pub(super) depth: usize,
}

impl Staging {
    /// Does the block at each position along `run`.
    ///
    /// # Safety
    /// Each of those is valid, and has a type and strides that suit `self`.
    pub(super) unsafe fn multiply<T: Number>(
        self,
        isa: Isa,
        mut block: Block<T>,
        run: Axis<Triple>,
    ) -> Result<()> {
        let (Matrix { rows, columns, .. }, is_narrow) = (block.c, format::<T>().is_some());
        let sums_apart = is_narrow || !self.uses_gemm;
        let mut scratch = Scratch::new();
        let places = [
            (
                is_narrow || !self.uses_gemm && !block.a.has_dense_rows(),
                rows * self.depth,
            ),
            (self.copies_b, self.depth * columns),
            (is_narrow && self.uses_gemm, self.depth * columns),
            (sums_apart, rows * columns),
            (!self.uses_gemm && block.b.rows > self.depth, rows * columns),
        ]
        .map(|(is_used, len)| scratch.reserve(usize::from(is_used) * len * size_of::<Sum<T>>()));
        let memory = scratch.allocate()?;
        let [for_a, for_copy, for_b, for_sums, for_part] =
            places.map(|at| memory.wrapping_add(at).cast());

        let (alpha, beta) = (Sum::<T>::from_u64(1), None);
        for _ in 0..run.len {
            let (sums, scale) = match sums_apart {
                true => (block.c.dense_at(for_sums), Scale { alpha, beta }),
                false => (block.c.cast(), block.scale),
            };
            // SAFETY: the caller's promise, and each place that is used has room for a panel. A type
            // that is not narrow is that of its sums.
            unsafe {
                self.sum(isa, block, sums, scale, [for_a, for_copy, for_b, for_part]);
                if sums_apart {
                    store(isa, block, sums);
                }
            }
            block = block.moved(run.strides);
        }
        Ok(())
    }

    /// Sets `sums` from the block's product. `scale` is for `gemm` alone.
    ///
    /// # Safety
    /// As for [`multiply`](Self::multiply), which lays out the places. `sums` is exclusive and has the
    /// size of `c`. For our loops it is row-major.
    unsafe fn sum<T: Number>(
        self,
        isa: Isa,
        Block { a, b, .. }: Block<T>,
        sums: Matrix<Sum<T>>,
        mut scale: Scale<Sum<T>>,
        [for_a, for_copy, for_b, for_part]: [*mut Sum<T>; 4],
    ) {
        // SAFETY: the caller's promise, and each place is written before it is read.
        unsafe {
            for steps in pieces(b.rows, self.depth) {
                let is_first = steps.start == 0;
                let (a, mut b) = (a.with_columns(steps.clone()), b.with_rows(steps));
                if self.copies_b {
                    b = copy(isa, b, for_copy.cast());
                }
                if !self.uses_gemm {
                    // Each panel starts from 0, since a total that has grown large swallows single terms.
                    let part = if is_first {
                        sums
                    } else {
                        sums.dense_at(for_part)
                    };
                    let (a, len) = (widen(isa, a, for_a), sums.rows * sums.columns);
                    part.first.write_bytes(0, len);
                    Panel { a, b, sums: part }.accumulate(isa);
                    for at in 0..if is_first { 0 } else { len } {
                        *sums.first.add(at) = (*sums.first.add(at)).add::<false>(*for_part.add(at));
                    }
                    continue;
                }
                let [a, b] = [(a, for_a), (b, for_b)].map(|(from, to)| match from.strides {
                    _ if format::<T>().is_none() => from.cast(),
                    [1, _] if !from.has_dense_rows() => {
                        widen(isa, from.transposed(), to).transposed()
                    }
                    _ => widen(isa, from, to),
                });
                packed::multiply(a, b, sums, scale);
                scale.beta = Some(Register::from_u64(1));
            }
        }
    }
}

/// Makes a row-major copy.
///
/// # Safety
/// `from` is valid, and `to` has room for it.
unsafe fn copy<T: Copy>(isa: Isa, from: Matrix<T>, to: *mut T) -> Matrix<T> {
    let (to, size) = (from.dense_at(to), size_of::<T>());
    let axes = [(from.columns, 1), (from.rows, 0)].map(|(len, axis)| Axis {
        len,
        strides: [to, from].map(|side| side.strides[axis] * size as isize),
    });
    // SAFETY: the caller's promise, and these axes pair the elements of the two.
    unsafe { copy_along(isa, axes, size, to.first.cast(), from.first.cast()) };
    to
}

/// Gives a matrix of dense rows in the type of the sums: `from` itself, or else a copy.
///
/// # Safety
/// As for [`copy`].
unsafe fn widen<T: Number>(isa: Isa, from: Matrix<T>, to: *mut Sum<T>) -> Matrix<Sum<T>> {
    let to = from.dense_at(to);
    for row in 0..from.rows {
        // SAFETY: the caller's promise, and `format` implies the types of the casts.
        unsafe {
            match (format::<T>(), from.has_dense_rows()) {
                (None, true) => return from.cast(),
                (Some(format), true) => {
                    let (halves, singles) = (from.at(row, 0).cast(), to.at(row, 0).cast());
                    halves::widen_all(isa, format, halves, singles, from.columns);
                }
                (_, false) => (0..from.columns).for_each(|column| {
                    *to.at(row, column) = T::devbuf_widen(*from.at(row, column));
                }),
            }
        }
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
                [*sum] = block.scaled([*sum], row, column);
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
