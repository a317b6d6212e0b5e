//! Transposes a plane a block at a time, so that both sides are used in whole cache lines.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::kernels::{Kernel, Pack, Tiles, Unpack};
use super::plane::{Plane, blocks};
use super::simd::{CACHE_LINE, Simd, Stores, TILE_COLUMN_BYTES, TILE_ROW_BYTES};

/// A block of tiles is this many bytes long each way, but no more than `MAX_BLOCK_ROWS` rows.
const BLOCK_BYTES: usize = 256;
const MAX_BLOCK_ROWS: usize = 64;

/// A block of pixels holds this many bytes of each channel.
const CHANNEL_BYTES: usize = 1024;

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

/// A kernel that suits a plane, and the blocks to give it.
pub(super) struct Transpose {
    kernel: unsafe fn(Plane),
    /// The rows and columns of a block.
    block: (usize, usize),
    /// The fewest rows and columns that the kernel takes.
    least: (usize, usize),
}

impl Transpose {
    /// `None` if no kernel suits `plane`.
    pub(super) fn choose<V: Simd>(plane: Plane) -> Option<Self> {
        let size = plane.size as isize;
        if plane.columns.dst != size || plane.rows.src != size {
            return None;
        }
        match size {
            1 => Self::choose_for::<V, u8>(plane),
            2 => Self::choose_for::<V, u16>(plane),
            4 => Self::choose_for::<V, u32>(plane),
            8 => Self::choose_for::<V, u64>(plane),
            _ => None,
        }
    }

    fn choose_for<V: Simd, T: Copy>(plane: Plane) -> Option<Self> {
        let Plane {
            size,
            rows,
            columns,
            ..
        } = plane;
        let packs = rows.dst == (columns.len * size) as isize;
        let unpacks = columns.src == (rows.len * size) as isize;
        let pixels = CHANNEL_BYTES / size;
        let tile = (TILE_COLUMN_BYTES / size, TILE_ROW_BYTES / size);
        Some(match (rows.len, columns.len) {
            (_, 2) if packs => Self::new::<V, Pack<T, 2>>((pixels, 2), (1, 2)),
            (_, 3) if packs => Self::new::<V, Pack<T, 3>>((pixels, 3), (1, 3)),
            (_, 4) if packs => Self::new::<V, Pack<T, 4>>((pixels, 4), (1, 4)),
            (2, _) if unpacks => Self::new::<V, Unpack<T, 2>>((2, pixels), (2, 1)),
            (3, _) if unpacks => Self::new::<V, Unpack<T, 3>>((3, pixels), (3, 1)),
            (4, _) if unpacks => Self::new::<V, Unpack<T, 4>>((4, pixels), (4, 1)),
            _ if rows.len >= tile.0 && columns.len >= tile.1 => {
                let side = BLOCK_BYTES / size;
                Self::new::<V, Tiles<T>>((side.min(MAX_BLOCK_ROWS), side), tile)
            }
            _ => return None,
        })
    }

    fn new<V: Simd, K: Kernel>(block: (usize, usize), least: (usize, usize)) -> Self {
        Self {
            kernel: V::run::<K>,
            block,
            least,
        }
    }

    /// # Safety
    ///
    /// As for [`Plane::copy`], and `self` was chosen for this plane and `V`.
    pub(super) unsafe fn copy<V: Simd>(&self, plane: Plane, stores: Stores) {
        let is_one_run = plane.columns.len <= self.block.1
            && plane.rows.dst == (plane.columns.len * plane.size) as isize;
        // SAFETY: the caller's promise, and the check above for `stream_as_one_run`.
        unsafe {
            match stores {
                _ if V::copy_three_channels(plane, stores) => {}
                Stores::Cached => self.copy_directly::<V>(plane),
                Stores::Streamed if is_one_run => self.stream_as_one_run::<V>(plane),
                Stores::Streamed => self.stream_row_by_row::<V>(plane),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::copy`].
    unsafe fn copy_directly<V: Simd>(&self, plane: Plane) {
        let row_bytes = self.block.1 * plane.size;
        let rows_are_scattered = plane.rows.len > self.block.0 && plane.columns.len > self.block.1;
        for columns in blocks(plane.columns.len, self.block.1) {
            for rows in blocks(plane.rows.len, self.block.0) {
                // The processor cannot guess where the next block's rows are.
                if rows_are_scattered {
                    for row in rows.end..plane.rows.len.min(rows.end + self.block.0) {
                        let (dst, _) = plane.at(row, columns.start);
                        for line in 0..=row_bytes / CACHE_LINE {
                            V::prefetch(dst.wrapping_add(line * CACHE_LINE));
                        }
                    }
                }
                let (rows, columns) = (
                    widen(rows, self.least.0),
                    widen(columns.clone(), self.least.1),
                );
                // SAFETY: the caller's promise, for a part that is large enough for the kernel.
                unsafe { (self.kernel)(plane.part(rows, columns)) };
            }
        }
    }

    /// Builds each block in the cache and streams it out up to the last line boundary. The bytes
    /// after that wait for the next block, since only whole cache lines can be streamed.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`]. The destination is dense, and no wider than a block.
    #[inline(never)] // Keeps the staging area out of the direct path's stack frame.
    unsafe fn stream_as_one_run<V: Simd>(&self, plane: Plane) {
        let mut staging = Staging::new();
        let pitch = plane.columns.len * plane.size;
        let mut written = 0;
        let mut waiting = [MaybeUninit::<u8>::uninit(); CACHE_LINE];
        for rows in blocks(plane.rows.len, self.block.0) {
            let taken = widen(rows.clone(), self.least.0);
            // SAFETY: the caller's promise, for a part that is large enough for the kernel.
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
                ready -= (plane.dst.addr() + ready) % CACHE_LINE;
            }
            let bytes = &staging.0[start + written - rows.start * pitch..][..ready - written];
            // SAFETY: these are bytes `written..ready` of the dense destination.
            unsafe { V::stream(plane.dst.add(written), bytes.as_ptr().cast(), bytes.len()) };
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
    unsafe fn stream_row_by_row<V: Simd>(&self, plane: Plane) {
        let mut staging = Staging::new();
        let (size, width) = (plane.size, plane.columns.len);
        let starts_on_lines =
            (plane.dst.addr() | plane.rows.dst.unsigned_abs()).is_multiple_of(CACHE_LINE);
        let extra = if starts_on_lines {
            0
        } else {
            CACHE_LINE / size
        };

        for columns in blocks(width, self.block.1) {
            let taken = widen(columns.start..width.min(columns.end + extra), self.least.1);
            let pitch = taken.len() * size;
            for rows in blocks(plane.rows.len, self.block.0) {
                let taken_rows = widen(rows.clone(), self.least.0);
                // SAFETY: the caller's promise, for a part that is large enough for the kernel.
                unsafe { self.stage(plane.part(taken_rows.clone(), taken.clone()), &mut staging) };
                for row in rows {
                    let (dst, _) = plane.at(row, taken.start);
                    let cut = |column: usize| {
                        let offset = (column - taken.start) * size;
                        let to_boundary = (dst.addr() + offset).wrapping_neg() % CACHE_LINE;
                        if column == 0 {
                            0
                        } else {
                            pitch.min(offset + to_boundary)
                        }
                    };
                    let (start, end) = (cut(columns.start), cut(columns.end));
                    let bytes =
                        &staging.0[CACHE_LINE + (row - taken_rows.start) * pitch..][start..end];
                    // SAFETY: `end <= pitch`, the length of the dense row at `dst`.
                    unsafe { V::stream(dst.add(start), bytes.as_ptr().cast(), bytes.len()) };
                }
            }
        }
    }

    /// Runs the kernel from the source of `block` into `staging`, with no gap between rows.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], and `block` is a part of the plane that the kernel takes.
    unsafe fn stage(&self, mut block: Plane, staging: &mut Staging) {
        let pitch = block.columns.len * block.size;
        block.dst = staging.0[CACHE_LINE..][..block.rows.len * pitch]
            .as_mut_ptr()
            .cast();
        block.rows.dst = pitch as isize;
        // SAFETY: the caller's promise for the source, and the destination is the slice above.
        unsafe { (self.kernel)(block) }
    }
}

/// Moves the start of a range back until it is `least` long.
fn widen(range: Range<usize>, least: usize) -> Range<usize> {
    range.start.min(range.end - least)..range.end
}
