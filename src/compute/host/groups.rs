//! The inner loop of a map, which inlines a tree.
//!
//! It works on a fixed group of elements at a time, so it has no scalar remainder. Loads, 16-bit
//! conversions, arithmetic and stores share one loop, and the memory is never left idle.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::row::{Copies, Group, OPERANDS, OUTPUT, Row};
use super::stores::{ALIGNED_GROUPS, Store, stretch};
use super::values::{self, Inputs};
use crate::compute::Primitive;
use crate::compute::expr::INDEX_SLOT;
use crate::compute::expr::node::Tree;
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::halves::{self, Format};
use crate::simd::{Isa, Simd, Vectorise, prefetch_all};

/// How far ahead of its use an input is asked for while the output is streamed, in bytes.
const AHEAD: usize = 2048;

/// The elements in a group. With half as many, the compiler unrolls the loop over them first, and
/// then vectorises some expressions badly. They fill whole cache lines of the output.
#[inline]
pub(super) const fn group_len(output: Type) -> usize {
    if output.size() == 1 {
        MAX_GROUP
    } else {
        MAX_GROUP / 2
    }
}

/// How a type in memory is converted, if it is a 16-bit float.
#[inline]
pub(crate) const fn half_format(ty: Type) -> Option<Format> {
    match ty {
        Type::F16 => Some(Format::F16),
        Type::BF16 => Some(Format::BF16),
        _ => None,
    }
}

/// The loop for the tree `N`, whose values are `R`s and are stored as `T`s.
///
/// # Safety
/// `node` points to an `N`. The tile is as for `Evaluator::run`, and its rows are at least a group.
pub(super) unsafe fn run<T: Primitive, R: Register, N: Tree>(
    node: *const (),
    isa: Isa,
    tile: &Tile<OPERANDS>,
) {
    // SAFETY: the caller's promise.
    isa.run(
        Groups::<T, R, N>(unsafe { &*node.cast() }, tile, PhantomData),
        &mut [],
    );
}

/// Only [`run`] makes one, so its contract holds.
struct Groups<'a, T, R, N>(&'a N, &'a Tile<OPERANDS>, PhantomData<(T, R)>);

impl<T: Primitive, R: Register, N: Tree> Vectorise for Groups<'_, T, R, N> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        // Copies, which the compiler knows that no store changes.
        let (node, tile) = (*self.0, *self.1);
        let (group, size) = (const { group_len(Type::of::<T>()) }, size_of::<T>());
        let is_in_place = tile.strips[0].first == tile.strips[OUTPUT].first;
        let is_one_stretch = tile.len < ALIGNED_GROUPS * group && !is_in_place;
        let (copies, mut row) = (Copies::new(), 0);
        while row < tile.height {
            let (outputs, mut done) = (tile.strips[OUTPUT].row(row), 0);
            let mut inputs = Row::new(&tile, row, const { N::READS.sizes() });
            // SAFETY: the row is within the tile.
            unsafe { inputs.spread_all(&tile, group, &copies) };
            while done < tile.len {
                let (mut column, last, store) = match is_one_stretch {
                    true => (0, tile.len - group, Store::Cached),
                    false => stretch(&tile, row, done, [group, size], is_in_place),
                };
                loop {
                    let (inputs, out) = (inputs.at(column), outputs.wrapping_add(column * size));
                    if let Store::Streamed = store {
                        for (input, size) in inputs.into_iter().zip(const { N::READS.sizes() }) {
                            prefetch_all(input.wrapping_add(AHEAD), group * size);
                        }
                    }
                    // SAFETY: the group is within the row, and `stretch` chose how to store it.
                    unsafe {
                        let values = compute::<S, T, R, N>(&node, inputs);
                        store.write::<S>(values.0.as_ptr().cast(), out, group * size);
                    }
                    if column == last {
                        break;
                    }
                    column = last.min(column + group);
                }
                done = last + group;
            }
            row += 1;
        }
    }
}

/// # Safety
/// Each input that is read has a group of elements, of its type in memory.
#[inline(always)]
unsafe fn compute<S: Simd, T: Primitive, R: Register, N: Tree>(
    node: &N,
    mut inputs: Inputs,
) -> Group<T> {
    let group = const { group_len(Type::of::<T>()) };
    let mut widened = [const { Group::<f32>::UNINIT }; INDEX_SLOT];
    let (mut values, mut stored) = (Group::<R>::UNINIT, Group::<T>::UNINIT);
    // SAFETY: the caller's promise. Every array has room for a group. An `R` is a `T` unless that
    // is a 16-bit float, and then it is an `f32`.
    unsafe {
        macro_rules! widen {
            ($($ty:ident)*) => {$(
                if const { N::READS.has_type(Type::$ty) } {
                    for slot in 0..INDEX_SLOT {
                        if matches!(const { N::READS.types() }[slot], Some(Type::$ty)) {
                            let singles = widened[slot].0.as_mut_ptr().cast();
                            halves::widen::<S>(Format::$ty, inputs[slot].cast(), singles, group);
                            inputs[slot] = singles.cast();
                        }
                    }
                }
            )*};
        }
        widen!(F16 BF16);
        let out = &mut values.0[..group];
        if const { S::FMA } {
            values::fill::<R, N, T, true>(node, &inputs, out);
        } else {
            values::fill::<R, N, T, false>(node, &inputs, out);
        }
        let (from, to) = (
            values.0.as_ptr().cast::<u8>(),
            stored.0.as_mut_ptr().cast::<u8>(),
        );
        if const { size_of::<T>() == size_of::<R>() } {
            to.copy_from_nonoverlapping(from, group * size_of::<T>());
        } else if let Some(format) = const { half_format(Type::of::<T>()) } {
            halves::narrow::<S>(format, from.cast(), to.cast(), group);
        }
    }
    stored
}
