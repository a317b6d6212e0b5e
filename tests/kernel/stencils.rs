//! Kernels that read near their position.

use devbuf::kernel::{Array, kernel, position};
use devbuf::prelude::*;

use crate::cases::shaped;
use crate::failures::assert_says;

#[kernel]
fn cross(y: &mut u32, a: Array<u32, 2>, b: Array<u32, 2>) {
    let (i, j) = (position(0), position(1));
    let near = a.get([i - 1, j - 4]).unwrap_or(1) + a.get([i + 1, j + 4]).unwrap_or(2);
    let far = b.get([i, j - 5]).unwrap_or(3) + b.get([i, j + 5]).unwrap_or(4);
    *y = near * 7 + far + b.get([i, j + 4]).unwrap_or(5) * 3;
}

fn counting<D: Compute>(device: &D, shape: [usize; 2]) -> Result<Buffer<u32, D>> {
    let values = Vec::from_iter((10..).take(shape[0] * shape[1]));
    shaped(device, &values, &shape)
}

fn check_cross<D: Compute>(device: &D, [own, a, b]: [[usize; 2]; 3]) -> Result<()> {
    let mut y = Buffer::zeros(device, &own)?;
    cross(&mut y, &counting(device, a)?, &counting(device, b)?)?;
    let expected = (0..own[0] * own[1]).map(|at| {
        let get = |[height, width]: [usize; 2], down, right, default| {
            let i = (at / own[1]).wrapping_add_signed(down);
            let j = (at % own[1]).wrapping_add_signed(right);
            match i < height && j < width {
                true => (10 + i * width + j) as u32,
                false => default,
            }
        };
        let far = get(b, 0, -5, 3) + get(b, 0, 5, 4);
        (get(a, -1, -4, 1) + get(a, 1, 4, 2)) * 7 + far + get(b, 0, 4, 5) * 3
    });
    assert!(expected.eq(y.to_vec()?), "{own:?} {a:?} {b:?}");
    Ok(())
}

pub fn neighbours_are_checked_against_each_array<D: Compute>(device: &D) -> Result<()> {
    for width in [1, 4, 8, 9, 10, 77] {
        let own = [3, width];
        for other in [own, [2, width + 9], [4, width / 2], [0, width], [3, 0]] {
            check_cross(device, [own, own, other])?;
            check_cross(device, [own, other, own])?;
        }
    }
    Ok(())
}

#[test]
fn rows_that_are_cut_into_runs_and_streamed_keep_their_edges() -> Result<()> {
    let own = [3, 1_400_001];
    check_cross(&Cpu::new(), [own, [2, own[1] - 70], own])
}

pub fn a_missing_row_fails_a_stencil<D: Compute>(device: &D) -> Result<()> {
    #[kernel]
    fn below(y: &mut u32, x: Array<u32, 2>) {
        let (i, j) = (position(0), position(1));
        *y = x[[i + 1, j]] + x.get([i, j - 1]).unwrap_or(0);
    }

    let mut y = Buffer::zeros(device, &[3, 50])?;
    let result = below(&mut y, &counting(device, [3, 50])?);
    assert_says(result, &["`x`", "is 3"]);
    Ok(())
}
