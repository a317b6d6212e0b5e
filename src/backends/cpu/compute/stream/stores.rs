//! Stores that bypass the cache, where the processor has them.

pub(in super::super) use arch::finish;
pub(super) use arch::{CAN_STREAM, store_lines};

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    use crate::backends::cpu::prefetch::CACHE_LINE;

    pub const CAN_STREAM: bool = true;

    /// # Safety
    /// Both are whole cache lines: `from` to read, and `to` to write.
    #[inline(always)]
    pub unsafe fn store_lines(from: *const u8, to: *mut u8, bytes: usize) {
        let (from, to) = (from.cast::<[__m128i; 4]>(), to.cast::<__m128i>());
        for line in 0..bytes / CACHE_LINE {
            // SAFETY: the caller's promise, and every x86-64 has SSE2.
            unsafe {
                let [a, b, c, d] = *from.add(line);
                _mm_stream_si128(to.add(4 * line), a);
                _mm_stream_si128(to.add(4 * line + 1), b);
                _mm_stream_si128(to.add(4 * line + 2), c);
                _mm_stream_si128(to.add(4 * line + 3), d);
            }
        }
    }

    /// Orders this thread's streamed stores before whatever follows.
    pub fn finish() {
        // SAFETY: every x86-64 has SSE.
        unsafe { _mm_sfence() };
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod arch {
    pub const CAN_STREAM: bool = false;

    /// # Safety
    /// Both are whole cache lines, and apart: `from` to read, and `to` to write.
    pub unsafe fn store_lines(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) };
    }

    pub fn finish() {}
}
