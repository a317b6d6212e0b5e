//! Sums of exponentials, which are taken from the greatest element so that none overflows.

use super::axes::Axes;
use super::check;
use super::fibres::axis_last;
use super::output::fresh;
use crate::buffer::{AsView, AsViewMut, Buffer};
use crate::compute::reduce::{Max, Sum};
use crate::compute::{Compute, Computed, Float, Number};
use crate::error::Result;
use crate::kernel::{Row, RowMut, across, kernel};

/// A longer row is shared among threads, and summed pairwise.
const LONG_ROW: usize = 1 << 16;

/// `exp(x)`, scaled to add up to 1 along `axis`.
///
/// As in PyTorch, a row with NaN or infinity, or with nothing but `-inf`, becomes NaN.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1000.0, f32::NEG_INFINITY, 1000.0])?;
/// assert_eq!(ops::softmax(&x, 0)?.to_vec()?, [0.5, 0.0, 0.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis.
pub fn softmax<T: Float, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axis: usize,
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    // SAFETY: both ways set every element before they read it.
    unsafe { fresh(x.device(), x.shape(), |out| softmax_into(&x, axis, out)) }
}

/// As [`softmax`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3.0f32, 3.0])?;
/// # let mut out = Buffer::zeros(x.device(), &[2])?;
/// ops::softmax_into(&x, 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [0.5, 0.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn softmax_into<T: Float, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    const OPERATION: &str = "take a softmax";
    let (x, mut out) = (x.as_view(), out.as_view_mut());
    check::like(OPERATION, &x, axis, &out)?;
    if x.is_empty() {
        return Ok(());
    }
    // The kernel keeps the exponentials in `out`, where 16 bits would round them twice.
    if const { size_of::<T>() >= 4 }
        && x.shape()[axis] <= LONG_ROW
        && [x.strides()[axis], out.strides()[axis]] == [1, 1]
    {
        let order = axis_last(x.rank(), axis);
        return softmax_rows(&mut out.permute(&order)?, &x.permute(&order)?);
    }
    let axes = Axes::new(OPERATION, &x, &[axis])?;
    let top = axes.reduce(Max, &x, |x| x.cast::<Computed<T>>())?;
    let total = axes.reduce_beside(Sum, &x, &top, |x, top| {
        (x.cast::<Computed<T>>() - top).exp()
    })?;
    x.zip_map3_into(
        &axes.spread(&top)?,
        &axes.spread(&total)?,
        &mut out,
        |x, top, total| ((x.cast::<Computed<T>>() - top).exp() / total).cast(),
    )
}

#[kernel(crate = crate)]
fn softmax_rows<T: Float>(out: RowMut<T>, x: Row<T>) {
    let top = across(x.len()).max(|j| x[j]);
    out.fill(|j| (x[j] - top).exp());
    let scale = across(out.len()).sum(|j| out[j]).recip();
    out.update(|_, weight| weight * scale);
}

/// The logarithm of the sum of `exp(x)` over `axes`, which the result lacks. Of nothing it is `-inf`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1000.0f32, 1000.0])?;
/// assert_eq!(ops::logsumexp(&x, &[0])?.to_vec()?, [1000.0 + 2f32.ln()]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
pub fn logsumexp<T: Float, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    let axes = Axes::new("take a logsumexp", &x, axes)?;
    if x.is_empty() {
        return Buffer::full(x.device(), &axes.result_shape(), T::neg_infinity());
    }
    let [zero, infinity] = [0.0, f64::INFINITY].map(Computed::<T>::lit);
    let mut top = axes.reduce(Max, &x, |x| x.cast::<Computed<T>>())?;
    // An infinity less itself would be NaN.
    top.map_in_place(|top| top.abs().lt(infinity).select(top, zero))?;
    let total = axes.reduce_beside(Sum, &x, &top, |x, top| {
        (x.cast::<Computed<T>>() - top).exp()
    })?;
    total.zip_map(&top, |total, top| (total.ln() + top).cast())
}
