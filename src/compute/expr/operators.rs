//! Rust's operators on expressions.

use std::ops;

use half::{bf16, f16};

use super::node::{Binary, Unary};
use super::primitive::{Bits, Integer, Number};
use super::{Expr, IntoExpr, Node, function};

macro_rules! unary {
    ($($operator:ident::$method:ident for $kind:ident;)*) => {$(
        impl<T: $kind, N: Node> ops::$operator for Expr<T, N> {
            type Output = Expr<T, Unary<function::$operator, N>>;

            #[inline]
            fn $method(self) -> Self::Output {
                Expr::new(Unary(function::$operator, self.node))
            }
        }
    )*};
}

unary! {
    Neg::neg for Number;
    Not::not for Bits;
}

macro_rules! binary {
    ($($operator:ident::$method:ident as $function:ident for $kind:ident;)*) => {$(
        impl<T: $kind, N: Node, B: IntoExpr<T>> ops::$operator<B> for Expr<T, N> {
            type Output = Expr<T, Binary<function::$function, N, B::Node>>;

            #[inline]
            fn $method(self, other: B) -> Self::Output {
                Expr::new(Binary(function::$function, self.node, other.into_expr().node))
            }
        }

        scalar_on_the_left!($kind $operator $method $function);
    )*};
}

/// The orphan rule allows this only for one named type at a time.
macro_rules! scalar_on_the_left {
    (Number $($rest:ident)*) => {
        scalar_on_the_left!(Integer $($rest)*);
        scalar_on_the_left!([f16 bf16 f32 f64] $($rest)*);
    };
    ($bits_or_integer:ident $($rest:ident)*) => {
        scalar_on_the_left!([i8 i16 i32 i64 u8 u16 u32 u64] $($rest)*);
    };
    ([$($ty:ident)*] $operator:ident $method:ident $function:ident) => {$(
        #[doc(hidden)]
        impl<N: Node> ops::$operator<Expr<$ty, N>> for $ty {
            type Output = Expr<$ty, Binary<function::$function, <$ty as IntoExpr<$ty>>::Node, N>>;

            #[inline]
            fn $method(self, other: Expr<$ty, N>) -> Self::Output {
                ops::$operator::$method(self.into_expr(), other)
            }
        }
    )*};
}

binary! {
    Add::add as Add for Number;
    Sub::sub as Sub for Number;
    Mul::mul as Mul for Number;
    Div::div as Div for Number;
    Rem::rem as Rem for Number;
    BitAnd::bitand as And for Bits;
    BitOr::bitor as Or for Bits;
    BitXor::bitxor as Xor for Bits;
    Shl::shl as Shl for Integer;
    Shr::shr as Shr for Integer;
}
