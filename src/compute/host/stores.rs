//! Where the groups of a map's row start, and how each is written.

use super::row::{OPERANDS, OUTPUT};
use super::vectors::replace_front;
use crate::layout::strip::Tile;
use crate::simd::{CACHE_LINE, Simd, prefetch_all};

/// In a row of this many groups, one more is worth computing to have the others start cache lines.
pub(super) const ALIGNED_GROUPS: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Store {
    Cached,
    /// For a group that starts a cache line, and overlaps no other.
    Streamed,
    /// All but the first bytes, where an earlier group has put results in place of the input.
    After(usize),
}

impl Store {
    /// # Safety
    /// Both have `bytes` bytes, which are whole vectors. The values are aligned and initialised. `out`
    /// is writable, and is as the variant says.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(
        self,
        values: *const S::Vector,
        out: *mut u8,
        bytes: usize,
    ) {
        let (vectors, places) = (0..bytes / S::BYTES, out.cast::<S::Vector>());
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Cached => out.copy_from_nonoverlapping(values.cast(), bytes),
                Self::Streamed => {
                    for at in vectors {
                        S::stream(places.add(at).cast(), *values.add(at));
                    }
                }
                Self::After(kept) => {
                    for at in vectors {
                        let (place, kept) =
                            (places.add(at), kept as isize - (at * S::BYTES) as isize);
                        let old = place.read_unaligned();
                        place.write_unaligned(replace_front::<S>(*values.add(at), old, kept));
                    }
                }
            }
        }
    }
}

/// The next groups that are stored alike, once `done` columns of a row are: the columns of the first
/// and the last. A group steps back to end with the row, or in a long one to start a cache line.
#[inline(always)]
pub(super) fn stretch(
    tile: &Tile<OPERANDS>,
    row: usize,
    done: usize,
    [group, size]: [usize; 2],
    is_in_place: bool,
) -> (usize, usize, Store) {
    let (strip, last) = (tile.strips[OUTPUT], tile.len - group);
    let back = match tile.len < ALIGNED_GROUPS * group {
        true => 0,
        false => strip.row(row).wrapping_add(done * size).addr() % CACHE_LINE / size,
    };
    let first = last.min(done.saturating_sub(back));
    let (steps_back, whole) = (first < done, last - (last - first) % group);
    // Lines that were just read are in the cache already.
    let streams = tile.streams && !is_in_place;
    if streams && done == 0 {
        // The ends of a row go through the cache, and a miss there would hold up every store.
        for (row, column) in [(row, last.saturating_sub(group)), (row + 1, 0)] {
            prefetch_all(strip.row(row).wrapping_add(column * size), 2 * group * size);
        }
    }
    match (is_in_place, streams) {
        (true, _) if steps_back => (first, first, Store::After((done - first) * size)),
        _ if back > done || streams && steps_back => (first, first, Store::Cached),
        (true, _) => (first, whole, Store::Cached),
        (_, true) if whole == last => (first, last, Store::Streamed),
        (_, true) if first < whole => (first, whole - group, Store::Streamed),
        _ => (first, last, Store::Cached),
    }
}
