//! Finds each value's bin, and counts what each bin holds.

use super::bounds::{furthest, reach};
use super::search_cpu;
use crate::buffer::{AsView, AsViewMut, Buffer, View};
use crate::compute::{Compute, Integer, Number};
use crate::error::{Error, Result};
use crate::kernel::{Atomic, helper, kernel};
use crate::ops::check;
use crate::ops::output::fresh;

const SEARCH: &str = "search sorted values";

/// Where [`searchsorted`] puts a value among its equals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

/// For each of `values`, the position in `sorted` at which inserting it would keep the order.
///
/// `sorted` has rank 1, and is as [`sort`](crate::ops::sort) leaves it, with NaN last. If it is not
/// in order, the positions are unspecified.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let edges = Buffer::from_slice(&Cpu::new(), &[0, 10, 20])?;
/// let values = Buffer::from_slice(edges.device(), &[10, 25, -3])?;
/// assert_eq!(ops::searchsorted(&edges, &values, ops::Side::Left)?.to_vec()?, [1, 3, 0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `sorted` has another rank.
#[doc(
    alias = "bucketize",
    alias = "digitize",
    alias = "lower_bound",
    alias = "upper_bound"
)]
pub fn searchsorted<T: Number, D: Compute>(
    sorted: &(impl AsView<T, D> + ?Sized),
    values: &(impl AsView<T, D> + ?Sized),
    side: Side,
) -> Result<Buffer<i64, D>> {
    let values = values.as_view();
    let write = |out: &mut Buffer<i64, D>| searchsorted_into(sorted, &values, side, out);
    // SAFETY: the search sets every element, and reads none.
    unsafe { fresh(values.device(), values.shape(), write) }
}

/// As [`searchsorted`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[0, 10, 10])?;
/// # let mut out = Buffer::zeros(x.device(), &[3])?;
/// ops::searchsorted_into(&x, &x, ops::Side::Right, &mut out)?;
/// assert_eq!(out.to_vec()?, [1, 3, 3]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape than `values`.
pub fn searchsorted_into<T: Number, D: Compute>(
    sorted: &(impl AsView<T, D> + ?Sized),
    values: &(impl AsView<T, D> + ?Sized),
    side: Side,
    out: &mut (impl AsViewMut<i64, D> + ?Sized),
) -> Result<()> {
    let (sorted, values, mut out) = (sorted.as_view(), values.as_view(), out.as_view_mut());
    check::same_context(SEARCH, out.device(), &[sorted.device(), values.device()])?;
    check::output_shape(SEARCH, out.shape(), values.shape())?;
    match sorted.shape() {
        [0] => out.fill(0),
        [_] if out.is_empty() || out.device().devbuf_gpu().is_some() => {
            search(&mut out, &sorted, &values, side == Side::Right)
        }
        // SAFETY: the operands were just checked.
        [_] => unsafe { search_cpu::run(out, &sorted, &values, side == Side::Right) },
        shape => Err(check::shape_error(SEARCH, "sorted", shape, "rank 1")),
    }
}

/// Whether `value` goes after `probe`, with NaN greatest.
#[helper(crate = crate)]
fn follows<T: Number>(value: T, probe: T, is_right: bool) -> bool {
    let is_nan_after = (value != value) & (is_right | (probe == probe));
    (probe < value) | (is_right & (probe == value)) | is_nan_after
}

#[kernel(crate = crate)]
fn search<T: Number>(out: &mut i64, sorted: &[T], value: T, is_right: crate::Bool) {
    let (mut at, mut left) = (0usize, sorted.len());
    while left > 1 {
        let half = left / 2;
        at += follows(value, sorted.get(at + half - 1).unwrap_or(value), is_right) as usize * half;
        left -= half;
    }
    *out = at as i64 + follows(value, sorted.get(at).unwrap_or(value), is_right) as i64;
}

/// How often each number from 0 occurs in `x`: up to the greatest, and at least `min_len` of them.
///
/// For a sum of weights, use [`scatter_add`](super::scatter_add).
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[2u8, 0, 2])?;
/// assert_eq!(ops::bincount(&x, 4)?.to_vec()?, [1, 0, 2, 0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If a number is negative. It waits for the greatest.
#[doc(alias = "histogram")]
pub fn bincount<I: Integer, D: Compute>(
    x: &(impl AsView<I, D> + ?Sized),
    min_len: usize,
) -> Result<Buffer<i64, D>> {
    let x = x.as_view();
    let reach = reach(&x)?;
    if reach > (isize::MAX as usize / size_of::<i64>()) as u128 {
        let found = format!("a number is {}", furthest::<I>(reach));
        return Err(Error::invalid(
            "count into bins",
            found,
            "one that is not negative, nor too large for a length",
        ));
    }
    let len = min_len.max(reach as usize);
    // Narrow counts stay in the cache, and every device has their atomics.
    match u32::try_from(x.len()) {
        Ok(_) => counted::<u32, I, D>(&x, len)?.cast(),
        Err(_) => counted(&x, len),
    }
}

#[kernel(crate = crate)]
fn count<C: Integer, I: Integer>(counts: &[Atomic<C>], number: I) {
    counts[number.cast::<usize>()].add(C::one());
}

fn counted<C: Integer, I: Integer, D: Compute>(
    x: &View<'_, I, D>,
    len: usize,
) -> Result<Buffer<C, D>> {
    let mut counts = Buffer::zeros(x.device(), &[len])?;
    count(&mut counts, x)?;
    Ok(counts)
}
