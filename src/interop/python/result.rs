//! Typed buffers as results.

use std::any::Any;

use pyo3::prelude::*;

use super::BufferObject;
use super::memory::Memory;
use crate::buffer::{Buffer, RawBuffer, Rights, Scalar, SharedBuffer};
use crate::device::{Access, DeviceId};
use crate::dlpack::export::export;
use crate::dlpack::{DlpackExport, ExportOptions, Flags, ManagedTensor};
use crate::element::{DType, Element};
use crate::error::Result;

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
