//! Functions of `f32`s on the CPU.

use std::thread;
use std::time::Duration;

use devbuf::prelude::*;
use pyo3::prelude::*;

/// Adds x to out, in place.
#[pyfunction]
pub fn add_into(
    py: Python<'_>,
    mut out: Buffer<f32, Cpu>,
    x: SharedBuffer<f32, Cpu>,
) -> Result<()> {
    py.detach(move || out.zip_map_in_place(&x, |sum, x| sum + x))
}

/// Multiplies x in place, and returns the same memory.
#[pyfunction]
pub fn scale(mut x: Buffer<f32, Cpu>, factor: f32) -> Result<Buffer<f32, Cpu>> {
    x.map_in_place(|x| x * factor)?;
    Ok(x)
}

/// Takes x for writing, and returns the same memory read-only.
#[pyfunction]
pub fn freeze(x: Buffer<f32, Cpu>) -> SharedBuffer<f32, Cpu> {
    x.into_shared()
}

/// Returns the sum of x.
#[pyfunction]
pub fn total(x: SharedBuffer<f32, Cpu>) -> Result<f32> {
    x.sum()
}

/// Returns the largest element of x as a buffer of rank 0.
#[pyfunction]
pub fn largest(x: SharedBuffer<f32, Cpu>) -> Result<Scalar<f32, Cpu>> {
    Scalar::new(x.device(), x.max()?)
}

/// Returns the number of elements in x.
#[pyfunction]
pub fn count(x: SharedBuffer<f32, Cpu>) -> usize {
    x.len()
}

/// Returns 0, 1, 2 and so on in memory that Rust owns, writable.
#[pyfunction]
pub fn arange(length: usize) -> Result<Buffer<f32, Cpu>> {
    let mut values = Buffer::zeros(&Cpu::new(), &[length])?;
    for (index, value) in values.host_mut()?.iter_mut().enumerate() {
        *value = index as f32;
    }
    Ok(values)
}

/// As arange, read-only.
#[pyfunction]
pub fn shared_arange(length: usize) -> Result<SharedBuffer<f32, Cpu>> {
    Ok(arange(length)?.into_shared())
}

/// Fills out after a pause, during which other Python threads run.
#[pyfunction]
pub fn slow_fill(
    py: Python<'_>,
    mut out: Buffer<f32, Cpu>,
    value: f32,
    milliseconds: u64,
) -> Result<()> {
    py.detach(move || {
        thread::sleep(Duration::from_millis(milliseconds));
        out.fill(value)
    })
}
