//! A library that C programs call with DLPack tensors. `example.h` declares it.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::ptr;

use devbuf::dlpack::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use devbuf::prelude::*;

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Keeps the error for [`example_last_error`].
fn recorded<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    let record = |error: Error| LAST_ERROR.set(CString::new(error.to_string()).unwrap_or_default());
    work().map_err(record).ok()
}

/// Why this thread's last call failed. Valid until its next call.
#[unsafe(no_mangle)]
pub extern "C" fn example_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|error| error.as_ptr())
}

/// A new `f32` matrix of 0, 1, 2, …, or null.
#[unsafe(no_mangle)]
pub extern "C" fn example_counting(rows: usize, columns: usize) -> *mut DLManagedTensorVersioned {
    recorded(|| {
        let zeros = Buffer::<f32, _>::zeros(&Cpu::new(), &[rows, columns])?;
        Ok(zeros
            .map(|_| element_index().cast::<f32>())?
            .into_dlpack()?
            .into_raw())
    })
    .unwrap_or(ptr::null_mut())
}

/// Takes an `f32` tensor, and returns its transpose over the same memory, or null.
///
/// # Safety
/// As [`ManagedTensor::from_raw`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_transpose(
    tensor: *mut DLManagedTensorVersioned,
) -> *mut DLManagedTensorVersioned {
    recorded(|| {
        // SAFETY: the caller's contract.
        let tensor = unsafe { ManagedTensor::from_raw(tensor) }?;
        let matrix = SharedBuffer::<f32, _>::from_dlpack(&Cpu::new(), tensor)?;
        Ok(matrix.transpose().to_dlpack()?.into_raw())
    })
    .unwrap_or(ptr::null_mut())
}

/// Takes a legacy `f32` tensor, and returns the sum of its elements, or NaN.
///
/// # Safety
/// As [`ManagedTensor::from_raw`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_sum_legacy(tensor: *mut DLManagedTensor) -> f32 {
    recorded(|| {
        // SAFETY: the caller's contract.
        let tensor = unsafe { ManagedTensor::from_raw_legacy(tensor) }?;
        SharedBuffer::<f32, _>::from_dlpack(&Cpu::new(), tensor)?.sum()
    })
    .unwrap_or(f32::NAN)
}

/// Multiplies a borrowed `f32` tensor in place. Returns 0, or -1 on failure.
///
/// # Safety
/// As [`ViewMut::from_dl_tensor`], for the length of the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_scale(tensor: &DLTensor, factor: f32) -> c_int {
    recorded(|| {
        // SAFETY: the caller's contract.
        unsafe { ViewMut::<f32, _>::from_dl_tensor(&Cpu::new(), tensor) }?
            .map_in_place(|x| x * factor)
    })
    .map_or(-1, |()| 0)
}

/// Lends three `f32` zeros to `callback`, and returns their sum afterwards, or NaN.
#[unsafe(no_mangle)]
pub extern "C" fn example_lend(callback: extern "C" fn(&DLTensor)) -> f32 {
    recorded(|| {
        let mut buffer = Buffer::<f32, _>::zeros(&Cpu::new(), &[3])?;
        callback(&*buffer.as_dl_tensor_mut()?);
        buffer.sum()
    })
    .unwrap_or(f32::NAN)
}
