//! Neural-network layers, for any float on any backend.

use devbuf::BufferRef;
use devbuf::prelude::*;

/// An expression function: it fuses into whichever kernel calls it.
pub fn gelu<T: Float>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
    x.reuse(|x| x * T::lit(0.5) * ((x * T::FRAC_1_SQRT_2()).erf() + T::one()))
}

/// Turns the scores along `axis` into probabilities.
pub fn softmax<T: Float, D: Backend>(x: &BufferRef<T, D>, axis: usize) -> Result<Buffer<T, D>> {
    // Taking away the largest score keeps `exp` from overflowing.
    let max = x.max_axis(axis)?;
    let mut out = x.zip_map(&max.view().insert_axis(axis)?, |x, max| (x - max).exp())?;
    let total = out.sum_axis(axis)?;
    out.zip_map_in_place(&total.view().insert_axis(axis)?, |weight, total| {
        weight / total
    })?;
    Ok(out)
}

/// Gives the values along `axis` a mean of 0 and a variance of 1.
pub fn layer_norm<T: Float, D: Backend>(
    x: &BufferRef<T, D>,
    axis: usize,
    epsilon: T,
) -> Result<Buffer<T, D>> {
    let count = T::lit(x.shape().get(axis).map_or(0.0, |&len| len as f64));
    let mean = x.map_reduce_axis(reduce::Sum, axis, |x| x / count)?;
    let mean = mean.view().insert_axis(axis)?;
    let variance = x.zip_map_reduce_axis(&mean, reduce::Sum, axis, |x, mean| {
        (x - mean) * (x - mean) / count
    })?;
    x.zip_map3(
        &mean,
        &variance.view().insert_axis(axis)?,
        |x, mean, variance| (x - mean) / (variance + epsilon).sqrt(),
    )
}
