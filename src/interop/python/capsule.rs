//! Tensors in and out of `dltensor` capsules.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::PyCapsule;
use pyo3::{Borrowed, ffi};

use super::error::set_aside;
use crate::device::DeviceId;
use crate::dlpack::ffi::DLManagedTensorVersioned;
use crate::dlpack::{Flags, ManagedTensor};
use crate::error::Result;

/// One of the two structs that a capsule can hold.
struct Kind {
    name: &'static CStr,
    used_name: &'static CStr,
    take: unsafe fn(*mut c_void) -> Result<ManagedTensor>,
}

const VERSIONED: Kind = Kind {
    name: c"dltensor_versioned",
    used_name: c"used_dltensor_versioned",
    // SAFETY: the caller of `take` owns a struct of this kind.
    take: |tensor| unsafe { ManagedTensor::from_raw(tensor.cast()) },
};

const LEGACY: Kind = Kind {
    name: c"dltensor",
    used_name: c"used_dltensor",
    // SAFETY: as above.
    take: |tensor| unsafe { ManagedTensor::from_raw_legacy(tensor.cast()) },
};

/// # Safety
/// `capsule` is a capsule, which keeps its name for `'a`. The thread is attached.
unsafe fn name_of<'a>(capsule: *mut ffi::PyObject) -> &'a CStr {
    // SAFETY: the caller's contract; a name is null or ends in a zero byte.
    unsafe {
        ffi::PyCapsule_GetName(capsule)
            .as_ref()
            .map_or(c"", |name| CStr::from_ptr(name))
    }
}

/// Consumes a capsule, going by its name and not by what was asked of its producer.
pub(super) fn take(object: Borrowed<'_, '_, PyAny>) -> PyResult<ManagedTensor> {
    if !object.is_instance_of::<PyCapsule>() {
        let found = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "__dlpack__ returned {found}, expected a capsule"
        )));
    }
    let capsule = object.as_ptr();
    let (kind, pointer) = with_critical_section(&object, || {
        // SAFETY: it is a capsule, and no other consumer can rename it in this section.
        let name = unsafe { name_of(capsule) };
        let kind = [VERSIONED, LEGACY]
            .into_iter()
            .find(|kind| kind.name == name);
        let kind = kind.ok_or_else(|| wrong_name(name))?;
        // SAFETY: neither call fails on a capsule of that name, and the new name is static.
        unsafe {
            let pointer = ffi::PyCapsule_GetPointer(capsule, kind.name.as_ptr());
            ffi::PyCapsule_SetName(capsule, kind.used_name.as_ptr());
            Ok::<_, PyErr>((kind, pointer))
        }
    })?;
    // SAFETY: the name is the producer's promise of a tensor, and renaming made it ours.
    Ok(unsafe { (kind.take)(pointer) }?)
}

#[cold]
fn wrong_name(name: &CStr) -> PyErr {
    if name == VERSIONED.used_name || name == LEGACY.used_name {
        return PyBufferError::new_err("cannot import a DLPack capsule that was already consumed");
    }
    PyTypeError::new_err(format!(
        "cannot import a capsule named {name:?}, expected \"dltensor_versioned\" or \"dltensor\""
    ))
}

/// Puts a tensor that we have just exported in a capsule of its own kind.
#[inline]
pub(super) fn wrap(py: Python<'_>, mut tensor: ManagedTensor) -> PyResult<Bound<'_, PyAny>> {
    let kind = if tensor.is_legacy() {
        LEGACY
    } else {
        VERSIONED
    };
    let is_legacy = tensor.is_legacy();
    // PyTorch, given a device that it knows but lacks, calls the deleter and leaves the capsule
    // unrenamed. This witness lets the destructor see that the tensor is gone.
    let witness = (tensor.device() != DeviceId::CPU).then(|| Arc::new(()));
    let watcher = witness.as_ref().map(Arc::downgrade);
    if let Some(witness) = witness {
        let flags = if is_legacy {
            Flags::NONE
        } else {
            tensor.flags()
        };
        // SAFETY: the new tensor holds the old one, and a legacy one loses its flags again below.
        tensor = unsafe { tensor.rewrap(flags, |tensor| (witness, tensor)) };
    }
    let pointer = match is_legacy {
        true => tensor.into_raw_legacy()?.cast(),
        false => tensor.into_raw().cast(),
    };
    // SAFETY: the tensor is ours and of that kind. The destructor takes the watcher back.
    unsafe {
        let capsule = new_capsule(py, &kind, pointer)?;
        if let Some(watcher) = watcher {
            ffi::PyCapsule_SetContext(capsule.as_ptr(), watcher.into_raw().cast_mut().cast());
            ffi::PyCapsule_SetDestructor(capsule.as_ptr(), Some(destroy_watched));
        }
        Ok(capsule)
    }
}

/// As [`wrap`], for a tensor on the CPU.
///
/// # Safety
/// The caller gives up a live tensor.
#[inline]
pub(super) unsafe fn wrap_versioned(
    py: Python<'_>,
    tensor: NonNull<DLManagedTensorVersioned>,
) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: the same contract.
    unsafe { new_capsule(py, &VERSIONED, tensor.as_ptr().cast()) }
}

/// # Safety
/// The caller gives up a live tensor of that kind.
#[inline]
unsafe fn new_capsule<'py>(
    py: Python<'py>,
    kind: &Kind,
    tensor: *mut c_void,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the name is static. If there is no capsule to own the tensor, it is still ours.
    unsafe {
        let capsule = ffi::PyCapsule_New(tensor, kind.name.as_ptr(), Some(destroy));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| drop((kind.take)(tensor)))
    }
}

/// Deletes the tensor unless a consumer has taken it.
///
/// # Safety
/// `capsule` came from [`new_capsule`] and is being freed.
unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls a destructor attached, and a consumer's new name outlives the capsule.
    let name = unsafe { name_of(capsule) };
    if let Some(kind) = [&VERSIONED, &LEGACY]
        .into_iter()
        .find(|kind| kind.name == name)
    {
        // SAFETY: the thread is attached, and under its first name the capsule owns the tensor.
        unsafe { delete_contents(capsule, kind) }
    }
}

/// # Safety
/// The thread is attached, and `capsule` owns a tensor of that kind that is not used again.
#[cold]
unsafe fn delete_contents(capsule: *mut ffi::PyObject, kind: &Kind) {
    // SAFETY: the caller's contract.
    unsafe {
        let tensor = (kind.take)(ffi::PyCapsule_GetPointer(capsule, kind.name.as_ptr()));
        set_aside(Python::assume_attached(), || drop(tensor));
    }
}

/// As [`destroy`], unless the tensor's deleter has already run.
///
/// # Safety
/// As [`destroy`], and the capsule's context is its watcher.
unsafe extern "C" fn destroy_watched(capsule: *mut ffi::PyObject) {
    // SAFETY: the caller's contract; the watcher is taken back only here.
    unsafe {
        if Weak::<()>::from_raw(ffi::PyCapsule_GetContext(capsule).cast()).strong_count() > 0 {
            destroy(capsule);
        }
    }
}
