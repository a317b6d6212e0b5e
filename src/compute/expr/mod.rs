//! Symbolic values: what a closure given to `map` receives and returns.

#![allow(
    missing_debug_implementations,
    reason = "nodes cannot be named; `Expr` has its own"
)]

mod builder;
pub(super) mod conversion;
mod floats;
pub(super) mod function;
mod identity;
mod methods;
mod narrow;
pub(super) mod node;
mod operators;
pub(super) mod primitive;
mod reads;
mod scope;

use std::fmt;
use std::marker::PhantomData;

pub(super) use builder::Builder;
pub(super) use identity::Identity;
pub(super) use node::Input;
use node::{Literal, Slot, Tree};
use primitive::Primitive;
pub(crate) use reads::{INDEX_SLOT, MAX_INPUTS, Reads};
pub(super) use scope::{SMALL_POWERS, Scope, USUAL_OPERANDS};

use super::ir::{Constant, Program, Type};

/// A value of type `T` that is yet to be computed, for each element of some buffers.
///
/// Operators and methods do no arithmetic: they record it in `N`, the expression's type tree. A
/// closure that builds an `Expr` therefore runs once, on the host, however many elements there are.
/// The other operand may be an `Expr` or a plain `T`.
///
/// The types in the tree are unspecified, and may change in any release. Write `impl Node` for it
/// to make a function that any expression can call:
///
/// ```
/// use devbuf::prelude::*;
///
/// fn sigmoid<T: Float>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
///     constant(T::one()) / ((-x).exp() + T::one())
/// }
///
/// let x = Buffer::from_slice(&Cpu::new(), &[0.0f32, 1000.0])?;
/// assert_eq!(x.map(sigmoid)?.to_vec()?, [0.5, 1.0]);
/// assert_eq!(x.map(|x| x * sigmoid(2.0 * x))?.to_vec()?, [0.0, 1000.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "an expression computes nothing until a closure returns it"]
pub struct Expr<T, N> {
    pub(super) node: N,
    ty: PhantomData<T>,
}

impl<T, N> Expr<T, N> {
    /// The node must give a `T`.
    #[inline(always)]
    const fn new(node: N) -> Self {
        if const { size_of::<N>() > 512 } {
            // Keeps a large tree in memory. The optimiser would track each of its constants apart,
            // which takes minutes for a deep expression.
            std::hint::black_box(&node);
        }
        Self {
            node,
            ty: PhantomData,
        }
    }
}

impl<T, const SLOT: usize> Expr<T, Input<T, SLOT>> {
    pub(in crate::compute) const NEW: Self = Self::new(Input(PhantomData));
}

impl<T: Primitive, N: Node> Expr<T, N> {
    /// The program over inputs of these types, and the values of its scalar arguments.
    pub(super) fn lower(&self, inputs: &[Type]) -> (Program, Vec<Constant>) {
        let mut builder = Builder::of_instructions();
        let result = self.node.lower::<T::DevbufRegister>(&mut builder);
        let program = Program {
            inputs: inputs.to_vec(),
            constants: builder.constants.iter().map(Constant::ty).collect(),
            instructions: builder.instructions,
            result,
            output: Type::of::<T>(),
        };
        (program, builder.constants)
    }
}

impl<T: Primitive, N> fmt::Debug for Expr<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr<{}>", std::any::type_name::<T>())
    }
}

/// The type tree of an [`Expr`]. This trait is sealed.
pub trait Node: Tree {}

impl<N: Tree> Node for N {}

/// What can stand beside an `Expr<T, _>`: another, or a plain `T`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand in an expression of type `{T}`",
    label = "expected `{T}`, or an expression of that type",
    note = "convert an expression with `.cast::<{T}>()`; in generic code, write a constant as `T::lit(0.5)`"
)]
pub trait IntoExpr<T>: sealed::Sealed {
    /// The tree of the expression.
    type Node: Node;

    /// Makes the expression.
    ///
    /// ```
    /// # use devbuf::{compute::IntoExpr, prelude::*};
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.map(|x| 10i32.into_expr() - x)?.to_vec()?, [9, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    fn into_expr(self) -> Expr<T, Self::Node>;
}

mod sealed {
    pub trait Sealed {}

    impl<T: super::Primitive> Sealed for T {}
    impl<T, N> Sealed for super::Expr<T, N> {}
}

impl<T: Primitive> IntoExpr<T> for T {
    type Node = Literal<T::DevbufRegister>;

    #[inline]
    fn into_expr(self) -> Expr<T, Self::Node> {
        Expr::new(Literal(T::devbuf_widen(self), Identity::of_constant()))
    }
}

impl<T, N: Node> IntoExpr<T> for Expr<T, N> {
    type Node = N;

    #[inline]
    fn into_expr(self) -> Self {
        self
    }
}

/// The same value for every element. It lets a generic scalar stand on the left of an operator.
///
/// Like every scalar in an expression it is passed to kernels as an argument, so a new value
/// compiles nothing.
///
/// ```
/// # use devbuf::prelude::*;
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
/// assert_eq!(x.map(|x| constant(10) - x)?.to_vec()?, [9, 8]);
/// # Ok::<(), Error>(())
/// ```
#[inline]
pub fn constant<T: Primitive>(value: T) -> Expr<T, impl Node> {
    value.into_expr()
}

/// Each element's position in row-major order, in the shape that the operands broadcast to.
///
/// ```
/// use devbuf::prelude::*;
///
/// let mut eye = Buffer::<f32, _>::zeros(&Cpu::new(), &[2, 2])?;
/// let i = element_index();
/// eye.map_in_place(|_| (i / 2).eq(i % 2).cast())?;
/// assert_eq!(eye.to_vec()?, [1.0, 0.0, 0.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[inline]
pub fn element_index() -> Expr<i64, impl Node> {
    Expr::new(Slot::<INDEX_SLOT>)
}
