//! Products so small that nothing is worth setting up: a few sums at a time, in registers.

use std::mem::MaybeUninit;

use super::matrix::{Block, LANES, add_products, keep_order, narrow, zero};
use crate::compute::Number;
use crate::layout::nest::Axis;
use crate::ops::products::plan::Triple;
use crate::simd::{Isa, Simd, Vectorise};

/// The rows that share each load of `b`.
const ROWS: usize = 4;
/// From this many columns on, they are taken as one vector.
const SHORT_VECTOR: usize = 4;

/// Does the block at each position along `run`.
///
/// # Safety
/// Each of those is valid.
pub(super) unsafe fn multiply<T: Number>(isa: Isa, block: Block<T>, run: Axis<Triple>) {
    isa.run(Run(block, run), &mut []);
}

struct Run<T: Number>(Block<T>, Axis<Triple>);

impl<T: Number> Vectorise for Run<T> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        let Block { b, c, .. } = self.0;
        let is_dense = b.has_dense_rows() && c.has_dense_rows();
        let mut column = 0;
        while column < c.columns {
            // SAFETY: the contract of `multiply`, which made `self`, and these columns are left.
            column += unsafe {
                match c.columns - column {
                    LANES.. if is_dense => self.set_columns::<S, LANES>(column),
                    SHORT_VECTOR.. if is_dense => self.set_columns::<S, SHORT_VECTOR>(column),
                    3.. => self.set_columns::<S, 3>(column),
                    2 => self.set_columns::<S, 2>(column),
                    _ => self.set_columns::<S, 1>(column),
                }
            };
        }
    }
}

impl<T: Number> Run<T> {
    /// Gives `N`.
    ///
    /// # Safety
    /// The blocks are valid, and have `N` columns from `column` on, which are dense if they make a vector.
    #[inline(always)]
    unsafe fn set_columns<S: Simd, const N: usize>(&self, column: usize) -> usize {
        let Self(mut block, run) = *self;
        block.b = block.b.with_columns(column..column + N);
        block.c = block.c.with_columns(column..column + N);
        if N >= SHORT_VECTOR {
            // They are so already, but now the compiler knows.
            (block.b.strides[1], block.c.strides[1]) = (1, 1);
        }
        let rows = block.c.rows;
        for _ in 0..run.len {
            // SAFETY: the caller's promise, and these are rows of the block.
            unsafe {
                for group in 0..rows / ROWS {
                    set_tile::<S, T, ROWS, N>(&block, group * ROWS);
                }
                for row in rows - rows % ROWS..rows {
                    set_tile::<S, T, 1, N>(&block, row);
                }
            }
            block = block.moved(run.strides);
        }
        N
    }
}

/// # Safety
/// The block is valid, and has `N` columns, and `R` rows from `row` on.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "each index serves several operands"
)]
unsafe fn set_tile<S: Simd, T: Number, const R: usize, const N: usize>(
    block: &Block<T>,
    row: usize,
) {
    let (Block { a, b, c, .. }, mut sums) = (*block, [[zero(); N]; R]);
    // SAFETY: every index is within the sizes for which the caller vouches.
    unsafe {
        for step in 0..b.rows {
            keep_order();
            let mut terms = [zero(); N];
            for n in 0..N {
                terms[n] = T::devbuf_widen(*b.at(step, n));
            }
            for r in 0..R {
                let factor = T::devbuf_widen(*a.at(row + r, step));
                add_products::<S, _, N>(&mut sums[r], [factor; N], terms);
            }
        }
        for r in 0..R {
            let results = block.scaled(sums[r], row + r, 0);
            for n in 0..N {
                *c.at(row + r, n) = narrow(results[n]);
            }
        }
    }
}
