//! The CPU's tiles and sweeps, at sizes on both sides of each of their thresholds.

use devbuf::prelude::*;

use crate::cases::{noise, shaped};

/// The same values in several layouts: every order of the axes, padded, stepped and reversed.
fn for_each_layout<T: Number>(
    x: &Buffer<T, Cpu>,
    mut check: impl FnMut(ViewMut<'_, T, Cpu>) -> Result<()>,
) -> Result<()> {
    let (rank, last) = (x.rank(), x.rank() - 1);
    let rotations = (0..rank).map(|by| (0..rank).map(|axis| (axis + by) % rank).collect());
    let mut orders: Vec<Vec<usize>> = rotations.collect();
    orders.extend((rank > 2).then(|| (0..rank).rev().collect()));
    let cases = orders.iter().map(|order| (order, 1, 0));
    for (turn, (order, step, padding)) in cases
        .chain([
            (&orders[0], 1, 3),
            (&orders[0], 2, 0),
            (&orders[last], 1, 1),
        ])
        .enumerate()
    {
        let cpu = [
            Cpu::new(),
            Cpu::new().with_threads(1),
            Cpu::new().portable(),
        ][turn % 3];
        let mut shape: Vec<usize> = order.iter().map(|&axis| x.shape()[axis]).collect();
        let len = shape[last] * step;
        shape[last] = len + padding;
        let mut parent = Buffer::full(&cpu, &shape, T::lit(99.0))?;
        let mut view = parent.view_mut().slice(last, ..len)?.step_by(last, step)?;
        if padding == 1 {
            view = view.reverse(0)?;
        }
        let back: Vec<usize> = (0..rank)
            .map(|axis| order.iter().position(|&at| at == axis).unwrap())
            .collect();
        let mut view = view.permute(&back)?;
        view.copy_from(x)?;
        check(view)?;
    }
    Ok(())
}

fn filled<T: Number>(shape: &[usize], value: impl Fn(u32) -> f64) -> Result<Buffer<T, Cpu>> {
    let values: Vec<T> = (0..shape.iter().product())
        .map(|i| T::lit(value(noise(i))))
        .collect();
    shaped(&Cpu::new(), &values, shape)
}

fn shapes() -> impl Iterator<Item = Vec<usize>> {
    let short = [
        1, 2, 3, 4, 5, 7, 8, 11, 12, 16, 17, 31, 32, 33, 47, 48, 63, 64, 70,
    ]
    .map(|len| [vec![150, len], vec![len, 41]]);
    let others: [&[usize]; 26] = [
        &[1, 1],
        &[3, 3],
        &[4, 40],
        &[2, 1, 5, 3],
        &[16, 16],
        &[1, 256],
        &[257],
        &[1024],
        &[1281],
        &[70_001],
        &[127, 129],
        &[255, 256],
        &[2053, 3],
        &[2100, 13],
        &[7, 9000],
        &[2, 2075],
        &[1290, 66],
        &[16_385, 5],
        &[300, 520],
        &[40, 1, 30],
        &[9, 37, 35],
        &[130, 6, 3],
        &[60, 4, 4],
        &[7, 9, 70],
        &[3, 400, 3],
        &[2, 3, 26, 27],
    ];
    short.into_iter().flatten().chain(others.map(<[_]>::to_vec))
}

/// The values behind each result, along `axis` or over everything.
fn groups<T: Copy>(values: &[T], shape: &[usize], axis: Option<usize>) -> Vec<Vec<T>> {
    let (len, step) = axis.map_or((values.len(), 1), |axis| {
        (shape[axis], shape[axis + 1..].iter().product())
    });
    let group = |i: usize| {
        (0..len)
            .map(|k| values[(i / step * len + k) * step + i % step])
            .collect()
    };
    (0..values.len() / len).map(group).collect()
}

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

fn check_broadcast_products<T: Float>(value: fn(u32) -> f64) -> Result<()> {
    for shape in shapes().filter(|shape| shape.len() > 1) {
        let last = shape.len() - 1;
        let x = filled::<T>(&shape, value)?;
        let column = [&shape[..last], &[1]].concat();
        for factor in [&shape[last..], &column, &[1]] {
            let factor = filled::<T>(factor, value)?;
            let products = x.zip_map(&factor, |x, factor| x * factor)?;
            for axis in [0, last] {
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
fn sums_with_a_repeated_factor_have_the_bits_of_sums_of_the_products() -> Result<()> {
    let near_one = |bits| 1.0 + f64::from(bits as i32) / 2e11;
    check_broadcast_products::<f32>(near_one)?;
    check_broadcast_products::<f64>(near_one)?;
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

fn check_maps<T: Number>() -> Result<()> {
    for shape in shapes() {
        let (x, last) = (
            filled::<T>(&shape, |bits| f64::from(bits % 50))?,
            shape.len() - 1,
        );
        let row = filled::<T>(&shape[last..], |bits| f64::from(bits % 30))?;
        let column = filled::<T>(&[&shape[..last], &[1]].concat(), |bits| {
            f64::from(bits % 20)
        })?;
        let (values, rows, columns) = (x.to_vec()?, row.to_vec()?, column.to_vec()?);
        let expected = values.iter().enumerate().map(|(i, &x)| {
            x + rows[i % shape[last]] + columns[i / shape[last]] + T::lit((i % 7) as f64)
        });
        let expected: Vec<T> = expected.collect();
        macro_rules! total {
            () => {
                |x, row, column| x + row + column + (element_index() % 7).cast::<T>()
            };
        }
        for_each_layout(&x, |mut view| {
            let label = format!("{shape:?} {:?}", view.strides());
            assert!(
                view.zip_map3(&row, &column, total!())?.to_vec()? == expected,
                "from {label}"
            );
            view.zip_map3_in_place(&row, &column, total!())?;
            assert!(view.to_vec()? == expected, "over {label}");
            x.map_into(&mut view, |x| x)?;
            assert!(view.to_vec()? == values, "into {label}");
            let both = view.zip_map(&view, |a, b| a + a - b)?;
            assert!(both.to_vec()? == values, "from two of {label}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn pixels_are_right_when_mirrored_thinned_or_in_reverse() -> Result<()> {
    for (channels, width) in [(3, 1), (3, 70), (4, 70), (3, 1500), (4, 1501)] {
        let image = filled::<u8>(&[5, width, channels], |bits| f64::from(bits % 256))?;
        let (bytes, colours) = (image.to_vec()?, || image.view().slice(2, ..3));
        let cases: [(_, &dyn Fn(usize, usize) -> usize); 4] = [
            (colours()?, &|x, colour| x * channels + colour),
            (colours()?.reverse(2)?, &|x, colour| {
                x * channels + 2 - colour
            }),
            (colours()?.reverse(1)?, &|x, colour| {
                (width - 1 - x) * channels + colour
            }),
            (colours()?.step_by(1, 2)?, &|x, colour| {
                2 * x * channels + colour
            }),
        ];
        for (view, place) in cases {
            let row = view.shape()[1] * 3;
            let byte = |i: usize| bytes[i / row * width * channels + place(i % row / 3, i % 3)];
            let expected = Vec::from_iter((0..5 * row).map(byte));
            assert!(
                view.map(|x| x)?.to_vec()? == expected,
                "{:?}",
                view.strides()
            );
            assert!(
                view.to_contiguous()?.to_vec()? == expected,
                "{:?}",
                view.strides()
            );
        }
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
fn maps_of_bytes_are_right_in_every_layout() -> Result<()> {
    check_maps::<u8>()
}

#[test]
fn maps_of_halves_are_right_in_every_layout() -> Result<()> {
    check_maps::<bf16>()
}

#[test]
fn maps_of_f32_are_right_in_every_layout() -> Result<()> {
    check_maps::<f32>()
}

#[test]
fn every_half_is_widened_and_its_neighbours_narrowed_as_the_half_crate_does() -> Result<()> {
    macro_rules! check {
        ($half:ty, $cpu:expr) => {
            let halves: Vec<_> = (0..=u16::MAX).map(<$half>::from_bits).collect();
            let singles = Buffer::from_slice($cpu, &halves)?.cast::<f32>()?.to_vec()?;
            let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            assert!(
                halves
                    .iter()
                    .zip(&singles)
                    .all(|(half, &single)| same(half.to_f32(), single))
            );

            let near = |single: &f32| {
                [0, 1, 0xfff, 0x1000, 0x1001, 0x7fff, 0x8000, 0x8001]
                    .map(|low| f32::from_bits(single.to_bits() | low))
            };
            let singles: Vec<_> = singles.iter().flat_map(near).collect();
            let mut found = Buffer::<$half, _>::zeros($cpu, &[singles.len()])?;
            Buffer::from_slice($cpu, &singles)?.map_into(&mut found, |x| x.cast())?;
            let found = found.to_vec()?;
            assert!(
                singles
                    .iter()
                    .zip(found)
                    .all(|(&single, half)| same(<$half>::from_f32(single).to_f32(), half.to_f32()))
            );
        };
    }
    for cpu in &[Cpu::new(), Cpu::new().portable()] {
        check!(f16, cpu);
        check!(bf16, cpu);
    }
    Ok(())
}

fn check_updates<T: Number>() -> Result<()> {
    for len in (1..70).chain([127, 129, 255, 256, 300, 511, 513, 640, 1000]) {
        let before = filled::<T>(&[3, len + 70], |bits| f64::from(bits % 50))?;
        for start in [0, 1, 7, 16, 33, 63] {
            let (mut x, columns) = (before.to_contiguous()?, start..start + len);
            let mut view = x.view_mut().slice(1, columns.clone())?;
            view.map_in_place(|x| x + T::one())?;
            let expected = before
                .to_vec()?
                .into_iter()
                .enumerate()
                .map(|(i, x)| x + T::lit(f64::from(columns.contains(&(i % (len + 70))))));
            assert!(x.to_vec()?.into_iter().eq(expected), "{columns:?}");
        }
    }
    Ok(())
}

#[test]
fn an_element_is_updated_once_wherever_its_row_starts_and_ends() -> Result<()> {
    check_updates::<u8>()?;
    check_updates::<f16>()?;
    check_updates::<f32>()?;
    check_updates::<f64>()
}
