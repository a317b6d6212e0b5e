//! Allocates the result of an operation.

use std::any::Any;

use crate::backends::cpu::Cpu;
use crate::buffer::Buffer;
use crate::compute::Compute;
use crate::element::Element;
use crate::error::Result;

/// A new row-major buffer, as `write` leaves it.
///
/// # Safety
/// `write` reads no element before it has set it, and sets them all if it succeeds.
#[inline]
pub(super) unsafe fn fresh<T: Element, D: Compute>(
    device: &D,
    shape: &[usize],
    write: impl FnOnce(&mut Buffer<T, D>) -> Result<()>,
) -> Result<Buffer<T, D>> {
    let mut out = match device.devbuf_gpu().is_some() || (device as &dyn Any).is::<Cpu>() {
        // SAFETY: the caller's promise, and the buffer is dropped on a failure.
        true => unsafe { Buffer::uninit(device, shape) },
        // Staging reads an output too.
        false => Buffer::zeros(device, shape),
    }?;
    write(&mut out)?;
    Ok(out)
}
