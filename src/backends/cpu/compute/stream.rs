//! Writes a large output past the cache.

use std::mem::MaybeUninit;

use super::super::prefetch::{CACHE_LINE, Prefetcher};
use super::Job;
use crate::compute::host::{INDEX_SLOT, Inputs};

/// Outputs of this many bytes would not stay in the cache, so writing them through it is a waste.
const MIN_BYTES: usize = 32 << 20;

/// A costlier expression hides the wait for memory, and loses more by working in chunks.
const MAX_COST: usize = 28;

/// Elements to compute between stores. With more, loads and stores would take turns.
const SHORT_CHUNK: usize = 64;

/// The same where arithmetic is the limit, so that starting and ending a chunk costs more.
const LONG_CHUNK: usize = 256;

/// Whether a job's output is better written with [`evaluate`].
#[inline]
pub(super) fn suits(job: &Job<'_>) -> bool {
    arch::CAN_STREAM
        && job.output.layout.byte_len() >= MIN_BYTES
        && job.evaluator.cost() <= MAX_COST
}

/// Runs the job's expression, with stores that bypass the cache. Call [`finish`] on the same
/// thread before anything else touches `out`.
///
/// # Safety
/// As for `Evaluator::run`, and the output is in its computed type.
pub(super) unsafe fn evaluate(job: &Job<'_>, mut inputs: Inputs, mut out: *mut u8, mut len: usize) {
    #[repr(align(64))]
    struct Chunk(MaybeUninit<[u64; LONG_CHUNK]>);

    let mut sizes = [size_of::<i64>(); INDEX_SLOT + 1];
    for (size, input) in sizes.iter_mut().zip(&job.inputs) {
        *size = input.map_or(0, |input| input.ty.computed().size());
    }
    let advance = |inputs: &mut Inputs, count: usize| {
        for (input, size) in inputs.iter_mut().zip(sizes) {
            *input = input.wrapping_add(count * size);
        }
    };
    let out_size = job.output.ty.size();
    let (step, prefetcher) = if 2 * job.evaluator.cost() > job.isa.vector_bytes() {
        (LONG_CHUNK, Prefetcher::ALWAYS)
    } else {
        (SHORT_CHUNK, Prefetcher::of_this_processor())
    };
    let mut chunk = Chunk(MaybeUninit::uninit());
    let chunk = chunk.0.as_mut_ptr().cast::<u8>();

    // SAFETY: the head, the chunks and the tail cover the caller's arrays. A chunk is whole lines,
    // and after the head `out` is at the start of one.
    unsafe {
        let head = (out.addr().wrapping_neg() % CACHE_LINE / out_size).min(len);
        job.evaluator.run(job.isa, &inputs, out, head);
        advance(&mut inputs, head);
        (out, len) = (out.add(head * out_size), len - head);

        for _ in 0..len / step {
            for slot in 0..job.inputs.len() {
                prefetcher.after(inputs[slot], step * sizes[slot]);
            }
            job.evaluator.run(job.isa, &inputs, chunk, step);
            arch::store_lines(chunk, out, step * out_size);
            advance(&mut inputs, step);
            out = out.add(step * out_size);
        }
        job.evaluator.run(job.isa, &inputs, out, len % step);
    }
}

pub(super) use arch::finish;

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    pub(super) const CAN_STREAM: bool = true;

    /// # Safety
    /// Both are whole cache lines: `from` to read, and `to` to write.
    #[inline(always)]
    pub(super) unsafe fn store_lines(from: *const u8, to: *mut u8, bytes: usize) {
        let (from, to) = (from.cast::<[__m128i; 4]>(), to.cast::<__m128i>());
        for line in 0..bytes / super::CACHE_LINE {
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
    pub(super) use std::ptr::copy_nonoverlapping as store_lines;

    pub(super) const CAN_STREAM: bool = false;

    pub fn finish() {}
}
