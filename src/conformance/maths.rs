//! Checks the functions that a backend may answer with `Unsupported` and still pass `compute`.

use super::compute_table::{Table, compare_with_the_cpu, table};
use super::report::run;
use crate::buffer::Buffer;
use crate::compute::{BitsOf, Compute, Float, Integer};
use crate::error::Result;

/// Checks the further functions, from `log2` and `atan2` to `to_bits` and `rotate_left`, on every
/// type. A device may answer `f64` with [`Error::Unsupported`](crate::Error::Unsupported).
///
/// # Panics
/// At the first wrong result or unexpected error.
pub fn maths<D: Compute>(device: &D) {
    run!(device; every_function_agrees_with_the_cpu, mul_add_rounds_once);
}

table! { OnIntegers for Integer, |a, b|
    a.signum(), a.count_ones(), a.leading_zeros(), a.rotate_left(b.cast::<u32>()),
}

table! { OnFloats for Float, |a, b|
    a.exp2(), a.exp_m1(), a.log2(), a.log10(), a.ln_1p(),
    a.tan(), a.asin(), a.acos(), a.atan(), a.atan2(b), a.sinh(), a.cosh(),
    a.hypot(b), a.powi(b.cast::<i8>().cast::<i32>() % 8), a.recip(), a.mul_add(b, a),
    a.signum(), a.copysign(b.is_nan().select(a, b)), a.round(), a.trunc(),
    a.is_finite(), a.is_infinite(),
    (a.is_nan().select(T::one(), a).to_bits() >> num_traits::one::<BitsOf<T>>()).from_bits::<T>(),
}

fn every_function_agrees_with_the_cpu<D: Compute>(device: &D) -> Result<()> {
    compare_with_the_cpu!(device, OnIntegers, OnFloats)
}

fn mul_add_rounds_once<D: Compute>(device: &D) -> Result<()> {
    let x = Buffer::from_slice(device, &[4097.0f32])?;
    let lost = x.map(|x| x.mul_add(x, -16_785_408.0))?;
    assert_eq!(lost.to_vec()?, [1.0], "4097², less the nearest f32");
    Ok(())
}
