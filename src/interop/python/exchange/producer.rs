//! The table on our own type.
//!
//! Each device value has its own stream, so no one of them is current. The table names the legacy
//! default stream, and orders every tensor that passes through it with that stream.

use std::ffi::{CString, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};

use pyo3::exceptions::PySystemError;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::super::loan::Loan;
use super::super::{BufferObject, any, stream};
use super::{CAPSULE_NAME, Header, SetError, Table, Tensor};
use crate::device::DeviceType;
use crate::dlpack::ffi::DLTensor;
use crate::dlpack::{ExportOptions, ManagedTensor, Stream, Version};
use crate::dynamic::{AnyBuffer, AnyDevice};
use crate::error::{Error, Result};
use crate::layout::MAX_RANK;

static TABLE: Table = Table {
    header: Header {
        version: Version::CURRENT,
        previous: None,
    },
    allocate: Some(allocate),
    tensor_from_object: Some(tensor_from_object),
    tensor_to_object: Some(tensor_to_object),
    // A lent tensor has no deleter, so nothing would end its borrow or its mapping.
    lend_tensor: None,
    current_stream: Some(current_stream),
};

pub(in super::super) fn capsule(py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
    // SAFETY: the table is static, and is what that name promises.
    unsafe { PyCapsule::new_with_pointer(py, NonNull::from(&TABLE).cast(), CAPSULE_NAME) }
}

/// Stores the result of `work` in `out`, or raises its error.
///
/// # Safety
/// The interpreter is running, and `out` may be written.
unsafe fn answer<V>(out: *mut V, work: impl FnOnce(Python<'_>) -> PyResult<V>) -> c_int {
    let attached = |py: Python<'_>| {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(py)));
        match outcome.unwrap_or_else(|_| Err(PySystemError::new_err("a DLPack exchange panicked")))
        {
            Ok(value) => {
                // SAFETY: the caller's contract.
                unsafe { out.write(value) };
                0
            }
            Err(error) => {
                error.restore(py);
                -1
            }
        }
    };
    // SAFETY: the caller's contract.
    unsafe { Python::attach_unchecked(attached) }
}

/// # Safety
/// `object` is a live object, and `out` may be written.
unsafe extern "C" fn tensor_from_object(object: *mut PyObject, out: *mut Tensor) -> c_int {
    let export = |py: Python<'_>| {
        // SAFETY: the caller's contract.
        let object = unsafe { Bound::from_borrowed_ptr(py, object) };
        let object = object.cast::<BufferObject>()?.get();
        if let Some(tensor) = object.repeat_export(py, Version::CURRENT)? {
            return Ok(tensor.as_ptr());
        }
        let mut options = ExportOptions::new().device(object.offered());
        options.stream = stream::has_streams(object.offered()).then_some(Stream::LEGACY_DEFAULT);
        Ok(object.export(py, options)?.into_raw())
    };
    // SAFETY: as above.
    unsafe { answer(out, export) }
}

/// # Safety
/// The caller gives up `tensor`, on the terms of [`ManagedTensor::from_raw`]. The interpreter is
/// running, and `out` may be written.
unsafe extern "C" fn tensor_to_object(tensor: Tensor, out: *mut *mut PyObject) -> c_int {
    let import = |py: Python<'_>| {
        // SAFETY: the caller's contract.
        let loan = Loan::on_stream(py, unsafe { ManagedTensor::from_raw(tensor) }?, None)?;
        any::order_before_import(&loan)?;
        Ok(loan.into_tensor().into_pyobject(py)?.into_ptr())
    };
    // SAFETY: as above.
    unsafe { answer(out, import) }
}

/// # Safety
/// `out` may be written.
unsafe extern "C" fn current_stream(_: DeviceType, _: i32, out: *mut *mut c_void) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { out.write(ptr::null_mut()) };
    0
}

/// # Safety
/// `prototype` is live and has `ndim` lengths, `out` may be written, and `set_error` takes `context`.
unsafe extern "C" fn allocate(
    prototype: *mut DLTensor,
    out: *mut Tensor,
    context: *mut c_void,
    set_error: SetError,
) -> c_int {
    // SAFETY: the caller's contract.
    let outcome = catch_unwind(|| unsafe { zeros_like(&*prototype) });
    let error = match outcome
        .unwrap_or_else(|_| Err(Error::unsupported("allocate a tensor", "it panicked")))
    {
        Ok(tensor) => {
            // SAFETY: as above.
            unsafe { out.write(tensor.into_raw()) };
            return 0;
        }
        Err(error) => error,
    };
    let kind = if matches!(error, Error::OutOfMemory { .. }) {
        c"MemoryError"
    } else {
        c"RuntimeError"
    };
    let message = CString::new(error.to_string()).unwrap_or_default();
    // SAFETY: as above, and both strings outlive the call.
    unsafe { set_error(context, kind.as_ptr(), message.as_ptr()) };
    -1
}

/// # Safety
/// `shape` is null or, for an `ndim` from 1 to 64, holds that many lengths.
unsafe fn zeros_like(prototype: &DLTensor) -> Result<ManagedTensor> {
    let rank = prototype.ndim as usize;
    if rank > MAX_RANK {
        return Err(Error::descriptor(
            "ndim",
            prototype.ndim,
            format_args!("0 to {MAX_RANK}"),
        ));
    }
    if rank > 0 && prototype.shape.is_null() {
        return Err(Error::descriptor("shape", "null", "a length for each axis"));
    }
    let length = |axis| {
        // SAFETY: the caller's contract, and the axis is below the rank.
        let length = unsafe { prototype.shape.add(axis).read_unaligned() };
        usize::try_from(length).map_err(|_| Error::descriptor("shape", length, "a length"))
    };
    let shape = (0..rank).map(length).collect::<Result<Vec<_>>>()?;
    let device = AnyDevice::open(prototype.device)?;
    let buffer = AnyBuffer::zeros(&device, prototype.dtype, &shape)?;
    Ok(buffer.into_dlpack()?)
}
