//! Slicing a buffer without a call of `view`.

use std::fmt;
use std::ops::{Deref, RangeBounds};
use std::ptr;

use super::{BufferRef, View};
use crate::device::Device;
use crate::element::Element;
use crate::error::Result;

/// The rearrangements of a [`View`], for every buffer: `x.slice(…)` is `x.view().slice(…)`.
///
/// You need never name it. [`BufferRef`] dereferences to it, so that a method of your own with one of
/// these names is found first.
#[repr(transparent)]
pub struct Sliceable<T, D: Device>(BufferRef<T, D>);

impl<T: Element, D: Device> Deref for BufferRef<T, D> {
    type Target = Sliceable<T, D>;

    #[inline]
    fn deref(&self) -> &Sliceable<T, D> {
        // SAFETY: it is a transparent wrapper.
        unsafe { &*(ptr::from_ref(self) as *const Sliceable<T, D>) }
    }
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty, $example:literal;)+) => {$(
        #[doc = concat!("As [`View::", stringify!($name), "`], which has the errors.")]
        ///
        /// ```
        /// # use devbuf::prelude::*;
        /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
        #[doc = concat!("assert_eq!(x.", stringify!($name), $example, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        #[inline]
        pub fn $name(&self $(, $argument: $ty)*) -> $result {
            self.0.view().$name($($argument),*)
        }
    )+};
}

impl<T: Element, D: Device> Sliceable<T, D> {
    forward! {
        slice(axis: usize, range: impl RangeBounds<usize>) -> Result<View<'_, T, D>>, "(1, 1..)?.to_vec()?, [2, 4]";
        step_by(axis: usize, step: usize) -> Result<View<'_, T, D>>, "(1, 2)?.to_vec()?, [1, 3]";
        reverse(axis: usize) -> Result<View<'_, T, D>>, "(0)?.to_vec()?, [3, 4, 1, 2]";
        index_axis(axis: usize, index: usize) -> Result<View<'_, T, D>>, "(0, 1)?.to_vec()?, [3, 4]";
        insert_axis(axis: usize) -> Result<View<'_, T, D>>, "(0)?.shape(), [1, 2, 2]";
        permute(axes: &[usize]) -> Result<View<'_, T, D>>, "(&[1, 0])?.to_vec()?, [1, 3, 2, 4]";
        transpose() -> View<'_, T, D>, "().to_vec()?, [1, 3, 2, 4]";
        reshape(shape: &[usize]) -> Result<View<'_, T, D>>, "(&[4])?.shape(), [4]";
        broadcast(shape: &[usize]) -> Result<View<'_, T, D>>, "(&[3, 2, 2])?.len(), 12";
        split_at(axis: usize, index: usize) -> Result<(View<'_, T, D>, View<'_, T, D>)>, "(0, 1)?.1.to_vec()?, [3, 4]";
    }
}

impl<T: Element, D: Device> fmt::Debug for Sliceable<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
