//! Loops and barriers, in the structured form that Vulkan demands.

use devbuf::compute::ir::Type;
use devbuf::gpu::ir::Fence;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{LoopControl, MemorySemantics, Op, Scope, Word};

use super::writer::{Writer, ids};

impl Writer {
    /// A loop that carries one value. `body` gets that and the label after the loop, and gives the next
    /// value, or `None` if it has ended its block.
    pub(super) fn repeat(
        &mut self,
        (first, ty): (Word, Type),
        control: LoopControl,
        body: impl FnOnce(&mut Self, Word, Word) -> Option<Word>,
    ) {
        let [header, start, latch, exit, carried] = [(); 5].map(|()| self.module.id());
        let (before, ty) = (self.label, self.ty(ty));
        self.jump(header);
        self.begin_block(header);
        let phi = self.body.len();
        self.body.push(Instruction::new(
            Op::Phi,
            Some(ty),
            Some(carried),
            ids(&[first, before, first, latch]),
        ));
        self.effect(
            Op::LoopMerge,
            [ids(&[exit, latch]), vec![control.into()]].concat(),
        );
        self.jump(start);
        self.begin_block(start);
        if let Some(next) = body(self, carried, exit) {
            self.body[phi].operands[2] = Operand::IdRef(next);
            self.jump(latch);
        }
        self.begin_block(latch);
        self.jump(header);
        self.begin_block(exit);
    }

    /// Leaves the loop unless `condition` holds.
    pub(super) fn go_on_if(&mut self, condition: Word, exit: Word) {
        let rest = self.module.id();
        self.effect(Op::BranchConditional, ids(&[condition, rest, exit]));
        self.begin_block(rest);
    }

    pub(super) fn barrier(&mut self, fence: Fence) {
        use MemorySemantics as Order;
        let mut order = Order::ACQUIRE_RELEASE
            | Order::MAKE_AVAILABLE
            | Order::MAKE_VISIBLE
            | Order::WORKGROUP_MEMORY;
        order.set(Order::UNIFORM_MEMORY, fence != Fence::Group);
        let (group, order) = (self.word(Scope::Workgroup as u32), self.word(order.bits()));
        self.effect(Op::ControlBarrier, ids(&[group, group, order]));
    }
}
