//! Single values, with their operators, comparisons and casts.

use std::ops;

use super::scalar::{Logical, Numeric, Scalar, Whole};
use crate::compute::host::Register;
use crate::compute::ir::{BinaryOp, CompareOp, Id, Op, Type, UnaryOp};

/// The operands of an operation that is given to [`Node::apply`].
pub(super) const A: Id = Id(0);
pub(super) const B: Id = Id(1);
pub(super) const C: Id = Id(2);

/// What stands for a value in a lowering. The host needs nothing, and uses `()`.
pub(in crate::kernel) trait Node: Copy {
    /// Another node of the same lowering.
    fn literal(self, _ty: Type, _bits: u64) -> Self {
        self
    }

    /// The bits, if this is a literal.
    fn bits(self) -> Option<u64> {
        None
    }

    fn apply(_ty: Type, _op: Op, operands: &[Self]) -> Self {
        operands[0]
    }

    /// A new variable that starts as this value.
    fn variable(self) -> Self {
        self
    }

    /// The value that this has now, if it is a variable.
    fn read(self) -> Self {
        self
    }

    fn assign(self, _value: Self) {}
}

impl Node for () {}

/// How a target computes.
pub(in crate::kernel) trait Arithmetic: Sized {
    const IS_HOST: bool;
    /// Whether the host has a fused multiply-add.
    const FMA: bool;
    type Node: Node;

    /// Any node, to make literals from.
    fn node(&self) -> Self::Node;

    #[inline(always)]
    fn takes_shortcuts(&self) -> bool {
        false
    }

    /// The result of a shortcut, noting whether it was right.
    fn accept<R>(&self, (result, _): (R, bool)) -> R {
        result
    }
}

/// An `S` in the body of a kernel: a number on the host, and otherwise a node.
pub struct Value<S: Scalar, X: Arithmetic> {
    number: S::Register,
    pub(in crate::kernel) node: X::Node,
}

impl<S: Scalar, X: Arithmetic> Clone for Value<S, X> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Scalar, X: Arithmetic> Copy for Value<S, X> {}

#[inline(always)]
pub fn literal<S: Scalar, X: Arithmetic>(target: &X, value: S) -> Value<S, X> {
    Value::beside(target.node(), value.widen())
}

impl<S: Scalar, X: Arithmetic> Value<S, X> {
    pub(in crate::kernel) const TYPE: Type = S::Register::TYPE;

    /// A literal in the same target as `node`.
    #[inline(always)]
    pub(in crate::kernel) fn beside(node: X::Node, number: S::Register) -> Self {
        let node = if const { X::IS_HOST } {
            node
        } else {
            node.literal(Self::TYPE, number.to_raw())
        };
        Self { number, node }
    }

    /// `node` has this type, in a lowering.
    #[inline]
    pub(in crate::kernel) fn from_node(node: X::Node) -> Self {
        Self {
            number: Register::from_raw(0),
            node,
        }
    }

    /// The nearest literal of this type.
    #[inline(always)]
    pub(super) fn alike(self, number: f64) -> Self {
        Self::beside(self.node, Register::from_f64(number))
    }

    /// In a lowering it means something only for a literal.
    #[inline(always)]
    pub(in crate::kernel) fn number(self) -> S::Register {
        if const { X::IS_HOST } {
            self.number
        } else {
            Register::from_raw(self.node.bits().unwrap_or(0))
        }
    }

    /// The result of `op`, which is `number` on the host, and wherever the operands are literals.
    /// So `T::lit(1.0 / 3.0)` needs no `f64` on the device.
    #[inline(always)]
    pub(super) fn of<const N: usize>(number: S::Register, op: Op, operands: [X::Node; N]) -> Self {
        if const { X::IS_HOST } {
            Self {
                number,
                node: operands[0],
            }
        } else {
            Self::from_node(fold(Self::TYPE, number.to_raw(), op, &operands))
        }
    }

    #[inline(always)]
    pub fn cast<U: Converted<X>>(self) -> U {
        U::from_value(self)
    }

    #[inline(always)]
    pub(in crate::kernel) fn to<U: Scalar>(self) -> Value<U, X> {
        if const { !X::IS_HOST } && Self::TYPE == Value::<U, X>::TYPE {
            return Value::from_node(self.node.read());
        }
        Value::of(self.number().convert(), Op::Cast(A), [self.node])
    }
}

fn fold<N: Node>(ty: Type, bits: u64, op: Op, operands: &[N]) -> N {
    match operands.iter().all(|node| node.bits().is_some()) {
        true => operands[0].literal(ty, bits),
        false => N::apply(ty, op, operands),
    }
}

impl<X: Arithmetic> Value<bool, X> {
    #[inline(always)]
    pub(in crate::kernel) fn select<S: Scalar>(
        self,
        then: Value<S, X>,
        otherwise: Value<S, X>,
    ) -> Value<S, X> {
        let number = if self.number() {
            then.number()
        } else {
            otherwise.number()
        };
        Value::of(
            number,
            Op::Select(A, B, C),
            [self.node, then.node, otherwise.node],
        )
    }
}

#[diagnostic::on_unimplemented(message = "a kernel can cast only to a number or `bool`")]
pub trait Converted<X: Arithmetic> {
    fn from_value<S: Scalar>(value: Value<S, X>) -> Self;
}

impl<U: Scalar, X: Arithmetic> Converted<X> for Value<U, X> {
    #[inline(always)]
    fn from_value<S: Scalar>(value: Value<S, X>) -> Self {
        value.to()
    }
}

macro_rules! comparisons {
    ($($method:ident $op:ident $sign:tt)*) => {
        impl<S: Scalar, X: Arithmetic> Value<S, X> {$(
            #[inline(always)]
            pub fn $method(self, other: Self) -> Value<bool, X> {
                let mut operands = [self.node, other.node];
                // The IR compares only numbers.
                if const { !X::IS_HOST && matches!(Self::TYPE, Type::Bool) } {
                    operands = [self.to::<u8>().node, other.to::<u8>().node];
                }
                Value::of(self.number() $sign other.number(), Op::Compare(CompareOp::$op, A, B), operands)
            }
        )*}
    };
}

comparisons!(eq Eq == ne Ne != lt Lt < le Le <= gt Gt > ge Ge >=);

macro_rules! operators {
    ($($operator:ident::$method:ident as $op:ident $function:ident for $kind:ident;)*) => {$(
        impl<S: $kind, X: Arithmetic> ops::$operator for Value<S, X> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: Self) -> Self {
                let number = self.number().$function::<false>(other.number());
                Self::of(number, Op::Binary(BinaryOp::$op, A, B), [self.node, other.node])
            }
        }
    )*};
}

operators! {
    Add::add as Add add for Numeric;
    Sub::sub as Sub sub for Numeric;
    Mul::mul as Mul mul for Numeric;
    Div::div as Div div for Numeric;
    Rem::rem as Rem rem for Numeric;
    BitAnd::bitand as And and for Logical;
    BitOr::bitor as Or or for Logical;
    BitXor::bitxor as Xor xor for Logical;
}

macro_rules! shifts {
    ($($operator:ident::$method:ident)*) => {$(
        impl<S: Whole, N: Whole, X: Arithmetic> ops::$operator<Value<N, X>> for Value<S, X> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, by: Value<N, X>) -> Self {
                let by = by.to::<S>();
                let number = self.number().$method::<false>(by.number());
                Self::of(number, Op::Binary(BinaryOp::$operator, A, B), [self.node, by.node])
            }
        }
    )*};
}

shifts!(Shl::shl Shr::shr);

macro_rules! prefixes {
    ($($operator:ident::$method:ident for $kind:ident;)*) => {$(
        impl<S: $kind, X: Arithmetic> ops::$operator for Value<S, X> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self) -> Self {
                Self::of(self.number().$method::<false>(), Op::Unary(UnaryOp::$operator, A), [self.node])
            }
        }
    )*};
}

prefixes! {
    Neg::neg for Numeric;
    Not::not for Logical;
}
