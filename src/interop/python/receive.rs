//! Getting a tensor out of a Python object, by the quickest way that it offers.

use std::ptr;

use pyo3::Borrowed;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use super::loan::Loan;
use super::once::{Once, name};
use super::stream::{self, has_streams};
use super::{BufferObject, capsule, exchange, mapped};
use crate::device::{Access, DeviceId, DeviceType};
use crate::dlpack::{DlpackImport, Flags, Stream, TensorBuilder, Version};
use crate::element::Element;
use crate::error::{Error, Result};

/// The side that will use the tensor.
pub(super) trait Consumer {
    /// Whether it can use any memory that has streams. If not, the producer is asked less.
    const TAKES_STREAMS: bool;

    /// The label to ask for if `found` will not do. The same memory may have several.
    fn other_label(&self, found: DeviceId) -> Option<DeviceId>;

    /// The stream on which it would use memory with this label.
    fn stream(&self, label: DeviceId) -> Option<Stream>;
}

/// The device that imports from `label`, found before there is a tensor.
pub(super) fn device_for<D: DlpackImport>(label: DeviceId) -> Result<D> {
    // SAFETY: an empty tensor describes no memory.
    D::for_tensor(&unsafe {
        TensorBuilder::new(ptr::null_mut(), label, u8::DTYPE, &[0]).build(())
    }?)
}

/// The object's tensor, under a label that the consumer takes if it has one. It is not yet borrowed.
#[inline(always)]
pub(super) fn receive(
    object: Borrowed<'_, '_, PyAny>,
    consumer: &impl Consumer,
    access: Access,
) -> PyResult<Box<Loan>> {
    let py = object.py();
    if let Ok(ours) = object.cast_exact::<BufferObject>() {
        return Loan::new(py, ours.get().export_to(py, consumer)?);
    }
    if object.is_instance_of::<PyCapsule>() {
        let loan = Loan::on_stream(py, capsule::take(object)?, None)?;
        return mapped::check(loan.tensor()).map(|()| loan);
    }
    let loan = as_offered(object, consumer, access)?;
    match consumer.other_label(loan.tensor().device()) {
        None => Ok(loan),
        Some(label) => {
            // An export under one label can rule out another, as a mapping of a `cl_mem` does.
            drop(loan);
            relabelled(object, consumer, access, label)
        }
    }
}

#[inline(always)]
fn as_offered(
    object: Borrowed<'_, '_, PyAny>,
    consumer: &impl Consumer,
    access: Access,
) -> PyResult<Box<Loan>> {
    exchange::consumer::receive(object, access, || by_method(object, consumer, access, None))
}

/// The same memory under `label`, or else under its own, so that the error can name that.
#[cold]
fn relabelled(
    object: Borrowed<'_, '_, PyAny>,
    consumer: &impl Consumer,
    access: Access,
    label: DeviceId,
) -> PyResult<Box<Loan>> {
    match by_method(object, consumer, access, Some(label)) {
        Ok(loan) if !loan.tensor().flags().contains(Flags::IS_COPIED) => Ok(loan),
        Err(error) if !error.is_instance_of::<PyException>(object.py()) => Err(error),
        _ => as_offered(object, consumer, access),
    }
}

/// Calls `__dlpack__`, with fewer keywords each time that it raises `TypeError`.
pub(super) fn by_method<C: Consumer>(
    object: Borrowed<'_, '_, PyAny>,
    consumer: &C,
    access: Access,
    label: Option<DeviceId>,
) -> PyResult<Box<Loan>> {
    let py = object.py();
    let Some(method) = object.getattr_opt(name!(py, "__dlpack__"))? else {
        let found = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "cannot import {found} as a buffer: it has no __dlpack__"
        )));
    };
    let announced = match label {
        None if C::TAKES_STREAMS => announced_device(object)?,
        _ => label,
    };
    // Always named, as PyTorch takes a missing stream to mean no ordering at all.
    let stream = announced
        .filter(|&announced| has_streams(announced))
        .map(|announced| {
            (
                announced,
                consumer.stream(announced).unwrap_or(Stream::LEGACY_DEFAULT),
            )
        });
    let mut keywords = match (stream, label) {
        (None, None) => usual_keywords(py, access)?,
        _ => keywords(
            py,
            stream.map(|(on, stream)| stream::encode(on, stream)),
            access,
            label,
        )?,
    };
    let capsule = loop {
        match method.call((), Some(&keywords)) {
            Err(error)
                if error.is_instance_of::<PyTypeError>(py)
                    && label.is_none()
                    && !keywords.is_empty() =>
            {
                keywords = keywords.copy()?;
                keywords.call_method0(name!(py, "popitem"))?;
            }
            outcome => break outcome?,
        }
    };
    let ready_on = stream
        .filter(|_| !keywords.is_empty())
        .map(|(_, stream)| stream);
    let loan = Loan::on_stream(py, capsule::take(capsule.as_borrowed())?, ready_on)?;
    let may_be_a_copy = || keywords.contains("copy").map(|forbade| !forbade);
    if access == Access::Write
        && loan.tensor().flags().contains(Flags::IS_COPIED)
        && may_be_a_copy()?
    {
        let reason = "its producer does not take copy=False and may have made a copy";
        return Err(Error::access("import a tensor for writing in place", reason).into());
    }
    Ok(loan)
}

/// In the order in which the protocol gained them.
fn keywords(
    py: Python<'_>,
    stream: Option<isize>,
    access: Access,
    label: Option<DeviceId>,
) -> PyResult<Bound<'_, PyDict>> {
    let keywords = PyDict::new(py);
    if let Some(stream) = stream {
        keywords.set_item(name!(py, "stream"), stream)?;
    }
    let Version { major, minor } = Version::CURRENT;
    keywords.set_item(name!(py, "max_version"), (major, minor))?;
    if access == Access::Write || label.is_some() {
        keywords.set_item(name!(py, "copy"), false)?;
    }
    if let Some(label) = label {
        keywords.set_item(
            name!(py, "dl_device"),
            (label.device_type().0, label.ordinal()),
        )?;
    }
    Ok(keywords)
}

fn usual_keywords(py: Python<'_>, access: Access) -> PyResult<Bound<'_, PyDict>> {
    static MADE: [Once<Py<PyDict>>; 2] = [const { Once::new() }; 2];
    let make = || keywords(py, None, access, None).map(Bound::unbind);
    let made = MADE[usize::from(access == Access::Write)].get_or_make(py, make)?;
    Ok(made.bind(py).clone())
}

fn announced_device(object: Borrowed<'_, '_, PyAny>) -> PyResult<Option<DeviceId>> {
    let Some(method) = object.getattr_opt(name!(object.py(), "__dlpack_device__"))? else {
        return Ok(None);
    };
    let (device_type, ordinal) = method.call0()?.extract()?;
    Ok(Some(DeviceId::new(DeviceType(device_type), ordinal)))
}
