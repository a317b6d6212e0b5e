//! The nodes of an expression's type tree. Each can be evaluated on the host and lowered to IR.
//!
//! Nodes do not know their result type. [`Expr`](super::Expr) does, and passes it down as `R`.

use std::marker::PhantomData;

use super::builder::Builder;
use super::function::{self, BinaryFn, CompareFn, Pow, UnaryFn};
use super::identity::Identity;
use super::primitive::Primitive;
use super::reads::{INDEX_SLOT, Reads};
use super::scope::{Binding, Scope};
use crate::compute::ir::{Id, Op, Type, UnaryOp};
use crate::compute::scalar::Register;

/// What a [`Node`](super::Node) can do. Unnameable, so it seals that trait.
pub trait Tree: Copy + Send + Sync + 'static {
    /// Roughly how much code inlining makes, counting a subexpression each time it is used.
    const COST: usize;
    /// The inputs that the tree reads, and as which types.
    const READS: Reads;
    /// The kinds of shortcut that its functions have.
    const SHORTCUTS: u8 = 0;
    /// Whether this is just the first input.
    const IS_FIRST_INPUT: bool = false;

    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R;

    /// As `eval`, for a value that is about to be rounded by a store.
    #[inline(always)]
    fn eval_to_store<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        self.eval::<R, FMA>(scope)
    }

    /// Adds the tree to a program.
    fn lower<R: Register>(&self, builder: &mut Builder) -> Id;
}

/// The node of a closure's argument: an element of input number `SLOT`, from 0.
#[derive(Clone, Copy, Debug)]
pub struct Input<T, const SLOT: usize>(pub(super) PhantomData<T>);

impl<T: Primitive, const SLOT: usize> Tree for Input<T, SLOT> {
    const COST: usize = 0;
    const READS: Reads = Reads::input(SLOT, T::DEVBUF_TYPE);
    const IS_FIRST_INPUT: bool = SLOT == 0;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        scope.input(SLOT)
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        Slot::<SLOT>.lower::<R>(builder)
    }
}

/// An input of whatever type is asked for: the index, or an operand of a single step.
#[derive(Clone, Copy)]
pub struct Slot<const SLOT: usize>;

impl<const SLOT: usize> Tree for Slot<SLOT> {
    const COST: usize = 0;
    const READS: Reads = if SLOT == INDEX_SLOT {
        Reads::INDEX
    } else {
        Reads::NONE
    };

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        scope.input(SLOT)
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let op = if SLOT == INDEX_SLOT {
            Op::Index
        } else {
            Op::Input(SLOT)
        };
        builder.push(R::TYPE, op)
    }
}

#[derive(Clone, Copy)]
pub struct Literal<V>(pub(super) V, pub(super) Identity);

impl Literal<u64> {
    /// A literal of whatever type is asked for, from its bits.
    pub(in crate::compute) fn from_raw(bits: u64) -> Self {
        Self(bits, Identity::of_constant())
    }
}

impl<V: Register> Tree for Literal<V> {
    const COST: usize = 1;
    const READS: Reads = Reads::NONE;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, _: &impl Scope) -> R {
        R::from_raw(self.0.to_raw())
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        builder.constant(V::TYPE, self.0.to_raw(), self.1)
    }
}

#[derive(Clone, Copy)]
pub struct Unary<F, A>(pub(super) F, pub(super) A);

impl<F: UnaryFn, A: Tree> Tree for Unary<F, A> {
    const COST: usize = A::COST.saturating_add(F::COST);
    const READS: Reads = A::READS;
    const SHORTCUTS: u8 = A::SHORTCUTS | F::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        F::apply::<R, FMA, _>(scope, self.1.eval::<R, FMA>(scope))
    }

    #[inline(always)]
    fn eval_to_store<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        if const { matches!(F::OP, Some(UnaryOp::RoundToF16 | UnaryOp::RoundToBF16)) } {
            self.1.eval::<R, FMA>(scope)
        } else {
            self.eval::<R, FMA>(scope)
        }
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let a = self.1.lower::<R>(builder);
        let Some(op) = F::OP else { return a };
        builder.push(R::TYPE, Op::Unary(op, a))
    }
}

#[derive(Clone, Copy)]
pub struct Binary<F, A, B>(pub(super) F, pub(super) A, pub(super) B);

impl<F: BinaryFn, A: Tree, B: Tree> Tree for Binary<F, A, B> {
    const COST: usize = A::COST.saturating_add(B::COST).saturating_add(F::COST);
    const READS: Reads = A::READS.and(B::READS);
    const SHORTCUTS: u8 = A::SHORTCUTS | B::SHORTCUTS | F::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        F::apply::<R, FMA, _>(
            scope,
            self.1.eval::<R, FMA>(scope),
            self.2.eval::<R, FMA>(scope),
        )
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let a = self.1.lower::<R>(builder);
        let b = self.2.lower::<R>(builder);
        builder.push(R::TYPE, Op::Binary(F::OP, a, b))
    }
}

/// Compares two values of type `V`.
#[derive(Clone, Copy)]
pub struct Compare<F, V, A, B>(
    pub(super) F,
    pub(super) PhantomData<V>,
    pub(super) A,
    pub(super) B,
);

impl<F: CompareFn, V: Register, A: Tree, B: Tree> Tree for Compare<F, V, A, B> {
    const COST: usize = A::COST.saturating_add(B::COST).saturating_add(1);
    const READS: Reads = A::READS.and(B::READS);
    const SHORTCUTS: u8 = A::SHORTCUTS | B::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        F::apply(self.2.eval::<V, FMA>(scope), self.3.eval::<V, FMA>(scope)).convert()
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let a = self.2.lower::<V>(builder);
        let b = self.3.lower::<V>(builder);
        builder.push(Type::Bool, Op::Compare(F::OP, a, b))
    }
}

#[derive(Clone, Copy)]
pub struct Select<C, A, B>(pub(super) C, pub(super) A, pub(super) B);

impl<C: Tree, A: Tree, B: Tree> Tree for Select<C, A, B> {
    const COST: usize = C::COST
        .saturating_add(A::COST)
        .saturating_add(B::COST)
        .saturating_add(1);
    const READS: Reads = C::READS.and(A::READS).and(B::READS);
    const SHORTCUTS: u8 = C::SHORTCUTS | A::SHORTCUTS | B::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        // Both sides first, so that this is a blend and not a branch.
        let (a, b) = (self.1.eval::<R, FMA>(scope), self.2.eval::<R, FMA>(scope));
        if self.0.eval::<bool, FMA>(scope) {
            a
        } else {
            b
        }
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let condition = self.0.lower::<bool>(builder);
        let a = self.1.lower::<R>(builder);
        let b = self.2.lower::<R>(builder);
        builder.push(R::TYPE, Op::Select(condition, a, b))
    }
}

/// `a * b + c`, rounded once.
#[derive(Clone, Copy)]
pub struct MulAdd<A, B, C>(pub(super) A, pub(super) B, pub(super) C);

impl<A: Tree, B: Tree, C: Tree> Tree for MulAdd<A, B, C> {
    const COST: usize = Select::<A, B, C>::COST;
    const READS: Reads = Select::<A, B, C>::READS;
    const SHORTCUTS: u8 = Select::<A, B, C>::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        let (a, b) = (self.0.eval::<R, FMA>(scope), self.1.eval::<R, FMA>(scope));
        a.mul_add::<FMA>(b, self.2.eval::<R, FMA>(scope))
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let (a, b) = (self.0.lower::<R>(builder), self.1.lower::<R>(builder));
        let c = self.2.lower::<R>(builder);
        builder.push(R::TYPE, Op::MulAdd(a, b, c))
    }
}

/// A float to the power of an `i32`.
#[derive(Clone, Copy)]
pub struct Powi<A, B>(pub(super) A, pub(super) B);

impl<A: Tree, B: Tree> Tree for Powi<A, B> {
    // Less than its code, so that a formula with several squares is still inlined.
    const COST: usize = A::COST.saturating_add(B::COST).saturating_add(30);
    const READS: Reads = A::READS.and(B::READS);
    const SHORTCUTS: u8 = Binary::<Pow, A, B>::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        let (a, n) = (self.0.eval::<R, FMA>(scope), self.1.eval::<i32, FMA>(scope));
        function::powi::<R, FMA, _>(scope, a, n)
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let (a, n) = (self.0.lower::<R>(builder), self.1.lower::<i32>(builder));
        builder.push(R::TYPE, Op::Powi(a, n))
    }
}

/// Computes `value`, of type `V`, once for all the [`Variable`]s in `body` that name it.
#[derive(Clone, Copy)]
pub struct Let<V, A, B> {
    pub(super) name: Identity,
    pub(super) ty: PhantomData<V>,
    pub(super) value: A,
    pub(super) body: B,
}

impl<V: Register, A: Tree, B: Tree> Tree for Let<V, A, B> {
    const COST: usize = A::COST.saturating_add(B::COST);
    const READS: Reads = A::READS.and(B::READS);
    const SHORTCUTS: u8 = A::SHORTCUTS | B::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        let value = self.value.eval::<V, FMA>(scope);
        self.body.eval::<R, FMA>(&Binding {
            name: self.name,
            value,
            outer: *scope,
        })
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let value = self.value.lower::<V>(builder);
        builder.bind(self.name, V::TYPE, value);
        let result = self.body.lower::<R>(builder);
        builder.unbind();
        result
    }
}

/// The node of the argument that [`Expr::reuse`](super::Expr::reuse) passes to its closure.
#[derive(Clone, Copy)]
pub struct Variable(pub(super) Identity);

impl Tree for Variable {
    const COST: usize = 0;
    const READS: Reads = Reads::NONE;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        scope.variable(self.0)
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        builder.variable(R::TYPE, self.0)
    }
}
