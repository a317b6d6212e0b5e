//! Walks a reduction's values.
//!
//! Values are grouped by the shape alone: not by strides, threads or the width of a vector. That
//! is what gives a float sum the same bits every time.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;
use std::sync::OnceLock;

use super::super::threads;
use super::Job;
use super::block::{self, BLOCK, Reader, Sources};
use super::fold::Fold;
use super::fused::BlockFolder;
use super::operand::{Operand, memory_order};
use crate::compute::host::{Isa, Vectorise};
use crate::layout::PerAxis;

/// Long rows are cut into pieces of at least this length, so that threads can share them.
const MIN_PIECE: usize = 32 * BLOCK;

/// No more pieces than this are made, so that their states take little memory.
const MAX_PIECES: usize = 256;

/// How many blocks a fused loop takes in one call.
const FUSED_BLOCKS: usize = 32;

/// With this many elements after the reduced axis, they are combined side by side.
const MIN_COLUMNS: usize = 4;

/// Threads with fewer columns than this would mostly fetch each other's cache lines.
const COLUMNS_PER_THREAD: usize = 128;

/// A reduction with its axes in the order that they are walked.
struct Plan<'a> {
    job: &'a Job<'a>,
    sources: Sources<'a>,
    output: Operand<'a>,
    fused: Option<&'a dyn BlockFolder>,
    /// How many values make one result.
    len: usize,
    /// How many positions lie between one of them and the next.
    step: usize,
}

/// # Safety
/// The job may be run, as a reduction along `axis`. Its values are `F::Value`s, and its output
/// is computed as `F::Output`. `fused` is that reduction of the job's expression.
pub(super) unsafe fn run<F: Fold>(
    job: &Job<'_>,
    axis: Option<usize>,
    fused: Option<&dyn BlockFolder>,
) {
    let plan = Plan::new(job, axis, F::ANY_ORDER, fused);
    // SAFETY: the same contract.
    unsafe {
        if plan.step > 1 {
            plan.columns::<F>();
        } else if plan.len <= BLOCK {
            plan.short_rows::<F>();
        } else {
            plan.long_rows::<F>();
        }
    }
}

// Each unsafe method has the contract of `run`.
#[allow(clippy::missing_safety_doc)]
impl<'a> Plan<'a> {
    fn new(
        job: &'a Job<'a>,
        axis: Option<usize>,
        any_order: bool,
        fused: Option<&'a dyn BlockFolder>,
    ) -> Self {
        let shape = job.shape;
        let mut order: PerAxis<usize> = (0..shape.len()).collect();
        let output = Operand::new(job.output, &order[..job.output.layout.rank()]);
        let (mut len, mut step) = (shape.iter().product(), 1);
        if let Some(axis) = axis {
            (len, step) = (shape[axis], shape[axis + 1..].iter().product());
            if step < MIN_COLUMNS {
                order[axis..].rotate_left(1);
                step = 1;
            }
        } else if let Some(first) = job.inputs[0].filter(|_| any_order) {
            order = memory_order(&first);
        }
        Self {
            job,
            sources: Sources::new(job, &order),
            output,
            fused,
            len,
            step,
        }
    }

    fn results(&self) -> usize {
        self.job.output.layout.len()
    }

    /// Shares `count` parts of `part_len` values among threads, at least `min_parts` to each.
    fn split(
        &self,
        count: usize,
        part_len: usize,
        min_parts: usize,
        work: &(dyn Fn(&mut Reader<'_>, Range<usize>) + Sync),
    ) {
        let min_parts = self
            .job
            .elements_per_thread()
            .div_ceil(part_len)
            .max(min_parts);
        threads::split(self.job.threads, count, min_parts, |range| {
            let mut scratch = MaybeUninit::uninit();
            work(&mut self.sources.reader(&mut scratch), range);
        });
    }

    /// Reduces as many whole rows at a time as fit in a block.
    unsafe fn short_rows<F: Fold>(&self) {
        self.split(self.results(), self.len, 1, &|reader, rows| {
            let mut states = [const { MaybeUninit::uninit() }; BLOCK];
            for first in rows.clone().step_by(BLOCK / self.len) {
                let states = &mut states[..(BLOCK / self.len).min(rows.end - first)];
                // SAFETY: these rows are this thread's, and `Rows` fills their states.
                unsafe {
                    let values = values::<F>(reader, first * self.len, states.len() * self.len);
                    self.job.isa.run(
                        Rows::<F> {
                            values,
                            len: self.len,
                        },
                        states,
                    );
                    self.store::<F>(first, states);
                }
            }
        });
    }

    /// Reduces each row a block at a time, and in pieces if there are few rows.
    unsafe fn long_rows<F: Fold>(&self) {
        let rows = self.results();
        let most_pieces = (MAX_PIECES / rows).max(1);
        let piece_len = self
            .len
            .div_ceil(most_pieces)
            .next_multiple_of(BLOCK)
            .max(MIN_PIECE);
        let pieces = self.len.div_ceil(piece_len);
        let states: Vec<_> = (0..if pieces > 1 { rows * pieces } else { 0 })
            .map(|_| OnceLock::new())
            .collect();

        self.split(
            rows * pieces,
            piece_len.min(self.len),
            1,
            &|reader, parts| {
                for part in parts {
                    let (row, start) = (part / pieces, part % pieces * piece_len);
                    let end = self.len.min(start + piece_len);
                    // SAFETY: the same contract, and the positions are within the row.
                    let state = unsafe { self.piece::<F>(reader, row * self.len, start..end) };
                    match states.get(part) {
                        Some(slot) => _ = slot.set(state),
                        // SAFETY: this piece is the whole row, so the result is this thread's.
                        None => unsafe { self.store::<F>(row, &[MaybeUninit::new(state)]) },
                    }
                }
            },
        );

        for (row, pieces) in states.chunks(pieces).enumerate() {
            let pieces = pieces
                .iter()
                .map(|piece| *piece.get().expect("every piece has run"));
            let state = pieces.reduce(F::merge).expect("no row is empty");
            // SAFETY: the threads have finished.
            unsafe { self.store::<F>(row, &[MaybeUninit::new(state)]) };
        }
    }

    /// The state of some of the row that starts at `row_start`. They are at least one.
    unsafe fn piece<F: Fold>(
        &self,
        reader: &mut Reader<'_>,
        row_start: usize,
        part: Range<usize>,
    ) -> F::State {
        let mut state = None;
        let mut add = |next| state = Some(state.map_or(next, |state| F::merge(state, next)));
        let (isa, mut at) = (self.job.isa, part.start);
        while at < part.end {
            let (position, left) = (row_start + at, part.end - at);
            let blocks = (left / BLOCK).min(FUSED_BLOCKS);
            if let Some(fused) = self.fused.filter(|_| blocks > 0)
                && let Some(inputs) =
                    self.sources
                        .in_place(position, blocks * BLOCK, size_of::<F::Value>())
            {
                let mut results = [const { MaybeUninit::<F::Value>::uninit() }; FUSED_BLOCKS];
                // SAFETY: the inputs have these blocks, and `run` writes a result for each.
                unsafe {
                    fused.run(isa, &inputs, results.as_mut_ptr().cast(), blocks);
                    for result in &results[..blocks] {
                        add(F::single(result.assume_init(), 0));
                    }
                }
                at += blocks * BLOCK;
            } else {
                // SAFETY: the positions are within the row.
                let values = unsafe { values::<F>(reader, position, left.min(BLOCK)) };
                add(F::shift(fold_block::<F>(isa, values), at));
                at += values.len();
            }
        }
        state.expect("no piece is empty")
    }

    /// Keeps a state for each of a block of adjacent results, and goes down the axis.
    unsafe fn columns<F: Fold>(&self) {
        let Self { len, step, .. } = *self;
        self.split(
            self.results(),
            len,
            COLUMNS_PER_THREAD.min(step),
            &|reader, results| {
                let mut states = [const { MaybeUninit::uninit() }; BLOCK];
                let mut first = results.start;
                while first < results.end {
                    let (outer, column) = (first / step, first % step);
                    let width = BLOCK.min(step - column).min(results.end - first);
                    // Whole rows follow one another, so several can come in one block.
                    let rows_at_once = if width == step { BLOCK / width } else { 1 };
                    for row in (0..len).step_by(rows_at_once) {
                        let count = rows_at_once.min(len - row) * width;
                        // SAFETY: the positions are within these rows.
                        let values = unsafe {
                            values::<F>(reader, (outer * len + row) * step + column, count)
                        };
                        self.job.isa.run(
                            Columns::<F> {
                                values,
                                first_row: row,
                            },
                            &mut states[..width],
                        );
                    }
                    // SAFETY: row 0 filled the states, and these results are this thread's.
                    unsafe { self.store::<F>(first, &states[..width]) };
                    first += width;
                }
            },
        );
    }

    /// Also needs one to [`BLOCK`] initialised states, of results that are the caller's to write.
    unsafe fn store<F: Fold>(&self, first: usize, states: &[MaybeUninit<F::State>]) {
        let mut results = [const { MaybeUninit::<F::Output>::uninit() }; BLOCK];
        // SAFETY: the caller's promise.
        unsafe {
            for (result, state) in results.iter_mut().zip(states) {
                result.write(F::finish(state.assume_init()));
            }
            block::store(
                &self.output,
                first,
                states.len(),
                results.as_mut_ptr().cast(),
            );
        }
    }
}

/// # Safety
/// As for [`Reader::values`], and the values are `F::Value`s.
#[inline]
unsafe fn values<'r, F: Fold>(
    reader: &'r mut Reader<'_>,
    position: usize,
    len: usize,
) -> &'r [F::Value] {
    // SAFETY: the caller's promise. The borrow of `reader` keeps the values in place.
    unsafe { slice::from_raw_parts(reader.values(position, len).cast(), len) }
}

#[inline]
fn fold_block<F: Fold>(isa: Isa, values: &[F::Value]) -> F::State {
    let mut state = [MaybeUninit::uninit()];
    isa.run(
        Rows::<F> {
            values,
            len: values.len(),
        },
        &mut state,
    );
    // SAFETY: `Rows` writes a state for each row, and there is one.
    unsafe { state[0].assume_init() }
}

/// Gives the state of each row of `len` values.
struct Rows<'a, F: Fold> {
    values: &'a [F::Value],
    len: usize,
}

impl<F: Fold> Vectorise for Rows<'_, F> {
    type Item = F::State;

    #[inline(always)]
    fn run<const FMA: bool>(self, states: &mut [MaybeUninit<F::State>]) {
        for (row, state) in states.iter_mut().enumerate() {
            state.write(F::block(&self.values[row * self.len..][..self.len]));
        }
    }
}

/// Adds some rows to the state of each column. Row 0 starts the states, and must come first.
struct Columns<'a, F: Fold> {
    values: &'a [F::Value],
    first_row: usize,
}

impl<F: Fold> Vectorise for Columns<'_, F> {
    type Item = F::State;

    #[inline(always)]
    fn run<const FMA: bool>(self, states: &mut [MaybeUninit<F::State>]) {
        for (row, values) in (self.first_row..).zip(self.values.chunks(states.len())) {
            for (state, &value) in states.iter_mut().zip(values) {
                let single = F::single(value, row);
                state.write(if row == 0 {
                    single
                } else {
                    // SAFETY: row 0 has written every state.
                    F::merge(unsafe { state.assume_init() }, single)
                });
            }
        }
    }
}
