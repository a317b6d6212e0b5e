//! The operations on expressions of floats.

// As in `methods`, the return types spell out one level of the tree.
#![allow(clippy::type_complexity)]

use std::marker::PhantomData;

use super::conversion::{FromBits, ToBits};
use super::methods::{binary, example, unary};
use super::node::{Binary, Compare, Literal, MulAdd, Powi, Unary};
use super::primitive::{Float, Integer};
use super::{Expr, IntoExpr, Node, function};
use crate::element::Bool;

/// Compares the magnitude of a value of type `V` with a constant.
type Magnitude<F, V, N> = Compare<F, V, Unary<function::Abs, N>, Literal<V>>;

impl<T: Float, N: Node> Expr<T, N> {
    unary! {
        /// The nearest integer that is not greater.
        floor Floor, [-1.5f32, 1.5] => [-2.0, 1.0];
        /// The nearest integer that is not less.
        ceil Ceil, [-1.5f32, 1.5] => [-1.0, 2.0];
        /// The nearest integer that is not further from zero.
        #[doc(alias = "fix")]
        trunc Trunc, [-1.5f32, 1.5] => [-1.0, 1.0];
        /// The nearest integer, and of two the one further from zero.
        round Round, [1.5f32, 2.5] => [2.0, 3.0];
        /// The nearest integer, and of two the even one.
        #[doc(alias = "rint", alias = "around")]
        round_ties_even RoundTiesEven, [1.5f32, 2.5] => [2.0, 2.0];
        /// The square root.
        sqrt Sqrt, [4.0f32, 9.0] => [2.0, 3.0];
        /// e to this power.
        exp Exp, [1.0f32] ~ [2.7183];
        /// 2 to this power.
        exp2 Exp2, [3.0f32] => [8.0];
        /// e to this power, less 1, which is accurate near 0.
        #[doc(alias = "expm1")]
        exp_m1 ExpM1, [1.0f32] ~ [1.7183];
        /// The natural logarithm.
        #[doc(alias = "log")]
        ln Ln, [2.0f32] ~ [0.6931];
        /// The logarithm to base 2.
        log2 Log2, [8.0f32] => [3.0];
        /// The logarithm to base 10.
        log10 Log10, [2.0f32] ~ [0.3010];
        /// The natural logarithm of 1 more than this, which is accurate near 0.
        #[doc(alias = "log1p")]
        ln_1p Ln1p, [1.0f32] ~ [0.6931];
        /// The sine, of radians.
        sin Sin, [0.5f32] ~ [0.4794];
        /// The cosine, of radians.
        cos Cos, [0.5f32] ~ [0.8776];
        /// The tangent, of radians.
        tan Tan, [0.5f32] ~ [0.5463];
        /// The arcsine, from -π/2 to π/2.
        #[doc(alias = "arcsin")]
        asin Asin, [0.5f32] ~ [0.5236];
        /// The arccosine, from 0 to π.
        #[doc(alias = "arccos")]
        acos Acos, [0.5f32] ~ [1.0472];
        /// The arctangent, from -π/2 to π/2.
        #[doc(alias = "arctan")]
        atan Atan, [0.5f32] ~ [0.4636];
        /// The hyperbolic sine.
        sinh Sinh, [0.5f32] ~ [0.5211];
        /// The hyperbolic cosine.
        cosh Cosh, [0.5f32] ~ [1.1276];
        /// The hyperbolic tangent.
        tanh Tanh, [0.5f32] ~ [0.4621];
        /// The error function.
        erf Erf, [0.5f32] ~ [0.5205];
    }

    binary! {
        /// This to the power `exponent`, as [`f32::powf`]. For a square, `x * x` is far cheaper.
        #[doc(alias = "power", alias = "powf")]
        pow(exponent) Pow, (0.5) of [2.0f32] ~ [1.4142];
        /// The angle of the point `(x, self)`, from -π to π.
        #[doc(alias = "arctan2")]
        atan2(x) Atan2, (-1.0) of [1.0f32] ~ [2.3562];
        /// √(self² + other²), with no overflow or underflow on the way.
        hypot(other) Hypot, (4.0) of [3.0f32] => [5.0];
        /// This magnitude with the sign of `sign`.
        copysign(sign) Copysign, (-1.0) of [2.0f32, -3.0] => [-2.0, -3.0];
    }

    /// This to the power `n`. On the CPU, small powers are far cheaper than by [`pow`](Self::pow).
    ///
    #[doc = example!(powi(3): [2.0f32, -1.0] => [8.0, -1.0])]
    #[inline]
    pub fn powi<B: IntoExpr<i32>>(self, n: B) -> Expr<T, Powi<N, B::Node>> {
        Expr::new(Powi(self.node, n.into_expr().node))
    }

    /// `1 / self`.
    ///
    #[doc = example!(recip(): [4.0f32] => [0.25])]
    #[doc(alias = "reciprocal")]
    #[inline]
    pub fn recip(self) -> Expr<T, Binary<function::Div, Literal<T::DevbufRegister>, N>> {
        T::one().into_expr() / self
    }

    /// `self * a + b`, rounded once. That is slow on a processor with no instruction for it.
    ///
    #[doc = example!(mul_add(3.0, 1.0): [2.0f32] => [7.0])]
    #[doc(alias = "fma", alias = "addcmul")]
    #[inline]
    pub fn mul_add<A: IntoExpr<T>, B: IntoExpr<T>>(
        self,
        a: A,
        b: B,
    ) -> Expr<T, MulAdd<N, A::Node, B::Node>> {
        Expr::new(MulAdd(self.node, a.into_expr().node, b.into_expr().node))
    }

    /// Whether this is NaN.
    ///
    #[doc = example!(is_nan(): [1.0, f32::NAN] => [false, true])]
    #[doc(alias = "isnan")]
    #[inline]
    pub fn is_nan(self) -> Expr<Bool, Compare<function::Ne, T::DevbufRegister, N, N>> {
        self.ne(self)
    }

    /// Whether this is neither infinite nor NaN.
    ///
    #[doc = example!(is_finite(): [1.0, f32::NAN, f32::INFINITY] => [true, false, false])]
    #[doc(alias = "isfinite")]
    #[inline]
    pub fn is_finite(self) -> Expr<Bool, Magnitude<function::Lt, T::DevbufRegister, N>> {
        self.abs().lt(T::infinity())
    }

    /// Whether this is either infinity.
    ///
    #[doc = example!(is_infinite(): [f32::NAN, f32::INFINITY] => [false, true])]
    #[doc(alias = "isinf")]
    #[inline]
    pub fn is_infinite(self) -> Expr<Bool, Magnitude<function::Eq, T::DevbufRegister, N>> {
        self.abs().eq(T::infinity())
    }

    /// The bits that storing this would write, as a [`BitsOf<T>`](crate::compute::BitsOf). The sign
    /// and payload of a NaN are unspecified.
    ///
    #[doc = example!(to_bits(): [1.0f32] => [0x3f80_0000])]
    #[inline]
    pub fn to_bits(self) -> Expr<T::DevbufBits, ToBits<T, N>> {
        Expr::new(ToBits(PhantomData, self.node))
    }
}

impl<T: Integer, N: Node> Expr<T, N> {
    /// The float that has these bits. `T` is the unsigned integer of its width.
    ///
    /// ```
    /// use devbuf::prelude::*;
    ///
    /// let x = Buffer::from_slice(&Cpu::new(), &[1.0f32])?;
    /// let next = x.map(|x| (x.to_bits() + 1).from_bits::<f32>())?;
    /// assert_eq!(next.to_vec()?, [1.0 + f32::EPSILON]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    #[allow(clippy::wrong_self_convention, reason = "named as in std")]
    pub fn from_bits<F: Float<DevbufBits = T>>(self) -> Expr<F, FromBits<F, N>> {
        Expr::new(FromBits(PhantomData, self.node))
    }
}
