//! Typed buffers as results.

use std::any::Any;

use pyo3::prelude::*;

use super::BufferObject;
use crate::buffer::{Buffer, RawBuffer, Rights, Scalar, SharedBuffer};
use crate::device::{Access, Device, DeviceId};
use crate::dlpack::export::export;
use crate::dlpack::{CopyPolicy, DlpackExport, ExportOptions, Flags, ManagedTensor, Purpose};
use crate::dynamic::AnyBuffer;
use crate::element::{DType, Element};
use crate::error::Result;

/// What a [`BufferObject`] holds, whatever its element type and device.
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

struct Typed<D: DlpackExport> {
    raw: RawBuffer<D>,
    dtype: DType,
}

impl<D: DlpackExport> Memory for Typed<D> {
    fn device(&self) -> DeviceId {
        self.raw.device().id()
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.raw.layout.shape()
    }

    fn strides(&self) -> &[isize] {
        self.raw.layout.strides()
    }

    fn can_export_as(&self, label: DeviceId) -> bool {
        self.raw
            .device()
            .can_export_as(self.raw.handle.storage(), label)
    }

    fn is_seen_by_others(&self) -> bool {
        self.raw.handle.is_seen_by_others()
    }

    fn buffer(&self) -> &dyn Any {
        &self.raw
    }

    unsafe fn export(&self, flags: Flags, options: ExportOptions) -> Result<ManagedTensor> {
        // SAFETY: the buffer holds a count, and the caller vouches for the flags.
        unsafe { export(&self.raw, self.dtype, flags, options) }
    }
}

impl<D: DlpackExport> Typed<D> {
    /// # Safety
    /// As [`BufferObject::new`], and `raw` holds `T`s.
    unsafe fn object<T: Element>(
        py: Python<'_>,
        mut raw: RawBuffer<D>,
        access: Access,
    ) -> PyResult<Bound<'_, BufferObject>> {
        let ends_loan = raw.handle.rights == Rights::Lent && raw.handle.is_unique();
        let dtype = T::DTYPE;
        // SAFETY: the caller's contract, and a loan is ended only by its one buffer.
        unsafe { BufferObject::new(py, Self { raw, dtype }, access, ends_loan) }
    }
}

impl<'py, T: Element, D: DlpackExport> IntoPyObject<'py> for Buffer<T, D> {
    type Target = BufferObject;
    type Output = Bound<'py, BufferObject>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        // SAFETY: a buffer is writable, and this one is consumed.
        unsafe { Typed::object::<T>(py, self.into_raw(), Access::Write) }
    }
}

impl<'py, T: Element, D: DlpackExport> IntoPyObject<'py> for SharedBuffer<T, D> {
    type Target = BufferObject;
    type Output = Bound<'py, BufferObject>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        // SAFETY: the object only lets consumers read.
        unsafe { Typed::object::<T>(py, self.into_raw(), Access::Read) }
    }
}

impl<'py, T: Element, D: DlpackExport> IntoPyObject<'py> for Scalar<T, D> {
    type Target = BufferObject;
    type Output = Bound<'py, BufferObject>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.into_buffer().into_pyobject(py)
    }
}
