//! The inner loop of a map, which inlines a tree.
//!
//! It works on a fixed group of elements at a time, so it has no scalar remainder. Loads, 16-bit
//! conversions, arithmetic and stores share one loop, and the memory is never left idle.

use std::hint::assert_unchecked;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::row::{Group, OPERANDS, OUTPUT, Room, Row, widened};
use super::stretch::Stretch;
use super::values::{self, Inputs};
use crate::compute::Primitive;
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
        // SAFETY: the contract of `run`. Without it, the compiler makes a loop for empty rows.
        unsafe { assert_unchecked(tile.len >= group) };
        let is_in_place = tile.strips[0].first == tile.strips[OUTPUT].first;
        let (copies, mut spare, mut row) = (Room::new(), Group::<T>::UNINIT, 0);
        while row < tile.height {
            let (outputs, mut done) = (tile.strips[OUTPUT].row(row).cast::<T>(), 0);
            let mut inputs = Row::new(&tile, row, const { N::READS.sizes() });
            // SAFETY: the row is within the tile, and each stretch within the row. One that goes to
            // `spare` is a single group.
            unsafe {
                inputs.spread_all(&tile, group, &copies);
                while done < tile.len {
                    let stretch = Stretch::after(done, &tile, row, [group, size], is_in_place);
                    // In place, the overlap with an earlier group has results already, and they stay.
                    let kept = if is_in_place { done - stretch.first } else { 0 };
                    let target = match kept {
                        0 => outputs,
                        _ => spare.0.as_mut_ptr().wrapping_sub(stretch.first).cast(),
                    };
                    write::<S, T, R, N>(&node, &inputs, &stretch, target);
                    if kept > 0 {
                        outputs
                            .add(done)
                            .copy_from_nonoverlapping(target.wrapping_add(done), group - kept);
                    }
                    done = stretch.last + group;
                }
            }
            row += 1;
        }
    }
}

/// # Safety
/// The inputs have the stretch's groups, and those columns of the row at `target` are writable.
#[inline(always)]
unsafe fn write<S: Simd, T: Primitive, R: Register, N: Tree>(
    node: &N,
    inputs: &Row,
    stretch: &Stretch,
    target: *mut T,
) {
    let (group, mut next) = (const { group_len(Type::of::<T>()) }, stretch.first);
    loop {
        let column = stretch.last.min(next);
        let (inputs, out) = (inputs.at(column), target.wrapping_add(column));
        // SAFETY: the caller's promise, and what a stretch says of the groups that are streamed.
        unsafe {
            let values = compute::<S, T, R, N>(node, inputs);
            if column >= stretch.streamed {
                out.copy_from_nonoverlapping(values.0.as_ptr().cast(), group);
            } else {
                cold();
                for (input, size) in inputs.into_iter().zip(const { N::READS.sizes() }) {
                    prefetch_all(input.wrapping_add(AHEAD), group * size);
                }
                let (values, out) = (
                    values.0.as_ptr().cast::<S::Vector>(),
                    out.cast::<S::Vector>(),
                );
                for at in 0..group * size_of::<T>() / S::BYTES {
                    S::stream(out.add(at).cast(), *values.add(at));
                }
            }
        }
        if next >= stretch.last {
            return;
        }
        next += group;
    }
}

/// Moves a branch out of the straight path, which matters only when no memory is waited for.
#[cold]
#[inline(always)]
fn cold() {}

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
