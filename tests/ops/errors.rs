//! Bad input.

use devbuf::ops::{self, Random, Side};
use devbuf::prelude::*;

/// Each call fails with exactly this message.
macro_rules! refused {
    ($($call:expr => $message:expr,)+) => {$(
        assert_eq!($call.map(drop).unwrap_err().to_string(), concat!("cannot ", $message));
    )+};
}

pub fn bad_input_is_named_and_writes_nothing<D: Backend>(device: &D) -> Result<()> {
    let (x, mut out) = (
        Buffer::full(device, &[2, 3], 1.0f32)?,
        Buffer::full(device, &[3], 7.0f32)?,
    );
    let indices = Buffer::from_slice(device, &[0, 3, 1])?;
    let negative = Buffer::from_slice(device, &[0, -1, 1])?;
    let (row, nothing) = (x.view().index_axis(0, 0)?, x.view().slice(0, ..0)?);
    let mask = Buffer::<Bool, D>::zeros(device, &[2, 2])?;
    refused! {
        ops::take(&x, &indices, 1) =>
            "take: an index is 3, expected one in 0..3, for axis 1 of shape [2, 3]",
        ops::take(&nothing, &negative, 1) =>
            "take: an index is -1, expected one in 0..3, for axis 1 of shape [0, 3]",
        ops::take(&nothing, &indices, 0) =>
            "take: an index is 3, expected one in 0..0, for axis 0 of shape [0, 3]",
        ops::take_into(&x, &indices, 0, &mut out) => "take: `out` has shape [3], expected [3, 3]",
        ops::take_along_axis(&x, &indices, 1) =>
            "take along an axis: `indices` has shape [3], expected the rank of [2, 3], and to \
             broadcast with it but for axis 1",
        ops::scatter(&mut out, &indices, &row, 0) =>
            "scatter: an index is 3, expected one in 0..3, for axis 0 of shape [3]",
        ops::scatter_add(&mut out, &negative, &row, 0) =>
            "scatter and add: an index is -1, expected one in 0..3, for axis 0 of shape [3]",
        ops::scatter(&mut out, &indices, &x, 0) =>
            "scatter: `values` has shape [2, 3], expected it to broadcast to [3]",
        ops::scatter(&mut out, &indices.view().insert_axis(0)?, &row, 0) =>
            "scatter: `indices` has shape [1, 3], expected rank 1",
        ops::extract(&x, &mask) => "extract: `mask` has shape [2, 2], expected [2, 3], or its first axes",
        ops::nonzero(&row.index_axis(0, 0)?) =>
            "find what is not zero: `x` has shape [], expected at least one axis",
        ops::searchsorted(&x, &x, Side::Left) =>
            "search sorted values: `sorted` has shape [2, 3], expected rank 1",
        ops::bincount(&negative, 0) =>
            "count into bins: a number is -1, expected one that is not negative, nor too large for a length",
        ops::cumulative_sum(&x, 2) =>
            "take a cumulative sum: the axis is 2, expected less than the rank of shape [2, 3]",
        ops::exclusive_sum_into(&x, 0, &mut out) =>
            "take an exclusive sum: `out` has shape [3], expected [2, 3]",
        ops::segmented_sum(&x, &mask, 0) =>
            "take a segmented sum: `starts` has shape [2, 2], expected it to broadcast to [2, 3]",
        ops::sort_into(&x, 0, &mut out) => "sort: `out` has shape [3], expected [2, 3]",
        ops::sort_by_key(&x, &row, 0) =>
            "sort by key: `values` has shape [3], expected that of the keys, [2, 3]",
        ops::top_k(&x, 3, 0) =>
            "take the top k: k is 3, expected at most the length of axis 0 of shape [2, 3]",
        ops::mean(&x, &[1, 0, 1]) => "take a mean: the axes are [1, 0, 1], expected each at most once",
        ops::var(&x, &[usize::MAX], 0) =>
            "take a variance: the axis is 18446744073709551615, expected less than the rank of shape [2, 3]",
        ops::allclose(&x, &x.view().transpose(), 0.0, 0.0) =>
            "compare for closeness: the shapes are [2, 3] and [3, 2], expected trailing axes that are equal or 1",
        ops::concat(&[&x; 0], 0) => "concatenate: there are no parts, expected at least one",
        ops::concat(&[x.view(), x.view().transpose()], 1) =>
            "concatenate: `parts[1]` has shape [3, 2], expected that of the first, [2, 3], but for axis 1",
        ops::stack(&[x.view(), row.clone()], 0) =>
            "stack: `parts[1]` has shape [3], expected that of the first, [2, 3]",
        ops::pad(&x, &[(1, 1); 3], 0.0) => "pad: there are 3 widths, expected one for each axis of shape [2, 3]",
        ops::arange(device, 0, 5, 0) => "make a range: it is from 0 to 5 by 0, expected a step that gets there",
        ops::arange(device, 0.0, f32::NAN, 1.0) =>
            "make a range: it is from 0 to NaN by 1, expected a step that gets there",
        Random::new(0).integers(device, 4..4i64, &[1]) =>
            "draw integers: the range is 4..4, expected one that is not empty",
    }
    assert_eq!(out.to_vec()?, [7.0; 3]);
    Ok(())
}

pub fn huge_results_are_refused<D: Backend>(device: &D) -> Result<()> {
    let one = Buffer::full(device, &[1], 1.0f32)?;
    let (long, half) = (one.view().broadcast(&[(1 << 32) + 1])?, usize::MAX / 2);
    refused! {
        ops::argsort(&long, 0) =>
            "sort: axis 0 of shape [4294967297] is too long, expected at most 2^32 elements along it",
        Random::new(0).permutation(device, 1 << 33) =>
            "draw a permutation: axis 0 of shape [8589934592] is too long, expected at most 2^32 elements along it",
    }
    assert!(ops::pad(&one, &[(half, half + 1)], 0.0).is_err());
    assert!(ops::eye::<f32, D>(device, half, usize::MAX).is_err());
    assert!(ops::eye::<f32, D>(device, 0, usize::MAX).is_err());
    assert!(ops::linspace(device, 0.0f32, 1.0, half).is_err());
    assert!(ops::arange(device, 0.0, f32::INFINITY, 1.0).is_err());
    assert!(ops::bincount(&Buffer::full(device, &[1], i32::MIN)?, 0).is_err());
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
fn operands_of_two_contexts_are_refused() -> Result<()> {
    let Some(first) = crate::common::or_skip(Cuda::new(0)) else {
        return Ok(());
    };
    let Ok(second) = Cuda::new(1) else {
        crate::common::skip_on_hardware("there is one card");
        return Ok(());
    };
    let (mut near, far) = (
        Buffer::<i32, _>::zeros(&first, &[2])?,
        Buffer::zeros(&second, &[2])?,
    );
    let mask = Buffer::zeros(&second, &[2])?;
    for result in [
        ops::take(&near, &far, 0).map(drop),
        ops::extract(&near, &mask).map(drop),
        ops::segmented_sum(&near, &mask, 0).map(drop),
        ops::concat(&[&near, &far], 0).map(drop),
        ops::sort_by_key(&near, &far, 0).map(drop),
        ops::scatter(&mut near, &far, &far, 0),
        ops::cumulative_sum_into(&far, 0, &mut near),
        ops::sort_into(&far, 0, &mut near),
    ] {
        assert!(
            result
                .unwrap_err()
                .to_string()
                .contains("in another context, on cuda:1")
        );
    }
    Ok(())
}
