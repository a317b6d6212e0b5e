//! Conjugate gradients, with every step queued on the device.

use devbuf::BufferRef;
use devbuf::compute::Computed;
use devbuf::prelude::*;

/// Solves `a x = b` for a symmetric, positive definite `a`.
///
/// The step sizes are [`Scalar`]s, so the host never waits for the device. Everything but
/// the result is kept as [`Computed<T>`], since sums of squares soon overflow 16 bits.
pub fn conjugate_gradients<T: Float, D: Backend>(
    a: &BufferRef<T, D>,
    b: &BufferRef<T, D>,
    steps: usize,
) -> Result<Buffer<T, D>> {
    let mut x = Buffer::<Computed<T>, D>::zeros(b.device(), b.shape())?;
    let (mut residual, mut direction) = (b.cast::<Computed<T>>()?, b.cast::<Computed<T>>()?);
    let mut error = dot(&residual, &residual)?;
    for _ in 0..steps {
        let image = a.zip_map_reduce_axis(&direction, reduce::Sum, 1, |a, d| {
            a.cast::<Computed<T>>() * d
        })?;
        let curvature = dot(&direction, &image)?;
        x.zip_map4_in_place(&direction, &error, &curvature, |x, d, e, c| {
            x + d * ratio(e, c)
        })?;
        residual.zip_map4_in_place(&image, &error, &curvature, |r, i, e, c| r - i * ratio(e, c))?;

        let next = dot(&residual, &residual)?;
        direction.zip_map4_in_place(&residual, &next, &error, |d, r, n, e| r + d * ratio(n, e))?;
        error = next;
    }
    x.cast()
}

fn dot<T: Float, D: Backend>(a: &Buffer<T, D>, b: &Buffer<T, D>) -> Result<Scalar<T, D>> {
    a.zip_map_reduce(b, reduce::Sum, |a, b| a * b)
}

/// `a / b`, except that steps after an exact solution move by 0 instead of NaN.
fn ratio<T: Float>(a: Expr<T, impl Node>, b: Expr<T, impl Node>) -> Expr<T, impl Node> {
    b.eq(T::zero()).select(T::zero(), a / b)
}
