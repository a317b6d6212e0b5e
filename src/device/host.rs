//! Devices whose memory the host can address.

use std::ptr::NonNull;

use super::Device;
use crate::error::Result;

/// What the holder of a mapping or an export may do with the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Read it.
    Read,
    /// Read and write it.
    Write,
}

/// A device whose buffers have [`host`](crate::BufferRef::host) and
/// [`host_mut`](crate::BufferRef::host_mut).
///
/// # Safety
/// The pointer from [`map`](Self::map) addresses byte 0 of the storage, and is
/// valid for the access asked until the matching [`unmap`](Self::unmap), a
/// [`reset_mappings`](Device::reset_mappings) or the storage's drop. Of an imported
/// storage, only the bytes from the tensor's lowest element on need be valid.
///
/// Mappings of one storage nest, come from any thread, and may never be ended,
/// because a guard can be forgotten. Disjoint views share a storage, so device
/// work can arrive while it is mapped: do that work correctly or return an error.
/// Unmapping at the first of two `unmap` calls, for example, would leave the
/// other guard dangling.
#[diagnostic::on_unimplemented(
    message = "the host cannot address the memory of `{Self}`",
    label = "needs `HostAccess`",
    note = "copy the data out with `to_vec` or `to_device`, or allocate it on a device with unified memory"
)]
pub unsafe trait HostAccess: Device {
    /// Waits for queued work on `storage`, and gives its host address.
    ///
    /// # Errors
    /// If this device or this storage cannot be mapped now.
    ///
    /// # Safety
    /// `storage` belongs to this device's context and is not empty. It is
    /// writable if `access` is [`Access::Write`].
    unsafe fn map(&self, storage: &Self::Storage, access: Access) -> Result<NonNull<u8>>;

    /// Ends one mapping.
    ///
    /// # Safety
    /// It pairs with one successful [`map`](Self::map) with the same arguments,
    /// whose pointer is not used again.
    unsafe fn unmap(&self, storage: &Self::Storage, access: Access) {
        let _ = (storage, access);
    }
}
