//! Transposes a plane a block at a time, and then writes each of the block's rows as one run.

use std::mem::MaybeUninit;

use super::method::{BLOCK_BYTES, MAX_BLOCK_ROWS, Method, widen};
use super::plane::{Plane, Stores, cuts};
use crate::simd::{CACHE_LINE, Simd, Vectorise, stream};

/// Where a block is put together before it is written out, after one spare cache line.
#[repr(align(64))]
struct Staging([MaybeUninit<u8>; STAGING_BYTES]);

const STAGING_BYTES: usize = CACHE_LINE + MAX_BLOCK_ROWS * (BLOCK_BYTES + CACHE_LINE);

impl Staging {
    #[inline(always)]
    fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; STAGING_BYTES])
    }
}

type Run<'a> = (*mut u8, &'a [MaybeUninit<u8>]);

/// Only [`Method::write`] makes one, so its contract holds.
struct Runs<I>(I, Stores);

impl<'a, I: Iterator<Item = Run<'a>>> Vectorise for Runs<I> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        for (target, bytes) in self.0 {
            let (source, len) = (bytes.as_ptr().cast(), bytes.len());
            // SAFETY: the contract of `Method::write`.
            unsafe {
                match self.1 {
                    Stores::Streamed => stream::<S>(target, source, len),
                    _ => target.copy_from_nonoverlapping(source, len),
                }
            }
        }
    }
}

impl Method {
    /// # Safety
    /// The plane is valid and has one layer, and `self` was chosen for it and for these `stores`, and
    /// transposes. The caller does what they ask.
    pub(super) unsafe fn copy_staged(&self, plane: Plane, stores: Stores) {
        let is_one_run = plane.columns.len <= self.block.1
            && plane.rows.target() == (plane.columns.len * plane.size) as isize;
        // SAFETY: the caller's promise, and the check above for `as_one_run`.
        unsafe {
            match is_one_run {
                true => self.as_one_run(plane, stores),
                false => self.row_by_row(plane, stores),
            }
        }
    }

    /// # Safety
    /// Each target is writable for its bytes, which are initialised. The caller does what `stores` asks.
    #[inline]
    unsafe fn write<'a>(&self, runs: impl IntoIterator<Item = Run<'a>>, stores: Stores) {
        self.isa.run(Runs(runs.into_iter(), stores), &mut []);
    }

    /// Builds each block in the cache and writes it out up to the last line boundary. The bytes
    /// after that wait for the next block, since only whole cache lines can be streamed.
    ///
    /// # Safety
    /// As for [`Self::copy_staged`]. The target is dense, and no wider than a block.
    unsafe fn as_one_run(&self, plane: Plane, stores: Stores) {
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
            unsafe { self.write([(plane.target.add(written), bytes)], stores) };
            written = ready;
        }
    }

    /// Builds each block in the cache and writes out its rows.
    ///
    /// Rows may start anywhere in a cache line. So a block takes in a line's worth of extra
    /// columns, and each of its rows is written from one line boundary to another.
    ///
    /// # Safety
    /// As for [`Self::copy_staged`].
    unsafe fn row_by_row(&self, plane: Plane, stores: Stores) {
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
                let runs = rows.map(|row| {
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
                    (target.wrapping_add(start), bytes)
                });
                // SAFETY: each run ends within `pitch`, the length of the dense row at its `target`.
                unsafe { self.write(runs, stores) };
            }
        }
    }

    /// Runs the loop from the source of `block` into `staging`, with no gap between rows.
    ///
    /// # Safety
    /// As for [`Self::copy_staged`], and `block` is a part of the plane that the loop takes.
    unsafe fn stage(&self, mut block: Plane, staging: &mut Staging) {
        let pitch = block.columns.len * block.size;
        block.target = staging.0[CACHE_LINE..][..block.rows.len * pitch]
            .as_mut_ptr()
            .cast();
        block.rows.strides[0] = pitch as isize;
        // SAFETY: the caller's promise for the source, and the target is the slice above.
        unsafe { self.copy_block(&block) }
    }
}
