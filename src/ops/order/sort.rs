//! Sorts values, or finds their order.

use super::keys::{Half, Ranking};
use super::rows::sort_rows;
use crate::buffer::{AsView, AsViewMut, Buffer, View, ViewMut};
use crate::compute::{Compute, Integer, Number};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ops::check;
use crate::ops::fibres::axis_last;
use crate::ops::gather::{gather, gathered};
use crate::ops::making::counting;
use crate::ops::output::fresh;
use crate::ops::words::with_word;
use crate::simd::sort::Key;

/// The values of `x` in ascending order along `axis`, with NaN last. Each keeps its bits.
///
/// For descending order, [`reverse`](crate::View::reverse) a view of the result.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3, -1, 2])?;
/// assert_eq!(ops::sort(&x, 0)?.to_vec()?, [-1, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis.
pub fn sort<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axis: usize,
) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    // SAFETY: decoding sets every element, and reads none.
    unsafe { fresh(x.device(), x.shape(), |out| sort_into(&x, axis, out)) }
}

/// As [`sort`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3, -1, 2])?;
/// # let mut out = Buffer::zeros(x.device(), &[3])?;
/// ops::sort_into(&x, 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [-1, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn sort_into<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axis: usize,
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    let (x, out) = (x.as_view(), out.as_view_mut());
    check::like("sort", &x, axis, &out)?;
    let (order, ranking) = (axis_last(x.rank(), axis), Ranking::ascending::<T>());
    with_word!(S = size_of::<T>() => {
        let (out, x) = (out.permute(&order)?.reinterpret::<S>()?, x.permute(&order)?.reinterpret()?);
        if const { size_of::<T>() == 8 } {
            sort_as::<i64, S, D>(out, &x, ranking)
        } else {
            sort_as::<i32, S, D>(out, &x, ranking)
        }
    })
}

fn sort_as<K: Key, S: Integer, D: Compute>(
    out: ViewMut<'_, S, D>,
    x: &View<'_, S, D>,
    ranking: Ranking,
) -> Result<()> {
    // SAFETY: encoding sets every element, and reads none.
    let mut keys = unsafe {
        fresh::<K, D>(out.device(), x.shape(), |keys| {
            ranking.encode(keys.view_mut(), x)
        })
    }?;
    sort_rows(&mut keys, 0..8 * size_of::<S>() as u32)?;
    ranking.decode(out, &keys.view())
}

/// The positions that put `x` in ascending order along `axis`, with NaN last.
///
/// It is stable: equal elements keep their order, and so do `-0.0` and `0.0`, and all NaNs.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[f32::NAN, 0.0, -0.0, -1.0])?;
/// assert_eq!(ops::argsort(&x, 0)?.to_vec()?, [3, 1, 2, 0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, or it is longer than 2^32.
pub fn argsort<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axis: usize,
) -> Result<Buffer<i64, D>> {
    let x = x.as_view();
    check_positions("sort", x.shape(), axis)?;
    // SAFETY: it sets every element, and reads none.
    unsafe { fresh(x.device(), x.shape(), |out| argsort_into(&x, axis, out)) }
}

/// As [`argsort`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3, -1, 2])?;
/// # let mut out = Buffer::zeros(x.device(), &[3])?;
/// ops::argsort_into(&x, 0, &mut out)?;
/// assert_eq!(out.to_vec()?, [1, 2, 0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Also if `out` has another shape.
pub fn argsort_into<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    axis: usize,
    out: &mut (impl AsViewMut<i64, D> + ?Sized),
) -> Result<()> {
    let (x, out) = (x.as_view(), out.as_view_mut());
    check::like("sort", &x, axis, &out)?;
    check_positions("sort", x.shape(), axis)?;
    let order = axis_last(x.rank(), axis);
    let (out, x) = (out.permute(&order)?, x.permute(&order)?);
    with_word!(S = size_of::<T>() => rank_rows::<S, D>(out, &x.reinterpret()?, Ranking::ascending::<T>()))
}

/// Sorts `keys` along `axis` as [`argsort`] orders them, and moves `values` with them.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let keys = Buffer::from_slice(&Cpu::new(), &[2, 1, 2])?;
/// let values = Buffer::from_slice(keys.device(), b"abc")?;
/// let (keys, values) = ops::sort_by_key(&keys, &values, 0)?;
/// assert_eq!((keys.to_vec()?, values.to_vec()?), (vec![1, 2, 2], b"bac".to_vec()));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the shapes differ, and as [`argsort`].
pub fn sort_by_key<K: Number, V: Element, D: Compute>(
    keys: &(impl AsView<K, D> + ?Sized),
    values: &(impl AsView<V, D> + ?Sized),
    axis: usize,
) -> Result<(Buffer<K, D>, Buffer<V, D>)> {
    const OPERATION: &str = "sort by key";
    let (keys, values) = (keys.as_view(), values.as_view());
    check::same_context(OPERATION, keys.device(), &[values.device()])?;
    check_positions(OPERATION, keys.shape(), axis)?;
    if keys.shape() != values.shape() {
        let expected = format!("that of the keys, {:?}", keys.shape());
        return Err(check::shape_error(
            OPERATION,
            "values",
            values.shape(),
            expected,
        ));
    }
    let order = argsort(&keys, axis)?;
    Ok((
        gathered(&keys, &order.view(), axis)?,
        gathered(&values, &order.view(), axis)?,
    ))
}

/// A position shares a word with its key, so it has 32 bits.
pub(in crate::ops) fn check_positions(operation: &str, shape: &[usize], axis: usize) -> Result<()> {
    if check::axis_len(operation, shape, axis)? as u64 <= 1 << 32 {
        return Ok(());
    }
    let found = format_args!("axis {axis} of shape {shape:?} is too long");
    Err(Error::invalid(
        operation,
        found,
        "at most 2^32 elements along it",
    ))
}

/// Sets each row of `out` to the first positions of that row of `x` in a stable order.
pub(super) fn rank_rows<S: Integer, D: Compute>(
    mut out: ViewMut<'_, i64, D>,
    x: &View<'_, S, D>,
    ranking: Ranking,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let (last, device) = (x.rank() - 1, out.device().clone());
    let (wanted, positions) = (out.shape()[last], counting(&device, x.shape()[last])?);
    let sorted = |x: &View<'_, S, D>, half| -> Result<_> {
        let pack =
            |words: &mut Buffer<i64, D>| ranking.pack(words.view_mut(), x, &positions.view(), half);
        // SAFETY: packing sets every element, and reads none.
        let mut words = unsafe { fresh(&device, x.shape(), pack) }?;
        sort_rows(&mut words, 32..32 + 8 * size_of::<S>().min(4) as u32)?;
        Ok(words)
    };
    const POSITION: i64 = u32::MAX as i64;
    // Long integers are mostly small, but a GPU would have to wait to know.
    if const { size_of::<S>() <= 4 } || device.devbuf_gpu().is_none() && ranking.are_small(x)? {
        let words = sorted(x, Half::Only)?;
        return words
            .view()
            .slice(last, ..wanted)?
            .map_into(&mut out, |word| word & POSITION);
    }
    let mut first = sorted(x, Half::Low)?;
    first.map_in_place(|word| word & POSITION)?;
    let mut second = sorted(&gathered(x, &first.view(), last)?.view(), Half::High)?;
    let mut second = second.view_mut().slice(last, ..wanted)?;
    second.map_in_place(|word| word & POSITION)?;
    gather(out, &first.view(), &second.view(), last, 0).map(drop)
}
