//! The named operations on values, and the constants of their types.

use std::f64::consts;

use super::scalar::{Numeric, Whole};
use super::value::{A, Arithmetic, B, C, Node, Value};
use crate::compute::host::Register;
use crate::compute::ir::{BinaryOp, Op, Type, UnaryOp};
use crate::compute::{BitsOf, Computed, Float};

/// Calls a function of [`Register`] in the form that suits the host.
macro_rules! call {
    ($function:ident($($operand:expr),+)) => {
        if const { X::FMA } {
            Register::$function::<true>($($operand.number()),+)
        } else {
            Register::$function::<false>($($operand.number()),+)
        }
    };
}

/// Defines methods as the [`Register`]'s functions on the host, and as operations of the IR elsewhere.
macro_rules! functions {
    ($($method:ident($($other:ident: $ty:ty),* $(; $target:ty)?) = $function:ident, $op:expr;)*) => {$(
        #[cfg_attr(not(debug_assertions), inline(always))]
        pub fn $method(self $(, $other: $ty)* $(, _: $target)?) -> Self {
            if const { X::IS_HOST } {
                Self::beside(self.node, call!($function(self $(, $other)*)))
            } else {
                Self::from_node(Node::apply(Self::TYPE, $op, &[self.node $(, $other.node)*]))
            }
        }
    )*};
}

/// Likewise, for functions that have a shortcut.
macro_rules! shortcuts {
    ($($method:ident($($other:ident)?) = $function:ident or $shortcut:ident, $op:expr;)*) => {$(
        #[cfg_attr(not(debug_assertions), inline(always))]
        pub fn $method(self $(, $other: Self)?, target: &X) -> Self {
            if const { !X::IS_HOST } {
                Self::from_node(Node::apply(Self::TYPE, $op, &[self.node $(, $other.node)?]))
            } else if target.takes_shortcuts() {
                Self::beside(self.node, target.accept(call!($shortcut(self $(, $other)?))))
            } else {
                Self::beside(self.node, call!($function(self $(, $other)?)))
            }
        }
    )*};
}

macro_rules! unary {
    ($arguments:tt: $($method:ident $op:ident),*) => {
        functions!($($method $arguments = $method, Op::Unary(UnaryOp::$op, A);)*);
    };
}

macro_rules! constants {
    ($($name:ident = $number:expr;)*) => {$(
        #[inline(always)]
        #[allow(non_snake_case, reason = "named as in num-traits")]
        pub fn $name(target: &X) -> Self {
            Self::beside(target.node(), Register::from_f64($number))
        }
    )*};
}

impl<S: Numeric, X: Arithmetic> Value<S, X> {
    unary!((): abs Abs, signum Signum);

    functions! {
        min(other: Self) = min, Op::Binary(BinaryOp::Min, A, B);
        max(other: Self) = max, Op::Binary(BinaryOp::Max, A, B);
    }

    // An integer saturates.
    constants! {
        zero = 0.0;
        one = 1.0;
        min_value = Self::by_width(f32::MIN, f64::MIN);
        max_value = Self::by_width(f32::MAX, f64::MAX);
    }

    const fn by_width(single: f32, double: f64) -> f64 {
        if matches!(Self::TYPE, Type::F32) {
            single as f64
        } else {
            double
        }
    }

    #[inline(always)]
    pub fn lit(_: &X, value: Value<f64, X>) -> Self {
        value.to()
    }

    #[inline(always)]
    pub fn clamp(self, low: Self, high: Self) -> Self {
        self.max(low).min(high)
    }
}

impl<S: Whole, X: Arithmetic> Value<S, X> {
    functions! {
        ones() = count_ones, Op::Unary(UnaryOp::CountOnes, A);
        zeros_above() = leading_zeros, Op::Unary(UnaryOp::LeadingZeros, A);
        rotated(by: Self) = rotate_left, Op::Binary(BinaryOp::RotateLeft, A, B);
    }

    #[inline(always)]
    pub fn count_ones(self) -> Value<u32, X> {
        self.ones().to()
    }

    #[inline(always)]
    pub fn leading_zeros(self) -> Value<u32, X> {
        self.zeros_above().to()
    }

    #[inline(always)]
    pub fn trailing_zeros(self) -> Value<u32, X> {
        (!self & (self - self.alike(1.0))).count_ones()
    }

    #[inline(always)]
    pub fn rotate_left(self, by: Value<u32, X>) -> Self {
        self.rotated(by.to())
    }

    #[inline(always)]
    pub fn rotate_right(self, by: Value<u32, X>) -> Self {
        self.rotate_left(-by)
    }

    #[inline(always)]
    pub fn wrapping_add(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    pub fn wrapping_sub(self, other: Self) -> Self {
        self - other
    }

    #[inline(always)]
    pub fn wrapping_mul(self, other: Self) -> Self {
        self * other
    }

    #[inline(always)]
    pub fn wrapping_neg(self) -> Self {
        -self
    }
}

impl<S: Float, X: Arithmetic> Value<S, X> {
    unary!((): floor Floor, ceil Ceil, trunc Trunc, round Round, round_ties_even RoundTiesEven, sqrt Sqrt);
    // The macro passes the target to every costly function.
    unary!((; &X):
        exp Exp, exp2 Exp2, exp_m1 ExpM1, ln_1p Ln1p, asin Asin, acos Acos, atan Atan,
        sinh Sinh, cosh Cosh, tanh Tanh, erf Erf
    );

    functions! {
        copysign(sign: Self) = copysign, Op::Binary(BinaryOp::Copysign, A, B);
        mul_add(a: Self, b: Self) = mul_add, Op::MulAdd(A, B, C);
        atan2(other: Self; &X) = atan2, Op::Binary(BinaryOp::Atan2, A, B);
        hypot(other: Self; &X) = hypot, Op::Binary(BinaryOp::Hypot, A, B);
        powi(n: Value<i32, X>; &X) = powi, Op::Powi(A, B);
    }

    shortcuts! {
        ln() = ln or ln_shortcut, Op::Unary(UnaryOp::Ln, A);
        log2() = log2 or log2_shortcut, Op::Unary(UnaryOp::Log2, A);
        log10() = log10 or log10_shortcut, Op::Unary(UnaryOp::Log10, A);
        sin() = sin or sin_shortcut, Op::Unary(UnaryOp::Sin, A);
        cos() = cos or cos_shortcut, Op::Unary(UnaryOp::Cos, A);
        tan() = tan or tan_shortcut, Op::Unary(UnaryOp::Tan, A);
        pow(exponent) = pow or pow_shortcut, Op::Binary(BinaryOp::Pow, A, B);
        powf(exponent) = pow or pow_shortcut, Op::Binary(BinaryOp::Pow, A, B);
    }

    constants! {
        infinity = f64::INFINITY;
        neg_infinity = f64::NEG_INFINITY;
        nan = f64::NAN;
        epsilon = Self::by_width(f32::EPSILON, f64::EPSILON);
        min_positive_value = Self::by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE);
        PI = consts::PI;
        TAU = consts::TAU;
        E = consts::E;
        SQRT_2 = consts::SQRT_2;
        LN_2 = consts::LN_2;
        LN_10 = consts::LN_10;
        LOG2_E = consts::LOG2_E;
        FRAC_1_SQRT_2 = consts::FRAC_1_SQRT_2;
        FRAC_1_PI = consts::FRAC_1_PI;
        FRAC_PI_2 = consts::FRAC_PI_2;
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.alike(1.0) / self
    }

    #[inline(always)]
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    #[inline(always)]
    pub fn sin_cos(self, target: &X) -> (Self, Self) {
        (self.sin(target), self.cos(target))
    }

    #[inline(always)]
    pub fn is_nan(self) -> Value<bool, X> {
        self.ne(self)
    }

    #[inline(always)]
    pub fn is_finite(self) -> Value<bool, X> {
        self.abs().lt(self.alike(f64::INFINITY))
    }

    #[inline(always)]
    pub fn is_infinite(self) -> Value<bool, X> {
        self.abs().eq(self.alike(f64::INFINITY))
    }

    #[inline(always)]
    pub fn to_bits(self) -> Value<BitsOf<Computed<S>>, X> {
        Value::of(
            Register::from_raw(self.number().to_raw()),
            Op::ToBits(Self::TYPE, A),
            [self.node],
        )
    }

    #[inline(always)]
    pub fn from_bits(_: &X, bits: Value<BitsOf<Computed<S>>, X>) -> Self {
        Self::of(
            Register::from_raw(bits.number().to_raw()),
            Op::FromBits(Self::TYPE, A),
            [bits.node],
        )
    }
}
