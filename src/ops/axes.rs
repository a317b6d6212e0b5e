//! Reduces over a list of axes, in one pass over the operand.

use crate::buffer::{Buffer, View};
use crate::compute::{Arg, Compute, Expr, Node, Number, Primitive, Reduction};
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::{PerAxis, per_axis};

/// Some axes of an operand. Those that join up in memory into the longest run are reduced first, as
/// one, and the rest from what that leaves.
pub(super) struct Axes {
    shape: PerAxis<usize>,
    all: PerAxis<usize>,
    /// Outermost first.
    run: PerAxis<usize>,
}

impl Axes {
    pub(super) fn new<T: Element, D: Device>(
        operation: &str,
        x: &View<'_, T, D>,
        axes: &[usize],
    ) -> Result<Self> {
        let (shape, strides) = (x.shape(), x.strides());
        for (at, &axis) in axes.iter().enumerate() {
            super::check::axis_len(operation, shape, axis)?;
            if axes[..at].contains(&axis) {
                let found = format_args!("the axes are {axes:?}");
                return Err(Error::invalid(operation, found, "each at most once"));
            }
        }
        let mut all = per_axis(axes);
        all.sort_by_key(|&axis| {
            (
                shape[axis] > 1,
                std::cmp::Reverse(strides[axis].unsigned_abs()),
            )
        });
        let joins = |&outer: &usize, &inner: &usize| {
            shape[outer] <= 1
                || strides[inner].checked_mul(shape[inner] as isize) == Some(strides[outer])
        };
        let run = all.chunk_by(joins).max_by_key(|run| len_of(shape, run));
        let run = per_axis(if x.is_empty() {
            &all
        } else {
            run.unwrap_or_default()
        });
        Ok(Self {
            shape: per_axis(shape),
            all,
            run,
        })
    }

    /// How many elements each result stands for.
    pub(super) fn count(&self) -> f64 {
        self.all
            .iter()
            .map(|&axis| self.shape[axis] as f64)
            .product()
    }

    pub(super) fn result_shape(&self) -> PerAxis<usize> {
        self.without(&self.all)
            .map(|axis| self.shape[axis])
            .collect()
    }

    /// A result, as it broadcasts to the operand.
    pub(super) fn spread<'a, T: Element, D: Device>(
        &self,
        result: &'a Buffer<T, D>,
    ) -> Result<View<'a, T, D>> {
        let mut kept = self.shape.clone();
        self.all.iter().for_each(|&axis| kept[axis] = 1);
        result.view().reshape(&kept)?.broadcast(&self.shape)
    }

    /// Combines `f` of the elements of the operand.
    pub(super) fn reduce<
        R: Reduction<Output<U> = U>,
        T: Primitive,
        U: Number,
        N: Node,
        D: Compute,
    >(
        &self,
        reduction: R,
        x: &View<'_, T, D>,
        f: impl FnOnce(Arg<T, 0>) -> Expr<U, N>,
    ) -> Result<Buffer<U, D>> {
        let rows = self.rows(x)?;
        self.finish(
            reduction,
            rows.map_reduce_axis(reduction, rows.rank() - 1, f)?,
        )
    }

    /// Combines `f` of each element and its own part of an earlier `result`.
    pub(super) fn reduce_beside<
        R: Reduction<Output<U> = U>,
        T: Primitive,
        U: Number,
        N: Node,
        D: Compute,
    >(
        &self,
        reduction: R,
        x: &View<'_, T, D>,
        result: &Buffer<U, D>,
        f: impl FnOnce(Arg<T, 0>, Arg<U, 1>) -> Expr<U, N>,
    ) -> Result<Buffer<U, D>> {
        let (rows, result) = (self.rows(x)?, self.rows(&self.spread(result)?)?);
        self.finish(
            reduction,
            rows.zip_map_reduce_axis(&result, reduction, rows.rank() - 1, f)?,
        )
    }

    fn without<'a>(&self, axes: &'a [usize]) -> impl Iterator<Item = usize> + use<'a> {
        (0..self.shape.len()).filter(|axis| !axes.contains(axis))
    }

    /// With the run as the last axis.
    fn rows<'a, T: Element, D: Device>(&self, x: &View<'a, T, D>) -> Result<View<'a, T, D>> {
        let mut order = PerAxis::from_iter(self.without(&self.run));
        let mut shape = PerAxis::from_iter(order.iter().map(|&axis| self.shape[axis]));
        order.extend_from_slice(&self.run);
        shape.push(len_of(&self.shape, &self.run));
        x.permute(&order)?.reshape(&shape)
    }

    fn finish<R: Reduction<Output<U> = U>, U: Number, D: Compute>(
        &self,
        reduction: R,
        mut partial: Buffer<U, D>,
    ) -> Result<Buffer<U, D>> {
        let left = self
            .without(&self.run)
            .enumerate()
            .filter(|(_, axis)| self.all.contains(axis));
        for (removed, (at, _)) in left.enumerate() {
            partial = partial.map_reduce_axis(reduction, at - removed, |x| x)?;
        }
        Ok(partial)
    }
}

/// It saturates only where another axis is empty.
fn len_of(shape: &[usize], axes: &[usize]) -> usize {
    axes.iter()
        .fold(1, |len: usize, &axis| len.saturating_mul(shape[axis]))
}
