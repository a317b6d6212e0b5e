//! An outside backend's buffers as arguments and results.

use devbuf::prelude::*;
use devbuf_vulkan::{Vulkan, VulkanHost};
use pyo3::prelude::*;

#[pyfunction]
pub fn to_vulkan(x: AnyBuffer, device: &str) -> Result<AnyBuffer> {
    x.to_device(&device.parse()?)
}

#[pyfunction]
pub fn pass_on(x: AnyBuffer) -> (String, AnyBuffer) {
    (format!("{x} on {}", x.device()), x)
}

#[pyfunction]
pub fn negate(mut x: Buffer<f32, Vulkan>) -> Result<Buffer<f32, Vulkan>> {
    x.map_in_place(|x| -x).map(|()| x)
}

#[pyfunction]
pub fn add_into(mut out: Buffer<f32, VulkanHost>, x: SharedBuffer<f32, Cpu>) -> Result<()> {
    let x = x.to_device(out.device())?;
    out.zip_map_in_place(&x, |sum, x| sum + x)
}
