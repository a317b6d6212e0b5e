//! Products on the host: chooses a way from the shape, and shares blocks of `c` among threads.
//!
//! An element is summed by one thread, in an order that the cutting does not change.

mod direct;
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
use crate::layout::nest::{Axis, passes};
use crate::ops::host::Located;
use matrix::{Block, LANES, Matrix};
use staged::Staging;

/// A `b` of so few elements, or a dense, shallow product of so few terms, repays no preparation.
const TINY_OPERAND: usize = 64;
const TINY_PRODUCT: usize = 1 << 13;
/// With so few rows, reading `b` is most of the work, and packing it would double that.
const THIN: usize = 8;
/// `gemm` packs a strided `b` one element at a time. From so many on, our copy is the faster way.
const WORTH_COPYING: usize = 1 << 10;
/// The elements of `a`, and the sums, that our loops keep in the cache.
const PANEL: usize = 1 << 14;
/// Blocks start at multiples of this, so that only the last has a ragged edge.
const GRAIN: usize = 32;

/// How to do a product, which it turns the way that this prefers. `None` stands for [`direct`].
fn choose<I>(cpu: Cpu, element: Type, plan: &mut Plan, inputs: &mut [I; 2]) -> Option<Staging> {
    let [rows, columns] = [plan.rows, plan.columns];
    if columns.len == 1 || rows.len > 1 && rows.spacing(C) < columns.spacing(C) {
        plan.transpose(inputs);
    }
    let [rows, columns, depth] = [plan.rows, plan.columns, plan.depth].map(|axis| axis.len);
    let (in_b, is_narrow) = (depth * columns, element != element.computed());
    let has_vectors = !is_narrow && plan.columns.strides == [0, 1, 1];
    if columns < LANES && in_b <= TINY_OPERAND
        || has_vectors && depth <= 2 * LANES && in_b.saturating_mul(rows) <= TINY_PRODUCT
    {
        return None;
    }
    // `gemm` chooses its own instructions.
    let uses_gemm = rows.min(columns) > THIN && element.is_float() && !cpu.is_portable();
    if !uses_gemm && columns < LANES.min(rows) {
        plan.transpose(inputs);
    }
    let copies_b = match plan.sides(B).map(|side| side.strides[B]) {
        [_, 1] => false,
        _ if uses_gemm => is_narrow || in_b >= WORTH_COPYING,
        [1, _] => plan.rows.len >= LANES,
        _ => true,
    };
    let [rows, columns, most_depth] = match (uses_gemm, copies_b) {
        (true, false) if !is_narrow => [usize::MAX, usize::MAX, packed::DEPTH],
        (true, _) => [512, 256, 384],
        (false, true) => [64, 128, 128],
        (false, false) => {
            let side = PANEL / plan.rows.len.clamp(4, 64).next_power_of_two();
            [64, side, side]
        }
    };
    Some(Staging {
        uses_gemm,
        copies_b,
        sides: [rows, columns],
        depth: depth
            .div_ceil(depth.div_ceil(most_depth))
            .next_multiple_of(LANES)
            .min(depth),
    })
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
        if is_even || longer.finer() < GRAIN {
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
    let staging = choose(cpu, Type::of::<T>(), &mut plan, &mut inputs);
    let sides = staging.map_or([usize::MAX; 2], |staging| staging.sides);
    let mut cuts = [
        Cut::new(plan.rows.len, sides[0]),
        Cut::new(plan.columns.len, sides[1]),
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
    let inner = plan.batch.clone().take(0);
    engine.share(count, &|blocks| {
        for (block, positions) in passes(blocks, batch) {
            let rows = cuts[0].part(block / cuts[1].parts);
            let columns = cuts[1].part(block % cuts[1].parts);
            let block = Block {
                a: matrix(inputs[A], A).with_rows(rows.clone()),
                b: matrix(inputs[B], B).with_columns(columns.clone()),
                c: matrix(c, C).with_rows(rows).with_columns(columns),
                scale,
            };
            for (pass, steps) in passes(positions, inner.len) {
                let first = block.moved(plan.batch.at(pass * inner.len + steps.start));
                let run = Axis {
                    len: steps.len(),
                    ..inner
                };
                // SAFETY: the plan keeps the blocks within the caller's operands, only this thread has
                // their part of `c`, and the staging was chosen for them.
                unsafe {
                    match staging {
                        None => direct::multiply(engine.isa, first, run),
                        Some(staging) => staging.multiply(engine.isa, first, run)?,
                    }
                }
            }
        }
        Ok(())
    })
}
