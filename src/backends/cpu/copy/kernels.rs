//! The innermost loops of a transpose: register tiles, and pixels of a few channels.
//!
//! Each of them needs dense destination rows and dense source columns.

use std::marker::PhantomData;

use super::plane::Plane;
use super::simd::{CACHE_LINE, Simd, TILE_COLUMN_BYTES, TILE_ROW_BYTES};

/// A loop that is compiled once for each instruction set.
pub(super) trait Kernel {
    /// # Safety
    ///
    /// As for [`Plane::copy`]. The plane is of the kind that the kernel's type describes.
    unsafe fn copy<V: Simd>(plane: Plane);
}

/// For a plane of `T`, which has 1, 2, 4 or 8 bytes, that holds at least one tile.
pub(super) struct Tiles<T>(PhantomData<T>);

/// How far down each source column to prefetch: there are more columns than the processor follows.
const PREFETCH_BYTES: usize = 4 * CACHE_LINE;

impl<T: Copy> Kernel for Tiles<T> {
    #[inline(always)]
    unsafe fn copy<V: Simd>(plane: Plane) {
        const TILES_PER_LINE: usize = CACHE_LINE / TILE_COLUMN_BYTES;
        let (height, width) = (
            TILE_COLUMN_BYTES / size_of::<T>(),
            TILE_ROW_BYTES / size_of::<T>(),
        );
        let share = width / TILES_PER_LINE;
        // The last tile of a row or column steps back over its neighbour, so no edge is left.
        for across in 0..plane.columns.len.div_ceil(width) {
            let column = (across * width).min(plane.columns.len - width);
            for down in 0..plane.rows.len.div_ceil(height) {
                let row = (down * height).min(plane.rows.len - height);
                // The tiles that read the same cache lines share out the prefetches.
                for index in 0..share {
                    let (_, src) = plane.at(row, column + down % TILES_PER_LINE * share + index);
                    V::prefetch(src.wrapping_add(PREFETCH_BYTES));
                }
                // SAFETY: the caller's promise, and the tile lies within the plane.
                unsafe {
                    V::transpose_tile::<T>(plane.part(row..row + height, column..column + width))
                };
            }
        }
    }
}

/// From separate channels to pixels: `N` columns of `T`, and no gap between destination rows.
///
/// With `N` a constant, the compiler turns this loop and [`Unpack`]'s into vector shuffles.
pub(super) struct Pack<T, const N: usize>(PhantomData<T>);

impl<T: Copy, const N: usize> Kernel for Pack<T, N> {
    #[inline(always)]
    unsafe fn copy<V: Simd>(plane: Plane) {
        let pixels = plane.dst.cast::<T>();
        let channels: [*const T; N] = std::array::from_fn(|channel| plane.at(0, channel).1.cast());
        for pixel in 0..plane.rows.len {
            // SAFETY: these are the source elements of row `pixel`.
            let values = channels.map(|channel| unsafe { channel.add(pixel).read_unaligned() });
            for (channel, value) in values.into_iter().enumerate() {
                // SAFETY: this is a destination element of that row.
                unsafe { pixels.add(pixel * N + channel).write_unaligned(value) };
            }
        }
    }
}

/// From pixels to separate channels: `N` rows of `T`, and no gap between source columns.
pub(super) struct Unpack<T, const N: usize>(PhantomData<T>);

impl<T: Copy, const N: usize> Kernel for Unpack<T, N> {
    #[inline(always)]
    unsafe fn copy<V: Simd>(plane: Plane) {
        let pixels = plane.src.cast::<T>();
        let channels: [*mut T; N] = std::array::from_fn(|channel| plane.at(channel, 0).0.cast());
        for pixel in 0..plane.columns.len {
            // SAFETY: these are the source elements of column `pixel`.
            let read = |channel| unsafe { pixels.add(pixel * N + channel).read_unaligned() };
            let values: [T; N] = std::array::from_fn(read);
            for (channel, value) in channels.into_iter().zip(values) {
                // SAFETY: this is a destination element of that column.
                unsafe { channel.add(pixel).write_unaligned(value) };
            }
        }
    }
}
