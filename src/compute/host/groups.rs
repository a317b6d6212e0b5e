//! The inner loop of a map, which inlines a tree.
//!
//! It works on a fixed group of elements at a time, so it has no scalar remainder. Loads, 16-bit
//! conversions, arithmetic and stores share one loop, and the memory is never left idle.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::values::{self, Inputs};
use crate::compute::Primitive;
use crate::compute::expr::INDEX_SLOT;
use crate::compute::expr::node::Tree;
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::halves::{self, Format};
use crate::simd::{CACHE_LINE, Isa, Simd, Vectorise, prefetch_all};

/// The strip of the output, which follows those of the inputs and the index.
pub(crate) const OUTPUT: usize = INDEX_SLOT + 1;
pub(crate) const OPERANDS: usize = OUTPUT + 1;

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

#[repr(C, align(64))]
struct Group<T>([MaybeUninit<T>; MAX_GROUP]);

impl<T> Group<T> {
    const UNINIT: Self = Self([const { MaybeUninit::uninit() }; _]);
}

/// Where the inputs of `N` have the group at `row` and `column`.
#[inline(always)]
pub(super) fn inputs_at<N: Tree>(tile: &Tile<OPERANDS>, row: usize, column: usize) -> Inputs {
    let (mut inputs, mut slot): (Inputs, _) = ([std::ptr::null(); _], 0);
    while slot < OUTPUT {
        inputs[slot] = tile.strips[slot].at(row, column, const { N::READS.sizes() }[slot]);
        slot += 1;
    }
    inputs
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
        let steps: [usize; OUTPUT] = std::array::from_fn(|slot| {
            (group & tile.strips[slot].mask) * const { N::READS.sizes() }[slot]
        });
        let mut row = 0;
        while row < tile.height {
            let mut cover = Cover::new(
                tile.strips[OUTPUT].at(row, 0, size),
                tile.len,
                group,
                size,
                tile.streams,
            );
            while let Some((column, count, streams)) = cover.next() {
                let (mut inputs, mut out) = (
                    inputs_at::<N>(&tile, row, column),
                    tile.strips[OUTPUT]
                        .at(row, 0, 0)
                        .wrapping_add(column * size),
                );
                let end = out.wrapping_add(count * group * size);
                loop {
                    // SAFETY: the group is within the row. One that is streamed starts a cache line,
                    // and no other overlaps it.
                    unsafe {
                        let values = compute::<S, T, R, N>(&node, inputs);
                        let values = values.0.as_ptr().cast::<S::Vector>();
                        if streams {
                            for (input, size) in inputs.into_iter().zip(const { N::READS.sizes() })
                            {
                                prefetch_all(input.wrapping_add(AHEAD), group * size);
                            }
                            for vector in 0..group * size / S::BYTES {
                                S::stream(out.add(vector * S::BYTES), *values.add(vector));
                            }
                        } else {
                            out.copy_from_nonoverlapping(values.cast(), group * size);
                        }
                    }
                    let mut slot = 0;
                    while slot < OUTPUT {
                        inputs[slot] = inputs[slot].wrapping_add(steps[slot]);
                        slot += 1;
                    }
                    out = out.wrapping_add(group * size);
                    if out == end {
                        break;
                    }
                }
            }
            row += 1;
        }
    }
}

/// Covers a row with whole groups. In a long row the second steps back to start a cache line, and in
/// any row the last steps back to end with it.
struct Cover {
    column: usize,
    len: usize,
    group: usize,
    /// How far the second group steps back, until it has.
    back: usize,
    /// Groups that start cache lines and overlap no other, if they are to be streamed.
    streamed: Range<usize>,
}

impl Cover {
    /// The row at `out` has `len` elements of `size` bytes, which is at least a group.
    #[inline(always)]
    fn new(out: *mut u8, len: usize, group: usize, size: usize, streams: bool) -> Self {
        let mut cover = Self {
            column: 0,
            len,
            group,
            back: 0,
            streamed: len..len,
        };
        if len >= 8 * group {
            cover.back = out.addr() % CACHE_LINE / size;
            if streams {
                let start = if cover.back == 0 {
                    0
                } else {
                    2 * group - cover.back
                };
                let rest = (len - start) % group;
                cover.streamed = start..if rest == 0 { len } else { len - rest - group };
            }
        }
        cover
    }

    /// The next groups that follow each other: their first column, their number, and whether they
    /// are streamed.
    #[inline(always)]
    fn next(&mut self) -> Option<(usize, usize, bool)> {
        if self.column == self.len {
            return None;
        }
        let (column, Range { start, end }) = (
            self.column.min(self.len - self.group),
            self.streamed.clone(),
        );
        let stop = match column {
            _ if self.back != 0 => self.group,
            _ if column < start => start,
            _ if column < end => end,
            _ => self.len,
        };
        let count = (stop - column) / self.group;
        self.column = column + count * self.group - std::mem::take(&mut self.back);
        Some((column, count, start <= column && column < end))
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
