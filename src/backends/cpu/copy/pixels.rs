//! The loops that turn a few channels into pixels, or back.

use std::marker::PhantomData;

use bytemuck::Zeroable;

use super::plane::{Mover, Plane, cuts, overlapping_steps};
use super::squares::lane_squares;
use crate::layout::nest::{SOURCE, TARGET};
use crate::simd::{LANE, READ_AHEAD, Simd, prefetch_all};

/// A far source is asked for so much of each channel at a time.
const STEP: usize = 256;

/// For `N` dense channels of `T`s. The compiler makes vector shuffles of it.
///
/// With `PACK` they are the source's columns, and there is no gap between target rows. Otherwise they
/// are the target's rows, and there is no gap between source columns.
pub(super) struct Pixels<T, const PACK: bool, const N: usize>(PhantomData<T>);

impl<T: Copy, const PACK: bool, const N: usize> Mover for Pixels<T, PACK, N> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let size = size_of::<T>();
        let (pixels, pitch) = match PACK {
            true => (plane.rows.len, plane.columns.source()),
            false => (plane.columns.len, plane.rows.target()),
        };
        let planar =
            |pixel: usize, channel: usize| channel as isize * pitch + (pixel * size) as isize;
        let packed = |pixel: usize, channel: usize| ((pixel * N + channel) * size) as isize;
        // The compiler checks for overlaps at each step, which would be much of a short one of bytes.
        let bytes = if size == 1 { 2 * STEP } else { STEP };
        let step = if plane.prefetches {
            bytes / size
        } else {
            pixels
        };
        for run in cuts(pixels, step) {
            for channel in (0..N).filter(|_| plane.prefetches) {
                let next = match PACK {
                    true => planar(run.start, channel),
                    false => packed(run.start, 0) + (channel * bytes) as isize,
                };
                prefetch_all::<false>(
                    plane.source.wrapping_offset(next).wrapping_add(READ_AHEAD),
                    bytes,
                );
            }
            for pixel in run {
                let places = |channel| match PACK {
                    true => [packed(pixel, channel), planar(pixel, channel)],
                    false => [planar(pixel, channel), packed(pixel, channel)],
                };
                // SAFETY: the caller's promise, and these are the places of one of the plane's pixels.
                unsafe {
                    let from = |channel| plane.source.offset(places(channel)[SOURCE]).cast::<T>();
                    let to = |channel| plane.target.offset(places(channel)[TARGET]).cast::<T>();
                    let words: [T; N] = std::array::from_fn(|at| from(at).read_unaligned());
                    for (channel, word) in words.into_iter().enumerate() {
                        to(channel).write_unaligned(word);
                    }
                }
            }
        }
    }
}

/// For what [`Pixels`] takes, if `N` channels would fill a lane, and there are fewer but at least a
/// quarter as many. A pixel is moved as a whole lane, which runs over into the next few.
///
/// The plane has a vector of pixels and [`OVERRUN`] more. To `PACK`, a vector is one lane, since those
/// that overlap must be written in order.
pub(super) struct WidePixels<const N: usize, const PACK: bool>;

/// The most pixels that a lane runs over into.
pub(super) const OVERRUN: usize = 3;

impl<const N: usize, const PACK: bool> Mover for WidePixels<N, PACK> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        assert!(!PACK || S::BYTES == LANE);
        let (pixels, channels) = match PACK {
            true => (plane.rows, plane.columns.len),
            false => (plane.columns, plane.rows.len),
        };
        let at = |pixel, channel| match PACK {
            true => plane.at(pixel, channel),
            false => plane.at(channel, pixel),
        };
        let (squared, mut spare) = (pixels.len - OVERRUN, S::Vector::zeroed());
        let spare = (&raw mut spare).cast();
        // SAFETY: every lane ends within the plane's pixels. Lines past the last channel are a copy of
        // that one, or go to the spare vector.
        unsafe {
            for first in overlapping_steps(squared, S::BYTES * N / LANE) {
                lane_squares::<S, N, false>(
                    |row| match row {
                        _ if PACK => at(first + row, 0).0,
                        _ if row < channels => at(first, row).0,
                        _ => spare,
                    },
                    |column| match PACK {
                        true => at(first, column.min(channels - 1)).1,
                        false => at(first + column, 0).1,
                    },
                    N as isize * pixels.source(),
                );
            }
            for pixel in squared..pixels.len {
                for (target, source) in (0..channels).map(|channel| at(pixel, channel)) {
                    target.copy_from_nonoverlapping(source, LANE / N);
                }
            }
        }
    }
}
