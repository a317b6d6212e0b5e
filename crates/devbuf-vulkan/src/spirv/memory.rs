//! Arrays, and their loads, stores and atomics.

use devbuf::compute::ir::{BinaryOp, CompareOp, Type};
use devbuf::gpu::ir::{Array, Space};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, LoopControl, MemoryAccess, Op, Scope, StorageClass, Word};

use super::writer::{Writer, ids};

/// The most lanes of a vector.
const LANES: usize = 4;

/// An element of an array. `base` is the array's variable, or the address of its element 0.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub(super) array: Array,
    pub(super) base: Word,
    pub(super) index: (Word, Type),
}

/// The type that an array is declared with. Shared floats are kept as bits, which atomics can swap.
fn stored(array: Array) -> Type {
    match (array.space, array.element) {
        (Space::Thread(_), element) => element,
        (_, Type::F32) => Type::U32,
        (_, Type::F64) => Type::U64,
        (_, element) => element,
    }
}

fn class(space: Space) -> StorageClass {
    match space {
        Space::Group(_) => StorageClass::Workgroup,
        Space::Thread(_) => StorageClass::Function,
        _ => StorageClass::PhysicalStorageBuffer,
    }
}

impl Writer {
    pub(super) fn declare_array(&mut self, array: Array, len: usize) -> Word {
        let operands = ids(&[self.ty(stored(array)), self.word(len as u32)]);
        let ty = self.declare(Op::TypeArray, None, operands);
        self.variable(class(array.space), ty)
    }

    /// The address so many elements of `size` bytes on from `base`, and `extra` bytes more.
    pub(super) fn offset(
        &mut self,
        base: Word,
        index: (Word, Type),
        size: usize,
        extra: usize,
    ) -> Word {
        let factors = [
            self.cast(index, Type::U64),
            self.literal(Type::U64, size as u64),
        ];
        let terms = [base, self.op(Op::IMul, Type::U64, &factors)];
        let terms = [
            self.op(Op::IAdd, Type::U64, &terms),
            self.literal(Type::U64, extra as u64),
        ];
        self.op(Op::IAdd, Type::U64, &terms)
    }

    /// Points to `len` elements, `skipped` on from `at`. Also gives the operands of an access.
    fn point(&mut self, at: Element, skipped: usize, len: usize) -> (Word, Vec<Operand>) {
        let (class, size) = (class(at.array.space), at.array.element.size());
        let target = self.vector(stored(at.array), len);
        let ty = self.pointer(class, target);
        // Only what is not private is ordered by a barrier.
        let shared = MemoryAccess::NON_PRIVATE_POINTER;
        if class != StorageClass::PhysicalStorageBuffer {
            let path = ids(&[at.base, self.cast(at.index, Type::U32)]);
            let access = (class == StorageClass::Workgroup).then_some(shared.into());
            return (
                self.typed(Op::AccessChain, ty, path),
                Vec::from_iter(access),
            );
        }
        match size {
            1 => self.require(Capability::StorageBuffer8BitAccess),
            2 => self.require(Capability::StorageBuffer16BitAccess),
            _ => {}
        }
        let address = self.offset(at.base, at.index, size, skipped * size);
        let access = vec![
            (shared | MemoryAccess::ALIGNED).into(),
            ((size * len) as u32).into(),
        ];
        (self.typed(Op::ConvertUToPtr, ty, ids(&[address])), access)
    }

    fn bitcast(&mut self, (value, from): (Word, Type), to: Type) -> Word {
        if from == to {
            value
        } else {
            self.op(Op::Bitcast, to, &[value])
        }
    }

    pub(super) fn load(&mut self, at: Element, count: usize) -> Vec<Word> {
        let (ty, len, mut values) = (stored(at.array), count.min(LANES), Vec::new());
        for skipped in (0..count).step_by(len) {
            let ((pointer, access), vector) = (self.point(at, skipped, len), self.vector(ty, len));
            let loaded = self.typed(Op::Load, vector, [ids(&[pointer]), access].concat());
            for lane in 0..len {
                let value = if len == 1 {
                    loaded
                } else {
                    self.extract(ty, loaded, lane)
                };
                values.push(self.bitcast((value, ty), at.array.element));
            }
        }
        values
    }

    pub(super) fn store(&mut self, at: Element, values: &[Word]) {
        let ty = stored(at.array);
        for (lanes, skipped) in values.chunks(LANES).zip((0..).step_by(LANES)) {
            let lanes = Vec::from_iter(
                lanes
                    .iter()
                    .map(|&lane| self.bitcast((lane, at.array.element), ty)),
            );
            let value = match (&lanes[..], self.vector(ty, lanes.len())) {
                (&[value], _) => value,
                (_, vector) => self.typed(Op::CompositeConstruct, vector, ids(&lanes)),
            };
            let (pointer, access) = self.point(at, skipped, lanes.len());
            self.effect(Op::Store, [ids(&[pointer, value]), access].concat());
        }
    }

    /// Gives what the element was.
    pub(super) fn atomic(&mut self, op: BinaryOp, at: Element, value: Word) -> Word {
        let (ty, bits) = (at.array.element, stored(at.array));
        if ty.size() == 8 {
            self.require(Capability::Int64Atomics);
        }
        let scope = match at.array.space {
            Space::Group(_) => Scope::Workgroup,
            _ => Scope::QueueFamily,
        };
        let (pointer, scope, relaxed) = (
            self.point(at, 0, 1).0,
            self.word(scope as u32),
            self.word(0),
        );
        if !ty.is_float() {
            let op = match (op, ty.is_signed_integer()) {
                (BinaryOp::Add, _) => Op::AtomicIAdd,
                (BinaryOp::And, _) => Op::AtomicAnd,
                (BinaryOp::Or, _) => Op::AtomicOr,
                (BinaryOp::Xor, _) => Op::AtomicXor,
                (BinaryOp::Min, true) => Op::AtomicSMin,
                (BinaryOp::Min, false) => Op::AtomicUMin,
                (BinaryOp::Max, true) => Op::AtomicSMax,
                (BinaryOp::Max, false) => Op::AtomicUMax,
                _ => unreachable!("there is no atomic {op:?}"),
            };
            return self.op(op, ty, &[pointer, scope, relaxed, value]);
        }
        let mut previous = 0;
        let first = self.op(Op::AtomicLoad, bits, &[pointer, scope, relaxed]);
        self.repeat((first, bits), LoopControl::NONE, |writer, guess, exit| {
            previous = writer.bitcast((guess, bits), ty);
            let combined = (writer.combine(op, ty, [previous, value]), ty);
            let new = writer.bitcast(combined, bits);
            let seen = writer.op(
                Op::AtomicCompareExchange,
                bits,
                &[pointer, scope, relaxed, relaxed, new, guess],
            );
            let was_wrong = writer.compare(CompareOp::Ne, bits, [seen, guess]);
            writer.go_on_if(was_wrong, exit);
            Some(seen)
        });
        previous
    }

    fn combine(&mut self, op: BinaryOp, ty: Type, [a, b]: [Word; 2]) -> Word {
        let beats = match op {
            BinaryOp::Min => CompareOp::Lt,
            BinaryOp::Max => CompareOp::Gt,
            _ => return self.binary(op, ty, [a, b]),
        };
        let reasons = [
            self.compare(beats, ty, [a, b]),
            self.compare(CompareOp::Ne, ty, [a, a]),
        ];
        let is_a = self.op(Op::LogicalOr, Type::Bool, &reasons);
        self.op(Op::Select, ty, &[is_a, a, b])
    }
}
