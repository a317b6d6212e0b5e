//! Borrowed slices as operands.

use std::ptr::NonNull;

use super::{Cpu, Storage};
use crate::buffer::{Allocation, RawBuffer, View, ViewMut};
use crate::element::Element;
use crate::layout::Layout;

impl<'a, T: Element> View<'a, T, Cpu> {
    /// Views a slice in place, at rank 1.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let (pixels, mut planes) = ([1u8, 2, 3, 4, 5, 6], [0.0f32; 6]);
    /// let channels_first = View::from_slice(&pixels).reshape(&[2, 3])?.transpose();
    /// let mut out = ViewMut::from_slice(&mut planes).reshape(&[3, 2])?;
    /// channels_first.map_into(&mut out, |x| x.cast::<f32>() / 2.0)?;
    /// assert_eq!(planes, [0.5, 2.0, 1.0, 2.5, 1.5, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_slice(values: &'a [T]) -> Self {
        // SAFETY: the view carries the slice's shared borrow, and only reads.
        unsafe { Self::from_raw(over(NonNull::from(values))) }
    }
}

impl<'a, T: Element> ViewMut<'a, T, Cpu> {
    /// Views a slice in place for writing, at rank 1.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut values = [1, 2];
    /// ViewMut::from_slice(&mut values).fill(7)?;
    /// assert_eq!(values, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_slice(values: &'a mut [T]) -> Self {
        // SAFETY: the view carries the slice's exclusive borrow.
        unsafe { Self::from_raw(over(NonNull::from(values))) }
    }
}

/// # Safety
/// `values` is a valid slice for as long as the result is used.
unsafe fn over<T: Element>(values: NonNull<[T]>) -> RawBuffer<Cpu> {
    let layout = Layout::row_major::<T>(&[values.len()]).expect("a slice fits in isize::MAX bytes");
    let storage = Storage::borrowed(values.cast(), layout.byte_len());
    // SAFETY: the storage is exactly the layout's span.
    unsafe { RawBuffer::new(Allocation::new(&Cpu::new(), storage), layout) }
}
