//! Finds the memory behind a `cl_mem`, so that two handles to it are seen to overlap.

use std::ffi::c_void;

use super::Extent;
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
