//! Arrays whose elements follow from their positions.

use super::fibres::along;
use super::output::fresh;
use crate::buffer::Buffer;
use crate::compute::ir::Type;
use crate::compute::{Arg, Compute, Computed, Expr, Float, Node, Number, Primitive};
use crate::error::{Error, Result};
use crate::kernel::{kernel, position};

/// The numbers from `start` up to `stop`, which is left out, `step` apart.
///
/// Element `i` is `start + i * step`. With floats, rounding decides whether one lands on `stop`, so
/// prefer [`linspace`].
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// assert_eq!(ops::arange(&Cpu::new(), 5, 0, -2)?.to_vec()?, [5, 3, 1]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `step` is 0 or infinite, or the length is NaN or too great.
#[doc(alias = "range", alias = "iota", alias = "sequence")]
pub fn arange<T: Number, D: Compute>(
    device: &D,
    start: T,
    stop: T,
    step: T,
) -> Result<Buffer<T, D>> {
    let len = if const { Type::of::<T>().is_float() } {
        let [start, stop, step] = [start, stop, step].map(|it| it.to_f64().unwrap_or(f64::NAN));
        let steps = (stop - start) / step;
        // 0.3 / 0.1 is 3 in the precision that they were written in.
        let is_single = size_of::<T>() <= 4 && steps.abs() < f64::from(1 << 23);
        let steps = if is_single {
            f64::from(steps as f32)
        } else {
            steps
        };
        // The quotient may underflow.
        let has_start = stop != start && (stop > start) == (step > 0.0);
        (step != 0.0 && step.is_finite() && !steps.is_nan())
            .then_some((steps.ceil() as i128).max(has_start.into()))
    } else {
        let [start, stop, step] = [start, stop, step].map(|it| it.to_i128().unwrap_or(0));
        (stop - start + step - step.signum()).checked_div(step)
    };
    let Some(len) = len.and_then(|len| isize::try_from(len.max(0)).ok()) else {
        let found = format_args!("it is from {start} to {stop} by {step}");
        return Err(Error::invalid(
            "make a range",
            found,
            "a step that gets there",
        ));
    };
    // SAFETY: the kernel sets every element, and reads none.
    unsafe {
        fresh(device, &[len as usize], |out| {
            ramp::<T, D, _, _>(out, start, step)
        })
    }
}

#[kernel(crate = crate)]
fn ramp<T: Number>(out: &mut T, start: T, step: T) {
    *out = start + position(0).cast::<T>() * step;
}

/// `0..len`.
pub(super) fn counting<T: Number, D: Compute>(device: &D, len: usize) -> Result<Buffer<T, D>> {
    // SAFETY: the kernel sets every element, and reads none.
    unsafe {
        fresh(device, &[len], |out| {
            ramp::<T, D, _, _>(out, T::zero(), T::one())
        })
    }
}

/// `len` evenly spaced numbers, of which the first is exactly `start` and the last `stop`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// assert_eq!(ops::linspace(&Cpu::new(), 0.0f32, 1.0, 3)?.to_vec()?, [0.0, 0.5, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Only as [every operation](super).
pub fn linspace<T: Float, D: Compute>(
    device: &D,
    start: T,
    stop: T,
    len: usize,
) -> Result<Buffer<T, D>> {
    let [first, last] = [start, stop].map(|it| it.to_f64().unwrap_or(f64::NAN));
    // Halved, since the difference of two finite numbers may overflow.
    let step = (last / 2.0 - first / 2.0) / (len.max(2) - 1) as f64 * 2.0;
    let step = Computed::<T>::lit(if len > 2 { step } else { 0.0 });
    // SAFETY: the kernel sets every element, and reads none.
    unsafe {
        fresh(device, &[len], |out| {
            span::<T, D, _, _, _>(out, start, stop, step, len)
        })
    }
}

/// Each half is measured from its own end.
#[kernel(crate = crate)]
fn span<T: Float>(out: &mut T, start: T, stop: T, step: Computed<T>, len: usize) {
    let (before, after) = (position(0), len - 1 - position(0));
    *out = if before <= after {
        start + before.cast::<T>() * step.cast::<T>()
    } else {
        stop - after.cast::<T>() * step.cast::<T>()
    };
}

/// A matrix with ones on its diagonal, and zeros elsewhere.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// assert_eq!(ops::eye::<i32, _>(&Cpu::new(), 2, 3)?.to_vec()?, [1, 0, 0, 0, 1, 0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Only as [every operation](super).
#[doc(alias = "identity")]
pub fn eye<T: Number, D: Compute>(device: &D, rows: usize, columns: usize) -> Result<Buffer<T, D>> {
    let mut matrix = Buffer::zeros(device, &[rows, columns])?;
    let flat = matrix.view_mut().reshape(&[rows * columns])?;
    flat.step_by(0, columns + 1)?
        .slice(0, ..rows.min(columns))?
        .fill(T::one())?;
    Ok(matrix)
}

/// An array of rank 1 to 4 whose elements are an expression of their coordinates, which are `i64`.
///
/// The closure takes one coordinate for rank 1, and otherwise a tuple of them.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let lower = ops::from_fn(&Cpu::new(), [2, 2], |(i, j)| j.le(i).cast::<f32>())?;
/// assert_eq!(lower.to_vec()?, [1.0, 0.0, 1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Only as [every operation](super).
#[doc(alias = "fromfunction", alias = "tabulate")]
pub fn from_fn<T: Primitive, D: Compute, S: Grid, N: Node>(
    device: &D,
    shape: S,
    f: impl FnOnce(S::Coordinates) -> Expr<T, N>,
) -> Result<Buffer<T, D>> {
    let shape = shape.as_ref();
    let write = |out: &mut Buffer<T, D>| {
        if out.is_empty() {
            return Ok(());
        }
        let counted = counting::<i64, D>(device, shape.iter().copied().max().unwrap_or(0))?;
        let axes = [0, 1, 2, 3].map(|axis| axis.min(shape.len() - 1));
        let [i, j, k, l] =
            axes.map(|axis| along(&counted.view().slice(0, ..shape[axis])?, shape.len(), axis));
        i?.zip_map4_into(&j?, &k?, &l?, out, |i, j, k, l| {
            f(S::devbuf_choose(i, j, k, l))
        })
    };
    // SAFETY: a map sets every element, and reads none.
    unsafe { fresh(device, shape, write) }
}

/// A shape that [`from_fn`] takes: an array of one to four lengths. This trait is sealed.
pub trait Grid: AsRef<[usize]> + sealed::Sealed {
    /// What the closure is given.
    type Coordinates;

    #[doc(hidden)]
    fn devbuf_choose(
        i: Arg<i64, 0>,
        j: Arg<i64, 1>,
        k: Arg<i64, 2>,
        l: Arg<i64, 3>,
    ) -> Self::Coordinates;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! grids {
    ($rank:literal: $($name:ident $slot:literal),+ $(; $($unused:literal)+)?) => {
        impl sealed::Sealed for [usize; $rank] {}

        #[allow(unused_parens)]
        impl Grid for [usize; $rank] {
            type Coordinates = ($(Arg<i64, $slot>),+);

            fn devbuf_choose($($name: Arg<i64, $slot>),+ $($(, _: Arg<i64, $unused>)+)?) -> Self::Coordinates {
                ($($name),+)
            }
        }
    };
}

grids!(1: i 0; 1 2 3);
grids!(2: i 0, j 1; 2 3);
grids!(3: i 0, j 1, k 2; 3);
grids!(4: i 0, j 1, k 2, l 3);
