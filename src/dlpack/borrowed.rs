//! `DLTensor`s that are lent for one call, in both directions.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Deref;
use std::slice;

use super::descriptor::Descriptor;
use super::export::export_in_place;
use super::ffi::DLTensor;
use super::import::Target;
use super::{DlpackExport, DlpackImport, ExportOptions, Flags, ManagedTensor};
use crate::buffer::{
    BufferRef, RawBuffer, Rights, ScalarView, ScalarViewMut, View, ViewMut, not_a_slice,
};
use crate::device::DeviceId;
use crate::element::{Element, Footprint};
use crate::error::{Error, Result};
use crate::layout::{Layout, MAX_RANK};

/// A [`DLTensor`] that describes a borrowed buffer, for a C function that takes one.
///
/// ```
/// # use devbuf::{dlpack::ffi::DLTensor, prelude::*};
/// extern "C" fn rank_of(tensor: &DLTensor) -> i32 {
///     tensor.ndim
/// }
///
/// let x = Buffer::<f32, _>::zeros(&Cpu::new(), &[2, 3])?;
/// assert_eq!(rank_of(&*x.as_dl_tensor()?), 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct BorrowedTensor<'a> {
    tensor: ManagedTensor,
    borrow: PhantomData<&'a ()>,
}

impl BorrowedTensor<'_> {
    /// The pointer to pass, valid while `self` lives. The callee must not change the
    /// struct itself.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let x = Buffer::from_slice(&cpu, &[1, 2])?;
    /// let tensor = x.as_dl_tensor()?;
    /// // SAFETY: `tensor` is alive.
    /// assert_eq!(unsafe { (*tensor.as_ptr()).ndim }, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_ptr(&self) -> *const DLTensor {
        self.tensor.as_dl_tensor()
    }
}

impl Deref for BorrowedTensor<'_> {
    type Target = DLTensor;

    fn deref(&self) -> &DLTensor {
        self.tensor.as_dl_tensor()
    }
}

// The drop reaches the borrowed allocation, so the borrow must last until it has run.
impl Drop for BorrowedTensor<'_> {
    fn drop(&mut self) {}
}

impl<T: Element, D: DlpackExport> BufferRef<T, D> {
    /// Describes the elements for a callee that only reads them. The data is complete
    /// on return, and the callee's work must be by the time the result is dropped.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let x = Buffer::from_slice(&cpu, &[1, 2])?;
    /// assert_eq!(x.as_dl_tensor()?.dtype, i32::DTYPE);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    pub fn as_dl_tensor(&self) -> Result<BorrowedTensor<'_>> {
        self.lend(Flags::READ_ONLY)
    }

    /// As [`as_dl_tensor`](Self::as_dl_tensor), for a callee that writes.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let mut x = Buffer::from_slice(&cpu, &[1, 2])?;
    /// // SAFETY: `data` is the address of the first element, which is lent for writing.
    /// unsafe { x.as_dl_tensor_mut()?.data.cast::<i32>().write(7) };
    /// assert_eq!(x.to_vec()?, [7, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    pub fn as_dl_tensor_mut(&mut self) -> Result<BorrowedTensor<'_>> {
        self.lend(Flags::NONE)
    }

    fn lend(&self, flags: Flags) -> Result<BorrowedTensor<'_>> {
        let (label, options) = (self.device().id().export_label(), ExportOptions::new());
        // SAFETY: the result carries the borrow, which is exclusive if the flags allow writes.
        let tensor =
            unsafe { export_in_place(&self.raw().borrow(), T::DTYPE, flags, label, options) }?;
        Ok(BorrowedTensor {
            tensor,
            borrow: PhantomData,
        })
    }
}

impl<T: Element, D: DlpackImport> View<'_, T, D> {
    /// Validates a tensor that a caller lends, and views its memory.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let x = Buffer::from_slice(&cpu, &[1, 2])?;
    /// let tensor = x.as_dl_tensor()?;
    /// // SAFETY: `tensor` describes `x`, and outlives the view.
    /// assert_eq!(unsafe { View::<i32, _>::from_dl_tensor(&cpu, &tensor) }?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a field is invalid, the dtype or device is another, or the data is misaligned.
    ///
    /// # Safety
    /// The tensor is as [`ManagedTensor::from_raw`] requires for the view's lifetime,
    /// and until the view and all made from it are dropped, which waits for queued work.
    #[inline]
    pub unsafe fn from_dl_tensor(device: &D, tensor: &DLTensor) -> Result<Self> {
        let target = Target::of::<T>("View", Rights::ReadOnly);
        // SAFETY: the caller's contract.
        unsafe {
            Ok(Self::from_raw(
                target.borrow(device, &Descriptor::read(tensor)?)?,
            ))
        }
    }
}

impl<T: Element, D: DlpackImport> ViewMut<'_, T, D> {
    /// As [`View::from_dl_tensor`], for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let mut x = Buffer::from_slice(&cpu, &[1, 2])?;
    /// // SAFETY: the tensor lends `x` for writing, and outlives the view.
    /// unsafe { ViewMut::<i32, _>::from_dl_tensor(&cpu, &*x.as_dl_tensor_mut()?)?.fill(7)? };
    /// assert_eq!(x.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`View::from_dl_tensor`], and if the elements overlap.
    ///
    /// # Safety
    /// As [`View::from_dl_tensor`]. The elements are writable, and nothing else uses them.
    pub unsafe fn from_dl_tensor(device: &D, tensor: &DLTensor) -> Result<Self> {
        let target = Target::of::<T>("ViewMut", Rights::Lent);
        // SAFETY: the caller's contract, and `borrow` refuses overlap.
        unsafe {
            Ok(Self::from_raw(
                target.borrow(device, &Descriptor::read(tensor)?)?,
            ))
        }
    }
}

impl<T: Element, D: DlpackImport> ScalarView<'_, T, D> {
    /// Views the value at a raw device address, or at the start of a handle such as a
    /// `cl_mem`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let value = 7i32;
    /// // SAFETY: `value` outlives the view, and nothing writes it.
    /// let view = unsafe { ScalarView::<i32, _>::from_address(&cpu, (&raw const value).cast()) }?;
    /// assert_eq!(view.get()?, 7);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If it is null or misaligned, or the driver knows it to be another device's.
    ///
    /// # Safety
    /// It holds a `T` on `device`, on the terms of [`View::from_dl_tensor`].
    pub unsafe fn from_address(device: &D, address: *const c_void) -> Result<Self> {
        let target = Target::of::<T>("ScalarView", Rights::ReadOnly);
        // SAFETY: the caller's contract.
        unsafe {
            Ok(Self(View::from_raw(one_element::<T, D>(
                target,
                device,
                address.cast_mut(),
            )?)))
        }
    }
}

impl<T: Element, D: DlpackImport> ScalarViewMut<'_, T, D> {
    /// As [`ScalarView::from_address`], for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let mut value = 0i32;
    /// // SAFETY: `value` outlives the view, and nothing else uses it meanwhile.
    /// unsafe { ScalarViewMut::<i32, _>::from_address(&cpu, (&raw mut value).cast()) }?.set(7)?;
    /// assert_eq!(value, 7);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`ScalarView::from_address`].
    ///
    /// # Safety
    /// It holds a `T` on `device`, on the terms of [`ViewMut::from_dl_tensor`].
    pub unsafe fn from_address(device: &D, address: *mut c_void) -> Result<Self> {
        let target = Target::of::<T>("ScalarViewMut", Rights::Lent);
        // SAFETY: the caller's contract.
        unsafe {
            Ok(Self(ViewMut::from_raw(one_element::<T, D>(
                target, device, address,
            )?)))
        }
    }
}

/// # Safety
/// `address` holds a `T` on `device` while the result lives.
unsafe fn one_element<T: Element, D: DlpackImport>(
    target: Target,
    device: &D,
    address: *mut c_void,
) -> Result<RawBuffer<D>> {
    let descriptor = Descriptor::locate(
        address,
        0,
        device.id(),
        T::DTYPE,
        Layout::row_major::<T>(&[])?,
    )?;
    // SAFETY: the caller's contract.
    unsafe { target.borrow(device, &descriptor) }
}

impl DLTensor {
    /// Validates a contiguous tensor in host memory and borrows its elements. This is
    /// the cheapest way in: it makes one pass and allocates nothing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let x = Buffer::from_slice(&cpu, &[1, 2])?;
    /// let tensor = x.as_dl_tensor()?;
    /// // SAFETY: `tensor` describes `x`, which nothing writes.
    /// assert_eq!(unsafe { tensor.as_slice::<i32>() }?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a field is invalid, or the tensor is not aligned, contiguous `T`s on `cpu`.
    ///
    /// # Safety
    /// The tensor is as [`ManagedTensor::from_raw`] requires while the slice is borrowed.
    #[inline]
    pub unsafe fn as_slice<T: Element>(&self) -> Result<&[T]> {
        const { Footprint::of::<T>() };
        // SAFETY: the caller vouches for the arrays.
        let len = match unsafe { self.plain_len::<T>() } {
            Some(len) => len,
            // SAFETY: as above.
            None => unsafe { self.checked_len::<T>() }?,
        };
        if len == 0 {
            return Ok(&[]);
        }
        let first = self.data.wrapping_byte_add(self.byte_offset as usize);
        // SAFETY: `len` aligned elements follow each other there, and the caller keeps them.
        Ok(unsafe { slice::from_raw_parts(first.cast(), len) })
    }

    /// The length of a tensor that is valid in the most usual way.
    ///
    /// # Safety
    /// As [`Descriptor::read`].
    #[inline(always)]
    unsafe fn plain_len<T: Element>(&self) -> Option<usize> {
        let rank = self.ndim as usize;
        let is_plain = self.dtype == T::DTYPE
            && self.device == DeviceId::CPU
            && self.byte_offset == 0
            && rank <= MAX_RANK
            && !self.shape.is_null()
            && !self.strides.is_null();
        if !is_plain {
            return None;
        }
        let mut len = 1i64;
        for axis in (0..rank).rev() {
            // SAFETY: both arrays hold `rank` values.
            let (extent, stride) = unsafe {
                (
                    self.shape.add(axis).read_unaligned(),
                    self.strides.add(axis).read_unaligned(),
                )
            };
            if extent <= 0 || stride != len {
                return None;
            }
            len = len.checked_mul(extent)?;
        }
        let bytes = isize::try_from(len)
            .ok()?
            .checked_mul(size_of::<T>() as isize)?;
        self.data.addr().checked_add_signed(bytes)?;
        (!self.data.is_null() && self.data.cast::<T>().is_aligned()).then_some(len as usize)
    }

    /// # Safety
    /// As [`Descriptor::read`].
    #[cold]
    unsafe fn checked_len<T: Element>(&self) -> Result<usize> {
        // SAFETY: the same contract.
        let descriptor = unsafe { Descriptor::read(self) }?;
        let (operation, layout) = ("borrow a tensor as a slice", &descriptor.layout);
        if self.dtype != T::DTYPE || self.device != DeviceId::CPU {
            let found = format_args!("it holds {} on {}", self.dtype, self.device);
            return Err(Error::mismatch(
                operation,
                found,
                format_args!("{} on cpu", T::DTYPE),
            ));
        }
        if !layout.is_contiguous() {
            return Err(not_a_slice(layout.shape(), layout.strides()));
        }
        if !layout.is_empty() && !descriptor.first_byte().is_multiple_of(align_of::<T>()) {
            return Err(Error::access(
                operation,
                "its data is not aligned for its dtype",
            ));
        }
        Ok(layout.len())
    }
}
