//! The methods that every buffer and view shares.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{fmt, ptr, slice};

use super::{AsView, Buffer, RawBuffer, View, ViewMut};
use crate::device::staged::host_vec;
use crate::device::{Device, Region};
use crate::element::{DType, Element};
use crate::error::{Error, Result, short_name};

/// Elements of type `T` on a device `D`, whoever owns them.
///
/// [`Buffer`], [`SharedBuffer`](super::SharedBuffer), [`View`], [`ViewMut`] and
/// the scalars all dereference to this, as `Vec` does to a slice, and so share
/// its methods. In a signature of your own take [`AsView`] instead, which
/// accepts all of them.
#[repr(transparent)]
pub struct BufferRef<T, D: Device> {
    element: PhantomData<T>,
    // A slice of one. Being unsized keeps `mem::swap` from trading an owner for a borrow.
    raw: [RawBuffer<D>],
}

impl<T: Element, D: Device> BufferRef<T, D> {
    /// # Safety
    /// `raw` holds initialised, aligned `T`s that nothing writes during the borrow.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: &RawBuffer<D>) -> &Self {
        // SAFETY: `Self` is a transparent wrapper of the slice.
        unsafe { &*(ptr::from_ref(slice::from_ref(raw)) as *const Self) }
    }

    /// # Safety
    /// As `from_raw`, and the elements are writable, exclusive and free of overlap.
    #[inline]
    pub(crate) unsafe fn from_raw_mut(raw: &mut RawBuffer<D>) -> &mut Self {
        // SAFETY: `Self` is a transparent wrapper of the slice.
        unsafe { &mut *(ptr::from_mut(slice::from_mut(raw)) as *mut Self) }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawBuffer<D> {
        &self.raw[0]
    }

    /// The device that holds the elements.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.device().id(), DeviceId::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn device(&self) -> &D {
        self.raw().device()
    }

    /// The element type, as a value.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.dtype(), i32::DTYPE);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// The length of each axis.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.raw().layout.shape()
    }

    /// The step along each axis, in elements. It may be negative or zero.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.view().transpose().strides(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.raw().layout.strides()
    }

    /// The number of axes.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!((x.shape(), x.rank()), (&[2, 3][..], 2));
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    #[doc(alias = "ndim", alias = "dim")]
    pub fn rank(&self) -> usize {
        self.raw().layout.rank()
    }

    /// The number of elements: 1 at rank 0.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!((x.shape(), x.len()), (&[2, 3][..], 6));
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    #[doc(alias = "size", alias = "numel")]
    pub fn len(&self) -> usize {
        self.raw().layout.len()
    }

    /// Whether some axis has length 0.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert!(x.view().slice(0, ..0)?.is_empty());
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.raw().layout.is_empty()
    }

    /// Whether the elements follow each other in row-major order with no gaps.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert!(x.is_contiguous() && !x.view().transpose().is_contiguous());
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.raw().layout.is_contiguous()
    }

    /// The storage and layout, for calls into a backend.
    #[inline]
    pub fn region(&self) -> Region<'_, D> {
        self.raw().region()
    }

    /// Borrows all the elements.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.view().slice(1, 2..)?.to_vec()?, [3, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn view(&self) -> View<'_, T, D> {
        // SAFETY: the view carries the shared borrow of `self`.
        unsafe { View::from_raw(self.raw().borrow()) }
    }

    /// Borrows all the elements for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// x.view_mut().slice(1, 1..)?.fill(0)?;
    /// assert_eq!(x.to_vec()?, [1, 0, 0, 4, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T, D> {
        // SAFETY: the view carries the exclusive borrow of `self`.
        unsafe { ViewMut::from_raw(self.raw().borrow()) }
    }

    /// Copies the elements to the host in row-major order, after queued work.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.view().transpose().to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    #[doc(alias = "tolist")]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = host_vec::<T>(self.len())?;
        // SAFETY: the vector has room for `len` values, which `read` then initialises.
        unsafe {
            self.raw()
                .read(as_uninit_bytes(values.as_mut_ptr(), self.len()))?;
            values.set_len(self.len());
        }
        Ok(values)
    }

    /// Copies the elements into `values` in row-major order, after queued work.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// let mut column = [0; 2];
    /// x.view().index_axis(1, 0)?.read_into(&mut column)?;
    /// assert_eq!(column, [1, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ or the device fails.
    pub fn read_into(&self, values: &mut [T]) -> Result<()> {
        self.check_len("read into a slice", values.len())?;
        // SAFETY: devices store only initialised bytes, and any bytes are a valid `T`.
        self.raw()
            .read(unsafe { as_uninit_bytes(values.as_mut_ptr(), values.len()) })
    }

    /// A deep, row-major copy on the same device, made by that device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.view().transpose().to_contiguous()?.strides(), [2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    #[doc(
        alias = "try_clone",
        alias = "deep_copy",
        alias = "contiguous",
        alias = "ascontiguousarray"
    )]
    pub fn to_contiguous(&self) -> Result<Buffer<T, D>> {
        // SAFETY: the copy is new and holds `T`s.
        Ok(unsafe { Buffer::from_raw(self.raw().to_contiguous()?) })
    }

    /// A row-major copy on any device.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # #[cfg(feature = "cuda")] {
    /// let on_host = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2.0])?;
    /// let on_gpu: Buffer<f32, Cuda> = on_host.to_device(&Cuda::new(0)?)?;
    /// # }
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out or either device fails.
    #[doc(alias = "to", alias = "cuda", alias = "cpu")]
    pub fn to_device<E: Device>(&self, device: &E) -> Result<Buffer<T, E>> {
        // SAFETY: the copy is new and holds `T`s.
        Ok(unsafe { Buffer::from_raw(RawBuffer::transferred(device, self.raw())?) })
    }

    /// Sets every element to `value`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// x.fill(7)?;
    /// assert_eq!(x.to_vec()?, [7; 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    #[doc(alias = "fill_")]
    pub fn fill(&mut self, value: T) -> Result<()> {
        // SAFETY: `&mut Self` is writable and exclusive.
        unsafe { self.raw[0].fill(bytemuck::bytes_of(&value)) }
    }

    /// Sets the elements from `values`, in row-major order.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// x.view_mut().index_axis(1, 0)?.write_from(&[8, 9])?;
    /// assert_eq!(x.to_vec()?, [8, 2, 3, 9, 5, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ or the device fails.
    pub fn write_from(&mut self, values: &[T]) -> Result<()> {
        self.check_len("write from a slice", values.len())?;
        // SAFETY: `&mut Self` is writable and exclusive.
        unsafe { self.raw[0].write(bytemuck::cast_slice(values)) }
    }

    /// Copies from a buffer or view of the same shape, on the same device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let cpu = Cpu::new();
    /// let mut grid = Buffer::<i32, _>::zeros(&cpu, &[2, 2])?;
    /// let column = Buffer::from_slice(&cpu, &[7, 8])?;
    /// grid.view_mut().index_axis(1, 0)?.copy_from(&column)?;
    /// assert_eq!(grid.to_vec()?, [7, 0, 8, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes or the contexts differ, or the device fails.
    #[doc(alias = "copy_", alias = "copyto")]
    pub fn copy_from(&mut self, source: &(impl AsView<T, D> + ?Sized)) -> Result<()> {
        let source = source.as_view();
        self.check_shape("copy", source.shape())?;
        if !self.device().same_context(source.device()) {
            return Err(Error::mismatch(
                "copy",
                format_args!(
                    "the source is in another context, on {}",
                    source.device().id()
                ),
                format_args!("the target's on {}; use transfer_from", self.device().id()),
            ));
        }
        // SAFETY: `&mut Self` is writable and exclusive; shape and context were checked.
        unsafe { self.raw[0].copy_from(source.raw()) }
    }

    /// Copies from a buffer or view of the same shape, on any device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// x.transfer_from(&Buffer::zeros(&Cpu::new(), &[2, 3])?)?;
    /// assert_eq!(x.to_vec()?, [0; 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes differ, memory runs out or either device fails.
    pub fn transfer_from<E: Device>(
        &mut self,
        source: &(impl AsView<T, E> + ?Sized),
    ) -> Result<()> {
        let source = source.as_view();
        self.check_shape("transfer", source.shape())?;
        // SAFETY: `&mut Self` is writable and exclusive, and the shape was checked.
        unsafe { self.raw[0].transfer_from(source.raw()) }
    }

    fn check_len(&self, operation: &str, len: usize) -> Result<()> {
        if len == self.len() {
            return Ok(());
        }
        let expected = format_args!("{} for shape {:?}", self.len(), self.shape());
        Err(Error::invalid(
            operation,
            format_args!("the slice has {len} elements"),
            expected,
        ))
    }

    fn check_shape(&self, operation: &str, shape: &[usize]) -> Result<()> {
        if shape == self.shape() {
            return Ok(());
        }
        let found = format_args!("the source has shape {shape:?}");
        Err(Error::invalid(
            operation,
            found,
            format_args!("{:?}", self.shape()),
        ))
    }

    /// Prints the description under the holder's name. It reads no element.
    pub(super) fn describe(&self, holder: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{holder}<{}, {}>", T::DTYPE, short_name::<D>())?;
        f.debug_struct("")
            .field("shape", &format_args!("{:?}", self.shape()))
            .field("strides", &format_args!("{:?}", self.strides()))
            .field("device", &self.device().id())
            .finish()
    }
}

impl<T: Element, D: Device> fmt::Debug for BufferRef<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("BufferRef", f)
    }
}

/// # Safety
/// `values` has room for `len` values and is exclusive for `'a`.
unsafe fn as_uninit_bytes<'a, T>(values: *mut T, len: usize) -> &'a mut [MaybeUninit<u8>] {
    // SAFETY: the caller's contract.
    unsafe { slice::from_raw_parts_mut(values.cast(), len * size_of::<T>()) }
}
