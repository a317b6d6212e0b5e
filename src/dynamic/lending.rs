//! What a Python object needs to export one buffer many times.

use super::AnyBuffer;
use super::buffer::Content;
use super::erased::erase;
use crate::buffer::{RawBuffer, Rights};
use crate::device::DeviceId;
use crate::dlpack::{DlpackExport, ExportOptions, Flags, ManagedTensor};
use crate::element::DType;
use crate::error::Result;

impl AnyBuffer {
    /// # Safety
    /// `raw` holds a count of initialised elements of `dtype` that nothing writes.
    pub(crate) unsafe fn from_raw<D: DlpackExport>(dtype: DType, raw: RawBuffer<D>) -> Self {
        Self::native(dtype, erase(raw))
    }

    /// Whether code that is not ours may be able to reach the memory.
    pub(crate) fn is_seen_by_others(&self) -> bool {
        match &self.content {
            Content::Native(erased) => erased.is_seen_by_others(),
            Content::Foreign(..) => true,
        }
    }

    /// Whether the memory can go under `label` without a copy.
    pub(crate) fn can_export_as(&self, label: DeviceId) -> bool {
        match &self.content {
            Content::Native(erased) => erased.can_export_as(label),
            Content::Foreign(tensor, _) => tensor.device() == label,
        }
    }

    /// The rights to the memory, if this is its only holder and could write it.
    pub(crate) fn rights_if_unique(&mut self) -> Option<Rights> {
        match &mut self.content {
            Content::Native(erased) => erased.rights_if_unique(),
            Content::Foreign(..) => None,
        }
    }

    /// Exports under `flags`. A tensor that is passing through is always read-only.
    ///
    /// # Safety
    /// As [`export`](crate::dlpack::export::export).
    pub(crate) unsafe fn export(
        &self,
        flags: Flags,
        options: ExportOptions,
    ) -> Result<ManagedTensor> {
        match &self.content {
            // SAFETY: the same contract.
            Content::Native(erased) => unsafe { erased.export(self.dtype, flags, options) },
            Content::Foreign(..) => self.to_dlpack_with(options),
        }
    }
}
