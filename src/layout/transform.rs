//! Layouts derived from another. None reaches a byte that its source does not.

use std::ops::{Bound, RangeBounds};

use super::{INLINE_RANK, Layout, MAX_RANK, PerAxis, per_axis};
use crate::element::Footprint;
use crate::error::{Error, Result};

impl Layout {
    /// The first and the last `count` indices of each axis, in row-major order but in another shape.
    /// The layout is not empty, and the result has at most 2^32 elements.
    pub(crate) fn edges(&self, count: usize) -> Self {
        let mut axes = Vec::new();
        for (&len, &stride) in self.shape().iter().zip(self.strides()) {
            match len {
                1 => {}
                _ if len <= 2 * count => axes.push((len, stride)),
                _ => axes.extend([(2, (len - count) as isize * stride), (count, stride)]),
            }
        }
        let (shape, strides) = axes.into_iter().unzip();
        let edges = Self::checked(self.footprint(), shape, Some(strides));
        edges
            .ok()
            .expect("it reaches as far as `self`")
            .with_offset(self.offset())
    }

    #[inline]
    pub(crate) fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let len = self.axis_len("slice", axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => len as u128,
        };
        if start > end || end > len as u128 {
            return Err(Error::invalid(
                format_args!("slice axis {axis}"),
                format_args!("the range is {start}..{end}"),
                format_args!("one within 0..{len}"),
            ));
        }
        Ok(self.select(axis, start as usize, (end - start) as usize, 1))
    }

    #[inline]
    pub(crate) fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        let len = self.axis_len("step along an axis", axis)?;
        if step == 0 {
            return Err(Error::invalid(
                "step along an axis",
                "the step is 0",
                "at least 1",
            ));
        }
        Ok(self.select(axis, 0, len.div_ceil(step), step.min(len) as isize))
    }

    #[inline]
    pub(crate) fn reverse(&self, axis: usize) -> Result<Self> {
        let len = self.axis_len("reverse", axis)?;
        Ok(self.select(axis, len.saturating_sub(1), len, -1))
    }

    pub(crate) fn split_at(&self, axis: usize, index: usize) -> Result<(Self, Self)> {
        let len = self.axis_len("split", axis)?;
        if index > len {
            return Err(Error::invalid(
                format_args!("split axis {axis}"),
                format_args!("the index is {index}"),
                format_args!("at most {len}"),
            ));
        }
        Ok((
            self.select(axis, 0, index, 1),
            self.select(axis, index, len - index, 1),
        ))
    }

    pub(crate) fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        let len = self.axis_len("index", axis)?;
        if index >= len {
            return Err(Error::invalid(
                format_args!("index axis {axis}"),
                format_args!("the index is {index}"),
                format_args!("less than {len}"),
            ));
        }
        let mut layout = self.select(axis, index, 1, 1);
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        if layout.rank() == INLINE_RANK {
            // Back off the heap.
            layout.shape.shrink_to_fit();
            layout.strides.shrink_to_fit();
        }
        Ok(layout)
    }

    /// The rank-0 layout of one element.
    pub(crate) fn element_at(&self, index: &[usize]) -> Result<Self> {
        if index.len() != self.rank() || index.iter().zip(&self.shape).any(|(i, len)| i >= len) {
            return Err(Error::invalid(
                "take an element",
                format_args!("the index is {index:?}"),
                format_args!("one entry for each axis, within shape {:?}", self.shape()),
            ));
        }
        let steps = index.iter().zip(&self.strides);
        let distance = steps.map(|(&i, stride)| i as isize * stride).sum();
        Ok(Self {
            offset: self.offset_at(distance),
            ..Self::dense(self.element, &[])?
        })
    }

    pub(crate) fn insert_axis(&self, axis: usize) -> Result<Self> {
        let rank = self.rank();
        if axis > rank || rank == MAX_RANK {
            return Err(Error::invalid(
                "insert an axis",
                format_args!("the position is {axis} at rank {rank}"),
                format_args!("a position up to the rank, and a rank below {MAX_RANK}"),
            ));
        }
        let mut layout = self.clone();
        layout.shape.insert(axis, 1);
        layout.strides.insert(axis, 1);
        Ok(layout.rearranged())
    }

    pub(crate) fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.rank();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(Error::invalid(
                "permute",
                format_args!("the axes are {axes:?}"),
                format_args!("each of 0..{rank} once"),
            ));
        }
        let mut layout = self.clone();
        for (to, &from) in axes.iter().enumerate() {
            layout.shape[to] = self.shape[from];
            layout.strides[to] = self.strides[from];
        }
        Ok(layout.rearranged())
    }

    #[inline]
    pub(crate) fn transpose(&self) -> Self {
        let mut layout = self.clone();
        layout.shape.reverse();
        layout.strides.reverse();
        layout.rearranged()
    }

    /// Repeats elements by NumPy's rules to fill `shape`.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let mismatch = || {
            Error::invalid(
                format_args!("broadcast to {shape:?}"),
                format_args!("the shape is {:?}", self.shape()),
                "trailing axes that are equal or 1",
            )
        };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(mismatch)?;
        let mut layout = Self::dense(self.element, shape)?;
        for (axis, stride) in layout.strides.iter_mut().enumerate() {
            *stride = match axis.checked_sub(added) {
                Some(own) if self.shape[own] == shape[axis] => self.strides[own],
                Some(own) if self.shape[own] != 1 => return Err(mismatch()),
                _ => 0,
            };
        }
        layout.offset = self.offset;
        Ok(layout.rearranged())
    }

    /// The same elements in the same row-major order under another shape.
    pub(crate) fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let mut layout = Self::dense(self.element, shape)?;
        if layout.len != self.len {
            return Err(Error::invalid(
                format_args!("reshape {:?}", self.shape()),
                format_args!("{shape:?} has {} elements", layout.len),
                self.len,
            ));
        }
        layout.offset = self.offset;
        if self.is_contiguous() {
            return Ok(layout);
        }
        layout.strides = self.strides_for(shape).ok_or_else(|| {
            Error::access(
                format_args!("reshape {:?} to {shape:?}", self.shape()),
                format_args!(
                    "strides {:?} need a copy; call to_contiguous first",
                    self.strides()
                ),
            )
        })?;
        Ok(layout.rearranged())
    }

    /// Cuts each evenly strided run of this layout into axes of `shape`, if no
    /// axis straddles two runs.
    fn strides_for(&self, shape: &[usize]) -> Option<PerAxis<isize>> {
        let mut runs = self.nest().axes.into_iter();
        let mut strides = PerAxis::from_elem(1, shape.len());
        let (mut left, mut step) = (1, 1);
        for (&len, stride) in shape.iter().zip(&mut strides).rev() {
            if len == 1 {
                continue;
            }
            if left == 1 {
                (left, step) = runs.next().map(|run| (run.len, run.strides[0]))?;
            }
            if !left.is_multiple_of(len) {
                return None;
            }
            *stride = step;
            left /= len;
            if left > 1 {
                step *= len as isize;
            }
        }
        Some(strides)
    }

    /// The same bytes as elements of another size: the last axis absorbs the change.
    pub(crate) fn reinterpret(&self, element: Footprint) -> Result<Self> {
        let (old, new) = (self.element_size(), element.size());
        if old == new {
            return Ok(self.clone().with_footprint(element));
        }
        let refuse = |expected: &str| {
            Error::invalid(
                format_args!("reinterpret {old}-byte elements as {new}-byte ones"),
                format_args!(
                    "the shape is {:?} with strides {:?}",
                    self.shape(),
                    self.strides()
                ),
                expected,
            )
        };
        let (mut shape, mut strides) = (per_axis(&self.shape), per_axis(&self.strides));
        let (Some(last), Some((&mut 1, outer))) = (shape.last_mut(), strides.split_last_mut())
        else {
            return Err(refuse("a last axis with stride 1"));
        };
        if !(*last * old).is_multiple_of(new) {
            return Err(refuse("a last axis that holds whole elements"));
        }
        *last = *last * old / new;
        for (stride, &len) in outer.iter_mut().zip(&self.shape) {
            let bytes = *stride * old as isize;
            if len > 1 && !self.is_contiguous() && bytes % new as isize != 0 {
                return Err(refuse("strides that are whole elements"));
            }
            *stride = bytes / new as isize;
        }
        let strides = (!self.is_contiguous()).then_some(strides);
        let layout =
            Self::checked(element, shape, strides).map_err(|flaw| flaw.into_error(self.shape()))?;
        Ok(Self {
            offset: self.offset,
            ..layout
        })
    }

    #[inline]
    fn axis_len(&self, operation: &str, axis: usize) -> Result<usize> {
        self.shape.get(axis).copied().ok_or_else(|| {
            Error::invalid(
                operation,
                format_args!("the axis is {axis}"),
                format_args!("less than the rank, {}", self.rank()),
            )
        })
    }

    /// Keeps `count` indices of `axis`, `step` apart from `start`, all in range.
    #[inline]
    fn select(&self, axis: usize, start: usize, count: usize, step: isize) -> Self {
        let mut layout = self.clone();
        layout.shape[axis] = count;
        layout.len = layout.shape.iter().product();
        if layout.len > 0 {
            layout.offset = self.offset_at(start as isize * self.strides[axis]);
            if count > 1 {
                layout.strides[axis] *= step;
            }
        }
        layout.rearranged()
    }

    #[inline]
    fn offset_at(&self, elements: isize) -> usize {
        self.offset
            .wrapping_add_signed(elements * self.element_size() as isize)
    }

    #[inline]
    fn rearranged(mut self) -> Self {
        self.contiguous = false.into();
        self.normalise();
        self
    }
}

/// The shape that both broadcast to, by NumPy's rules.
#[inline]
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<PerAxis<usize>> {
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    let mut common = per_axis(long);
    for (common, &len) in common.iter_mut().rev().zip(short.iter().rev()) {
        if *common == 1 {
            *common = len;
        } else if len != 1 && len != *common {
            return None;
        }
    }
    Some(common)
}
