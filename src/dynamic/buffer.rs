//! The type-erased buffer, and the way back to a typed one.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::AnyDevice;
use super::erased::{Erased, Held, erase, erase_without_export};
use crate::buffer::{Buffer, RawBuffer, SharedBuffer};
use crate::device::{Device, DeviceId};
use crate::dlpack::{DlpackExport, ManagedTensor};
use crate::element::{DType, Element, Footprint};
use crate::error::{Error, Rejected, Result, short_name};

/// A buffer of any element type on any device.
///
/// Like a [`SharedBuffer`] it is reference-counted and read-only. To write, downcast
/// it and call [`try_into_buffer`](SharedBuffer::try_into_buffer). It is not `Clone`,
/// so that the choice between [`share`](Self::share) and
/// [`deep_copy`](Self::deep_copy) is always spelled out.
pub struct AnyBuffer {
    pub(super) dtype: DType,
    pub(super) content: Content,
}

pub(super) enum Content {
    Native(Box<dyn Erased>),
    /// A tensor that can only be described and passed on, and why.
    Foreign(Arc<ManagedTensor>, Error),
}

impl AnyBuffer {
    /// Allocates elements whose bytes are all zero.
    ///
    /// # Errors
    /// If the dtype is not a whole number of bytes, the shape is too large, memory
    /// runs out or the device fails.
    pub fn zeros(device: &AnyDevice, dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::native(
            dtype,
            device.0.zeros(whole_bytes(dtype)?, shape)?,
        ))
    }

    /// Erases a buffer whose device cannot export. Other buffers use `From`.
    pub fn without_dlpack<T: Element, D: Device>(buffer: SharedBuffer<T, D>) -> Self {
        Self::native(T::DTYPE, erase_without_export(buffer.into_raw()))
    }

    pub(super) fn native(dtype: DType, erased: Box<dyn Erased>) -> Self {
        Self {
            dtype,
            content: Content::Native(erased),
        }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the memory is.
    pub fn device(&self) -> DeviceId {
        match &self.content {
            Content::Native(erased) => erased.label(),
            Content::Foreign(tensor, _) => tensor.device(),
        }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match &self.content {
            Content::Native(erased) => erased.layout().shape(),
            Content::Foreign(tensor, _) => tensor.shape(),
        }
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        match &self.content {
            Content::Native(erased) => erased.layout().strides(),
            Content::Foreign(tensor, _) => tensor.strides(),
        }
    }

    /// Another handle to the same memory.
    #[must_use]
    pub fn share(&self) -> Self {
        let content = match &self.content {
            Content::Native(erased) => Content::Native(erased.share()),
            Content::Foreign(tensor, why) => Content::Foreign(Arc::clone(tensor), why.clone()),
        };
        Self { content, ..*self }
    }

    /// A row-major copy in new memory on the same device.
    ///
    /// # Errors
    /// If the tensor is only passing through, memory runs out or the device fails.
    pub fn deep_copy(&self) -> Result<Self> {
        Ok(Self::native(self.dtype, self.erased()?.deep_copy()?))
    }

    /// A row-major copy on any device.
    ///
    /// # Errors
    /// As [`deep_copy`](Self::deep_copy).
    pub fn to_device(&self, device: &AnyDevice) -> Result<Self> {
        Ok(Self::native(
            self.dtype,
            device.0.receive(self.erased()?.source())?,
        ))
    }

    /// Whether it holds `T`s on a `D`.
    pub fn is<T: Element, D: Device>(&self) -> bool {
        self.dtype == T::DTYPE && self.raw::<D>().is_some()
    }

    /// Recovers the typed buffer, without a copy.
    ///
    /// # Errors
    /// Hands the buffer back if it holds another element type, is on another device
    /// type, or was imported at an address that is not aligned for `T`.
    pub fn downcast<T: Element, D: Device>(self) -> Result<SharedBuffer<T, D>, Rejected<Self>> {
        self.typed().map_err(|error| Rejected::new(self, error))
    }

    pub(super) fn typed<T: Element, D: Device>(&self) -> Result<SharedBuffer<T, D>> {
        let operation = format_args!(
            "downcast to SharedBuffer<{}, {}>",
            T::DTYPE,
            short_name::<D>()
        );
        let Some(raw) = self.raw::<D>().filter(|_| self.dtype == T::DTYPE) else {
            let expected = format_args!("{} on {}", T::DTYPE, short_name::<D>());
            return Err(Error::mismatch(operation, self.holdings(), expected));
        };
        let layout = raw.reinterpreted(Footprint::of::<T>()).map_err(|_| {
            Error::access(
                operation,
                "the data is not aligned for its dtype; deep_copy aligns it",
            )
        })?;
        // SAFETY: a counted, read-only buffer of this dtype, aligned as just checked.
        Ok(unsafe { SharedBuffer::from_raw(raw.with_layout(layout)) })
    }

    /// What an error says was found.
    pub(super) fn holdings(&self) -> String {
        let through = match &self.content {
            Content::Native(erased) => erased.device_name().to_owned(),
            Content::Foreign(_, why) => format!("only passing through: {why}"),
        };
        format!(
            "the buffer holds {} on {} ({through})",
            self.dtype,
            self.device()
        )
    }

    pub(crate) fn raw<D: Device>(&self) -> Option<&RawBuffer<D>> {
        match &self.content {
            Content::Native(erased) => {
                Some(&(&**erased as &dyn Any).downcast_ref::<Held<D>>()?.raw)
            }
            Content::Foreign(..) => None,
        }
    }

    fn erased(&self) -> Result<&dyn Erased> {
        match &self.content {
            Content::Native(erased) => Ok(&**erased),
            Content::Foreign(_, why) => Err(why.clone()),
        }
    }
}

/// The footprint of a dtype whose elements each have an address.
pub(super) fn whole_bytes(dtype: DType) -> Result<Footprint> {
    Footprint::of_dtype(dtype)
        .filter(|_| dtype.total_bits().is_multiple_of(8))
        .ok_or_else(|| {
            Error::unsupported(
                format_args!("store {dtype}"),
                "an element is not a whole number of bytes",
            )
        })
}

impl<T: Element, D: DlpackExport> From<SharedBuffer<T, D>> for AnyBuffer {
    fn from(buffer: SharedBuffer<T, D>) -> Self {
        Self::native(T::DTYPE, erase(buffer.into_raw()))
    }
}

impl<T: Element, D: DlpackExport> From<Buffer<T, D>> for AnyBuffer {
    fn from(buffer: Buffer<T, D>) -> Self {
        buffer.into_shared().into()
    }
}

impl fmt::Debug for AnyBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyBuffer")
            .field("dtype", &self.dtype)
            .field("shape", &format_args!("{:?}", self.shape()))
            .field("device", &self.device())
            .finish()
    }
}
