//! Reductions: the engine's stages bring tiles of values, and a folder combines them.

mod fold;
mod folder;
mod grouping;
mod lanes;
mod sweep;

use std::mem::MaybeUninit;

pub(super) use folder::{Folder, folder};
pub(super) use sweep::Job;

use super::engine::{Operand, Strip};
use crate::device::staged::host_vec;
use crate::error::Result;
use folder::Batch;
use grouping::{BLOCK, Grouping};
use sweep::Sweep;

/// Room for any fold's total.
type AnyTotal = MaybeUninit<[u64; 2]>;

/// Room for a block of any values.
#[repr(align(64))]
struct AnyValues(MaybeUninit<[u64; BLOCK]>);

/// # Errors
/// If there is no memory for a tile.
///
/// # Safety
/// The job is valid, and its inputs have this shape, which is not empty. `output` is valid and
/// row-major, with an element of the folder's output for each result.
#[inline]
pub(super) unsafe fn run(
    job: &Job<'_>,
    shape: &[usize],
    axis: Option<usize>,
    output: &Operand<'_>,
) -> Result<()> {
    let len = shape.iter().product();
    // SAFETY: the caller's promise, and the test for `one_block`.
    unsafe {
        if axis.is_none() && len <= BLOCK && job.inputs.iter().all(Operand::is_array) {
            one_block(job, len, output);
            return Ok(());
        }
        sweep(job, shape, axis, output)
    }
}

/// Needs no plan.
///
/// # Safety
/// As for [`run`], with no axis. The inputs are arrays of `len`, which is at most a block.
#[inline]
unsafe fn one_block(job: &Job<'_>, len: usize, output: &Operand<'_>) {
    let mut arrays = smallvec::SmallVec::<[_; 8]>::new();
    job.inputs.iter().for_each(|input| arrays.push(input.at(0)));
    let (mut values, mut total) = (AnyValues(MaybeUninit::uninit()), AnyTotal::uninit());
    let first = job.evaluate.map_or_else(
        || arrays[0],
        |evaluate| {
            let values = values.0.as_mut_ptr().cast();
            evaluate(&arrays, values, len);
            values
        },
    );
    let batch = Batch {
        values: Strip { first, pitch: 0 },
        len,
        height: 1,
        position: 0,
        is_first: true,
    };
    // SAFETY: the values are one row, whose total is written and then read.
    unsafe {
        job.folder.along_rows(
            job.engine.isa,
            &batch,
            len,
            lanes::lanes_for(len),
            total.as_mut_ptr().cast(),
        );
        finish(job, total.as_ptr().cast(), 1, output);
    }
}

/// # Safety
/// As for [`run`].
unsafe fn sweep(
    job: &Job<'_>,
    shape: &[usize],
    axis: Option<usize>,
    output: &Operand<'_>,
) -> Result<()> {
    let (folder, traits) = (job.folder, job.folder.traits());
    let grouping = Grouping::new(shape, axis, job.inputs, traits.any_order);
    let (sweep, results) = (Sweep::new(job, &grouping), grouping.kept.len());
    if grouping.pieces == 1 && (axis.is_some() || results == 1) {
        // SAFETY: the caller's promise.
        return unsafe { sweep.run(output, true) };
    }
    let mut totals = host_vec::<AnyTotal>(grouping.pieces * results)?;
    let totals = totals.as_mut_ptr().cast::<u8>();
    // SAFETY: the caller's promise. The sweep writes a total for each piece of each result.
    unsafe {
        sweep.run(&Operand::plain_output(totals, traits.total), false)?;
        for result in (0..results).filter(|_| grouping.pieces > 1) {
            folder.merge(
                totals.add(result * traits.total),
                grouping.pieces,
                results,
                1,
                0,
            );
        }
        if axis.is_none() {
            let (scale, shift) = if grouping.keeps_inner {
                (results, 1)
            } else {
                (1, grouping.len)
            };
            folder.merge(totals, results, 1, scale, shift);
        }
        finish(
            job,
            totals,
            if axis.is_some() { results } else { 1 },
            output,
        );
    }
    Ok(())
}

/// # Safety
/// There are `len` totals, and `output` is as for [`run`] with that many results.
#[inline]
unsafe fn finish(job: &Job<'_>, totals: *const u8, len: usize, output: &Operand<'_>) {
    const STEP: usize = 64;
    let (isa, folder) = (job.engine.isa, job.folder);
    // SAFETY: the caller's promise. An output that is no array holds 16-bit floats.
    unsafe {
        if output.is_array() {
            return folder.finish(isa, totals, output.at(0), len);
        }
        let mut singles = MaybeUninit::<[f32; STEP]>::uninit();
        for start in (0..len).step_by(STEP) {
            let (singles, len) = (singles.as_mut_ptr().cast(), STEP.min(len - start));
            folder.finish(isa, totals.add(start * folder.traits().total), singles, len);
            output.convert(isa, output.at(start as isize), singles, len);
        }
    }
}
