//! What PyTorch needs beyond the protocol.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{Borrowed, ffi, intern};

use crate::device::Access;

/// Checks for the state of a `torch.Tensor` that DLPack cannot carry. Its C table exports such
/// tensors regardless, and their memory does not hold the values that the user sees.
pub(super) struct HiddenState {
    /// The unbound method, which is quicker to call than to look up.
    is_negated: Py<PyAny>,
}

impl HiddenState {
    /// `None` for a type that is not a PyTorch tensor.
    pub(super) fn of(class: &Bound<'_, PyType>) -> Option<Self> {
        class.getattr("__torch_dispatch__").ok()?;
        Some(Self {
            is_negated: class.getattr("is_neg").ok()?.unbind(),
        })
    }

    #[inline]
    pub(super) fn check(&self, tensor: Borrowed<'_, '_, PyAny>, access: Access) -> PyResult<()> {
        let py = tensor.py();
        // SAFETY: both objects are live, and the list of arguments ends in null.
        let is_negated = unsafe {
            let end = std::ptr::null_mut::<ffi::PyObject>();
            let answer =
                ffi::PyObject_CallFunctionObjArgs(self.is_negated.as_ptr(), tensor.as_ptr(), end);
            Bound::from_owned_ptr_or_err(py, answer)?
        };
        if is_negated.is_truthy()? {
            return Err(refuse(
                "has the negative bit set; pass tensor.resolve_neg()",
            ));
        }
        if access == Access::Write && tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
            return Err(refuse(
                "requires gradient for writing, unseen by autograd; pass tensor.detach()",
            ));
        }
        Ok(())
    }

    pub(super) fn check_complex(&self, tensor: Borrowed<'_, '_, PyAny>) -> PyResult<()> {
        if tensor
            .call_method0(intern!(tensor.py(), "is_conj"))?
            .is_truthy()?
        {
            return Err(refuse(
                "has the conjugate bit set; pass tensor.resolve_conj()",
            ));
        }
        Ok(())
    }
}

#[cold]
fn refuse(reason: &str) -> PyErr {
    PyBufferError::new_err(format!("cannot import a tensor that {reason}"))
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
