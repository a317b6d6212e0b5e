//! Reductions, in every layout.

use devbuf::BufferRef;
use devbuf::prelude::*;

use super::{filled, for_each_layout, shapes};
use crate::cases::shaped;
use crate::reductions::groups;

fn axes(shape: &[usize]) -> impl Iterator<Item = Option<usize>> + use<> {
    (0..shape.len()).map(Some).chain([None])
}

macro_rules! reduced {
    ($x:expr, $reduction:expr, $axis:expr, $f:expr) => {
        match $axis {
            Some(axis) => $x.map_reduce_axis($reduction, axis, $f)?.to_vec()?,
            None => $x.map_reduce($reduction, $f)?.to_vec()?,
        }
    };
}

fn check_float_folds<T: Float>(tolerance: f64) -> Result<()> {
    for shape in shapes() {
        let x = filled::<T>(&shape, |bits| 1.0 + f64::from(bits as i32) / 2e11)?;
        for axis in axes(&shape) {
            let folds = |x: View<'_, T, Cpu>| -> Result<_> {
                Ok([
                    reduced!(x, reduce::Sum, axis, |x| x),
                    reduced!(x, reduce::Sum, axis, |x| x * x),
                    reduced!(x, reduce::Product, axis, |x| x),
                ])
            };
            let first = folds(x.view())?;
            for (index, group) in groups(&x.to_vec()?, &shape, axis).iter().enumerate() {
                let wide = || group.iter().map(|value| value.to_f64().unwrap());
                let exact: [f64; 3] = [wide().sum(), wide().map(|x| x * x).sum(), wide().product()];
                for (found, exact) in first.iter().zip(exact) {
                    let error = found[index].to_f64().unwrap() / exact - 1.0;
                    assert!(
                        error.abs() < tolerance,
                        "{shape:?} {axis:?}: off by {error}"
                    );
                }
            }
            for_each_layout(&x, |view| {
                assert!(
                    folds(view.view())? == first,
                    "{shape:?} {axis:?} {:?}",
                    view.strides()
                );
                Ok(())
            })?;
        }
    }
    Ok(())
}

#[test]
fn sums_and_products_of_f32_are_right_and_have_the_same_bits_in_every_layout() -> Result<()> {
    check_float_folds::<f32>(1e-6)
}

#[test]
fn sums_and_products_of_f64_are_right_and_have_the_same_bits_in_every_layout() -> Result<()> {
    check_float_folds::<f64>(1e-12)
}

#[test]
fn extremes_and_their_first_positions_are_found_in_every_layout() -> Result<()> {
    for shape in shapes() {
        let x = filled::<f16>(&shape, |bits| f64::from(bits % 300))?;
        for axis in axes(&shape) {
            let groups = groups(&x.to_vec()?, &shape, axis);
            let greatest: Vec<f16> = groups
                .iter()
                .map(|group| group.iter().copied().reduce(f16::max).unwrap())
                .collect();
            let first = groups
                .iter()
                .zip(&greatest)
                .map(|(group, best)| group.iter().position(|x| x == best).unwrap() as i64);
            let expected = (first.collect::<Vec<_>>(), greatest);
            for_each_layout(&x, |x| {
                let found = (
                    reduced!(x, reduce::ArgMax, axis, |x| x),
                    reduced!(x, reduce::Max, axis, |x| x),
                );
                assert!(found == expected, "{shape:?} {axis:?} {:?}", x.strides());
                Ok(())
            })?;
        }
    }
    Ok(())
}

fn check_broadcast_products<T: Number>(value: fn(u32) -> f64) -> Result<()> {
    for shape in shapes().filter(|shape| shape.len() > 1) {
        let last = shape.len() - 1;
        let x = filled::<T>(&shape, value)?;
        let column = [&shape[..last], &[1]].concat();
        for factor in [&shape[last..], &column, &[1], &shape] {
            let factor = filled::<T>(factor, value)?;
            let products = x.zip_map(&factor, |x, factor| x * factor)?;
            for axis in 0..=last {
                let expected = products.sum_axis(axis)?.to_vec()?;
                for_each_layout(&x, |x| {
                    let factor = Buffer::from_slice(x.device(), &factor.to_vec()?)?
                        .into_shape(factor.shape())?;
                    let sum = reduce::Sum;
                    let found = [
                        x.zip_map_reduce_axis(&factor, sum, axis, |x, factor| x * factor)?,
                        factor.zip_map_reduce_axis(&x, sum, axis, |factor, x| x * factor)?,
                    ];
                    for (form, found) in found.iter().enumerate() {
                        assert!(
                            found.to_vec()? == expected,
                            "{form} {shape:?} {axis} {:?} {:?}",
                            factor.shape(),
                            x.strides()
                        );
                    }
                    Ok(())
                })?;
            }
        }
    }
    Ok(())
}

#[test]
fn sums_with_a_factor_have_the_bits_of_sums_of_the_products() -> Result<()> {
    let near_one = |bits| 1.0 + f64::from(bits as i32) / 2e11;
    check_broadcast_products::<f32>(near_one)?;
    check_broadcast_products::<f64>(near_one)?;
    check_broadcast_products::<u8>(|bits| f64::from(bits % 256))?;
    // Products that are not rounded when they are stored.
    check_broadcast_products::<f16>(|bits| f64::from(bits % 9) - 4.0)
}

fn check_sums_of_halves<T: Float>() -> Result<()> {
    for shape in shapes() {
        let x = filled::<T>(&shape, |bits| f64::from(bits as i32) / 2e9)?;
        let singles = x.map(|x| x.cast::<f32>())?;
        for axis in axes(&shape) {
            let sums = reduced!(singles, reduce::Sum, axis, |x| x);
            let squares = reduced!(singles, reduce::Sum, axis, |x| x * x);
            let expected = [sums, squares]
                .map(|sums| Vec::from_iter(sums.into_iter().map(|sum| T::lit(sum.into()))));
            for_each_layout(&x, |x| {
                let found = [
                    reduced!(x, reduce::Sum, axis, |x| x),
                    reduced!(x, reduce::Sum, axis, |x| x * x),
                ];
                assert!(found == expected, "{shape:?} {axis:?} {:?}", x.strides());
                Ok(())
            })?;
        }
    }
    Ok(())
}

#[test]
fn halves_are_summed_as_f32_and_rounded_once() -> Result<()> {
    check_sums_of_halves::<f16>()?;
    check_sums_of_halves::<bf16>()
}

#[test]
fn a_broadcast_view_is_reduced_as_its_copy_is() -> Result<()> {
    for shape in shapes().filter(|shape| shape.len() == 2) {
        for part in [[shape[0], 1], [1, shape[1]], [1, 1]] {
            let part = filled::<f32>(&part, |bits| f64::from(bits as i32) / 2e9)?;
            let view = part.view().broadcast(&shape)?;
            let copy = view.to_contiguous()?;
            for axis in axes(&shape) {
                let sums = |x: &devbuf::BufferRef<f32, Cpu>| -> Result<_> {
                    Ok([
                        reduced!(x, reduce::Sum, axis, |x| x),
                        reduced!(x, reduce::Sum, axis, |x| x.exp()),
                        x.dot_axis(x, axis.unwrap_or(0))?.to_vec()?,
                    ])
                };
                assert!(sums(&view)? == sums(&copy)?, "{shape:?} {axis:?}");
            }
        }
    }
    Ok(())
}

/// The values straddle the one at which signed and unsigned orders differ.
fn check_integer_folds<T: Number + Ord>(add: fn(T, T) -> T) -> Result<()> {
    let top = 2f64.powi(8 * size_of::<T>() as i32 - 1);
    let middle = if T::lit(-1.0) < T::zero() { 0.0 } else { top };
    for shape in shapes() {
        let x = filled::<T>(&shape, |bits| middle + top * f64::from(bits as i8) / 128.0)?;
        for axis in axes(&shape) {
            let expected = groups(&x.to_vec()?, &shape, axis).into_iter().map(|group| {
                let (least, most) = (*group.iter().min().unwrap(), *group.iter().max().unwrap());
                let first = group.iter().position(|&x| x == least).unwrap() as i64;
                (group.into_iter().reduce(add).unwrap(), least, most, first)
            });
            let found = (
                reduced!(x, reduce::Sum, axis, |x| x),
                reduced!(x, reduce::Min, axis, |x| x),
                reduced!(x, reduce::Max, axis, |x| x),
                reduced!(x, reduce::ArgMin, axis, |x| x),
            );
            assert!(found == expected.collect(), "{shape:?} {axis:?}");
        }
    }
    Ok(())
}

#[test]
fn integers_of_every_type_are_folded_along_every_axis() -> Result<()> {
    macro_rules! check {
        ($($ty:ty)*) => { $(check_integer_folds(<$ty>::wrapping_add)?;)* };
    }
    check!(u8 i8 u16 i16 u32 i32 u64 i64);
    Ok(())
}

#[test]
fn a_nan_is_the_extreme_of_its_own_row_alone() -> Result<()> {
    for len in [5, 12, 70, 255, 300, 2500] {
        let nan_at = |row: usize| row.is_multiple_of(3).then_some((row * 37) % len);
        let value = |i: usize| match (nan_at(i / len), i % len) {
            (Some(first), at) if at == first || at == len - 1 => f32::NAN,
            (_, at) => f32::from(at == (i / len) % len),
        };
        let x = shaped(
            &Cpu::new(),
            &Vec::from_iter((0..41 * len).map(value)),
            &[41, len],
        )?;
        for_each_layout(&x, |x| {
            let (greatest, first) = (x.max_axis(1)?.to_vec()?, x.argmax_axis(1)?.to_vec()?);
            for row in 0..41 {
                assert_eq!(greatest[row].is_nan(), nan_at(row).is_some(), "{len}");
                assert_eq!(
                    first[row] as usize,
                    nan_at(row).unwrap_or(row % len),
                    "{len}"
                );
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn distances_to_a_few_centres_are_those_to_each_alone() -> Result<()> {
    for len in [3, 16, 40, 300] {
        let value = |bits: u32| f64::from(bits % 1000) / 7.0;
        let (points, centres) = (
            filled::<f32>(&[90, 1, len], value)?,
            filled::<f32>(&[5, len], |bits| value(bits >> 8))?,
        );
        let distances = |centres: &View<'_, f32, Cpu>| {
            points
                .zip_map_reduce_axis(centres, reduce::Sum, 2, |a, b| (a - b) * (a - b))?
                .to_vec()
        };
        let all = distances(&centres.view())?;
        for centre in 0..5 {
            let alone = distances(&centres.view().slice(0, centre..=centre)?)?;
            assert!(all[centre..].iter().step_by(5).eq(&alone), "{len}");
        }
    }
    Ok(())
}

#[test]
fn two_inputs_in_different_layouts_give_the_bits_of_row_major_ones() -> Result<()> {
    let shapes: [&[usize]; 4] = [&[18, 33, 20], &[350, 22, 3], &[130, 2, 2, 8], &[3, 17, 260]];
    for shape in shapes {
        let x = filled::<f32>(shape, |bits| f64::from(bits as i32))?;
        let y = filled::<f32>(shape, |bits| f64::from(bits % 1000) / 7.0)?;
        let along_each_axis = |x: &BufferRef<f32, Cpu>, y: &BufferRef<f32, Cpu>| {
            let along = |axis| {
                let nearest = x.zip_map_reduce_axis(y, reduce::ArgMin, axis, |x, y| x - y)?;
                Ok((x.dot_axis(y, axis)?.to_vec()?, nearest.to_vec()?))
            };
            (0..shape.len()).map(along).collect::<Result<Vec<_>>>()
        };
        let expected = along_each_axis(&x, &y)?;
        for_each_layout(&x, |x| {
            for_each_layout(&y, |y| {
                let strides = [x.strides(), y.strides()];
                assert!(
                    along_each_axis(&x, &y)? == expected,
                    "{shape:?} {strides:?}"
                );
                Ok(())
            })
        })?;
    }
    Ok(())
}

#[test]
fn threads_share_results_that_lie_across_the_output_and_a_few_long_rows() -> Result<()> {
    for shape in [&[5, 2500, 70][..], &[110_000, 30]] {
        let x = filled::<u8>(shape, |bits| f64::from(bits % 256))?;
        let sum = |group: Vec<u8>| group.into_iter().fold(0, u8::wrapping_add);
        let expected = Vec::from_iter(groups(&x.to_vec()?, shape, Some(0)).into_iter().map(sum));
        let mut order = Vec::from_iter(0..shape.len());
        order[shape.len() - 2..].reverse();
        let stored = x.view().permute(&order)?.to_contiguous()?;
        for threads in [1, 2, 7] {
            let cpu = Cpu::new().with_threads(threads);
            let stored = shaped(&cpu, &stored.to_vec()?, stored.shape())?;
            let found = stored.view().permute(&order)?.sum_axis(0)?.to_vec()?;
            assert!(found == expected, "{shape:?} on {threads} threads");
        }
    }
    Ok(())
}
