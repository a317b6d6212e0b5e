//! Reads by index, for every family that does.

mod cpu;

use super::fibres::replaced;
use super::indirect::{self, Move};
use super::output::fresh;
use super::words::{with_word, word_bytes, words, words_mut};
use crate::buffer::{Buffer, View, ViewMut};
use crate::compute::{Compute, Integer};
use crate::element::Element;
use crate::error::Result;

/// Sets all of `out`, with `default` for an index out of range, and does not wait. Gives whether
/// every index is known to have been in range, which on a GPU none is.
///
/// `out` has the shape of `x` with some axes, or none, in place of `axis`. `indices` has its rank, and
/// `x` broadcasts on the other axes. A default that is not zero is a number.
///
/// # Panics
/// If the operands do not fit so, or are in different contexts.
pub(super) fn gather<T: Element, I: Integer, D: Compute>(
    mut out: ViewMut<'_, T, D>,
    x: &View<'_, T, D>,
    indices: &View<'_, I, D>,
    axis: usize,
    default: T,
) -> Result<bool> {
    let end = axis + out.rank() + 1 - x.rank();
    let fits = |own: &[usize], all: &[usize]| {
        own.len() == all.len()
            && own
                .iter()
                .zip(all)
                .all(|(own, len)| own == len || *own == 1)
    };
    assert!(
        fits(indices.shape(), out.shape())
            && fits(&x.shape()[..axis], &out.shape()[..axis])
            && fits(&x.shape()[axis + 1..], &out.shape()[end..])
            && [x.device(), indices.device()]
                .iter()
                .all(|it| it.same_context(out.device()))
    );
    if out.is_empty() || x.is_empty() {
        return out.fill(default).map(|()| false);
    }
    let indices = indices.insert_axis(indices.rank())?;
    with_word!(W = word_bytes::<T>() => {
        let default: W = bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&default)[..size_of::<W>()]);
        let (out, x) = (View::from(words_mut::<W, T, D>(out)?), words(x)?);
        // SAFETY: the operands were checked above, and `out` is exclusive.
        unsafe {
            match out.device().devbuf_gpu() {
                Some(_) => indirect::run(Move::Gather, &out, &indices, (&x, axis), default as u64).map(|()| false),
                None => cpu::run(&out, &indices, (&x, axis), default),
            }
        }
    })
}

/// The elements at `positions` along `axis`. Those have the rank of `x`, and broadcast to it on the
/// other axes.
pub(super) fn gathered<T: Element, D: Compute>(
    x: &View<'_, T, D>,
    positions: &View<'_, i64, D>,
    axis: usize,
) -> Result<Buffer<T, D>> {
    let shape = replaced(x.shape(), axis, &[positions.shape()[axis]]);
    let write =
        |out: &mut Buffer<T, D>| gather(out.view_mut(), x, positions, axis, T::zeroed()).map(drop);
    // SAFETY: `gather` sets every element, and reads none.
    unsafe { fresh(x.device(), &shape, write) }
}
