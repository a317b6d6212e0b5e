//! The loop nests of one layout, and of a copy between two.

use std::ops::Range;

use super::Layout;
use super::nest::{Axis, Nest, Pair};

impl Layout {
    /// The axes in row-major order, with strides in elements.
    pub(super) fn nest(&self) -> Nest<[isize; 1]> {
        let axes = self.shape().iter().zip(self.strides()).rev();
        let axes = axes.map(|(&len, &stride)| Axis {
            len,
            strides: [stride],
        });
        Nest::new([0], axes)
    }

    /// The loops that copy `source` to this layout, in bytes from each one's first element. They
    /// have one shape and are not empty. With no source, one element is repeated.
    #[inline]
    pub(crate) fn copy_nest(&self, source: Option<&Self>) -> Nest<Pair> {
        let size = self.element_size() as isize;
        Nest::of_copy((0..self.rank()).rev().map(|axis| Axis {
            len: self.shape()[axis],
            strides:
                [Some(self), source].map(|side| side.map_or(0, |side| side.strides()[axis] * size)),
        }))
    }

    /// The gap-free byte ranges that hold the elements, in row-major order.
    ///
    /// A backend that can only move contiguous bytes loops over these.
    ///
    /// ```
    /// use devbuf::device::Layout;
    ///
    /// let rows = Layout::strided::<u8>(&[2, 3], &[10, 1])?;
    /// assert_eq!(rows.runs().collect::<Vec<_>>(), [0..3, 10..13]);
    /// # Ok::<(), devbuf::Error>(())
    /// ```
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let mut nest = self.nest();
        let is_dense = nest.axes.first().is_some_and(|axis| axis.strides == [1]);
        let run = if is_dense { nest.take(0).len } else { 1 };
        let (size, offset) = (self.element_size(), self.offset());
        (0..self.len() / run.max(1)).map(move |position| {
            let start = offset.wrapping_add_signed(nest.at(position)[0] * size as isize);
            start..start + run * size
        })
    }
}
