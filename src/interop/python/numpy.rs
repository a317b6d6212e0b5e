//! Speaking NumPy's language, without depending on it.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::element::{DType, DTypeCode};

/// Rust's names would mislead: to NumPy, "u8" is eight bytes wide.
pub(super) fn dtype_name(dtype: DType) -> String {
    let family = match dtype.code() {
        _ if dtype.lanes() != 1 => return dtype.to_string(),
        DTypeCode::INT => "int",
        DTypeCode::UINT => "uint",
        DTypeCode::FLOAT => "float",
        DTypeCode::BFLOAT => "bfloat",
        DTypeCode::COMPLEX => "complex",
        _ => return dtype.to_string(),
    };
    format!("{family}{}", dtype.bits())
}

/// Serves `__array__` for a DLPack producer.
pub(super) fn to_array<'py>(
    producer: &Bound<'py, PyAny>,
    dtype: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = producer.py();
    let (numpy, keywords) = (py.import("numpy")?, PyDict::new(py));
    keywords.set_item("device", "cpu")?;
    keywords.set_item("copy", copy == Some(true))?;
    let array = numpy.call_method("from_dlpack", (producer,), Some(&keywords))?;
    // A copy that was asked for has been made, but one that was forbidden still is.
    keywords.set_item("copy", copy.filter(|&copy| !copy))?;
    numpy.call_method("asarray", (array, dtype), Some(&keywords))
}
