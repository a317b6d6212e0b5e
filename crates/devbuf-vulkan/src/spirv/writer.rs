//! Writes the instructions of one function, and the types and constants that they name.

use std::collections::HashMap;

use devbuf::compute::ir::Type;
use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Instruction, Operand};
use rspirv::spirv::{Capability, Decoration, GlslStd450Op, Op, StorageClass, Word};

pub(super) struct Writer {
    /// All but the function's body.
    pub(super) module: Builder,
    pub(super) body: Vec<Instruction>,
    /// The block that is being written.
    pub(super) label: Word,
    /// The variables outside the function.
    pub(super) interface: Vec<Word>,
    /// Types and constants, by their encoding.
    declared: HashMap<Vec<u32>, Word>,
    capabilities: Vec<Capability>,
    glsl: Word,
}

impl Writer {
    pub(super) fn new() -> Self {
        let mut module = Builder::new();
        Self {
            glsl: module.ext_inst_import("GLSL.std.450"),
            label: module.id(),
            module,
            body: Vec::new(),
            interface: Vec::new(),
            declared: HashMap::new(),
            capabilities: Vec::new(),
        }
    }

    pub(super) fn require(&mut self, capability: Capability) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
            self.module.capability(capability);
        }
    }

    /// Writes an instruction that has no result.
    pub(super) fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.body.push(Instruction::new(op, None, None, operands));
    }

    pub(super) fn typed(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.module.id();
        self.body
            .push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    pub(super) fn op(&mut self, op: Op, ty: Type, operands: &[Word]) -> Word {
        let ty = self.ty(ty);
        self.typed(op, ty, ids(operands))
    }

    pub(super) fn glsl(&mut self, op: GlslStd450Op, ty: Type, operands: &[Word]) -> Word {
        let name = [
            Operand::IdRef(self.glsl),
            Operand::LiteralExtInstInteger(op as u32),
        ];
        let ty = self.ty(ty);
        self.typed(Op::ExtInst, ty, [name.into(), ids(operands)].concat())
    }

    /// Keeps the driver from fusing or reordering the operation that gave `value`.
    pub(super) fn exact(&mut self, value: Word) -> Word {
        self.module.decorate(value, Decoration::NoContraction, []);
        value
    }

    pub(super) fn begin_block(&mut self, label: Word) {
        self.label = label;
        self.body
            .push(Instruction::new(Op::Label, None, Some(label), Vec::new()));
    }

    pub(super) fn jump(&mut self, label: Word) {
        self.effect(Op::Branch, ids(&[label]));
    }

    /// A type, constant or variable that is like no other.
    pub(super) fn declare_new(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.module.id();
        let declaration = Instruction::new(op, ty, Some(id), operands);
        self.module
            .module_mut()
            .types_global_values
            .push(declaration);
        id
    }

    pub(super) fn declare(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let key = Instruction::new(op, ty, None, operands.clone()).assemble();
        let id = (self.declared.get(&key).copied())
            .unwrap_or_else(|| self.declare_new(op, ty, operands));
        *self.declared.entry(key).or_insert(id)
    }

    /// Integers are all unsigned, since the operations that care have a signed form.
    pub(super) fn ty(&mut self, ty: Type) -> Word {
        let width = Operand::LiteralBit32(8 * ty.size() as u32);
        match (ty, ty.size()) {
            (Type::Bool, _) => return self.declare(Op::TypeBool, None, Vec::new()),
            (Type::F64, _) => self.require(Capability::Float64),
            (_, 1) => self.require(Capability::Int8),
            (_, 2) => self.require(Capability::Int16),
            _ => {}
        }
        match ty.is_float() {
            true => self.declare(Op::TypeFloat, None, vec![width]),
            false => self.declare(Op::TypeInt, None, vec![width, Operand::LiteralBit32(0)]),
        }
    }

    pub(super) fn vector(&mut self, ty: Type, len: usize) -> Word {
        match (self.ty(ty), len as u32) {
            (ty, 1) => ty,
            (ty, len) => self.declare(Op::TypeVector, None, vec![Operand::IdRef(ty), len.into()]),
        }
    }

    pub(super) fn pointer(&mut self, class: StorageClass, to: Word) -> Word {
        self.declare(
            Op::TypePointer,
            None,
            vec![class.into(), Operand::IdRef(to)],
        )
    }

    pub(super) fn literal(&mut self, ty: Type, bits: u64) -> Word {
        let (op, operands) = match (ty, bits) {
            (Type::Bool, 0) => (Op::ConstantFalse, Vec::new()),
            (Type::Bool, _) => (Op::ConstantTrue, Vec::new()),
            _ if ty.size() == 8 => (Op::Constant, vec![Operand::LiteralBit64(bits)]),
            _ => (Op::Constant, vec![Operand::LiteralBit32(bits as u32)]),
        };
        let ty = self.ty(ty);
        self.declare(op, Some(ty), operands)
    }

    pub(super) fn word(&mut self, value: u32) -> Word {
        self.literal(Type::U32, value.into())
    }

    /// One of the function's own must come before any other instruction.
    pub(super) fn variable(&mut self, class: StorageClass, ty: Word) -> Word {
        let pointer = self.pointer(class, ty);
        if class == StorageClass::Function {
            return self.typed(Op::Variable, pointer, vec![class.into()]);
        }
        let id = self.declare_new(Op::Variable, Some(pointer), vec![class.into()]);
        self.interface.push(id);
        id
    }

    /// Takes a lane of a vector, or a member of a struct.
    pub(super) fn extract(&mut self, ty: Type, from: Word, position: usize) -> Word {
        let ty = self.ty(ty);
        self.typed(
            Op::CompositeExtract,
            ty,
            vec![Operand::IdRef(from), (position as u32).into()],
        )
    }
}

pub(super) fn ids(words: &[Word]) -> Vec<Operand> {
    words.iter().copied().map(Operand::IdRef).collect()
}
