//! What our Python objects hold, and how it is exported.

use std::any::Any;

use pyo3::prelude::*;

use crate::buffer::RawBuffer;
use crate::device::{Access, Device, DeviceId};
use crate::dlpack::{CopyPolicy, ExportOptions, Flags, ManagedTensor, Purpose};
use crate::dynamic::AnyBuffer;
use crate::element::DType;
use crate::error::Result;

/// What a [`BufferObject`](super::BufferObject) holds, whatever its element type and device.
pub(super) trait Memory: Send + Sync + 'static {
    fn device(&self) -> DeviceId;
    fn dtype(&self) -> DType;
    fn shape(&self) -> &[usize];
    fn strides(&self) -> &[isize];
    fn can_export_as(&self, label: DeviceId) -> bool;

    /// Whether a framework's array may be over the same memory.
    fn is_seen_by_others(&self) -> bool;

    /// A [`RawBuffer`] or an [`AnyBuffer`].
    fn buffer(&self) -> &dyn Any;

    /// # Safety
    /// `flags` is `READ_ONLY`, or else none if the memory is writable and no buffer reaches it.
    unsafe fn export(&self, flags: Flags, options: ExportOptions) -> Result<ManagedTensor>;
}

impl dyn Memory {
    /// The buffer, if it is on a `D`.
    pub(super) fn raw<D: Device>(&self) -> Option<&RawBuffer<D>> {
        let buffer = self.buffer();
        (buffer.downcast_ref()).or_else(|| buffer.downcast_ref::<AnyBuffer>()?.raw())
    }

    /// Exports for `access`, and lets other threads run if that may take a while.
    ///
    /// # Safety
    /// With [`Access::Write`] the memory is writable.
    #[inline]
    pub(super) unsafe fn export_for(
        &self,
        py: Python<'_>,
        access: Access,
        options: ExportOptions,
    ) -> Result<ManagedTensor> {
        // SAFETY: the caller's contract.
        let export = || unsafe { self.export(flags_for(access), options) };
        match options.copy != CopyPolicy::Always && self.device() == DeviceId::CPU {
            true => export(),
            false => py.detach(export),
        }
    }

    /// A tensor that says where the memory is, and whose data need not be complete.
    ///
    /// # Safety
    /// As [`export_for`](Self::export_for).
    #[inline]
    pub(super) unsafe fn locate(&self, py: Python<'_>, access: Access) -> Result<ManagedTensor> {
        let options = ExportOptions {
            purpose: Purpose::Locate,
            ..ExportOptions::new()
        };
        // SAFETY: the same contract.
        unsafe { self.export_for(py, access, options) }
    }
}

#[inline]
pub(super) fn flags_for(access: Access) -> Flags {
    match access {
        Access::Write => Flags::NONE,
        _ => Flags::READ_ONLY,
    }
}

/// For an export after which those who have the memory under `label` see all our work on it.
pub(super) fn publishing(label: DeviceId) -> ExportOptions {
    ExportOptions {
        purpose: Purpose::Publish,
        ..ExportOptions::new().device(label)
    }
}
