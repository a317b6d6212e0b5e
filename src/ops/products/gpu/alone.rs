//! The kernel on a CPU. One thread does a tile, in loops whose columns its compiler makes vectors of.

use super::frame::{Class, Frame, add_product};
use crate::gpu::Builder;
use crate::ops::products::plan::{A, B};

/// The rows and columns of a tile.
pub(super) const SIDES: [usize; 2] = [128, 32];
/// The rows whose sums are in registers together.
const ROWS: usize = 4;
/// How far along the depth a panel goes.
const STEPS: usize = 128;

pub(super) fn write(b: &Builder, class: Class) {
    let (frame, [height, width]) = (Frame::declare(b, class, SIDES), SIDES);
    let (rows, columns, zero) = (frame.lines[A], frame.lines[B], frame.zero());
    let sums = b.thread_array(zero.ty(), height * width);
    let panel = b.thread_array(zero.ty(), STEPS * width);

    let used = (rows.len + (ROWS - 1)) / ROWS * (ROWS * width);
    b.count(0, used, 1, |cell| sums.store(cell, zero));
    b.count(0, frame.depth, STEPS, |start| {
        // A dense copy of `b` has vectors whatever its strides and type.
        let steps = (frame.depth - start).min(STEPS);
        b.count(0, steps, 1, |step| {
            b.count(0, step.alike(width), 1, |column| {
                let term = columns.load(columns.start(column), start + step);
                panel.store(step * width + column, term);
            });
        });
        b.count(0, rows.len, ROWS, |row| {
            let starts: Vec<_> = (0..ROWS).map(|r| rows.start(row + r)).collect();
            let cells: Vec<_> = (0..ROWS * width).map(|k| row * width + k).collect();
            let totals: Vec<_> = cells
                .iter()
                .map(|&cell| b.variable(sums.load(cell)))
                .collect();
            b.count_cold(steps, |step| {
                let terms: Vec<_> = (0..width).map(|k| panel.load(step * width + k)).collect();
                for (totals, &line) in totals.chunks(width).zip(&starts) {
                    let factor = rows.load(line, start + step);
                    for (total, &term) in totals.iter().zip(&terms) {
                        total.set(add_product(total.get(), factor, term));
                    }
                }
            });
            for (cell, total) in cells.into_iter().zip(totals) {
                sums.store(cell, total.get());
            }
        });
    });
    b.count(0, rows.len, 1, |row| {
        b.count(0, columns.len, 1, |column| {
            frame.store([row, column], sums.load(row * width + column));
        });
    });
}
