//! The arithmetic between the matrix products. Where `T` has 16 bits, it is done in `f32`.

use devbuf::compute::Computed;
use devbuf::kernel::{Row, RowMut, across, kernel, position};
use devbuf::prelude::*;

use crate::config::Activation;

#[kernel]
pub fn layer_norm<T: Float>(
    out: RowMut<T>,
    x: Row<Computed<T>>,
    gain: &[T],
    bias: &[T],
    epsilon: Computed<T>,
) {
    let count = x.len().cast::<Computed<T>>();
    let mean = across(x.len()).sum(|j| x[j]) / count;
    let variance = across(x.len()).sum(|j| (x[j] - mean) * (x[j] - mean)) / count;
    let scale = (variance + epsilon).sqrt().recip();
    out.fill(|j| ((x[j] - mean) * scale).cast::<T>() * gain[j] + bias[j]);
}

/// Turns scores of shape `[heads, queries, keys]` into weights, which are 0 for later keys.
/// The first query is at the position `past`.
#[kernel]
pub fn causal_softmax<T: Float>(scores: RowMut<T>, past: usize) {
    let own = past + position(1);
    scores.update(|j, score| if j <= own { score } else { T::neg_infinity() });
    let top = across(scores.len()).max(|j| scores[j]);
    scores.update(|_, score| (score - top).exp());
    let scale = across(scores.len()).sum(|j| scores[j]).recip();
    scores.update(|_, weight| weight * scale);
}

/// Adds `bias` to each row of `x`, and applies `activation`.
pub fn activate<T: Float, D: Backend>(
    x: &mut Buffer<T, D>,
    bias: &Buffer<T, D>,
    activation: Activation,
) -> Result<()> {
    match activation {
        Activation::Gelu => gelu(x, bias),
        Activation::GeluNew => gelu_by_tanh(x, bias),
        Activation::Relu => x.zip_map_in_place(bias, |x, bias| (x + bias).max(T::zero())),
        Activation::Silu => x.zip_map_in_place(bias, |x, bias| {
            (x + bias).reuse(|x| x / ((-x).exp() + T::one()))
        }),
        Activation::Tanh => x.zip_map_in_place(bias, |x, bias| (x + bias).tanh()),
    }
}

#[kernel]
fn gelu<T: Float>(x: &mut T, bias: T) {
    let y = *x + bias;
    *x = T::lit(0.5) * y * (T::one() + (y * T::FRAC_1_SQRT_2()).erf());
}

#[kernel]
fn gelu_by_tanh<T: Float>(x: &mut T, bias: T) {
    let y = *x + bias;
    let z = (T::lit(2.0) / T::PI()).sqrt() * (y + T::lit(0.044715) * y * y * y);
    // This is `y (1 + tanh z) / 2`, and `exp` costs less than `tanh`.
    *x = y / (T::one() + (T::lit(-2.0) * z).exp());
}
