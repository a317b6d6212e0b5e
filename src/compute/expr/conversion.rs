//! The nodes that change a value's type.

use std::marker::PhantomData;

use super::builder::Builder;
use super::function::{Keep, UnaryFn};
use super::narrow;
use super::node::Tree;
use super::primitive::{Float, Stored};
use super::reads::Reads;
use super::scope::Scope;
use crate::compute::ir::{Id, Op};
use crate::compute::scalar::Register;

/// Converts a value of type `V`, for the rounding `F` to follow.
#[derive(Clone, Copy)]
pub struct Cast<V, A, F = Keep>(pub(super) PhantomData<(V, F)>, pub(super) A);

impl<V: Register, A, F: UnaryFn> Cast<V, A, F> {
    const NEEDS_CARE: bool = narrow::would_round_twice(V::TYPE, F::OP);
}

impl<V: Register, A: Tree, F: UnaryFn> Tree for Cast<V, A, F> {
    const COST: usize = A::COST.saturating_add(if Self::NEEDS_CARE { 10 } else { 1 });
    const READS: Reads = A::READS;
    const SHORTCUTS: u8 = A::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        let a = self.1.eval::<V, FMA>(scope);
        if Self::NEEDS_CARE {
            R::from_f32(a.to_odd_f32())
        } else {
            a.convert()
        }
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let mut a = self.1.lower::<V>(builder);
        if Self::NEEDS_CARE {
            a = narrow::prepare(builder, a, V::TYPE, F::OP);
        }
        if V::TYPE == R::TYPE {
            return a;
        }
        builder.push(R::TYPE, Op::Cast(a))
    }
}

/// The bits of a `T` in memory.
#[derive(Clone, Copy)]
pub struct ToBits<T, A>(pub(super) PhantomData<T>, pub(super) A);

impl<T: Float, A: Tree> Tree for ToBits<T, A> {
    const COST: usize = A::COST.saturating_add(T::DevbufRounding::COST);
    const READS: Reads = A::READS;
    const SHORTCUTS: u8 = A::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        R::from_raw(T::devbuf_to_bits(self.1.eval::<_, FMA>(scope)))
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let a = self.1.lower::<T::DevbufRegister>(builder);
        builder.push(R::TYPE, Op::ToBits(T::DEVBUF_TYPE, a))
    }
}

/// The `T` with these bits in memory.
#[derive(Clone, Copy)]
pub struct FromBits<T, A>(pub(super) PhantomData<T>, pub(super) A);

type BitsRegister<T> = <<T as Float>::DevbufBits as Stored>::DevbufRegister;

impl<T: Float, A: Tree> Tree for FromBits<T, A> {
    const COST: usize = ToBits::<T, A>::COST;
    const READS: Reads = A::READS;
    const SHORTCUTS: u8 = A::SHORTCUTS;

    #[inline(always)]
    fn eval<R: Register, const FMA: bool>(&self, scope: &impl Scope) -> R {
        T::devbuf_from_bits(self.1.eval::<BitsRegister<T>, FMA>(scope).to_raw()).convert()
    }

    fn lower<R: Register>(&self, builder: &mut Builder) -> Id {
        let a = self.1.lower::<BitsRegister<T>>(builder);
        builder.push(R::TYPE, Op::FromBits(T::DEVBUF_TYPE, a))
    }
}
