//! Functions of `f32`s on OpenCL.

use devbuf::prelude::*;
use pyo3::prelude::*;

/// Multiplies a host array in place with an OpenCL kernel, and returns the same memory.
#[pyfunction]
pub fn opencl_scale(
    py: Python<'_>,
    x: Buffer<f32, Cpu>,
    factor: f32,
) -> Result<Buffer<f32, OpenCl>> {
    py.detach(move || {
        let mut x = OpenCl::new(0)?.adopt(x)?;
        x.map_in_place(|x| x * factor)?;
        Ok(x)
    })
}

/// Adds x to out, in place. Both are cl_mems of one context.
#[pyfunction]
pub fn opencl_add_into(
    py: Python<'_>,
    mut out: Buffer<f32, OpenCl>,
    x: SharedBuffer<f32, OpenCl>,
) -> Result<()> {
    py.detach(move || out.zip_map_in_place(&x, |sum, x| sum + x))
}

/// Returns x + 1 in a new cl_mem of x's context.
#[pyfunction]
pub fn opencl_add_one(py: Python<'_>, x: SharedBuffer<f32, OpenCl>) -> Result<Buffer<f32, OpenCl>> {
    py.detach(move || x.map(|x| x + 1.0))
}
