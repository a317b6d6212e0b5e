//! Chooses the loop that suits a plane's strides, and the blocks to give it.

use std::ops::Range;

use super::lines::{Dense, MAX_ELEMENT, Pairs, Pattern, Repeat, SHORT_ROW, Splat, Words};
use super::plane::{Mover, Plane, Stores, cuts};
use super::shuffles::{Pixels, Squares};
use crate::layout::nest::Pair;
use crate::simd::{CACHE_LINE, Isa, LANE, prefetch_all};

/// A block of squares is this many bytes long each way, but no more than `MAX_BLOCK_ROWS` rows.
pub(super) const BLOCK_BYTES: usize = 256;
pub(super) const MAX_BLOCK_ROWS: usize = 64;

/// A block of pixels holds at most this many bytes.
const PIXEL_BYTES: usize = 4096;

/// The side of a square whose cache lines, on both sides of a copy, stay in the nearest cache.
const SIDE: usize = 32;

/// A plane of this size stays in the nearest cache without being cut.
const SMALL_BYTES: usize = 32 << 10;

/// In a shorter run, partial cache lines at the ends undo what streaming gains.
const MIN_STREAMED_RUN: usize = 2048;

type Loop = unsafe fn(Isa, &Plane);

/// How to copy planes of one shape and one set of strides.
pub(super) struct Method {
    mover: Loop,
    pub(super) isa: Isa,
    /// The rows and columns of a block.
    pub(super) block: (usize, usize),
    /// The fewest rows and columns that the loop takes.
    pub(super) least: (usize, usize),
    /// Whether the loop goes down the columns, as if they were rows.
    is_sideways: bool,
}

/// A loop for the plane's size of element, which is 1, 2, 4 or 8.
macro_rules! for_size {
    ($size:expr, $mover:ident $(, $argument:expr)*) => {
        match $size {
            1 => $mover::<u8 $(, { $argument })*>::run,
            2 => $mover::<u16 $(, { $argument })*>::run,
            4 => $mover::<u32 $(, { $argument })*>::run,
            _ => $mover::<u64 $(, { $argument })*>::run,
        }
    };
}

impl Method {
    /// Shuffles vectors, if the target's rows and the source's columns are dense and long enough.
    #[inline]
    pub(super) fn transposing(isa: Isa, plane: &Plane) -> Option<Self> {
        let Plane {
            size,
            rows,
            columns,
            ..
        } = *plane;
        if [columns.target(), rows.source()] != [size as isize; 2] || !matches!(size, 1 | 2 | 4 | 8)
        {
            return None;
        }
        if pattern(plane).is_some() {
            return None;
        }
        let elements = |bytes: usize| bytes >> size.trailing_zeros();
        let are_channels = |len: usize| (2..elements(LANE).max(5)).contains(&len);
        let picking = |len: usize| isa.within(len * size).filter(|isa| isa.picks());
        let pixels =
            |channels: usize| elements(PIXEL_BYTES >> channels.next_power_of_two().ilog2());
        let new = |mover, isa, block, least| {
            Some(Self {
                mover,
                isa,
                block,
                least,
                is_sideways: false,
            })
        };

        if are_channels(columns.len)
            && rows.target() == (columns.len * size) as isize
            && let Some(isa) = picking(rows.len)
        {
            let (block, least) = (pixels(columns.len), elements(isa.bytes()));
            return new(
                Pixels::<true>::run,
                isa,
                (block, columns.len),
                (least, columns.len),
            );
        }
        if are_channels(rows.len)
            && columns.source() == (rows.len * size) as isize
            && let Some(isa) = picking(columns.len)
        {
            let (block, least) = (pixels(rows.len), elements(isa.bytes()));
            return new(
                Pixels::<false>::run,
                isa,
                (rows.len, block),
                (rows.len, least),
            );
        }
        // A repeated element needs no transposing.
        if rows.len.min(columns.len) < elements(LANE) || columns.source() == 0 {
            return None;
        }
        // Vectors across a narrow plane would be short, or would mostly overlap.
        let is_tall = rows.len > columns.len
            && 2 * columns.len * size < 3 * isa.bytes()
            && !columns.len.is_power_of_two();
        let isa = isa.within(size * if is_tall { rows.len } else { columns.len })?;
        let (side, short, long) = (elements(BLOCK_BYTES), elements(LANE), elements(isa.bytes()));
        let block = (side.min(MAX_BLOCK_ROWS), side);
        match is_tall {
            true => new(squares::<true>(size), isa, block, (long, short)),
            false => new(squares::<false>(size), isa, block, (short, long)),
        }
    }

    /// Goes line by line, which does for any plane. To stream, it must be this very plane.
    #[inline]
    pub(super) fn by_lines(isa: Isa, plane: &Plane, stores: Stores) -> Self {
        let Plane {
            size,
            rows,
            mut columns,
            ..
        } = *plane;
        let (row_bytes, is_word) = (columns.len * size, matches!(size, 1 | 2 | 4 | 8));
        let ends = plane.target.addr() | rows.target().unsigned_abs() | row_bytes;
        let streams = stores == Stores::Streamed
            && (row_bytes >= MIN_STREAMED_RUN || ends.is_multiple_of(CACHE_LINE));
        let has_step = |columns: Pair, step| columns == [size as isize, step * size as isize];
        let whole = |mover| Self {
            mover,
            isa,
            block: (usize::MAX, usize::MAX),
            least: (1, 1),
            is_sideways: false,
        };
        if let Some(mover) = pattern(plane) {
            return whole(mover);
        }
        match (
            has_step(columns.strides, 1),
            has_step(columns.strides, 0),
            streams,
        ) {
            (true, _, true) => return whole(Dense::<true>::run),
            (true, _, false) => return whole(Dense::<false>::run),
            (_, true, false) if is_word && columns.len > 1 => return whole(for_size!(size, Splat)),
            (_, true, true) if row_bytes > MAX_ELEMENT => return whole(Repeat::<true>::run),
            (_, true, false) if row_bytes > MAX_ELEMENT => return whole(Repeat::<false>::run),
            _ => {}
        }

        let is_sideways = columns.len < SHORT_ROW.min(rows.len);
        let is_crossed =
            (1..columns.source().unsigned_abs()).contains(&rows.source().unsigned_abs());
        let block = if is_sideways {
            columns = rows;
            (SIDE * SIDE / SHORT_ROW, SHORT_ROW)
        } else if is_crossed {
            (SIDE, SIDE * SIDE / rows.len.min(SIDE))
        } else {
            (usize::MAX, usize::MAX)
        };
        let mover = match size {
            3 => Pairs::<2>::run,
            5..=7 => Pairs::<4>::run,
            9..16 => Pairs::<8>::run,
            16..32 => Pairs::<16>::run,
            32..64 => Pairs::<32>::run,
            64.. => Pairs::<64>::run,
            _ if has_step(columns.strides, -1) => for_size!(size, Words, -1),
            _ if has_step(columns.strides, 2) => for_size!(size, Words, 2),
            _ if has_step(columns.strides, 3) => for_size!(size, Words, 3),
            _ if has_step(columns.strides, 4) => for_size!(size, Words, 4),
            _ => for_size!(size, Words, 0),
        };
        Self {
            block,
            is_sideways,
            ..whole(mover)
        }
    }

    /// # Safety
    /// The plane is valid, and is like the one that `self` was chosen for. If that was to be streamed,
    /// the caller does what that asks.
    #[inline]
    pub(super) unsafe fn copy(&self, plane: Plane) {
        let (height, width) = (plane.rows.len, plane.columns.len);
        let is_one_block = height * width * plane.size <= SMALL_BYTES
            || self.block.0 == usize::MAX
            || self.least.0 > 1 && (self.least.0 == height || self.least.1 == width);
        // SAFETY: the caller's promise.
        unsafe {
            if is_one_block {
                self.copy_block(plane)
            } else {
                self.copy_in_blocks(plane)
            }
        }
    }

    /// # Safety
    /// As for [`copy`](Self::copy), but the plane may be any part with the `least` rows and columns.
    #[inline]
    pub(super) unsafe fn copy_block(&self, mut block: Plane) {
        if self.is_sideways {
            (block.rows, block.columns) = (block.columns, block.rows);
        }
        // SAFETY: the caller's promise, and the loop was chosen for these strides.
        unsafe { (self.mover)(self.isa, &block) }
    }

    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn copy_in_blocks(&self, plane: Plane) {
        let (height, width) = self.block;
        let rows_are_scattered = plane.rows.len > height && plane.columns.len > width;
        for columns in cuts(plane.columns.len, width) {
            for rows in cuts(plane.rows.len, height) {
                // The processor cannot guess where the next block's rows are.
                if rows_are_scattered {
                    for row in rows.end..plane.rows.len.min(rows.end + height) {
                        prefetch_all(
                            plane.at(row, columns.start).0,
                            width * plane.size + CACHE_LINE,
                        );
                    }
                }
                let (rows, columns) = (
                    widen(rows, self.least.0),
                    widen(columns.clone(), self.least.1),
                );
                // SAFETY: the caller's promise, for a part that is large enough for the loop.
                unsafe { self.copy_block(plane.part(rows, columns)) };
            }
        }
    }
}

/// The commonest short patterns: three bytes that are mirrored, thinned or in reverse, and a word
/// that is repeated a few times.
#[inline]
fn pattern(plane: &Plane) -> Option<Loop> {
    let Plane {
        size,
        rows,
        columns,
        ..
    } = *plane;
    let is_dense =
        columns.target() == size as isize && rows.target() == (columns.len * size) as isize;
    Some(match (size, columns.len, columns.source(), rows.source()) {
        (3, _, -3, _) if columns.target() == 3 => Pattern::<u8, 3, 1, -3>::run,
        (3, _, 4, _) if columns.target() == 3 => Pattern::<u8, 3, 1, 4>::run,
        (3, _, 6, _) if columns.target() == 3 => Pattern::<u8, 3, 1, 6>::run,
        _ if !is_dense => return None,
        (1, 3, -1, 3) => Pattern::<u8, 3, -1, 3>::run,
        (1, 3, -1, 4) => Pattern::<u8, 3, -1, 4>::run,
        (1 | 2 | 4 | 8, len, 0, step) if step == size as isize => match len {
            2 => for_size!(size, Pattern, 2, 0, 1),
            3 => for_size!(size, Pattern, 3, 0, 1),
            4 => for_size!(size, Pattern, 4, 0, 1),
            _ => return None,
        },
        _ => return None,
    })
}

fn squares<const TALL: bool>(size: usize) -> Loop {
    match size {
        1 => Squares::<16, TALL>::run,
        2 => Squares::<8, TALL>::run,
        4 => Squares::<4, TALL>::run,
        _ => Squares::<2, TALL>::run,
    }
}

/// Moves the start of a range back until it is `least` long.
pub(super) fn widen(range: Range<usize>, least: usize) -> Range<usize> {
    range.start.min(range.end - least)..range.end
}
