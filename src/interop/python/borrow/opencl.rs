//! Finds the memory behind a `cl_mem`, so that two handles to it are seen to overlap.

use std::ffi::c_void;

use cl3::memory::{
    CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_HOST_PTR, CL_MEM_OFFSET, get_mem_object_info,
};

use super::Extent;

/// The space of a memory object, and where in it the object starts: a host address for adopted
/// pages and shared virtual memory, or else an offset into the root of a sub-buffer.
///
/// # Safety
/// `memory` is a live `cl_mem`.
pub(super) unsafe fn locate(memory: *mut c_void) -> Option<(usize, usize)> {
    let ask = |memory, what| get_mem_object_info(memory, what).ok();
    // Sub-buffers do not nest.
    let (root, origin) = match ask(memory, CL_MEM_ASSOCIATED_MEMOBJECT)?.to_ptr() {
        0 => (memory, 0),
        parent => (parent as *mut c_void, ask(memory, CL_MEM_OFFSET)?.to_size()),
    };
    Some(match ask(root, CL_MEM_HOST_PTR)?.to_ptr() {
        0 => (root.addr(), origin),
        address => (Extent::ADDRESSES, address as usize + origin),
    })
}
