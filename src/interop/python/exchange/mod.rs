//! DLPack's C exchange API: a table of functions on a tensor's type, which spares a call into
//! Python for each tensor.

pub(super) mod consumer;
pub(super) mod producer;

use std::ffi::{CStr, c_char, c_int, c_void};

use pyo3::ffi::PyObject;

use crate::device::DeviceType;
use crate::dlpack::Version;
use crate::dlpack::ffi::{DLManagedTensorVersioned, DLTensor};

const CAPSULE_NAME: &CStr = c"dlpack_exchange_api";

type Tensor = *mut DLManagedTensorVersioned;
type SetError =
    unsafe extern "C" fn(context: *mut c_void, kind: *const c_char, message: *const c_char);
type Allocate = unsafe extern "C" fn(*mut DLTensor, *mut Tensor, *mut c_void, SetError) -> c_int;

/// `DLPackExchangeAPIHeader`, which every major version starts with.
#[repr(C)]
struct Header {
    version: Version,
    previous: Option<&'static Header>,
}

/// `DLPackExchangeAPI` of major version 1. Each function returns 0 on success.
#[repr(C)]
struct Table {
    header: Header,
    allocate: Option<Allocate>,
    tensor_from_object: Option<unsafe extern "C" fn(*mut PyObject, *mut Tensor) -> c_int>,
    tensor_to_object: Option<unsafe extern "C" fn(Tensor, *mut *mut PyObject) -> c_int>,
    lend_tensor: Option<unsafe extern "C" fn(*mut PyObject, *mut DLTensor) -> c_int>,
    current_stream: Option<unsafe extern "C" fn(DeviceType, i32, *mut *mut c_void) -> c_int>,
}
