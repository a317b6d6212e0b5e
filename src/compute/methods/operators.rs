//! Rust's operators on buffers, views and scalars. Each is one kernel, and gives a `Result`.

use std::ops;

use half::{bf16, f16};

use super::maps::Arg;
use super::operands::operands;
use crate::buffer::{
    Buffer, BufferRef, Scalar, ScalarView, ScalarViewMut, SharedBuffer, View, ViewMut,
};
use crate::compute::{Bits, Compute, Expr, Node, Number, Primitive, constant};
use crate::error::Result;
use crate::layout::broadcast_shapes;
use sealed::{Operator, Side};

/// The right side of an operator on a buffer: a plain `T`, or a buffer, view or scalar, by value or by
/// reference. This trait is sealed.
///
/// `+ - * / %` and `& | ^` broadcast as in NumPy, and give a `Result<Buffer<T, D>>`. So do `-` and `!`.
/// An owned [`Buffer`] on the left is reused if it has the result's shape. Each operator is a pass over
/// memory, where [a closure](BufferRef::zip_map) fuses many into one.
///
/// ```
/// # use devbuf::prelude::*;
/// let x = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2.0])?;
/// let table = (&x * x.view().insert_axis(1)?)?;
/// assert_eq!((1.0 - (table / 2.0)?)?.to_vec()?, [0.5, 0.0, 0.0, -1.0]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand beside `{T}` on `{D}`",
    label = "expected `{T}`, or a buffer or view of that type and device",
    note = "an operator gives a `Result`, so put `?` after an inner one: `((&a + &b)? * 2.0)?`",
    note = "convert elements with `cast`, move them with `to_device`, and call `as_view()` on an `impl AsView`"
)]
pub trait Operand<T: Primitive, D: Compute>: Side<T, D> {}

mod sealed {
    use super::*;

    pub trait Operator<T> {
        /// Completes "cannot …".
        const OPERATION: &str;

        fn apply(a: Expr<T, impl Node>, b: Expr<T, impl Node>) -> Expr<T, impl Node>;
    }

    pub trait Side<T: Primitive, D: Compute> {
        fn devbuf_map<O: Operator<T>>(&self, left: &BufferRef<T, D>) -> Result<Buffer<T, D>>;

        fn devbuf_update<O: Operator<T>>(&self, left: Buffer<T, D>) -> Result<Buffer<T, D>>;
    }
}

impl<T: Primitive, D: Compute> Operand<T, D> for T {}

impl<T: Primitive, D: Compute> Side<T, D> for T {
    fn devbuf_map<O: Operator<T>>(&self, left: &BufferRef<T, D>) -> Result<Buffer<T, D>> {
        left.map(|x| O::apply(x, constant(*self)))
    }

    fn devbuf_update<O: Operator<T>>(&self, mut left: Buffer<T, D>) -> Result<Buffer<T, D>> {
        left.map_in_place(|x| O::apply(x, constant(*self)))
            .map(|()| left)
    }
}

fn zip<O: Operator<T>, T: Primitive, D: Compute>(
    a: &BufferRef<T, D>,
    b: &BufferRef<T, D>,
) -> Result<Buffer<T, D>> {
    operands!(O::OPERATION; a => T, b => T).map(O::apply(Arg::<T, 0>::NEW, Arg::<T, 1>::NEW))
}

fn zip_over<O: Operator<T>, T: Primitive, D: Compute>(
    mut a: Buffer<T, D>,
    b: &BufferRef<T, D>,
) -> Result<Buffer<T, D>> {
    let shape = broadcast_shapes(a.shape(), b.shape());
    match shape.is_some_and(|shape| *shape == *a.shape()) && a.device().same_context(b.device()) {
        true => a.zip_map_in_place(b, O::apply).map(|()| a),
        false => zip::<O, T, D>(&a, b),
    }
}

/// Calls a macro for each type that can be an operand, and says whether it can be written over.
macro_rules! each_holder {
    ($call:ident!($($first:tt)*), $T:ty) => {
        each_holder!(@ $call($($first)*); owned Buffer<$T, D>, owned Scalar<$T, D>,
            borrowed &Buffer<$T, D>, borrowed &Scalar<$T, D>, borrowed &BufferRef<$T, D>,
            borrowed SharedBuffer<$T, D>, borrowed &SharedBuffer<$T, D>,
            borrowed View<'_, $T, D>, borrowed &View<'_, $T, D>,
            borrowed ViewMut<'_, $T, D>, borrowed &ViewMut<'_, $T, D>,
            borrowed ScalarView<'_, $T, D>, borrowed &ScalarView<'_, $T, D>,
            borrowed &ScalarViewMut<'_, $T, D>);
    };
    (@ $call:ident $first:tt; $($kind:ident $holder:ty),+) => {$(
        $call!($first $kind $holder);
    )+};
}

macro_rules! operand {
    (() $kind:ident $holder:ty) => {
        impl<T: Primitive, D: Compute> Operand<T, D> for $holder {}

        impl<T: Primitive, D: Compute> Side<T, D> for $holder {
            fn devbuf_map<O: Operator<T>>(&self, left: &BufferRef<T, D>) -> Result<Buffer<T, D>> {
                zip::<O, T, D>(left, self)
            }

            fn devbuf_update<O: Operator<T>>(&self, left: Buffer<T, D>) -> Result<Buffer<T, D>> {
                zip_over::<O, T, D>(left, self)
            }
        }
    };
}

each_holder!(operand!(), T);

/// Maps a holder, in place if it is owned.
macro_rules! mapped {
    (borrowed $x:ident, $f:expr) => {
        $x.map($f)
    };
    (owned $x:ident, $f:expr) => {{
        let mut x = Buffer::from($x);
        x.map_in_place($f).map(|()| x)
    }};
}

macro_rules! unary {
    (($trait:ident $method:ident $bound:ident) $kind:ident $holder:ty) => {
        impl<T: $bound, D: Compute> ops::$trait for $holder {
            type Output = Result<Buffer<T, D>>;

            fn $method(self) -> Self::Output {
                mapped!($kind self, ops::$trait::$method)
            }
        }
    };
}

each_holder!(unary!(Neg neg Number), T);
each_holder!(unary!(Not not Bits), T);

macro_rules! holder_on_the_left {
    (($trait:ident $method:ident $bound:ident) $kind:ident $holder:ty) => {
        impl<T: $bound, D: Compute, R: Operand<T, D>> ops::$trait<R> for $holder {
            type Output = Result<Buffer<T, D>>;

            fn $method(self, right: R) -> Self::Output {
                holder_on_the_left!($kind $trait, self, right)
            }
        }
    };
    (borrowed $operator:ident, $left:ident, $right:ident) => {
        $right.devbuf_map::<$operator>(&$left)
    };
    (owned $operator:ident, $left:ident, $right:ident) => {
        $right.devbuf_update::<$operator>($left.into())
    };
}

/// The orphan rule allows this only for one named type at a time.
macro_rules! number_on_the_left {
    (($trait:ident $method:ident $number:ty) $kind:ident $holder:ty) => {
        #[doc(hidden)]
        impl<D: Compute> ops::$trait<$holder> for $number {
            type Output = Result<Buffer<$number, D>>;

            fn $method(self, right: $holder) -> Self::Output {
                mapped!($kind right, |x| $trait::apply(constant(self), x))
            }
        }
    };
    (Number $trait:ident $method:ident) => {
        number_on_the_left!($trait $method: i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64);
    };
    // These commute, so the number can go on the right.
    (Bits $trait:ident $method:ident) => {};
    ($trait:ident $method:ident: $($number:ty)+) => {$(
        each_holder!(number_on_the_left!($trait $method $number), $number);
    )+};
}

macro_rules! binary {
    ($($trait:ident::$method:ident for $bound:ident, $operation:literal;)+) => {$(
        struct $trait;

        impl<T: $bound> Operator<T> for $trait {
            const OPERATION: &str = $operation;

            #[inline]
            fn apply(a: Expr<T, impl Node>, b: Expr<T, impl Node>) -> Expr<T, impl Node> {
                ops::$trait::$method(a, b)
            }
        }

        each_holder!(holder_on_the_left!($trait $method $bound), T);
        number_on_the_left!($bound $trait $method);
    )+};
}

binary! {
    Add::add for Number, "add buffers";
    Sub::sub for Number, "subtract buffers";
    Mul::mul for Number, "multiply buffers";
    Div::div for Number, "divide buffers";
    Rem::rem for Number, "take the remainder of buffers";
    BitAnd::bitand for Bits, "apply & to buffers";
    BitOr::bitor for Bits, "apply | to buffers";
    BitXor::bitxor for Bits, "apply ^ to buffers";
}
