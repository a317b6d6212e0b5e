//! The inner loop of a map, which inlines a tree.
//!
//! It works on a fixed group of elements at a time, so it has no scalar remainder. Loads, 16-bit
//! conversions, arithmetic and stores share one loop, and the memory is never left idle.

use std::hint::assert_unchecked;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::output::{NO_COLUMN, OutputRow, group_len};
use super::row::{Group, OPERANDS, OUTPUT, Room, Row, widened};
use super::values::{self, Inputs};
use crate::compute::Primitive;
use crate::compute::expr::node::Tree;
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::layout::strip::Tile;
use crate::simd::halves::{self, Format};
use crate::simd::{Isa, Simd, Vectorise};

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
        let group = const { group_len(Type::of::<T>()) };
        // SAFETY: the contract of `run`. Without it, the compiler makes a loop for empty rows.
        unsafe { assert_unchecked(tile.len >= group) };
        let (last, copies, mut row) = (tile.len - group, Room::new(), 0);
        let mut ends = [Group::UNINIT; 2];
        while row < tile.height {
            let mut inputs = Row::new(&tile, row, const { N::READS.sizes() });
            let output = OutputRow::<T>::new(&tile, row);
            // Groups may overlap, so in place each must be read before the one before is written.
            let (mut waiting, mut values) = (NO_COLUMN, Group::<T>::UNINIT);
            let (mut column, mut next) = (0, output.second_column());
            // SAFETY: the row is within the tile, and these are the columns of its groups.
            unsafe {
                inputs.spread_all(&tile, group, &copies);
                loop {
                    let fresh = compute::<S, T, R, N>(&node, inputs.at(column));
                    output.write::<S>(
                        waiting,
                        &values,
                        &mut ends,
                        #[inline(always)]
                        || inputs.prefetch(self.1, waiting, group),
                    );
                    (waiting, values) = (column, fresh);
                    if column == last {
                        break;
                    }
                    (column, next) = (last.min(next), next + group);
                }
                output.finish(&values, &mut ends, tile.strips[OUTPUT].pitch);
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
    inputs: Inputs,
) -> Group<T> {
    let group = const { group_len(Type::of::<T>()) };
    let room = Room::new();
    let (mut values, mut stored) = (Group::<R>::UNINIT, Group::<T>::UNINIT);
    // SAFETY: the caller's promise. Every array has room for a group. An `R` is a `T` unless that
    // is a 16-bit float, and then it is an `f32`.
    unsafe {
        let inputs = widened::<S, N>(inputs, group, &room);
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
