//! Buffers of run-time type, and bare tensors, as arguments and results.

use std::any::Any;

use pyo3::Borrowed;
use pyo3::prelude::*;

use super::BufferObject;
use super::labels::LABELS;
use super::loan::Loan;
use super::memory::Memory;
use super::own::{Claim, Lender};
use super::receive::{Consumer, by_method, receive};
use crate::buffer::Rights;
use crate::device::{Access, DeviceId};
use crate::dlpack::{ExportOptions, Flags, ManagedTensor, NamedDevice, Stream};
use crate::dynamic::AnyBuffer;
use crate::dynamic::table::{Entry, Table};
use crate::element::DType;
use crate::error::{Error, Result};

impl FromPyObject<'_, '_> for AnyBuffer {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(ours) = object.cast_exact::<BufferObject>()
            && let Some(buffer) = lend(object.py(), ours.get())?
        {
            return Ok(buffer);
        }
        let mut loan = receive(object, &Untyped, Access::Read)?;
        if !order_before_import(&loan)? {
            // With no stream of our own, the producer has to bring its work to the default one.
            drop(loan);
            loan = by_method(object, &Untyped, Access::Read, None)?;
        }
        loan.borrow(object.py(), Access::Read)?;
        Ok(Self::from_dlpack(loan.into_tensor())?)
    }
}

static IMPORTERS: Table<Importer> = Table::new();

/// What an argument needs of the type of device that an import would pick.
///
/// None of it calls Python, or no program that registers a backend would link outside an interpreter.
struct Importer {
    holds: fn(&dyn Memory) -> bool,
    /// The claim is the lender's, for reading.
    share: unsafe fn(Lender, Claim) -> Result<Option<AnyBuffer>>,
    order: fn(&Loan) -> Result<()>,
}

impl Entry for Importer {
    fn of<D: NamedDevice>() -> Self {
        Self {
            holds: |memory| memory.raw::<D>().is_some(),
            // SAFETY: the loan is read-only, and its shared borrow keeps Rust from writing.
            share: |lender, claim| unsafe {
                let dtype = lender.memory.dtype();
                let raw = lender.share::<D>(claim, None, Rights::ReadOnly)?;
                Ok(raw.map(|raw| AnyBuffer::from_raw(dtype, raw)))
            },
            order: |loan| loan.order_before(&D::for_tensor(loan.tensor())?),
        }
    }
}

/// Shares our own object's storage, if it is on the type of device that an import would pick.
fn lend(py: Python<'_>, object: &BufferObject) -> PyResult<Option<AnyBuffer>> {
    let importer = IMPORTERS.get(object.label_for(&Untyped).device_type());
    let Some(importer) = importer.filter(|importer| (importer.holds)(object.memory())) else {
        return Ok(None);
    };
    let lender = object.lender();
    // SAFETY: the claim is this lender's, and only for reading.
    unsafe {
        let claim = lender.claim(py, Access::Read)?;
        Ok((importer.share)(lender, claim)?)
    }
}

pub(crate) fn add_backend<D: NamedDevice>() -> Result<()> {
    LABELS.add::<D>().and(IMPORTERS.add::<D>())
}

/// Takes any label, on the default stream, where a tensor that only passes through stays.
struct Untyped;

impl Consumer for Untyped {
    const TAKES_STREAMS: bool = true;

    fn other_label(&self, _found: DeviceId) -> Option<DeviceId> {
        None
    }

    fn stream(&self, _label: DeviceId) -> Option<Stream> {
        None
    }
}

/// Makes the device that [`AnyBuffer::from_dlpack`] will pick wait for the data. False if there
/// is no such device, and the data is not on the default stream either.
pub(super) fn order_before_import(loan: &Loan) -> Result<bool> {
    let Some(stream) = loan.ready_on else {
        return Ok(true);
    };
    let tensor = loan.tensor();
    // Elements smaller than a byte only pass through.
    let importer = (IMPORTERS.get(tensor.device().device_type()))
        .filter(|_| tensor.dtype().total_bits().is_multiple_of(8));
    match importer.map(|importer| (importer.order)(loan)) {
        Some(Err(Error::Unavailable { .. })) | None => Ok(stream == Stream::LEGACY_DEFAULT),
        Some(outcome) => outcome.map(|()| true),
    }
}

impl Memory for AnyBuffer {
    fn device(&self) -> DeviceId {
        self.device()
    }

    fn dtype(&self) -> DType {
        self.dtype()
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn strides(&self) -> &[isize] {
        self.strides()
    }

    fn can_export_as(&self, label: DeviceId) -> bool {
        self.can_export_as(label)
    }

    fn is_seen_by_others(&self) -> bool {
        self.is_seen_by_others()
    }

    fn buffer(&self) -> &dyn Any {
        self
    }

    unsafe fn export(&self, flags: Flags, options: ExportOptions) -> Result<ManagedTensor> {
        // SAFETY: the same contract.
        let export = |options| unsafe { self.export(flags, options) };
        match export(options) {
            // A tensor that only passes through has no stream to order, and is on that one already.
            Err(Error::Unsupported { .. }) if options.stream == Some(Stream::LEGACY_DEFAULT) => {
                export(ExportOptions {
                    stream: None,
                    ..options
                })
            }
            outcome => outcome,
        }
    }
}

/// The object is writable if this was the memory's only holder, and could write it.
impl<'py> IntoPyObject<'py> for AnyBuffer {
    type Target = BufferObject;
    type Output = Bound<'py, BufferObject>;
    type Error = PyErr;

    fn into_pyobject(mut self, py: Python<'py>) -> PyResult<Self::Output> {
        let rights = self.rights_if_unique().unwrap_or(Rights::ReadOnly);
        let access = if rights == Rights::ReadOnly {
            Access::Read
        } else {
            Access::Write
        };
        // SAFETY: both writing and the end of a loan are left to the only holder.
        unsafe { BufferObject::new(py, self, access, rights == Rights::Lent) }
    }
}

/// The object is writable unless the tensor is read-only, overlaps itself or has no backend.
impl<'py> IntoPyObject<'py> for ManagedTensor {
    type Target = BufferObject;
    type Output = Bound<'py, BufferObject>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let flags = self.flags() | Flags::IS_COPIED;
        // SAFETY: the flag only makes the import writable. No typed buffer comes of it, and the
        // object's exports do not repeat the claim.
        let tensor = unsafe { self.rewrap(flags, |tensor| tensor) };
        AnyBuffer::from_dlpack(tensor)?.into_pyobject(py)
    }
}
