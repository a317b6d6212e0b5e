//! Processors with one instruction set: NEON on AArch64, and elsewhere what the compiler finds.

use std::mem::MaybeUninit;

use super::pick::Pick;
use super::vector::{Simd, Vectorise};

pub(super) const LANES: [usize; 1] = [1];
pub(super) const CAN_STREAM: bool = false;

#[inline]
pub(super) fn widest() -> u8 {
    0
}

#[inline]
pub(crate) fn reads_need_prefetching() -> bool {
    false
}

#[inline]
pub(super) fn last_cache_bytes() -> Option<usize> {
    None
}

#[inline]
pub(crate) fn prefetch<const NEAREST: bool>(_address: *const u8) {}

#[inline]
pub(super) fn finish_streaming() {}

/// # Safety
/// There is nothing to keep: every processor of the target has the one level.
#[inline(never)]
pub(super) unsafe fn run<V: Vectorise>(_level: u8, work: V, out: &mut [MaybeUninit<V::Item>]) {
    work.run::<Baseline>(out);
}

/// There is none, since no load here can leave bytes out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Picker {}

impl Picker {
    pub(super) fn new(_level: u8) -> Option<Self> {
        None
    }

    /// # Safety
    /// It cannot be called.
    pub(crate) unsafe fn repeat(self, _: &Pick, _: (*mut u8, *const u8), _: [isize; 2], _: usize) {
        match self {}
    }
}

struct Baseline;

#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
impl Simd for Baseline {
    const FMA: bool = true;
    type Vector = std::arch::aarch64::uint8x16_t;

    #[inline(always)]
    fn riffle(size: usize, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2] {
        use bytemuck::cast;
        use std::arch::aarch64::*;

        macro_rules! zip {
            ($low:ident $high:ident) => {
                [cast($low(cast(a), cast(b))), cast($high(cast(a), cast(b)))]
            };
        }
        // SAFETY: NEON is part of AArch64.
        unsafe {
            match size {
                1 => zip!(vzip1q_u8 vzip2q_u8),
                2 => zip!(vzip1q_u16 vzip2q_u16),
                4 => zip!(vzip1q_u32 vzip2q_u32),
                _ => zip!(vzip1q_u64 vzip2q_u64),
            }
        }
    }
}

#[cfg(not(all(target_arch = "aarch64", target_endian = "little")))]
impl Simd for Baseline {
    const FMA: bool = cfg!(target_feature = "fma");
    type Vector = u128;

    #[inline(always)]
    fn riffle(size: usize, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2] {
        let both = [a, b].map(u128::to_ne_bytes);
        let byte = |at: usize| both[at / size % 2][at / size / 2 * size + at % size];
        [0, super::LANE]
            .map(|start| u128::from_ne_bytes(std::array::from_fn(|at| byte(start + at))))
    }
}
