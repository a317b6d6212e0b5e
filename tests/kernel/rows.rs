//! Rows, `across` and `fill`.

use devbuf::kernel::{Atomic, Row, RowMut, across, helper, kernel, position};
use devbuf::prelude::*;

use crate::cases::{Placed, arrangements, for_all, noise, scaled, shaped, shapes};

pub fn rows_take_any_length_and_strides<D: Compute>(device: &D) -> Result<()> {
    #[kernel]
    fn centre(out: RowMut<i32>, x: Row<i16>) {
        let (total, count) = across(x.len()).sum(|j| (x[j] as i32, 1));
        let least = across(x.len()).min(|j| x[j]);
        out.update(|j, old| old + x[j] as i32 * count - total + least as i32);
    }

    let cases = (
        shapes(scaled::<D>(60_000, 1500)),
        arrangements(false),
        arrangements(true),
    );
    for_all(scaled::<D>(200, 15), cases, |(mut shape, to, from)| {
        shape.resize(shape.len().max(1), 70);
        let mut out = Placed::new(device, &shape, &to, |at| at as i32)?;
        let x = Placed::new(device, &shape, &from, |at| noise(at) as i8 as i16)?;
        centre(&mut out.view_mut()?, &x.view()?.broadcast(&shape)?)?;

        let len = shape[shape.len() - 1];
        let values = Vec::from_iter((0..x.positions.len()).map(|at| i32::from(x.at(at))));
        let shifts = Vec::from_iter(
            values
                .chunks(len)
                .map(|row| row.iter().min().unwrap() - row.iter().sum::<i32>()),
        );
        assert!(
            out.parent.to_vec()?
                == out.after(|at| out.at(at) + values[at] * len as i32 + shifts[at / len])
        );
        Ok(())
    });
    Ok(())
}

pub fn an_empty_across_gives_its_identity(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn identities<T: Number>(out: RowMut<T>, x: Row<T>) {
        out[0] = across(x.len()).sum(|j| x[j]);
        out[1] = across(x.len()).product(|j| x[j]);
        out[2] = across(x.len()).min(|j| x[j]);
        out[3] = across(x.len()).max(|j| x[j]);
    }

    fn of<T: Number>(device: &impl Compute) -> Result<Vec<T>> {
        let mut out = Buffer::zeros(device, &[4])?;
        identities(&mut out, &Buffer::zeros(device, &[0])?)?;
        out.to_vec()
    }
    assert_eq!(of::<i8>(device)?, [0, 1, i8::MAX, i8::MIN]);
    assert_eq!(of::<u64>(device)?, [0, 1, u64::MAX, 0]);
    assert_eq!(
        of::<f32>(device)?,
        [0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY]
    );
    Ok(())
}

pub fn effects_outside_closures_happen_once(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn count(calls: &[Atomic<u32>], y: &mut u32, out: RowMut<u32>) {
        calls[0].add(1);
        out[1] += 5;
        *y += across(out.len()).sum(|j| {
            calls[1].add(1);
            out[j] * across(3).sum(|k| k as u32)
        });
        out.fill(|j| {
            calls[2].add(1);
            j as u32
        });
        out[0] += out[out.len() - 1];
    }

    let mut calls = Buffer::zeros(device, &[3])?;
    let (mut y, mut out) = (
        Buffer::full(device, &[5], 1)?,
        Buffer::full(device, &[5, 50], 1)?,
    );
    count(&mut calls, &mut y, &mut out)?;
    assert_eq!(
        (calls.to_vec()?, y.to_vec()?),
        (vec![5, 250, 250], vec![166; 5])
    );
    assert_eq!(
        out.to_vec()?,
        Vec::from_iter([49].into_iter().chain(1..50)).repeat(5)
    );
    Ok(())
}

pub fn instances_may_part_ways_around_across(device: &impl Compute) -> Result<()> {
    #[helper]
    fn halve(row: &mut RowMut<u32>) {
        row.update(|_, old| old / 2);
    }

    #[kernel]
    fn shrink(steps: &mut u32, row: RowMut<u32>) {
        if position(0) == 1 {
            return;
        }
        while across(row.len()).max(|j| row[j]) > 1 {
            halve(&mut row);
            *steps += 1;
        }
    }

    let values = [[1; 40], [9; 40], [9; 40], [1000; 40]];
    let (mut steps, mut rows) = (
        Buffer::zeros(device, &[4])?,
        shaped(device, &values.concat(), &[4, 40])?,
    );
    shrink(&mut steps, &mut rows)?;
    assert_eq!(steps.to_vec()?, [0, 0, 3, 9]);
    assert_eq!(
        rows.to_vec()?,
        [[1; 40], [9; 40], [1; 40], [1; 40]].concat()
    );
    Ok(())
}

pub fn a_closure_may_skip_what_a_shorter_row_lacks(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn pad(out: RowMut<u32>, x: Row<u32>) {
        out.fill(|j| if j < x.len() { x[j] } else { 7 });
    }

    #[kernel]
    fn mark_small(mark: &mut u32, x: Row<u32>, len: usize) {
        if across(len).sum(|j| if j < x.len() { x[j] } else { 7 }) < 50 {
            *mark = 1;
        }
    }

    for (short, long) in [(3, 10), (3, 40), (35, 70)] {
        let x = Buffer::full(device, &[2, short], 1)?;
        let mut out = Buffer::zeros(device, &[2, long])?;
        let mut marks = Buffer::zeros(device, &[2])?;
        pad(&mut out, &x)?;
        mark_small(&mut marks, &x, long)?;
        let row = [vec![1; short], vec![7; long - short]].concat();
        assert_eq!(
            (out.to_vec()?, marks.to_vec()?),
            (row.repeat(2), vec![0; 2])
        );
    }
    Ok(())
}
