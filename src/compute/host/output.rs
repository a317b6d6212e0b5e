//! One row of a map's output, as its loop writes it: a group at a time.
//!
//! The first group starts the row, and the last ends it. Those between follow each other, and start
//! cache lines if they can. So the second and the last may step back over a neighbour, but no further.

use std::mem::MaybeUninit;

use super::row::{Group, OPERANDS, OUTPUT};
use crate::compute::Primitive;
use crate::compute::ir::Type;
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{CACHE_LINE, Isa, Simd, Vectorise, prefetch, stream};

/// Stands for the group before the first, which is not written.
pub(super) const NO_COLUMN: usize = usize::MAX;

/// In a row of this many groups, one more is worth computing to have the others start cache lines.
const ALIGNED_GROUPS: usize = 8;

/// How long before their use the ends of streamed rows are asked for.
const ROWS_AHEAD: isize = 4;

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

/// The first and last groups of a row that is streamed, which may share cache lines with other rows.
pub(super) type Ends<T> = [Group<T>; 2];

pub(super) struct OutputRow<T> {
    first: *mut T,
    len: usize,
    /// How far the second group steps back.
    back: usize,
    /// The columns that are written through the cache: all, or none.
    cached: usize,
}

impl<T: Primitive> OutputRow<T> {
    const GROUP: usize = group_len(Type::of::<T>());

    /// The tile's rows are at least a group.
    #[inline(always)]
    pub(super) fn new(tile: &Tile<OPERANDS>, row: usize) -> Self {
        let (strip, len, group) = (tile.strips[OUTPUT], tile.len, Self::GROUP);
        let first = strip.row(row).cast::<T>();
        let (back, is_long) = (
            first.addr() % CACHE_LINE / size_of::<T>(),
            len >= ALIGNED_GROUPS * group,
        );
        // A short row may step back only if that adds no group, which could overlap two others.
        let is_free = back <= len.wrapping_neg() % group;
        Self {
            first,
            len,
            back: if is_long || is_free { back } else { 0 },
            cached: if tile.streams && is_long { 0 } else { len },
        }
    }

    /// Where the second group starts, unless it is the last.
    #[inline(always)]
    pub(super) fn second_column(&self) -> usize {
        Self::GROUP - self.back
    }

    /// # Safety
    /// The row is aligned and writable, and if its tile streams, the caller finishes that. `column` is
    /// [`NO_COLUMN`], or starts one of the row's groups but the last, which has these values.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(
        &self,
        column: usize,
        values: &Group<T>,
        ends: &mut Ends<T>,
        prefetch_inputs: impl Fn(),
    ) {
        let (from, to) = (
            values.0.as_ptr().cast::<T>(),
            self.first.wrapping_add(column),
        );
        // SAFETY: the caller's promise. A streamed row is long, so the groups between its ends start lines.
        unsafe {
            if column < self.cached {
                return to.copy_from_nonoverlapping(from, Self::GROUP);
            }
            cold();
            match column {
                NO_COLUMN => return,
                0 => ends[0].0[..Self::GROUP].copy_from_slice(&values.0[..Self::GROUP]),
                _ => {
                    for at in 0..Self::GROUP * size_of::<T>() / S::BYTES {
                        S::stream(
                            to.cast::<S::Vector>().add(at).cast(),
                            *from.cast::<S::Vector>().add(at),
                        );
                    }
                }
            }
            prefetch_inputs();
        }
    }

    /// # Safety
    /// Every other group was given to [`write`](Self::write), with these `ends`, and its contract
    /// holds for the last too, which has these values.
    #[inline(always)]
    pub(super) unsafe fn finish(&self, values: &Group<T>, ends: &mut Ends<T>, pitch: isize) {
        let group = Self::GROUP;
        if self.cached > 0 {
            let (from, last) = (values.0.as_ptr().cast::<T>(), self.len - group);
            // SAFETY: the caller's promise.
            return unsafe { self.first.add(last).copy_from_nonoverlapping(from, group) };
        }
        cold();
        ends[1].0[..group].copy_from_slice(&values.0[..group]);
        let (first, len) = (self.first, self.len);
        // In a loop of its own, since every row would otherwise work out its addresses.
        Isa::PORTABLE.run(
            StreamEnds {
                first,
                len,
                pitch,
                ends,
            },
            &mut [],
        );
    }
}

/// Only [`OutputRow::finish`] makes one, so its contract holds.
struct StreamEnds<'a, T> {
    first: *mut T,
    len: usize,
    pitch: isize,
    ends: &'a Ends<T>,
}

impl<T: Primitive> Vectorise for StreamEnds<'_, T> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        let (first, len, ends, group) = (self.first, self.len, self.ends, OutputRow::<T>::GROUP);
        // A line that a row only partly fills goes through the cache, where a miss holds up every store.
        let later = first.wrapping_byte_offset(self.pitch.wrapping_mul(ROWS_AHEAD));
        for end in [later, later.wrapping_add(len)] {
            if !end.addr().is_multiple_of(CACHE_LINE) {
                prefetch::<true>(end.cast());
            }
        }
        let head = group - first.addr() % CACHE_LINE / size_of::<T>();
        let tail = (len - 1 - head) % group + 1;
        for (column, part) in [
            (0, &ends[0].0[..head]),
            (len - tail, &ends[1].0[group - tail..group]),
        ] {
            // SAFETY: the contract of `finish`. These are what the groups between the ends have left.
            unsafe {
                stream::<S>(
                    first.add(column).cast(),
                    part.as_ptr().cast(),
                    size_of_val(part),
                )
            };
        }
    }
}

/// Moves a branch out of the straight path. `std::hint::cold_path` needs a later Rust than we do.
#[cold]
#[inline(always)]
fn cold() {}
