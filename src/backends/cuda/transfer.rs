//! Contiguous copies: to and from the host, and between kinds of memory and GPUs.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use super::device::{Cuda, CudaDevice, CudaManaged, CudaPinned};
use super::driver;
use super::queue::Queue;
use super::storage::{Kind, Storage};
use crate::device::{Access, AnyRegion, Layout, Region};
use crate::error::{Error, Result};

/// A [`Region`] on any of the three device types.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) queue: &'a Arc<Queue>,
    pub(super) storage: &'a Storage,
    pub(super) layout: &'a Layout,
}

impl<'a, D: CudaDevice> From<Region<'a, D>> for Place<'a> {
    #[inline]
    fn from(region: Region<'a, D>) -> Self {
        Self {
            queue: region.device().queue(),
            storage: region.storage(),
            layout: region.layout(),
        }
    }
}

impl<'a> Place<'a> {
    fn of(region: AnyRegion<'a>) -> Option<Self> {
        (region.downcast::<Cuda>().map(Self::from))
            .or_else(|| region.downcast::<CudaPinned>().map(Self::from))
            .or_else(|| region.downcast::<CudaManaged>().map(Self::from))
    }

    /// The address of element `[0, 0, …]`.
    #[inline]
    pub(super) fn address(self) -> u64 {
        self.storage.address + self.layout.offset() as u64
    }
}

/// Runs `copy` on the block's host address if the host should do the copying, and
/// says whether it did.
fn copy_on_host(storage: &Storage, access: Access, copy: impl FnOnce(*mut u8)) -> Result<bool> {
    if storage.kind != Kind::Pinned && !storage.takes_turns() {
        return Ok(false);
    }
    match storage.turn_for_host(access) {
        // Other threads wait for the lock, where a guard would make their work fail.
        Ok(_turn) => copy(storage.pointer().cast()),
        Err(Error::Access { .. }) => return Ok(false),
        Err(error) => return Err(error),
    }
    Ok(true)
}

/// # Safety
/// As [`Device::write`](crate::device::Device::write).
pub(super) unsafe fn write(
    queue: &Arc<Queue>,
    storage: &Storage,
    offset: usize,
    bytes: &[u8],
) -> Result<()> {
    // SAFETY: the range is within the block and exclusive to the caller.
    let copy = |block: *mut u8| unsafe {
        ptr::copy_nonoverlapping(bytes.as_ptr(), block.add(offset), bytes.len())
    };
    if copy_on_host(storage, Access::Write, copy)? {
        return Ok(());
    }
    // The driver reads pageable memory before it returns, but a slice may be pinned.
    queue.complete(&[(&storage.usage, Access::Write)], |stream| {
        let source = bytes.as_ptr().expose_provenance() as u64;
        // SAFETY: as above, and `complete` outlasts the copy.
        unsafe {
            driver::cuMemcpyAsync(storage.address + offset as u64, source, bytes.len(), stream)
        }
        .check("copy to a CUDA device")
    })
}

/// # Safety
/// As [`Device::read`](crate::device::Device::read).
pub(super) unsafe fn read(
    queue: &Arc<Queue>,
    storage: &Storage,
    offset: usize,
    bytes: &mut [MaybeUninit<u8>],
) -> Result<()> {
    let (target, len) = (bytes.as_mut_ptr().cast::<u8>(), bytes.len());
    // SAFETY: the range is within the block and is not being written.
    let copy = |block: *mut u8| unsafe { ptr::copy_nonoverlapping(block.add(offset), target, len) };
    if copy_on_host(storage, Access::Read, copy)? {
        return Ok(());
    }
    queue.complete(&[(&storage.usage, Access::Read)], |stream| {
        let target = target.expose_provenance() as u64;
        // SAFETY: as above, and `complete` outlasts the copy.
        unsafe { driver::cuMemcpyAsync(target, storage.address + offset as u64, len, stream) }
            .check("copy from a CUDA device")
    })
}

/// # Safety
/// As [`Device::copy_direct`](crate::device::Device::copy_direct).
pub(super) unsafe fn copy_direct(
    queue: &Arc<Queue>,
    target: Place<'_>,
    source: AnyRegion<'_>,
) -> Result<bool> {
    let Some(source) = Place::of(source)
        .filter(|&source| !source.storage.is_held_on_host() && !target.storage.is_held_on_host())
    else {
        return Ok(false);
    };
    // Every GPU reaches pinned and managed memory, but only one is sure to reach its own.
    let leaves_another_gpu = source.storage.kind == Kind::Device
        && target.storage.kind != Kind::Device
        && source.queue.context.handle != queue.context.handle;
    // SAFETY: the same contract.
    unsafe {
        copy_contiguous(
            if leaves_another_gpu {
                source.queue
            } else {
                queue
            },
            target,
            source,
        )
    }?;
    Ok(true)
}

/// # Safety
/// Both are contiguous and of one size. The caller may write `target` and read `source`.
pub(super) unsafe fn copy_contiguous(
    queue: &Arc<Queue>,
    target: Place<'_>,
    source: Place<'_>,
) -> Result<()> {
    let (to, from, bytes) = (target.address(), source.address(), target.layout.byte_len());
    let (near, far) = (target.queue.context.handle, source.queue.context.handle);
    let is_peer_copy =
        near != far && [target.storage.kind, source.storage.kind] == [Kind::Device; 2];
    let operands = [
        (&target.storage.usage, Access::Write),
        (&source.storage.usage, Access::Read),
    ];
    queue.submit(&operands, |stream| {
        // SAFETY: the caller vouches for the ranges, and the usages keep both blocks alive.
        let status = unsafe {
            match is_peer_copy {
                true => driver::cuMemcpyPeerAsync(to, near.0, from, far.0, bytes, stream),
                false => driver::cuMemcpyAsync(to, from, bytes, stream),
            }
        };
        status.check("copy CUDA memory")
    })
}
