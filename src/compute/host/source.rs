//! The values of a tile, for a loop that combines them without storing them.

use std::marker::PhantomData;

use super::row::{Group, OUTPUT, Sizes};
use super::values::{self, Inputs};
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::compute::{Expr, Node, Primitive};
use crate::simd::Simd;
use crate::simd::halves::{Format, widen};

/// Mark every method `#[inline(always)]`.
pub(crate) trait Source: Copy + Sync {
    type Value: Register;
    /// What some neighbouring values are made from.
    type Fetched;

    const SIZES: Sizes;
    /// Whether its inputs may repeat. A lone one seldom does, so no loop is compiled for that.
    const TAKES_REPEATS: bool = Self::SIZES[0] > 0 && Self::SIZES[1] > 0;

    /// # Safety
    /// Each of the source's inputs has `len` elements here, aligned and initialised, and they stay
    /// while the result is used. `len` is at most `MAX_GROUP`.
    unsafe fn fetch<S: Simd>(inputs: Inputs, len: usize) -> Self::Fetched;

    /// # Safety
    /// `index` is less than the length that was fetched.
    unsafe fn value<S: Simd>(&self, fetched: &Self::Fetched, index: usize) -> Self::Value;
}

const fn only_first(size: usize) -> Sizes {
    let mut sizes = [0; OUTPUT];
    sizes[0] = size;
    sizes
}

/// The elements of the first strip, which are `V`s.
#[derive(Clone, Copy)]
pub(crate) struct FirstInput<V>(PhantomData<V>);

impl<V> FirstInput<V> {
    pub(crate) const NEW: Self = Self(PhantomData);
}

impl<V: Register> Source for FirstInput<V> {
    type Value = V;
    type Fetched = *const u8;

    const SIZES: Sizes = only_first(size_of::<V>());

    #[inline(always)]
    unsafe fn fetch<S: Simd>(inputs: Inputs, _: usize) -> *const u8 {
        inputs[0]
    }

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, &first: &*const u8, index: usize) -> V {
        // SAFETY: the promise that `fetch` was given.
        unsafe { V::load(first, index) }
    }
}

/// The elements of the first strip, which are `bf16`s or `f16`s.
#[derive(Clone, Copy)]
pub(crate) struct FirstHalves<const ARE_BF16: bool>;

impl<const ARE_BF16: bool> Source for FirstHalves<ARE_BF16> {
    type Value = f32;
    type Fetched = Group<f32>;

    const SIZES: Sizes = only_first(size_of::<u16>());

    #[inline(always)]
    unsafe fn fetch<S: Simd>(inputs: Inputs, len: usize) -> Group<f32> {
        let format = if ARE_BF16 { Format::BF16 } else { Format::F16 };
        let mut singles = Group::UNINIT;
        // SAFETY: the caller's promise.
        unsafe { widen::<S>(format, inputs[0].cast(), singles.0.as_mut_ptr().cast(), len) };
        singles
    }

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, singles: &Group<f32>, index: usize) -> f32 {
        // SAFETY: `fetch` wrote it.
        unsafe { f32::load(singles.0.as_ptr().cast(), index) }
    }
}

/// An expression for which [`SUITS`](Self::SUITS) holds.
#[derive(Clone, Copy)]
pub(crate) struct Fused<T, N>(pub(crate) Expr<T, N>);

impl<T, N: Node> Fused<T, N> {
    /// Whether the expression is so cheap that storing its values would be most of its cost.
    pub(crate) const SUITS: bool =
        N::COST <= 6 && !N::READS.has_type(Type::F16) && !N::READS.has_type(Type::BF16);

    /// Whether the expression is just its first input, and that is a `ty`.
    pub(crate) const fn is_first_input(ty: Type) -> bool {
        N::IS_FIRST_INPUT && N::READS.has_type(ty)
    }
}

impl<T: Primitive, N: Node> Source for Fused<T, N> {
    type Value = T::DevbufRegister;
    type Fetched = Inputs;

    const SIZES: Sizes = N::READS.sizes();

    #[inline(always)]
    unsafe fn fetch<S: Simd>(inputs: Inputs, _: usize) -> Inputs {
        inputs
    }

    #[inline(always)]
    unsafe fn value<S: Simd>(&self, group: &Inputs, index: usize) -> Self::Value {
        // SAFETY: the promise that `fetch` was given, and every input is stored in its computed type.
        unsafe {
            if const { S::FMA } {
                values::value_at::<_, true>(&self.0.node, group, index)
            } else {
                values::value_at::<_, false>(&self.0.node, group, index)
            }
        }
    }
}
