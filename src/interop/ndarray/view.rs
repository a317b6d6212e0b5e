//! Borrowed arrays as operands.

use std::ptr::NonNull;

use ndarray::{ArrayRef, Dimension};

use crate::backends::cpu::Cpu;
use crate::buffer::{Allocation, RawBuffer, View, ViewMut};
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::Layout;

impl<'a, T: Element> View<'a, T, Cpu> {
    /// Views an array, or an array view, in place.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let array = ndarray::array![[1, 2], [3, 4]];
    /// assert_eq!(View::from_array(&array.t())?.to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If its rank exceeds 64, or it is broadcast to more than `isize::MAX` bytes.
    pub fn from_array<I: Dimension>(array: &'a ArrayRef<T, I>) -> Result<Self> {
        let layout = Layout::strided::<T>(array.shape(), array.strides())?;
        // SAFETY: the view carries the array's shared borrow, and only reads.
        unsafe { Ok(Self::from_raw(over(array.as_ptr().cast_mut(), layout)?)) }
    }
}

impl<'a, T: Element> ViewMut<'a, T, Cpu> {
    /// Views an array, or a mutable array view, in place for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut array = ndarray::array![1, 2];
    /// ViewMut::from_array(&mut array)?.fill(7)?;
    /// assert_eq!(array, ndarray::array![7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If its rank exceeds 64.
    pub fn from_array<I: Dimension>(array: &'a mut ArrayRef<T, I>) -> Result<Self> {
        let layout = Layout::strided::<T>(array.shape(), array.strides())?;
        // SAFETY: the view carries the exclusive borrow, and a mutable array has no overlap.
        unsafe { Ok(Self::from_raw(over(array.as_mut_ptr(), layout)?)) }
    }
}

/// # Safety
/// As [`allocation_over`].
unsafe fn over<T>(first: *mut T, layout: Layout) -> Result<RawBuffer<Cpu>> {
    // SAFETY: the same contract, and the storage is exactly the layout's span.
    unsafe { Ok(RawBuffer::new(allocation_over(first, &layout)?, layout)) }
}

/// # Safety
/// `first` is the first element of an array with this layout, which outlives the result.
pub(super) unsafe fn allocation_over<T>(first: *mut T, layout: &Layout) -> Result<Allocation<Cpu>> {
    let cpu = Cpu::new();
    let lowest = NonNull::new(first.cast::<u8>().wrapping_sub(layout.offset()));
    // SAFETY: the span lies within the array's memory.
    let storage = lowest.and_then(|lowest| unsafe { cpu.wrap_host(lowest, layout.span().end) });
    let storage = storage.ok_or_else(|| Error::access("view an array", "its pointer is null"))?;
    Ok(Allocation::new(&cpu, storage))
}
