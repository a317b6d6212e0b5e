//! One row of a map's output, as its loop writes it: a group at a time.
//!
//! The first group starts the row, and the last ends it. Those between follow each other, and start
//! cache lines if they can. So the second and the last may step back over a neighbour, but no further.

use std::ops::Range;

use super::row::{Group, OPERANDS, OUTPUT, Row};
use crate::compute::Primitive;
use crate::compute::ir::Type;
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::{CACHE_LINE, Simd, prefetch_all};

/// Stands for the group before the first, which is not written.
pub(super) const NO_COLUMN: usize = usize::MAX;

/// In a row of this many groups, one more is worth computing to have the others start cache lines.
const ALIGNED_GROUPS: usize = 8;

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

pub(super) struct OutputRow<T> {
    first: *mut T,
    /// How far the second group steps back.
    back: usize,
    /// Every group before this column is written through the cache.
    cached: usize,
    /// The groups that start here are streamed: they start cache lines, and overlap no other.
    streamed: Range<usize>,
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
        let mut this = Self {
            first,
            back: if is_long || is_free { back } else { 0 },
            cached: len,
            streamed: 0..0,
        };
        if tile.streams && is_long {
            // The ends of a row go through the cache, and a miss there would hold up every store.
            for end in [
                first.wrapping_add(len - 2 * group).cast(),
                strip.row(row + 1),
            ] {
                prefetch_all(end, 2 * group * size_of::<T>());
            }
            let start = if back == 0 { 0 } else { group };
            let last_fits = (len + back).is_multiple_of(group);
            (this.cached, this.streamed) =
                (start, start..if last_fits { len } else { len - 2 * group });
        }
        this
    }

    /// Where the second group starts, unless it is the last.
    #[inline(always)]
    pub(super) fn second_column(&self) -> usize {
        Self::GROUP - self.back
    }

    /// # Safety
    /// The row is aligned and writable, and if its tile streams, the caller finishes that. `column` is
    /// [`NO_COLUMN`], or starts one of the row's groups, which has these values.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(&self, column: usize, values: &Group<T>, inputs: &Row) {
        let (from, to) = (
            values.0.as_ptr().cast::<T>(),
            self.first.wrapping_add(column),
        );
        // SAFETY: the caller's promise, and what `streamed` says of its groups.
        unsafe {
            if column >= self.cached {
                cold();
                if column == NO_COLUMN {
                    return;
                }
                if self.streamed.contains(&column) {
                    inputs.prefetch(column, Self::GROUP, AHEAD);
                    for at in 0..Self::GROUP * size_of::<T>() / S::BYTES {
                        S::stream(
                            to.cast::<S::Vector>().add(at).cast(),
                            *from.cast::<S::Vector>().add(at),
                        );
                    }
                    return;
                }
            }
            to.copy_from_nonoverlapping(from, Self::GROUP);
        }
    }
}

/// Moves a branch out of the straight path. `std::hint::cold_path` needs a later Rust than we do.
#[cold]
#[inline(always)]
fn cold() {}
