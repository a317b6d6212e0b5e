//! Collects the instructions of a tree, keeping one of each.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::identity::Identity;
use crate::compute::ir::{Constant, Id, Instruction, Op, Type};

#[derive(Default)]
pub struct Builder {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) constants: Vec<Constant>,
    /// What each constant and variable resolved to: all that the tree's type leaves open.
    pub(crate) choices: SmallVec<[usize; 8]>,
    /// `None` if no instructions are wanted.
    known: Option<HashMap<Instruction, Id>>,
    identities: SmallVec<[Identity; 8]>,
    bindings: SmallVec<[(Identity, Type, Id); 2]>,
}

impl Builder {
    /// A builder of instructions. The default one collects only constants and choices.
    pub(crate) fn of_instructions() -> Self {
        Self {
            known: Some(HashMap::default()),
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, ty: Type, op: Op) -> Id {
        let Some(known) = &mut self.known else {
            return Id(0);
        };
        let instruction = Instruction { ty, op };
        *known.entry(instruction).or_insert_with(|| {
            self.instructions.push(instruction);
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
        self.choices.push(position);
        self.push(ty, Op::Constant(position))
    }

    /// A constant that is part of an operation, and not the user's.
    pub(super) fn fixed(&mut self, ty: Type, bits: u64) -> Id {
        self.constant(ty, bits, Identity::FIXED)
    }

    pub(super) fn bind(&mut self, name: Identity, ty: Type, value: Id) {
        self.bindings.push((name, ty, value));
    }

    pub(super) fn unbind(&mut self) {
        self.bindings.pop();
    }

    /// Resolves a variable as `Scope::variable` does, even one that has left its closure.
    pub(super) fn variable(&mut self, ty: Type, name: Identity) -> Id {
        let named = self
            .bindings
            .iter()
            .rposition(|bound| (bound.0, bound.1) == (name, ty));
        match named.or_else(|| self.bindings.iter().position(|bound| bound.1 == ty)) {
            Some(position) => {
                self.choices.push(position);
                self.bindings[position].2
            }
            None => self.constant(ty, 0, name),
        }
    }
}
