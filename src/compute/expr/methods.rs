//! The named operations on expressions.

// The return types spell out one level of the tree. Opaque types would hide that, but compile
// more slowly when nested.
#![allow(clippy::type_complexity)]

use std::marker::PhantomData;

use super::conversion::Cast;
use super::identity::Identity;
use super::node::{Binary, Compare, Let, Select, Unary, Variable};
use super::primitive::{Integer, Number, Primitive};
use super::{Expr, IntoExpr, Node, function};
use crate::element::Bool;

/// A doc example that maps a method over some inputs. After `~`, the one result is approximate.
macro_rules! example {
    ($method:ident $arguments:tt: $inputs:tt => $results:tt) => {
        example!(@ $inputs, "assert_eq!(x.map(|x| x.", stringify!($method), stringify!($arguments),
            ")?.to_vec()?, ", stringify!($results), ");")
    };
    ($method:ident $arguments:tt: $inputs:tt ~ [$result:literal]) => {
        example!(@ $inputs, "let y = x.map(|x| x.", stringify!($method), stringify!($arguments),
            ")?.to_vec()?[0];\nassert!((y - ", stringify!($result), ").abs() < 1e-4);")
    };
    (@ $inputs:tt, $($check:expr),+) => {
        concat!(
            "```\n# use devbuf::prelude::*;\n",
            "let x = Buffer::from_slice(&Cpu::new(), &", stringify!($inputs), ")?;\n",
            $($check,)+
            "\n# Ok::<(), Error>(())\n```"
        )
    };
}

macro_rules! unary {
    ($(
        $(#[$doc:meta])*
        $method:ident $function:ident, $inputs:tt $gives:tt $results:tt;
    )*) => {$(
        $(#[$doc])*
        ///
        #[doc = example!($method(): $inputs $gives $results)]
        #[inline]
        pub fn $method(self) -> Expr<T, Unary<function::$function, N>> {
            Expr::new(Unary(function::$function, self.node))
        }
    )*};
}

macro_rules! binary {
    ($(
        $(#[$doc:meta])*
        $method:ident($other:ident) $function:ident, $arguments:tt of $inputs:tt $gives:tt $results:tt;
    )*) => {$(
        $(#[$doc])*
        ///
        #[doc = example!($method $arguments: $inputs $gives $results)]
        #[inline]
        pub fn $method<B: IntoExpr<T>>(
            self,
            $other: B,
        ) -> Expr<T, Binary<function::$function, N, B::Node>> {
            Expr::new(Binary(function::$function, self.node, $other.into_expr().node))
        }
    )*};
}

pub(super) use {binary, example, unary};

macro_rules! compare {
    ($($(#[$doc:meta])* $method:ident $function:ident, $results:tt;)*) => {$(
        $(#[$doc])*
        ///
        #[doc = example!($method(2): [1, 2, 3] => $results)]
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
    /// A [`Bool`] gives 0 or 1, and anything but zero gives true. A cast to `f16` or `bf16` rounds
    /// there and then, straight to the nearest.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[-1.0f32, 2.9, 300.0])?;
    /// assert_eq!(x.map(|x| x.cast::<u8>())?.to_vec()?, [0, 2, 255]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "astype", alias = "to")]
    #[inline]
    pub fn cast<U: Primitive>(
        self,
    ) -> Expr<U, Unary<U::DevbufRounding, Cast<T::DevbufRegister, N, U::DevbufRounding>>> {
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
        #[doc(alias = "absolute", alias = "fabs")]
        abs Abs, [-2, 3] => [2, 3];
        /// -1, 0 or 1 for an integer. For a float, 1 with its sign, even that of a zero, or NaN.
        #[doc(alias = "sign")]
        signum Signum, [-2, 0, 3] => [-1, 0, 1];
    }

    binary! {
        /// The smaller value, or NaN if either is.
        #[doc(alias = "minimum")]
        min(other) Min, (2) of [1, 3] => [1, 2];
        /// The larger value, or NaN if either is.
        #[doc(alias = "maximum")]
        max(other) Max, (2) of [1, 3] => [2, 3];
    }

    /// `self.max(low).min(high)`, so NaN stays NaN.
    ///
    #[doc = example!(clamp(0, 5): [-1, 3, 9] => [0, 3, 5])]
    #[doc(alias = "clip")]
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
        #[doc(alias = "equal")]
        eq Eq, [false, true, false];
        /// `self != other`, the only comparison that is true of NaN.
        #[doc(alias = "not_equal")]
        ne Ne, [true, false, true];
        /// `self < other`.
        #[doc(alias = "less")]
        lt Lt, [true, false, false];
        /// `self <= other`.
        #[doc(alias = "less_equal")]
        le Le, [true, true, false];
        /// `self > other`.
        #[doc(alias = "greater")]
        gt Gt, [false, false, true];
        /// `self >= other`.
        #[doc(alias = "greater_equal")]
        ge Ge, [false, true, true];
    }
}

impl<T: Integer, N: Node> Expr<T, N> {
    /// How many bits are set.
    ///
    #[doc = example!(count_ones(): [0b1011u8] => [3])]
    #[doc(alias = "bitwise_count", alias = "popcount")]
    #[inline]
    pub fn count_ones(self) -> Expr<u32, Cast<T::DevbufRegister, Unary<function::CountOnes, N>>> {
        Expr::new(Cast(PhantomData, Unary(function::CountOnes, self.node)))
    }

    /// How many bits are clear above the highest set one. For 0, that is all of them.
    ///
    #[doc = example!(leading_zeros(): [0u8, 1] => [8, 7])]
    #[inline]
    pub fn leading_zeros(
        self,
    ) -> Expr<u32, Cast<T::DevbufRegister, Unary<function::LeadingZeros, N>>> {
        Expr::new(Cast(PhantomData, Unary(function::LeadingZeros, self.node)))
    }

    /// Shifts to the left by `n` modulo the width, and puts the bits that leave back on the right.
    ///
    #[doc = example!(rotate_left(4): [0x12u8] => [0x21])]
    #[inline]
    pub fn rotate_left<B: IntoExpr<u32>>(
        self,
        n: B,
    ) -> Expr<T, Binary<function::RotateLeft, N, Cast<u32, B::Node>>> {
        let n = Cast(PhantomData, n.into_expr().node);
        Expr::new(Binary(function::RotateLeft, self.node, n))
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
    #[doc(alias = "where")]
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
