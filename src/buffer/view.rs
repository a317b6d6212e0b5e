//! Borrowed parts of a buffer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{BufferRef, RawBuffer};
use crate::device::Device;
use crate::element::Element;

/// A shared borrow of some of a buffer's elements.
///
/// Making or rearranging one touches no data, and up to rank 4 allocates nothing.
///
/// ```
/// # use devbuf::prelude::*;
/// let x = Buffer::from_vec(&Cpu::new(), (0..12).collect())?.into_shape(&[3, 4])?;
/// let corner = x.view().slice(0, 1..)?.step_by(1, 2)?.reverse(1)?;
/// assert_eq!(corner.to_vec()?, [6, 4, 10, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct View<'a, T, D: Device> {
    pub(super) raw: RawBuffer<D>,
    borrow: PhantomData<&'a [T]>,
}

/// An exclusive borrow of some of a buffer's elements.
///
/// Rearranging one consumes it; call [`view_mut`](BufferRef::view_mut) first to
/// keep the original.
///
/// ```
/// # use devbuf::prelude::*;
/// let mut x = Buffer::<u8, _>::zeros(&Cpu::new(), &[2, 2])?;
/// let (mut left, mut right) = x.view_mut().split_at(1, 1)?;
/// left.fill(1)?;
/// right.fill(2)?;
/// assert_eq!(x.to_vec()?, [1, 2, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
pub struct ViewMut<'a, T, D: Device> {
    pub(super) raw: RawBuffer<D>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Element, D: Device> View<'_, T, D> {
    /// # Safety
    /// For the view's lifetime `raw` holds initialised, aligned `T`s that nothing writes.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawBuffer<D>) -> Self {
        Self {
            raw,
            borrow: PhantomData,
        }
    }

    /// The result may be used only for the view's lifetime.
    #[inline]
    pub(crate) fn into_raw(self) -> RawBuffer<D> {
        self.raw
    }
}

impl<T: Element, D: Device> ViewMut<'_, T, D> {
    /// # Safety
    /// For the view's lifetime `raw` holds initialised, aligned `T`s that are
    /// writable, exclusive and free of overlap.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawBuffer<D>) -> Self {
        Self {
            raw,
            borrow: PhantomData,
        }
    }
}

impl<'a, T: Element, D: Device> From<ViewMut<'a, T, D>> for View<'a, T, D> {
    fn from(view: ViewMut<'a, T, D>) -> Self {
        // SAFETY: the only writer is consumed.
        unsafe { Self::from_raw(view.raw) }
    }
}

impl<T: Element, D: Device> Deref for View<'_, T, D> {
    type Target = BufferRef<T, D>;

    #[inline]
    fn deref(&self) -> &BufferRef<T, D> {
        // SAFETY: the type's invariant, from `from_raw`.
        unsafe { BufferRef::from_raw(&self.raw) }
    }
}

impl<T: Element, D: Device> Deref for ViewMut<'_, T, D> {
    type Target = BufferRef<T, D>;

    #[inline]
    fn deref(&self) -> &BufferRef<T, D> {
        // SAFETY: only `&mut self` can write the elements.
        unsafe { BufferRef::from_raw(&self.raw) }
    }
}

impl<T: Element, D: Device> DerefMut for ViewMut<'_, T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut BufferRef<T, D> {
        // SAFETY: the type's invariant, from `from_raw`.
        unsafe { BufferRef::from_raw_mut(&mut self.raw) }
    }
}

impl<T: Element, D: Device> fmt::Debug for View<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("View", f)
    }
}

impl<T: Element, D: Device> fmt::Debug for ViewMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("ViewMut", f)
    }
}
