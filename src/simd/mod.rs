//! The one place that chooses an instruction set, and compiles a loop once for each.

#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "baseline.rs")]
mod arch;
mod cache;
pub(crate) mod halves;
mod pick;
#[cfg(feature = "ops")]
pub(crate) mod sort;
mod vector;

use std::mem::MaybeUninit;

pub(crate) use arch::{Picker, prefetch, reads_need_prefetching};
pub(crate) use cache::{Distance, Line, READ_AHEAD, Streaming, is_aliased, prefetch_all, stream};
pub(crate) use pick::Pick;
pub(crate) use vector::{CACHE_LINE, Class, LANE, MAX_LANES, Simd, VectorOp, Vectorise};

/// An instruction set that this processor has, as its place in `arch::LANES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(u8);

impl Isa {
    /// What every processor of the build's target has. On AArch64 that is NEON.
    pub(crate) const PORTABLE: Self = Self(0);

    /// The widest that this processor has.
    #[inline]
    pub(crate) fn best() -> Self {
        Self(arch::widest())
    }

    /// This one, and then each narrower one.
    #[inline]
    pub(crate) fn and_narrower(self) -> impl Iterator<Item = Self> {
        (0..=self.0).rev().map(Self)
    }

    /// The widest of those whose vectors have at most `bytes` bytes.
    #[inline]
    pub(crate) fn within(self, bytes: usize) -> Option<Self> {
        self.and_narrower().find(|isa| isa.bytes() <= bytes)
    }

    /// The size of a vector.
    #[inline]
    pub(crate) fn bytes(self) -> usize {
        arch::LANES[usize::from(self.0)] * LANE
    }

    /// The means to do a [`Pick`], if there is an instruction for that.
    #[inline]
    pub(crate) fn picker(self) -> Option<Picker> {
        Picker::new(self.0)
    }

    #[inline]
    pub(crate) fn run<V: Vectorise>(self, work: V, out: &mut [MaybeUninit<V::Item>]) {
        // SAFETY: an `Isa` is never wider than `arch::widest` found.
        unsafe { arch::run(self.0, work, out) }
    }
}
