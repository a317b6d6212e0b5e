//! The Python exception for each error.

use pyo3::exceptions::{PyBufferError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::{PyErr, Python, ffi};

use super::advice;
use crate::error::{Error, Rejected};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = match error {
            // The log is the compiler's, and quotes the user's own source.
            Error::Compile { .. } => error.to_string(),
            _ => advice::for_python(error.to_string()),
        };
        match error {
            Error::Mismatch { .. } => PyTypeError::new_err(message),
            Error::Invalid { .. } => PyValueError::new_err(message),
            Error::Descriptor { .. } | Error::Access { .. } | Error::Unsupported { .. } => {
                PyBufferError::new_err(message)
            }
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::File { kind, .. } => std::io::Error::new(kind, message).into(),
            _ => PyRuntimeError::new_err(message),
        }
    }
}

impl<V> From<Rejected<V>> for PyErr {
    fn from(rejected: Rejected<V>) -> Self {
        Error::from(rejected).into()
    }
}

/// Runs `release` with no exception set. An object is often freed by an exception on its way up,
/// and a producer's deleter may run Python code.
#[inline]
#[allow(deprecated, reason = "the newer calls need Python 3.12")]
pub(super) fn set_aside(py: Python<'_>, release: impl FnOnce()) {
    if !PyErr::occurred(py) {
        return release();
    }
    let [mut kind, mut exception, mut traceback] = [std::ptr::null_mut(); 3];
    // SAFETY: the thread is attached.
    unsafe { ffi::PyErr_Fetch(&mut kind, &mut exception, &mut traceback) };
    release();
    // SAFETY: it still is, and the references that were fetched are given back once.
    unsafe { ffi::PyErr_Restore(kind, exception, traceback) };
}
