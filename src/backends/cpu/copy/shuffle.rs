//! The loop for small pixels of any layout, where the processor can pick bytes by a table.

use super::lines::{REPEATED_BYTES, SHORT_ROW};
use super::loops::{MOST_REVERSED, is_word};
use super::plane::{Plane, cuts, overlapping_steps_from};
use crate::layout::nest::{Axis, Nest, Pair};
use crate::simd::{CACHE_LINE, Isa, LANE, Pick, Picker};

/// A pick must do the work of more than this many plain moves to be worth it.
const PICK_COST: usize = 4;

/// Each pick goes over this many runs of pixels before the next does. A copy of fewer would not repay
/// making the picks.
const RUNS: usize = 64;

/// How to copy a plane whose elements are *pixels*: some inner axes, which are dense in the target.
#[derive(Debug)]
pub(super) struct Shuffle {
    picker: Picker,
    /// The pixels that are moved together.
    run: usize,
    for_run: Vec<Pick>,
    /// For a plane that is narrower than a run.
    for_one: Vec<Pick>,
}

impl Shuffle {
    /// If a shuffle is the best way, takes its pixel's axes out of `nest`, and makes `size` a pixel's.
    pub(super) fn take(isa: Isa, nest: &mut Nest<Pair>, size: &mut usize) -> Option<Box<Self>> {
        let (picker, axes, word) = (isa.picker()?, &nest.axes, *size as isize);
        let inner = axes.first().filter(|inner| {
            inner.target() == word && inner.source().unsigned_abs() < Pick::REACH / 2
        })?;
        let (mut depth, mut pixel) = (0, *size);
        while let [axis, next, ..] = axes[depth..]
            && pixel * axis.len <= Pick::REACH
            && next.target() == (pixel * axis.len) as isize
        {
            (depth, pixel) = (depth + 1, pixel * axis.len);
        }
        let along = axes[depth];
        let has_vector_loop = match (depth, inner.source()) {
            (0, 0) if inner.len * *size > REPEATED_BYTES => true,
            (0, step) => step == word || is_word(*size) && step % word == 0,
            (1, 0) => is_word(*size) && inner.len < SHORT_ROW && along.source() == word,
            (1, step) if step == -word => {
                is_word(*size) && inner.len <= MOST_REVERSED && along.source() == along.target()
            }
            // A square of small words moves many more of them than a pick does.
            (1, _) if *size <= 2 && along.source() == word => {
                inner.len.min(along.len) * *size >= LANE
            }
            _ => false,
        };
        let run = (CACHE_LINE / pixel).clamp(1, along.len);
        // Without a shuffle, each element, and each row that repeats or is reversed, takes a move or two.
        let has_steps = is_word(*size) && [0, -word].contains(&inner.source());
        let element = if has_steps { *size * inner.len } else { *size };
        let moves = run * pixel / element * if is_word(element) { 1 } else { 2 };
        if has_vector_loop || moves <= PICK_COST || nest.len() * *size < RUNS * run * pixel {
            return None;
        }
        let picks = |len| {
            let pixels = axes[..depth].iter().copied().chain([Axis { len, ..along }]);
            let (pixels, mut sources) =
                (Nest::new([0; 2], pixels), Vec::with_capacity(len * pixel));
            pixels.for_each(0..pixels.len(), |&[_, from]| {
                sources.extend(from..from + word)
            });
            Pick::all(&sources)
        };
        let for_run = Some(picks(run)).filter(|picks| picks.len() * PICK_COST < moves)?;
        let for_one = if run > 1 { picks(1) } else { Vec::new() };
        nest.axes.drain(..depth);
        *size = pixel;
        Some(Box::new(Self {
            picker,
            run,
            for_run,
            for_one,
        }))
    }

    /// # Safety
    /// The plane is valid and has one layer. Its pixels, and its steps along a row, are those that `self`
    /// was made for.
    pub(super) unsafe fn copy(&self, plane: &Plane) {
        let (height, width) = (plane.rows.len, plane.columns.len);
        let (run, picks) = match width < self.run {
            true => (1, &self.for_one),
            false => (self.run, &self.for_run),
        };
        let repeat = |row, column, steps, count| {
            for pick in picks {
                // SAFETY: the caller's promise, and each run below is within a row.
                unsafe {
                    self.picker
                        .repeat(pick, plane.at(row, column), steps, count)
                };
            }
        };
        // Short rows, and the ends of long ones, are taken down the plane.
        let runs_along = match width / run {
            runs if runs < SHORT_ROW.min(height) => 0,
            runs => runs,
        };
        let steps = plane
            .columns
            .strides
            .map(|stride| stride.wrapping_mul(run as isize));
        for rows in cuts(height, if runs_along > RUNS { 1 } else { RUNS }) {
            for row in rows.clone() {
                cuts(runs_along, RUNS)
                    .for_each(|runs| repeat(row, runs.start * run, steps, runs.len()));
            }
            for column in overlapping_steps_from(runs_along, width, run) {
                repeat(rows.start, column, plane.rows.strides, rows.len());
            }
        }
    }
}
