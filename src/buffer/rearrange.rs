//! Slicing, permuting and reshaping, written once for the three types that have them.

use std::ops::RangeBounds;

use super::{SharedBuffer, View, ViewMut};
use crate::device::Device;
use crate::element::{Element, Footprint};
use crate::error::Result;
use crate::layout::Layout;

/// The methods that keep distinct elements distinct, and so suit mutable views too.
macro_rules! rearrangements {
    ($self:ident: $receiver:ty, $reinterpreted:ty) => {
        /// Keeps a range of one axis.
        ///
        /// # Errors
        /// If the axis or the range is out of bounds.
        #[inline]
        pub fn slice(
            $self: $receiver,
            axis: usize,
            range: impl RangeBounds<usize>,
        ) -> Result<Self> {
            Ok($self.derive($self.raw.layout.slice(axis, range)?))
        }

        /// Keeps every `step`th index of one axis, starting with the first.
        ///
        /// # Errors
        /// If the axis is out of bounds or `step` is 0.
        #[inline]
        pub fn step_by($self: $receiver, axis: usize, step: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.step_by(axis, step)?))
        }

        /// Runs one axis backwards.
        ///
        /// # Errors
        /// If the axis is out of bounds.
        #[inline]
        pub fn reverse($self: $receiver, axis: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.reverse(axis)?))
        }

        /// Fixes one axis at `index`, and so removes it.
        ///
        /// # Errors
        /// If the axis or the index is out of bounds.
        #[inline]
        pub fn index_axis($self: $receiver, axis: usize, index: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.index_axis(axis, index)?))
        }

        /// Adds an axis of length 1 at position `axis`.
        ///
        /// # Errors
        /// If `axis` exceeds the rank, or the rank is at its limit.
        #[inline]
        pub fn insert_axis($self: $receiver, axis: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.insert_axis(axis)?))
        }

        /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
        ///
        /// # Errors
        /// Unless `axes` names each axis once.
        #[inline]
        pub fn permute($self: $receiver, axes: &[usize]) -> Result<Self> {
            Ok($self.derive($self.raw.layout.permute(axes)?))
        }

        /// Reverses the order of the axes.
        #[inline]
        #[must_use]
        pub fn transpose($self: $receiver) -> Self {
            $self.derive($self.raw.layout.transpose())
        }

        /// Gives the same elements, in row-major order, another shape.
        ///
        /// # Errors
        /// If the counts differ, or no strides can express the result. It never copies.
        #[inline]
        pub fn reshape($self: $receiver, shape: &[usize]) -> Result<Self> {
            Ok($self.derive($self.raw.layout.reshape(shape)?))
        }

        /// Cuts one axis into `..index` and `index..`. The parts share no element.
        ///
        /// # Errors
        /// If the axis or the index is out of bounds.
        #[inline]
        pub fn split_at($self: $receiver, axis: usize, index: usize) -> Result<(Self, Self)> {
            let (head, tail) = $self.raw.layout.split_at(axis, index)?;
            Ok(($self.derive(head), $self.derive(tail)))
        }

        /// Treats the same bytes as another element type. If the sizes differ, the
        /// length of the last axis changes to match.
        ///
        /// # Errors
        /// If the memory is not aligned for `U`, or the sizes differ and the last
        /// axis is not a gap-free run of whole `U`s.
        pub fn reinterpret<U: Element>($self: $receiver) -> Result<$reinterpreted> {
            let layout = $self.raw.reinterpreted(Footprint::of::<U>())?;
            // SAFETY: the same bytes under the same rules, aligned for `U`, which any bytes are.
            Ok(unsafe { <$reinterpreted>::from_raw($self.raw.with_layout(layout)) })
        }

        #[inline]
        fn derive(&self, layout: Layout) -> Self {
            // SAFETY: callers pass a subset of these elements. For a mutable view they
            // consume `self`, and pass each element to at most one result.
            unsafe { Self::from_raw(self.raw.with_layout(layout)) }
        }
    };
}

macro_rules! broadcast {
    () => {
        /// Repeats elements to fill `shape`, by NumPy's rules.
        ///
        /// # Errors
        /// Unless each axis, counted from the last, equals that of `shape` or is 1.
        #[inline]
        pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
            Ok(self.derive(self.raw.layout.broadcast(shape)?))
        }
    };
}

impl<'a, T: Element, D: Device> View<'a, T, D> {
    rearrangements!(self: &Self, View<'a, U, D>);
    broadcast!();
}

impl<'a, T: Element, D: Device> ViewMut<'a, T, D> {
    rearrangements!(self: Self, ViewMut<'a, U, D>);
}

impl<T: Element, D: Device> SharedBuffer<T, D> {
    rearrangements!(self: &Self, SharedBuffer<U, D>);
    broadcast!();
}
