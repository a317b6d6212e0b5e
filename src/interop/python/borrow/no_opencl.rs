//! Without the `opencl` feature a `cl_mem` is only passed on, and its handle is its key.

use std::ffi::c_void;

/// # Safety
/// As with the feature, `_memory` is a live `cl_mem`.
pub(super) unsafe fn locate(_memory: *mut c_void) -> Option<(usize, usize)> {
    None
}
