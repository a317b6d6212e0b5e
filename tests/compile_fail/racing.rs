use devbuf::kernel::{RowMut, across, kernel};
use devbuf::prelude::*;

#[kernel]
fn reads_what_it_fills(out: RowMut<f32>) {
    out.fill(|j| out[j + 1]);
}

#[kernel]
fn assigns_from_lanes(y: &mut usize) {
    let mut last = 0;
    *y = across(9).sum(|j| {
        last = j;
        j
    });
}

#[kernel]
fn shift(y: &mut f32, x: &[f32]) {
    *y = x[0];
}

fn aliases(mut x: Buffer<f32, Cpu>) -> Result<()> {
    shift(&mut x, &x)
}

fn main() {}
