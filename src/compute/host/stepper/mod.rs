//! Interprets a [`Program`] a step at a time, over blocks that stay in the cache.
//!
//! Inlining a tree repeats a subexpression at each use, which can grow without bound. Here the
//! work is in proportion to the distinct parts, and nothing is compiled for the expression. The
//! results have the same bits either way.

mod chain;
mod loops;
mod place;
mod schedule;

use std::mem::MaybeUninit;
use std::ptr;

use super::values::Inputs;
use crate::compute::expr::INDEX_SLOT;
use crate::compute::ir::{Constant, Op, Program, Type};
use crate::simd::{Isa, Line};
use chain::HELD;
use place::{Arrays, OUTPUT, SCRATCH};
use schedule::{Step, schedule};

/// Elements in a block, unless so many values are alive at once that they would not fit.
const LONGEST_BLOCK: usize = 4 * HELD;

/// The scratch memory on the stack, in cache lines.
const SCRATCH_LINES: usize = (64 << 10) / size_of::<Line>();

pub(super) struct Stepper {
    steps: Vec<Step>,
    block_len: usize,
    scratch_lines: usize,
    /// The size of an element of each of the [`Arrays`] that moves on from block to block.
    sizes: [usize; SCRATCH + 1],
}

impl Stepper {
    pub(super) fn new(program: &Program, constants: &[Constant]) -> Box<Self> {
        let (mut sizes, mut widest) = ([0; _], 1);
        sizes[OUTPUT] = program.type_of(program.result()).size();
        for instruction in program.instructions() {
            let size = instruction.ty.size();
            widest = widest.max(size);
            match instruction.op {
                Op::Input(slot) => sizes[slot] = size,
                Op::Index => sizes[INDEX_SLOT] = size,
                _ => {}
            }
        }

        let (mut steps, arrays) = schedule(program, constants);
        let fitting = SCRATCH_LINES * size_of::<Line>() / (arrays.max(1) * widest);
        let block_len = 1 << fitting.clamp(1, LONGEST_BLOCK).ilog2();
        for step in &mut steps {
            step.for_each_place(|place| place.offset *= block_len * widest);
        }
        Box::new(Self {
            steps,
            block_len,
            scratch_lines: (arrays * block_len * widest).div_ceil(size_of::<Line>()),
            sizes,
        })
    }

    /// # Safety
    ///
    /// The arguments are as for a [`Loop`](super::values::Loop).
    #[inline(never)]
    pub(super) unsafe fn run(&self, isa: Isa, inputs: &Inputs, out: *mut u8, len: usize) {
        let mut on_stack = MaybeUninit::<[Line; SCRATCH_LINES]>::uninit();
        let mut on_heap;
        let mut firsts: Arrays = [ptr::null_mut(); _];
        firsts[..OUTPUT].copy_from_slice(&inputs.map(<*const u8>::cast_mut));
        firsts[OUTPUT] = out;
        firsts[SCRATCH] = if self.scratch_lines <= SCRATCH_LINES {
            on_stack.as_mut_ptr().cast()
        } else {
            // Thousands of values are alive at once, and a block is one element.
            on_heap = Vec::<Line>::with_capacity(self.scratch_lines);
            on_heap.as_mut_ptr().cast()
        };

        for start in (0..len).step_by(self.block_len) {
            // Chains are far faster on whole groups, so the last block goes back over some elements.
            let wanted = (len - start).next_multiple_of(HELD).min(self.block_len);
            let start = start.min(len.saturating_sub(wanted));
            let arrays = std::array::from_fn(|at| firsts[at].wrapping_add(start * self.sizes[at]));
            for step in &self.steps {
                // SAFETY: the block is within the caller's arrays, and within those in scratch
                // memory. The steps run in their order.
                unsafe { run_step(step, isa, &arrays, wanted.min(len)) };
            }
        }
    }
}

/// # Safety
///
/// Each place has room for `len` values, and the inputs and the earlier steps have filled theirs.
unsafe fn run_step(step: &Step, isa: Isa, arrays: &Arrays, len: usize) {
    match step {
        Step::Single {
            run,
            literal,
            operands,
            out,
        } => {
            let mut inputs: Inputs = [ptr::null(); _];
            for (input, place) in inputs.iter_mut().zip(operands) {
                *input = place.address(arrays);
            }
            // SAFETY: the node is this literal or has no size. `schedule` gave the loop operands
            // of the types that it reads, and an output apart from them.
            unsafe {
                run(
                    ptr::from_ref(literal).cast(),
                    isa,
                    &inputs,
                    out.address(arrays),
                    len,
                )
            }
        }
        // SAFETY: `schedule` gave the chain places that hold its type.
        Step::Chain(Type::F32, links) => unsafe {
            chain::run::<f32, HELD>(links, isa, arrays, len)
        },
        // SAFETY: as for `F32`.
        Step::Chain(_, links) => unsafe {
            chain::run::<f64, { HELD / 2 }>(links, isa, arrays, len)
        },
    }
}

#[cfg(test)]
mod tests;
