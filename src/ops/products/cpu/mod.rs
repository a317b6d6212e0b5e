//! Products on the host: chooses a method from the shape, and shares blocks of `c` among threads.
//!
//! An element is summed by one thread, in an order that the cutting does not change.

mod loops;
mod matrix;
mod packed;
mod staged;

use std::ops::Range;

use super::plan::{A, B, C, Plan, Scale};
use crate::backends::cpu::Cpu;
use crate::compute::Number;
use crate::compute::ir::Type;
use crate::error::Result;
use crate::layout::nest::passes;
use crate::ops::host::Located;
use matrix::{Block, Matrix};
use staged::Inner;

/// A `b` of so few elements stays in the nearest cache, and repays no preparation.
const TINY: usize = 64;
/// With so few rows, reading `b` is most of the work, and packing it would double that.
const THIN: usize = 4;
/// The elements of `a`, and the sums, that our loops keep in the cache.
const PANEL: usize = 1 << 14;
/// Blocks start at multiples of this, so that only the last has a ragged edge.
const GRAIN: usize = 32;

#[derive(Clone, Copy)]
enum Method {
    Direct,
    Packed,
    Staged(Inner),
}

impl Method {
    /// Also turns the product the way that the method prefers.
    fn choose<I>(cpu: Cpu, element: Type, plan: &mut Plan, inputs: &mut [I; 2]) -> Self {
        let (rows, columns) = (plan.rows.len, plan.columns.len);
        let (short, long) = (rows.min(columns), rows.max(columns));
        let mut transpose_if = |is_better: bool, plan: &mut Plan| {
            if is_better {
                plan.transpose(inputs);
            }
        };
        transpose_if(plan.is_column_major(), plan);
        if plan.columns.len < matrix::LANES
            && plan.depth.len.saturating_mul(plan.columns.len) <= TINY
        {
            return Self::Direct;
        }
        // `gemm` chooses its own instructions.
        if short > THIN && element.is_float() && !cpu.is_portable() {
            return match element.size() {
                2 => Self::Staged(Inner::Widened),
                _ => Self::Packed,
            };
        }
        transpose_if(short < matrix::LANES && plan.columns.len < long, plan);
        match plan.sides(B).map(|side| side.strides[B]) {
            [1, _] | [_, 1] => Self::Staged(Inner::Loops),
            _ => Self::Staged(Inner::Gathered),
        }
    }

    /// About the most rows, columns and depth that it takes at once.
    fn limits(self, rows: usize) -> [usize; 3] {
        match self {
            Self::Direct => [1024, usize::MAX, usize::MAX],
            Self::Packed => [usize::MAX; 3],
            Self::Staged(Inner::Widened) => [512, 512, 256],
            Self::Staged(Inner::Gathered) => [64, 128, 128],
            Self::Staged(Inner::Loops) => {
                let rows = rows.clamp(THIN, 64).next_power_of_two();
                [64, PANEL / rows, PANEL / rows]
            }
        }
    }
}

/// An axis, in nearly equal parts.
#[derive(Clone, Copy)]
struct Cut {
    len: usize,
    parts: usize,
}

impl Cut {
    fn new(len: usize, most: usize) -> Self {
        let parts = len.div_ceil(most);
        Self { len, parts }
    }

    /// About how long the parts would be if there were one more.
    fn finer(self) -> usize {
        self.len / (self.parts + 1)
    }

    fn part(self, index: usize) -> Range<usize> {
        let start = |index: usize| match index {
            0 => 0,
            _ if index == self.parts => self.len,
            _ => (self.len as u128 * index as u128 / self.parts as u128) as usize / GRAIN * GRAIN,
        };
        start(index)..start(index + 1)
    }
}

/// Cuts the rows and columns further, until `batch` such products keep `threads` evenly busy.
fn balance(cuts: &mut [Cut; 2], batch: usize, threads: usize) {
    loop {
        let count = batch * cuts[0].parts * cuts[1].parts;
        let longer = &mut cuts[usize::from(cuts[1].finer() > cuts[0].finer())];
        let is_even = count.is_multiple_of(threads) || count >= 4 * threads;
        if is_even || longer.finer() < packed::SMALL_SIDE + GRAIN {
            return;
        }
        longer.parts += 1;
    }
}

/// Roughly how many of the engine's simple operations the whole product takes.
fn cost(plan: &Plan, element: Type) -> usize {
    let [rows, columns, depth] = [plan.rows, plan.columns, plan.depth].map(|axis| axis.len as f64);
    let moved = (rows + columns) * depth + rows * columns;
    let elements = plan.batch.len() as f64 * (moved + rows * columns * depth / 8.0);
    (elements * element.computed().size() as f64) as usize
}

/// # Safety
/// The operands hold `T`, have the shapes of a product, and are not empty. `c` is exclusive.
pub(super) unsafe fn multiply<T: Number>(
    cpu: Cpu,
    mut inputs: [Located<'_>; 2],
    c: Located<'_>,
    scale: Scale<T>,
) -> Result<()> {
    let mut plan = Plan::new(inputs[A].layout, inputs[B].layout, c.layout);
    let method = Method::choose(cpu, Type::of::<T>(), &mut plan, &mut inputs);
    let [most_rows, most_columns, depth] = method.limits(plan.rows.len);
    let mut cuts = [
        Cut::new(plan.rows.len, most_rows),
        Cut::new(plan.columns.len, most_columns),
    ];
    let (batch, cost) = (plan.batch.len(), cost(&plan, Type::of::<T>()));
    balance(&mut cuts, batch, cpu.engine(1).sharers(cost));
    let count = batch * cuts[0].parts * cuts[1].parts;

    let matrix = |operand: Located<'_>, track: usize| {
        let sides = plan.sides(track);
        Matrix::<T> {
            first: operand.at(0),
            rows: sides[0].len,
            columns: sides[1].len,
            strides: sides.map(|side| side.strides[track]),
        }
    };
    let (engine, scale) = (cpu.engine(cost / count), scale.map(T::devbuf_widen));
    engine.share(count, &|blocks| {
        let mut outcome = Ok(());
        for (block, positions) in passes(blocks, batch) {
            let rows = cuts[0].part(block / cuts[1].parts);
            let columns = cuts[1].part(block % cuts[1].parts);
            let a = matrix(inputs[A], A).with_rows(rows.clone());
            let b = matrix(inputs[B], B).with_columns(columns.clone());
            let c = matrix(c, C).with_rows(rows).with_columns(columns);
            plan.batch.for_each(positions, |at| {
                let (a, b, c) = (a.moved(at[A]), b.moved(at[B]), c.moved(at[C]));
                let block = Block { a, b, c, scale };
                // SAFETY: the plan keeps the block within the caller's operands, only this thread
                // has its part of `c`, and the method was chosen for its type and strides.
                unsafe {
                    match method {
                        Method::Direct => block.multiply_directly(engine.isa),
                        Method::Packed => packed::multiply(a, b, c, scale),
                        Method::Staged(inner) if outcome.is_ok() => {
                            outcome = staged::multiply(engine.isa, block, inner, depth);
                        }
                        Method::Staged(_) => {}
                    }
                }
            });
        }
        outcome
    })
}
