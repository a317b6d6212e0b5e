//! The type that the OpenCL label stands for.

use std::ffi::c_void;
use std::ptr;

use super::device::OpenCl;
use super::location::locate;
use super::storage::Storage;
use crate::device::DeviceId;
use crate::dlpack::{Location, NamedDevice};
use crate::error::Result;

// SAFETY: the driver says where a `cl_mem` is, and one without a host address maps anywhere.
unsafe impl NamedDevice for OpenCl {
    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }

    fn wider_label(_own: DeviceId) -> DeviceId {
        DeviceId::CPU
    }

    unsafe fn locate(handle: *mut c_void) -> Option<Location> {
        // SAFETY: a live tensor with this label holds a live `cl_mem`.
        let found = unsafe { locate(handle) }.ok()?;
        let within = Location::Within(ptr::without_provenance_mut(found.root), found.offset);
        Some(found.host.map_or(within, Location::Host))
    }

    fn maps_anywhere(storage: &Storage) -> bool {
        !storage.has_host_address()
    }
}
