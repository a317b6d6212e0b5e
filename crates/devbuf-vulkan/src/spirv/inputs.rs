//! What a thread starts with: its position, its arrays, and the launch's words.
//!
//! The words are the kernel's arguments, and then the address of each buffer.

use std::collections::HashSet;

use devbuf::compute::ir::Type;
use devbuf::gpu::ir::{Formula, Kernel, Space, Statement};
use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, Capability, Decoration, MemoryAccess, Op, StorageClass, Word};

use super::writer::{Writer, ids};
use crate::features::Facts;

pub(super) struct Inputs {
    pub(super) words: Words,
    /// For each array, its variable or the address of its element 0.
    pub(super) bases: Vec<Word>,
    pub(super) thread: Word,
    pub(super) group: Word,
    pub(super) uses_subgroups: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Words {
    /// In this block of push constants.
    Pushed(Word),
    /// In memory at this address, which is the one push constant.
    At(Word),
}

impl Words {
    fn declare(w: &mut Writer, count: usize, are_pushed: bool) -> Self {
        let operands = ids(&[
            w.ty(Type::U64),
            w.word(if are_pushed { count as u32 } else { 1 }),
        ]);
        let array = w.declare_new(Op::TypeArray, None, operands);
        let block = w.declare_new(Op::TypeStruct, None, ids(&[array]));
        w.module
            .decorate(array, Decoration::ArrayStride, [Operand::LiteralBit32(8)]);
        w.module.decorate(block, Decoration::Block, []);
        w.module
            .member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
        let pushed = Self::Pushed(w.variable(StorageClass::PushConstant, block));
        if are_pushed {
            pushed
        } else {
            Self::At(pushed.at(w, 0))
        }
    }

    fn at(self, w: &mut Writer, position: usize) -> Word {
        let position = w.word(position as u32);
        self.load(w, (position, Type::U32))
    }

    pub(super) fn load(self, w: &mut Writer, position: (Word, Type)) -> Word {
        let word = w.ty(Type::U64);
        match self {
            Self::Pushed(block) => {
                let path = ids(&[block, w.word(0), w.cast(position, Type::U32)]);
                let ty = w.pointer(StorageClass::PushConstant, word);
                let pointer = w.typed(Op::AccessChain, ty, path);
                w.op(Op::Load, Type::U64, &[pointer])
            }
            Self::At(base) => {
                let address = ids(&[w.offset(base, position, 8, 0)]);
                let ty = w.pointer(StorageClass::PhysicalStorageBuffer, word);
                let pointer = Operand::IdRef(w.typed(Op::ConvertUToPtr, ty, address));
                w.typed(
                    Op::Load,
                    word,
                    vec![pointer, MemoryAccess::ALIGNED.into(), 8u32.into()],
                )
            }
        }
    }
}

impl Inputs {
    pub(super) fn declare(w: &mut Writer, kernel: &Kernel, facts: &Facts) -> Self {
        let (mut literals, mut indexes_words, mut uses_subgroups) = (HashSet::new(), false, false);
        for statement in kernel.statements() {
            match *statement {
                Statement::Let(id, Formula::Literal(_)) => drop(literals.insert(id)),
                Statement::Let(_, Formula::Argument(position)) => {
                    indexes_words |= !literals.contains(&position)
                }
                Statement::Let(_, Formula::Shuffle(..)) => uses_subgroups = true,
                _ => {}
            }
        }
        let (mut bases, mut buffers) = (Vec::new(), Vec::new());
        for &array in &kernel.arrays {
            bases.push(match array.space {
                Space::Group(len) | Space::Thread(len) => w.declare_array(array, len),
                Space::Device { start, .. } => {
                    buffers.push((bases.len(), start));
                    0
                }
                other => unreachable!("`simplify` leaves no {other:?}"),
            });
        }
        let count = kernel.arguments + buffers.len();
        // Threads may not differ in the push constant that they read.
        let words = Words::declare(w, count, count <= facts.max_pushed_words && !indexes_words);
        for (&(array, start), address) in buffers.iter().zip(kernel.arguments..) {
            let terms = [words.at(w, address), words.at(w, start)];
            bases[array] = w.op(Op::IAdd, Type::U64, &terms);
        }

        let thread = if uses_subgroups {
            w.require(Capability::GroupNonUniform);
            w.require(Capability::GroupNonUniformShuffle);
            // The local index need not follow the subgroups.
            let factors = [
                built_in(w, BuiltIn::SubgroupId, 1),
                w.word(facts.profile.subgroup_size as u32),
            ];
            let terms = [
                w.op(Op::IMul, Type::U32, &factors),
                built_in(w, BuiltIn::SubgroupLocalInvocationId, 1),
            ];
            w.op(Op::IAdd, Type::U32, &terms)
        } else {
            built_in(w, BuiltIn::LocalInvocationIndex, 1)
        };
        let groups = built_in(w, BuiltIn::WorkgroupId, 3);
        let group = w.extract(Type::U32, groups, 0);
        Self {
            words,
            bases,
            thread,
            group,
            uses_subgroups,
        }
    }
}

fn built_in(w: &mut Writer, which: BuiltIn, lanes: usize) -> Word {
    let ty = w.vector(Type::U32, lanes);
    let variable = w.variable(StorageClass::Input, ty);
    w.module
        .decorate(variable, Decoration::BuiltIn, [which.into()]);
    w.typed(Op::Load, ty, ids(&[variable]))
}
