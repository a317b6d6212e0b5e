//! Finds the memory behind a `cl_mem`, so that two handles to it are seen to overlap.

use std::ffi::c_void;

use super::super::memory::Memory;
use super::extent::Extent;
use crate::backends::opencl;

/// The space of a memory object, and where in it the object starts: a host address if it has
/// one, or else an offset into the root of a sub-buffer.
///
/// # Safety
/// `memory` is a live `cl_mem`.
pub(super) unsafe fn locate(memory: *mut c_void) -> Option<(usize, usize)> {
    // SAFETY: the same contract.
    let location = unsafe { opencl::locate(memory) }.ok()?;
    Some(match location.host {
        Some(address) => (Extent::ADDRESSES, address),
        None => (location.root, location.offset),
    })
}

/// Whether this is a `cl_mem` with no fixed host address. Mapped, it would have a second key, under
/// which it could be borrowed twice.
pub(in super::super) fn is_keyed_by_handle(memory: &dyn Memory) -> bool {
    memory
        .raw::<opencl::OpenCl>()
        .is_some_and(|raw| !raw.layout.is_empty() && !raw.handle.storage().has_host_address())
}
