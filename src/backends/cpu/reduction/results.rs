//! The order in which a reduction's results are worked out. It changes none of them.

use super::columns::COLUMNS;
use super::grouping::{BLOCK, Grouping, Strides};
use crate::compute::host::OUTPUT;
use crate::layout::nest::{Axis, Nest};

/// A shorter axis is too little for a side of a tile.
const FEW_CROSSED: usize = 16;

/// Puts the kept axes in the order that suits the inputs. Gives the track of the one that is repeated
/// least, which has the most to read.
#[inline]
pub(super) fn arrange(
    kept: &mut Nest<Strides>,
    step: &Axis<Strides>,
    grouping: &Grouping,
) -> usize {
    let distinct = |&track: &usize| match step.stride(track) {
        0 => kept.distinct(track),
        _ => kept.distinct(track) * step.len,
    };
    let leader = (0..OUTPUT).rev().max_by_key(distinct).unwrap_or(0);
    let is_read_once = kept.distinct(leader) == kept.len();
    if is_read_once {
        kept.run_forwards(leader);
        kept.follow(leader);
    }
    let [first, _, ..] = kept.axes[..] else {
        return leader;
    };
    // An input that is read along rows does not mind which follow each other.
    let is_along_rows = first.spacing(leader) >= step.spacing(leader);
    let has_few_rows = match is_read_once {
        true => is_along_rows && is_small(first.len, grouping),
        // Everything is read again and again anyway.
        false => first.len < COLUMNS,
    };
    if has_few_rows && grouping.lanes > 1 {
        let longest = kept.longest();
        kept.axes.swap(0, longest);
    }
    if let Some(axis) = crossing(kept, step) {
        let place = usize::from(!is_along_rows || grouping.lanes == 1);
        kept.axes[place..=axis].rotate_right(1);
    }
    leader
}

/// A later kept axis along which the memory of an input runs, so that a tile should be long there too.
/// An input that repeats stays in the cache anyway.
#[inline]
pub(super) fn crossing(kept: &Nest<Strides>, step: &Axis<Strides>) -> Option<usize> {
    (0..OUTPUT)
        .filter(|&track| step.stride(track) != 0 && kept.distinct(track) == kept.len())
        .filter_map(|track| kept.closer_than(step, track))
        .find(|&axis| axis > 0 && kept.axes[axis].len >= FEW_CROSSED)
}

/// Whether so few results have too few values to repay a call of their own.
pub(super) fn is_small(results: usize, grouping: &Grouping) -> bool {
    results * grouping.len < BLOCK
}

/// How many results follow each other in every input, wherever they go in the output.
pub(super) fn row_of_inputs(kept: &Nest<Strides>) -> usize {
    let of_inputs = kept.axes.iter().copied().map(|mut axis| {
        axis.strides[OUTPUT] = 0;
        axis
    });
    Nest::new([0; _], of_inputs).take(0).len
}
