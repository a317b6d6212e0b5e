//! The order in which a block's values are combined.
//!
//! With `L` lanes, value `i` goes to lane `i % L`, except that those after the last whole turn go to
//! the last lanes. Then the upper half of the lanes is combined into the lower, until one is left.
//! Loops along a row do that in registers, and loops down columns with an array for each lane.

use std::hint::black_box;

use crate::simd::{self, prefetch_all};

/// How far ahead of its use a row is asked for, in bytes.
const AHEAD: usize = 4096;

/// The lanes for blocks of `len` values. It does not depend on the width of a vector.
#[inline]
pub(super) fn lanes_for(len: usize) -> usize {
    match len {
        ..8 => 1,
        8..128 => 8,
        _ => 32,
    }
}

/// Combines `single` of each value and its position. `lanes` is from [`lanes_for`].
#[inline(always)]
pub(super) fn in_lanes<V: Copy, T: Copy>(
    values: &[V],
    lanes: usize,
    neutral: T,
    single: impl Fn(V, u32) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    if values.len() < lanes || lanes == 1 {
        return few(values, lanes, neutral, single, combine);
    }
    match lanes {
        8 => to_one(fill::<V, T, 8>(values, neutral, single, &combine), &combine),
        // Seeing the narrow steps that follow, the compiler would use narrow vectors throughout.
        _ => to_one(
            black_box(fill::<V, T, 32>(values, neutral, single, &combine)),
            &combine,
        ),
    }
}

/// As [`in_lanes`], with whatever lanes are fastest.
#[inline(always)]
pub(super) fn in_any_order<V: Copy, T: Copy>(
    values: &[V],
    neutral: T,
    single: impl Fn(V, u32) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    match values.len() {
        ..8 => few(values, 1, neutral, single, combine),
        8..64 => to_one(fill::<V, T, 8>(values, neutral, single, &combine), &combine),
        _ => to_one(
            black_box(fill::<V, T, 64>(values, neutral, single, &combine)),
            &combine,
        ),
    }
}

/// For one lane, or fewer values than lanes.
#[inline(always)]
fn few<V: Copy, T: Copy>(
    values: &[V],
    lanes: usize,
    neutral: T,
    single: impl Fn(V, u32) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    if lanes == 1 {
        let mut total = single(values[0], 0);
        for (row, &value) in (1..).zip(&values[1..]) {
            total = combine(total, single(value, row));
        }
        return total;
    }
    // Only a last block comes here, and further neutral lanes change nothing.
    let mut all = [neutral; 32];
    for (lane, (row, &value)) in all[lanes - values.len()..]
        .iter_mut()
        .zip((0..).zip(values))
    {
        *lane = single(value, row);
    }
    to_one(all, &combine)
}

/// There are at least `L` values.
// Plain loops, since an iterator would be several calls for each element in a debug build.
#[inline(always)]
fn fill<V: Copy, T: Copy, const L: usize>(
    values: &[V],
    neutral: T,
    single: impl Fn(V, u32) -> T,
    combine: &impl Fn(T, T) -> T,
) -> [T; L] {
    let (turns, rest) = values.as_chunks::<L>();
    let prefetches = L > 8 && simd::reads_need_prefetching();
    let mut lanes = [neutral; L];
    for (turn, values) in turns.iter().enumerate() {
        if prefetches {
            prefetch_all(
                values.as_ptr().cast::<u8>().wrapping_add(AHEAD),
                size_of_val(values),
            );
        }
        let mut lane = 0;
        while lane < L {
            lanes[lane] = combine(lanes[lane], single(values[lane], (turn * L + lane) as u32));
            lane += 1;
        }
    }
    if let Some(last) = values.last_chunk::<L>().filter(|_| !rest.is_empty()) {
        let (start, counted, mut lane) = ((values.len() - L) as u32, (L - rest.len()) as u32, 0);
        while lane < L {
            let value = single(last[lane], start + lane as u32);
            lanes[lane] = combine(
                lanes[lane],
                if (lane as u32) < counted {
                    neutral
                } else {
                    value
                },
            );
            lane += 1;
        }
    }
    lanes
}

#[inline(always)]
fn to_one<T: Copy, const L: usize>(mut lanes: [T; L], combine: &impl Fn(T, T) -> T) -> T {
    macro_rules! halve {
        ($($half:literal)*) => {$(
            if L > $half {
                for lane in 0..$half {
                    lanes[lane] = combine(lanes[lane], lanes[(lane + $half) % L]);
                }
            }
        )*};
    }
    halve!(32 16 8 4 2 1);
    lanes[0]
}
