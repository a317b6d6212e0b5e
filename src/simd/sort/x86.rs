//! What the quicksort needs, in AVX2 and AVX-512.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::cast;

use super::key::Key;
use super::quick::{self, Comparing};

macro_rules! entries {
    ($($set:ident with $features:literal: $sort:ident $split:ident $few:ident;)*) => {$(
        #[target_feature(enable = $features)]
        pub(super) fn $sort<K: Key>(keys: &mut [K]) {
            quick::sort::<$set, K>(keys, |keys| $few(keys));
        }

        #[target_feature(enable = $features)]
        pub(super) fn $split<K: Key>(keys: &mut [K]) -> Range<usize> {
            quick::split::<$set, K>(keys, &|keys| $few(keys))
        }

        #[inline(never)]
        #[target_feature(enable = $features)]
        fn $few<K: Key>(keys: &mut [K]) {
            quick::sort_few::<$set, K>(keys);
        }
    )*};
}

entries! {
    Avx2 with "avx2,popcnt": sort_avx2 split_avx2 sort_few_avx2;
    Avx512 with "avx512f,popcnt": sort_avx512 split_avx512 sort_few_avx512;
}

const PLACES: [i32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
// SAFETY: any bits are a vector.
const HALF_PLACES: __m256i = unsafe { std::mem::transmute([0, 1, 2, 3, 4, 5, 6, 7]) };

/// For each mask of 8 bits, the places of those that are set, and then of the others.
static SET_FIRST: [[u8; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0usize);
    while at < 256 * 8 {
        let (mask, place) = (at / 8, at % 8);
        let set_before = (mask & ((1 << place) - 1)).count_ones() as usize;
        let to = match mask >> place & 1 {
            1 => set_before,
            _ => mask.count_ones() as usize + place - set_before,
        };
        table[mask][to] = place as u8;
        at += 1;
    }
    table
};

#[inline(always)]
fn set_first(mask: u8) -> __m128i {
    cast([SET_FIRST[usize::from(mask)], [0; 8]])
}

/// Only the entries above name it.
struct Avx2;

impl Comparing for Avx2 {
    type Vector = __m256i;

    #[inline(always)]
    unsafe fn load(from: *const i32, words: usize, rest: __m256i) -> __m256i {
        // SAFETY: the caller's promise, on a processor that has AVX2.
        unsafe {
            let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), HALF_PLACES);
            _mm256_blendv_epi8(rest, _mm256_maskload_epi32(from, mask), mask)
        }
    }

    #[inline(always)]
    unsafe fn store(to: *mut i32, words: usize, vector: __m256i) {
        // SAFETY: the caller's promise, on a processor that has AVX2.
        unsafe {
            // A masked store is very slow on some of AMD's.
            match words {
                0 => {}
                8 => _mm256_storeu_si256(to.cast(), vector),
                _ => _mm256_maskstore_epi32(
                    to,
                    _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), HALF_PLACES),
                    vector,
                ),
            }
        }
    }

    #[inline(always)]
    fn order(size: usize, a: __m256i, b: __m256i) -> [__m256i; 2] {
        // SAFETY: the processor has AVX2.
        unsafe {
            if size == 4 {
                return [_mm256_min_epi32(a, b), _mm256_max_epi32(a, b)];
            }
            let change = _mm256_and_si256(_mm256_cmpgt_epi64(a, b), _mm256_xor_si256(a, b));
            [_mm256_xor_si256(a, change), _mm256_xor_si256(b, change)]
        }
    }

    #[inline(always)]
    fn swap(vector: __m256i, pattern: usize) -> __m256i {
        // SAFETY: the processor has AVX2.
        unsafe {
            _mm256_permutevar8x32_epi32(
                vector,
                _mm256_xor_si256(HALF_PLACES, _mm256_set1_epi32(pattern as i32)),
            )
        }
    }

    #[inline(always)]
    fn blend(clear: __m256i, set: __m256i, bit: usize) -> __m256i {
        // SAFETY: the processor has AVX2.
        unsafe {
            let bit = _mm256_set1_epi32(bit as i32);
            _mm256_blendv_epi8(
                clear,
                set,
                _mm256_cmpeq_epi32(_mm256_and_si256(HALF_PLACES, bit), bit),
            )
        }
    }

    #[inline(always)]
    fn part(size: usize, keys: __m256i, pivot: __m256i) -> (__m256i, usize) {
        // SAFETY: the processor has AVX2.
        unsafe {
            let is_below = match size {
                4 => _mm256_cmpgt_epi32(pivot, keys),
                _ => _mm256_cmpgt_epi64(pivot, keys),
            };
            let words = _mm256_movemask_ps(cast(is_below)) as u8;
            let parted = _mm256_permutevar8x32_epi32(keys, _mm256_cvtepu8_epi32(set_first(words)));
            (parted, words.count_ones() as usize * 4 / size)
        }
    }
}

/// Likewise.
struct Avx512;

impl Comparing for Avx512 {
    type Vector = __m512i;

    #[inline(always)]
    unsafe fn load(from: *const i32, words: usize, rest: __m512i) -> __m512i {
        // SAFETY: the caller's promise, on a processor that has AVX-512.
        unsafe { _mm512_mask_loadu_epi32(rest, !(u32::MAX << words) as u16, from) }
    }

    #[inline(always)]
    unsafe fn store(to: *mut i32, words: usize, vector: __m512i) {
        // SAFETY: the caller's promise, on a processor that has AVX-512.
        unsafe { _mm512_mask_storeu_epi32(to, !(u32::MAX << words) as u16, vector) }
    }

    #[inline(always)]
    fn order(size: usize, a: __m512i, b: __m512i) -> [__m512i; 2] {
        // SAFETY: the processor has AVX-512.
        unsafe {
            match size {
                4 => [_mm512_min_epi32(a, b), _mm512_max_epi32(a, b)],
                _ => [_mm512_min_epi64(a, b), _mm512_max_epi64(a, b)],
            }
        }
    }

    #[inline(always)]
    fn swap(vector: __m512i, pattern: usize) -> __m512i {
        // SAFETY: the processor has AVX-512.
        unsafe {
            _mm512_permutexvar_epi32(
                _mm512_xor_si512(cast(PLACES), _mm512_set1_epi32(pattern as i32)),
                vector,
            )
        }
    }

    #[inline(always)]
    fn blend(clear: __m512i, set: __m512i, bit: usize) -> __m512i {
        // SAFETY: the processor has AVX-512.
        unsafe {
            _mm512_mask_blend_epi32(
                _mm512_test_epi32_mask(cast(PLACES), _mm512_set1_epi32(bit as i32)),
                clear,
                set,
            )
        }
    }

    #[inline(always)]
    fn part(size: usize, keys: __m512i, pivot: __m512i) -> (__m512i, usize) {
        // SAFETY: the processor has AVX-512.
        unsafe {
            if size == 8 {
                let below = _mm512_cmplt_epi64_mask(keys, pivot);
                let places = _mm512_cvtepu8_epi64(set_first(below));
                return (
                    _mm512_permutexvar_epi64(places, keys),
                    below.count_ones() as usize,
                );
            }
            let below = _mm512_cmplt_epi32_mask(keys, pivot);
            // The others go to the end in reverse, which needs no count.
            let others = Self::swap(_mm512_maskz_compress_epi32(!below, keys), 15);
            (
                _mm512_mask_compress_epi32(others, below, keys),
                below.count_ones() as usize,
            )
        }
    }
}
