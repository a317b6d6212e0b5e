//! The CPU's tiles and sweeps, at sizes on both sides of each of their thresholds.

mod folds;
mod maps;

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
            (&orders[0], 1, 2),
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
        match padding {
            1 => view = view.reverse(0)?,
            2 => view = view.reverse(last)?,
            _ => {}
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
        1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 16, 17, 31, 32, 33, 47, 48, 63, 64, 70,
    ]
    .map(|len| [vec![150, len], vec![len, 41]]);
    let others: [&[usize]; 40] = [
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
        &[155, 257],
        &[40, 383],
        &[33, 1025],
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
        &[40, 4, 40],
        &[23, 100, 3],
        &[5, 301, 2],
        &[300, 5, 5],
        &[2, 3, 9, 70],
        &[3, 19, 70],
        &[3, 18, 9, 8],
        &[9, 43, 4],
        &[6, 66, 7],
        &[3, 33, 20],
        &[14, 140],
    ];
    short.into_iter().flatten().chain(others.map(<[_]>::to_vec))
}
