//! Where the groups of a map's row start, and how each is written.

use super::row::{OPERANDS, OUTPUT};
use crate::layout::strip::Tile;
use crate::simd::{CACHE_LINE, prefetch_all};

/// In a row of this many groups, one more is worth computing to have the others start cache lines.
pub(super) const ALIGNED_GROUPS: usize = 8;

/// The next groups that are stored alike, once `done` columns of a row are: the columns of the first
/// and the last. A group steps back to end with the row, or in a long one to start a cache line.
#[inline(always)]
pub(super) fn stretch(
    tile: &Tile<OPERANDS>,
    row: usize,
    done: usize,
    [group, size]: [usize; 2],
    is_in_place: bool,
) -> (usize, usize, usize) {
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
        _ if back > done || steps_back && (is_in_place || streams) => (first, first, 0),
        (true, _) => (first, whole, 0),
        (_, true) if whole == last => (first, last, tile.len),
        (_, true) => (first, last, whole),
        _ => (first, last, 0),
    }
}
