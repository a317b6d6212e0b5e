//! The operations on expressions of floats.

// As in `methods`, the return types spell out one level of the tree.
#![allow(clippy::type_complexity)]

use std::marker::PhantomData;

use super::conversion::{FromBits, ToBits};
use super::methods::{binary, unary};
use super::node::{Binary, Compare, Literal, MulAdd, Powi, Unary};
use super::primitive::{Float, Integer};
use super::{Expr, IntoExpr, Node, function};
use crate::element::Bool;

/// Compares the magnitude of a value of type `V` with a constant.
type Magnitude<F, V, N> = Compare<F, V, Unary<function::Abs, N>, Literal<V>>;

impl<T: Float, N: Node> Expr<T, N> {
    unary! {
        /// The nearest integer that is not greater.
        floor Floor;
        /// The nearest integer that is not less.
        ceil Ceil;
        /// The nearest integer that is not further from zero.
        trunc Trunc;
        /// The nearest integer, and of two the one further from zero.
        round Round;
        /// The nearest integer, and of two the even one.
        round_ties_even RoundTiesEven;
        /// The square root.
        sqrt Sqrt;
        /// e to this power.
        exp Exp;
        /// 2 to this power.
        exp2 Exp2;
        /// e to this power, less 1, which is accurate near 0.
        exp_m1 ExpM1;
        /// The natural logarithm.
        ln Ln;
        /// The logarithm to base 2.
        log2 Log2;
        /// The logarithm to base 10.
        log10 Log10;
        /// The natural logarithm of 1 more than this, which is accurate near 0.
        ln_1p Ln1p;
        /// The sine, of radians.
        sin Sin;
        /// The cosine, of radians.
        cos Cos;
        /// The tangent, of radians.
        tan Tan;
        /// The arcsine, from -π/2 to π/2.
        asin Asin;
        /// The arccosine, from 0 to π.
        acos Acos;
        /// The arctangent, from -π/2 to π/2.
        atan Atan;
        /// The hyperbolic sine.
        sinh Sinh;
        /// The hyperbolic cosine.
        cosh Cosh;
        /// The hyperbolic tangent.
        tanh Tanh;
        /// The error function.
        erf Erf;
    }

    binary! {
        /// This to the power `exponent`, as [`f32::powf`]. For a square, `x * x` is far cheaper.
        pow(exponent) Pow;
        /// The angle of the point `(x, self)`, from -π to π.
        atan2(x) Atan2;
        /// √(self² + other²), with no overflow or underflow on the way.
        hypot(other) Hypot;
        /// This magnitude with the sign of `sign`.
        copysign(sign) Copysign;
    }

    /// This to the power `n`. On the CPU, small powers are far cheaper than by [`pow`](Self::pow).
    #[inline]
    pub fn powi<B: IntoExpr<i32>>(self, n: B) -> Expr<T, Powi<N, B::Node>> {
        Expr::new(Powi(self.node, n.into_expr().node))
    }

    /// `1 / self`.
    #[inline]
    pub fn recip(self) -> Expr<T, Binary<function::Div, Literal<T::DevbufRegister>, N>> {
        T::one().into_expr() / self
    }

    /// `self * a + b`, rounded once. That is slow on a processor with no instruction for it.
    #[inline]
    pub fn mul_add<A: IntoExpr<T>, B: IntoExpr<T>>(
        self,
        a: A,
        b: B,
    ) -> Expr<T, MulAdd<N, A::Node, B::Node>> {
        Expr::new(MulAdd(self.node, a.into_expr().node, b.into_expr().node))
    }

    /// Whether this is NaN.
    #[inline]
    pub fn is_nan(self) -> Expr<Bool, Compare<function::Ne, T::DevbufRegister, N, N>> {
        self.ne(self)
    }

    /// Whether this is neither infinite nor NaN.
    #[inline]
    pub fn is_finite(self) -> Expr<Bool, Magnitude<function::Lt, T::DevbufRegister, N>> {
        self.abs().lt(T::infinity())
    }

    /// Whether this is either infinity.
    #[inline]
    pub fn is_infinite(self) -> Expr<Bool, Magnitude<function::Eq, T::DevbufRegister, N>> {
        self.abs().eq(T::infinity())
    }

    /// The bits that storing this would write, as a [`BitsOf<T>`](crate::compute::BitsOf). The sign
    /// and payload of a NaN are unspecified.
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
