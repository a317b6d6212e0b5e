//! Calls the `gemm` crate.

use super::matrix::{Matrix, zero};
use crate::compute::Register;
use crate::ops::products::plan::Scale;

/// `gemm` adds an element's terms in one order for every block with a side longer than this.
pub(super) const SMALL_SIDE: usize = 64;

/// Sets `c = alpha a b + beta c` on this thread.
///
/// # Safety
/// The matrices are valid, and their sizes agree. `E` and `R` are both `f32` or both `f64`.
pub(super) unsafe fn multiply<E, R: Register>(
    a: Matrix<E>,
    b: Matrix<E>,
    c: Matrix<E>,
    scale: Scale<R>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        gemm::gemm::<R>(
            c.rows,
            c.columns,
            a.columns,
            c.first.cast(),
            c.strides[1],
            c.strides[0],
            scale.beta.is_some(),
            a.first.cast(),
            a.strides[1],
            a.strides[0],
            b.first.cast(),
            b.strides[1],
            b.strides[0],
            // Its names for the two factors are the other way round.
            scale.beta.unwrap_or(zero()),
            scale.alpha,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
