//! Reductions against plain loops.

use devbuf::prelude::*;

use crate::cases::{Placed, arrangements, for_all, noise, scaled, shaped, shapes, ulps, with_f64};

/// The values behind each result of a reduction along `axis`, or over everything.
pub fn groups<T: Copy>(values: &[T], shape: &[usize], axis: Option<usize>) -> Vec<Vec<T>> {
    let Some(axis) = axis else {
        return vec![values.to_vec()];
    };
    let (len, step) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let group = |i: usize| {
        (0..len)
            .map(|k| values[(i / step * len + k) * step + i % step])
            .collect()
    };
    (0..values.len() / len).map(group).collect()
}

fn is_nan<T: Number>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}

/// The position of the first NaN, or else of the first value that nothing `beats`.
fn first_extreme<T: Number>(values: &[T], beats: fn(&T, &T) -> bool) -> usize {
    let best = || {
        (0..values.len()).fold(0, |best, i| {
            if beats(&values[i], &values[best]) {
                i
            } else {
                best
            }
        })
    };
    values
        .iter()
        .position(|&value| is_nan(value))
        .unwrap_or_else(best)
}

fn reduced<T: Number, R: devbuf::compute::Reduction, D: Backend>(
    x: &View<'_, T, D>,
    reduction: R,
    axis: Option<usize>,
) -> Result<Vec<R::Output<T>>> {
    let Some(axis) = axis else {
        return x.reduce(reduction)?.to_vec();
    };
    let result = x.map_reduce_axis(reduction, axis, |x| x)?;
    assert_eq!(
        result.shape(),
        [&x.shape()[..axis], &x.shape()[axis + 1..]].concat()
    );
    result.to_vec()
}

/// Compares as text, so that NaN equals NaN.
#[track_caller]
fn assert_same<T: Number>(found: Vec<T>, expected: impl Iterator<Item = T>) {
    let text = |value: T| format!("{:?}", value + T::zero());
    assert_eq!(
        found.into_iter().map(text).collect::<Vec<_>>(),
        expected.map(text).collect::<Vec<_>>()
    );
}

fn check_extremes<T: Number, D: Backend>(
    x: &View<'_, T, D>,
    groups: &[Vec<T>],
    axis: Option<usize>,
) -> Result<()> {
    let least = || {
        groups
            .iter()
            .map(|group| (group, first_extreme(group, T::lt)))
    };
    let greatest = || {
        groups
            .iter()
            .map(|group| (group, first_extreme(group, T::gt)))
    };
    assert_same(
        reduced(x, reduce::Min, axis)?,
        least().map(|(group, i)| group[i]),
    );
    assert_same(
        reduced(x, reduce::Max, axis)?,
        greatest().map(|(group, i)| group[i]),
    );
    assert_same(
        reduced(x, reduce::ArgMin, axis)?,
        least().map(|(_, i)| i as i64),
    );
    assert_same(
        reduced(x, reduce::ArgMax, axis)?,
        greatest().map(|(_, i)| i as i64),
    );
    Ok(())
}

/// `value` must give numbers whose sums and products are the same in any order.
fn check_any_layout<T: Number, D: Backend>(
    device: &D,
    value: fn(u32) -> T,
    add: fn(T, T) -> T,
    multiply: fn(T, T) -> T,
) {
    let cases = (
        shapes(scaled::<D>(5000, 600)),
        arrangements(true),
        0..5usize,
        0..1000usize,
    );
    for_all(
        scaled::<D>(150, 6),
        cases,
        |(shape, arrangement, axis, seed)| {
            let axis = Some(axis % (shape.len() + 1)).filter(|&axis| axis < shape.len());
            let placed = Placed::new(device, &shape, &arrangement, |i| {
                value(noise(i + 9973 * seed))
            })?;
            let x = placed.view()?.broadcast(&shape)?;
            let values: Vec<T> = (0..x.len()).map(|i| placed.at(i)).collect();
            let groups = groups(&values, &shape, axis);
            let folded = |by: fn(T, T) -> T| {
                groups
                    .iter()
                    .map(move |group| group.iter().copied().reduce(by).unwrap())
            };
            assert_same(reduced(&x, reduce::Sum, axis)?, folded(add));
            assert_same(reduced(&x, reduce::Product, axis)?, folded(multiply));
            check_extremes(&x, &groups, axis)
        },
    );
}

pub fn integer_reductions_match_the_reference_on_any_layout(device: &impl Backend) -> Result<()> {
    // Odd, so that a long product does not end at 0.
    let value = |bits: u32| {
        [i32::MIN + 1, i32::MAX]
            .get(bits as usize % 64)
            .copied()
            .unwrap_or(bits as i32 | 1)
    };
    check_any_layout(device, value, i32::wrapping_add, i32::wrapping_mul);
    Ok(())
}

pub fn float_reductions_match_the_reference_on_any_layout(device: &impl Backend) -> Result<()> {
    let value = |bits: u32| match bits % 1500 {
        0 => f32::NAN,
        1 => f32::INFINITY,
        2 => f32::NEG_INFINITY,
        other => [1.0, -1.0][other as usize % 2],
    };
    check_any_layout(device, value, |a, b| a + b, |a, b| a * b);
    Ok(())
}

pub fn long_reductions_find_the_first_extreme_or_nan<D: Backend>(device: &D) -> Result<()> {
    let len = scaled::<D>(70_001, 9001);
    let mut values: Vec<f32> = (0..2 * len).map(|i| (noise(i) % 1000) as f32).collect();
    for (at, extreme) in [
        (len / 2, -5.0),
        (len - 1, -5.0),
        (len + 1, 2000.0),
        (2 * len - 1, 2000.0),
    ] {
        values[at] = extreme;
    }
    for nans in [[].as_slice(), &[2 * len - 2, len + len / 3]] {
        nans.iter().for_each(|&at| values[at] = f32::NAN);
        let x = shaped(device, &values, &[2, len])?;
        for axis in [None, Some(1)] {
            check_extremes(&x.view(), &groups(&values, x.shape(), axis), axis)?;
        }
    }

    let x = shaped(device, &[3.0f32, -1.0, 2.0, 8.0, 0.5, 4.0], &[2, 3])?;
    assert_eq!(
        (x.min()?, x.max()?, x.argmin()?, x.argmax()?, x.product()?),
        (-1.0, 8.0, 1, 3, -96.0)
    );
    assert_eq!(
        [x.min_axis(1)?.to_vec()?, x.max_axis(1)?.to_vec()?],
        [[-1.0, 0.5], [3.0, 8.0]]
    );
    assert_eq!(
        [x.argmin_axis(1)?.to_vec()?, x.argmax_axis(1)?.to_vec()?],
        [[1, 1], [0, 0]]
    );

    // An extreme that equals the type's limit must still be found.
    let limits = Buffer::from_slice(device, &[f32::INFINITY; 3])?;
    assert_eq!((limits.argmin()?, limits.min()?), (0, f32::INFINITY));
    Ok(())
}

pub fn narrow_types_wrap_or_accumulate_widely(device: &impl Backend) -> Result<()> {
    assert_eq!(
        Buffer::from_slice(device, &[200u8; 300])?.sum()?,
        (200 * 300 % 256) as u8
    );
    assert_eq!(
        Buffer::from_slice(device, &[u64::MAX, 1 << 63, 5])?.max()?,
        u64::MAX
    );

    // Added in their own type, these would stall at 2048 and 256.
    assert_eq!(
        Buffer::from_slice(device, &[f16::ONE; 3000])?.sum()?,
        f16::from_f32(3000.0)
    );
    let columns = shaped(device, &[bf16::ONE; 3000], &[600, 5])?;
    assert_eq!(columns.sum_axis(0)?.to_vec()?, [bf16::from_f32(600.0); 5]);
    Ok(())
}

fn check_sums<T: Float, D: Backend>(device: &D) -> Result<()> {
    // A running sum of one value drifts by thousands of ulp.
    let (rows, tenth) = (scaled::<D>(60_000, 6000), T::lit(0.1));
    let x = shaped(device, &vec![tenth; rows * 5], &[rows, 5])?;
    let exact = |count: usize| tenth.to_f64().unwrap() * count as f64;
    assert!(
        ulps(x.sum()?, exact(rows * 5)) <= 8.0,
        "the sum is {}",
        x.sum()?
    );
    for column in x.sum_axis(0)?.to_vec()? {
        assert!(
            ulps(column, exact(rows)) <= 8.0,
            "a column sums to {column}"
        );
    }

    let values: Vec<T> = (0..rows)
        .map(|i| T::lit(f64::from(noise(i) as i32) * 1.1))
        .collect();
    let sum = || Buffer::from_slice(device, &values)?.sum();
    assert_eq!([sum()?, sum()?], [sum()?; 2]);

    let overflowing = Buffer::from_slice(device, &[T::max_value(); 3000])?;
    assert_eq!(overflowing.sum()?, T::infinity());
    Ok(())
}

pub fn float_sums_are_accurate_and_repeatable<D: Backend>(device: &D) -> Result<()> {
    check_sums::<f32, D>(device)?;
    with_f64(check_sums::<f64, D>(device))
}

pub fn fused_reductions_broadcast_and_see_the_index(device: &impl Backend) -> Result<()> {
    let matrix = shaped(device, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
    let vector = Buffer::from_slice(device, &[1.0f32, 10.0, 100.0])?;
    assert_eq!(matrix.dot(&matrix)?, 91.0);
    assert_eq!(matrix.dot_axis(&vector, 1)?.to_vec()?, [321.0, 654.0]);
    assert_eq!(vector.dot_axis(&matrix, 0)?.to_vec()?, [5.0, 70.0, 900.0]);

    let limits = Buffer::from_slice(device, &[0u8, 4, 9])?;
    let over = matrix.zip_map_reduce(&limits, reduce::Sum, |x, limit| {
        x.gt(limit.cast::<f32>()).cast::<u32>()
    })?;
    assert_eq!(over.get()?, 3);

    // The index follows the view's shape, not its memory.
    let transposed = matrix.view().permute(&[1, 0])?;
    fn weighted(x: Expr<f32, impl Node>) -> Expr<i64, impl Node> {
        x.cast::<i64>() * element_index()
    }
    assert_eq!(
        transposed
            .map_reduce_axis(reduce::Sum, 0, weighted)?
            .to_vec()?,
        [16, 49]
    );
    assert_eq!(transposed.map_reduce(reduce::Sum, weighted)?.get()?, 65);
    Ok(())
}

pub fn scalars_feed_the_next_expression(device: &impl Backend) -> Result<()> {
    let mut x = Buffer::from_slice(device, &[2.0f32, 6.0, 10.0])?;
    let (low, high) = (x.reduce(reduce::Min)?, x.reduce(reduce::Max)?);
    let range = high.zip_map(&low, |high, low| high - low)?;
    x.zip_map3_in_place(&low, &range, |x, low, range| (x - low) * range)?;
    assert_eq!(x.to_vec()?, [0.0, 32.0, 64.0]);
    assert_eq!((low.get()?, high.shape()), (2.0, &[][..]));
    Ok(())
}

pub fn empty_sums_and_products_are_their_identities<D: Backend>(device: &D) -> Result<()> {
    let empty = Buffer::<f32, D>::zeros(device, &[2, 0])?;
    assert_eq!(
        (empty.sum()?, empty.product()?, empty.dot(&empty)?),
        (0.0, 1.0, 0.0)
    );
    assert_eq!(empty.sum_axis(1)?.to_vec()?, [0.0; 2]);
    assert_eq!(empty.product_axis(1)?.to_vec()?, [1.0; 2]);
    assert_eq!(empty.max_axis(0)?.shape(), [0]);
    Ok(())
}
