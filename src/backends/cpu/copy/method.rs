//! Chooses the loop that suits a plane's strides, and the blocks to give it.

use std::ops::Range;

use super::lines::{Dense, MAX_ELEMENT, REPEATED_BYTES, Repeat, SHORT_ROW, TwoWords};
use super::loops::{self, MoverFn, is_word};
use super::pixels::{OVERRUN, Pixels, WidePixels};
use super::plane::{Mover, Plane, Stores, cuts};
use super::squares::Squares;
use crate::layout::nest::{Axis, Pair, SOURCE, TARGET};
use crate::simd::{CACHE_LINE, Isa, LANE, is_aliased};

/// A block of squares that is staged is this many bytes long each way, but no more than `MAX_BLOCK_ROWS` rows.
pub(super) const BLOCK_BYTES: usize = 256;
pub(super) const MAX_BLOCK_ROWS: usize = 64;

/// Through the cache, a block of squares has up to this many columns.
const BAND: usize = 256;

/// The bytes from row to row at which a power of two begins to matter.
const FAR_APART: usize = 2000;

/// A block of pixels holds at most this many bytes.
const PIXEL_BYTES: usize = 4096;

/// Fewer pixels than this would mostly be moved one by one.
const FEW_PIXELS: usize = 16;

/// The side of a square whose cache lines, on both sides of a copy, stay in the nearest cache.
const SIDE: usize = 32;

/// A plane of this size stays in the nearest cache without being cut.
const SMALL_BYTES: usize = 32 << 10;

/// In a shorter run, partial cache lines at the ends undo what streaming gains.
const MIN_STREAMED_RUN: usize = 2048;

const WHOLE: (usize, usize) = (usize::MAX, usize::MAX);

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

impl Method {
    /// To stream, the method is for this very plane.
    #[inline]
    pub(super) fn choose(isa: Isa, plane: &Plane, stores: Stores) -> Self {
        match loops::pattern(plane) {
            Some(mover) => Self::unblocked(mover, isa),
            None => Self::weaving(isa, plane)
                .or_else(|| Self::transposing(isa, plane, stores))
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
        let are_dense = [columns.target(), rows.source()] == [size as isize; 2];
        // A repeated element needs no transposing.
        if !are_dense || !is_word(size) || columns.source() == 0 {
            return None;
        }
        let (height, width) = (rows.len, columns.len);
        let elements = |bytes: usize| bytes >> size.trailing_zeros();
        if let Some(method) = Self::packing(isa, plane).or_else(|| Self::unpacking(isa, plane)) {
            return Some(method);
        }
        if height.min(width) < elements(LANE) {
            return None;
        }
        // Vectors across a narrow plane would be short, or would mostly overlap.
        let is_narrow = 2 * width * size < 3 * isa.bytes() && !width.is_power_of_two();
        // The many columns of a wide square would evict each other before the next square came back to them.
        let is_crowded = size < 4
            && is_aliased(columns.source())
            && (stores != Stores::Cached || !is_aliased(rows.target()));
        let is_tall = is_narrow && height > width || is_crowded && height * size >= isa.bytes();
        let isa = isa.within(size * if is_tall { height } else { width })?;
        let (side, short, long) = (elements(BLOCK_BYTES), elements(LANE), elements(isa.bytes()));
        let block = match stores {
            Stores::Staged | Stores::Streamed => (side.min(MAX_BLOCK_ROWS), side),
            // A few lines of each column are best fetched together.
            _ if plane.prefetches && height <= side => WHOLE,
            // Rows that are far apart may compete for one place in the cache, so few are written at once.
            _ if rows.target().unsigned_abs() >= FAR_APART => (elements(CACHE_LINE), BAND),
            _ => (side.min(MAX_BLOCK_ROWS), BAND),
        };
        // A square of whole vectors must fit the registers, and not be mostly an overlap.
        let is_whole = height >= 3 * long || height.is_multiple_of(long);
        let (mover, least): (MoverFn, _) = match size {
            _ if is_tall => (loops::squares::<true, false>(size), (long, short)),
            4 if is_whole => (Squares::<4, true, true>::run, (long, long)),
            8 if is_whole => (Squares::<2, true, true>::run, (long, long)),
            _ => (loops::squares::<false, true>(size), (short, long)),
        };
        Some(Self::new(mover, isa, block, least))
    }

    /// For a transpose whose target is pixels of a few channels.
    #[inline]
    fn packing(isa: Isa, plane: &Plane) -> Option<Self> {
        let (size, pixels, channels) = (plane.size, plane.rows, plane.columns.len);
        if pixels.len < FEW_PIXELS || pixels.target() != (channels * size) as isize {
            return None;
        }
        let (mover, isa, least): (MoverFn, _, _) = match (size, channels) {
            (1, 8) => (Pixels::<u8, true, 8>::run, isa, 1),
            (1, 9..LANE) => (WidePixels::<16, true>::run, Isa::PORTABLE, LANE + OVERRUN),
            _ => (loops::pixels::<true>(size, channels)?, isa, 1),
        };
        let block = (pixels_in_block(size, channels), channels);
        (pixels.len >= least).then(|| Self::new(mover, isa, block, (least, channels)))
    }

    /// For a transpose whose source is pixels of a few channels.
    #[inline]
    fn unpacking(isa: Isa, plane: &Plane) -> Option<Self> {
        let (size, pixels, channels) = (plane.size, plane.columns, plane.rows.len);
        if pixels.len < FEW_PIXELS || pixels.source() != (channels * size) as isize {
            return None;
        }
        let block = (channels, pixels_in_block(size, channels));
        // The compiler finds good shuffles for more channels only where any two vectors can be mixed.
        let mixes = size > 1 && isa.bytes() == CACHE_LINE;
        if channels <= 4 || mixes || size >= 4 && channels == 6 {
            let mover = loops::pixels::<false>(size, channels)?;
            return Some(Self::new(mover, isa, block, (channels, 1)));
        }
        let mover = match size {
            1 if channels < 16 => WidePixels::<16, false>::run,
            2 if channels < 8 => WidePixels::<8, false>::run,
            _ => return None,
        };
        let isa = isa.within(size * (pixels.len - OVERRUN))?;
        let least = (channels, isa.bytes() / size + OVERRUN);
        Some(Self::new(mover, isa, block, least))
    }

    /// Transposes pixels whose channels are the layers.
    #[inline]
    fn weaving(isa: Isa, plane: &Plane) -> Option<Self> {
        let Plane {
            size,
            layers,
            rows,
            columns,
            ..
        } = *plane;
        let is_tall = is_woven(size, [layers, columns, rows], TARGET);
        if !is_tall && !is_woven(size, [layers, rows, columns], SOURCE) {
            return None;
        }
        let isa = isa.within(size * if is_tall { rows } else { columns }.len)?;
        let (short, long) = (LANE / size, isa.bytes() / size);
        let block = (BLOCK_BYTES / size, BAND);
        Some(match is_tall {
            true => Self::new(loops::woven::<true>(size), isa, block, (long, short)),
            false => Self::new(loops::woven::<false>(size), isa, block, (short, long)),
        })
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
        // Doubling takes several calls, in which many elements of a lane or more could be moved.
        let repeated_singly = if size < LANE {
            MAX_ELEMENT
        } else {
            REPEATED_BYTES
        };
        let mover = match (has_step(1), has_step(0), streams) {
            (true, _, true) => Dense::<true>::run,
            (true, _, false) => Dense::<false>::run,
            (_, true, false) if is_word(size) && columns.len > 1 => loops::steps::<false>(size),
            _ if has_step(-1) && is_word(size) && columns.len > 1 => loops::steps::<true>(size),
            (_, true, true) if row_bytes > MAX_ELEMENT => Repeat::<true>::run,
            (_, true, false) if row_bytes > repeated_singly => Repeat::<false>::run,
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
        let mover = match size {
            3 => TwoWords::<2>::run,
            5..=7 => TwoWords::<4>::run,
            9..16 => TwoWords::<8>::run,
            16..32 => TwoWords::<16>::run,
            32..64 => TwoWords::<32>::run,
            64.. => TwoWords::<64>::run,
            _ => loops::words(size, inner),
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
    pub(super) unsafe fn copy(&self, plane: &Plane) {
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
    pub(super) unsafe fn copy_block(&self, block: &Plane) {
        let (rows, columns) = (block.columns, block.rows);
        // SAFETY: the caller's promise, and the loop was chosen for these strides.
        unsafe {
            match self.is_sideways {
                true => (self.mover)(
                    self.isa,
                    &Plane {
                        rows,
                        columns,
                        ..*block
                    },
                ),
                false => (self.mover)(self.isa, block),
            }
        }
    }

    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn copy_in_blocks(&self, plane: &Plane) {
        let (height, width) = self.block;
        for columns in cuts(plane.columns.len, width) {
            for rows in cuts(plane.rows.len, height) {
                let (rows, columns) = (
                    widen(rows, self.least.0),
                    widen(columns.clone(), self.least.1),
                );
                // SAFETY: the caller's promise, for a part that is large enough for the loop.
                unsafe { self.copy_block(&plane.part(rows, columns)) };
            }
        }
    }
}

#[inline]
fn pixels_in_block(size: usize, channels: usize) -> usize {
    PIXEL_BYTES >> (channels * size).next_power_of_two().ilog2()
}

/// Whether `channels` are too few words for a square, but make one with the `pixels` that follow them
/// on this side, and an axis that is `dense` on the other.
#[inline]
pub(super) fn is_woven(
    size: usize,
    [channels, pixels, dense]: [Axis<Pair>; 3],
    side: usize,
) -> bool {
    let strides = [
        channels.stride(side),
        dense.stride(1 - side),
        pixels.stride(side),
    ];
    is_word(size)
        && channels.len > 1
        && channels.len * size < LANE
        && pixels.len.min(dense.len) * size >= LANE
        && strides == [size, size, channels.len * size].map(|bytes| bytes as isize)
}

/// Moves the start of a range back until it is `least` long.
pub(super) fn widen(range: Range<usize>, least: usize) -> Range<usize> {
    range.start.min(range.end - least)..range.end
}
