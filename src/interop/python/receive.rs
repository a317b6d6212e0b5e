//! Getting a tensor out of a Python object, by the quickest way that it offers.

use std::mem::ManuallyDrop;
use std::ptr;

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{Borrowed, intern};

use super::borrow::Borrow;
use super::stream::{self, has_streams};
use super::{BufferObject, capsule, exchange, shutdown};
use crate::device::{Access, DeviceId, DeviceType};
use crate::dlpack::{DlpackImport, Flags, ManagedTensor, Stream, TensorBuilder, Version};
use crate::element::Element;
use crate::error::Result;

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

/// A producer's tensor, not yet borrowed.
pub(super) struct Received {
    pub(super) tensor: ManagedTensor,
    /// The stream whose queued work completes the data, if the tensor does not know.
    pub(super) ready_on: Option<Stream>,
}

impl Received {
    #[inline(always)]
    pub(super) fn from_object(
        object: Borrowed<'_, '_, PyAny>,
        consumer: &impl Consumer,
        access: Access,
    ) -> PyResult<Self> {
        if let Ok(ours) = object.cast_exact::<BufferObject>() {
            return Ok(Self {
                tensor: ours.get().export_to(object.py(), consumer)?,
                ready_on: None,
            });
        }
        let received = match exchange::consumer::receive(object, access)? {
            Some(received) => received,
            None if object.is_instance_of::<PyCapsule>() => {
                return Ok(Self::unordered(capsule::take(object)?));
            }
            None => Self::from_method(object, consumer, access, None)?,
        };
        match consumer.other_label(received.tensor.device()) {
            None => Ok(received),
            Some(label) => received.relabelled(object, consumer, access, label),
        }
    }

    /// Calls `__dlpack__`, with fewer keywords each time that it raises `TypeError`.
    pub(super) fn from_method<C: Consumer>(
        object: Borrowed<'_, '_, PyAny>,
        consumer: &C,
        access: Access,
        label: Option<DeviceId>,
    ) -> PyResult<Self> {
        let py = object.py();
        let Some(method) = object.getattr_opt(intern!(py, "__dlpack__"))? else {
            let found = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "cannot import {found} as a buffer: it has no __dlpack__"
            )));
        };
        let keywords = PyDict::new(py);
        let announced = if C::TAKES_STREAMS && label.is_none() {
            announced_device(object)?
        } else {
            label
        };
        let mut ready_on = None;
        if let Some(announced) = announced.filter(|&announced| has_streams(announced)) {
            // Always named, as PyTorch takes a missing stream to mean no ordering at all.
            let stream =
                *ready_on.insert(consumer.stream(announced).unwrap_or(Stream::LEGACY_DEFAULT));
            keywords.set_item(intern!(py, "stream"), stream::encode(announced, stream))?;
        }
        keywords.set_item(
            intern!(py, "max_version"),
            (Version::CURRENT.major, Version::CURRENT.minor),
        )?;
        if access == Access::Write || label.is_some() {
            keywords.set_item(intern!(py, "copy"), false)?;
        }
        if let Some(label) = label {
            keywords.set_item(
                intern!(py, "dl_device"),
                (label.device_type().0, label.ordinal()),
            )?;
        }
        let capsule = loop {
            match method.call((), Some(&keywords)) {
                Err(error)
                    if error.is_instance_of::<PyTypeError>(py)
                        && label.is_none()
                        && !keywords.is_empty() =>
                {
                    // The last one added is the newest in the protocol.
                    keywords.call_method0(intern!(py, "popitem"))?;
                }
                outcome => break outcome?,
            }
        };
        let tensor = capsule::take(capsule.as_borrowed())?;
        let took_stream =
            ready_on.is_some() && !keywords.is_empty() && has_streams(tensor.device());
        Ok(if took_stream {
            Self { tensor, ready_on }
        } else {
            Self::unordered(tensor)
        })
    }

    /// A tensor for which no stream was named, which means the default one.
    pub(super) fn unordered(tensor: ManagedTensor) -> Self {
        Self {
            ready_on: has_streams(tensor.device()).then_some(Stream::LEGACY_DEFAULT),
            tensor,
        }
    }

    /// The same memory under `label`. Failing that, a tensor under its own label, so that the
    /// error can name it.
    #[cold]
    fn relabelled(
        self,
        object: Borrowed<'_, '_, PyAny>,
        consumer: &impl Consumer,
        access: Access,
        label: DeviceId,
    ) -> PyResult<Self> {
        // A live export under one label can rule out the other, as a mapping of a `cl_mem` does.
        drop(self);
        match Self::from_method(object, consumer, access, Some(label)) {
            Ok(received) if !received.tensor.flags().contains(Flags::IS_COPIED) => Ok(received),
            Err(error) if !error.is_instance_of::<PyException>(object.py()) => Err(error),
            _ => match exchange::consumer::receive(object, access)? {
                Some(received) => Ok(received),
                None => Self::from_method(object, consumer, access, None),
            },
        }
    }

    /// Makes `device`'s later work wait for the data.
    #[inline]
    pub(super) fn order_before(&self, device: &impl DlpackImport) -> Result<()> {
        match (self.ready_on, device.consumer_stream()) {
            (Some(theirs), Some(ours)) if theirs != ours => device.wait_for_stream(theirs),
            _ => Ok(()),
        }
    }

    /// Borrows the memory for as long as the result, or what is made of it, lives.
    #[inline(always)]
    pub(super) fn borrow(self, py: Python<'_>, access: Access) -> PyResult<ManagedTensor> {
        let borrow = Borrow::checked(py, &self.tensor, access)?;
        self.hold(py, borrow)
    }

    /// Makes the tensor safe to drop on any thread and at any time.
    #[inline(always)]
    pub(super) fn hold(self, py: Python<'_>, borrow: Option<Borrow>) -> PyResult<ManagedTensor> {
        shutdown::watch(py)?;
        // Only the borrow decides who may write, so the tensor must not claim to be unique.
        let flags = Flags(self.tensor.flags().0 & !Flags::IS_COPIED.0);
        // SAFETY: the loan holds the tensor, and the flags promise no more than its own.
        Ok(unsafe {
            self.tensor.rewrap(flags, |tensor| Loan {
                borrow,
                tensor: ManuallyDrop::new(tensor),
            })
        })
    }
}

struct Loan {
    borrow: Option<Borrow>,
    tensor: ManuallyDrop<ManagedTensor>,
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        // First, since once the memory is freed its address can be another array's.
        self.borrow = None;
        // SAFETY: the field is not used again.
        shutdown::drop_or_leak(unsafe { ManuallyDrop::take(&mut self.tensor) });
    }
}

fn announced_device(object: Borrowed<'_, '_, PyAny>) -> PyResult<Option<DeviceId>> {
    let Some(method) = object.getattr_opt(intern!(object.py(), "__dlpack_device__"))? else {
        return Ok(None);
    };
    let (device_type, ordinal) = method.call0()?.extract()?;
    Ok(Some(DeviceId::new(DeviceType(device_type), ordinal)))
}
