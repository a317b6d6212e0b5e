//! Slicing, permuting and reshaping, written once for the three types that have them.

use std::ops::RangeBounds;

use super::{SharedBuffer, View, ViewMut};
use crate::device::Device;
use crate::element::{Element, Footprint};
use crate::error::Result;
use crate::layout::Layout;

/// A doc example in which `x` is a matrix, held as the method `$holder` gives it.
macro_rules! example {
    ($holder:ident, $line:literal) => {
        concat!(
            "```\n# use devbuf::prelude::*;\n",
            "# let mut matrix = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;\n",
            "let x = matrix.", stringify!($holder), "(); // [[1, 2, 3], [4, 5, 6]]\n",
            $line, "\n",
            "# Ok::<(), Error>(())\n```"
        )
    };
}

/// The methods that keep distinct elements distinct, and so suit mutable views too.
macro_rules! rearrangements {
    ($self:ident: $receiver:ty, $reinterpreted:ty, $holder:ident) => {
        /// Keeps a range of one axis.
        ///
        #[doc = example!($holder, "assert_eq!(x.slice(1, 1..)?.to_vec()?, [2, 3, 5, 6]);")]
        ///
        /// # Errors
        /// If the axis or the range is out of bounds.
        #[doc(alias = "narrow")]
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
        #[doc = example!($holder, "assert_eq!(x.step_by(1, 2)?.to_vec()?, [1, 3, 4, 6]);")]
        ///
        /// # Errors
        /// If the axis is out of bounds or `step` is 0.
        #[inline]
        pub fn step_by($self: $receiver, axis: usize, step: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.step_by(axis, step)?))
        }

        /// Runs one axis backwards.
        ///
        #[doc = example!($holder, "assert_eq!(x.reverse(1)?.to_vec()?, [3, 2, 1, 6, 5, 4]);")]
        ///
        /// # Errors
        /// If the axis is out of bounds.
        #[doc(alias = "flip")]
        #[inline]
        pub fn reverse($self: $receiver, axis: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.reverse(axis)?))
        }

        /// Fixes one axis at `index`, and so removes it.
        ///
        #[doc = example!($holder, "assert_eq!(x.index_axis(0, 1)?.to_vec()?, [4, 5, 6]);")]
        ///
        /// # Errors
        /// If the axis or the index is out of bounds.
        #[doc(alias = "select", alias = "squeeze")]
        #[inline]
        pub fn index_axis($self: $receiver, axis: usize, index: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.index_axis(axis, index)?))
        }

        /// Adds an axis of length 1 at position `axis`.
        ///
        #[doc = example!($holder, "assert_eq!(x.insert_axis(1)?.shape(), [2, 1, 3]);")]
        ///
        /// # Errors
        /// If `axis` exceeds the rank, or the rank is at its limit.
        #[doc(alias = "unsqueeze", alias = "expand_dims", alias = "newaxis")]
        #[inline]
        pub fn insert_axis($self: $receiver, axis: usize) -> Result<Self> {
            Ok($self.derive($self.raw.layout.insert_axis(axis)?))
        }

        /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
        ///
        #[doc = example!($holder, "assert_eq!(x.permute(&[1, 0])?.shape(), [3, 2]);")]
        ///
        /// # Errors
        /// Unless `axes` names each axis once.
        #[doc(
            alias = "permute_dims",
            alias = "swapaxes",
            alias = "moveaxis",
            alias = "movedim"
        )]
        #[inline]
        pub fn permute($self: $receiver, axes: &[usize]) -> Result<Self> {
            Ok($self.derive($self.raw.layout.permute(axes)?))
        }

        /// Reverses the order of the axes.
        ///
        #[doc = example!($holder, "assert_eq!(x.transpose().to_vec()?, [1, 4, 2, 5, 3, 6]);")]
        #[doc(alias = "t")]
        #[inline]
        #[must_use]
        pub fn transpose($self: $receiver) -> Self {
            $self.derive($self.raw.layout.transpose())
        }

        /// Gives the same elements, in row-major order, another shape.
        ///
        #[doc = example!($holder, "assert_eq!(x.reshape(&[3, 2])?.shape(), [3, 2]);")]
        ///
        /// # Errors
        /// If the counts differ, or no strides can express the result. It never copies.
        #[doc(alias = "view", alias = "flatten", alias = "ravel")]
        #[inline]
        pub fn reshape($self: $receiver, shape: &[usize]) -> Result<Self> {
            Ok($self.derive($self.raw.layout.reshape(shape)?))
        }

        /// Cuts one axis into `..index` and `index..`. The parts share no element.
        ///
        #[doc = example!($holder, "assert_eq!(x.split_at(1, 2)?.1.to_vec()?, [3, 6]);")]
        ///
        /// # Errors
        /// If the axis or the index is out of bounds.
        #[doc(alias = "split", alias = "tensor_split")]
        #[inline]
        pub fn split_at($self: $receiver, axis: usize, index: usize) -> Result<(Self, Self)> {
            let (head, tail) = $self.raw.layout.split_at(axis, index)?;
            Ok(($self.derive(head), $self.derive(tail)))
        }

        /// Treats the same bytes as another element type. If the sizes differ, the
        /// length of the last axis changes to match.
        ///
        #[doc = example!($holder, "assert_eq!(x.reinterpret::<u8>()?.shape(), [2, 12]);")]
        ///
        /// # Errors
        /// If the memory is not aligned for `U`, or the sizes differ and the last
        /// axis is not a gap-free run of whole `U`s.
        #[doc(alias = "view", alias = "bitcast")]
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
    ($holder:ident) => {
        /// Repeats elements to fill `shape`, by NumPy's rules.
        ///
        #[doc = example!($holder, "assert_eq!(x.broadcast(&[4, 2, 3])?.strides(), [0, 3, 1]);")]
        ///
        /// # Errors
        /// Unless each axis, counted from the last, equals that of `shape` or is 1.
        #[doc(alias = "broadcast_to", alias = "expand")]
        #[inline]
        pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
            Ok(self.derive(self.raw.layout.broadcast(shape)?))
        }
    };
}

impl<'a, T: Element, D: Device> View<'a, T, D> {
    rearrangements!(self: &Self, View<'a, U, D>, view);
    broadcast!(view);
}

impl<'a, T: Element, D: Device> ViewMut<'a, T, D> {
    rearrangements!(self: Self, ViewMut<'a, U, D>, view_mut);
}

impl<T: Element, D: Device> SharedBuffer<T, D> {
    rearrangements!(self: &Self, SharedBuffer<U, D>, into_shared);
    broadcast!(into_shared);
}
