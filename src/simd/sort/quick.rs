//! A quicksort that partitions a vector at a time, and ends with a bitonic network in registers.
//!
//! A debug build leaves these as calls, since it reuses no stack slot.

use std::ops::Range;

use bytemuck::Pod;

use super::key::Key;

/// The most vectors that the network sorts.
const NETWORK: usize = 16;
/// The vectors that a partition reads from one end before it chooses an end again.
const BATCH: usize = 4;

/// Vectors of keys that have `size` bytes. A place within one counts 32-bit words.
pub(super) trait Comparing {
    type Vector: Pod;

    /// Reads `words` words over the front of `rest`.
    ///
    /// # Safety
    /// They are readable.
    unsafe fn load(from: *const i32, words: usize, rest: Self::Vector) -> Self::Vector;
    /// Writes the first `words` words.
    ///
    /// # Safety
    /// They are writable.
    unsafe fn store(to: *mut i32, words: usize, vector: Self::Vector);
    /// The lesser and the greater of each pair of keys.
    fn order(size: usize, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// Moves each word to its place xor `pattern`.
    fn swap(vector: Self::Vector, pattern: usize) -> Self::Vector;
    /// Takes the words whose places have `bit` from `set`, and the rest from `clear`.
    fn blend(clear: Self::Vector, set: Self::Vector, bit: usize) -> Self::Vector;
    /// Moves the keys that are below the pivot to the front, and counts them.
    fn part(size: usize, keys: Self::Vector, pivot: Self::Vector) -> (Self::Vector, usize);
}

const fn lanes<S: Comparing, K>() -> usize {
    size_of::<S::Vector>() / size_of::<K>()
}

#[inline(always)]
fn repeated<S: Comparing, K: Key>(key: K) -> S::Vector {
    let keys = [key; 16];
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&keys[..lanes::<S, K>()]))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn sort<S: Comparing, K: Key>(all: &mut [K], finish: impl Fn(&mut [K])) {
    if all.len() <= NETWORK * lanes::<S, K>() {
        return finish(all);
    }
    // The longer part waits, so no more wait than a length has bits.
    let (mut waiting, mut count) = ([(0, 0, 0); usize::BITS as usize], 1);
    waiting[0] = (0, all.len(), 2 * all.len().ilog2());
    while count > 0 {
        count -= 1;
        let (mut start, mut end, mut tries) = waiting[count];
        while end - start > NETWORK * lanes::<S, K>() && tries > 0 {
            let middle = split::<S, K>(&mut all[start..end], &finish);
            let mut parts = [(start, start + middle.start), (start + middle.end, end)];
            if middle.start > end - start - middle.end {
                parts.reverse();
            }
            tries -= 1;
            (waiting[count], (start, end)) = ((parts[1].0, parts[1].1, tries), parts[0]);
            count += 1;
        }
        match tries {
            // Unlucky pivots must not make it quadratic.
            0 => all[start..end].sort_unstable(),
            _ => finish(&mut all[start..end]),
        }
    }
}

/// As [`Isa::split`](super::Isa::split). `finish` is [`sort_few`].
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn split<S: Comparing, K: Key>(
    keys: &mut [K],
    finish: &impl Fn(&mut [K]),
) -> Range<usize> {
    if keys.len() <= NETWORK * lanes::<S, K>() {
        finish(keys);
        return 0..keys.len();
    }
    let (mut sample, gap) = ([K::zero(); 16], keys.len() / 16);
    for (at, key) in sample.iter_mut().enumerate() {
        *key = keys[at * gap + gap / 2];
    }
    finish(&mut sample);
    let (mut pivot, mut is_least) = (sample[8], false);
    loop {
        match partition::<S, K>(keys, pivot) {
            below if is_least => return 0..below,
            // Nothing is less, so those that equal it are in place once they are at the front.
            0 if pivot < K::max_value() => (pivot, is_least) = (pivot + K::one(), true),
            0 => return 0..keys.len(),
            below => return below..below,
        }
    }
}

/// Moves the keys below `pivot` to the front, and counts them. There are more than a network's.
#[cfg_attr(not(debug_assertions), inline(always))]
fn partition<S: Comparing, K: Key>(keys: &mut [K], pivot: K) -> usize {
    let (lanes, len) = (lanes::<S, K>(), keys.len());
    let batch = BATCH * lanes;
    assert!(len >= 3 * batch);
    // Setting aside both ends leaves room to write, and whole batches to read.
    let (head, mut aside) = (batch + len % batch, [K::zero(); 3 * BATCH * 16]);
    aside[..batch].copy_from_slice(&keys[len - batch..]);
    aside[batch..3 * batch].copy_from_slice(&keys[..2 * batch]);
    let (first, pivots) = (keys.as_mut_ptr(), repeated::<S, K>(pivot));
    let (mut unread, mut free) = (head..len - batch, 0..len);

    // Each vector is written at both ends of `free`, which then loses just its keys. The end with
    // less room is read, so each has a batch of room, clear of what is unread.
    while !unread.is_empty() {
        let is_front = unread.start - free.start <= free.end - unread.end;
        let at = if is_front {
            unread.start
        } else {
            unread.end - batch
        };
        unread = if is_front {
            at + batch..unread.end
        } else {
            unread.start..at
        };
        // SAFETY: the batch was within `unread`, and the room is as described.
        unsafe {
            for vector in first.add(at).cast::<[S::Vector; BATCH]>().read_unaligned() {
                place::<S, K>(first, &mut free, vector, pivots);
            }
        }
    }
    // What is free is now as long as what was set aside.
    let (vectors, singles) = aside[..batch + head].split_at((batch + head) / lanes * lanes);
    for &key in singles {
        (keys[free.start], keys[free.end - 1]) = (key, key);
        free = free.start + usize::from(key < pivot)..free.end - usize::from(key >= pivot);
    }
    for vector in vectors.chunks_exact(lanes) {
        let vector = bytemuck::pod_read_unaligned(bytemuck::cast_slice(vector));
        // SAFETY: `free` is whole vectors long, so its ends are apart or else the same.
        unsafe { place::<S, K>(keys.as_mut_ptr(), &mut free, vector, pivots) };
    }
    free.start
}

/// # Safety
/// A vector at each end of `free` may be written.
#[inline(always)]
unsafe fn place<S: Comparing, K: Key>(
    first: *mut K,
    free: &mut Range<usize>,
    keys: S::Vector,
    pivots: S::Vector,
) {
    let ((keys, below), lanes) = (S::part(size_of::<K>(), keys, pivots), lanes::<S, K>());
    for at in [free.start, free.end - lanes] {
        // SAFETY: the caller's promise.
        unsafe { first.add(at).cast::<S::Vector>().write_unaligned(keys) };
    }
    *free = free.start + below..free.end - (lanes - below);
}

/// Sorts no more keys than the network holds.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn sort_few<S: Comparing, K: Key>(keys: &mut [K]) {
    match keys.len().div_ceil(lanes::<S, K>()) {
        0 => {}
        1 => network::<S, K, 1>(keys),
        2 => network::<S, K, 2>(keys),
        3..=4 => network::<S, K, 4>(keys),
        5..=8 => network::<S, K, 8>(keys),
        _ => network::<S, K, NETWORK>(keys),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn network<S: Comparing, K: Key, const N: usize>(keys: &mut [K]) {
    let mut vectors = [repeated::<S, K>(K::max_value()); N];
    let (first, words) = (keys.as_mut_ptr().cast::<i32>(), size_of_val(keys) / 4);
    let part = |at: usize| {
        let start = at * lanes::<S, i32>();
        (
            first.wrapping_add(start),
            words.saturating_sub(start).min(lanes::<S, i32>()),
        )
    };
    for (at, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: each part is within the keys, or empty.
        *vector = unsafe { S::load(part(at).0, part(at).1, *vector) };
    }
    // Spelt out, so that every shuffle is a constant.
    macro_rules! merges {
        ($($len:literal: $($distance:literal)*;)*) => {$(
            if const { $len <= N * lanes::<S, K>() } {
                exchange::<S, K, N, { $len - 1 }>(&mut vectors);
                $(exchange::<S, K, N, $distance>(&mut vectors);)*
            }
        )*};
    }
    merges! {
        2: ;
        4: 1;
        8: 2 1;
        16: 4 2 1;
        32: 8 4 2 1;
        64: 16 8 4 2 1;
        128: 32 16 8 4 2 1;
        256: 64 32 16 8 4 2 1;
    }
    for (at, &vector) in vectors.iter().enumerate() {
        // SAFETY: as above.
        unsafe { S::store(part(at).0, part(at).1, vector) };
    }
}

/// Orders each key with the one whose position differs by the bits of `PATTERN`.
#[cfg_attr(not(debug_assertions), inline(always))]
fn exchange<S: Comparing, K: Key, const N: usize, const PATTERN: usize>(
    vectors: &mut [S::Vector; N],
) {
    let (lanes, size) = (lanes::<S, K>(), size_of::<K>());
    let (within, words) = (PATTERN % lanes, size / 4);
    for at in 0..N {
        let other = at ^ (PATTERN / lanes);
        if at <= other {
            let partners = S::swap(vectors[other], within * words);
            let [lesser, greater] = S::order(size, vectors[at], partners);
            if at == other {
                vectors[at] = S::blend(lesser, greater, words << PATTERN.ilog2());
            } else {
                // The greater may stay mirrored, since a bitonic run is still one backwards.
                (vectors[at], vectors[other]) = (lesser, greater);
            }
        }
    }
}
