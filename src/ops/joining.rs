//! Arrays that are put together from others, by copies.

use super::check;
use super::fibres::replaced;
use super::output::fresh;
use crate::buffer::{AsView, AsViewMut, Buffer, View, ViewMut};
use crate::compute::Compute;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::{PerAxis, per_axis};

/// Joins `parts` end to end along `axis`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// assert_eq!(ops::concat(&[x.view(), x.view().reverse(0)?], 0)?.to_vec()?, [1, 2, 2, 1]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are no parts or no such axis, or they differ along another.
#[doc(
    alias = "concatenate",
    alias = "cat",
    alias = "hstack",
    alias = "vstack"
)]
pub fn concat<T: Element, D: Compute>(
    parts: &[impl AsView<T, D>],
    axis: usize,
) -> Result<Buffer<T, D>> {
    Joining::new(parts, axis, false)?.make()
}

/// As [`concat`](fn@concat), into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// # let mut out = Buffer::zeros(x.device(), &[4])?;
/// ops::concat_into(&[&x, &x], 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [1, 2, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn concat_into<T: Element, D: Compute>(
    parts: &[impl AsView<T, D>],
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    Joining::new(parts, axis, false)?.write(out.as_view_mut())
}

/// Joins `parts` of one shape along a new axis, which is `axis` of the result.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// assert_eq!(ops::stack(&[&x, &x], 1)?.to_vec()?, [1, 1, 2, 2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are no parts, their shapes differ, or `axis` is more than their rank.
pub fn stack<T: Element, D: Compute>(
    parts: &[impl AsView<T, D>],
    axis: usize,
) -> Result<Buffer<T, D>> {
    Joining::new(parts, axis, true)?.make()
}

/// As [`stack`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// # let mut out = Buffer::zeros(x.device(), &[2, 2])?;
/// ops::stack_into(&[&x, &x], 1, &mut out)?;
/// assert_eq!(out.to_vec()?, [1, 1, 2, 2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn stack_into<T: Element, D: Compute>(
    parts: &[impl AsView<T, D>],
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    Joining::new(parts, axis, true)?.write(out.as_view_mut())
}

/// Parts that fit together, of which there is at least one, and the shape that they make.
struct Joining<'a, T, D: Compute> {
    operation: &'static str,
    parts: Vec<View<'a, T, D>>,
    axis: usize,
    shape: PerAxis<usize>,
}

impl<'a, T: Element, D: Compute> Joining<'a, T, D> {
    fn new(parts: &'a [impl AsView<T, D>], axis: usize, is_new_axis: bool) -> Result<Self> {
        let operation = if is_new_axis { "stack" } else { "concatenate" };
        let mut parts = Vec::from_iter(parts.iter().map(AsView::as_view));
        let Some(first) = parts.first().cloned() else {
            return Err(Error::invalid(
                operation,
                "there are no parts",
                "at least one",
            ));
        };
        let is_free = |at: usize| at == axis && !is_new_axis;
        if !is_new_axis || axis != first.rank() {
            check::axis_len(operation, first.shape(), axis)?;
        }
        for (number, part) in parts.iter_mut().enumerate() {
            check::same_context(operation, first.device(), &[part.device()])?;
            let fits = |at: usize| is_free(at) || part.shape()[at] == first.shape()[at];
            if part.rank() != first.rank() || !(0..part.rank()).all(fits) {
                let but = if is_new_axis {
                    String::new()
                } else {
                    format!(", but for axis {axis}")
                };
                let expected = format_args!("that of the first, {:?}{but}", first.shape());
                return Err(check::shape_error(
                    operation,
                    &format!("parts[{number}]"),
                    part.shape(),
                    expected,
                ));
            }
            if is_new_axis {
                *part = part.insert_axis(axis)?;
            }
        }
        let len = parts
            .iter()
            .fold(0, |len: usize, part| len.saturating_add(part.shape()[axis]));
        let shape = replaced(parts[0].shape(), axis, &[len]);
        Ok(Self {
            operation,
            parts,
            axis,
            shape,
        })
    }

    fn make(&self) -> Result<Buffer<T, D>> {
        // SAFETY: the parts cover the result.
        unsafe {
            fresh(self.parts[0].device(), &self.shape, |out| {
                self.write(out.view_mut())
            })
        }
    }

    fn write(&self, mut out: ViewMut<'_, T, D>) -> Result<()> {
        check::output_shape(self.operation, out.shape(), &self.shape)?;
        check::same_context(self.operation, out.device(), &[self.parts[0].device()])?;
        for part in &self.parts {
            let (mut own, rest) = out.split_at(self.axis, part.shape()[self.axis])?;
            own.copy_from(part)?;
            out = rest;
        }
        Ok(())
    }
}

/// Surrounds `x` with `value`. `widths` has, for each axis, how many go before and after.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// assert_eq!(ops::pad(&x, &[(2, 1)], 0)?.to_vec()?, [0, 0, 1, 2, 0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `widths` is not as long as the rank.
pub fn pad<T: Element, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    widths: &[(usize, usize)],
    value: T,
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    // SAFETY: the borders and `x` cover the result.
    unsafe {
        fresh(x.device(), &padded(x.shape(), widths)?, |out| {
            pad_into(&x, widths, value, out)
        })
    }
}

/// As [`pad`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// # let mut out = Buffer::zeros(x.device(), &[4])?;
/// ops::pad_into(&x, &[(1, 1)], 9, &mut out)?;
/// assert_eq!(out.to_vec()?, [9, 1, 2, 9]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn pad_into<T: Element, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    widths: &[(usize, usize)],
    value: T,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    let (x, mut inside) = (x.as_view(), out.as_view_mut());
    check::output_shape("pad", inside.shape(), &padded(x.shape(), widths)?)?;
    check::same_context("pad", inside.device(), &[x.device()])?;
    for (axis, (&len, &(before, _))) in x.shape().iter().zip(widths).enumerate() {
        let (mut head, rest) = inside.split_at(axis, before)?;
        let (middle, mut tail) = rest.split_at(axis, len)?;
        head.fill(value)?;
        tail.fill(value)?;
        inside = middle;
    }
    inside.copy_from(&x)
}

fn padded(shape: &[usize], widths: &[(usize, usize)]) -> Result<PerAxis<usize>> {
    if widths.len() != shape.len() {
        let expected = format_args!("one for each axis of shape {shape:?}");
        return Err(Error::invalid(
            "pad",
            format_args!("there are {} widths", widths.len()),
            expected,
        ));
    }
    let mut padded = per_axis(shape);
    for (len, &(before, after)) in padded.iter_mut().zip(widths) {
        *len = len.saturating_add(before).saturating_add(after);
    }
    Ok(padded)
}
