//! The types that OpenCL's label and names stand for.

use std::ffi::c_void;
use std::ptr;

use super::device::{OpenCl, OpenClSvm};
use super::location::locate;
use super::platform::DeviceKind;
use super::storage::Storage;
use crate::device::DeviceId;
use crate::dlpack::{Location, NamedDevice};
use crate::error::Result;

// SAFETY: the driver says where a `cl_mem` is, and one without a host address maps anywhere.
unsafe impl NamedDevice for OpenCl {
    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }

    fn is_preferred(&self) -> bool {
        self.info().kind != DeviceKind::Cpu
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

// SAFETY: `OpenCl` owns the label, and locates its handles.
unsafe impl NamedDevice for OpenClSvm {
    const NAME: Option<&'static str> = Some("opencl_svm");

    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }
}
