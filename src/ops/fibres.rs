//! An array as *fibres*: the runs along one axis, which an operation treats one by one.

use crate::buffer::{Buffer, View};
use crate::device::Device;
use crate::element::Element;
use crate::error::Result;
use crate::layout::nest::{Axis, Nest};
use crate::layout::{PerAxis, per_axis, per_axis_from};

/// The fibres of `N` operands of one shape, in the memory order of the first.
pub(super) struct Fibres<const N: usize> {
    pub(super) along: Axis<[isize; N]>,
    /// One position for each fibre.
    pub(super) across: Nest<[isize; N]>,
}

impl<const N: usize> Fibres<N> {
    /// `shape` is not empty.
    pub(super) fn new(shape: &[usize], axis: usize, strides: [&[isize]; N]) -> Self {
        let axis_at = |at: usize| Axis {
            len: shape[at],
            strides: strides.map(|strides| strides[at]),
        };
        let others = (0..shape.len()).rev().filter(|&at| at != axis);
        let mut across = Nest::new([0; N], others.map(axis_at));
        across.run_forwards(0);
        across.follow(0);
        Self {
            along: axis_at(axis),
            across,
        }
    }

    /// Whether neighbours in memory are in different fibres, as those of columns are.
    pub(super) fn are_interleaved(&self) -> bool {
        self.across.closer_than(&self.along, 0).is_some()
    }

    /// Removes the axis of fibres that are best walked side by side. It has length 1 if none are.
    pub(super) fn take_bundle(&mut self) -> Axis<[isize; N]> {
        let index = if self.are_interleaved() {
            0
        } else {
            usize::MAX
        };
        self.across.take(index)
    }
}

/// The permutation that moves `axis` to the end, where a kernel takes it as rows.
pub(super) fn axis_last(rank: usize, axis: usize) -> PerAxis<usize> {
    per_axis_from(rank, |at| match at + 1 == rank {
        true => axis,
        false => at + usize::from(at >= axis),
    })
}

/// `shape` with the axes of `lens` in place of `axis`.
pub(super) fn replaced(shape: &[usize], axis: usize, lens: &[usize]) -> PerAxis<usize> {
    let mut replaced = per_axis(&shape[..axis]);
    replaced.extend_from_slice(lens);
    replaced.extend_from_slice(&shape[axis + 1..]);
    replaced
}

/// `x` with its axes in place of `axis` among `rank`, and the others of length 1.
pub(super) fn along<'a, T: Element, D: Device>(
    x: &View<'a, T, D>,
    rank: usize,
    axis: usize,
) -> Result<View<'a, T, D>> {
    x.reshape(&replaced(&PerAxis::from_elem(1, rank), axis, x.shape()))
}

/// Reshapes `x`, through a copy in `spare` if its strides need one.
pub(super) fn reshaped<'a, T: Element, D: Device>(
    x: &View<'a, T, D>,
    shape: &[usize],
    spare: &'a mut Option<Buffer<T, D>>,
) -> Result<View<'a, T, D>> {
    match x.reshape(shape) {
        Ok(view) => Ok(view),
        Err(_) => spare.insert(x.to_contiguous()?).view().reshape(shape),
    }
}
