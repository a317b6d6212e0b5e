//! The values of a tile, for a loop that combines them without storing them.

use std::marker::PhantomData;

use super::row::{OUTPUT, Room, Sizes, widened};
use super::values::{self, Inputs};
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::compute::{Expr, Node, Primitive};
use crate::simd::Simd;

/// Mark every method `#[inline(always)]`.
pub(crate) trait Source: Copy + Sync {
    type Value: Register;

    const SIZES: Sizes;
    /// Whether its inputs may repeat. A lone one seldom does, so no loop is compiled for that.
    const TAKES_REPEATS: bool = Self::SIZES[0] > 0 && Self::SIZES[1] > 0;

    /// Gets `len` neighbouring elements of each input ready, in `room` if they must be converted.
    ///
    /// # Safety
    /// The inputs have that many, aligned and initialised. It is at most `MAX_GROUP`.
    #[inline(always)]
    unsafe fn fetch<S: Simd>(inputs: Inputs, _len: usize, _room: &Room) -> Inputs {
        inputs
    }

    /// # Safety
    /// `fetched` is from [`fetch`](Self::fetch), its room is still there, and `index` is less than its length.
    unsafe fn value<S: Simd>(&self, fetched: &Inputs, index: usize) -> Self::Value;
}

/// The elements of the first strip, which are `V`s.
#[derive(Clone, Copy)]
pub(crate) struct FirstInput<V>(PhantomData<V>);

impl<V> FirstInput<V> {
    pub(crate) const NEW: Self = Self(PhantomData);
}

impl<V: Register> Source for FirstInput<V> {
    type Value = V;

    const SIZES: Sizes = {
        let mut sizes = [0; OUTPUT];
        sizes[0] = size_of::<V>();
        sizes
    };

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, fetched: &Inputs, index: usize) -> V {
        // SAFETY: the caller's promise.
        unsafe { V::load(fetched[0], index) }
    }
}

/// An expression for which [`SUITS`](Self::SUITS) holds.
#[derive(Clone, Copy)]
pub(crate) struct Fused<T, N>(pub(crate) Expr<T, N>);

impl<T, N: Node> Fused<T, N> {
    const HAS_HALVES: bool = N::READS.has_type(Type::F16) || N::READS.has_type(Type::BF16);
    /// Whether the expression is so cheap that storing its values would be most of its cost. Code
    /// that is generic over the floats would take too long to build if halves had the same limit.
    pub(crate) const SUITS: bool = N::COST <= if Self::HAS_HALVES { 1 } else { 6 };
    /// Whether [`FirstInput`] gives the same values.
    pub(crate) const IS_FIRST_INPUT: bool = N::IS_FIRST_INPUT && !Self::HAS_HALVES;
}

impl<T: Primitive, N: Node> Source for Fused<T, N> {
    type Value = T::DevbufRegister;

    const SIZES: Sizes = N::READS.sizes();

    #[inline(always)]
    unsafe fn fetch<S: Simd>(inputs: Inputs, len: usize, room: &Room) -> Inputs {
        // SAFETY: the caller's promise.
        unsafe { widened::<S, N>(inputs, len, room) }
    }

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, fetched: &Inputs, index: usize) -> Self::Value {
        // SAFETY: the caller's promise, and `fetch` gave every input its computed type.
        unsafe {
            if const { S::FMA } {
                values::value_at::<_, true>(&self.0.node, fetched, index)
            } else {
                values::value_at::<_, false>(&self.0.node, fetched, index)
            }
        }
    }
}
