//! The AVX2 version of the copy loops.

mod three_channels;

use std::arch::x86_64::*;
use std::ptr::copy_nonoverlapping;

use super::kernels::Kernel;
use super::plane::Plane;
use super::simd::{CACHE_LINE, Simd, Stores, TILE_COLUMN_BYTES};
use crate::backends::cpu::prefetch::Prefetcher;

pub(super) struct Avx2;

impl Simd for Avx2 {
    #[target_feature(enable = "avx2")]
    unsafe fn run<K: Kernel>(plane: Plane) {
        // SAFETY: the caller's promise.
        unsafe { K::copy::<Self>(plane) }
    }

    #[inline(always)]
    unsafe fn transpose_tile<T: Copy>(plane: Plane) {
        // SAFETY: the caller's promise, and `N` elements fill half a register.
        unsafe {
            match size_of::<T>() {
                1 => transpose_squares::<16>(plane),
                2 => transpose_squares::<8>(plane),
                4 => transpose_squares::<4>(plane),
                _ => transpose_squares::<2>(plane),
            }
        }
    }

    #[target_feature(enable = "avx2")]
    unsafe fn stream(dst: *mut u8, src: *const u8, len: usize) {
        // Streaming part of a cache line is slower than not streaming at all.
        let head = len.min(dst.addr().wrapping_neg() % CACHE_LINE);
        let tail = len - (len - head) % CACHE_LINE;
        // SAFETY: the three parts make up `0..len`, and the streamed one is aligned.
        unsafe {
            if head != 0 {
                copy_nonoverlapping(src, dst, head);
            }
            for line in 0..(tail - head) / CACHE_LINE {
                let (dst, src) = (
                    dst.add(head).cast::<__m256i>(),
                    src.add(head).cast::<__m256i>(),
                );
                _mm256_stream_si256(dst.add(2 * line), _mm256_loadu_si256(src.add(2 * line)));
                _mm256_stream_si256(
                    dst.add(2 * line + 1),
                    _mm256_loadu_si256(src.add(2 * line + 1)),
                );
            }
            if tail != len {
                copy_nonoverlapping(src.add(tail), dst.add(tail), len - tail);
            }
        }
    }

    unsafe fn copy_three_channels(plane: Plane, stores: Stores) -> bool {
        // SAFETY: the caller's promise.
        unsafe { three_channels::copy(plane, stores) }
    }

    fn finish_streaming() {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { _mm_sfence() }
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        Prefetcher::ALWAYS.now(address, CACHE_LINE);
    }
}

/// Transposes two `N` by `N` squares at once, one in each half of the registers.
///
/// # Safety
///
/// As for [`Simd::transpose_tile`], and `N` elements are 16 bytes.
#[inline(always)]
unsafe fn transpose_squares<const N: usize>(plane: Plane) {
    // SAFETY: AVX2 is present, each load is a column of the tile, and each store a row of it.
    unsafe {
        let mut lines = [_mm256_setzero_si256(); N];
        for (column, line) in lines.iter_mut().enumerate() {
            *line = _mm256_loadu2_m128i(
                plane.at(0, column + N).1.cast(),
                plane.at(0, column).1.cast(),
            );
        }
        // Riffling the two halves of a square log2(N) times transposes it.
        for _ in 0..N.ilog2() {
            let before = lines;
            for pair in 0..N / 2 {
                let (a, b) = (before[pair], before[pair + N / 2]);
                (lines[2 * pair], lines[2 * pair + 1]) = match TILE_COLUMN_BYTES / N {
                    1 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                    2 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                    4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                    _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
                };
            }
        }
        for (row, &line) in lines.iter().enumerate() {
            _mm256_storeu_si256(plane.at(row, 0).0.cast(), line);
        }
    }
}
