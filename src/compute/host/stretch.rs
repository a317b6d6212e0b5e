//! Where the groups of a map's row start, and which of them are streamed.

use super::row::{OPERANDS, OUTPUT};
use crate::layout::strip::Tile;
use crate::simd::{CACHE_LINE, prefetch_all};

/// In a row of this many groups, one more is worth computing to have the others start cache lines.
const ALIGNED_GROUPS: usize = 8;

/// The columns of some groups. Each follows the one before, but the last may step back over it.
pub(super) struct Stretch {
    pub(super) first: usize,
    pub(super) last: usize,
    /// The groups before this column start cache lines and overlap no other, and are to be streamed.
    pub(super) streamed: usize,
}

impl Stretch {
    /// The next groups of a row, once `done` columns are. A group steps back to end with the row, or
    /// in a long one to start a cache line. In place, one that steps back is a stretch of its own.
    #[inline(always)]
    pub(super) fn after(
        done: usize,
        tile: &Tile<OPERANDS>,
        row: usize,
        [group, size]: [usize; 2],
        is_in_place: bool,
    ) -> Self {
        let (strip, last) = (tile.strips[OUTPUT], tile.len - group);
        let is_short = tile.len < ALIGNED_GROUPS * group;
        if is_short && !is_in_place {
            return Self {
                first: 0,
                last,
                streamed: 0,
            };
        }
        let back = match is_short {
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
        let (last, streamed) = match (is_in_place, streams) {
            _ if back > done || steps_back && (is_in_place || streams) => (first, 0),
            (true, _) => (whole, 0),
            (_, true) => (last, if whole == last { tile.len } else { whole }),
            _ => (last, 0),
        };
        Self {
            first,
            last,
            streamed,
        }
    }
}
