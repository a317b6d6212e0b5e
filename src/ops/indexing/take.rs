//! Reads by index.

use super::bounds::check_indices;
use crate::buffer::{AsView, AsViewMut, Buffer, View, ViewMut};
use crate::compute::{Compute, Integer, Primitive};
use crate::element::Element;
use crate::error::Result;
use crate::layout::{PerAxis, broadcast_shapes};
use crate::ops::check;
use crate::ops::fibres::{along, replaced};
use crate::ops::gather::gather;
use crate::ops::output::fresh;

const TAKE: &str = "take";
const TAKE_ALONG: &str = "take along an axis";

/// The slices of `x` at `indices` along `axis`, which the axes of `indices` replace.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let table = ops::arange(&Cpu::new(), 0, 6, 1)?.into_shape(&[3, 2])?;
/// let indices = Buffer::from_slice(table.device(), &[2u8, 0])?;
/// assert_eq!(ops::take(&table, &indices, 0)?.to_vec()?, [4, 5, 0, 1]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, or an index is negative or past its end. So it waits for the device.
#[doc(alias = "index_select", alias = "embedding")]
pub fn take<T: Element, I: Integer, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    axis: usize,
) -> Result<Buffer<T, D>> {
    Taking::slices(x.as_view(), indices.as_view(), axis)?.make(None)
}

/// As [`take`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[10, 20, 30])?;
/// # let mut out = Buffer::zeros(x.device(), &[2])?;
/// ops::take_into(&x, &View::from_slice(&[2, 0]), 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [30, 10]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape. After an index out of range, its elements are unspecified.
pub fn take_into<T: Element, I: Integer, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    Taking::slices(x.as_view(), indices.as_view(), axis)?.write(out.as_view_mut(), None)
}

/// As [`take`], but an index out of range gives `default`, and nothing waits.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1.5f32, 2.5])?;
/// let indices = Buffer::from_slice(x.device(), &[1, -1])?;
/// assert_eq!(ops::take_or(&x, &indices, 0, 9.0)?.to_vec()?, [2.5, 9.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis.
pub fn take_or<T: Primitive, I: Integer, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    axis: usize,
    default: T,
) -> Result<Buffer<T, D>> {
    Taking::slices(x.as_view(), indices.as_view(), axis)?.make(Some(default))
}

/// As [`take_or`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[10, 20, 30])?;
/// # let mut out = Buffer::zeros(x.device(), &[2])?;
/// ops::take_or_into(&x, &View::from_slice(&[2, 5]), 0, -1, &mut out)?;
/// assert_eq!(out.to_vec()?, [30, -1]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn take_or_into<T: Primitive, I: Integer, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    axis: usize,
    default: T,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    Taking::slices(x.as_view(), indices.as_view(), axis)?.write(out.as_view_mut(), Some(default))
}

/// The elements of `x` at `indices` along `axis`, each from its own row. The other axes broadcast.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 7, 9, 3])?.into_shape(&[2, 2])?;
/// let greatest = x.argmax_axis(1)?.into_shape(&[2, 1])?;
/// assert_eq!(ops::take_along_axis(&x, &greatest, 1)?.to_vec()?, [7, 9]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the ranks differ or the other axes do not broadcast, and as [`take`].
#[doc(alias = "gather", alias = "take_along_dim")]
pub fn take_along_axis<T: Element, I: Integer, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    axis: usize,
) -> Result<Buffer<T, D>> {
    Taking::elements(x.as_view(), indices.as_view(), axis)?.make(None)
}

/// As [`take_along_axis`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[10, 20, 30])?;
/// # let mut out = Buffer::zeros(x.device(), &[2])?;
/// ops::take_along_axis_into(&x, &View::from_slice(&[2, 0]), 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [30, 10]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape. After an index out of range, its elements are unspecified.
pub fn take_along_axis_into<T: Element, I: Integer, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    indices: &(impl AsView<I, D> + ?Sized),
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    Taking::elements(x.as_view(), indices.as_view(), axis)?.write(out.as_view_mut(), None)
}

/// Checked operands. The indices have the rank of the result.
struct Taking<'a, T, I, D: Compute> {
    operation: &'static str,
    x: View<'a, T, D>,
    indices: View<'a, I, D>,
    axis: usize,
    shape: PerAxis<usize>,
}

impl<'a, T: Element, I: Integer, D: Compute> Taking<'a, T, I, D> {
    fn slices(x: View<'a, T, D>, indices: View<'a, I, D>, axis: usize) -> Result<Self> {
        check::axis_len(TAKE, x.shape(), axis)?;
        Ok(Self {
            operation: TAKE,
            shape: replaced(x.shape(), axis, indices.shape()),
            indices: along(&indices, x.rank(), axis)?,
            x,
            axis,
        })
    }

    fn elements(x: View<'a, T, D>, indices: View<'a, I, D>, axis: usize) -> Result<Self> {
        check::axis_len(TAKE_ALONG, x.shape(), axis)?;
        let shape = broadcast_shapes(&replaced(x.shape(), axis, &[1]), indices.shape());
        let Some(shape) = shape.filter(|_| indices.rank() == x.rank()) else {
            let expected = format_args!(
                "the rank of {:?}, and to broadcast with it but for axis {axis}",
                x.shape()
            );
            return Err(check::shape_error(
                TAKE_ALONG,
                "indices",
                indices.shape(),
                expected,
            ));
        };
        Ok(Self {
            operation: TAKE_ALONG,
            x,
            indices,
            axis,
            shape,
        })
    }

    fn make(&self, default: Option<T>) -> Result<Buffer<T, D>> {
        // SAFETY: `gather` sets every element, and reads none.
        unsafe {
            fresh(self.x.device(), &self.shape, |out| {
                self.write(out.view_mut(), default)
            })
        }
    }

    fn write(&self, out: ViewMut<'_, T, D>, default: Option<T>) -> Result<()> {
        let Self {
            operation,
            x,
            indices,
            axis,
            shape,
        } = self;
        check::output_shape(operation, out.shape(), shape)?;
        check::same_context(operation, out.device(), &[x.device(), indices.device()])?;
        let are_within = gather(out, x, indices, *axis, default.unwrap_or(T::zeroed()))?;
        match are_within || default.is_some() {
            true => Ok(()),
            false => check_indices(operation, indices, x.shape(), *axis),
        }
    }
}
