//! Sorts long rows in the device IR, a digit at a time from the lowest. For each, groups count the
//! digits of their tiles, a scan turns the counts into places, and the groups move their keys there.

use std::ops::Range;

use crate::buffer::Buffer;
use crate::compute::Compute;
use crate::compute::ir::Type;
use crate::device::Access;
use crate::error::Result;
use crate::gpu::ir::Fence;
use crate::gpu::{Arguments, Builder, Gpu, Team, Value};
use crate::ops::scan::cumulative_sum_into;
use crate::simd::sort::Key;

const DIGIT_BITS: usize = 4;
const DIGITS: usize = 1 << DIGIT_BITS;
/// The keys of a group. Its counts have 16 bits, and four of them share a word.
const TILE: usize = 4096;
const WORDS: usize = DIGITS / 4;

#[derive(Clone, Hash, PartialEq, Eq)]
struct Radix {
    key: Type,
    /// Or else it counts.
    moves: bool,
}

/// # Safety
/// The keys are on `gpu`, and are contiguous rows of `len`, which is not 0.
pub(super) unsafe fn sort<K: Key, D: Compute>(
    gpu: &Gpu<'_, D::Storage>,
    keys: &mut Buffer<K, D>,
    len: usize,
    bits: Range<u32>,
) -> Result<()> {
    let (device, rows, tiles) = (keys.device().clone(), keys.len() / len, len.div_ceil(TILE));
    // SAFETY: each pass writes all of it before the next reads it, and a failure ends the passes.
    let mut spare = unsafe { Buffer::uninit(&device, keys.shape()) }?;
    let counts = Buffer::<i64, D>::zeros(&device, &[rows, DIGITS * tiles])?;
    let mut ends = Buffer::zeros(&device, counts.shape())?;
    for shift in bits.clone().step_by(DIGIT_BITS) {
        let has_sign = shift + DIGIT_BITS as u32 >= bits.end;
        for moves in [false, true] {
            let radix = Radix {
                key: Type::of::<K>(),
                moves,
            };
            let kernel = gpu.kernel(&radix, gpu.profile().group_size(), |b| radix.write(b))?;
            if moves {
                cumulative_sum_into(&counts, 1, &mut ends)?;
            }
            let mut arguments = Arguments::new();
            arguments.region(keys.region(), Access::Read);
            if moves {
                arguments.region(ends.region(), Access::Read);
            }
            arguments.region(
                if moves {
                    spare.region()
                } else {
                    counts.region()
                },
                Access::Write,
            );
            for word in [
                len,
                tiles,
                shift as usize,
                usize::from(has_sign) * DIGITS / 2,
            ] {
                arguments.scalar(word as u64);
            }
            // SAFETY: a group writes its own counts, and then the places that those gave it.
            unsafe { gpu.launch(&kernel, (rows * tiles) as u64, &mut arguments) }?;
        }
        std::mem::swap(keys, &mut spare);
    }
    Ok(())
}

impl Radix {
    fn write(&self, b: &Builder) {
        let keys = b.buffer(self.key, Access::Read);
        let ends = self.moves.then(|| b.buffer(Type::I64, Access::Read));
        let out = b.buffer(if self.moves { self.key } else { Type::I64 }, Access::Write);
        let [len, tiles] = [(); 2].map(|()| b.scalar(Type::I64));
        let (shift, sign) = (b.scalar(self.key), b.scalar(Type::U32));

        let (row, tile, run) = (b.group() / tiles, b.group() % tiles, TILE / b.group_size());
        let start = tile * TILE + b.thread().cast(Type::I64) * run;
        let own = [start, start + run].map(|end| row * len + end.min(len));
        let counter =
            |digit: Value<'_>| (row * DIGITS + b.value(digit.id()).cast(Type::I64)) * tiles + tile;
        let tally = Tally(Vec::from_iter(
            (0..WORDS).map(|_| b.variable(b.literal(Type::U64, 0))),
        ));
        let digit_of = |key| (Value::cast(key >> shift, Type::U32) & (DIGITS - 1)) ^ sign;

        b.count(own[0], own[1], 1, |at| {
            tally.add_one(digit_of(keys.load(at)))
        });
        let team = Team::of_neighbours(b.literal(Type::U32, b.group_size().ilog2()));
        let none = [b.literal(Type::U64, 0); WORDS];
        let (before, total) = team.scan(&tally.words(), &none, |x, y| {
            Vec::from_iter(x.iter().zip(y).map(|(&x, &y)| x + y))
        });
        let (all_digits, threads) = (b.literal(Type::U32, DIGITS), b.group_size());
        let Some(ends) = ends else {
            return b.count(b.thread(), all_digits, threads, |digit| {
                out.store(counter(digit), count_of(&total, digit));
            });
        };

        let starts = b.group_array(Type::I64, DIGITS);
        b.count(b.thread(), all_digits, threads, |digit| {
            starts.store(
                digit,
                row * len + ends.load(counter(digit)) - count_of(&total, digit),
            );
        });
        b.barrier(Fence::Group);
        tally
            .0
            .iter()
            .zip(before)
            .for_each(|(word, before)| word.set(before));
        b.count(own[0], own[1], 1, |at| {
            let key = keys.load(at);
            let digit = digit_of(key);
            out.store(starts.load(digit) + count_of(&tally.words(), digit), key);
            tally.add_one(digit);
        });
    }
}

/// A count for each digit, in registers.
struct Tally<'b>(Vec<crate::gpu::Variable<'b>>);

impl<'b> Tally<'b> {
    fn words(&self) -> Vec<Value<'b>> {
        self.0.iter().map(|word| word.get()).collect()
    }

    fn add_one(&self, digit: Value<'b>) {
        let one = digit.builder().literal(Type::U64, 1) << field_of(digit);
        for (at, word) in self.0.iter().enumerate() {
            word.set(word.get() + (digit >> 2).eq(at).select(one, 0));
        }
    }
}

/// The lowest bit of a digit's count within its word.
fn field_of(digit: Value<'_>) -> Value<'_> {
    ((digit & 3) * 16).cast(Type::U64)
}

fn count_of<'b>(words: &[Value<'b>], digit: Value<'b>) -> Value<'b> {
    let word = (1..WORDS).fold(words[0], |word, at| {
        (digit >> 2).eq(at).select(words[at], word)
    });
    (word >> field_of(digit) & 0xffff).cast(Type::I64)
}
