//! SSE2, AVX2 and AVX-512.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bytemuck::cast;
use half::f16;
use raw_cpuid::CpuId;

use super::pick::Pick;
use super::vector::{CACHE_LINE, Class, MAX_LANES, Simd, VectorOp, Vectorise};

pub(super) const LANES: [usize; 3] = [1, 2, 4];
pub(super) const CAN_STREAM: bool = true;

/// An atomic, since a fork could leave a `OnceLock` locked.
#[inline]
fn remembered(memory: &AtomicU8, find: fn() -> u8) -> u8 {
    if memory.load(Relaxed) == u8::MAX {
        memory.store(find(), Relaxed);
    }
    memory.load(Relaxed)
}

#[inline]
pub(super) fn widest() -> u8 {
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    static WIDEST: AtomicU8 = AtomicU8::new(u8::MAX);
    remembered(&WIDEST, || match has!("avx2" "fma" "f16c") {
        true => 1 + u8::from(has!("avx512f" "avx512bw" "avx512dq" "avx512vl")),
        false => 0,
    })
}

/// A Xeon's own prefetching stops at the end of each page. An EPYC's keeps up by itself, and ours
/// was measured to slow it by a fifth.
#[inline]
pub(crate) fn reads_need_prefetching() -> bool {
    static IS_INTEL: AtomicU8 = AtomicU8::new(u8::MAX);
    remembered(&IS_INTEL, || {
        let vendor = CpuId::new().get_vendor_info();
        u8::from(vendor.is_some_and(|vendor| vendor.as_str() == "GenuineIntel"))
    }) == 1
}

/// The largest cache that one core reaches, if the processor says. The C library may give the sum of
/// all that the package has.
#[inline]
pub(super) fn last_cache_bytes() -> Option<usize> {
    static MEBIBYTES: AtomicU8 = AtomicU8::new(u8::MAX);
    let mebibytes = remembered(&MEBIBYTES, || {
        let caches = CpuId::new().get_cache_parameters().into_iter().flatten();
        let sizes = caches.map(|cache| {
            let lines = cache.sets() * cache.associativity() * cache.physical_line_partitions();
            lines * cache.coherency_line_size()
        });
        (sizes.max().unwrap_or(0) >> 20).min(usize::from(u8::MAX - 1)) as u8
    });
    (mebibytes > 0).then_some(usize::from(mebibytes) << 20)
}

/// Starts loading an address, which need not be valid, into the `NEAREST` cache or the next.
#[inline(always)]
pub(crate) fn prefetch<const NEAREST: bool>(address: *const u8) {
    // SAFETY: every x86-64 has SSE, and a prefetch never faults.
    unsafe {
        match NEAREST {
            true => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            false => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
}

/// Orders this thread's streamed stores, which locks and atomics do not.
#[inline]
pub(super) fn finish_streaming() {
    // SAFETY: every x86-64 has SSE.
    unsafe { _mm_sfence() };
}

/// # Safety
/// `level` is at most [`widest`].
#[inline(always)]
pub(super) unsafe fn run<V: Vectorise>(level: u8, work: V, out: &mut [MaybeUninit<V::Item>]) {
    match level {
        0 => sse2(work, out),
        // SAFETY: `widest` detected these features.
        1 => unsafe { avx2(work, out) },
        // SAFETY: `widest` detected these too.
        _ => unsafe { avx512(work, out) },
    }
}

#[inline(never)]
fn sse2<V: Vectorise>(work: V, out: &mut [MaybeUninit<V::Item>]) {
    work.run::<Sse2>(out);
}

#[target_feature(enable = "avx2,fma,f16c")]
fn avx2<V: Vectorise>(work: V, out: &mut [MaybeUninit<V::Item>]) {
    work.run::<Avx2>(out);
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
fn avx512<V: Vectorise>(work: V, out: &mut [MaybeUninit<V::Item>]) {
    work.run::<Avx512>(out);
}

/// Proof that the processor has AVX-512 with VBMI.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Picker(());

impl Picker {
    /// `level` is at most [`widest`].
    #[inline]
    pub(super) fn new(level: u8) -> Option<Self> {
        (level == 2 && is_x86_feature_detected!("avx512vbmi")).then_some(Self(()))
    }

    /// Fills a pick's part of `count` arrays. The target and the source move by `steps` for each.
    ///
    /// # Safety
    /// The arrays are writable, and the bytes at their offsets initialised. No others are touched.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    pub(crate) unsafe fn repeat(
        self,
        pick: &Pick,
        (target, source): (*mut u8, *const u8),
        steps: [isize; 2],
        count: usize,
    ) {
        let (mut to, mut from) = (
            target.wrapping_add(pick.to),
            source.wrapping_offset(pick.from),
        );
        let (places, [low, high]) = (cast(pick.places), cast(pick.read));
        for _ in 0..count {
            // SAFETY: the caller's promise, and the masks have only those bytes.
            unsafe {
                let low = _mm512_maskz_loadu_epi8(low, from.cast());
                let high = _mm512_maskz_loadu_epi8(high, from.wrapping_add(CACHE_LINE).cast());
                _mm512_mask_storeu_epi8(
                    to.cast(),
                    pick.written,
                    _mm512_permutex2var_epi8(low, places, high),
                );
            }
            (to, from) = (to.wrapping_offset(steps[0]), from.wrapping_offset(steps[1]));
        }
    }
}

/// The methods that differ only in the names of their instructions.
macro_rules! stream_and_riffle {
    ($stream:ident; $($size:pat => $low:ident $high:ident,)*) => {
        #[inline(always)]
        unsafe fn stream(to: *mut u8, vector: Self::Vector) {
            // SAFETY: the caller's promise, on a processor that has `Self`.
            unsafe { $stream(to.cast(), vector) }
        }

        #[inline(always)]
        fn riffle(size: usize, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2] {
            // SAFETY: the processor has `Self`.
            unsafe { match size { $($size => [$low(a, b), $high(a, b)],)* } }
        }
    };
}

/// Defines `mul_add` from the instructions for both floats, and for each size of integer.
macro_rules! mul_add {
    ($single:ident $double:ident; $($size:literal => $mul:ident $add:ident,)*) => {
        #[cfg(feature = "ops")]
        #[inline(always)]
        fn mul_add(is_float: bool, size: usize, [a, b, c]: [Self::Vector; 3]) -> Option<Self::Vector> {
            // SAFETY: the processor has `Self`.
            unsafe {
                match (is_float, size) {
                    (true, 4) => Some(cast($single(cast(a), cast(b), cast(c)))),
                    (true, 8) => Some(cast($double(cast(a), cast(b), cast(c)))),
                    $((false, $size) => Some($add($mul(a, b), c)),)*
                    _ => None,
                }
            }
        }
    };
}

/// Combines integers of one size, from the instructions for each operation.
macro_rules! integers {
    ($op:ident $class:ident $a:ident $b:ident; $add:ident $min:ident $max:ident $umin:ident $umax:ident) => {
        match ($op, $class) {
            (VectorOp::Add, _) => $add($a, $b),
            (VectorOp::Min, Class::Signed) => $min($a, $b),
            (VectorOp::Max, Class::Signed) => $max($a, $b),
            (VectorOp::Min, _) => $umin($a, $b),
            (VectorOp::Max, _) => $umax($a, $b),
        }
    };
}

/// Shifts each lane down, unless the second lane is what is wanted.
macro_rules! second {
    ($vector:ident, $bytes:ident, $shift:ident, $second_lane:expr) => {
        match $bytes {
            1 => $shift::<1>($vector),
            2 => $shift::<2>($vector),
            4 => $shift::<4>($vector),
            8 => $shift::<8>($vector),
            _ => $second_lane,
        }
    };
}

struct Sse2;

impl Simd for Sse2 {
    const FMA: bool = cfg!(target_feature = "fma");
    type Vector = __m128i;

    stream_and_riffle! { _mm_stream_si128;
        1 => _mm_unpacklo_epi8 _mm_unpackhi_epi8,
        2 => _mm_unpacklo_epi16 _mm_unpackhi_epi16,
        4 => _mm_unpacklo_epi32 _mm_unpackhi_epi32,
        _ => _mm_unpacklo_epi64 _mm_unpackhi_epi64,
    }
}

struct Avx2;

impl Simd for Avx2 {
    const FMA: bool = true;
    type Vector = __m256i;

    mul_add! { _mm256_fmadd_ps _mm256_fmadd_pd;
        2 => _mm256_mullo_epi16 _mm256_add_epi16,
        4 => _mm256_mullo_epi32 _mm256_add_epi32,
    }

    #[inline(always)]
    fn second(vector: __m256i, bytes: usize) -> __m256i {
        // SAFETY: the processor has AVX2.
        unsafe {
            second!(
                vector,
                bytes,
                _mm256_bsrli_epi128,
                _mm256_permute2x128_si256::<1>(vector, vector)
            )
        }
    }

    #[inline(always)]
    fn combine(op: VectorOp, class: Class, size: usize, a: __m256i, b: __m256i) -> Option<__m256i> {
        // An extreme keeps a NaN in its second operand. All ones is a NaN too.
        macro_rules! with {
            ($add:ident $min:ident $max:ident $compare:ident $or:ident) => {{
                let (a, b) = (cast(a), cast(b));
                cast(match op {
                    VectorOp::Add => $add(a, b),
                    VectorOp::Min => $or($min(b, a), $compare::<_CMP_UNORD_Q>(b, b)),
                    _ => $or($max(b, a), $compare::<_CMP_UNORD_Q>(b, b)),
                })
            }};
        }
        // SAFETY: the processor has AVX2.
        Some(unsafe {
            match size {
                4 if class == Class::Float => {
                    with!(_mm256_add_ps _mm256_min_ps _mm256_max_ps _mm256_cmp_ps _mm256_or_ps)
                }
                _ if class == Class::Float => {
                    with!(_mm256_add_pd _mm256_min_pd _mm256_max_pd _mm256_cmp_pd _mm256_or_pd)
                }
                1 => {
                    integers!(op class a b; _mm256_add_epi8 _mm256_min_epi8 _mm256_max_epi8 _mm256_min_epu8 _mm256_max_epu8)
                }
                2 => {
                    integers!(op class a b; _mm256_add_epi16 _mm256_min_epi16 _mm256_max_epi16 _mm256_min_epu16 _mm256_max_epu16)
                }
                4 => {
                    integers!(op class a b; _mm256_add_epi32 _mm256_min_epi32 _mm256_max_epi32 _mm256_min_epu32 _mm256_max_epu32)
                }
                _ if op == VectorOp::Add => _mm256_add_epi64(a, b),
                _ => return None,
            }
        })
    }

    stream_and_riffle! { _mm256_stream_si256;
        1 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
        2 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
        4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
        _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64,
    }

    #[inline(always)]
    fn transpose_lanes([a, b, c, d]: [__m256i; MAX_LANES]) -> [__m256i; MAX_LANES] {
        // SAFETY: the processor has AVX2.
        unsafe {
            let lows = _mm256_permute2x128_si256::<0x20>(a, b);
            [lows, _mm256_permute2x128_si256::<0x31>(a, b), c, d]
        }
    }

    #[inline(always)]
    unsafe fn load_lanes(from: *const u8, pitch: isize) -> __m256i {
        // SAFETY: the caller's promise, on a processor that has AVX2.
        unsafe { _mm256_loadu2_m128i(from.offset(pitch).cast(), from.cast()) }
    }

    #[inline(always)]
    unsafe fn store_lanes(to: *mut u8, pitch: isize, vector: __m256i) {
        // SAFETY: the caller's promise, on a processor that has AVX2.
        unsafe { _mm256_storeu2_m128i(to.offset(pitch).cast(), to.cast(), vector) }
    }

    #[inline(always)]
    fn widen(halves: [f16; 16]) -> [f32; 16] {
        let [low, high]: [__m128i; 2] = cast(halves);
        // SAFETY: the processor has F16C.
        unsafe { cast([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)]) }
    }

    #[inline(always)]
    fn widen_bf16(halves: [u16; 16]) -> [u32; 16] {
        let [low, high]: [__m128i; 2] = cast(halves);
        // SAFETY: the processor has AVX2.
        unsafe {
            cast([
                _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(low)),
                _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(high)),
            ])
        }
    }

    #[inline(always)]
    fn narrow(singles: [f32; 16]) -> [f16; 16] {
        let [low, high]: [__m256; 2] = cast(singles);
        // SAFETY: the processor has F16C.
        unsafe {
            cast([
                _mm256_cvtps_ph::<NEAREST>(low),
                _mm256_cvtps_ph::<NEAREST>(high),
            ])
        }
    }
}

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

struct Avx512;

impl Simd for Avx512 {
    const FMA: bool = true;
    type Vector = __m512i;

    mul_add! { _mm512_fmadd_ps _mm512_fmadd_pd;
        4 => _mm512_mullo_epi32 _mm512_add_epi32,
        8 => _mm512_mullo_epi64 _mm512_add_epi64,
    }

    #[inline(always)]
    fn second(vector: __m512i, bytes: usize) -> __m512i {
        // SAFETY: the processor has AVX-512.
        unsafe {
            match bytes {
                32 => _mm512_shuffle_i64x2::<0x4e>(vector, vector),
                _ => second!(
                    vector,
                    bytes,
                    _mm512_bsrli_epi128,
                    _mm512_shuffle_i64x2::<0xb1>(vector, vector)
                ),
            }
        }
    }

    #[inline(always)]
    fn combine(op: VectorOp, class: Class, size: usize, a: __m512i, b: __m512i) -> Option<__m512i> {
        // An extreme keeps a NaN in its second operand, and the mask one in `b`.
        macro_rules! with {
            ($add:ident $min:ident $max:ident $compare:ident) => {{
                let (a, b) = (cast(a), cast(b));
                cast(match op {
                    VectorOp::Add => $add(a, b),
                    VectorOp::Min => $min(b, $compare::<_CMP_ORD_Q>(b, b), b, a),
                    _ => $max(b, $compare::<_CMP_ORD_Q>(b, b), b, a),
                })
            }};
        }
        // SAFETY: the processor has AVX-512.
        Some(unsafe {
            match size {
                4 if class == Class::Float => {
                    with!(_mm512_add_ps _mm512_mask_min_ps _mm512_mask_max_ps _mm512_cmp_ps_mask)
                }
                _ if class == Class::Float => {
                    with!(_mm512_add_pd _mm512_mask_min_pd _mm512_mask_max_pd _mm512_cmp_pd_mask)
                }
                1 => {
                    integers!(op class a b; _mm512_add_epi8 _mm512_min_epi8 _mm512_max_epi8 _mm512_min_epu8 _mm512_max_epu8)
                }
                2 => {
                    integers!(op class a b; _mm512_add_epi16 _mm512_min_epi16 _mm512_max_epi16 _mm512_min_epu16 _mm512_max_epu16)
                }
                4 => {
                    integers!(op class a b; _mm512_add_epi32 _mm512_min_epi32 _mm512_max_epi32 _mm512_min_epu32 _mm512_max_epu32)
                }
                _ => {
                    integers!(op class a b; _mm512_add_epi64 _mm512_min_epi64 _mm512_max_epi64 _mm512_min_epu64 _mm512_max_epu64)
                }
            }
        })
    }

    stream_and_riffle! { _mm512_stream_si512;
        1 => _mm512_unpacklo_epi8 _mm512_unpackhi_epi8,
        2 => _mm512_unpacklo_epi16 _mm512_unpackhi_epi16,
        4 => _mm512_unpacklo_epi32 _mm512_unpackhi_epi32,
        _ => _mm512_unpacklo_epi64 _mm512_unpackhi_epi64,
    }

    #[inline(always)]
    fn transpose_lanes([a, b, c, d]: [__m512i; MAX_LANES]) -> [__m512i; MAX_LANES] {
        macro_rules! evens_and_odds {
            ($a:ident, $b:ident) => {
                // SAFETY: the processor has AVX-512.
                unsafe {
                    (
                        _mm512_shuffle_i64x2::<0x88>($a, $b),
                        _mm512_shuffle_i64x2::<0xdd>($a, $b),
                    )
                }
            };
        }
        let ((a, b), (c, d)) = (evens_and_odds!(a, b), evens_and_odds!(c, d));
        let ((a, c), (b, d)) = (evens_and_odds!(a, c), evens_and_odds!(b, d));
        [a, b, c, d]
    }

    #[inline(always)]
    unsafe fn load_lanes(from: *const u8, pitch: isize) -> __m512i {
        // SAFETY: the caller's promise, on a processor that has AVX-512, and so AVX2.
        unsafe {
            let low = _mm512_castsi256_si512(Avx2::load_lanes(from, pitch));
            _mm512_inserti64x4::<1>(low, Avx2::load_lanes(from.offset(2 * pitch), pitch))
        }
    }

    #[inline(always)]
    unsafe fn store_lanes(to: *mut u8, pitch: isize, vector: __m512i) {
        let [low, high]: [__m256i; 2] = cast(vector);
        // SAFETY: the caller's promise, on a processor that has AVX-512, and so AVX2.
        unsafe {
            Avx2::store_lanes(to, pitch, low);
            Avx2::store_lanes(to.offset(2 * pitch), pitch, high);
        }
    }

    #[inline(always)]
    fn widen(halves: [f16; 16]) -> [f32; 16] {
        // SAFETY: the processor has AVX-512.
        unsafe { cast(_mm512_cvtph_ps(cast(halves))) }
    }

    #[inline(always)]
    fn widen_bf16(halves: [u16; 16]) -> [u32; 16] {
        // SAFETY: the processor has AVX-512.
        unsafe { cast(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(cast(halves)))) }
    }

    #[inline(always)]
    fn narrow(singles: [f32; 16]) -> [f16; 16] {
        // SAFETY: the processor has AVX-512.
        unsafe { cast(_mm512_cvtps_ph::<NEAREST>(cast(singles))) }
    }
}
