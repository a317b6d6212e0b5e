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
    /// ```
    /// # use devbuf::prelude::*;
    /// let any = AnyBuffer::zeros(&"cpu".parse()?, "f16".parse()?, &[2])?;
    /// assert_eq!(any.to_string(), "[0. 0.]");
    /// # Ok::<(), Error>(())
    /// ```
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
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let shared = Buffer::from_slice(&Cpu::new(), &[1u8])?.into_shared();
    /// assert!(AnyBuffer::without_dlpack(shared).to_dlpack().is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn without_dlpack<T: Element, D: Device>(buffer: SharedBuffer<T, D>) -> Self {
        Self::native(T::DTYPE, erase_without_export(buffer.into_raw()))
    }

    pub(super) fn native(dtype: DType, erased: Box<dyn Erased>) -> Self {
        Self {
            dtype,
            content: Content::Native(erased),
        }
    }

    /// As [`RawBuffer::from_pieces`].
    #[cfg(feature = "safetensors")]
    pub(crate) fn from_pieces(
        device: &AnyDevice,
        dtype: DType,
        shape: &[usize],
        read: crate::buffer::ReadPiece<'_>,
    ) -> Result<Self> {
        let layout = crate::layout::Layout::dense(whole_bytes(dtype)?, shape)?;
        Ok(Self::native(dtype, device.0.load(layout, read)?))
    }

    #[cfg(feature = "safetensors")]
    pub(crate) fn shared_source(&self) -> Result<Box<dyn crate::buffer::Source>> {
        Ok(self.erased()?.shared_source())
    }

    /// The element type.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.dtype(), i8::DTYPE);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the memory is.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.device(), DeviceId::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn device(&self) -> DeviceId {
        match &self.content {
            Content::Native(erased) => erased.label(),
            Content::Foreign(tensor, _) => tensor.device(),
        }
    }

    /// The length of each axis.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.shape(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn shape(&self) -> &[usize] {
        match &self.content {
            Content::Native(erased) => erased.layout().shape(),
            Content::Foreign(tensor, _) => tensor.shape(),
        }
    }

    /// The step along each axis, in elements.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.strides(), [1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn strides(&self) -> &[isize] {
        match &self.content {
            Content::Native(erased) => erased.layout().strides(),
            Content::Foreign(tensor, _) => tensor.strides(),
        }
    }

    /// Another handle to the same memory.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert!(any.share().to_dlpack()?.data() == any.to_dlpack()?.data());
    /// # Ok::<(), Error>(())
    /// ```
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
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert!(any.deep_copy()?.to_dlpack()?.data() != any.to_dlpack()?.data());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tensor is only passing through, memory runs out or the device fails.
    pub fn deep_copy(&self) -> Result<Self> {
        Ok(Self::native(self.dtype, self.erased()?.deep_copy()?))
    }

    /// A row-major copy on any device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.to_device(&"cpu".parse()?)?.to_string(), "[0 0]");
    /// # Ok::<(), Error>(())
    /// ```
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
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert!(any.is::<i8, Cpu>() && !any.is::<u8, Cpu>());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is<T: Element, D: Device>(&self) -> bool {
        self.dtype == T::DTYPE && self.raw::<D>().is_some()
    }

    /// Recovers the typed buffer, without a copy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.downcast::<i8, Cpu>()?.to_vec()?, [0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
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

/// Prints the values, as a [`Buffer`] does.
impl fmt::Display for AnyBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.erased() {
            Ok(erased) => erased.show(self.dtype, f),
            Err(error) => write!(f, "<{error}>"),
        }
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
