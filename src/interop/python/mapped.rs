//! Catching a host tensor that points at nothing.
//!
//! A PyTorch tensor with no storage exports null plus its offset. Behind a capsule or a wrapper
//! there is no tensor to ask, so the operating system is asked instead.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::dlpack::ManagedTensor;

pub(super) fn check(tensor: &ManagedTensor) -> PyResult<()> {
    let first = tensor.place().addr().wrapping_add(tensor.byte_offset());
    if !tensor.device().device_type().is_host() || tensor.layout().is_empty() || is_mapped(first) {
        return Ok(());
    }
    Err(PyBufferError::new_err(format!(
        "cannot import a tensor that has no storage of its own: there is no memory at {first:#x}"
    )))
}

#[cfg(unix)]
fn is_mapped(address: usize) -> bool {
    // SAFETY: neither call reads or writes through a pointer.
    let status = unsafe {
        let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
        libc::msync(std::ptr::without_provenance_mut(page), 1, libc::MS_ASYNC)
    };
    status == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM)
}

/// Windows never maps the first 64 KiB.
#[cfg(not(unix))]
fn is_mapped(address: usize) -> bool {
    address >= 1 << 16
}
