//! Copies and fills: by the driver if there are no gaps, and otherwise by a kernel.

use std::sync::Arc;

use super::device::CudaDevice;
use super::driver;
use super::queue::Queue;
use super::transfer::{self, Place};
use crate::device::{Access, Region};
use crate::error::Result;
use crate::gpu::{self, Launcher};

/// # Safety
/// As [`Device::copy`](crate::device::Device::copy).
pub(super) unsafe fn copy<D: CudaDevice + Launcher>(
    device: &D,
    target: Region<'_, D>,
    source: Region<'_, D>,
) -> Result<()> {
    // SAFETY: the caller keeps that method's contract.
    unsafe {
        match target.layout().is_contiguous() && source.layout().is_contiguous() {
            true => transfer::copy_contiguous(device.queue(), target.into(), source.into()),
            false => gpu::copy(device, target, source),
        }
    }
}

/// # Safety
/// As [`Device::fill`](crate::device::Device::fill).
pub(super) unsafe fn fill<D: CudaDevice + Launcher>(
    device: &D,
    target: Region<'_, D>,
    pattern: &[u8],
) -> Result<()> {
    // SAFETY: the caller keeps that method's contract, and the unit suits the target.
    unsafe {
        match memset_unit(target.into(), pattern) {
            Some(unit) => memset(device.queue(), target.into(), unit),
            None => gpu::fill(device, target, pattern),
        }
    }
}

/// The 1, 2 or 4 bytes that the driver can repeat to fill `target`, if there are any.
fn memset_unit<'a>(target: Place<'_>, pattern: &'a [u8]) -> Option<&'a [u8]> {
    let units = [1, 2, 4]
        .into_iter()
        .filter(|_| target.layout.is_contiguous());
    units.filter_map(|size| pattern.get(..size)).find(|unit| {
        target.address().is_multiple_of(unit.len() as u64)
            && pattern.chunks(unit.len()).all(|chunk| chunk == *unit)
    })
}

/// # Safety
/// The caller may write `target`, and `unit` is from [`memset_unit`].
unsafe fn memset(queue: &Arc<Queue>, target: Place<'_>, unit: &[u8]) -> Result<()> {
    let (address, count) = (target.address(), target.layout.byte_len() / unit.len());
    queue.submit(&[(&target.storage.usage, Access::Write)], |stream| {
        // SAFETY: the target is contiguous, aligned to the unit and `count` units long.
        let status = unsafe {
            match *unit {
                [a, b, c, d] => driver::cuMemsetD32Async(
                    address,
                    u32::from_ne_bytes([a, b, c, d]),
                    count,
                    stream,
                ),
                [a, b] => {
                    driver::cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), count, stream)
                }
                _ => driver::cuMemsetD8Async(address, unit[0], count, stream),
            }
        };
        status.check("fill CUDA memory")
    })
}
