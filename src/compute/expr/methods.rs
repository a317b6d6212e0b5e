//! The named operations on expressions.

// The return types spell out one level of the tree. Opaque types would hide that, but compile
// more slowly when nested.
#![allow(clippy::type_complexity)]

use std::marker::PhantomData;

use super::identity::Identity;
use super::node::{Binary, Cast, Compare, Let, Select, Unary, Variable};
use super::primitive::{Float, Number, Primitive};
use super::{Expr, IntoExpr, Node, function};
use crate::element::Bool;

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident $function:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $method(self) -> Expr<T, Unary<function::$function, N>> {
            Expr::new(Unary(function::$function, self.node))
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident($other:ident) $function:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $method<B: IntoExpr<T>>(
            self,
            $other: B,
        ) -> Expr<T, Binary<function::$function, N, B::Node>> {
            Expr::new(Binary(function::$function, self.node, $other.into_expr().node))
        }
    )*};
}

macro_rules! compare {
    ($($(#[$doc:meta])* $method:ident $function:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $method<B: IntoExpr<T>>(
            self,
            other: B,
        ) -> Expr<Bool, Compare<function::$function, T::DevbufRegister, N, B::Node>> {
            Expr::new(Compare(function::$function, PhantomData, self.node, other.into_expr().node))
        }
    )*};
}

impl<T: Primitive, N: Node> Expr<T, N> {
    /// Converts to `U` as Rust's `as` does: floats saturate at an integer's limits, and NaN gives 0.
    ///
    /// A [`Bool`] gives 0 or 1, and anything but zero gives true. A cast to `f16` or `bf16` goes
    /// through `f32`, and rounds at once.
    #[inline]
    pub fn cast<U: Primitive>(
        self,
    ) -> Expr<U, Unary<U::DevbufRounding, Cast<T::DevbufRegister, N>>> {
        Expr::new(Unary(
            U::DevbufRounding::default(),
            Cast(PhantomData, self.node),
        ))
    }

    /// Computes this value once, and lets `body` use it any number of times.
    ///
    /// An `Expr` is `Copy`, so using one twice needs no help. But each use copies its tree, and
    /// a chain of steps that each use the last one twice doubles at every step. With `reuse` it
    /// grows by one step at a time.
    ///
    /// ```
    /// use devbuf::prelude::*;
    ///
    /// /// One step of Newton's method for the square root of `a`.
    /// fn refine(root: Expr<f32, impl Node>, a: Expr<f32, impl Node>) -> Expr<f32, impl Node> {
    ///     root.reuse(|root| (root + a / root) * 0.5)
    /// }
    ///
    /// let a = Buffer::from_slice(&Cpu::new(), &[2.0f32])?;
    /// let root = a.map(|a| refine(refine(refine(refine(a, a), a), a), a))?;
    /// assert!((root.to_vec()?[0] - 2f32.sqrt()).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// Outside `body`, the value of its argument is unspecified.
    #[inline]
    pub fn reuse<U, B: Node>(
        self,
        body: impl FnOnce(Expr<T, Variable>) -> Expr<U, B>,
    ) -> Expr<U, Let<T::DevbufRegister, N, B>> {
        let name = Identity::of_variable();
        let body = body(Expr::new(Variable(name))).node;
        Expr::new(Let {
            name,
            ty: PhantomData,
            value: self.node,
            body,
        })
    }
}

impl<T: Number, N: Node> Expr<T, N> {
    unary! {
        /// The magnitude. That of a signed integer's `MIN` wraps to `MIN`.
        abs Abs;
    }

    binary! {
        /// The smaller value, or NaN if either is.
        min(other) Min;
        /// The larger value, or NaN if either is.
        max(other) Max;
    }

    /// `self.max(low).min(high)`, so NaN stays NaN.
    #[inline]
    pub fn clamp<L: IntoExpr<T>, H: IntoExpr<T>>(
        self,
        low: L,
        high: H,
    ) -> Expr<T, Binary<function::Min, Binary<function::Max, N, L::Node>, H::Node>> {
        self.max(low).min(high)
    }

    compare! {
        /// `self == other`.
        eq Eq;
        /// `self != other`, the only comparison that is true of NaN.
        ne Ne;
        /// `self < other`.
        lt Lt;
        /// `self <= other`.
        le Le;
        /// `self > other`.
        gt Gt;
        /// `self >= other`.
        ge Ge;
    }
}

impl<T: Float, N: Node> Expr<T, N> {
    unary! {
        /// The nearest integer that is not greater.
        floor Floor;
        /// The nearest integer that is not less.
        ceil Ceil;
        /// The nearest integer, and of two the even one.
        round_ties_even RoundTiesEven;
        /// The square root.
        sqrt Sqrt;
        /// e to this power.
        exp Exp;
        /// The natural logarithm.
        ln Ln;
        /// The sine, of radians.
        sin Sin;
        /// The cosine, of radians.
        cos Cos;
        /// The hyperbolic tangent.
        tanh Tanh;
        /// The error function.
        erf Erf;
    }

    binary! {
        /// This to the power `exponent`, as [`f32::powf`]. For a square, `x * x` is far cheaper.
        pow(exponent) Pow;
    }

    /// Whether this is NaN.
    #[inline]
    pub fn is_nan(self) -> Expr<Bool, Compare<function::Ne, T::DevbufRegister, N, N>> {
        self.ne(self)
    }
}

impl<N: Node> Expr<Bool, N> {
    /// `if self { then } else { otherwise }`. Both sides are computed.
    ///
    /// ```
    /// use devbuf::prelude::*;
    ///
    /// let x = Buffer::from_slice(&Cpu::new(), &[-4.0f32, 4.0])?;
    /// let leaky = x.map(|x| x.gt(0.0).select(x, x * 0.25))?;
    /// assert_eq!(leaky.to_vec()?, [-1.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn select<T: Primitive, A: IntoExpr<T>, B: IntoExpr<T>>(
        self,
        then: A,
        otherwise: B,
    ) -> Expr<T, Select<N, A::Node, B::Node>> {
        Expr::new(Select(
            self.node,
            then.into_expr().node,
            otherwise.into_expr().node,
        ))
    }
}
