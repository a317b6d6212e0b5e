//! What a copy asks of an instruction set, and a version of it for every processor.

use std::ptr::copy_nonoverlapping;

use super::kernels::Kernel;
use super::plane::Plane;

pub(super) use crate::backends::cpu::prefetch::CACHE_LINE;

/// A tile reads this many bytes from each source column.
pub(super) const TILE_COLUMN_BYTES: usize = 16;

/// A tile writes this many bytes to each destination row.
pub(super) const TILE_ROW_BYTES: usize = 32;

/// How the destination is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stores {
    Cached,
    /// Past the cache where the processor can, which saves reading the old contents.
    Streamed,
}

pub(super) trait Simd {
    /// Runs a kernel that is compiled for this instruction set.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::copy`].
    unsafe fn run<K: Kernel>(plane: Plane);

    /// Copies the tile at the start of `plane`.
    ///
    /// # Safety
    ///
    /// As for [`Plane::copy`]. An element is a `T` of 1, 2, 4 or 8 bytes, destination rows and
    /// source columns are dense, and the plane holds a whole tile.
    unsafe fn transpose_tile<T: Copy>(plane: Plane);

    /// Copies `len` bytes, past the cache if the processor can.
    ///
    /// # Safety
    ///
    /// As for [`copy_nonoverlapping`], on a processor that supports `Self`. Nothing touches the
    /// bytes at `dst` again until this thread has called [`Self::finish_streaming`].
    unsafe fn stream(dst: *mut u8, src: *const u8, len: usize);

    /// Copies `plane` if it is a three-channel image that has a faster way, and says whether it did.
    ///
    /// # Safety
    ///
    /// As for [`Plane::copy`]. An element has 1, 2, 4 or 8 bytes, and destination rows and
    /// source columns are dense.
    unsafe fn copy_three_channels(_plane: Plane, _stores: Stores) -> bool {
        false
    }

    /// Orders this thread's streamed stores, which locks and atomics do not.
    fn finish_streaming();

    /// Hints that an address, which need not be valid, will be used soon.
    fn prefetch(address: *const u8);
}

pub(super) struct Portable;

impl Simd for Portable {
    unsafe fn run<K: Kernel>(plane: Plane) {
        // SAFETY: the caller's promise.
        unsafe { K::copy::<Self>(plane) }
    }

    #[inline(always)]
    unsafe fn transpose_tile<T: Copy>(plane: Plane) {
        for row in 0..TILE_COLUMN_BYTES / size_of::<T>() {
            for column in 0..TILE_ROW_BYTES / size_of::<T>() {
                let dst = plane.at(row, 0).0.cast::<T>();
                let src = plane.at(0, column).1.cast::<T>();
                // SAFETY: both address the element at `row` and `column`, which is in the tile.
                unsafe {
                    dst.add(column)
                        .write_unaligned(src.add(row).read_unaligned())
                };
            }
        }
    }

    unsafe fn stream(dst: *mut u8, src: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { copy_nonoverlapping(src, dst, len) }
    }

    fn finish_streaming() {}

    #[inline(always)]
    fn prefetch(_: *const u8) {}
}
