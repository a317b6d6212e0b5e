//! Writes a large output past the cache.

mod direct;
mod stores;

use std::mem::MaybeUninit;

pub(super) use self::direct::{Direct, GroupStreamer};
pub(super) use self::stores::finish;
use super::super::prefetch::{CACHE_LINE, Prefetcher};
use super::Job;
use crate::compute::host::{INDEX_SLOT, Inputs};

/// Outputs of this many bytes would not stay in the cache, so writing them through it is a waste.
const MIN_BYTES: usize = 32 << 20;

/// A costlier expression loses more by working in chunks than it gains.
const MAX_CHUNKED_COST: usize = 16;

/// Elements to compute between stores. With more, loads and stores would take turns.
const CHUNK: usize = 64;

/// The size of an element of each of the [`Inputs`].
type Sizes = [usize; INDEX_SLOT + 1];

/// How an expression's values get past the cache.
#[derive(Clone, Copy)]
pub(super) enum Streaming<'a> {
    /// Its ordinary loop fills a chunk on the stack, which is then stored.
    InChunks,
    /// It has a second loop, which makes the stores itself.
    Direct(&'a dyn GroupStreamer),
}

impl<'a> Streaming<'a> {
    /// `None` if the job's output is better written through the cache.
    #[inline]
    pub(super) fn choose(job: &Job<'_>, direct: Option<&'a dyn GroupStreamer>) -> Option<Self> {
        if !stores::CAN_STREAM || job.output.layout.byte_len() < MIN_BYTES {
            return None;
        }
        let in_chunks = (job.evaluator.cost() <= MAX_CHUNKED_COST).then_some(Self::InChunks);
        direct.map(Self::Direct).or(in_chunks)
    }

    /// Runs the job's expression. Call [`finish`] on the same thread before anything else touches
    /// `out`.
    ///
    /// # Safety
    /// As for `Evaluator::run`. The output is in its computed type, and a direct loop was made from
    /// the job's expression.
    pub(super) unsafe fn evaluate(self, job: &Job<'_>, inputs: Inputs, out: *mut u8, len: usize) {
        let mut sizes: Sizes = [size_of::<i64>(); _];
        for (size, input) in sizes.iter_mut().zip(&job.inputs) {
            *size = input.map_or(0, |input| input.ty.computed().size());
        }
        let inputs_at = |at: usize| -> Inputs {
            std::array::from_fn(|slot| inputs[slot].wrapping_add(at * sizes[slot]))
        };
        let out_size = job.output.ty.size();
        let out_at = |at: usize| out.wrapping_add(at * out_size);
        let mut at = (out.addr().wrapping_neg() % CACHE_LINE / out_size).min(len);

        // SAFETY: the head, the whole groups or chunks and the tail cover the caller's arrays. If
        // anything follows the head, it starts at a cache line, and a chunk is whole lines.
        unsafe {
            job.evaluator.run(job.isa, &inputs, out, at);
            match self {
                Self::Direct(streamer) => {
                    let groups = (len - at) / direct::GROUP;
                    if groups > 0 {
                        streamer.run(job.isa, &inputs_at(at), &sizes, out_at(at), groups);
                        at += groups * direct::GROUP;
                    }
                }
                Self::InChunks => {
                    let prefetcher = Prefetcher::of_this_processor();
                    let mut chunk = Chunk(MaybeUninit::uninit());
                    let chunk = chunk.0.as_mut_ptr().cast::<u8>();
                    while len - at >= CHUNK {
                        let inputs = inputs_at(at);
                        for slot in 0..job.inputs.len() {
                            prefetcher.after(inputs[slot], CHUNK * sizes[slot]);
                        }
                        job.evaluator.run(job.isa, &inputs, chunk, CHUNK);
                        stores::store_lines(chunk, out_at(at), CHUNK * out_size);
                        at += CHUNK;
                    }
                }
            }
            job.evaluator
                .run(job.isa, &inputs_at(at), out_at(at), len - at);
        }
    }
}

#[repr(align(64))]
struct Chunk(MaybeUninit<[u64; CHUNK]>);
