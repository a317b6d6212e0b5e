//! What PyTorch needs beyond the protocol.

use pyo3::Borrowed;
use pyo3::exceptions::{PyBufferError, PyException};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::once::{Once, name};
use crate::device::Access;
use crate::dlpack::ManagedTensor;
use crate::element::DTypeCode;

/// `torch.Tensor` or a subclass.
#[derive(Clone, Copy)]
pub(super) struct TensorType {
    /// Whether its `__torch_function__` may answer for the tensor, or refuse to.
    intercepts: bool,
}

impl TensorType {
    pub(super) fn of(class: &Bound<'_, PyType>) -> Option<Self> {
        class.getattr("__torch_dispatch__").ok()?;
        let torch = Torch::get(class.py()).ok()?;
        let base = torch.tensor.bind(class.py());
        let hook = class.getattr("__torch_function__").ok()?;
        class.is_subclass(base).ok()?.then_some(Self {
            intercepts: !class.is(base) && !hook.is(&torch.no_hook),
        })
    }

    /// Refuses a tensor with state that DLPack cannot carry, which PyTorch exports regardless.
    #[inline]
    pub(super) fn check(
        self,
        object: Borrowed<'_, '_, PyAny>,
        tensor: &ManagedTensor,
        access: Access,
    ) -> PyResult<()> {
        match self.ask(object, |torch| torch.hidden_state(object, tensor, access))? {
            Some(reason) => Err(refusal(object, reason)),
            None => Ok(()),
        }
    }

    /// Gives the real cause of a failed export, if that is a lack of storage.
    #[cold]
    pub(super) fn explain(self, object: Borrowed<'_, '_, PyAny>, error: PyErr) -> PyErr {
        let py = object.py();
        let lacks_storage = || self.ask(object, |torch| torch.lacks_storage(object));
        if !error.is_instance_of::<PyException>(py) || !lacks_storage().unwrap_or(false) {
            return error;
        }
        let refusal = refusal(object, NO_STORAGE);
        refusal.set_cause(py, Some(error));
        refusal
    }

    /// Puts a question to the tensor itself, and not to its subclass.
    #[inline]
    fn ask<A>(
        self,
        object: Borrowed<'_, '_, PyAny>,
        question: impl FnOnce(&Torch) -> PyResult<A>,
    ) -> PyResult<A> {
        let py = object.py();
        let torch = Torch::get(py)?;
        if !self.intercepts {
            return question(torch);
        }
        let unhooked = torch.without_hooks.call0(py)?;
        unhooked.call_method0(py, name!(py, "__enter__"))?;
        let answer = question(torch);
        unhooked.call_method1(py, name!(py, "__exit__"), (py.None(), py.None(), py.None()))?;
        answer
    }
}

const NO_STORAGE: &str = "has no storage of its own; pass a plain tensor that holds the values, \
                          such as a DTensor's to_local(), outside vmap and other transforms";

#[cold]
fn refusal(object: Borrowed<'_, '_, PyAny>, reason: &str) -> PyErr {
    match object.get_type().name() {
        Ok(class) => PyBufferError::new_err(format!("cannot import a {class} that {reason}")),
        Err(error) => error,
    }
}

/// Tells autograd that a tensor is being written, so that a backward pass that saved it fails.
pub(super) fn note_write(object: Borrowed<'_, '_, PyAny>) -> PyResult<()> {
    let py = object.py();
    Torch::get(py)?.increment_version.call1(py, (object,))?;
    Ok(())
}

/// The parts of PyTorch that we call. The methods are `Tensor`'s own, which a subclass may replace.
struct Torch {
    tensor: Py<PyAny>,
    storage_offset: Py<PyAny>,
    is_neg: Py<PyAny>,
    is_conj: Py<PyAny>,
    increment_version: Py<PyAny>,
    no_hook: Py<PyAny>,
    without_hooks: Py<PyAny>,
}

impl Torch {
    #[inline]
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static FOUND: Once<Torch> = Once::new();
        FOUND.get_or_make(py, || {
            let torch = py.import("torch")?.into_any();
            let find = |path: &str| {
                let found = (path.split('.')).try_fold(torch.clone(), |at, part| at.getattr(part));
                found.map(Bound::unbind)
            };
            Ok(Self {
                tensor: find("Tensor")?,
                storage_offset: find("Tensor.storage_offset")?,
                is_neg: find("Tensor.is_neg")?,
                is_conj: find("Tensor.is_conj")?,
                increment_version: find("autograd.graph.increment_version")?,
                no_hook: find("_C._disabled_torch_function_impl")?,
                without_hooks: find("_C.DisableTorchFunctionSubclass")?,
            })
        })
    }

    #[inline]
    fn hidden_state(
        &self,
        object: Borrowed<'_, '_, PyAny>,
        tensor: &ManagedTensor,
        access: Access,
    ) -> PyResult<Option<&'static str>> {
        let (py, layout) = (object.py(), tensor.layout());
        let call = |method: &Py<PyAny>| method.bind(py).call1((object,));
        // Without storage, the address is null plus the offset, and can be any number.
        let offset = call(&self.storage_offset)?.extract::<usize>()?;
        let address = tensor.place().addr().wrapping_add(tensor.byte_offset());
        let is_null_based = address == offset.wrapping_mul(layout.element_size());
        // Lazy negation comes from `conj().imag`, whose elements are never neighbours. Asking every
        // tensor would add a fifth to the cost of an import.
        let may_be_negated = !tensor.is_contiguous() || layout.len() == 1;
        let is_complex = tensor.dtype().code() == DTypeCode::COMPLEX;
        let requires_grad = || object.getattr(name!(py, "requires_grad"))?.is_truthy();
        Ok(Some(if is_null_based && !layout.is_empty() {
            NO_STORAGE
        } else if may_be_negated && call(&self.is_neg)?.is_truthy()? {
            "has the negative bit set; pass tensor.resolve_neg()"
        } else if is_complex && call(&self.is_conj)?.is_truthy()? {
            "has the conjugate bit set; pass tensor.resolve_conj()"
        } else if access == Access::Write && !tensor.is_read_only() && requires_grad()? {
            "requires gradient, as autograd would not see the write; pass tensor.detach()"
        } else {
            return Ok(None);
        }))
    }

    /// A sparse tensor has none either, but PyTorch's own refusal of it says more.
    fn lacks_storage(&self, object: Borrowed<'_, '_, PyAny>) -> PyResult<bool> {
        let address = || -> PyResult<usize> {
            let storage = self
                .tensor
                .bind(object.py())
                .call_method1("untyped_storage", (object,))?;
            storage.call_method0("data_ptr")?.extract()
        };
        let is_strided = object.getattr("layout")?.str()? == "torch.strided";
        Ok(is_strided && address().unwrap_or(0) == 0)
    }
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
