//! Exporting memory that no buffer owns.

use std::ffi::c_void;
use std::ptr;

use super::descriptor::Descriptor;
use super::producer::Kept;
use super::{Flags, ManagedTensor, Version};
use crate::device::DeviceId;
use crate::element::DType;
use crate::error::Result;
use crate::layout::{PerAxis, per_axis};

/// Describes memory that some other value owns, to make a tensor of it.
///
/// ```
/// use std::sync::Arc;
/// use devbuf::dlpack::{Flags, TensorBuilder};
/// use devbuf::prelude::*;
///
/// let pixels: Arc<[u8]> = Arc::from([1, 2, 3, 4, 5, 6]);
/// let builder = TensorBuilder::new(pixels.as_ptr().cast_mut().cast(), DeviceId::CPU, u8::DTYPE, &[2, 2])
///     .strides(&[3, 1])
///     .byte_offset(1)
///     .flags(Flags::READ_ONLY);
///
/// // SAFETY: the `Arc` keeps the bytes in place, and nobody can write them.
/// let tensor = unsafe { builder.build(pixels) }?;
/// assert_eq!(SharedBuffer::<u8, _>::from_dlpack(&Cpu::new(), tensor)?.to_vec()?, [2, 3, 5, 6]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TensorBuilder {
    data: *mut c_void,
    device: DeviceId,
    dtype: DType,
    shape: PerAxis<usize>,
    strides: Option<PerAxis<isize>>,
    byte_offset: u64,
    flags: Flags,
}

impl TensorBuilder {
    /// Starts with row-major strides, no offset and no flags. `data` is the address
    /// of the first element, or a handle such as a `cl_mem`.
    ///
    /// ```
    /// # use devbuf::{dlpack::*, prelude::*};
    /// # let mut bytes = vec![1u8, 2, 3, 4];
    /// # let data = bytes.as_mut_ptr().cast();
    /// let builder = TensorBuilder::new(data, DeviceId::CPU, u8::DTYPE, &[2]);
    /// // SAFETY: `bytes` owns the four bytes at `data`.
    /// assert_eq!(unsafe { builder.build(bytes) }?.shape(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn new(data: *mut c_void, device: DeviceId, dtype: DType, shape: &[usize]) -> Self {
        Self {
            data,
            device,
            dtype,
            shape: per_axis(shape),
            strides: None,
            byte_offset: 0,
            flags: Flags::NONE,
        }
    }

    /// Sets the step along each axis, in elements.
    ///
    /// ```
    /// # use devbuf::{dlpack::*, prelude::*};
    /// # let mut bytes = vec![1u8, 2, 3, 4];
    /// # let data = bytes.as_mut_ptr().cast();
    /// let builder = TensorBuilder::new(data, DeviceId::CPU, u8::DTYPE, &[2]);
    /// // SAFETY: `bytes` owns the four bytes at `data`.
    /// assert_eq!(unsafe { builder.strides(&[2]).build(bytes) }?.strides(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn strides(mut self, strides: &[isize]) -> Self {
        self.strides = Some(per_axis(strides));
        self
    }

    /// Puts the first element this many bytes after `data`. Where `data` is known to
    /// be an address the tensor gets the sum, as PyTorch mishandles an offset.
    ///
    /// ```
    /// # use devbuf::{dlpack::*, prelude::*};
    /// # let mut bytes = vec![1u8, 2, 3, 4];
    /// # let data = bytes.as_mut_ptr().cast();
    /// let builder = TensorBuilder::new(data, DeviceId::CPU, u8::DTYPE, &[2]);
    /// // SAFETY: `bytes` owns the four bytes at `data`.
    /// let tensor = unsafe { builder.byte_offset(2).build(bytes) }?;
    /// assert_eq!(tensor.data(), data.wrapping_byte_add(2));
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn byte_offset(mut self, bytes: usize) -> Self {
        self.byte_offset = bytes as u64;
        self
    }

    /// Sets the flags.
    ///
    /// ```
    /// # use devbuf::{dlpack::*, prelude::*};
    /// # let mut bytes = vec![1u8, 2, 3, 4];
    /// # let data = bytes.as_mut_ptr().cast();
    /// let builder = TensorBuilder::new(data, DeviceId::CPU, u8::DTYPE, &[2]);
    /// // SAFETY: `bytes` owns the four bytes at `data`.
    /// assert!(unsafe { builder.flags(Flags::READ_ONLY).build(bytes) }?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn flags(mut self, flags: Flags) -> Self {
        self.flags = flags;
        self
    }

    /// Makes the tensor. `keep_alive` is dropped once, on whichever thread calls the
    /// deleter; a panic in that drop goes no further.
    ///
    /// ```
    /// # use devbuf::{dlpack::*, prelude::*};
    /// # let mut bytes = vec![1u8, 2, 3, 4];
    /// # let data = bytes.as_mut_ptr().cast();
    /// let builder = TensorBuilder::new(data, DeviceId::CPU, u8::DTYPE, &[2]);
    /// // SAFETY: `bytes` owns the four bytes at `data`.
    /// assert_eq!(unsafe { builder.build(bytes) }?.data(), data);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the description is invalid. `keep_alive` is then dropped.
    ///
    /// # Safety
    /// Until `keep_alive` is dropped, and wherever it is moved, the memory is as
    /// [`ManagedTensor::from_raw`] requires. Unless it is flagged
    /// [`READ_ONLY`](Flags::READ_ONLY), the consumer may write it.
    #[inline]
    pub unsafe fn build(self, keep_alive: impl Send + 'static) -> Result<ManagedTensor> {
        let layout = Descriptor::layout_of(self.dtype, &self.shape, self.strides.as_ref())?;
        let mut descriptor =
            Descriptor::locate(self.data, self.byte_offset, self.device, self.dtype, layout)?;
        if descriptor.layout.is_empty() {
            descriptor.data = ptr::null_mut();
        } else if self.device.device_type().uses_addresses() {
            let offset = std::mem::take(&mut descriptor.byte_offset);
            descriptor.data = descriptor.data.wrapping_byte_add(offset);
        }
        // SAFETY: the caller's contract.
        Ok(unsafe {
            ManagedTensor::new(
                descriptor,
                Version::CURRENT,
                self.flags,
                None,
                Kept(keep_alive),
            )
        })
    }
}
