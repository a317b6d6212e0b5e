//! Reductions over a list of axes. 16-bit floats are computed in `f32`, and rounded last.

use num_traits::Float as _;

use super::axes::Axes;
use super::check;
use crate::buffer::{AsView, Buffer, View};
use crate::compute::ir::Type;
use crate::compute::reduce::{Max, Min, Sum};
use crate::compute::{Compute, Computed, Float, Number, Primitive, Reduction};
use crate::element::Bool;
use crate::error::{Error, Result};
use crate::layout::broadcast_shapes;

/// The sums over `axes`, which the result lacks. An empty sum is 0, and integers wrap.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = ops::arange(&Cpu::new(), 0, 8, 1)?.into_shape(&[2, 2, 2])?;
/// assert_eq!(ops::sum(&x, &[0, 2])?.to_vec()?, [10, 18]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
pub fn sum<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    let axes = Axes::new("take a sum", &x, axes)?;
    if const { size_of::<T>() == 2 && Type::of::<T>().is_float() } {
        axes.reduce(Sum, &x, |x| x.cast::<f32>())?.cast()
    } else {
        axes.reduce(Sum, &x, |x| x)
    }
}

/// The means over `axes`, which the result lacks. That of nothing is NaN.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = ops::arange(&Cpu::new(), 0.0f32, 4.0, 1.0)?.into_shape(&[2, 2])?;
/// assert_eq!(ops::mean(&x, &[1])?.to_vec()?, [0.5, 2.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
#[doc(alias = "average")]
pub fn mean<T: Float, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    let axes = Axes::new("take a mean", &x, axes)?;
    let count = Computed::<T>::lit(axes.count());
    axes.reduce(Sum, &x, |x| x.cast::<Computed<T>>())?
        .map(|sum| (sum / count).cast())
}

/// The variances over `axes`, which the result lacks. It stays accurate beside a large mean.
///
/// The divisor is the count less `correction`: 0 for a population, as in NumPy, or 1 for a sample, as
/// in PyTorch. If that leaves nothing, the result is NaN.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1e7f32, 1e7 + 1.0])?;
/// assert_eq!(ops::var(&x, &[0], 0)?.to_vec()?, [0.25]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
#[doc(alias = "variance")]
pub fn var<T: Float, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
    correction: usize,
) -> Result<Buffer<T, D>> {
    variance("take a variance", &x.as_view(), axes, correction)?.cast()
}

/// The square root of [`var`], which is right even where that would overflow an `f16`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[300.0, -300.0].map(f16::lit))?;
/// assert_eq!(ops::std(&x, &[0], 0)?.to_vec()?, [f16::lit(300.0)]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
pub fn std<T: Float, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
    correction: usize,
) -> Result<Buffer<T, D>> {
    variance("take a standard deviation", &x.as_view(), axes, correction)?
        .map(|it| it.sqrt().cast())
}

fn variance<T: Float, D: Compute>(
    operation: &str,
    x: &View<'_, T, D>,
    axes: &[usize],
    correction: usize,
) -> Result<Buffer<Computed<T>, D>> {
    let axes = Axes::new(operation, x, axes)?;
    let freedom = Some(axes.count() - correction as f64).filter(|&left| left > 0.0);
    let [count, freedom, zero] =
        [axes.count(), freedom.unwrap_or(f64::NAN), 0.0].map(Computed::<T>::lit);
    let mut mean = axes.reduce(Sum, x, |x| x.cast::<Computed<T>>())?;
    mean.map_in_place(|sum| sum / count)?;
    // The deviations add up to the mean's rounding error, which is taken out again.
    let errors = axes.reduce_beside(Sum, x, &mean, |x, mean| x.cast::<Computed<T>>() - mean)?;
    let mut squares = axes.reduce_beside(Sum, x, &mean, |x, mean| {
        (x.cast::<Computed<T>>() - mean) * (x.cast::<Computed<T>>() - mean)
    })?;
    squares.zip_map_in_place(&errors, |squares, errors| {
        let corrected = (squares - errors / count * errors).max(zero);
        // After an overflow it would be infinity less infinity.
        squares
            .lt(Computed::<T>::infinity())
            .select(corrected, squares)
            / freedom
    })?;
    Ok(squares)
}

/// Whether any element over `axes` is true, or is anything but zero, as NaN is.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[0, 0, 0, 5])?.into_shape(&[2, 2])?;
/// assert_eq!(ops::any(&x, &[1])?.to_vec()?, [false, true].map(Bool::from));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
pub fn any<T: Primitive, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
) -> Result<Buffer<Bool, D>> {
    truth("test for any", Max, false, &x.as_view(), axes)
}

/// Whether every element over `axes` is true, or is not zero. That holds if there are none.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 0, 2, 5])?.into_shape(&[2, 2])?;
/// assert_eq!(ops::all(&x, &[1])?.to_vec()?, [false, true].map(Bool::from));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an axis is missing or repeated.
pub fn all<T: Primitive, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axes: &[usize],
) -> Result<Buffer<Bool, D>> {
    truth("test for all", Min, true, &x.as_view(), axes)
}

fn truth<T: Primitive, D: Compute>(
    operation: &str,
    extreme: impl Reduction<Output<u8> = u8>,
    of_nothing: bool,
    x: &View<'_, T, D>,
    axes: &[usize],
) -> Result<Buffer<Bool, D>> {
    let axes = Axes::new(operation, x, axes)?;
    if x.is_empty() {
        return Buffer::full(x.device(), &axes.result_shape(), of_nothing.into());
    }
    Ok(axes
        .reduce(extreme, x, |x| x.cast::<Bool>().cast::<u8>())?
        .into_reinterpreted()?)
}

/// Whether `|a - b| <= absolute + relative * |b|` everywhere, after broadcasting.
///
/// An infinity is close only to itself, and NaN to nothing. NumPy's tolerances are `1e-5` and `1e-8`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1.0f32, 100.0])?;
/// assert!(ops::allclose(&x, &x.map(|x| x.sqrt() * x.sqrt())?, 1e-5, 1e-8)?);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the shapes do not broadcast. It waits for the answer.
pub fn allclose<T: Float, D: Compute>(
    a: &(impl AsView<T, D> + ?Sized),
    b: &(impl AsView<T, D> + ?Sized),
    relative: f64,
    absolute: f64,
) -> Result<bool> {
    const OPERATION: &str = "compare for closeness";
    let (a, b) = (a.as_view(), b.as_view());
    check::same_context(OPERATION, a.device(), &[b.device()])?;
    let Some(shape) = broadcast_shapes(a.shape(), b.shape()) else {
        let found = format_args!("the shapes are {:?} and {:?}", a.shape(), b.shape());
        return Err(Error::invalid(
            OPERATION,
            found,
            "trailing axes that are equal or 1",
        ));
    };
    if shape.contains(&0) {
        return Ok(true);
    }
    let [relative, absolute, infinity] =
        [relative, absolute, f64::INFINITY].map(Computed::<T>::lit);
    let least = a.zip_map_reduce(&b, Min, |a, b| {
        let (a, b) = (a.cast::<Computed<T>>(), b.cast::<Computed<T>>());
        let is_near = (a - b).abs().le(b.abs() * relative + absolute) & b.abs().lt(infinity);
        (is_near | a.eq(b)).cast::<u32>()
    })?;
    Ok(least.get()? == 1)
}
