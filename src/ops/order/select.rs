//! Keeps some of the sorted values.

use super::keys::Ranking;
use super::rows::sort_rows;
use super::sort::{check_positions, rank_rows};
use crate::buffer::{AsView, Buffer, View, ViewMut};
use crate::compute::{Compute, Integer, Number};
use crate::error::{Error, Result};
use crate::kernel::{Row, RowMut, kernel};
use crate::ops::fibres::{axis_last, replaced};
use crate::ops::gather::{gather, gathered};
use crate::ops::output::fresh;
use crate::ops::words::with_word;

/// The shortest chunk that is worth standing for by its best element.
const SHORT_CHUNK: usize = 8;

/// The `k` largest elements along `axis`, largest first, and their positions.
///
/// NaN is the largest, and of equal elements the earlier comes first.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[4, 9, 1, 9, 7])?;
/// let (values, positions) = ops::top_k(&x, 3, 0)?;
/// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![9, 9, 7], vec![1, 3, 4]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, or it is shorter than `k` or longer than 2^32.
#[doc(alias = "topk", alias = "argpartition")]
pub fn top_k<T: Number, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    k: usize,
    axis: usize,
) -> Result<(Buffer<T, D>, Buffer<i64, D>)> {
    const OPERATION: &str = "take the top k";
    let x = x.as_view();
    check_positions(OPERATION, x.shape(), axis)?;
    if k > x.shape()[axis] {
        let expected = format_args!("at most the length of axis {axis} of shape {:?}", x.shape());
        return Err(Error::invalid(
            OPERATION,
            format_args!("k is {k}"),
            expected,
        ));
    }
    let (order, ranking) = (
        axis_last(x.rank(), axis),
        Ranking::ascending::<T>().reversed(),
    );
    let write = |out: &mut Buffer<i64, D>| {
        let (out, x) = (out.view_mut().permute(&order)?, x.permute(&order)?);
        with_word!(S = size_of::<T>() => select::<S, D>(out, &x.reinterpret()?, ranking))
    };
    // SAFETY: `select` sets every element, and reads none.
    let positions = unsafe { fresh(x.device(), &replaced(x.shape(), axis, &[k]), write) }?;
    Ok((gathered(&x, &positions.view(), axis)?, positions))
}

/// The positions within `chunks`, and then those from `tail` on.
#[kernel(crate = crate)]
fn spread(out: RowMut<i64>, chunks: Row<i64>, chunk_bits: usize, tail: usize) {
    out.fill(|j| {
        let at = j >> chunk_bits;
        let chunk = chunks.get(at).unwrap_or(tail as i64) as usize;
        (((chunk - at) << chunk_bits) + j) as i64
    });
}

/// As [`rank_rows`], in less time if few are wanted: the best `k` of a row lie in the `k` chunks
/// whose own best are best.
fn select<S: Integer, D: Compute>(
    out: ViewMut<'_, i64, D>,
    x: &View<'_, S, D>,
    ranking: Ranking,
) -> Result<()> {
    let (last, device) = (x.rank() - 1, out.device().clone());
    let (k, len) = (out.shape()[last], x.shape()[last]);
    let chunk_bits = (len / k.max(1)).max(1).ilog2().div_ceil(2) as usize;
    let (chunk, chunks) = (1 << chunk_bits, len >> chunk_bits);
    if chunk < SHORT_CHUNK || out.is_empty() {
        return rank_rows(out, x, ranking);
    }
    let shape = |lens: &[usize]| replaced(x.shape(), last, lens);
    let whole = x
        .slice(last, ..chunks * chunk)?
        .reshape(&shape(&[chunks, chunk]))?;
    // SAFETY: each of these sets every element, and reads none.
    unsafe {
        let best = fresh(&device, &shape(&[chunks]), |best| {
            ranking.least(best.view_mut(), &whole)
        })?;
        let mut chosen = fresh(&device, &shape(&[k]), |chosen| {
            select::<S, D>(chosen.view_mut(), &best.view(), Ranking::PLAIN)
        })?;
        // Ties are settled by position.
        sort_rows(&mut chosen, 0..40)?;
        let candidates = fresh(&device, &shape(&[k * chunk + len % chunk]), |candidates| {
            spread(candidates, &chosen, chunk_bits, chunks)
        })?;
        let values = gathered(x, &candidates.view(), last)?;
        let order = fresh(&device, &shape(&[k]), |order| {
            select(order.view_mut(), &values.view(), ranking)
        })?;
        gather(out, &candidates.view(), &order.view(), last, 0).map(drop)
    }
}
