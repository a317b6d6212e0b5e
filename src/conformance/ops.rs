//! Checks `ops` against plain loops, with strided operands and outputs.

use std::fmt::Debug;

use super::layouts::{Cut, Dice};
use super::report::run;
use crate::ops::{self, Random, Side};
use crate::prelude::*;

/// Short rows, long rows, and long columns: a GPU takes each its own way.
const CASES: [([usize; 2], usize); 3] = [([5, 37], 1), ([2, 4200], 1), ([300, 3], 0)];

/// Checks that every family of [`ops`](mod@crate::ops) works, in `i32` and `f32`.
///
/// # Panics
/// At the first wrong result or unexpected error.
pub fn ops<D: Compute>(device: &D) {
    run!(device; products, indexing, masks_and_bins, scans, order, statistics, making, random);
}

/// Gives a view, with random strides, that holds `values`.
fn with_view<T: Element, D: Compute, R>(
    device: &D,
    shape: &[usize],
    values: &[T],
    work: impl FnOnce(ViewMut<'_, T, D>) -> Result<R>,
) -> Result<R> {
    let cut = Cut::random(&mut Dice((values.len() * size_of::<R>()) as u64), shape);
    let mut parent = Buffer::zeros(device, &cut.parent)?;
    let mut view = cut.apply(&mut parent)?;
    view.write_from(values)?;
    work(view)
}

/// What `write` leaves in a strided output.
fn written<T: Element, D: Compute>(
    device: &D,
    shape: &[usize],
    write: impl FnOnce(&mut ViewMut<'_, T, D>) -> Result<()>,
) -> Result<Vec<T>> {
    with_view(
        device,
        shape,
        &vec![T::zeroed(); shape.iter().product()],
        |mut out| {
            write(&mut out)?;
            out.to_vec()
        },
    )
}

/// From -100 to 100, so with many ties.
fn numbers(len: usize) -> Vec<i32> {
    let mut dice = Dice(len as u64);
    Vec::from_iter((0..len).map(|_| dice.below(201) as i32 - 100))
}

/// A row-major matrix in which `f` has replaced each run along `axis`.
fn along<T: Copy>(
    x: &[i32],
    [rows, columns]: [usize; 2],
    axis: usize,
    f: impl Fn(&[i32]) -> Vec<T>,
) -> Vec<T> {
    if axis == 1 {
        return x.chunks(columns).flat_map(f).collect();
    }
    let column = |j| f(&Vec::from_iter((0..rows).map(|i| x[i * columns + j])));
    let done = Vec::from_iter((0..columns).map(column));
    Vec::from_iter((0..done[0].len() * columns).map(|at| done[at % columns][at / columns]))
}

/// Long lists would bury the difference.
#[track_caller]
fn assert_same<T: PartialEq + Debug>(found: Vec<T>, expected: Vec<T>, what: &str) {
    assert_eq!(found.len(), expected.len(), "the length of {what}");
    for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
        assert_eq!(found, expected, "element {at} of {what}");
    }
}

fn products<D: Compute>(device: &D) -> Result<()> {
    for [m, k, n] in [[1, 9, 5], [35, 21, 18]] {
        let [a, b] =
            [m * k, k * n].map(|len| Vec::from_iter(numbers(len).iter().map(|&x| x as f32)));
        let dot = |at: usize| {
            (0..k)
                .map(|p| a[at / n * k + p] * b[p * n + at % n])
                .sum::<f32>()
        };
        let right = Buffer::from_slice(device, &b)?.into_shape(&[k, n])?;
        let found = with_view(device, &[m, k], &a, |left| {
            written(device, &[m, n], |out| ops::matmul_into(&left, &right, out))
        })?;
        assert_same(found, (0..m * n).map(dot).collect(), "a product");
    }
    Ok(())
}

fn indexing<D: Compute>(device: &D) -> Result<()> {
    let (values, chosen) = (numbers(6 * 10), [4, 0, 4, 5, 4, 1]);
    let indices = Buffer::from_slice(device, &chosen.map(|index| index as i32))?;
    let rows = |x: &[i32]| chosen.map(|index| x[index]).to_vec();
    let dense = Buffer::from_slice(device, &values)?.into_shape(&[6, 10])?;
    assert_same(
        ops::take(&dense, &indices, 0)?.to_vec()?,
        along(&values, [6, 10], 0, rows),
        "rows",
    );
    with_view(device, &[6, 10], &values, |mut x| {
        let columns = written(device, &[6, 6], |out| ops::take_into(&x, &indices, 1, out))?;
        assert_same(columns, along(&values, [6, 10], 1, rows), "columns");
        assert!(
            ops::take(&x.view().slice(0, ..5)?, &indices, 0).is_err(),
            "an index is past the end"
        );

        let padded = written(device, &[6], |out| {
            ops::take_or_into(&indices.view().slice(0, ..5)?, &indices, 0, 9, out)
        })?;
        assert_same(padded, vec![4, 4, 4, 9, 4, 0], "elements or a default");

        let mut expected = values.clone();
        let places = || (0..60).map(|at| (chosen[at / 10] * 10 + at % 10, values[at]));
        ops::scatter_add(&mut x, &indices, &dense, 0)?;
        places().for_each(|(at, value)| expected[at] += value);
        assert_same(x.to_vec()?, expected.clone(), "scattered sums");
        ops::scatter(&mut x, &indices, &dense, 0)?;
        places().for_each(|(at, value)| expected[at] = value);
        assert_same(x.to_vec()?, expected, "scattered rows");
        Ok(())
    })
}

fn masks_and_bins<D: Compute>(device: &D) -> Result<()> {
    let values = numbers(7 * 43);
    with_view(device, &[7, 43], &values, |x| {
        let positive = Vec::from_iter(values.iter().copied().filter(|&x| x > 0));
        let kept = ops::extract(&x, &x.map(|x| x.gt(0))?)?;
        assert_same(kept.to_vec()?, positive.clone(), "the positive ones");
        let counts = (0..120).map(|bin| positive.iter().filter(|&&x| x == bin).count() as i64);
        assert_same(
            ops::bincount(&kept, 120)?.to_vec()?,
            counts.collect(),
            "counts",
        );
        let edges = Buffer::from_slice(device, &[-50, 0, 0, 7])?;
        let bins = written(device, &[7, 43], |out| {
            ops::searchsorted_into(&edges, &x, Side::Right, out)
        })?;
        let bin = |&x: &i32| [-50, 0, 0, 7].partition_point(|&edge| edge <= x) as i64;
        assert_same(bins, values.iter().map(bin).collect(), "bins");
        Ok(())
    })
}

fn scans<D: Compute>(device: &D) -> Result<()> {
    let running = |x: &[i32], step: fn(i32, i32) -> i32| {
        let mut totals = x.to_vec();
        (1..x.len()).for_each(|at| totals[at] = step(totals[at - 1], x[at]));
        totals
    };
    for (shape, axis) in CASES {
        let values = numbers(shape[0] * shape[1]);
        let expected = |step| along(&values, shape, axis, |x| running(x, step));
        with_view(device, &shape, &values, |x| {
            assert_same(
                ops::cumulative_sum(&x, axis)?.to_vec()?,
                expected(|a, b| a + b),
                "sums",
            );
            let found = written(device, &shape, |out| {
                ops::cumulative_max_into(&x, axis, out)
            })?;
            assert_same(found, expected(i32::max), "maxima");
            let found = ops::segmented_sum(&x, &x.map(|x| x.eq(9))?, axis)?.to_vec()?;
            assert_same(
                found,
                expected(|a, b| if b == 9 { b } else { a + b }),
                "segmented sums",
            );
            Ok(())
        })?;
    }
    Ok(())
}

fn order<D: Compute>(device: &D) -> Result<()> {
    let ranked = |x: &[i32], sign: i32| {
        let mut order = Vec::from_iter(0..x.len() as i64);
        order.sort_by_key(|&at| sign * x[at as usize]);
        order
    };
    for (shape, axis) in CASES {
        let values = numbers(shape[0] * shape[1]);
        // Narrow keys take few passes.
        let narrow = Vec::from_iter(values.iter().map(|&x| x as i8));
        with_view(device, &shape, &narrow, |x| {
            let found = written(device, &shape, |out| ops::sort_into(&x, axis, out))?;
            let sorted = |x: &[i32]| {
                ranked(x, 1)
                    .iter()
                    .map(|&at| x[at as usize] as i8)
                    .collect()
            };
            assert_same(found, along(&values, shape, axis, sorted), "sorted values");
            let found = written(device, &shape, |out| ops::argsort_into(&x, axis, out))?;
            assert_same(
                found,
                along(&values, shape, axis, |x| ranked(x, 1)),
                "an order",
            );
            let best = along(&values, shape, axis, |x| ranked(x, -1)[..3].to_vec());
            assert_same(ops::top_k(&x, 3, axis)?.1.to_vec()?, best, "the top three");
            Ok(())
        })?;
    }
    Ok(())
}

fn statistics<D: Compute>(device: &D) -> Result<()> {
    let values = [0.0, 2.0, 1.0, 1.0, 0.0, 2.0, 7.0, 7.0].map(|x: f32| x + 1e6);
    with_view(device, &[2, 2, 2], &values, |x| {
        let is_close = |found: Buffer<f32, D>, expected: &[f32]| {
            let expected = Buffer::from_slice(device, expected)?.into_shape(found.shape())?;
            ops::allclose(&found, &expected, 1e-6, 1e-6)
        };
        assert!(
            is_close(ops::mean(&x, &[0, 2])?, &[1e6 + 1.0, 1e6 + 4.0])?,
            "means"
        );
        assert!(
            is_close(ops::var(&x, &[2, 0], 0)?, &[1.0, 9.0])?,
            "variances"
        );
        let (low, high) = (1.0 / (1.0 + 2f32.exp()), 1.0 / (1.0 + (-2f32).exp()));
        assert!(
            is_close(ops::softmax(&x, 2)?, &[low, high, 0.5, 0.5].repeat(2))?,
            "a softmax"
        );
        assert!(
            !is_close(ops::sum(&x, &[0, 1, 2])?, &[8e6])?,
            "20 more is not close"
        );
        Ok(())
    })
}

fn making<D: Compute>(device: &D) -> Result<()> {
    let grid = ops::from_fn(device, [2, 2], |(i, j)| (i * 10 + j).cast::<i32>())?;
    let steps = ops::arange(device, 7, 3, -2)?.into_shape(&[1, 2])?;
    let joined = ops::concat(&[grid, steps, ops::eye(device, 1, 2)?], 0)?;
    let padded = written(device, &[4, 3], |out| {
        ops::pad_into(&joined, &[(0, 0), (1, 0)], -1, out)
    })?;
    assert_same(
        padded,
        vec![-1, 0, 1, -1, 10, 11, -1, 7, 5, -1, 1, 0],
        "joined rows",
    );
    Ok(())
}

fn random<D: Compute>(device: &D) -> Result<()> {
    fn draw<D: Compute>(device: &D) -> Result<(Vec<f32>, Vec<i64>, Vec<f32>)> {
        let mut random = Random::new(5);
        let uniform = written(device, &[7, 9], |out| random.uniform_into(out))?;
        let mut integers = random.integers(device, -3..1000, &[33])?.to_vec()?;
        integers.extend(random.integers(device, -5..=i64::MAX, &[9])?.to_vec()?);
        integers.extend(random.permutation(device, 100)?.to_vec()?);
        Ok((uniform, integers, random.normal(device, &[50])?.to_vec()?))
    }

    let (found, expected) = (draw(device)?, draw(&Cpu::new())?);
    assert_same(found.0, expected.0, "uniforms");
    assert_same(found.1, expected.1, "integers");
    let is_close = |(found, expected): (&f32, f32)| (found - expected).abs() < 1e-4;
    assert!(found.2.iter().zip(expected.2).all(is_close), "normals");
    Ok(())
}
