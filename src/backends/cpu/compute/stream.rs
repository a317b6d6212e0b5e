//! Keeps the memory bus busy while a large array is worked on.

use std::mem::MaybeUninit;

use super::Job;
use crate::compute::host::{INDEX_SLOT, Inputs};

/// Outputs of this many bytes would not stay in the cache, so writing them through it is a waste.
const MIN_BYTES: usize = 32 << 20;

/// A costlier expression hides the wait for memory, and loses more by working in chunks.
const MAX_COST: usize = 28;

const LINE: usize = 64;

/// Elements to compute between stores. With more, loads and stores would take turns.
const CHUNK: usize = 64;

/// How far ahead of its use an input is asked for, in bytes.
const AHEAD: usize = 4096;

/// Whether a job's output is better written with [`evaluate`].
#[inline]
pub(super) fn suits(job: &Job<'_>) -> bool {
    arch::CAN_STREAM
        && job.output.layout.byte_len() >= MIN_BYTES
        && job.evaluator.cost() <= MAX_COST
}

/// Starts loading what will be wanted some time after the `bytes` bytes at `address`.
#[inline(always)]
pub(super) fn prefetch_after(address: *const u8, bytes: usize) {
    prefetch(address.wrapping_add(AHEAD), bytes);
}

/// Starts loading the `bytes` bytes at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const u8, bytes: usize) {
    let mut at = 0;
    while at < bytes {
        arch::prefetch(address.wrapping_add(at));
        at += LINE;
    }
}

/// Runs the job's expression, with stores that bypass the cache. Call [`finish`] on the same
/// thread before anything else touches `out`.
///
/// # Safety
/// As for `Evaluator::run`, and the output is in its computed type.
pub(super) unsafe fn evaluate(job: &Job<'_>, mut inputs: Inputs, mut out: *mut u8, mut len: usize) {
    #[repr(align(64))]
    struct Chunk(MaybeUninit<[u64; CHUNK]>);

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
    let mut chunk = Chunk(MaybeUninit::uninit());
    let chunk = chunk.0.as_mut_ptr().cast::<u8>();

    // SAFETY: the head, the chunks and the tail cover the caller's arrays. A chunk is whole lines,
    // and after the head `out` is at the start of one.
    unsafe {
        let head = (out.addr().wrapping_neg() % LINE / out_size).min(len);
        job.evaluator.run(job.isa, &inputs, out, head);
        advance(&mut inputs, head);
        (out, len) = (out.add(head * out_size), len - head);

        for _ in 0..len / CHUNK {
            for slot in 0..job.inputs.len() {
                prefetch_after(inputs[slot], CHUNK * sizes[slot]);
            }
            job.evaluator.run(job.isa, &inputs, chunk, CHUNK);
            arch::store_lines(chunk, out, CHUNK * out_size);
            advance(&mut inputs, CHUNK);
            out = out.add(CHUNK * out_size);
        }
        job.evaluator.run(job.isa, &inputs, out, len % CHUNK);
    }
}

pub(super) use arch::finish;

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si128};

    pub(super) const CAN_STREAM: bool = true;

    #[inline(always)]
    pub(super) fn prefetch(address: *const u8) {
        // SAFETY: every x86-64 has SSE, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }

    /// # Safety
    /// Both are whole cache lines: `from` to read, and `to` to write.
    #[inline(always)]
    pub(super) unsafe fn store_lines(from: *const u8, to: *mut u8, bytes: usize) {
        let (from, to) = (from.cast::<[__m128i; 4]>(), to.cast::<__m128i>());
        for line in 0..bytes / super::LINE {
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

    pub(super) fn prefetch(_: *const u8) {}

    pub fn finish() {}
}
