//! The loop that turns a few channels into pixels, or back. The compiler makes vector shuffles of it,
//! for up to eight channels.

use std::marker::PhantomData;

use super::plane::{Mover, Plane, cuts};
use crate::layout::nest::{SOURCE, TARGET};
use crate::simd::{READ_AHEAD, Simd, prefetch_all};

/// A far source is asked for so much of each channel at a time.
const STEP: usize = 256;

/// For `N` dense channels of `T`s. With `PACK` they are the source's columns, and there is no gap between
/// target rows. Otherwise they are the target's rows, and there is no gap between source columns.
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
        let step = if plane.prefetches {
            STEP / size
        } else {
            pixels
        };
        for run in cuts(pixels, step) {
            for channel in (0..N).filter(|_| plane.prefetches) {
                let next = match PACK {
                    true => planar(run.start, channel),
                    false => packed(run.start, 0) + (channel * STEP) as isize,
                };
                prefetch_all::<false>(
                    plane.source.wrapping_offset(next).wrapping_add(READ_AHEAD),
                    STEP,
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
