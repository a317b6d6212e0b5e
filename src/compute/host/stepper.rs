//! Runs a large expression one instruction at a time, over blocks that stay in the cache.
//!
//! Inlining a tree repeats a subexpression at each use, which can grow without bound. Here the
//! tree is lowered first, so both the code and the work are in proportion to its distinct parts.

use std::ptr::{self, NonNull};

use super::{INDEX_SLOT, Inputs, Isa, Loop, Register, run_tree};
use crate::compute::expr::Builder;
use crate::compute::expr::node::Tree;
use crate::compute::ir::{Id, Op};

const BLOCK: usize = 256;

/// The values of one instruction, for a block of elements of any type.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Block([u8; BLOCK * 8]);

/// The loop of a single instruction.
#[derive(Clone, Copy, Debug)]
pub struct Step(Loop);

impl Step {
    /// The loop for a node whose operands are all slots. It is compiled only if `WANTED`.
    pub fn of<R: Register, N: Tree, const WANTED: bool>(_: &N) -> Option<Self> {
        const { assert!(size_of::<N>() == 0) };
        if WANTED {
            Some(Self(run_tree::<R, N>))
        } else {
            None
        }
    }
}

pub(super) struct Stepper {
    program: Builder,
    result: Id,
    /// The block that holds each instruction's values.
    homes: Vec<usize>,
    blocks: usize,
}

impl Stepper {
    pub(super) fn new<R: Register>(tree: &impl Tree) -> Self {
        let mut program = Builder::of_instructions();
        let result = tree.lower::<R, true>(&mut program);
        Self::assign_blocks(program, result)
    }

    /// Gives a value's block to another after its last use, but never within one instruction.
    fn assign_blocks(program: Builder, result: Id) -> Self {
        let mut last_use = vec![0; program.instructions.len()];
        for (position, instruction) in program.instructions.iter().enumerate() {
            operands(instruction.op).for_each(|id| last_use[id.index()] = position);
        }
        last_use[result.index()] = usize::MAX;

        let (mut homes, mut free, mut blocks) = (Vec::new(), Vec::new(), 0);
        for (position, instruction) in program.instructions.iter().enumerate() {
            // A constant is filled in once, so its block is its own from the start.
            let reused = if matches!(instruction.op, Op::Constant(_)) {
                None
            } else {
                free.pop()
            };
            homes.push(reused.unwrap_or(blocks));
            blocks += usize::from(reused.is_none());
            for id in operands(instruction.op).map(Id::index) {
                if last_use[id] == position && program.steps[id].is_some() {
                    last_use[id] = usize::MAX;
                    free.push(homes[id]);
                }
            }
        }
        Self {
            program,
            result,
            homes,
            blocks,
        }
    }

    /// # Safety
    ///
    /// As for [`Evaluator::run`](super::Evaluator::run).
    pub(super) unsafe fn run(&self, isa: Isa, inputs: &Inputs, out: *mut u8, len: usize) {
        let mut blocks = vec![Block([0; BLOCK * 8]); self.blocks];
        for (instruction, &home) in self.program.instructions.iter().zip(&self.homes) {
            if let Op::Constant(position) = instruction.op {
                repeat(
                    self.program.constants[position].as_bytes(),
                    &mut blocks[home].0,
                );
            }
        }
        let blocks = blocks.as_mut_ptr();
        let block_of = |position: usize| blocks.wrapping_add(self.homes[position]).cast::<u8>();
        let result_size = self.program.instructions[self.result.index()].ty.size();

        for start in (0..len).step_by(BLOCK) {
            let len = BLOCK.min(len - start);
            for (position, instruction) in self.program.instructions.iter().enumerate() {
                let Some(Step(run)) = self.program.steps[position] else {
                    continue;
                };
                let mut sources: Inputs = [ptr::null(); _];
                let skipped = start * instruction.ty.size();
                match instruction.op {
                    Op::Input(slot) => sources[slot] = inputs[slot].wrapping_add(skipped),
                    Op::Index => sources[INDEX_SLOT] = inputs[INDEX_SLOT].wrapping_add(skipped),
                    op => (sources.iter_mut().zip(operands(op)))
                        .for_each(|(source, id)| *source = block_of(id.index())),
                }
                // SAFETY: a step's node has no size, so any aligned address will do. Its sources
                // are the caller's inputs, or blocks that earlier steps filled with the types that
                // it reads, and `assign_blocks` keeps its own block apart from those.
                unsafe {
                    run(
                        NonNull::<Block>::dangling().as_ptr().cast(),
                        isa,
                        &sources,
                        block_of(position),
                        len,
                    )
                };
            }
            // SAFETY: the block holds `len` results, and the caller promises room for them.
            unsafe {
                out.add(start * result_size)
                    .copy_from_nonoverlapping(block_of(self.result.index()), len * result_size);
            }
        }
    }
}

fn operands(op: Op) -> impl Iterator<Item = Id> {
    let ids = match op {
        Op::Input(_) | Op::Constant(_) | Op::Index => [None; 3],
        Op::Unary(_, a) | Op::Cast(a) => [Some(a), None, None],
        Op::Binary(_, a, b) | Op::Compare(_, a, b) => [Some(a), Some(b), None],
        Op::Select(condition, a, b) => [Some(condition), Some(a), Some(b)],
    };
    ids.into_iter().flatten()
}

/// Starts `block` with [`BLOCK`] copies of `value`.
fn repeat(value: &[u8], block: &mut [u8]) {
    block[..value.len()].copy_from_slice(value);
    for doubling in 0..BLOCK.ilog2() {
        let filled = value.len() << doubling;
        block.copy_within(..filled, filled);
    }
}
