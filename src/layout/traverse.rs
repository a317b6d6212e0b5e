//! Walking layouts with as few loops as their strides allow.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Layout, PerAxis};

/// Layouts of one shape, with their axes merged wherever all of them agree.
///
/// Row-major order is kept. Axes of length 1 are gone, so one element has rank 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Collapsed {
    pub(crate) shape: PerAxis<usize>,
    /// Element strides, for each layout in the order given.
    pub(crate) strides: SmallVec<[PerAxis<isize>; 5]>,
}

/// Merges the axes of one or more layouts of equal shape.
pub(crate) fn collapse(layouts: &[&Layout]) -> Collapsed {
    let mut shape = PerAxis::new();
    let mut strides: SmallVec<[PerAxis<isize>; 5]> =
        layouts.iter().map(|_| PerAxis::new()).collect();
    for (axis, &len) in layouts[0].shape().iter().enumerate() {
        if len == 1 {
            continue;
        }
        let continues_previous = layouts.iter().zip(&strides).all(|(layout, kept)| {
            let whole_axis = layout.strides()[axis].checked_mul(len as isize);
            whole_axis.is_some() && kept.last().copied() == whole_axis
        });
        let mut merged = len;
        if continues_previous {
            merged *= shape.pop().unwrap_or(1);
        }
        shape.push(merged);
        for (layout, kept) in layouts.iter().zip(&mut strides) {
            kept.truncate(shape.len() - 1);
            kept.push(layout.strides()[axis]);
        }
    }
    Collapsed { shape, strides }
}

impl Layout {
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
        let Collapsed {
            mut shape,
            mut strides,
        } = collapse(&[self]);
        let mut strides = strides.remove(0);
        let mut run = 1;
        if strides.last() == Some(&1) {
            strides.pop();
            run = shape.pop().unwrap_or(1);
        }
        let (size, offset) = (self.element_size(), self.offset());
        (0..self.len() / run.max(1)).map(move |mut position| {
            let mut distance = 0;
            for (&len, &stride) in shape.iter().zip(&strides).rev() {
                distance += (position % len) as isize * stride;
                position /= len;
            }
            let start = offset.wrapping_add_signed(distance * size as isize);
            start..start + run * size
        })
    }
}
