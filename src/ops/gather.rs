//! The kernels that read by index.

use super::fibres::{axis_last, replaced};
use super::output::fresh;
use super::words::{with_word, words, words_mut};
use crate::buffer::{Buffer, View, ViewMut};
use crate::compute::{Compute, Integer};
use crate::element::Element;
use crate::error::Result;
use crate::kernel::{Array, Row, RowMut, kernel, position};

/// The fewest words after the axis that are worth copying as a row.
const LONG_ROW: usize = 8;

/// What an index out of range does.
#[derive(Clone, Copy)]
pub(super) enum Stray {
    /// It fails the launch, which therefore waits.
    Fails,
    /// It gives words with these low bits.
    Gives(u64),
}

#[kernel(crate = crate)]
fn pick<W: Integer, I: Integer>(out: &mut W, x: Row<W>, index: I) {
    *out = x[index.cast::<usize>()];
}

#[kernel(crate = crate)]
fn pick_or<W: Integer, I: Integer>(out: &mut W, x: Row<W>, index: I, default: u64) {
    *out = x.get(index.cast::<usize>()).unwrap_or(default.cast::<W>());
}

#[kernel(crate = crate)]
fn pick_rows<W: Integer, I: Integer>(out: RowMut<W>, x: Array<W, 3>, index: I) {
    let (outer, row) = (position(0), index.cast::<usize>());
    out.fill(|j| x[[outer, row, j]]);
}

/// Sets all of `out`, which has the shape of `x` with some axes, or none, in place of `axis`.
/// `indices` has its rank, and broadcasts to it.
pub(super) fn gather<T: Element, I: Integer, D: Compute>(
    out: ViewMut<'_, T, D>,
    x: &View<'_, T, D>,
    indices: &View<'_, I, D>,
    axis: usize,
    stray: Stray,
) -> Result<()> {
    let indices = indices.insert_axis(indices.rank())?;
    with_word!(W = align_of::<T>() => gather_words::<W, I, D>(words_mut(out)?, &words(x)?, &indices, axis, stray))
}

fn gather_words<W: Integer, I: Integer, D: Compute>(
    mut out: ViewMut<'_, W, D>,
    x: &View<'_, W, D>,
    indices: &View<'_, I, D>,
    axis: usize,
    stray: Stray,
) -> Result<()> {
    let end = axis + out.rank() + 1 - x.rank();
    let [outer, taken, inner] = [0..axis, axis..end, end..out.rank()]
        .map(|axes| out.shape()[axes].iter().product::<usize>());
    let takes_whole_rows =
        indices.len() == taken && indices.shape()[axis..end] == out.shape()[axis..end];
    if let Stray::Fails = stray
        && inner >= LONG_ROW
        && takes_whole_rows
        && let Ok(x) = x.reshape(&[outer, x.shape()[axis], inner])
        && let Ok(indices) = indices.reshape(&[taken])
        && let Ok(mut out) = out.view_mut().reshape(&[outer, taken, inner])
        && x.strides()[2] == 1
    {
        return pick_rows(&mut out, &x, &indices);
    }
    let mut rows = x.permute(&axis_last(x.rank(), axis))?;
    for _ in axis..end {
        rows = rows.insert_axis(axis)?;
    }
    match stray {
        Stray::Fails => pick(&mut out, &rows, indices),
        Stray::Gives(default) => pick_or(&mut out, &rows, indices, default),
    }
}

/// The elements at `positions` along `axis`, which are known to be in range, so that nothing waits.
/// The positions have the rank of `x`, and broadcast to it on the other axes.
pub(super) fn gathered<T: Element, D: Compute>(
    x: &View<'_, T, D>,
    positions: &View<'_, i64, D>,
    axis: usize,
) -> Result<Buffer<T, D>> {
    let shape = replaced(x.shape(), axis, &[positions.shape()[axis]]);
    let write =
        |out: &mut Buffer<T, D>| gather(out.view_mut(), x, positions, axis, Stray::Gives(0));
    // SAFETY: `gather` sets every element, and reads none.
    unsafe { fresh(x.device(), &shape, write) }
}
