//! Streams as Python's protocol numbers them.

use std::ptr;

use crate::device::{DeviceId, DeviceType};
use crate::dlpack::Stream;
use crate::error::{Error, Result};

/// Whether work on memory with this label is ordered by streams.
#[inline]
pub(super) fn has_streams(label: DeviceId) -> bool {
    matches!(
        label.device_type(),
        DeviceType::CUDA | DeviceType::CUDA_MANAGED | DeviceType::ROCM
    )
}

/// The `stream` argument that names `stream` to a producer of memory with this label.
pub(super) fn encode(label: DeviceId, stream: Stream) -> isize {
    match stream.as_raw() {
        None => -1,
        Some(_) if stream == Stream::LEGACY_DEFAULT && label.device_type() == DeviceType::ROCM => 0,
        Some(handle) => handle.expose_provenance() as isize,
    }
}

/// The stream that a consumer's `stream` argument names. With `None` the host has to wait.
///
/// # Safety
/// A value above 2 is a live stream of that device.
#[inline]
pub(super) unsafe fn decode(label: DeviceId, value: Option<isize>) -> Result<Option<Stream>> {
    let (kind, is_rocm) = (label.device_type(), label.device_type() == DeviceType::ROCM);
    let expected = match value {
        // NumPy reads managed memory from the host, and names no stream for it.
        None if kind == DeviceType::CUDA_MANAGED || !has_streams(label) => return Ok(None),
        None => return Ok(Some(Stream::LEGACY_DEFAULT)),
        Some(_) if !has_streams(label) => "None, as that device has no streams",
        Some(-1) => return Ok(Some(Stream::UNORDERED)),
        Some(..-1 | 1 | 2) if is_rocm => "None, -1, 0 or a stream's handle",
        Some(..=0) if !is_rocm => "None, -1, 1, 2 or a stream's handle",
        Some(handle) => {
            let handle = ptr::with_exposed_provenance_mut(handle as usize);
            // SAFETY: it is a default stream's number, or the caller vouches for it.
            return Ok(Some(unsafe { Stream::from_raw(handle) }));
        }
    };
    let found = format!("the stream is {}", value.unwrap_or_default());
    Err(Error::invalid(
        format_args!("export to {label}"),
        found,
        expected,
    ))
}
