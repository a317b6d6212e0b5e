//! The values of a tile, for a loop that combines them without storing them.

use std::marker::PhantomData;

use super::groups::{self, OPERANDS};
use super::values::{self, Inputs};
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::compute::{Expr, Node, Primitive};
use crate::layout::strip::Tile;
use crate::simd::Simd;

/// Mark every method `#[inline(always)]`.
pub(crate) trait Source: Copy + Sync {
    type Value: Register;

    /// Where the inputs have the group at `row` and `column`.
    fn locate(tile: &Tile<OPERANDS>, row: usize, column: usize) -> Inputs;

    /// # Safety
    /// `group` was located in a tile whose strips have the source's inputs, aligned and initialised.
    /// An element is there `index` after the group's first: in its row, in a row that follows without a
    /// gap, or among the copies of one that repeats.
    unsafe fn value<S: Simd>(&self, group: &Inputs, index: usize) -> Self::Value;
}

/// The elements of the first strip, which are `V`s.
#[derive(Clone, Copy)]
pub(crate) struct FirstInput<V>(PhantomData<V>);

impl<V> FirstInput<V> {
    pub(crate) const NEW: Self = Self(PhantomData);
}

impl<V: Register> Source for FirstInput<V> {
    type Value = V;

    #[inline(always)]
    fn locate(tile: &Tile<OPERANDS>, row: usize, column: usize) -> Inputs {
        let mut inputs: Inputs = [std::ptr::null(); _];
        inputs[0] = tile.strips[0].at(row, column, size_of::<V>());
        inputs
    }

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, group: &Inputs, index: usize) -> V {
        // SAFETY: the caller's promise.
        unsafe { V::load(group[0], index) }
    }
}

/// An expression for which [`SUITS`](Self::SUITS) holds.
#[derive(Clone, Copy)]
pub(crate) struct Fused<T, N>(pub(crate) Expr<T, N>);

impl<T, N: Node> Fused<T, N> {
    /// Whether the expression is so cheap that storing its values would be most of its cost.
    pub(crate) const SUITS: bool =
        N::COST <= 6 && !N::READS.has_type(Type::F16) && !N::READS.has_type(Type::BF16);
    /// Whether [`FirstInput`] gives the same values.
    pub(crate) const IS_FIRST_INPUT: bool = Self::SUITS && N::IS_FIRST_INPUT;
}

impl<T: Primitive, N: Node> Source for Fused<T, N> {
    type Value = T::DevbufRegister;

    #[inline(always)]
    fn locate(tile: &Tile<OPERANDS>, row: usize, column: usize) -> Inputs {
        groups::inputs_at::<N>(tile, row, column)
    }

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, group: &Inputs, index: usize) -> Self::Value {
        // SAFETY: the caller's promise, and every input is stored in its computed type.
        unsafe {
            if const { S::FMA } {
                values::value_at::<_, true>(&self.0.node, group, index)
            } else {
                values::value_at::<_, false>(&self.0.node, group, index)
            }
        }
    }
}
