//! What PyTorch needs beyond the protocol.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{Borrowed, intern};

use crate::device::Access;
use crate::dlpack::ManagedTensor;
use crate::element::DTypeCode;

pub(super) fn is_tensor_type(class: &Bound<'_, PyType>) -> bool {
    class.getattr("__torch_dispatch__").is_ok() && class.getattr("is_neg").is_ok()
}

/// Refuses a `torch.Tensor` with state that DLPack cannot carry, which its C table exports regardless.
#[inline]
pub(super) fn check_hidden_state(
    object: Borrowed<'_, '_, PyAny>,
    tensor: &ManagedTensor,
    access: Access,
) -> PyResult<()> {
    let py = object.py();
    // Lazy negation comes from `conj().imag`, whose elements are never neighbours. Asking every
    // tensor would add a fifth to the cost of an import.
    let may_be_negated = !tensor.is_contiguous() || tensor.layout().len() == 1;
    let is_complex = tensor.dtype().code() == DTypeCode::COMPLEX;
    let reason = if may_be_negated && object.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
        "has the negative bit set; pass tensor.resolve_neg()"
    } else if is_complex && object.call_method0(intern!(py, "is_conj"))?.is_truthy()? {
        "has the conjugate bit set; pass tensor.resolve_conj()"
    } else if access == Access::Write
        && object.getattr(intern!(py, "requires_grad"))?.is_truthy()?
    {
        "requires gradient, as autograd would not see the write; pass tensor.detach()"
    } else {
        return Ok(());
    };
    Err(PyBufferError::new_err(format!(
        "cannot import a tensor that {reason}"
    )))
}

/// Whether the Python code that called us is PyTorch's. Negative strides abort the process in
/// some of its versions, and it asks for a tensor just as NumPy does, which takes them.
#[cold]
pub(super) fn is_the_caller(py: Python<'_>) -> bool {
    let module = || {
        let frame = py.import("sys")?.call_method0("_getframe")?;
        frame
            .getattr("f_globals")?
            .get_item("__name__")?
            .extract::<String>()
    };
    module().is_ok_and(|name| name.split('.').next() == Some("torch"))
}
