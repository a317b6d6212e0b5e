//! What Python needs of a device type that it knows only by its label.

use std::ffi::c_void;

use super::memory::Memory;
use crate::device::DeviceId;
use crate::dlpack::{Location, NamedDevice};
use crate::dynamic::table::{Entry, Table};

pub(super) static LABELS: Table<Label> = Table::new();

/// The functions of [`NamedDevice`].
pub(super) struct Label {
    pub(super) wider: fn(DeviceId) -> DeviceId,
    pub(super) locate: unsafe fn(*mut c_void) -> Option<Location>,
    pub(super) maps_anywhere: fn(&dyn Memory) -> bool,
    pub(super) release_imports: fn(),
}

impl Entry for Label {
    fn of<D: NamedDevice>() -> Self {
        Self {
            wider: D::wider_label,
            locate: D::locate,
            maps_anywhere: |memory| {
                let raw = memory.raw::<D>().filter(|raw| !raw.layout.is_empty());
                raw.is_some_and(|raw| D::maps_anywhere(raw.handle.storage()))
            },
            release_imports: D::release_imports,
        }
    }
}
