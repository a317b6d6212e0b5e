//! Our own inner loops, for the types and shapes that `gemm` lacks or is slow on.
//!
//! An element's terms are added in an order that does not depend on its place in a block.

#![allow(
    clippy::needless_range_loop,
    reason = "each index serves several operands"
)]

use std::array::from_fn;
use std::hint::black_box;
use std::mem::MaybeUninit;

use super::matrix::{
    LANES, Matrix, Sum, add_product, add_products, keep_order, load_lanes, pieces, zero,
};
use crate::compute::{Number, Register};
use crate::simd::{Isa, Simd, Vectorise};

/// The rows of `a` that share each load of `b`.
const ROWS: usize = 4;
/// The rows of `b` that are added to the sums between a load and a store of those.
const STEPS: usize = 8;

/// The operands of `sums += a b`. It is *valid* if they are, their sizes agree, and the rows of `a`
/// and `sums` are dense.
#[derive(Clone, Copy)]
pub(super) struct Panel<T: Number> {
    pub(super) a: Matrix<Sum<T>>,
    pub(super) b: Matrix<T>,
    pub(super) sums: Matrix<Sum<T>>,
}

impl<T: Number> Panel<T> {
    /// Reads `b` where it lies, in the order of its memory.
    ///
    /// # Safety
    /// The panel is valid, and the rows or the columns of `b` are dense.
    pub(super) unsafe fn accumulate(self, isa: Isa) {
        isa.run(self, &mut []);
    }

    /// Adds multiples of the rows of `b` from `step` on, `N` of them, to all the sums.
    ///
    /// # Safety
    /// The panel is valid, and `b` has those rows, which are dense.
    #[inline(always)]
    unsafe fn add_steps<S: Simd, const N: usize>(self, step: usize) {
        let whole = self.a.rows - self.a.rows % ROWS;
        // SAFETY: the caller's promise, and these are rows of `a`.
        unsafe {
            for group in 0..whole / ROWS {
                self.add_rows::<S, ROWS, N>(group * ROWS, step);
            }
            for row in whole..self.a.rows {
                self.add_rows::<S, 1, N>(row, step);
            }
        }
    }

    /// # Safety
    /// As for [`add_steps`](Self::add_steps), and `a` has `R` rows from `row` on.
    #[inline(always)]
    unsafe fn add_rows<S: Simd, const R: usize, const N: usize>(self, row: usize, step: usize) {
        let Self { a, b, sums } = self;
        let (whole, rows_of_b): (_, [_; N]) = (b.columns / LANES, from_fn(|n| b.at(step + n, 0)));
        let targets: [_; R] = from_fn(|r| sums.at(row + r, 0));
        // SAFETY: every index is within the sizes for which the caller vouches.
        unsafe {
            let factors: [[Sum<T>; N]; R] = from_fn(|r| *a.at(row + r, step).cast());
            for group in 0..whole {
                keep_order();
                let place = |r: usize| targets[r].cast::<[Sum<T>; LANES]>().add(group);
                let mut totals: [_; R] = from_fn(|r| *place(r));
                for n in 0..N {
                    let terms = load_lanes::<S, T>(rows_of_b[n].add(group * LANES));
                    for r in 0..R {
                        add_products::<S, _, LANES>(&mut totals[r], [factors[r][n]; LANES], terms);
                    }
                }
                (0..R).for_each(|r| *place(r) = totals[r]);
            }
            for column in whole * LANES..b.columns {
                keep_order();
                for r in 0..R {
                    let total = &mut *targets[r].add(column);
                    for n in 0..N {
                        let term = T::devbuf_widen(*rows_of_b[n].add(column));
                        *total = add_product::<S, _>(*total, factors[r][n], term);
                    }
                }
            }
        }
    }

    /// Adds the dot products of `R` rows of `a` with `N` columns of `b`. Past the last column, it
    /// repeats that one and drops the result.
    ///
    /// # Safety
    /// The panel is valid. It has those rows and the first column, and the columns of `b` are dense.
    #[inline(always)]
    unsafe fn add_dots<S: Simd, const R: usize, const N: usize>(self, row: usize, column: usize) {
        let Self { a, b, sums } = self;
        let rows: [_; R] = from_fn(|r| a.at(row + r, 0));
        let columns: [_; N] = from_fn(|n| b.at(0, (column + n).min(b.columns - 1)));
        let (whole, mut totals) = (b.rows / LANES, [[[zero(); LANES]; R]; N]);
        // SAFETY: every index is within the sizes for which the caller vouches.
        unsafe {
            for group in 0..whole {
                keep_order();
                for n in 0..N {
                    let terms = load_lanes::<S, T>(columns[n].add(group * LANES));
                    for r in 0..R {
                        let factors = *rows[r].cast::<[Sum<T>; LANES]>().add(group);
                        add_products::<S, _, LANES>(&mut totals[n][r], factors, terms);
                    }
                }
            }
            for n in 0..N {
                if column + n == b.columns {
                    break;
                }
                for r in 0..R {
                    let mut total = sum_of_lanes(totals[n][r]);
                    for step in whole * LANES..b.rows {
                        let term = T::devbuf_widen(*columns[n].add(step));
                        total = add_product::<S, _>(total, *rows[r].add(step), term);
                    }
                    let place = sums.at(row + r, column + n);
                    *place = total.add::<false>(*place);
                }
            }
        }
    }
}

impl<T: Number> Vectorise for Panel<T> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        const COLUMNS: usize = 4;
        let (rows, depth) = (self.a.rows, self.b.rows);
        // SAFETY: the contract of `accumulate`, the only caller. The ranges are within the operands.
        unsafe {
            if self.b.has_dense_rows() {
                for group in 0..depth / STEPS {
                    self.add_steps::<S, STEPS>(group * STEPS);
                }
                for step in depth - depth % STEPS..depth {
                    self.add_steps::<S, 1>(step);
                }
                return;
            }
            for columns in pieces(self.b.columns, COLUMNS) {
                for group in 0..rows / ROWS {
                    self.add_dots::<S, ROWS, COLUMNS>(group * ROWS, columns.start);
                }
                for row in rows - rows % ROWS..rows {
                    self.add_dots::<S, 1, COLUMNS>(row, columns.start);
                }
            }
        }
    }
}

/// Each half goes through memory, which is what has the compiler add it as a vector.
#[inline(always)]
fn sum_of_lanes<R: Register>(lanes: [R; LANES]) -> R {
    let eight: [R; 8] = black_box(from_fn(|lane| lanes[lane].add::<false>(lanes[lane + 8])));
    let four: [R; 4] = black_box(from_fn(|lane| eight[lane].add::<false>(eight[lane + 4])));
    (four[0].add::<false>(four[2])).add::<false>(four[1].add::<false>(four[3]))
}
