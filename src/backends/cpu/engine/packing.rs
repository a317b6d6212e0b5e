//! Which operands are packed, and where.

use super::operand::{Operand, Role, is_update};
use super::sizing::{JOINED, PACKED_BYTES, WHOLE_CROSSING};
use crate::layout::nest::Nest;
use crate::layout::tiles::TileShape;
use crate::simd::is_aliased;

pub(super) type Shape<const N: usize> = TileShape<[isize; N]>;

/// Whether tiles of this shape take no scratch memory, however long their runs are.
pub(in crate::backends::cpu) fn needs_no_packing<const N: usize>(
    shape: &Shape<N>,
    operands: &[Operand<'_>; N],
) -> bool {
    (0..N).all(|track| {
        operands[track].role == Role::Unused
            || has_repeats_in_place(shape, operands, track)
            || has_runs_in_place(shape, operands, track)
    })
}

/// Whether `rows` rows are better joined into one. The shortest always are, and any are if that packs
/// nothing more. Those between may repay packing what repeats. Only long rows can be streamed.
#[inline]
pub(in crate::backends::cpu) fn should_join<const N: usize>(
    shape: &Shape<N>,
    operands: &[Operand<'_>; N],
    short_row: usize,
    rows: usize,
    streams: bool,
) -> bool {
    let run = shape.run();
    let usual = JOINED * short_row * if streams { 2 } else { 1 };
    // A few rows would not repay packing what repeats in them.
    let if_many = if rows < 2 * run { 0 } else { usual };
    let longest = |track: usize| match shape.rows.stride(track) {
        _ if operands[track].role == Role::Unused => usize::MAX,
        // Unless much of a row's last group overlaps, that costs less than packing the repeats.
        _ if has_repeats_in_place(shape, operands, track) => {
            match !streams && 4 * run.next_multiple_of(short_row) <= 5 * run {
                true => 0,
                false => if_many,
            }
        }
        0 if has_runs_in_place(shape, operands, track) => if_many,
        0 => usual,
        stride if stride != run as isize && has_runs_in_place(shape, operands, track) => 0,
        // Rows that would compete for the cache are better packed with gaps.
        _ if is_aliased((run * operands[track].size) as isize) => usual,
        _ => usize::MAX,
    };
    run < short_row || (0..N).all(|track| run < longest(track))
}

/// An input that is better packed into the output, the last operand, and then updated there. Packing
/// then overlaps with the writing of memory, and computing with the reading of another input.
#[inline]
pub(super) fn lodger<const N: usize>(
    nest: &Nest<[isize; N]>,
    operands: &[Operand<'_>; N],
) -> Option<usize> {
    if is_update(operands) {
        return None;
    }
    let (output, mut bytes) = (&operands[N - 1], operands[N - 1].size);
    // The axis along which one tile follows another.
    let onwards = nest.axes.iter().find(|axis| {
        bytes *= axis.len;
        bytes > PACKED_BYTES
    })?;
    let follows_output = |&track: &usize| {
        let mut axes = nest.axes.iter();
        axes.all(|axis| axis.stride(track) == axis.stride(N - 1))
    };
    let mut inputs = (0..N).filter(|&track| operands[track].role == Role::Input);
    // The input that computing will read in place.
    let other = inputs.clone().find(follows_output)?;
    inputs.find(|&track| {
        let (input, step) = (&operands[track], onwards.stride(track));
        // It would be packed again for each tile, or leave nothing for computing to read.
        let is_futile = step == 0
            || step == onwards.stride(other)
                && (operands[other].at(0)..operands[other].at(step)).contains(&input.at(0));
        // The rows that it is transposed into must be joined.
        let are_apart = |rows: usize| {
            let pitch = nest.axes[rows].stride(N - 1);
            pitch > WHOLE_CROSSING as isize || is_aliased(pitch * output.size as isize)
        };
        let is_scattered = nest
            .closer_than(&nest.axes[0], track)
            .is_some_and(are_apart);
        input.size == output.size && !follows_output(&track) && !is_futile && !is_scattered
    })
}

#[inline]
pub(super) fn has_runs_in_place<const N: usize>(
    shape: &Shape<N>,
    operands: &[Operand<'_>; N],
    track: usize,
) -> bool {
    !matches!(operands[track].role, Role::Unused | Role::Index) && shape.has_dense_runs(track)
}

#[inline]
pub(super) fn has_repeats_in_place<const N: usize>(
    shape: &Shape<N>,
    operands: &[Operand<'_>; N],
    track: usize,
) -> bool {
    operands[track].role == Role::Input && shape.repeats_along_runs(track)
}
