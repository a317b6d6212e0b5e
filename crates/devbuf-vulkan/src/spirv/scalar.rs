//! The scalar operations that are left in a simplified kernel.

use devbuf::compute::ir::{BinaryOp, CompareOp, Id, Op as Scalar, Type, UnaryOp};
use rspirv::spirv::{GlslStd450Op as Glsl, Op, Word};

use super::writer::Writer;

/// Chooses among the forms of an instruction for floats, signed integers and the rest.
fn by_kind(ty: Type, [float, signed, unsigned]: [Op; 3]) -> Op {
    match (ty.is_float(), ty.is_signed_integer()) {
        (true, _) => float,
        (_, true) => signed,
        _ => unsigned,
    }
}

impl Writer {
    /// `operand` gives a value's name and type.
    pub(super) fn scalar(
        &mut self,
        ty: Type,
        op: Scalar,
        operand: impl Fn(Id) -> (Word, Type),
    ) -> Word {
        let name = |id| operand(id).0;
        match op {
            Scalar::Unary(op, a) => self.unary(op, ty, name(a)),
            Scalar::Binary(op, a, b) => self.binary(op, ty, [a, b].map(name)),
            Scalar::Compare(op, a, b) => self.compare(op, operand(a).1, [a, b].map(name)),
            Scalar::Select(a, b, c) => self.op(Op::Select, ty, &[a, b, c].map(name)),
            Scalar::Cast(a) => self.cast(operand(a), ty),
            Scalar::MulAdd(a, b, c) => {
                let sum = self.glsl(Glsl::Fma, ty, &[a, b, c].map(name));
                self.exact(sum)
            }
            Scalar::ToBits(_, a) | Scalar::FromBits(_, a) => self.op(Op::Bitcast, ty, &[name(a)]),
            _ => unreachable!("`simplify` leaves no {op:?}"),
        }
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, a: Word) -> Word {
        match op {
            UnaryOp::Neg if ty.is_float() => {
                let negated = self.op(Op::FNegate, ty, &[a]);
                self.exact(negated)
            }
            UnaryOp::Neg => self.op(Op::SNegate, ty, &[a]),
            UnaryOp::Not if ty == Type::Bool => self.op(Op::LogicalNot, ty, &[a]),
            UnaryOp::Not => self.op(Op::Not, ty, &[a]),
            UnaryOp::Floor => self.glsl(Glsl::Floor, ty, &[a]),
            UnaryOp::Ceil => self.glsl(Glsl::Ceil, ty, &[a]),
            UnaryOp::Trunc => self.glsl(Glsl::Trunc, ty, &[a]),
            UnaryOp::RoundTiesEven => self.glsl(Glsl::RoundEven, ty, &[a]),
            UnaryOp::Sqrt => self.glsl(Glsl::Sqrt, ty, &[a]),
            UnaryOp::CountOnes => self.op(Op::BitCount, ty, &[a]),
            UnaryOp::LeadingZeros => {
                // The highest bit of 0 is -1.
                let operands = [self.word(31), self.glsl(Glsl::FindUMsb, ty, &[a])];
                self.op(Op::ISub, ty, &operands)
            }
            _ => unreachable!("`simplify` leaves no {op:?}"),
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, ty: Type, operands: [Word; 2]) -> Word {
        let bitwise = |logical, other| if ty == Type::Bool { logical } else { other };
        let op = match op {
            BinaryOp::Add => by_kind(ty, [Op::FAdd, Op::IAdd, Op::IAdd]),
            BinaryOp::Sub => by_kind(ty, [Op::FSub, Op::ISub, Op::ISub]),
            BinaryOp::Mul => by_kind(ty, [Op::FMul, Op::IMul, Op::IMul]),
            BinaryOp::Div => by_kind(ty, [Op::FDiv, Op::SDiv, Op::UDiv]),
            BinaryOp::And => bitwise(Op::LogicalAnd, Op::BitwiseAnd),
            BinaryOp::Or => bitwise(Op::LogicalOr, Op::BitwiseOr),
            BinaryOp::Xor => bitwise(Op::LogicalNotEqual, Op::BitwiseXor),
            BinaryOp::Shl => Op::ShiftLeftLogical,
            BinaryOp::Shr if ty.is_signed_integer() => Op::ShiftRightArithmetic,
            BinaryOp::Shr => Op::ShiftRightLogical,
            _ => unreachable!("`simplify` leaves no {op:?}"),
        };
        let result = self.op(op, ty, &operands);
        if ty.is_float() {
            self.exact(result)
        } else {
            result
        }
    }

    pub(super) fn compare(&mut self, op: CompareOp, ty: Type, operands: [Word; 2]) -> Word {
        let forms = match op {
            CompareOp::Eq if ty == Type::Bool => [Op::LogicalEqual; 3],
            CompareOp::Ne if ty == Type::Bool => [Op::LogicalNotEqual; 3],
            CompareOp::Eq => [Op::FOrdEqual, Op::IEqual, Op::IEqual],
            CompareOp::Ne => [Op::FUnordNotEqual, Op::INotEqual, Op::INotEqual],
            CompareOp::Lt => [Op::FOrdLessThan, Op::SLessThan, Op::ULessThan],
            CompareOp::Le => [
                Op::FOrdLessThanEqual,
                Op::SLessThanEqual,
                Op::ULessThanEqual,
            ],
            CompareOp::Gt => [Op::FOrdGreaterThan, Op::SGreaterThan, Op::UGreaterThan],
            CompareOp::Ge => [
                Op::FOrdGreaterThanEqual,
                Op::SGreaterThanEqual,
                Op::UGreaterThanEqual,
            ],
            _ => unreachable!("`simplify` leaves no {op:?}"),
        };
        self.op(by_kind(ty, forms), Type::Bool, &operands)
    }

    pub(super) fn cast(&mut self, (value, from): (Word, Type), to: Type) -> Word {
        let op = match (from.is_float(), to.is_float()) {
            (_, true) => by_kind(from, [Op::FConvert, Op::ConvertSToF, Op::ConvertUToF]),
            (true, _) => by_kind(to, [Op::FConvert, Op::ConvertFToS, Op::ConvertFToU]),
            _ if from.size() == to.size() => return value,
            _ => by_kind(from, [Op::FConvert, Op::SConvert, Op::UConvert]),
        };
        let result = self.op(op, to, &[value]);
        // A driver would otherwise drop a narrowing that a widening follows.
        if op == Op::FConvert {
            self.exact(result)
        } else {
            result
        }
    }
}
