//! Checks a [`Compute`] implementation against the meaning of the IR.

use half::{bf16, f16};

use super::compute_table::{Table, compare_with_the_cpu, table};
use super::report::run;
use crate::buffer::Buffer;
use crate::compute::{Compute, Float, Integer, element_index, reduce};
use crate::element::Bool;
use crate::error::Result;

/// Checks maps and reductions on `device`: layouts, broadcasting, and the edges of arithmetic.
///
/// Every operation but those of [`maths`](super::maths()) is tried on every type.
/// A device may answer `f64` with
/// [`Error::Unsupported`](crate::Error::Unsupported).
///
/// # Panics
/// At the first wrong result or unexpected error.
pub fn compute<D: Compute>(device: &D) {
    run!(device;
        strided_maps_write_only_their_elements,
        every_length_is_mapped_and_summed,
        integers_wrap_and_never_trap,
        floats_keep_their_special_values,
        reductions_follow_their_axis,
        float_sums_do_not_drift,
        every_operation_agrees_with_the_cpu,
    );
}

fn strided_maps_write_only_their_elements<D: Compute>(device: &D) -> Result<()> {
    let x = Buffer::from_slice(device, &[1u8, 2, 3, 4, 5, 6])?.into_shape(&[3, 2])?;
    let scale = Buffer::from_slice(device, &[1.0, 10.0, 100.0].map(f16::from_f32))?;
    let mut out = Buffer::from_slice(device, &[-1i32; 14])?.into_shape(&[2, 7])?;

    let mut odd = out.view_mut().slice(1, 1..)?.step_by(1, 2)?;
    let (x, scale) = (x.view().permute(&[1, 0])?, scale.view().reverse(0)?);
    x.zip_map_into(&scale, &mut odd, |x, scale| {
        x.cast::<i32>() * scale.cast::<i32>()
    })?;
    odd.map_in_place(|v| v + element_index().cast::<i32>())?;
    assert_eq!(
        out.to_vec()?,
        [-1, 100, -1, 31, -1, 7, -1, -1, 203, -1, 44, -1, 11, -1],
        "a zip of transposed, reversed and broadcast inputs into a stepped output, then the index added in place"
    );
    Ok(())
}

fn every_length_is_mapped_and_summed<D: Compute>(device: &D) -> Result<()> {
    for len in [0, 1, 3, 17, 255, 1025, 5000] {
        let x = Buffer::from_slice(device, &(0..len).collect::<Vec<i32>>())?;
        let shifted = x.map(|x| x + len)?;
        assert!(
            shifted.to_vec()?.into_iter().eq(len..2 * len),
            "a map of {len} elements, with a new scalar"
        );
        assert_eq!(x.sum()?, (0..len).sum::<i32>(), "a sum of {len} elements");
    }
    Ok(())
}

fn integers_wrap_and_never_trap<D: Compute>(device: &D) -> Result<()> {
    let a = Buffer::from_slice(device, &[i8::MIN, 100, 7, -7])?;
    let b = Buffer::from_slice(device, &[-1i8, 100, 0, 9])?;
    assert_eq!(
        a.zip_map(&b, |a, b| a / b)?.to_vec()?,
        [i8::MIN, 1, 0, 0],
        "division"
    );
    assert_eq!(
        a.zip_map(&b, |a, b| a % b)?.to_vec()?,
        [0, 0, 0, -7],
        "remainder"
    );
    assert_eq!(
        a.zip_map(&b, |a, b| (a + b) >> b)?.to_vec()?,
        [0, -4, 7, 1],
        "a wrapped sum, shifted"
    );
    Ok(())
}

fn floats_keep_their_special_values<D: Compute>(device: &D) -> Result<()> {
    let x = Buffer::from_slice(device, &[-1000.0f32, 0.0, 1000.0, f32::NAN])?;
    assert_eq!(
        x.cast::<i8>()?.to_vec()?,
        [i8::MIN, 0, i8::MAX, 0],
        "a cast to an integer"
    );
    let nans = x.map(|x| x.min(1.0).is_nan() & x.max(1.0).is_nan())?;
    assert_eq!(
        nans.to_vec()?,
        [false, false, false, true].map(Bool::from),
        "NaN through min and max"
    );
    let saturated = x.map(|x| x.is_nan().select(7.0, x.exp() + x.tanh()))?;
    assert_eq!(
        saturated.to_vec()?,
        [-1.0, 1.0, f32::INFINITY, 7.0],
        "exp and tanh far out"
    );
    assert!(x.max()?.is_nan(), "the max of values with a NaN");
    assert_eq!(x.argmin()?, 3, "the argmin of values with a NaN");
    Ok(())
}

fn reductions_follow_their_axis<D: Compute>(device: &D) -> Result<()> {
    let x = Buffer::from_slice(device, &[2i32, 9, 9, 4, 1, 3])?.into_shape(&[2, 3])?;
    assert_eq!(x.sum_axis(0)?.to_vec()?, [6, 10, 12], "sums of columns");
    assert_eq!(x.product_axis(1)?.to_vec()?, [162, 12], "products of rows");
    assert_eq!(
        x.argmax_axis(1)?.to_vec()?,
        [1, 0],
        "the first argmax of each row"
    );
    assert_eq!(
        x.view().permute(&[1, 0])?.argmax()?,
        2,
        "the argmax of a transposed view"
    );

    let least = x.reduce(reduce::Min)?;
    let spread = x.zip_map_reduce(&least, reduce::Sum, |x, least| x - least)?;
    assert_eq!(spread.get()?, 22, "a fused sum with a scalar on the device");

    let ones = Buffer::from_slice(device, &[f16::ONE; 3000])?;
    assert_eq!(
        ones.sum()?,
        f16::from_f32(3000.0),
        "a sum of f16, which is added in f32"
    );
    Ok(())
}

fn float_sums_do_not_drift<D: Compute>(device: &D) -> Result<()> {
    // Added one after another in `f32`, these would be out by about 0.1.
    let tenths = Buffer::full(device, &[10_000, 2], 0.1f32)?;
    let columns = tenths.sum_axis(0)?.to_vec()?;
    for sum in [tenths.sum()? / 2.0, columns[0], columns[1]] {
        assert!((sum - 1000.0).abs() < 2e-3, "10,000 tenths came to {sum}");
    }
    Ok(())
}

table! { OnIntegers for Integer, |a, b|
    a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), -a, a.abs(),
    a & b, a | b, a ^ b, !a, a << b, a >> b,
    a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b),
    a.cast::<i8>(), a.cast::<u16>(), a.cast::<f32>(), a.cast::<Bool>(),
    a.lt(b) & a.cast::<Bool>(), a.lt(b) | a.cast::<Bool>(), a.lt(b) ^ a.cast::<Bool>(), !a.lt(b),
}

table! { OnFloats for Float, |a, b|
    a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), -a, a.abs(),
    a.floor(), a.ceil(), a.round_ties_even(),
    a.sqrt(), a.exp(), a.ln(), a.sin(), a.cos(), a.tanh(), a.erf(), a.pow(b),
    a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b),
    a.cast::<u8>(), a.cast::<i32>(), a.cast::<f32>(), a.cast::<f16>(), a.cast::<bf16>(), a.cast::<Bool>(),
}

fn every_operation_agrees_with_the_cpu<D: Compute>(device: &D) -> Result<()> {
    compare_with_the_cpu!(device, OnIntegers, OnFloats)
}
