//! What a backend implements to be found by its label.

use std::ffi::c_void;

use super::{DlpackExport, DlpackImport};
use crate::device::DeviceId;
use crate::error::Result;

/// The device type that a label stands for, when text or a tensor names it and no Rust type does.
///
/// [`register`](crate::register) makes one known. The functions from `wider_label` on serve Python.
///
/// # Safety
/// If one memory can go under a handle and under another label too, [`locate`](Self::locate) tells the
/// truth about it. Python's borrows are kept by address, and it could otherwise be written twice at once.
pub unsafe trait NamedDevice: DlpackImport + DlpackExport {
    /// A name of its own, for a second kind of memory under a label that another type owns. Text then
    /// finds it by this name, and tensors never do.
    const NAME: Option<&'static str> = None;

    /// Opens the device with this ordinal.
    ///
    /// # Errors
    /// If there is none, or no driver.
    fn open(ordinal: usize) -> Result<Self>;

    /// Whether `auto` may choose it over the CPU.
    fn is_preferred(&self) -> bool {
        Self::NAME.is_none()
    }

    /// A label that more frameworks know than `own`. A Python object announces it, if its memory
    /// can go under it without a copy.
    fn wider_label(own: DeviceId) -> DeviceId {
        own
    }

    /// Where the memory behind a tensor's handle is. With `None` it overlaps no other handle's.
    ///
    /// # Safety
    /// `handle` is the `data` of a live tensor with this type's label, from any producer.
    unsafe fn locate(handle: *mut c_void) -> Option<Location> {
        let _ = handle;
        None
    }

    /// Whether the host can map `storage` at an address that [`locate`](Self::locate) cannot know. It is
    /// then kept from Python under the `cpu` label.
    fn maps_anywhere(storage: &Self::Storage) -> bool {
        let _ = storage;
        false
    }

    /// Runs the deleters of dropped imports, if the backend puts those off.
    fn release_imports() {}
}

/// Where byte 0 of a handle's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// At this address of the host's.
    Host(usize),
    /// Within another handle's memory, so many bytes in.
    Within(*mut c_void, usize),
}
