//! Packs and unpacks three-channel images with byte shuffles.
//!
//! The compiler finds no good ones for small elements. Large images are streamed straight from
//! registers, so that shuffles overlap with stores.

use std::arch::x86_64::*;
use std::ops::Range;

use super::super::plane::Plane;
use super::super::simd::{CACHE_LINE, Stores};
use super::Avx2;
use crate::backends::cpu::prefetch::Prefetcher;

/// Half a register. A byte shuffle works within each half.
const LANE: usize = 16;

/// For each of three output lanes, the bytes that it takes from each of three input lanes.
type Masks = [[[u8; LANE]; 3]; 3];

/// The masks that pack channels into pixels, and those that unpack them, by `log2(size)`.
const MASKS: [(Masks, Masks); 4] = [masks(1), masks(2), masks(4), masks(8)];

const fn masks(size: usize) -> (Masks, Masks) {
    // A shuffle gives zero for an index with its top bit set.
    let (mut pack, mut unpack) = ([[[0x80; LANE]; 3]; 3], [[[0x80; LANE]; 3]; 3]);
    let mut packed = 0;
    while packed < 3 * LANE {
        let (pixel, channel) = (packed / size / 3, packed / size % 3);
        let planar = pixel * size + packed % size;
        pack[packed / LANE][channel][packed % LANE] = planar as u8;
        unpack[channel][packed / LANE][planar] = (packed % LANE) as u8;
        packed += 1;
    }
    (pack, unpack)
}

/// Copies `plane` if it packs or unpacks three channels, and says whether it did.
///
/// # Safety
///
/// As for `Simd::copy_three_channels`.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn copy(plane: Plane, stores: Stores) -> bool {
    let Plane {
        size,
        rows,
        columns,
        ..
    } = plane;
    let (pack_masks, unpack_masks) = &MASKS[size.ilog2() as usize];
    let (pixel, register) = (3 * size as isize, 2 * LANE / size);
    // Unless the destination is aligned, no element might start a cache line.
    let streams = stores == Stores::Streamed
        && (plane.dst.addr() | rows.dst.unsigned_abs()).is_multiple_of(size);
    // SAFETY: the caller's promise, and the checks before each call.
    unsafe {
        if columns.len == 3 && rows.dst == pixel && rows.len >= register {
            match streams && rows.len > CACHE_LINE {
                true => stream_packed(plane, pack_masks),
                false => store_packed(plane, pack_masks),
            }
        } else if rows.len == 3 && columns.src == pixel && columns.len >= register {
            match streams && columns.len > CACHE_LINE {
                true => stream_unpacked(plane, unpack_masks),
                false => store_unpacked(plane, unpack_masks),
            }
        } else {
            return false;
        }
    }
    true
}

/// # Safety
///
/// As for [`copy`]. The destination is dense, with three columns of a register or more.
#[target_feature(enable = "avx2")]
unsafe fn store_packed(plane: Plane, masks: &Masks) {
    for pixel in overlapping_steps(plane.rows.len, 2 * LANE / plane.size) {
        let dst = plane.at(pixel, 0).0.cast::<[__m256i; 3]>();
        // SAFETY: a register of each channel is in the plane from `pixel`.
        unsafe { dst.write_unaligned(pack(plane, pixel, masks)) };
    }
}

/// # Safety
///
/// As for [`copy`]. The source is dense, with three rows of a register or more.
#[target_feature(enable = "avx2")]
unsafe fn store_unpacked(plane: Plane, masks: &Masks) {
    for pixel in overlapping_steps(plane.columns.len, 2 * LANE / plane.size) {
        // SAFETY: a register of each channel is in the plane from `pixel`.
        unsafe {
            let pixels = load_pixels(plane.at(0, pixel).1);
            for (channel, masks) in masks.iter().enumerate() {
                _mm256_storeu_si256(plane.at(channel, pixel).0.cast(), gather(pixels, masks));
            }
        }
    }
}

/// # Safety
///
/// As for [`copy`]. The destination is aligned and dense, with over 64 rows of three columns.
#[target_feature(enable = "avx2")]
unsafe fn stream_packed(plane: Plane, masks: &Masks) {
    let step = CACHE_LINE / plane.size;
    let starts_line = |&pixel: &usize| plane.at(pixel, 0).0.addr().is_multiple_of(CACHE_LINE);
    let first = (0..step)
        .find(starts_line)
        .expect("three and a power of two are coprime");
    let end = plane.rows.len - (plane.rows.len - first) % step;
    for pixel in (first..end).step_by(step / 2) {
        let dst = plane.at(pixel, 0).0.cast::<__m256i>();
        // SAFETY: a register of each channel is `step / 2` pixels, which end by `end`. They fill
        // three registers of the destination, at a multiple of 96 bytes from a cache line.
        unsafe {
            let [a, b, c] = pack(plane, pixel, masks);
            _mm256_stream_si256(dst, a);
            _mm256_stream_si256(dst.add(1), b);
            _mm256_stream_si256(dst.add(2), c);
        }
    }
    for edge in outside(first..end, plane.rows.len) {
        // SAFETY: the caller's promise covers this part, which nothing has written.
        unsafe { plane.part(edge, 0..3).copy::<Avx2>(Stores::Cached) };
    }
}

/// # Safety
///
/// As for [`copy`]. The source is dense, with over 64 columns, and its three rows are aligned in
/// the destination.
#[target_feature(enable = "avx2")]
unsafe fn stream_unpacked(plane: Plane, masks: &Masks) {
    let (step, prefetcher) = (CACHE_LINE / plane.size, Prefetcher::of_this_processor());
    // Each channel reaches a line boundary at a pixel of its own.
    let firsts = [0, 1, 2]
        .map(|channel| plane.at(channel, 0).0.addr().wrapping_neg() % CACHE_LINE / plane.size);
    let lines = plane.columns.len / step - 1;
    for line in 0..lines {
        for (channel, first) in firsts.into_iter().enumerate() {
            let pixel = first + line * step;
            let (dst, src) = (
                plane.at(channel, pixel).0.cast::<__m256i>(),
                plane.at(0, pixel).1,
            );
            prefetcher.after(src.wrapping_add(channel * CACHE_LINE), CACHE_LINE);
            for half in 0..2 {
                // SAFETY: `first < step`, so these `step` pixels are in the plane. They are twelve
                // lanes of the source, and one aligned cache line of this channel.
                unsafe {
                    let pixels = load_pixels(src.add(6 * LANE * half));
                    _mm256_stream_si256(dst.add(half), gather(pixels, &masks[channel]));
                }
            }
        }
    }
    for (channel, first) in firsts.into_iter().enumerate() {
        for edge in outside(first..first + lines * step, plane.columns.len) {
            // SAFETY: the caller's promise covers this part, which nothing has written.
            unsafe {
                plane
                    .part(channel..channel + 1, edge)
                    .copy::<Avx2>(Stores::Cached)
            };
        }
    }
}

/// The pixels that a register of each channel makes.
///
/// # Safety
///
/// Each of the plane's three source columns is dense and readable for a register from `pixel`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn pack(plane: Plane, pixel: usize, masks: &Masks) -> [__m256i; 3] {
    // SAFETY: the caller's promise.
    let load = |channel| unsafe { _mm256_loadu_si256(plane.at(pixel, channel).1.cast()) };
    let channels = [load(0), load(1), load(2)];
    let lane = |lane: usize| gather(channels, &masks[lane]);
    let (a, b, c) = (lane(0), lane(1), lane(2));
    [
        _mm256_permute2x128_si256::<0x20>(a, b),
        _mm256_permute2x128_si256::<0x30>(c, a),
        _mm256_permute2x128_si256::<0x31>(b, c),
    ]
}

/// Three lanes of pixels in the low halves of the registers, and the next three in the high.
///
/// # Safety
///
/// Six lanes at `src` are readable.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_pixels(src: *const u8) -> [__m256i; 3] {
    let lanes = src.cast::<__m128i>();
    // SAFETY: the caller's promise.
    let load = |lane| unsafe { _mm256_loadu2_m128i(lanes.add(lane + 3), lanes.add(lane)) };
    [load(0), load(1), load(2)]
}

#[inline]
#[target_feature(enable = "avx2")]
fn gather(inputs: [__m256i; 3], masks: &[[u8; LANE]; 3]) -> __m256i {
    let pick = |index: usize| {
        let mask = _mm256_broadcastsi128_si256(bytemuck::cast(masks[index]));
        _mm256_shuffle_epi8(inputs[index], mask)
    };
    _mm256_or_si256(_mm256_or_si256(pick(0), pick(1)), pick(2))
}

/// The parts of `0..len` before and after `middle` that hold anything.
fn outside(middle: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    [0..middle.start, middle.end..len]
        .into_iter()
        .filter(|edge| !edge.is_empty())
}

/// The starts of steps that cover `0..len`. The last steps back over its neighbour to fit.
#[inline]
fn overlapping_steps(len: usize, step: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(step)).map(move |index| (index * step).min(len - step))
}
