//! Fills an output with an expression's values.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::super::threads;
use super::block::{self, BLOCK, Sources, is_half};
use super::operand::{Operand, memory_order};
use super::stream::{self, GroupStreamer, Streaming};
use super::{Array, Job};
use crate::compute::host::{INDEX_SLOT, Inputs};

/// # Safety
/// The job may be run, as an `evaluate`. `in_place` says whether its first input is its output.
/// `direct` was made from its expression.
pub(super) unsafe fn run(job: &Job<'_>, in_place: bool, direct: Option<&dyn GroupStreamer>) {
    let is_plain = |array: &Array<'_>| array.layout.is_contiguous() && !is_half(array.ty);
    let aliased = in_place && job.inputs[0].is_some();
    let streaming = Streaming::choose(job, direct).filter(|_| !aliased);
    let needs_blocks = aliased
        || job.evaluator.reads(INDEX_SLOT)
        || !is_plain(&job.output)
        || !job.inputs.iter().flatten().all(is_plain);
    if needs_blocks {
        // SAFETY: the same contract.
        return unsafe { run_in_blocks(job, aliased, streaming) };
    }
    split(job, |range| {
        let address = |array: &Array<'_>| {
            array
                .first
                .wrapping_add(range.start * array.layout.element_size())
        };
        let mut inputs: Inputs = [ptr::null(); _];
        for (input, array) in inputs.iter_mut().zip(&job.inputs) {
            *input = array
                .as_ref()
                .map_or(ptr::null(), |array| address(array).cast_const());
        }
        // SAFETY: the arrays are contiguous and in their computed types, the output is apart from
        // those that are read, and no other thread has this range.
        unsafe {
            if let Some(streaming) = streaming {
                streaming.evaluate(job, inputs, address(&job.output), range.len());
                stream::finish();
            } else {
                job.evaluator
                    .run(job.isa, &inputs, address(&job.output), range.len());
            }
        }
    });
}

/// # Safety
/// As for [`run`]. Unless `aliased`, the output is apart from every input that is read.
unsafe fn run_in_blocks(job: &Job<'_>, aliased: bool, streaming: Option<Streaming<'_>>) {
    let order = memory_order(&job.output);
    let (sources, output) = (Sources::new(job, &order), Operand::new(job.output, &order));
    let row = sources.row_len(&output);
    let is_direct = !aliased && !is_half(output.ty());
    let streaming = streaming.filter(|_| output.walk.row.len >= BLOCK);

    split(job, |range| {
        let mut scratch = MaybeUninit::uninit();
        let mut reader = sources.reader(&mut scratch);
        let mut fill = |position, len| {
            // SAFETY: the positions are in this thread's range. The expression writes straight to
            // the output only if that is apart from its inputs, and in its computed type.
            unsafe {
                let adjacent = output.adjacent(position, len).filter(|_| is_direct);
                match (adjacent, streaming) {
                    (Some(out), Some(streaming)) => {
                        streaming.evaluate(job, reader.inputs(position, len), out, len);
                    }
                    (Some(out), None) => reader.evaluate_into(position, len, out),
                    (None, _) => {
                        block::store(&output, position, len, reader.evaluate(position, len))
                    }
                }
            }
        };
        match sources.crossed_row_len() {
            Some(row) => in_tiles(range, row, &mut fill),
            None => in_order(range, row, &mut fill),
        }
        if streaming.is_some() {
            stream::finish();
        }
    });
}

/// Covers `range` with blocks, none of which straddles a multiple of `row`.
fn in_order(range: Range<usize>, row: usize, fill: &mut dyn FnMut(usize, usize)) {
    let mut position = range.start;
    while position < range.end {
        let len = BLOCK.min(range.end - position).min(row - position % row);
        fill(position, len);
        position += len;
    }
}

/// Covers `range` a square at a time, so that the cache lines of a transposed input are used
/// whole before they are evicted.
fn in_tiles(range: Range<usize>, row: usize, fill: &mut dyn FnMut(usize, usize)) {
    const SIDE: usize = 64;
    let band = row.saturating_mul(SIDE);
    for top in range.clone().step_by(band) {
        let bottom = range.end.min(top.saturating_add(band));
        for column in (0..row.min(bottom - top)).step_by(SIDE) {
            for position in (top + column..bottom).step_by(row) {
                fill(position, SIDE.min(row - column).min(bottom - position));
            }
        }
    }
}

/// Shares the positions among threads, in whole blocks so that vectors stay aligned.
#[inline]
fn split(job: &Job<'_>, work: impl Fn(Range<usize>) + Sync) {
    let len = job.output.layout.len();
    threads::split(
        job.threads,
        len.div_ceil(BLOCK),
        job.elements_per_thread() / BLOCK,
        |blocks| {
            work(blocks.start * BLOCK..len.min(blocks.end * BLOCK));
        },
    );
}
