//! Without the `opencl` feature a `cl_mem` is only passed on, and its handle is its key.

use std::ffi::c_void;

use super::super::memory::Memory;

/// # Safety
/// As with the feature, `_memory` is a live `cl_mem`.
pub(super) unsafe fn locate(_memory: *mut c_void) -> Option<(usize, usize)> {
    None
}

/// Nothing maps a `cl_mem`, so it never has a second key.
pub(in super::super) fn is_keyed_by_handle(_memory: &dyn Memory) -> bool {
    false
}
