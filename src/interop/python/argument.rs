//! Typed buffers as arguments.

use pyo3::Borrowed;
use pyo3::prelude::*;

use super::receive::{Consumer, device_for, receive};
use super::{BufferObject, exchange};
use crate::buffer::{Allocation, Buffer, RawBuffer, Rights, SharedBuffer};
use crate::device::{Access, DeviceId, DeviceType};
use crate::dlpack::import::Target;
use crate::dlpack::{DlpackImport, Stream};
use crate::element::Element;

impl<T: Element, D: DlpackImport> SharedBuffer<T, D> {
    /// Imports a Python object on a given device value, such as one with its own stream. An
    /// argument of this type does the same on the device that
    /// [`for_tensor`](DlpackImport::for_tensor) picks.
    ///
    /// The memory is borrowed, shared, until the last clone and export are gone.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use pyo3::prelude::*;
    /// #[pyfunction]
    /// fn total(x: &Bound<'_, PyAny>) -> PyResult<f32> {
    ///     Ok(SharedBuffer::<f32, _>::from_python(&Cpu::new().with_threads(2), x)?.sum()?)
    /// }
    /// ```
    ///
    /// # Errors
    /// `TypeError` if the object is no tensor, or of another dtype or device. `BufferError` if
    /// it is misaligned or malformed, or overlaps memory that is borrowed for writing.
    pub fn from_python(device: &D, object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::import(Some(device), object.as_borrowed())
    }

    #[inline]
    fn import(device: Option<&D>, object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let raw =
            Typed(device).import(object, Target::of::<T>("SharedBuffer", Rights::ReadOnly))?;
        // SAFETY: it holds `T`s, which the shared borrow keeps Rust from writing.
        Ok(unsafe { Self::from_raw(raw) })
    }
}

impl<T: Element, D: DlpackImport> Buffer<T, D> {
    /// As [`SharedBuffer::from_python`], for writing in place. The memory is borrowed
    /// exclusively until the buffer is dropped or returned to Python.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use pyo3::prelude::*;
    /// #[pyfunction]
    /// fn clear(x: &Bound<'_, PyAny>) -> PyResult<()> {
    ///     Ok(Buffer::<f32, _>::from_python(&Cpu::new().with_threads(2), x)?.fill(0.0)?)
    /// }
    /// ```
    ///
    /// # Errors
    /// As [`SharedBuffer::from_python`], and `BufferError` if the memory is read-only, overlaps
    /// itself, or overlaps any other borrow.
    pub fn from_python(device: &D, object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::import(Some(device), object.as_borrowed())
    }

    #[inline]
    fn import(device: Option<&D>, object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let raw = Typed(device).import(object, Target::of::<T>("Buffer", Rights::Lent))?;
        exchange::consumer::note_write(object)?;
        // SAFETY: it is the only count of writable `T`s that are borrowed exclusively.
        Ok(unsafe { Self::from_raw(raw) })
    }
}

impl<T: Element, D: DlpackImport> FromPyObject<'_, '_> for SharedBuffer<T, D> {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::import(None, object)
    }
}

impl<T: Element, D: DlpackImport> FromPyObject<'_, '_> for Buffer<T, D> {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::import(None, object)
    }
}

/// Imports on a given device, or else on any of type `D`.
struct Typed<'a, D>(Option<&'a D>);

impl<D: DlpackImport> Typed<'_, D> {
    #[inline]
    fn accepts(&self, label: DeviceId) -> bool {
        self.0
            .map_or_else(|| D::accepts_type(label), |device| device.accepts(label))
    }

    /// Shares our own object's storage. On `None` an import has to do it, or say what is wrong.
    fn share(
        &self,
        py: Python<'_>,
        object: &BufferObject,
        target: Target,
    ) -> PyResult<Option<RawBuffer<D>>> {
        let lender = object.lender();
        let suits = lender.memory.dtype() == target.dtype
            && (target.rights == Rights::ReadOnly || lender.access == Access::Write);
        let raw = lender.memory.raw::<D>().filter(|_| suits);
        let Some(Ok(layout)) = raw.map(|raw| raw.reinterpreted(target.element)) else {
            return Ok(None);
        };
        // SAFETY: an argument is read-only or lent, and the access was just checked.
        let lent = unsafe { lender.lend(py, self.0, target.rights) }?;
        Ok(lent.map(|lent| RawBuffer { layout, ..lent }))
    }

    #[inline]
    fn import(&self, object: Borrowed<'_, '_, PyAny>, target: Target) -> PyResult<RawBuffer<D>> {
        if let Ok(ours) = object.cast_exact::<BufferObject>()
            && let Some(raw) = self.share(object.py(), ours.get(), target)?
        {
            return Ok(raw);
        }
        let access = target.rights.access();
        let mut loan = receive(object, self, access)?;
        let (dtype, label) = (loan.tensor().dtype(), loan.tensor().device());
        if dtype != target.dtype || !self.accepts(label) {
            let expected = self
                .0
                .map_or(D::DEVICE_TYPE.to_string(), |device| device.id().to_string());
            return Err(target.mismatch::<D>(dtype, label, expected).into());
        }
        let picked;
        let device = match self.0 {
            Some(device) => device,
            None => {
                picked = D::for_tensor(loan.tensor())?;
                &picked
            }
        };
        // Read-only memory is refused below in any case, and that is the better reason.
        if access == Access::Read || !loan.tensor().is_read_only() {
            loan.borrow(object.py(), access)?;
        }
        loan.order_before(device)?;
        // SAFETY: the allocation holds the loan, whose borrow is exclusive unless the rights are
        // read-only. The layout is the one that was imported.
        unsafe {
            let (mut storage, layout) = target.wrap_checked(device, loan.tensor())?;
            let owner = loan.into_owner::<D>(&mut storage);
            let allocation = Allocation::with_owner(device, storage, owner, target.rights);
            Ok(RawBuffer::new(allocation, layout))
        }
    }
}

impl<D: DlpackImport> Consumer for Typed<'_, D> {
    const TAKES_STREAMS: bool =
        !matches!(D::DEVICE_TYPE, DeviceType::CPU) && !D::DEVICE_TYPE.uses_handles();

    #[inline]
    fn other_label(&self, found: DeviceId) -> Option<DeviceId> {
        (!self.accepts(found)).then(|| match (self.0, D::DEVICE_TYPE) {
            (Some(device), _) => device.id(),
            (None, DeviceType::CPU) => DeviceId::CPU,
            (None, device_type) => DeviceId::new(device_type, found.ordinal()),
        })
    }

    fn stream(&self, label: DeviceId) -> Option<Stream> {
        match self.0 {
            _ if !self.accepts(label) => None,
            // SAFETY: the caller's device outlives the import that the stream is asked for.
            Some(device) => unsafe { device.consumer_stream() },
            // SAFETY: `for_tensor` promises a stream that lasts as long as the process.
            None => unsafe { device_for::<D>(label).ok()?.consumer_stream() },
        }
    }
}
