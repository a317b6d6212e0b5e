//! Running totals along an axis.

mod cpu;
mod gpu;

use super::check;
use super::output::fresh;
use crate::buffer::{AsView, AsViewMut, Buffer, RawBuffer, View, ViewMut};
use crate::compute::ir::Type;
use crate::compute::reduce::{Max, Min, Product, Sum};
use crate::compute::{Compute, Number, Reduction};
use crate::element::Bool;
use crate::error::Result;

macro_rules! scans {
    ($(
        $(#[$attribute:meta])*
        $name:ident, $into:ident: $operation:literal by $run:expr, gives $example:literal;
    )*) => {$(
        $(#[$attribute])*
        ///
        /// ```
        /// # use devbuf::{ops, prelude::*};
        /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4, 2])?;
        #[doc = concat!("assert_eq!(ops::", stringify!($name), "(&x, 0)?.to_vec()?, ", $example, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        ///
        /// # Errors
        /// If there is no such axis.
        pub fn $name<T: Number, D: Compute>(
            x: &(impl AsView<T, D> + ?Sized),
            axis: usize,
        ) -> Result<Buffer<T, D>> {
            let x = x.as_view();
            // SAFETY: a scan sets every element, and reads none.
            unsafe { fresh(x.device(), x.shape(), |out| $into(&x, axis, out)) }
        }

        #[doc = concat!("As [`", stringify!($name), "`], into `out`.")]
        ///
        /// ```
        /// # use devbuf::{ops, prelude::*};
        /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4, 2])?;
        /// # let mut out = Buffer::zeros(x.device(), &[4])?;
        #[doc = concat!("ops::", stringify!($into), "(&x, 0, &mut out)?;")]
        #[doc = concat!("assert_eq!(out.to_vec()?, ", $example, ");")]
        /// # Ok::<(), Error>(())
        /// ```
        ///
        /// # Errors
        /// Also if `out` has another shape.
        pub fn $into<T: Number, D: Compute>(
            x: &(impl AsView<T, D> + ?Sized),
            axis: usize,
            out: &mut (impl AsViewMut<T, D> + ?Sized),
        ) -> Result<()> {
            let (x, out) = (x.as_view(), out.as_view_mut());
            check::like($operation, &x, axis, &out)?;
            $run(out, &x, axis)
        }
    )*};
}

scans! {
    /// The sum of each element and those before it along `axis`. Integers wrap.
    #[doc(alias = "cumsum", alias = "inclusive_scan", alias = "prefix_sum")]
    cumulative_sum, cumulative_sum_into: "take a cumulative sum" by inclusive::<Sum, T, D>,
    gives "[3, 4, 8, 10]";

    /// The product of each element and those before it along `axis`. Integers wrap.
    #[doc(alias = "cumprod", alias = "cumulative_product")]
    cumulative_prod, cumulative_prod_into: "take a cumulative product" by inclusive::<Product, T, D>,
    gives "[3, 3, 12, 24]";

    /// The least of each element and those before it along `axis`, or NaN from the first NaN on.
    #[doc(alias = "cummin")]
    cumulative_min, cumulative_min_into: "take a cumulative min" by inclusive::<Min, T, D>,
    gives "[3, 1, 1, 1]";

    /// The greatest of each element and those before it along `axis`, or NaN from the first NaN on.
    #[doc(alias = "cummax")]
    cumulative_max, cumulative_max_into: "take a cumulative max" by inclusive::<Max, T, D>,
    gives "[3, 3, 4, 4]";

    /// The sum of the elements before each one along `axis`, which turns lengths into offsets.
    #[doc(alias = "exclusive_scan")]
    exclusive_sum, exclusive_sum_into: "take an exclusive sum" by exclusive,
    gives "[0, 3, 4, 8]";
}

/// A [`cumulative_sum`] that starts again wherever `starts` is true. That broadcasts to `x`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4, 2])?;
/// let starts = x.map(|x| x.eq(4))?;
/// assert_eq!(ops::segmented_sum(&x, &starts, 0)?.to_vec()?, [3, 4, 4, 6]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, or `starts` does not broadcast.
#[doc(alias = "inclusive_scan_by_key", alias = "segmented_scan")]
pub fn segmented_sum<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    starts: &(impl AsView<Bool, D> + ?Sized),
    axis: usize,
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    // SAFETY: a scan sets every element, and reads none.
    unsafe {
        fresh(x.device(), x.shape(), |out| {
            segmented_sum_into(&x, starts, axis, out)
        })
    }
}

/// As [`segmented_sum`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4, 2])?;
/// # let mut out = Buffer::zeros(x.device(), &[4])?;
/// ops::segmented_sum_into(&x, &x.map(|x| x.eq(4))?, 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [3, 4, 4, 6]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape than `x`.
pub fn segmented_sum_into<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    starts: &(impl AsView<Bool, D> + ?Sized),
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    const OPERATION: &str = "take a segmented sum";
    let (x, starts, out) = (x.as_view(), starts.as_view(), out.as_view_mut());
    check::like(OPERATION, &x, axis, &out)?;
    check::same_context(OPERATION, x.device(), &[starts.device()])?;
    check::broadcasts(OPERATION, "starts", starts.shape(), x.shape())?;
    run::<Sum, T, D, true>(out, &x, starts.broadcast(x.shape())?.raw(), axis)
}

fn inclusive<R: Reduction, T: Number, D: Compute>(
    out: ViewMut<'_, T, D>,
    x: &View<'_, T, D>,
    axis: usize,
) -> Result<()> {
    run::<R, T, D, false>(out, x, x.raw(), axis)
}

fn exclusive<T: Number, D: Compute>(
    out: ViewMut<'_, T, D>,
    x: &View<'_, T, D>,
    axis: usize,
) -> Result<()> {
    let Some(last) = x.shape()[axis].checked_sub(1) else {
        return Ok(());
    };
    let (mut first, rest) = out.split_at(axis, 1)?;
    first.fill(T::zero())?;
    inclusive::<Sum, T, D>(rest, &x.slice(axis, ..last)?, axis)
}

/// The operands have one shape and context. `starts` is read only if `SEGMENTED`, and then has `Bool`s.
fn run<R: Reduction, T: Number, D: Compute, const SEGMENTED: bool>(
    out: ViewMut<'_, T, D>,
    x: &View<'_, T, D>,
    starts: &RawBuffer<D>,
    axis: usize,
) -> Result<()> {
    let (operands, element) = ([out.raw(), x.raw(), starts], Type::of::<T>());
    // SAFETY: the callers have checked the operands, and `out` is exclusive.
    unsafe {
        match out.device().devbuf_gpu() {
            _ if out.is_empty() => Ok(()),
            Some(gpu) => gpu::run(&gpu, R::OP, element, SEGMENTED, operands, axis),
            None => cpu::run::<R, T, D, SEGMENTED>(operands, axis),
        }
    }
}
