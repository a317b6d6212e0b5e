//! Random kernels, against their twins in plain Rust.

use devbuf::kernel::{Atomic, Row, RowMut, across, kernel, position};
use devbuf::prelude::*;

use crate::cases::{noise, shaped};

const INSTANCES: usize = 11;
const ROW: usize = 37;

type Outputs<'a, D> = (
    &'a mut Buffer<i64, D>,
    &'a mut Buffer<i32, D>,
    &'a mut Buffer<u32, D>,
);
type Inputs<'a, D> = (
    &'a Buffer<i16, D>,
    &'a Buffer<i32, D>,
    u8,
    &'a Buffer<f32, D>,
    &'a Buffer<u32, D>,
);
type Launch<D> = fn(Outputs<'_, D>, Inputs<'_, D>) -> Result<()>;
type Twin = fn(&mut i64, &mut [i32], &mut [u32], &[i16], i32, u8, f32, &[u32], usize);

fn add(total: &mut u32, value: u32) {
    *total = total.wrapping_add(value);
}

fn unless_zero<T: Default + PartialEq>(a: T, b: T, divide: fn(T, T) -> T) -> T {
    if b == T::default() { b } else { divide(a, b) }
}

fn keeping_nan<T: Float>(a: T, b: T, choose: fn(T, T) -> T) -> T {
    if a.is_nan() || b.is_nan() {
        T::nan()
    } else {
        choose(a, b)
    }
}

#[allow(unused, clippy::all, reason = "random code is silly")]
fn cases<D: Compute>() -> Vec<(&'static str, Launch<D>, Twin)> {
    random_kernels::cases!(0 24).into()
}

pub fn random_kernels_agree_with_plain_rust<D: Compute>(device: &D) -> Result<()> {
    let values = |len: usize, seed: usize| (0..len).map(move |at| noise(at * 7 + seed));
    let rows: Vec<_> = values(INSTANCES * ROW, 0).map(|bits| bits as i16).collect();
    let a: Vec<_> = values(INSTANCES, 1)
        .map(|bits| bits as i32 >> (bits % 32))
        .collect();
    let c: Vec<_> = values(INSTANCES, 2)
        .map(|bits| f32::from(bits as i16) / 8.0)
        .collect();
    let table: Vec<_> = values(29, 3).collect();
    let inputs = (
        &shaped(device, &rows, &[INSTANCES, ROW])?,
        &Buffer::from_slice(device, &a)?,
        201,
        &Buffer::from_slice(device, &c)?,
        &Buffer::from_slice(device, &table)?,
    );
    for (source, launch, twin) in cases::<D>() {
        let (mut y, mut out, mut bins) = (vec![1; INSTANCES], vec![3; INSTANCES * ROW], vec![5; 7]);
        let mut outputs = (
            Buffer::from_slice(device, &y)?,
            shaped(device, &out, &[INSTANCES, ROW])?,
            Buffer::from_slice(device, &bins)?,
        );
        launch((&mut outputs.0, &mut outputs.1, &mut outputs.2), inputs)?;
        for (at, (out, row)) in out.chunks_mut(ROW).zip(rows.chunks(ROW)).enumerate() {
            twin(
                &mut y[at], out, &mut bins, row, a[at], inputs.2, c[at], &table, at,
            );
        }
        assert_eq!(
            (
                outputs.0.to_vec()?,
                outputs.2.to_vec()?,
                outputs.1.to_vec()?
            ),
            (y, bins, out),
            "{source}"
        );
    }
    Ok(())
}

#[test]
fn long_kernels_fit_a_small_stack() -> Result<()> {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    let run = thread.spawn(|| random_kernels_agree_with_plain_rust(&Cpu::new()));
    run.unwrap().join().unwrap()
}
