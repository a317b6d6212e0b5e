//! Calls the `gemm` crate.

use super::matrix::{Matrix, zero};
use crate::compute::Register;
use crate::ops::products::plan::Scale;

/// `gemm` cuts a longer depth by itself, in places that depend on the other sizes.
pub(super) const DEPTH: usize = 512;

/// Sets `c = alpha a b + beta c` on this thread.
///
/// # Safety
/// The matrices are valid, and their sizes agree. `R` is `f32` or `f64`.
pub(super) unsafe fn multiply<R: Register>(
    a: Matrix<R>,
    b: Matrix<R>,
    c: Matrix<R>,
    scale: Scale<R>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        gemm::gemm(
            c.rows,
            c.columns,
            a.columns,
            c.first,
            c.strides[1],
            c.strides[0],
            scale.beta.is_some(),
            a.first,
            a.strides[1],
            a.strides[0],
            b.first,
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
