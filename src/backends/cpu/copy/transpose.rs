//! Transposes a plane a block at a time, so that both sides are used in whole cache lines.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::lines::Dense;
use super::plane::{Mover, Plane, Stores, cuts};
use super::shuffles::{Pixels, Squares};
use crate::simd::{CACHE_LINE, Isa, LANE, prefetch_all};

/// A block of squares is this many bytes long each way, but no more than `MAX_BLOCK_ROWS` rows.
const BLOCK_BYTES: usize = 256;
const MAX_BLOCK_ROWS: usize = 64;

/// A block of pixels holds at most this many bytes.
const PIXEL_BYTES: usize = 4096;

/// Where a block is put together before it is streamed out, after one spare cache line.
#[repr(align(64))]
struct Staging([MaybeUninit<u8>; STAGING_BYTES]);

const STAGING_BYTES: usize = CACHE_LINE + MAX_BLOCK_ROWS * (BLOCK_BYTES + CACHE_LINE);

impl Staging {
    #[inline(always)]
    fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; STAGING_BYTES])
    }
}

/// A loop that suits a plane, and the blocks to give it.
pub(super) struct Transpose {
    mover: unsafe fn(Isa, &Plane),
    isa: Isa,
    /// The rows and columns of a block.
    block: (usize, usize),
    /// The fewest rows and columns that the loop takes.
    least: (usize, usize),
}

impl Transpose {
    /// `None` if no loop suits `plane`.
    #[inline]
    pub(super) fn choose(isa: Isa, plane: &Plane) -> Option<Self> {
        let Plane {
            size,
            rows,
            columns,
            ..
        } = *plane;
        if columns.target() != size as isize
            || rows.source() != size as isize
            || !matches!(size, 1 | 2 | 4 | 8)
        {
            return None;
        }
        let elements = |bytes: usize| bytes >> size.trailing_zeros();
        let fitting = |len: usize| isa.and_narrower().find(|isa| elements(isa.bytes()) <= len);
        let are_channels = |len: usize| (2..elements(LANE).max(5)).contains(&len);
        let new = |mover, isa, block, least| {
            Some(Self {
                mover,
                isa,
                block,
                least,
            })
        };

        let pixels =
            |channels: usize| elements(PIXEL_BYTES >> channels.next_power_of_two().ilog2());
        if are_channels(columns.len)
            && rows.target() == (columns.len * size) as isize
            && let Some(isa) = fitting(rows.len).filter(|isa| isa.picks())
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
            && let Some(isa) = fitting(columns.len).filter(|isa| isa.picks())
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
        let isa =
            fitting(columns.len).filter(|_| rows.len >= elements(LANE) && columns.source() != 0)?;
        let squares = match size {
            1 => Squares::<16>::run,
            2 => Squares::<8>::run,
            4 => Squares::<4>::run,
            _ => Squares::<2>::run,
        };
        let side = elements(BLOCK_BYTES);
        new(
            squares,
            isa,
            (side.min(MAX_BLOCK_ROWS), side),
            (elements(LANE), elements(isa.bytes())),
        )
    }

    /// # Safety
    /// The plane is valid, `self` was chosen for it, and the caller does what `stores` asks.
    #[inline]
    pub(super) unsafe fn copy(&self, plane: &Plane, stores: Stores) {
        let is_one_run = plane.columns.len <= self.block.1
            && plane.rows.target() == (plane.columns.len * plane.size) as isize;
        // SAFETY: the caller's promise, and the check above for `stream_as_one_run`.
        unsafe {
            match stores {
                Stores::Cached
                    if self.least.0 == plane.rows.len || self.least.1 == plane.columns.len =>
                {
                    (self.mover)(self.isa, plane)
                }
                Stores::Cached => self.copy_directly(*plane),
                Stores::Streamed if is_one_run => self.stream_as_one_run(*plane),
                Stores::Streamed => self.stream_row_by_row(*plane),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::copy`].
    unsafe fn copy_directly(&self, plane: Plane) {
        let row_bytes = self.block.1 * plane.size;
        let rows_are_scattered = plane.rows.len > self.block.0 && plane.columns.len > self.block.1;
        for columns in cuts(plane.columns.len, self.block.1) {
            for rows in cuts(plane.rows.len, self.block.0) {
                // The processor cannot guess where the next block's rows are.
                if rows_are_scattered {
                    for row in rows.end..plane.rows.len.min(rows.end + self.block.0) {
                        prefetch_all(plane.at(row, columns.start).0, row_bytes + CACHE_LINE);
                    }
                }
                let (rows, columns) = (
                    widen(rows, self.least.0),
                    widen(columns.clone(), self.least.1),
                );
                // SAFETY: the caller's promise, for a part that is large enough for the loop.
                unsafe { (self.mover)(self.isa, &plane.part(rows, columns)) };
            }
        }
    }

    /// # Safety
    /// `target` is writable for these bytes, which are initialised. The caller finishes streaming.
    #[inline]
    unsafe fn stream(&self, target: *mut u8, bytes: &[MaybeUninit<u8>]) {
        let run = Plane::of_bytes(target, bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the caller's promise.
        unsafe { Dense::<true>::run(self.isa, &run) }
    }

    /// Builds each block in the cache and streams it out up to the last line boundary. The bytes
    /// after that wait for the next block, since only whole cache lines can be streamed.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`]. The target is dense, and no wider than a block.
    #[inline(never)] // Keeps the staging area out of the direct path's stack frame.
    unsafe fn stream_as_one_run(&self, plane: Plane) {
        let mut staging = Staging::new();
        let pitch = plane.columns.len * plane.size;
        let mut written = 0;
        let mut waiting = [MaybeUninit::<u8>::uninit(); CACHE_LINE];
        for rows in cuts(plane.rows.len, self.block.0) {
            let taken = widen(rows.clone(), self.least.0);
            // SAFETY: the caller's promise, for a part that is large enough for the loop.
            unsafe {
                self.stage(
                    plane.part(taken.clone(), 0..plane.columns.len),
                    &mut staging,
                )
            };
            let start = CACHE_LINE + (rows.start - taken.start) * pitch;
            let end = start + rows.len() * pitch;
            staging.0[start - CACHE_LINE..start].copy_from_slice(&waiting);
            waiting.copy_from_slice(&staging.0[end - CACHE_LINE..end]);

            let mut ready = rows.end * pitch;
            if rows.end < plane.rows.len {
                ready -= (plane.target.addr() + ready) % CACHE_LINE;
            }
            let bytes = &staging.0[start + written - rows.start * pitch..][..ready - written];
            // SAFETY: these are bytes `written..ready` of the dense target.
            unsafe { self.stream(plane.target.add(written), bytes) };
            written = ready;
        }
    }

    /// Builds each block in the cache and streams out its rows.
    ///
    /// Rows may start anywhere in a cache line. So a block takes in a line's worth of extra
    /// columns, and each of its rows is written from one line boundary to another.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`].
    #[inline(never)] // As above.
    unsafe fn stream_row_by_row(&self, plane: Plane) {
        let mut staging = Staging::new();
        let (size, width) = (plane.size, plane.columns.len);
        let starts_on_lines =
            (plane.target.addr() | plane.rows.target().unsigned_abs()).is_multiple_of(CACHE_LINE);
        let extra = if starts_on_lines {
            0
        } else {
            CACHE_LINE / size
        };

        for columns in cuts(width, self.block.1) {
            let taken = widen(columns.start..width.min(columns.end + extra), self.least.1);
            let pitch = taken.len() * size;
            for rows in cuts(plane.rows.len, self.block.0) {
                let taken_rows = widen(rows.clone(), self.least.0);
                // SAFETY: the caller's promise, for a part that is large enough for the loop.
                unsafe { self.stage(plane.part(taken_rows.clone(), taken.clone()), &mut staging) };
                for row in rows {
                    let (target, _) = plane.at(row, taken.start);
                    let cut = |column: usize| {
                        let offset = (column - taken.start) * size;
                        let to_boundary = (target.addr() + offset).wrapping_neg() % CACHE_LINE;
                        if column == 0 {
                            0
                        } else {
                            pitch.min(offset + to_boundary)
                        }
                    };
                    let (start, end) = (cut(columns.start), cut(columns.end));
                    let bytes =
                        &staging.0[CACHE_LINE + (row - taken_rows.start) * pitch..][start..end];
                    // SAFETY: `end <= pitch`, the length of the dense row at `target`.
                    unsafe { self.stream(target.add(start), bytes) };
                }
            }
        }
    }

    /// Runs the loop from the source of `block` into `staging`, with no gap between rows.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], and `block` is a part of the plane that the loop takes.
    unsafe fn stage(&self, mut block: Plane, staging: &mut Staging) {
        let pitch = block.columns.len * block.size;
        block.target = staging.0[CACHE_LINE..][..block.rows.len * pitch]
            .as_mut_ptr()
            .cast();
        block.rows.strides[0] = pitch as isize;
        // SAFETY: the caller's promise for the source, and the target is the slice above.
        unsafe { (self.mover)(self.isa, &block) }
    }
}

/// Moves the start of a range back until it is `least` long.
fn widen(range: Range<usize>, least: usize) -> Range<usize> {
    range.start.min(range.end - least)..range.end
}
