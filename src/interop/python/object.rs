//! The Python object that a returned buffer becomes.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};

use super::borrow::{self, Borrow};
use super::error::set_aside;
use super::labels::LABELS;
use super::memory::{Memory, publishing};
use super::own::Lender;
use super::receive::Consumer;
use super::repeat::Repeatable;
use super::stream::{self, has_streams};
use super::{capsule, exchange, numpy, torch};
use crate::device::{Access, DeviceId, DeviceType};
use crate::dlpack::export::version_for;
use crate::dlpack::ffi::DLManagedTensorVersioned;
use crate::dlpack::{CopyPolicy, ExportOptions, ManagedTensor, Purpose, Stream, Version};
use crate::error::Error;

/// Memory that Rust returned, for any number of calls to a framework's `from_dlpack`.
///
/// Python knows the class as `Buffer`, and cannot construct it. Add it to a module with
/// `add_class` if callers should be able to name it.
#[pyclass(frozen, weakref, name = "Buffer", module = "devbuf")]
pub struct BufferObject {
    memory: ManuallyDrop<Arc<dyn Memory>>,
    access: Access,
    /// The label of an export that asks for none.
    offered: DeviceId,
    /// Made by the first plain export of host memory.
    repeatable: OnceLock<Repeatable>,
    is_on_cpu: bool,
    is_reversed: bool,
}

impl BufferObject {
    /// With `ends_loan`, the memory is an argument on its way back to the caller.
    ///
    /// # Safety
    /// With [`Access::Write`] the memory is writable. With that or `ends_loan`, no buffer
    /// outside `memory` reaches it.
    pub(super) unsafe fn new(
        py: Python<'_>,
        memory: impl Memory,
        access: Access,
        ends_loan: bool,
    ) -> PyResult<Bound<'_, Self>> {
        let object = Self {
            offered: widest_label(&memory),
            repeatable: OnceLock::new(),
            is_on_cpu: memory.device() == DeviceId::CPU,
            is_reversed: memory.strides().iter().any(|&stride| stride < 0),
            memory: ManuallyDrop::new(Arc::new(memory)),
            access,
        };
        if ends_loan {
            // The lender's own array knows nothing of our queue. Publishing orders
            // its work after ours, and brings an OpenCL device's writes back to the host's pages.
            let (memory, options) = (object.memory(), publishing(object.offered));
            // SAFETY: the caller vouches for the access.
            let tensor = unsafe {
                match memory.is_seen_by_others() {
                    true => memory.export_for(py, access, options),
                    false => memory.locate(py, access),
                }
            }?;
            // SAFETY: the caller's contract; an object never gives its buffer back to Rust.
            unsafe { borrow::hand_back(py, &tensor, access) }?;
        }
        Bound::new(py, object)
    }

    #[inline]
    pub(super) fn offered(&self) -> DeviceId {
        self.offered
    }

    #[inline]
    pub(super) fn memory(&self) -> &dyn Memory {
        &**self.memory
    }

    #[inline]
    pub(super) fn lender(&self) -> Lender {
        Lender {
            memory: Arc::clone(&self.memory),
            access: self.access,
            offered: self.offered,
        }
    }

    /// The label under which a function of this extension gets the memory.
    pub(super) fn label_for(&self, consumer: &impl Consumer) -> DeviceId {
        let own = self.memory.device();
        // Exporting a handle can conflict with the host's arrays over it, so it is done only on need.
        let first = if own.device_type().uses_handles() {
            self.offered
        } else {
            own
        };
        match consumer.other_label(first) {
            None => first,
            Some(other) if goes_under(self.memory(), other) => other,
            Some(_) => own,
        }
    }

    /// Exports to a function of this extension that cannot share the storage. The import that
    /// follows waits for the tensor's own event, so no stream is named.
    pub(super) fn export_to(
        &self,
        py: Python<'_>,
        consumer: &impl Consumer,
    ) -> PyResult<ManagedTensor> {
        let label = self.label_for(consumer);
        let mut options = ExportOptions::new().device(label);
        options.stream = has_streams(label).then_some(Stream::UNORDERED);
        self.export(py, options)
    }

    /// A versioned export in place, if the memory is the CPU's. The caller must have it deleted.
    #[inline]
    pub(super) fn repeat_export(
        &self,
        py: Python<'_>,
        version: Version,
    ) -> PyResult<Option<NonNull<DLManagedTensorVersioned>>> {
        if self.is_on_cpu && self.repeatable.get().is_none() {
            let first = self.export(py, ExportOptions::new())?;
            // SAFETY: it is versioned, named no stream and is no copy.
            self.repeatable
                .get_or_init(|| unsafe { Repeatable::new(first) });
        }
        Ok(self.repeatable.get().map(|first| first.repeat(version)))
    }

    /// What rules out an export in place that the backend itself would allow.
    #[inline]
    fn reason_to_copy(&self, py: Python<'_>, label: DeviceId) -> Option<&'static str> {
        if self.is_reversed && torch::is_the_caller(py) {
            Some("PyTorch takes no negative strides")
        } else if label == DeviceId::CPU && label != self.offered && maps_anywhere(self.memory()) {
            Some("the memory has no fixed host address")
        } else {
            None
        }
    }

    /// A read-only export borrows its memory, because a framework may drop the flag and pass
    /// the memory back as writable.
    #[inline]
    pub(super) fn export(&self, py: Python<'_>, options: ExportOptions) -> PyResult<ManagedTensor> {
        // SAFETY: `new`'s caller vouched for the access.
        let tensor = unsafe { self.memory.export_for(py, self.access, options) }?;
        // A legacy export of read-only memory is a copy.
        if !tensor.is_read_only() || tensor.is_legacy() {
            return Ok(tensor);
        }
        let (flags, borrow) = (tensor.flags(), Borrow::for_export(py, &tensor)?);
        // SAFETY: the new tensor holds the old one, under the same flags.
        Ok(unsafe { tensor.rewrap(flags, |tensor| (borrow, tensor)) })
    }
}

/// Whether Python can have the memory under `label` without a copy.
fn goes_under(memory: &dyn Memory, label: DeviceId) -> bool {
    memory.can_export_as(label) && !(label == DeviceId::CPU && maps_anywhere(memory))
}

/// Mapped, such memory would have a second key, under which it could be borrowed twice.
fn maps_anywhere(memory: &dyn Memory) -> bool {
    let own = LABELS.get(memory.device().device_type());
    own.is_some_and(|own| (own.maps_anywhere)(memory))
}

/// The label under which most frameworks take the memory without a copy. PyTorch knows neither
/// pinned, managed nor OpenCL memory, and never asks a producer for another label.
fn widest_label(memory: &dyn Memory) -> DeviceId {
    let own = memory.device();
    let wider = (LABELS.get(own.device_type())).map_or(own, |label| (label.wider)(own));
    if wider == own || goes_under(memory, wider) {
        wider
    } else {
        own
    }
}

#[pymethods]
impl BufferObject {
    #[classattr]
    fn __dlpack_c_exchange_api__(py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
        exchange::producer::capsule(py)
    }

    /// Exports the memory in a DLPack capsule.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let label = dl_device.map_or(self.offered, |(kind, ordinal)| {
            DeviceId::new(DeviceType(kind), ordinal)
        });
        let mut options = ExportOptions {
            device: Some(label),
            // SAFETY: the protocol has the consumer pass a live stream.
            stream: unsafe { stream::decode(label, stream) }?,
            max_version: max_version
                .map_or(Version::LEGACY, |(major, minor)| Version::new(major, minor)),
            copy: match copy {
                None => CopyPolicy::IfNeeded,
                Some(true) => CopyPolicy::Always,
                Some(false) => CopyPolicy::Never,
            },
            purpose: Purpose::Consume,
        };
        if let Some(reason) = self.reason_to_copy(py, label) {
            if options.copy == CopyPolicy::Never {
                let operation = format_args!("export to {label} without a copy");
                return Err(Error::unsupported(operation, reason).into());
            }
            options.copy = CopyPolicy::Always;
        }
        let is_plain = label == DeviceId::CPU
            && options.copy != CopyPolicy::Always
            && options.max_version.major > 0;
        if is_plain && let Some(tensor) = self.repeat_export(py, version_for(options))? {
            // SAFETY: the tensor is new and ours.
            return unsafe { capsule::wrap_versioned(py, tensor) };
        }
        capsule::wrap(py, self.export(py, options)?)
    }

    /// The DLPack device type and ordinal of an export that asks for none.
    fn __dlpack_device__(&self) -> (i32, i32) {
        (self.offered.device_type().0, self.offered.ordinal())
    }

    /// The same memory, announced and exported as "cpu", "cuda:0", "opencl:0" or the like, for
    /// a consumer that cannot ask for a device.
    fn offered_as(&self, device: &str) -> PyResult<Self> {
        let (offered, own) = (device.parse()?, self.memory.device());
        if !goes_under(self.memory(), offered) {
            let operation = format_args!("offer memory on {own} as {offered}");
            return Err(Error::unsupported(operation, "that would need a copy").into());
        }
        Ok(Self {
            memory: self.memory.clone(),
            repeatable: OnceLock::new(),
            offered,
            ..*self
        })
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.memory.shape())
    }

    /// The step along each axis, in elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.memory.strides())
    }

    /// The element type by NumPy's name, such as "float32".
    #[getter]
    fn dtype(&self) -> String {
        numpy::dtype_name(self.memory.dtype())
    }

    /// Where the memory is, such as "cpu" or "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.memory.device().to_string()
    }

    /// Whether consumers must not write.
    #[getter]
    fn readonly(&self) -> bool {
        self.access == Access::Read
    }

    /// A NumPy array over the memory. Device memory is brought to the host only with `copy=True`.
    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<&Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        numpy::to_array(this.as_any(), dtype, copy)
    }

    /// A JAX array of the values. It is a copy, since JAX takes its arrays never to change.
    fn __jax_array__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let label = match has_streams(self.offered) {
            true => self.offered,
            false => DeviceId::CPU,
        };
        let options = ExportOptions::new().device(label).copy(CopyPolicy::Always);
        let copy = self.export(py, options)?;
        py.import("jax.numpy")?.call_method1("from_dlpack", (copy,))
    }

    fn __len__(&self) -> PyResult<usize> {
        let first = self.memory.shape().first().copied();
        first.ok_or_else(|| PyTypeError::new_err("a buffer of rank 0 has no length"))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (shape, dtype, device) = (self.shape(py)?, self.dtype(), self.memory.device());
        let offered = match self.offered {
            same if same == device => String::new(),
            other => format!(", offered_as='{other}'"),
        };
        let readonly = if self.readonly() {
            ", readonly=True"
        } else {
            ""
        };
        Ok(format!(
            "Buffer(shape={shape}, dtype='{dtype}', device='{device}'{offered}{readonly})"
        ))
    }
}

impl Drop for BufferObject {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let memory = unsafe { ManuallyDrop::take(&mut self.memory) };
        let held = (self.repeatable.take(), memory);
        Python::try_attach(|py| {
            set_aside(py, || match self.is_on_cpu {
                true => drop(held),
                // Freeing it may wait for a kernel.
                false => py.detach(|| drop(held)),
            });
        });
    }
}

impl fmt::Debug for BufferObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferObject")
            .field("dtype", &self.memory.dtype())
            .field("device", &self.memory.device())
            .field("shape", &self.memory.shape())
            .field("access", &self.access)
            .finish_non_exhaustive()
    }
}
