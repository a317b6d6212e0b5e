//! Reductions: the engine's stages bring tiles of values, and a folder combines them.

mod columns;
mod fold;
mod folder;
mod folding;
mod grouping;
mod lanes;
mod planes;
mod results;
mod rows;
mod sweep;
mod walker;

use std::mem::MaybeUninit;

pub(super) use folder::{Folder, is_cheap, with_folder};
pub(super) use folding::Folding;

use super::engine::{FEW, Gathered, Operand, Role, as_one_row};
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::device::staged::host_vec;
use crate::error::Result;
use crate::layout::strip::Tile;
use grouping::{Grouping, has_later_axes, lanes_for};
use lanes::Batch;

/// Room for any fold's total.
type AnyTotal = MaybeUninit<[u64; 2]>;

/// # Errors
/// If there is no memory for a tile.
///
/// # Safety
/// The operands are valid. The inputs are those that the folding reads, and have this shape, which is
/// not empty. The output is row-major, with an element of the folding's type for each result.
pub(super) unsafe fn run(
    folding: &Folding<'_>,
    shape: &[usize],
    axis: Option<usize>,
    operands: &mut [Operand<'_>; OPERANDS],
) -> Result<()> {
    let output = std::mem::replace(&mut operands[OUTPUT], Operand::UNUSED);
    let (len, mut gathered) = (shape.iter().product(), Gathered::uninit());
    // SAFETY: the caller's promise. There are few rows, whose totals are written and then read.
    unsafe {
        if folding.evaluator.is_none()
            && let Some(block) = Grouping::plain_block(shape, axis, len)
            && let Some(firsts) = as_one_row(shape, axis, operands, &mut gathered)
        {
            let mut tile = Tile::of_row(&firsts, len);
            if let Some(axis) = axis {
                (tile.height, tile.len) = (len / shape[axis], shape[axis]);
                for (strip, operand) in tile.strips.iter_mut().zip(&*operands) {
                    strip.pitch = (tile.len * operand.size) as isize;
                }
            }
            let (folder, mut totals) = (folding.folder, [AnyTotal::uninit(); FEW]);
            let batch = Batch {
                lanes: lanes_for(block, folder.traits(), has_later_axes(shape, axis)),
                position: 0,
                is_first: true,
            };
            let totals = totals.as_mut_ptr().cast();
            folder.along_rows(folding.engine.isa, &tile, batch, block, totals);
            folding.finish(totals, output.at(0), tile.height);
            return Ok(());
        }
        sweep(folding, shape, axis, operands, output)
    }
}

/// # Safety
/// As for [`run`].
#[inline(never)]
unsafe fn sweep(
    folding: &Folding<'_>,
    shape: &[usize],
    axis: Option<usize>,
    inputs: &[Operand<'_>; OPERANDS],
    output: Operand<'_>,
) -> Result<()> {
    let (folder, traits) = (folding.folder, folding.folder.traits());
    let mut grouping = Grouping::new(shape, axis, inputs, traits);
    grouping.fit(
        folding.engine.threads_for(inputs, grouping.effort()),
        traits,
    );
    let results = grouping.kept.len();
    if grouping.pieces == 1 && (axis.is_some() || results == 1) {
        // SAFETY: the caller's promise.
        return unsafe { walker::run(folding, inputs, &grouping, output, true) };
    }
    let mut totals = host_vec::<AnyTotal>(grouping.pieces * results)?;
    let totals = totals.as_mut_ptr().cast::<u8>();
    // SAFETY: the caller's promise. The sweep writes a total for each piece of each result.
    unsafe {
        let staged = Operand::row_major(totals, traits.total, Role::Output);
        walker::run(folding, inputs, &grouping, staged, false)?;
        folder.merge_pieces(totals, grouping.pieces, results);
        if axis.is_none() {
            let (scale, shift) = if grouping.keeps_inner {
                (results, 1)
            } else {
                (1, grouping.len)
            };
            folder.merge(totals, results, scale, shift);
        }
        let outputs = if axis.is_some() { results } else { 1 };
        folding.finish(totals, output.at(0), outputs);
    }
    Ok(())
}
