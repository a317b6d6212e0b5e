//! The kernel on a GPU. A group stages panels of `a` and `b` in its memory, and each thread keeps a
//! square of sums in registers.

use super::frame::{Class, Frame, Lines, add_product};
use crate::compute::ir::Type;
use crate::gpu::ir::Fence;
use crate::gpu::{Builder, Memory, Value, Variable};
use crate::ops::products::plan::{A, B, Plan};

/// How far along the depth a panel goes.
const STEPS: usize = 8;
/// A thread's lines come in runs of neighbours, which a compiler loads as one vector.
const RUN: usize = 4;

/// How a group does its tile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Team {
    /// The side of a thread's square.
    square: usize,
    /// Whether the memory of `a`, and of `b`, runs along the depth.
    is_along_depth: [bool; 2],
}

impl Team {
    pub(super) const THREADS: usize = 256;

    pub(super) fn new(plan: &Plan, element: Type, compute_units: usize) -> Self {
        let is_along_depth = [(A, plan.rows), (B, plan.columns)].map(|(track, lines)| {
            lines.len == 1 || plan.depth.spacing(track) < lines.spacing(track)
        });
        let large = Self {
            square: 2 * RUN,
            is_along_depth,
        };
        // Large squares load less, but need more registers, and a product that fills the device.
        let [rows, columns] = large.sides(Self::THREADS);
        let tiles = plan.batch.len() * (plan.rows.len / rows) * (plan.columns.len / columns);
        match element.size() <= 4 && tiles >= compute_units {
            true => large,
            false => Self {
                square: RUN,
                ..large
            },
        }
    }

    /// The rows and columns of the tile of so many threads.
    pub(super) fn sides(self, threads: usize) -> [usize; 2] {
        grid(threads).map(|threads| threads * self.square)
    }

    pub(super) fn write(self, b: &Builder, class: Class) {
        let (grid, sides) = (grid(b.group_size()), self.sides(b.group_size()));
        let frame = Frame::declare(b, class, sides);
        let stages = [A, B].map(|n| Stage::new(&frame, n, sides[n], self.is_along_depth[n]));
        // The thread's first row and column, and how far its others are from those.
        let firsts = [b.thread() / grid[1], b.thread() % grid[1]].map(|place| place * RUN);
        let offsets = grid.map(|threads| {
            let offset = |k: usize| k / RUN * RUN * threads + k % RUN;
            (0..self.square).map(offset).collect::<Vec<_>>()
        });
        let sum = |_| b.variable(frame.zero());
        let sums: Vec<_> = (0..self.square * self.square).map(sum).collect();

        let steps = panel_depth(b);
        stages
            .iter()
            .for_each(|stage| stage.fetch(frame.depth.alike(0)));
        b.count(0, frame.depth, steps, |start| {
            // Panels take turns in two halves of the memory, so that one barrier serves for each.
            let half = start.cast(Type::U32) & steps;
            stages.iter().for_each(|stage| stage.publish(half));
            b.barrier(Fence::Group);
            // The next panel travels while this one is multiplied.
            stages.iter().for_each(|stage| stage.fetch(start + steps));
            let readers = [A, B].map(|n| stages[n].reader(half, firsts[n], &offsets[n]));
            for step in 0..steps {
                let [column, row] = readers.each_ref().map(|read| read(step));
                for (sums, &factor) in sums.chunks(self.square).zip(&column) {
                    for (sum, &term) in sums.iter().zip(&row) {
                        sum.set(add_product(sum.get(), factor, term));
                    }
                }
            }
        });

        for (sums, row) in sums.chunks(self.square).zip(&offsets[A]) {
            for (sum, column) in sums.iter().zip(&offsets[B]) {
                let at = [firsts[A] + *row, firsts[B] + *column].map(|line| line.cast(Type::I64));
                let is_within = at[A].lt(frame.lines[A].len) & at[B].lt(frame.lines[B].len);
                b.when(is_within, || frame.store(at, sum.get()));
            }
        }
    }
}

/// A group's threads, as rows and columns.
fn grid(threads: usize) -> [usize; 2] {
    let rows = 1 << (threads.ilog2() / 2);
    [rows, threads / rows]
}

/// [`STEPS`], unless the group has too few threads to give each step its own.
fn panel_depth(b: &Builder) -> usize {
    STEPS.min(b.group_size())
}

/// The way of one input's panels through registers into group memory.
struct Stage<'b> {
    lines: Lines<'b>,
    depth: Value<'b>,
    /// Two panels, each with a row for each step.
    memory: Memory<'b>,
    pitch: usize,
    /// The step of each panel that this thread moves.
    step: Value<'b>,
    cargo: Vec<Cargo<'b>>,
}

/// One element that a thread moves of each panel.
struct Cargo<'b> {
    line: Value<'b>,
    start: Value<'b>,
    value: Variable<'b>,
}

impl<'b> Stage<'b> {
    fn new(frame: &Frame<'b>, track: usize, side: usize, is_along_depth: bool) -> Self {
        let (b, lines) = (frame.depth.builder(), frame.lines[track]);
        let (thread, steps) = (b.thread(), panel_depth(b));
        let lanes = b.group_size() / steps;
        // Neighbouring threads read neighbouring memory.
        let (step, lane) = match is_along_depth {
            true => (thread % steps, thread / steps),
            false => (thread / lanes, thread % lanes),
        };
        let cargo = (0..side / lanes)
            .map(|k| lane + k * lanes)
            .map(|line| Cargo {
                line,
                start: lines.start(line),
                value: b.variable(frame.zero()),
            });
        // The spare run puts the steps of one line in different banks.
        let pitch = side + RUN;
        Self {
            lines,
            depth: frame.depth,
            memory: b.group_array(frame.zero().ty(), 2 * steps * pitch),
            pitch,
            step,
            cargo: cargo.collect(),
        }
    }

    /// Loads the thread's part of the panel at `start`, with zeros beyond the depth.
    fn fetch(&self, start: Value<'b>) {
        let left = (self.depth - start).min(STEPS).cast(Type::I32);
        let step = self.step.cast(Type::I32);
        let (is_within, nearest) = (step.lt(left), start + step.min(left - 1).cast(Type::I64));
        for cargo in &self.cargo {
            let value = self.lines.load(cargo.start, nearest);
            cargo.value.set(is_within.select(value, 0));
        }
    }

    /// Stores what was fetched, in the panel whose first row is `half`.
    fn publish(&self, half: Value<'b>) {
        let row = (half + self.step) * self.pitch;
        for cargo in &self.cargo {
            self.memory.store(row + cargo.line, cargo.value.get());
        }
    }

    /// Gives a function from a step to the elements of the panel at `half`, in the lines at `offsets`
    /// from `first`. In 64 bits, a compiler folds the constants into the addresses.
    fn reader(
        &self,
        half: Value<'b>,
        first: Value<'b>,
        offsets: &[usize],
    ) -> impl Fn(usize) -> Vec<Value<'b>> {
        let first = (half * self.pitch + first).cast(Type::I64);
        move |step| {
            let load = |offset| self.memory.load(first + (step * self.pitch + offset));
            offsets.iter().map(load).collect()
        }
    }
}
