//! Arguments that do not fit, and instances that fail.

use devbuf::kernel::{Array, Atomic, Row, RowMut, across, kernel, position};
use devbuf::prelude::*;

use crate::cases::scaled;

#[track_caller]
pub fn assert_says(result: Result<()>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

pub fn mismatches_name_the_parameter_and_write_nothing(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn everything(y: &mut i32, out: RowMut<i32>, x: i32, row: Row<i32>, table: Array<i32, 2>) {
        *y = x + row[0] + table[[0, 0]];
        out.fill(|_| 1);
    }

    let good: [&[usize]; 5] = [&[2, 3], &[2, 3, 4], &[3], &[2, 1, 5], &[1, 1]];
    let bad: [(usize, &[usize], &str); 7] = [
        (1, &[3, 4], "`out` has shape [3, 4]"),
        (1, &[], "`out` has shape []"),
        (2, &[2], "`x` has shape [2]"),
        (2, &[5, 2, 3], "`x` has shape [5, 2, 3]"),
        (3, &[4, 5], "`row` has shape [4, 5]"),
        (3, &[], "`row` has shape []"),
        (4, &[1], "`table` has shape [1]"),
    ];
    for (slot, shape, cause) in bad {
        let mut shapes = good;
        shapes[slot] = shape;
        let [mut y, mut out, x, row, table] =
            shapes.map(|shape| Buffer::full(device, shape, 7).unwrap());
        assert_says(
            everything(&mut y, &mut out, &x, &row, &table),
            &["`everything`", cause],
        );
        assert!(
            [y.to_vec()?, out.to_vec()?]
                .concat()
                .iter()
                .all(|&value| value == 7)
        );
    }
    Ok(())
}

#[test]
#[cfg(feature = "cuda")]
fn buffers_from_two_contexts_are_refused() -> Result<()> {
    let Some(first) = crate::or_skip(Cuda::new(0)) else {
        return Ok(());
    };
    let Ok(second) = Cuda::new(1) else {
        crate::common::skip_on_hardware("it needs two GPUs");
        return Ok(());
    };
    let (mut counts, values) = (
        Buffer::zeros(&first, &[256])?,
        Buffer::zeros(&second, &[4])?,
    );
    assert_says(
        crate::gallery::histogram(&mut counts, &values),
        &["`value` is in another context"],
    );
    assert_eq!(counts.to_vec()?, [0; 256]);
    Ok(())
}

pub fn an_index_out_of_range_names_its_cause<D: Compute>(device: &D) -> Result<()> {
    #[kernel]
    fn gather<I: Integer>(y: &mut f32, index: I, table: Array<f32, 2>) {
        *y = table[[1, index.cast::<usize>()]];
    }

    #[kernel]
    fn scatter(counts: &[Atomic<u32>], out: RowMut<u8>, index: u64) {
        counts[(index >> 8) as usize].add(1);
        out[index as u8 as usize] = 1;
    }

    fn check<I: Integer, D: Compute>(device: &D, bad: I, shown: &str) -> Result<()> {
        let mut indices = vec![I::one(); scaled::<D>(300_000, 300)];
        let (table, mut y) = (
            Buffer::full(device, &[2, 9], 0.5)?,
            Buffer::zeros(device, &[indices.len()])?,
        );
        let late = indices.len() * 3 / 4;
        indices[late] = bad;
        let result = gather(&mut y, &Buffer::from_slice(device, &indices)?, &table);
        assert_says(
            result,
            &["`gather`", "`table` on axis 1", shown, "its length, 9"],
        );
        gather(&mut y, I::one(), &table)?;
        assert!(y.to_vec()?.iter().all(|&value| value == 0.5));
        Ok(())
    }
    check(device, 9u8, "is 9")?;
    check(device, -1i8, "(-1 as a signed number)")?;
    check(device, (1u64 << 32) + 1, "is 4294967297")?;
    check(device, i64::MIN, "is 9223372036854775808")?;

    // The elements around the views show that nothing else is touched.
    let (mut counts, mut out) = (Buffer::zeros(device, &[3])?, Buffer::zeros(device, &[3])?);
    for (index, cause) in [(2 << 8, "`counts` is 2"), (2, "`out` is 2")] {
        let (mut counts, mut out) = (
            counts.view_mut().slice(0, ..2)?,
            out.view_mut().slice(0, ..2)?,
        );
        assert_says(
            scatter(&mut counts, &mut out, index),
            &[cause, "its length, 2"],
        );
    }
    assert_eq!((counts.to_vec()?[2], out.to_vec()?[2]), (0, 0));
    Ok(())
}

pub fn a_failure_ends_endless_loops(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn search(found: &mut u64, x: &[i32]) {
        let mut at = 0;
        while x[at] != 5 {
            at += 1;
        }
        loop {
            for _ in 0..u64::MAX {
                *found += across(usize::MAX).sum(|j| j as u64);
            }
        }
    }

    let result = search(
        &mut Buffer::zeros(device, &[3])?,
        &Buffer::zeros(device, &[4])?,
    );
    assert_says(result, &["`x` is 4"]);
    Ok(())
}

pub fn a_failure_in_one_lane_fails_the_launch(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn follow(out: RowMut<u32>, links: Row<u32>) {
        while across(links.len()).sum(|j| links[links[j] as usize]) < u32::MAX {
            out.fill(|j| links[j]);
        }
    }

    let mut links = vec![0; 100];
    links[67] = 100;
    let result = follow(
        &mut Buffer::zeros(device, &[3, 100])?,
        &Buffer::from_slice(device, &links)?,
    );
    assert_says(result, &["`links` is 100"]);

    let (mut long, short) = (
        Buffer::<f32, _>::zeros(device, &[5, 41])?,
        Buffer::zeros(device, &[5, 40])?,
    );
    assert_says(crate::gallery::softmax(&mut long, &short), &["`x` is 40"]);
    Ok(())
}

pub fn other_faults_name_their_cause(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn faulty(y: &mut usize, axis: usize, index: usize, step: usize) {
        for at in (0..4).step_by(step) {
            *y += [1, 2, 3][index] * position(axis) + at;
        }
    }

    #[kernel]
    fn second(y: &mut usize) {
        *y = position(1);
    }

    let mut y = Buffer::full(device, &[2], 9)?;
    assert_says(second(&mut y), &["the axis of `position` is 1", "[2]"]);
    assert_eq!(y.to_vec()?, [9, 9]);
    assert_says(faulty(&mut y, 1, 0, 1), &["the axis of `position` is 1"]);
    assert_says(
        faulty(&mut y, 0, 3, 1),
        &["a fixed array is 3", "its length, 3"],
    );
    assert_says(faulty(&mut y, 0, 0, 0), &["the step of a range is 0"]);
    Ok(())
}
