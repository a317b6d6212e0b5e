//! Asks for a large array's elements before they are needed, on processors where that helps.

pub(super) const CACHE_LINE: usize = 64;

/// How far ahead of its use an input is asked for, in bytes.
const AHEAD: usize = 4096;

/// Issues prefetches, or does nothing. No address that it is given need be valid.
#[derive(Clone, Copy)]
pub(super) struct Prefetcher {
    helps: bool,
}

impl Prefetcher {
    /// For loops that leave the memory idle, which gain on any processor.
    pub(super) const ALWAYS: Self = Self { helps: true };

    /// For loops that do little but read.
    #[inline]
    pub(super) fn of_this_processor() -> Self {
        Self {
            helps: arch::prefetching_helps(),
        }
    }

    /// Starts loading what will be wanted some time after the `bytes` bytes at `address`.
    #[inline(always)]
    pub(super) fn after(self, address: *const u8, bytes: usize) {
        self.now(address.wrapping_add(AHEAD), bytes);
    }

    /// Starts loading the `bytes` bytes at `address`.
    #[inline(always)]
    pub(super) fn now(self, address: *const u8, bytes: usize) {
        let mut at = 0;
        while self.helps && at < bytes {
            arch::prefetch(address.wrapping_add(at));
            at += CACHE_LINE;
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::{__cpuid, _MM_HINT_T1, _mm_prefetch};
    use std::sync::LazyLock;

    /// A Xeon's own prefetching stops at the end of each page. An EPYC's keeps up by itself, and
    /// ours was measured to slow it by a fifth.
    #[inline]
    pub(super) fn prefetching_helps() -> bool {
        #[allow(unused_unsafe, reason = "safe only in later versions of Rust")]
        // SAFETY: every x86-64 has the instruction.
        static IS_INTEL: LazyLock<bool> =
            LazyLock::new(|| unsafe { __cpuid(0) }.ebx.to_le_bytes() == *b"Genu");
        *IS_INTEL
    }

    #[inline(always)]
    pub(super) fn prefetch(address: *const u8) {
        // SAFETY: every x86-64 has SSE, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod arch {
    pub(super) fn prefetching_helps() -> bool {
        false
    }

    pub(super) fn prefetch(_: *const u8) {}
}
