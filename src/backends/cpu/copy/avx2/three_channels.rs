//! Streams three-channel images straight from registers, so that shuffles overlap with stores.

use std::arch::x86_64::*;
use std::ops::Range;

use super::super::plane::Plane;
use super::super::simd::{CACHE_LINE, Simd, Stores};
use super::Avx2;

/// Half a register. A byte shuffle works within each half.
const LANE: usize = 16;

/// The processor's own prefetching stops at the end of a page.
const PREFETCH_BYTES: usize = 4096;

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
/// As for [`Simd::stream_three_channels`].
#[target_feature(enable = "avx2")]
pub(super) unsafe fn stream(plane: Plane) -> bool {
    let Plane {
        size,
        rows,
        columns,
        ..
    } = plane;
    let (pack_masks, unpack_masks) = &MASKS[size.ilog2() as usize];
    let pixel = 3 * size as isize;
    // Otherwise no element might start a cache line.
    let is_aligned = plane.dst.addr().is_multiple_of(size);
    if is_aligned && columns.len == 3 && rows.dst == pixel && rows.len > CACHE_LINE {
        // SAFETY: the caller's promise, and the checks above.
        unsafe { pack(plane, pack_masks) };
    } else if is_aligned
        && rows.len == 3
        && columns.src == pixel
        && columns.len > CACHE_LINE
        && rows.dst.unsigned_abs().is_multiple_of(size)
    {
        // SAFETY: as above.
        unsafe { unpack(plane, unpack_masks) };
    } else {
        return false;
    }
    true
}

/// # Safety
///
/// As for [`stream`]. The destination is aligned and dense, with over 64 rows of three columns.
#[target_feature(enable = "avx2")]
unsafe fn pack(plane: Plane, masks: &Masks) {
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
            let channels =
                [0, 1, 2].map(|channel| _mm256_loadu_si256(plane.at(pixel, channel).1.cast()));
            let [a, b, c] = [0, 1, 2].map(|lane| gather(channels, &masks[lane]));
            _mm256_stream_si256(dst, _mm256_permute2x128_si256::<0x20>(a, b));
            _mm256_stream_si256(dst.add(1), _mm256_permute2x128_si256::<0x30>(c, a));
            _mm256_stream_si256(dst.add(2), _mm256_permute2x128_si256::<0x31>(b, c));
        }
    }
    for edge in outside(first..end, plane.rows.len) {
        // SAFETY: the caller's promise covers this part, which nothing has written.
        unsafe { plane.part(edge, 0..3).copy::<Avx2>(Stores::Cached) };
    }
}

/// # Safety
///
/// As for [`stream`]. The source is dense, with over 64 columns, and its three rows are aligned in
/// the destination.
#[target_feature(enable = "avx2")]
unsafe fn unpack(plane: Plane, masks: &Masks) {
    let step = CACHE_LINE / plane.size;
    // Each channel reaches a line boundary at a pixel of its own.
    let firsts = [0, 1, 2]
        .map(|channel| plane.at(channel, 0).0.addr().wrapping_neg() % CACHE_LINE / plane.size);
    let lines = plane.columns.len / step - 1;
    for line in 0..lines {
        for (channel, first) in firsts.into_iter().enumerate() {
            let pixel = first + line * step;
            let dst = plane.at(channel, pixel).0.cast::<__m256i>();
            let src = plane.at(0, pixel).1.cast::<__m128i>();
            Avx2::prefetch(
                src.cast::<u8>()
                    .wrapping_add(PREFETCH_BYTES + channel * CACHE_LINE),
            );
            for half in 0..2 {
                // SAFETY: `first < step`, so these `step` pixels are in the plane. They are twelve
                // lanes of the source, and one aligned cache line of this channel.
                unsafe {
                    let lanes = [0, 1, 2].map(|lane| src.add(6 * half + lane));
                    let pixels = lanes.map(|low| _mm256_loadu2_m128i(low.add(3), low));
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
