//! Conjugate gradients, with every step queued on the device.

use devbuf::BufferRef;
use devbuf::compute::Computed;
use devbuf::kernel::{helper, kernel};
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
        descend(
            &mut x,
            &mut residual,
            &direction,
            &image,
            &error,
            &curvature,
        )?;

        let next = dot(&residual, &residual)?;
        turn(&mut direction, &residual, &next, &error)?;
        error = next;
    }
    x.cast()
}

fn dot<T: Float, D: Backend>(a: &Buffer<T, D>, b: &Buffer<T, D>) -> Result<Scalar<T, D>> {
    a.zip_map_reduce(b, reduce::Sum, |a, b| a * b)
}

#[kernel]
fn descend<T: Float>(x: &mut T, residual: &mut T, direction: T, image: T, error: T, curvature: T) {
    let step = ratio(error, curvature);
    *x += step * direction;
    *residual -= step * image;
}

#[kernel]
fn turn<T: Float>(direction: &mut T, residual: T, error: T, last_error: T) {
    *direction = residual + *direction * ratio(error, last_error);
}

/// `a / b`, except that steps after an exact solution move by 0 instead of NaN.
#[helper]
fn ratio<T: Float>(a: T, b: T) -> T {
    if b == T::zero() { b } else { a / b }
}
