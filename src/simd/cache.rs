//! What the caches hold, and how to work past them.

use super::arch::{self, prefetch, reads_need_prefetching};
use super::vector::{CACHE_LINE, Simd};

/// The most of the last cache to count on. A larger one belongs to many cores, or to other machines.
const MOST_CACHED: usize = 32 << 20;

/// Less than this may all be in the core's own cache, where prefetching only costs.
const CORE_BYTES: usize = 2 << 20;

/// How far ahead of its use a run is asked for, in bytes. One core reads no more than this in the time
/// that memory takes to answer.
pub(crate) const READ_AHEAD: usize = 8 << 10;

/// Where some work's elements are likely to come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Distance {
    Near,
    /// They fit the last cache, unless other cores are using it too.
    Doubtful,
    Far,
}

impl Distance {
    /// For work that reads and writes these bytes in all.
    #[inline]
    pub(crate) fn of(bytes: usize) -> Self {
        // This much leaves no room for what is done next.
        let most = cached_bytes() / 4 * 3;
        match bytes {
            _ if bytes >= most => Self::Far,
            _ if bytes >= most / 2 => Self::Doubtful,
            _ => Self::Near,
        }
    }

    /// For such work on some threads. Several get more from a cache that is nearly full than one does,
    /// and no more from streaming.
    #[inline]
    pub(crate) fn of_shared(bytes: usize, threads: usize) -> Self {
        match Self::of(bytes) {
            Self::Far if threads > 1 && bytes < cached_bytes() => Self::Doubtful,
            distance => distance,
        }
    }

    /// For work that writes these bytes, and reads about as many.
    #[inline]
    pub(crate) fn of_output(bytes: usize) -> Self {
        Self::of(bytes.saturating_mul(2))
    }

    /// For work that only reads, to which even the last cache is far on some processors.
    #[inline]
    pub(crate) fn of_input(bytes: usize) -> Self {
        match bytes >= CORE_BYTES && reads_need_prefetching() {
            true => Self::Far,
            false => Self::of(bytes),
        }
    }

    /// Whether outputs are better written past the cache.
    #[inline]
    pub(crate) fn streams(self) -> bool {
        arch::CAN_STREAM && self == Self::Far
    }
}

#[inline]
fn cached_bytes() -> usize {
    arch::last_cache_bytes().map_or(MOST_CACHED, |bytes| bytes.clamp(CORE_BYTES, MOST_CACHED))
}

/// Whether addresses so many bytes apart compete for a few places in the nearest cache.
#[inline]
pub(crate) fn is_aliased(bytes: isize) -> bool {
    let (period, slack) = (1024, 8);
    let shifted = bytes.unsigned_abs() + slack;
    shifted >= period && shifted % period <= 2 * slack
}

/// The unit of scratch memory.
#[repr(align(64))]
pub(crate) struct Line(#[expect(dead_code, reason = "reached through pointers")] [u8; CACHE_LINE]);

/// Orders this thread's streamed stores when it is dropped, even by a panic.
pub(crate) struct Streaming;

impl Drop for Streaming {
    #[inline]
    fn drop(&mut self) {
        arch::finish_streaming();
    }
}

/// Copies `len` bytes, streaming the whole cache lines: part of one is slower than not streaming.
///
/// # Safety
/// As for `copy_nonoverlapping`, and nothing touches the target again until this thread has dropped a
/// [`Streaming`].
#[inline(always)]
pub(crate) unsafe fn stream<S: Simd>(target: *mut u8, source: *const u8, len: usize) {
    let head = len.min(target.addr().wrapping_neg() % CACHE_LINE);
    let tail = len - (len - head) % CACHE_LINE;
    // SAFETY: the three parts make up `0..len`, and the streamed one is aligned.
    unsafe {
        if head != 0 {
            target.copy_from_nonoverlapping(source, head);
        }
        for vector in 0..(tail - head) / S::BYTES {
            let at = head + vector * S::BYTES;
            S::stream(
                target.add(at),
                source.add(at).cast::<S::Vector>().read_unaligned(),
            );
        }
        if tail != len {
            target
                .add(tail)
                .copy_from_nonoverlapping(source.add(tail), len - tail);
        }
    }
}

/// Starts loading the `bytes` bytes at `address`, which need not be valid. The `NEAREST` cache suits
/// runs that are read in order, and the next one the many columns of a transpose.
#[inline(always)]
pub(crate) fn prefetch_all<const NEAREST: bool>(address: *const u8, bytes: usize) {
    let mut at = 0;
    while at < bytes {
        prefetch::<NEAREST>(address.wrapping_add(at));
        at += CACHE_LINE;
    }
}
