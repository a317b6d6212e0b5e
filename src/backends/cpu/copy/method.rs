//! Chooses the loop that suits a plane's strides, and the blocks to give it.

use std::ops::Range;

use super::lines::{Dense, MAX_ELEMENT, Pattern, Repeat, SHORT_ROW, Splat, TwoWords, Words};
use super::pixels::Pixels;
use super::plane::{Mover, Plane, Stores, cuts};
use super::squares::Squares;
use crate::simd::{CACHE_LINE, Isa, LANE};

/// A block of squares that is streamed is this many bytes long each way, but no more than `MAX_BLOCK_ROWS` rows.
pub(super) const BLOCK_BYTES: usize = 256;
pub(super) const MAX_BLOCK_ROWS: usize = 64;

/// Through the cache, a block of squares has up to this many columns.
const BAND: usize = 256;

/// The bytes from row to row at which a power of two begins to matter.
const FAR_APART: usize = 2000;

/// A block of pixels holds at most this many bytes.
const PIXEL_BYTES: usize = 4096;

/// Fewer pixels than this fill no vector.
const FEW_PIXELS: usize = 16;

/// The side of a square whose cache lines, on both sides of a copy, stay in the nearest cache.
const SIDE: usize = 32;

/// A plane of this size stays in the nearest cache without being cut.
const SMALL_BYTES: usize = 32 << 10;

/// In a shorter run, partial cache lines at the ends undo what streaming gains.
const MIN_STREAMED_RUN: usize = 2048;

const WHOLE: (usize, usize) = (usize::MAX, usize::MAX);

type MoverFn = unsafe fn(Isa, &Plane);

/// How to copy planes of one shape and one set of strides.
pub(super) struct Method {
    mover: MoverFn,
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
    /// To stream, the method is for this very plane.
    #[inline]
    pub(super) fn choose(isa: Isa, plane: &Plane, stores: Stores) -> Self {
        match pattern(plane) {
            Some(mover) => Self::unblocked(mover, isa),
            None => Self::transposing(isa, plane, stores)
                .unwrap_or_else(|| Self::by_lines(isa, plane, stores)),
        }
    }

    #[inline]
    fn new(mover: MoverFn, isa: Isa, block: (usize, usize), least: (usize, usize)) -> Self {
        Self {
            mover,
            isa,
            block,
            least,
            is_sideways: false,
        }
    }

    #[inline]
    fn unblocked(mover: MoverFn, isa: Isa) -> Self {
        Self::new(mover, isa, WHOLE, (1, 1))
    }

    /// Whether the loop shuffles vectors, which leaves streaming to its caller.
    #[inline]
    pub(super) fn transposes(&self) -> bool {
        self.least != (1, 1)
    }

    /// Shuffles vectors, if the target's rows and the source's columns are dense and long enough.
    #[inline]
    fn transposing(isa: Isa, plane: &Plane, stores: Stores) -> Option<Self> {
        let (size, rows, columns) = (plane.size, plane.rows, plane.columns);
        if [columns.target(), rows.source()] != [size as isize; 2] || !is_word(size) {
            return None;
        }
        let (height, width) = (rows.len, columns.len);
        let elements = |bytes: usize| bytes >> size.trailing_zeros();
        let are_pixels = |channels, len| are_channels(size, channels) && len >= FEW_PIXELS;
        let run = |channels: usize| elements(PIXEL_BYTES >> channels.next_power_of_two().ilog2());

        if are_pixels(width, height) && rows.target() == (width * size) as isize {
            let (block, least) = ((run(width), width), (1, width));
            return Some(Self::new(pixels::<true>(size, width), isa, block, least));
        }
        if are_pixels(height, width) && columns.source() == (height * size) as isize {
            let (block, least) = ((height, run(height)), (height, 1));
            return Some(Self::new(pixels::<false>(size, height), isa, block, least));
        }
        // A repeated element needs no transposing.
        if height.min(width) < elements(LANE) || columns.source() == 0 {
            return None;
        }
        // Vectors across a narrow plane would be short, or would mostly overlap.
        let is_narrow = 2 * width * size < 3 * isa.bytes() && !width.is_power_of_two();
        let is_tall = is_narrow && height > width;
        let isa = isa.within(size * if is_tall { height } else { width })?;
        let (side, short, long) = (elements(BLOCK_BYTES), elements(LANE), elements(isa.bytes()));
        let block = match stores {
            Stores::Streamed => (side.min(MAX_BLOCK_ROWS), side),
            // Rows that are far apart may compete for one place in the cache, so few are written at once.
            _ if rows.target().unsigned_abs() >= FAR_APART => (elements(CACHE_LINE), BAND),
            _ => (side.min(MAX_BLOCK_ROWS), BAND),
        };
        // A square of whole vectors must fit the registers, and not be mostly an overlap.
        let is_whole = height >= 3 * long || height.is_multiple_of(long);
        let (mover, least): (MoverFn, _) = match size {
            _ if is_tall => (squares::<true, false>(size), (long, short)),
            4 if is_whole => (Squares::<4, true, true>::run, (long, long)),
            8 if is_whole => (Squares::<2, true, true>::run, (long, long)),
            _ => (squares::<false, true>(size), (short, long)),
        };
        Some(Self::new(mover, isa, block, least))
    }

    /// Goes line by line, which does for any plane.
    #[inline]
    fn by_lines(isa: Isa, plane: &Plane, stores: Stores) -> Self {
        let (size, rows, columns) = (plane.size, plane.rows, plane.columns);
        let row_bytes = columns.len * size;
        let ends = plane.target.addr() | rows.target().unsigned_abs() | row_bytes;
        let streams = stores == Stores::Streamed
            && (row_bytes >= MIN_STREAMED_RUN || ends.is_multiple_of(CACHE_LINE));
        let has_step = |step| columns.strides == [size as isize, step * size as isize];
        let mover = match (has_step(1), has_step(0), streams) {
            (true, _, true) => Dense::<true>::run,
            (true, _, false) => Dense::<false>::run,
            (_, true, false) if is_word(size) && columns.len > 1 => for_size!(size, Splat),
            (_, true, true) if row_bytes > MAX_ELEMENT => Repeat::<true>::run,
            (_, true, false) if row_bytes > MAX_ELEMENT => Repeat::<false>::run,
            _ => return Self::by_elements(isa, plane),
        };
        Self::unblocked(mover, isa)
    }

    #[inline]
    fn by_elements(isa: Isa, plane: &Plane) -> Self {
        let (size, rows, columns) = (plane.size, plane.rows, plane.columns);
        let is_sideways = columns.len < SHORT_ROW.min(rows.len);
        let is_crossed =
            (1..columns.source().unsigned_abs()).contains(&rows.source().unsigned_abs());
        let (inner, block) = match (is_sideways, is_crossed) {
            (true, _) => (rows, (SIDE * SIDE / SHORT_ROW, SHORT_ROW)),
            (_, true) => (columns, (SIDE, SIDE * SIDE / rows.len.min(SIDE))),
            _ => (columns, WHOLE),
        };
        let has_step = |step| inner.strides == [size as isize, step * size as isize];
        let mover = match size {
            3 => TwoWords::<2>::run,
            5..=7 => TwoWords::<4>::run,
            9..16 => TwoWords::<8>::run,
            16..32 => TwoWords::<16>::run,
            32..64 => TwoWords::<32>::run,
            64.. => TwoWords::<64>::run,
            _ if has_step(-1) => for_size!(size, Pattern, 1, 0, -1),
            _ if has_step(2) => for_size!(size, Pattern, 1, 0, 2),
            _ if has_step(3) => for_size!(size, Pattern, 1, 0, 3),
            _ if has_step(4) => for_size!(size, Pattern, 1, 0, 4),
            _ => for_size!(size, Words),
        };
        Self {
            block,
            is_sideways,
            ..Self::unblocked(mover, isa)
        }
    }

    /// # Safety
    /// The plane is valid, and is like the one that `self` was chosen for. If that was to be streamed,
    /// the caller does what that asks.
    #[inline]
    pub(super) unsafe fn copy(&self, plane: Plane) {
        let (height, width) = (plane.rows.len, plane.columns.len);
        let is_one_block = height * width * plane.size <= SMALL_BYTES
            || self.block == WHOLE
            || self.transposes() && (self.least.0 == height || self.least.1 == width);
        if is_one_block {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_block(plane) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.copy_in_blocks(plane) }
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
        for columns in cuts(plane.columns.len, width) {
            for rows in cuts(plane.rows.len, height) {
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
fn pattern(plane: &Plane) -> Option<MoverFn> {
    let (size, rows, columns) = (plane.size, plane.rows, plane.columns);
    let is_dense =
        columns.target() == size as isize && rows.target() == (columns.len * size) as isize;
    Some(match (size, columns.len, columns.source(), rows.source()) {
        (3, _, -3, _) if columns.target() == 3 => Pattern::<u8, 3, 1, -3>::run,
        (3, _, 4, _) if columns.target() == 3 => Pattern::<u8, 3, 1, 4>::run,
        (3, _, 6, _) if columns.target() == 3 => Pattern::<u8, 3, 1, 6>::run,
        _ if !is_dense => return None,
        (1, 3, -1, 3) => Pattern::<u8, 3, -1, 3>::run,
        (1, 3, -1, 4) => Pattern::<u8, 3, -1, 4>::run,
        (_, len, 0, step) if is_word(size) && step == size as isize => match len {
            2 => for_size!(size, Pattern, 2, 0, 1),
            3 => for_size!(size, Pattern, 3, 0, 1),
            4 => for_size!(size, Pattern, 4, 0, 1),
            _ => return None,
        },
        _ => return None,
    })
}

fn is_word(size: usize) -> bool {
    matches!(size, 1 | 2 | 4 | 8)
}

/// Whether there is a loop for pixels of this many channels. With more, a square fits.
fn are_channels(size: usize, len: usize) -> bool {
    (2..if size == 1 { LANE } else { 8 }).contains(&len)
}

fn pixels<const PACK: bool>(size: usize, channels: usize) -> MoverFn {
    macro_rules! loops {
        ($($any:literal)*; $($bytes:literal)*) => {
            match channels {
                $($any => for_size!(size, Pixels, PACK, $any),)*
                $($bytes => Pixels::<u8, PACK, $bytes>::run,)*
                _ => Pixels::<u8, PACK, 15>::run,
            }
        };
    }
    loops!(2 3 4 5 6 7; 8 9 10 11 12 13 14)
}

fn squares<const TALL: bool, const WIDE: bool>(size: usize) -> MoverFn {
    match size {
        1 => Squares::<16, TALL, WIDE>::run,
        2 => Squares::<8, TALL, WIDE>::run,
        4 => Squares::<4, TALL, WIDE>::run,
        _ => Squares::<2, TALL, WIDE>::run,
    }
}

/// Moves the start of a range back until it is `least` long.
pub(super) fn widen(range: Range<usize>, least: usize) -> Range<usize> {
    range.start.min(range.end - least)..range.end
}
