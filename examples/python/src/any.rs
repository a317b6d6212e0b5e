//! Functions of any dtype on any device.

use devbuf::prelude::*;
use pyo3::prelude::*;

/// Returns x's own memory, read-only.
#[pyfunction]
pub fn echo(x: AnyBuffer) -> AnyBuffer {
    x
}

/// Returns a writable copy of x on a device such as "cpu", "cuda:0" or "opencl:0".
#[pyfunction]
pub fn to_device(py: Python<'_>, x: AnyBuffer, device: &str) -> Result<AnyBuffer> {
    py.detach(move || x.to_device(&device.parse()?))
}

/// Returns the address of x's first element as Rust sees it, or its cl_mem.
#[pyfunction]
pub fn address(x: AnyBuffer) -> Result<usize> {
    Ok(x.to_dlpack()?.data().addr())
}
