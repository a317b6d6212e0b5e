//! The traits that a backend implements, over untyped bytes.
//!
//! Buffers check every shape, bound and borrow before they call a device, so a
//! backend only moves bytes.

mod fork;
mod host;
mod id;
pub(crate) mod pool;
mod region;
pub(crate) mod staged;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) mod tracker;

pub use fork::ForkGuard;
pub use host::{Access, HostAccess};
pub use id::{DeviceId, DeviceType};
pub use pool::PoolStats;
pub use region::{AnyRegion, Region};

pub use crate::layout::Layout;

use std::fmt;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::element::MAX_ALIGN;
use crate::error::Result;

/// A place where buffers live: a cheap handle to one kind of memory and one
/// stream or queue, which its clones share.
///
/// A backend writes [`same_context`](Self::same_context),
/// [`allocate`](Self::allocate), [`write`](Self::write) and
/// [`read`](Self::read). The other methods have defaults that are correct for a
/// synchronous device, and can be overridden for speed.
///
/// # Safety
/// - Every method does what it documents, and touches no byte but those it is
///   given. Reading a strided region's whole span, for example, would race with
///   the owner of the gaps.
/// - Work may be queued, but takes effect in call order on each storage, whichever
///   device value or thread it came from. Work on host slices is complete on return.
/// - A storage stays valid after every device value is dropped. Its memory is not
///   freed or reused while queued work can touch it.
/// - No method reads back stale or uninitialised bytes after reporting a
///   successful write.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a device",
    note = "the shipped devices are `Cpu`, `Cuda`, `CudaPinned`, `CudaManaged`, `OpenCl` and `OpenClSvm`",
    note = "for an `AnyDevice`, put generic code in a `DeviceVisitor`, and call `device.visit(…)`"
)]
pub unsafe trait Device: Clone + fmt::Debug + Send + Sync + 'static {
    /// One block of memory, released on drop.
    type Storage: Send + Sync + 'static;

    /// The kind of memory, as DLPack labels it.
    const DEVICE_TYPE: DeviceType;

    /// This device's label. Override it if there can be more than one.
    #[inline]
    fn id(&self) -> DeviceId {
        DeviceId::new(Self::DEVICE_TYPE, 0)
    }

    /// Whether one operation can use the storages of both values.
    fn same_context(&self, other: &Self) -> bool;

    /// Allocates `bytes` uninitialised bytes, which may be 0. If the device ever shows
    /// their address, it is aligned to 64.
    ///
    /// # Errors
    /// If the memory cannot be had.
    fn allocate(&self, bytes: usize) -> Result<Self::Storage>;

    /// As [`allocate`](Self::allocate), with the elements' own alignment as a hint.
    /// The CPU uses it to make blocks that a `Vec` can take over.
    ///
    /// # Errors
    /// As [`allocate`](Self::allocate).
    #[inline]
    fn allocate_for(&self, bytes: usize, element_align: usize) -> Result<Self::Storage> {
        let _ = element_align;
        self.allocate(bytes)
    }

    /// Copies `bytes` into `storage` at `offset`.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// `storage` belongs to this device's context. The range is not empty, lies
    /// within it, is writable, and is exclusive to the caller.
    unsafe fn write(&self, storage: &Self::Storage, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Fills all of `bytes` from `storage` at `offset`, after queued work.
    ///
    /// Even on failure it stores no uninitialised byte in `bytes`.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// `storage` belongs to this device's context. The range is not empty, lies
    /// within it, is initialised, and is not being written.
    unsafe fn read(
        &self,
        storage: &Self::Storage,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()>;

    /// Copies each element of `source` to the same index of `target`.
    ///
    /// Either may have any strides and start at any byte, aligned or not. The
    /// default passes through the host.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// Both are in this device's context, are not empty, and have one shape and
    /// element size. `target` is writable, exclusive to the caller and free of
    /// overlap. `source` is initialised and is not being written.
    unsafe fn copy(&self, target: Region<'_, Self>, source: Region<'_, Self>) -> Result<()> {
        let read = |offset, bytes: &mut _| {
            // SAFETY: `relay` asks only for the runs of `source`, which the caller may read.
            unsafe { source.device().read(source.storage(), offset, bytes) }
        };
        // SAFETY: the caller may write `target`, whose size is that of `source`.
        unsafe { staged::relay(target, source.layout().runs(), read) }
    }

    /// Sets each element of `target` to `pattern`. The default passes through the host.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// `target` is as for [`copy`](Self::copy), and `pattern` is one element long.
    unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { staged::fill(target, pattern) }
    }

    /// Copies from another device type or context without the host's help, if it
    /// knows how. On `Ok(false)` nothing was done, and the caller goes through the host.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy), except that `source` is anywhere and both are
    /// contiguous.
    unsafe fn copy_direct(&self, target: Region<'_, Self>, source: AnyRegion<'_>) -> Result<bool> {
        let _ = (target, source);
        Ok(false)
    }

    /// Waits until the work queued on this device value is done.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let device = Cpu::new();
    /// let start = std::time::Instant::now();
    /// let x = Buffer::full(&device, &[1000], 1.0f32)?;
    /// device.synchronize()?;
    /// println!("it took {:?}", start.elapsed());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If some of that work failed.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// A power of two that divides the address of `storage`. Override it if the
    /// device wraps or imports memory that it did not allocate.
    #[inline]
    fn alignment(&self, storage: &Self::Storage) -> usize {
        let _ = storage;
        MAX_ALIGN
    }

    /// Forgets the mappings of guards that were leaked. Exclusive access proves
    /// that none is in use. It is called often, so keep it cheap.
    #[inline]
    fn reset_mappings(&self, storage: &mut Self::Storage) {
        let _ = storage;
    }

    /// Treats ordinary host memory as storage, without owning it. Only a device
    /// that works on host memory and finishes every call before returning may
    /// return `Some`; it then needs no copy for a `Vec`.
    ///
    /// # Safety
    /// The `bytes` bytes at `address` stay valid while the storage lives.
    #[inline]
    unsafe fn wrap_host(&self, address: NonNull<u8>, bytes: usize) -> Option<Self::Storage> {
        let _ = (address, bytes);
        None
    }

    /// The address of `storage`, if it is ordinary host memory that no queued
    /// work can touch. Transfers then skip their staging buffer.
    #[inline]
    fn host_address(&self, storage: &Self::Storage) -> Option<NonNull<u8>> {
        let _ = storage;
        None
    }
}
