//! Collects the instructions of a tree, keeping one of each.

use std::collections::HashMap;

use super::node::Identity;
use crate::compute::host::Step;
use crate::compute::ir::{Constant, Id, Instruction, Op, Type};

#[derive(Default)]
pub struct Builder {
    pub(crate) instructions: Vec<Instruction>,
    /// For each instruction but a constant, its host loop, if those were asked for.
    pub(crate) steps: Vec<Option<Step>>,
    pub(crate) constants: Vec<Constant>,
    known: HashMap<Instruction, Id>,
    identities: Vec<Identity>,
    bindings: Vec<(Identity, Id)>,
}

impl Builder {
    pub(super) fn push(&mut self, ty: Type, op: Op, step: Option<Step>) -> Id {
        let instruction = Instruction { ty, op };
        *self.known.entry(instruction).or_insert_with(|| {
            self.instructions.push(instruction);
            self.steps.push(step);
            Id(self.instructions.len() - 1)
        })
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64, identity: Identity) -> Id {
        let constant = Constant::new(ty, bits);
        // Each thread counts identities for itself, so the value has to match too.
        let mut seen = self.identities.iter().zip(&self.constants);
        let position = seen.position(|seen| seen == (&identity, &constant));
        let position = position.unwrap_or_else(|| {
            self.identities.push(identity);
            self.constants.push(constant);
            self.constants.len() - 1
        });
        self.push(ty, Op::Constant(position), None)
    }

    pub(super) fn bind(&mut self, name: Identity, value: Id) {
        self.bindings.push((name, value));
    }

    pub(super) fn unbind(&mut self) {
        self.bindings.pop();
    }

    /// Resolves a variable as `Scope::variable` does, even one that has left its closure.
    pub(super) fn variable(&mut self, ty: Type, name: Identity) -> Id {
        let mut typed = self
            .bindings
            .iter()
            .filter(|(_, id)| self.instructions[id.0].ty == ty);
        match typed
            .clone()
            .rfind(|(bound, _)| *bound == name)
            .or(typed.next())
        {
            Some(&(_, value)) => value,
            None => self.constant(ty, 0, name),
        }
    }
}
