//! Neural-network layers, for any float on any backend.

use std::f64::consts::FRAC_1_SQRT_2;

use devbuf::BufferRef;
use devbuf::compute::Computed;
use devbuf::prelude::*;

/// An expression function: it fuses into whichever kernel calls it.
pub fn gelu<T: Float>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
    let [half, one, root_half] = [0.5, 1.0, FRAC_1_SQRT_2].map(Computed::<T>::lit);
    x.cast::<Computed<T>>()
        .reuse(|x| x * half * ((x * root_half).erf() + one))
        .cast()
}

/// Turns the scores along `axis` into probabilities.
pub fn softmax<T: Float, D: Backend>(x: &BufferRef<T, D>, axis: usize) -> Result<Buffer<T, D>> {
    // Taking away the largest score keeps `exp` from overflowing.
    let max = x.max_axis(axis)?;
    let mut out = x.zip_map(&max.view().insert_axis(axis)?, |x, max| (x - max).exp())?;
    let total = out.map_reduce_axis(reduce::Sum, axis, |weight| weight.cast::<Computed<T>>())?;
    out.zip_map_in_place(&total.view().insert_axis(axis)?, |weight, total| {
        (weight.cast::<Computed<T>>() / total).cast()
    })?;
    Ok(out)
}

/// Gives the values along `axis` a mean of 0 and a variance of 1.
pub fn layer_norm<T: Float, D: Backend>(
    x: &BufferRef<T, D>,
    axis: usize,
    epsilon: T,
) -> Result<Buffer<T, D>> {
    // The count, mean and variance are `Computed<T>`: the variance of ±300 would overflow `f16`.
    let count = Computed::<T>::lit(x.shape().get(axis).map_or(0.0, |&len| len as f64));
    let mean = x.map_reduce_axis(reduce::Sum, axis, |x| x.cast::<Computed<T>>() / count)?;
    let mean = mean.view().insert_axis(axis)?;
    let variance = x.zip_map_reduce_axis(&mean, reduce::Sum, axis, |x, mean| {
        let deviation = x.cast::<Computed<T>>() - mean;
        deviation * deviation / count
    })?;
    let variance = variance.view().insert_axis(axis)?;
    x.zip_map3(&mean, &variance, |x, mean, variance| {
        let spread = (variance + constant(epsilon).cast::<Computed<T>>()).sqrt();
        ((x.cast::<Computed<T>>() - mean) / spread).cast()
    })
}
