//! Checks the parts of the device IR that only `#[kernel]` functions use.

use super::report::run;
use crate::buffer::Buffer;
use crate::compute::Compute;
use crate::error::Result;
use crate::kernel::{Array, Atomic, Row, RowMut, across, kernel, position};

/// Checks that kernels run: their loops and jumps, indexing, atomics, rows and failures.
///
/// # Panics
/// At the first wrong result or unexpected error.
pub fn kernels<D: Compute>(device: &D) {
    run!(device; loops_and_jumps, strided_arrays, atomics, rows, indices_out_of_range);
}

fn loops_and_jumps<D: Compute>(device: &D) -> Result<()> {
    #[kernel(crate = crate)]
    fn least_factor(number: &mut u32) {
        let mut factor = 1;
        'search: loop {
            for _ in 0..3 {
                factor += 1;
                if factor > *number {
                    return;
                } else if *number % factor != 0 {
                    continue;
                }
                break 'search;
            }
        }
        *number = factor;
    }

    let mut numbers = Buffer::from_slice(device, &Vec::from_iter(0..300))?;
    least_factor(&mut numbers)?;
    let expected = (0..300u32).map(|n| (2..=n).find(|factor| n % factor == 0).unwrap_or(n));
    assert_eq!(numbers.to_vec()?, Vec::from_iter(expected), "least factors");
    Ok(())
}

fn strided_arrays<D: Compute>(device: &D) -> Result<()> {
    #[kernel(crate = crate)]
    fn shift(y: &mut i16, x: Array<i16, 2>, by: usize) {
        *y = x.get([position(0), position(1) - by]).unwrap_or(-1);
    }

    let x = Buffer::from_slice(device, &[0, 1, 2, 3, 4, 5])?.into_shape(&[3, 2])?;
    let mut y = Buffer::zeros(device, &[2, 3])?;
    shift(
        &mut y.view_mut().reverse(0)?,
        &x.view().transpose().reverse(1)?,
        1,
    )?;
    assert_eq!(y.to_vec()?, [-1, 5, 3, -1, 4, 2], "a shifted array");
    Ok(())
}

fn atomics<D: Compute>(device: &D) -> Result<()> {
    #[kernel(crate = crate)]
    fn tally(sums: &[Atomic<f32>], least: &[Atomic<i32>], seen: &[Atomic<u32>], x: i32) {
        sums[x as usize % 2].add(x as f32);
        least[0].min(x);
        seen[0].or(1 << (x & 15));
    }

    let mut sums = Buffer::full(device, &[2], 0.5)?;
    let (mut least, mut seen) = (Buffer::zeros(device, &[1])?, Buffer::zeros(device, &[1])?);
    tally(
        &mut sums,
        &mut least,
        &mut seen,
        &Buffer::from_slice(device, &Vec::from_iter(-2..1000))?,
    )?;
    let found = (sums.to_vec()?, least.to_vec()?, seen.to_vec()?);
    assert_eq!(
        found,
        (vec![249_498.5, 249_999.5], vec![-2], vec![0xffff]),
        "atomics"
    );
    Ok(())
}

#[kernel(crate = crate)]
fn spread(out: RowMut<i32>, x: Row<i32>) {
    let range = across(x.len()).max(|j| x[j]) - across(x.len()).min(|j| x[j]);
    out.fill(|j| x[j] + range);
    out[0] = across(out.len()).sum(|j| out[j]);
}

fn rows<D: Compute>(device: &D) -> Result<()> {
    for len in [1, 3, 33, 1000] {
        let values = Vec::from_iter(0..5 * len);
        let x = Buffer::from_slice(device, &values)?.into_shape(&[5, len as usize])?;
        let mut out = Buffer::zeros(device, x.shape())?;
        spread(&mut out, &x)?;
        let mut expected = Vec::from_iter(values.iter().map(|value| value + len - 1));
        expected
            .chunks_mut(len as usize)
            .for_each(|row| row[0] = row.iter().sum());
        assert_eq!(out.to_vec()?, expected, "rows of {len}");
    }
    Ok(())
}

fn indices_out_of_range<D: Compute>(device: &D) -> Result<()> {
    let (mut out, x) = (
        Buffer::zeros(device, &[2, 71])?,
        Buffer::zeros(device, &[70])?,
    );
    let error = spread(&mut out, &x).expect_err("a row is too short");
    assert!(error.to_string().contains("`x` is 70"), "{error}");
    device.synchronize()
}
