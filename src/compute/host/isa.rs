//! Chooses the instruction set at run time, and compiles a loop once for each.

use std::mem::MaybeUninit;

/// A loop to compile for every instruction set. Mark `run` as `#[inline(always)]`.
pub(crate) trait Vectorise {
    /// What the loop fills.
    type Item;

    /// Runs the loop. `FMA` says whether a fused multiply-add is a single instruction.
    ///
    /// `out` is an argument of its own because only then does the compiler know that nothing
    /// aliases it, and vectorise without checking.
    fn run<const FMA: bool>(self, out: &mut [MaybeUninit<Self::Item>]);
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// What every processor of the build's target has. On AArch64 that includes NEON.
    pub(crate) const PORTABLE: Self = Self(Level::Portable);

    /// The widest that this processor has.
    #[inline]
    pub(crate) fn best() -> Self {
        static BEST: std::sync::OnceLock<Isa> = std::sync::OnceLock::new();
        *BEST.get_or_init(|| Self::available().pop().unwrap_or(Self::PORTABLE))
    }

    /// All that this processor has, narrowest first.
    pub(crate) fn available() -> Vec<Self> {
        let wider: [Option<Self>; _] = [
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(Self(Level::Avx2)),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(Self(Level::Avx512)),
        ];
        [Self::PORTABLE]
            .into_iter()
            .chain(wider.into_iter().flatten())
            .collect()
    }

    #[inline]
    pub(crate) fn run<V: Vectorise>(self, work: V, out: &mut [MaybeUninit<V::Item>]) {
        match self.0 {
            Level::Portable => portable(work, out),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` makes this level, after detecting its features.
            Level::Avx2 => unsafe { x86::avx2(work, out) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512 => unsafe { x86::avx512(work, out) },
        }
    }
}

#[inline(never)]
fn portable<V: Vectorise>(work: V, out: &mut [MaybeUninit<V::Item>]) {
    work.run::<{ cfg!(any(target_arch = "aarch64", target_feature = "fma")) }>(out);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{MaybeUninit, Vectorise};

    pub(super) fn has_avx2() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
    }

    pub(super) fn has_avx512() -> bool {
        has_avx2()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
    }

    #[target_feature(enable = "avx2,fma")]
    pub(super) fn avx2<V: Vectorise>(work: V, out: &mut [MaybeUninit<V::Item>]) {
        work.run::<true>(out);
    }

    #[target_feature(enable = "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]
    pub(super) fn avx512<V: Vectorise>(work: V, out: &mut [MaybeUninit<V::Item>]) {
        work.run::<true>(out);
    }
}
