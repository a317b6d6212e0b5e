//! Copies and fills: by the driver if there are no gaps, and otherwise by a kernel.

use cl3::command_queue::enqueue_fill_buffer;

use super::device::Sealed;
use super::storage::Storage;
use crate::device::{Access, Layout, Region};
use crate::error::Result;
use crate::gpu::{self, Launcher};
use crate::layout::nest::{SOURCE, TARGET};

/// The most bytes in one fill: some drivers count them in 31 or 32 bits. Unit tests lower it, to
/// split small buffers.
const COMMAND_SIZE: usize = if cfg!(test) { 1 << 12 } else { 1 << 30 };

/// # Safety
/// As [`Device::copy`](crate::device::Device::copy).
pub(super) unsafe fn copy<D: Launcher<Storage = Storage> + Sealed>(
    device: &D,
    target: Region<'_, D>,
    source: Region<'_, D>,
) -> Result<()> {
    let mut nest = target.layout().copy_nest(Some(source.layout()));
    let bytes = nest.fold_into_element(target.layout().element_size(), usize::MAX);
    let start =
        |layout: &Layout, side: usize| layout.offset().wrapping_add_signed(nest.origin[side]);
    let to = (target.storage(), start(target.layout(), TARGET));
    let from = (source.storage(), start(source.layout(), SOURCE));
    // SAFETY: the caller keeps that method's contract. With no axis left, each side is one range.
    unsafe {
        match nest.axes.is_empty() {
            true => device.queue().copy(to, from, bytes),
            false => gpu::copy(device, target, source),
        }
    }
}

/// # Safety
/// As [`Device::fill`](crate::device::Device::fill).
pub(super) unsafe fn fill<D: Launcher<Storage = Storage> + Sealed>(
    device: &D,
    target: Region<'_, D>,
    pattern: &[u8],
) -> Result<()> {
    let (storage, span) = (target.storage(), target.layout().span());
    // The driver fills a range with a pattern whose size is a power of two and divides it.
    let aligned: usize = 1 << (span.start | pattern.len() | storage.alignment()).trailing_zeros();
    let period = &pattern[..aligned];
    if span.len() != target.layout().byte_len()
        || pattern.chunks(aligned).any(|part| part != period)
    {
        // SAFETY: the caller keeps that method's contract.
        return unsafe { gpu::fill(device, target, pattern) };
    }
    for start in span.clone().step_by(COMMAND_SIZE) {
        let (mem, bytes) = (storage.mem(), COMMAND_SIZE.min(span.end - start));
        let (period, uses) = (period.as_ptr().cast(), [(storage, Access::Write)]);
        // SAFETY: the span has no gaps, and the driver copies the pattern before it returns.
        unsafe {
            device
                .queue()
                .submit("fill OpenCL memory", &uses, |queue, n, waits| {
                    enqueue_fill_buffer(queue, mem, period, aligned, start, bytes, n, waits)
                })
        }?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::COMMAND_SIZE;
    use crate::prelude::*;

    #[test]
    fn a_fill_too_large_for_one_command_is_split() -> Result<()> {
        let Some(device) = crate::common::or_skip(OpenCl::new(0)) else {
            return Ok(());
        };
        let len = 2 * COMMAND_SIZE as u32 + 3;
        let mut x = Buffer::from_slice(&device, &(0..len).collect::<Vec<_>>())?;
        x.view_mut().slice(0, 1..len as usize - 1)?.fill(7)?;
        let mut expected = vec![7; len as usize];
        (expected[0], expected[len as usize - 1]) = (0, len - 1);
        assert!(x.to_vec()? == expected);
        Ok(())
    }
}
