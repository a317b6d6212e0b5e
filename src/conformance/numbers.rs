//! Checks results that a plain way of converting or reducing gets slightly wrong.

use half::{bf16, f16};

use super::compute_table::if_it_has_f64;
use super::report::run;
use crate::buffer::Buffer;
use crate::compute::{Compute, Float};
use crate::error::Result;

/// Checks that conversions to 16-bit floats round once, that a product overflows only if its exact
/// value does, and that negative zeros add up to -0. A device may answer `f64` with
/// [`Error::Unsupported`](crate::Error::Unsupported).
///
/// # Panics
/// At the first wrong result or unexpected error.
pub fn numbers<D: Compute>(device: &D) {
    run!(device; conversions_round_once, negative_zeros_keep_their_sign, products_in_range_are_finite);
}

fn conversions_round_once<D: Compute>(device: &D) -> Result<()> {
    let past_a_tie = Buffer::from_slice(device, &[(257i64 << 40) + 1])?;
    assert_eq!(
        past_a_tie.cast::<bf16>()?.to_vec()?,
        [bf16::from_f32((258i64 << 40) as f32)],
        "an i64 as bf16"
    );
    let near_ties = Buffer::from_slice(device, &[2049.0000001f64, 65519.999])?;
    if_it_has_f64(near_ties.cast::<f16>().and_then(|found| {
        assert_eq!(
            found.to_vec()?,
            [2050.0, 65504.0].map(f16::from_f32),
            "f64 as f16"
        );
        Ok(())
    }))
}

fn negative_zeros_keep_their_sign<D: Compute>(device: &D) -> Result<()> {
    for len in [1, 3000] {
        let zeros = Buffer::full(device, &[len, 5], -0.0f32)?;
        let sums = [
            vec![zeros.sum()?],
            zeros.sum_axis(0)?.to_vec()?,
            zeros.sum_axis(1)?.to_vec()?,
        ];
        let is_negative_zero = |sum: &f32| sum.to_bits() == (-0.0f32).to_bits();
        assert!(
            sums.iter().flatten().all(is_negative_zero),
            "sums of {len} rows of -0"
        );
    }
    Ok(())
}

fn products_in_range_are_finite<D: Compute>(device: &D) -> Result<()> {
    fn check<T: Float>(device: &impl Compute) -> Result<()> {
        let pair = [4096.0, 1.0 / 4096.0].map(T::lit);
        let alternating = pair.repeat(512);
        let halves = pair.map(|factor| vec![factor; 512]).concat();
        for factors in [alternating, halves] {
            let product = Buffer::from_slice(device, &factors)?.product()?;
            assert_eq!(
                product,
                T::one(),
                "a product of {} factors that cancel",
                T::DTYPE
            );
        }
        Ok(())
    }
    check::<f16>(device)?;
    check::<f32>(device)?;
    if_it_has_f64(check::<f64>(device))
}
