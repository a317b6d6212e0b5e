//! Values, and their operators.

use std::ops;

use super::state::Builder;
use crate::compute::ir::{BinaryOp, CompareOp, Id, Op, Type, UnaryOp};
use crate::gpu::ir::{Formula, Statement};

/// A value of a kernel. Using an operator on it writes a statement.
#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    builder: &'b Builder,
    id: Id,
}

/// A value, or a Rust number that takes whichever type is needed.
pub(crate) trait IntoValue<'b>: Copy {
    fn into_value(self, builder: &'b Builder, ty: Type) -> Value<'b>;

    /// As an index, which may be an integer of any type.
    fn into_index(self, builder: &'b Builder) -> Value<'b> {
        self.into_value(builder, Type::I64)
    }
}

impl<'b> IntoValue<'b> for Value<'b> {
    fn into_value(self, _: &'b Builder, ty: Type) -> Self {
        assert_eq!(self.ty(), ty, "a value has the wrong type");
        self
    }

    fn into_index(self, _: &'b Builder) -> Self {
        assert!(!self.ty().is_float(), "an index is a float");
        self
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl<'b> IntoValue<'b> for $number {
            fn into_value(self, builder: &'b Builder, ty: Type) -> Value<'b> {
                let bits = match ty {
                    Type::F32 => (self as f32).to_bits().into(),
                    Type::F64 => (self as f64).to_bits(),
                    _ => self as i128 as u64,
                };
                Value::from_literal(builder, ty, bits)
            }
        }
    )+};
}

numbers!(i32, i64, u32, u64, usize, f64);

impl<'b> Value<'b> {
    pub(super) fn new(builder: &'b Builder, id: Id) -> Self {
        Self { builder, id }
    }

    pub(in crate::gpu) fn define(builder: &'b Builder, ty: Type, formula: Formula) -> Self {
        let id = builder.declare_value(ty);
        builder.push(Statement::Let(id, formula));
        Self { builder, id }
    }

    pub(super) fn from_literal(builder: &'b Builder, ty: Type, bits: u64) -> Self {
        let bits = match bits & u64::MAX >> (64 - 8 * ty.size()) {
            bits if ty == Type::Bool => (bits != 0).into(),
            bits => bits,
        };
        Self::define(builder, ty, Formula::Literal(bits))
    }

    pub(crate) fn builder(self) -> &'b Builder {
        self.builder
    }

    pub(crate) fn id(self) -> Id {
        let is_visible = self.builder.is_visible(self.id);
        assert!(is_visible, "a value is used after its block");
        self.id
    }

    pub(crate) fn ty(self) -> Type {
        self.builder.type_of(self.id)
    }

    /// `other`, with this value's type.
    pub(crate) fn alike(self, other: impl IntoValue<'b>) -> Self {
        other.into_value(self.builder, self.ty())
    }

    fn scalar(self, ty: Type, op: Op) -> Self {
        Self::define(self.builder, ty, Formula::Scalar(op))
    }

    pub(crate) fn unary(self, op: UnaryOp) -> Self {
        self.scalar(self.ty(), Op::Unary(op, self.id()))
    }

    pub(crate) fn binary(self, op: BinaryOp, other: impl IntoValue<'b>) -> Self {
        self.scalar(self.ty(), Op::Binary(op, self.id(), self.alike(other).id()))
    }

    pub(crate) fn compare(self, op: CompareOp, other: impl IntoValue<'b>) -> Self {
        self.scalar(
            Type::Bool,
            Op::Compare(op, self.id(), self.alike(other).id()),
        )
    }

    /// `self * factor + term`, for floats.
    pub(crate) fn mul_add(self, factor: impl IntoValue<'b>, term: impl IntoValue<'b>) -> Self {
        let [factor, term] = [self.alike(factor), self.alike(term)].map(Self::id);
        self.scalar(self.ty(), Op::MulAdd(self.id(), factor, term))
    }

    /// `then` if this `Bool` is true, and else `otherwise`.
    pub(crate) fn select(self, then: Self, otherwise: impl IntoValue<'b>) -> Self {
        let condition = self.into_value(self.builder, Type::Bool).id();
        let op = Op::Select(condition, then.id(), then.alike(otherwise).id());
        self.scalar(then.ty(), op)
    }

    /// Converts as Rust's `as` does.
    pub(crate) fn cast(self, ty: Type) -> Self {
        match self.ty() == ty {
            true => self,
            false => self.scalar(ty, Op::Cast(self.id())),
        }
    }

    /// The bits, as the unsigned integer of the same size.
    pub(crate) fn to_bits(self) -> Self {
        let (ty, bits) = (self.ty(), Type::unsigned(self.ty().size()));
        match ty.is_float() {
            true => self.scalar(bits, Op::ToBits(ty, self.id())),
            false => self.cast(bits),
        }
    }

    /// What loading a `ty` would give from the low bits of this integer.
    pub(crate) fn reinterpret(self, ty: Type) -> Self {
        if !ty.is_float() && ty != Type::Bool {
            return self.cast(ty);
        }
        let bits = self.cast(Type::unsigned(ty.size()));
        match ty {
            Type::Bool => bits.cast(ty),
            _ => self.scalar(ty.computed(), Op::FromBits(ty, bits.id())),
        }
    }

    /// The high half of the product of two `U64`s.
    pub(crate) fn high_product(self, other: Self) -> Self {
        let [a, b] = [self, other].map(|side| side.into_value(self.builder, Type::U64).id());
        Self::define(self.builder, Type::U64, Formula::HighProduct(a, b))
    }

    /// This value in the thread at position `lane` of the subgroup. The whole group must get here.
    pub(crate) fn shuffle(self, lane: Self) -> Self {
        let ty = self.ty();
        if ty.size() < 4 {
            return self.cast(Type::U32).shuffle(lane).cast(ty);
        }
        let lane = lane.into_value(self.builder, Type::U32).id();
        Self::define(self.builder, ty, Formula::Shuffle(self.id(), lane))
    }
}

macro_rules! methods {
    ($via:ident, $ops:ident: $($method:ident $op:ident),+) => {
        impl<'b> Value<'b> {$(
            pub(crate) fn $method(self, other: impl IntoValue<'b>) -> Self {
                self.$via($ops::$op, other)
            }
        )+}
    };
}

methods!(compare, CompareOp: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);
methods!(binary, BinaryOp: min Min, max Max);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),+) => {$(
        impl<'b, R: IntoValue<'b>> ops::$trait<R> for Value<'b> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )+};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
);

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}
