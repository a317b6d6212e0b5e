//! Neural-network layers, for any float on any backend.

use std::f64::consts::FRAC_1_SQRT_2;

use devbuf::BufferRef;
use devbuf::compute::Computed;
use devbuf::kernel::{Row, RowMut, across, kernel};
use devbuf::prelude::*;

/// An expression function: it fuses into whichever map or reduction calls it.
pub fn gelu<T: Float>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
    let [half, one, root_half] = [0.5, 1.0, FRAC_1_SQRT_2].map(Computed::<T>::lit);
    x.cast::<Computed<T>>()
        .reuse(|x| x * half * ((x * root_half).erf() + one))
        .cast()
}

/// Turns the scores along `axis` into probabilities.
pub fn softmax<T: Float, D: Backend>(x: &BufferRef<T, D>, axis: usize) -> Result<Buffer<T, D>> {
    #[kernel]
    fn softmax<T: Float>(out: RowMut<T>, x: Row<T>) {
        // Taking away the largest score keeps `exp` from overflowing.
        let top = across(x.len()).max(|j| x[j]);
        let total = across(x.len()).sum(|j| (x[j] - top).exp());
        out.fill(|j| (x[j] - top).exp() / total);
    }

    along(x, axis, |mut out, x| softmax(&mut out, &x))
}

/// Gives the values along `axis` a mean of 0 and a variance of 1.
pub fn layer_norm<T: Float, D: Backend>(
    x: &BufferRef<T, D>,
    axis: usize,
    epsilon: T,
) -> Result<Buffer<T, D>> {
    // In a kernel an `f16` is an `f32`, so the variance of ±300 does not overflow.
    #[kernel]
    fn layer_norm<T: Float>(out: RowMut<T>, x: Row<T>, epsilon: T) {
        let count = x.len().cast::<T>();
        let mean = across(x.len()).sum(|j| x[j]) / count;
        let variance = across(x.len()).sum(|j| (x[j] - mean).powi(2)) / count;
        out.fill(|j| (x[j] - mean) / (variance + epsilon).sqrt());
    }

    along(x, axis, |mut out, x| layer_norm(&mut out, &x, epsilon))
}

/// Has `launch` fill a buffer like `x`. It sees both with `axis` last, where rows lie.
fn along<T: Float, D: Backend>(
    x: &BufferRef<T, D>,
    axis: usize,
    launch: impl FnOnce(ViewMut<'_, T, D>, View<'_, T, D>) -> Result<()>,
) -> Result<Buffer<T, D>> {
    let others = (0..x.rank()).filter(|&other| other != axis);
    let order: Vec<usize> = others.chain([axis]).collect();
    let mut out = Buffer::zeros(x.device(), x.shape())?;
    launch(out.view_mut().permute(&order)?, x.view().permute(&order)?)?;
    Ok(out)
}
