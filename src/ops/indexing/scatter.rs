//! Writes by index.

use super::bounds::check_indices;
use super::scatter_cpu;
use crate::buffer::{AsView, AsViewMut, Buffer, View, ViewMut};
use crate::compute::host::Register;
use crate::compute::ir::Type;
use crate::compute::{Compute, Integer, Number};
use crate::element::Element;
use crate::error::Result;
use crate::kernel::{kernel, position};
use crate::layout::PerAxis;
use crate::ops::check;
use crate::ops::fibres::{along, replaced};
use crate::ops::gather::gathered;
use crate::ops::indirect::{self, Move};
use crate::ops::order::argsort;
use crate::ops::words::{with_word, word_bytes, words, words_mut};

/// Sets the slice of `x` at each of `indices` along `axis` to the matching slice of `values`.
///
/// `indices` has rank 1, and of duplicates the last wins. `values` broadcasts to the shape that
/// [`take`](super::take) would give.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let mut x = Buffer::<i32, _>::zeros(&Cpu::new(), &[3])?;
/// let indices = Buffer::from_slice(x.device(), &[2, 0, 2])?;
/// let values = Buffer::from_slice(x.device(), &[5, 6, 7])?;
/// ops::scatter(&mut x, &indices, &values, 0)?;
/// assert_eq!(x.to_vec()?, [6, 0, 7]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, a shape does not fit, or an index is negative or past the axis's end.
/// `x` is then as it was. So it waits for the indices.
#[doc(alias = "put", alias = "index_copy", alias = "index_put")]
pub fn scatter<T: Element, I: Integer, D: Compute>(
    x: &mut (impl AsViewMut<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    values: &(impl AsView<T, D> + ?Sized),
    axis: usize,
) -> Result<()> {
    let (x, indices, values) = (x.as_view_mut(), indices.as_view(), values.as_view());
    let values = values.broadcast(&checked_shape("scatter", &x, &indices, &values, axis)?)?;
    if values.is_empty() {
        return Ok(());
    }
    // SAFETY: the operands are checked, and each gains the same last axis.
    unsafe {
        with_word!(W = word_bytes::<T>() => overwrite::<W, I, D>(words_mut(x)?, &indices, &words(&values)?, axis))
    }
}

/// As [`scatter`], but it adds to `x`, and every duplicate counts.
///
/// 16-bit floats are added in `f32`, and rounded once. A GPU adds duplicates in any order.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let mut x = Buffer::full(&Cpu::new(), &[3], 1)?;
/// let indices = Buffer::from_slice(x.device(), &[2, 0, 2])?;
/// let values = Buffer::from_slice(x.device(), &[5, 6, 7])?;
/// ops::scatter_add(&mut x, &indices, &values, 0)?;
/// assert_eq!(x.to_vec()?, [7, 1, 13]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As [`scatter`].
#[doc(alias = "add.at", alias = "index_add", alias = "segment_sum")]
pub fn scatter_add<T: Number, I: Integer, D: Compute>(
    x: &mut (impl AsViewMut<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    values: &(impl AsView<T, D> + ?Sized),
    axis: usize,
) -> Result<()> {
    let (x, indices, values) = (x.as_view_mut(), indices.as_view(), values.as_view());
    let shape = checked_shape("scatter and add", &x, &indices, &values, axis)?;
    // SAFETY: the operands are checked, and only types that are computed as stored get to `add`.
    unsafe {
        if shape.contains(&0) {
            Ok(())
        } else if const { size_of::<T>() == 2 && Type::of::<T>().is_float() } {
            add_widely::<f32, T, I, D>(x, &indices, &values, &shape, axis)
        } else if const { size_of::<T>() < 4 } && x.device().devbuf_gpu().is_some() {
            add_widely::<i32, T, I, D>(x, &indices, &values, &shape, axis)
        } else {
            add(x, &indices, &values.broadcast(&shape)?, axis)
        }
    }
}

/// The shape that the values broadcast to.
fn checked_shape<T: Element, I: Integer, D: Compute>(
    operation: &str,
    x: &ViewMut<'_, T, D>,
    indices: &View<'_, I, D>,
    values: &View<'_, T, D>,
    axis: usize,
) -> Result<PerAxis<usize>> {
    check::axis_len(operation, x.shape(), axis)?;
    check::same_context(operation, x.device(), &[indices.device(), values.device()])?;
    if indices.rank() != 1 {
        return Err(check::shape_error(
            operation,
            "indices",
            indices.shape(),
            "rank 1",
        ));
    }
    let shape = replaced(x.shape(), axis, indices.shape());
    check::broadcasts(operation, "values", values.shape(), &shape)?;
    check_indices(operation, indices, x.shape(), axis)?;
    Ok(shape)
}

/// Keeps the last of each run of equal indices, and puts the others out of range.
#[kernel(crate = crate)]
fn last_of_each<I: Integer>(out: &mut i64, index: I, sorted: &[I]) {
    let next = position(0) + 1;
    let is_last = next == sorted.len() || sorted.get(next).unwrap_or(index) != index;
    *out = if is_last { index.cast::<i64>() } else { -1 };
}

/// # Safety
/// The operands have passed [`checked_shape`], and the values have that shape, which is not empty.
unsafe fn overwrite<W: Integer, I: Integer, D: Compute>(
    x: ViewMut<'_, W, D>,
    indices: &View<'_, I, D>,
    values: &View<'_, W, D>,
    axis: usize,
) -> Result<()> {
    if x.device().devbuf_gpu().is_none() {
        // SAFETY: the caller's promise.
        return unsafe { scatter_cpu::run("scatter", x, indices, values, axis, |_, new: W| new) };
    }
    // Threads have no order, so duplicates are settled first.
    let order = argsort(indices, 0)?;
    let sorted = gathered(indices, &order.view(), 0)?;
    let mut winners = Buffer::zeros(x.device(), sorted.shape())?;
    last_of_each(&mut winners, &sorted, &sorted)?;
    let values = gathered(values, &along(&order.view(), x.rank(), axis)?, axis)?;
    let winners = along(&winners.view(), x.rank(), axis)?;
    // SAFETY: the caller's promise, and no index that is in range repeats.
    unsafe { indirect::run(Move::Store, &values.view(), &winners, (&x.into(), axis), 0) }
}

/// # Safety
/// As for [`overwrite`], and `T` is computed as it is stored.
unsafe fn add<T: Number, I: Integer, D: Compute>(
    x: ViewMut<'_, T, D>,
    indices: &View<'_, I, D>,
    values: &View<'_, T, D>,
    axis: usize,
) -> Result<()> {
    let add = <T::DevbufRegister as Register>::add::<false>;
    // SAFETY: the caller's promise.
    unsafe {
        match x.device().devbuf_gpu().is_some() {
            true => indirect::run(
                Move::Add,
                values,
                &along(indices, x.rank(), axis)?,
                (&x.into(), axis),
                0,
            ),
            false => scatter_cpu::run("scatter_add", x, indices, values, axis, add),
        }
    }
}

/// Goes through a copy in `Wide`: an atomic has at least 32 bits.
///
/// # Safety
/// As for [`add`] of `Wide`, once the values are broadcast to `shape`.
unsafe fn add_widely<Wide: Number, T: Number, I: Integer, D: Compute>(
    mut x: ViewMut<'_, T, D>,
    indices: &View<'_, I, D>,
    values: &View<'_, T, D>,
    shape: &[usize],
    axis: usize,
) -> Result<()> {
    let (mut totals, values) = (x.cast::<Wide>()?, values.cast::<Wide>()?);
    // SAFETY: the caller's promise, and the copies have the same shapes.
    unsafe {
        add(
            totals.view_mut(),
            indices,
            &values.view().broadcast(shape)?,
            axis,
        )
    }?;
    totals.map_into(&mut x, |total| total.cast::<T>())
}
