//! Philox 4×32-10, and the kernels that shape its bits. Each instance uses one counter: its position
//! after `first`, and then the number of the `draw`.

use crate::compute::{Float, Integer};
use crate::kernel::{helper, kernel, position};

#[helper(crate = crate)]
fn philox(at: u64, draw: u64, seed: u64) -> [u32; 4] {
    let mut words = [
        at as u32,
        (at >> 32u32) as u32,
        draw as u32,
        (draw >> 32u32) as u32,
    ];
    let mut key = (seed as u32, (seed >> 32u32) as u32);
    for _ in 0..10 {
        let (first, second) = (words[0] as u64 * 0xD251_1F53, words[2] as u64 * 0xCD9E_8D57);
        words = [
            (second >> 32u32) as u32 ^ words[1] ^ key.0,
            second as u32,
            (first >> 32u32) as u32 ^ words[3] ^ key.1,
            first as u32,
        ];
        key = (key.0 + 0x9E37_79B9, key.1 + 0xBB67_AE85);
    }
    words
}

/// The same bits as two long words.
#[helper(crate = crate)]
fn long_philox(at: u64, draw: u64, seed: u64) -> (u64, u64) {
    let words = philox(at, draw, seed);
    (
        words[0] as u64 | (words[1] as u64) << 32u32,
        words[2] as u64 | (words[3] as u64) << 32u32,
    )
}

/// The top `digits` bits, as a fraction. It is exact, and so the same on every device.
#[helper(crate = crate)]
fn fraction<T: Float>(word: u32, digits: u32) -> T {
    ((word >> (32 - digits) << (24 - digits)) as i32).cast::<T>() * T::lit(1.0 / 16_777_216.0)
}

#[helper(crate = crate)]
fn long_fraction<T: Float>(word: u64) -> T {
    ((word >> 11u32) as i64).cast::<T>() * T::lit(1.0 / 9_007_199_254_740_992.0)
}

#[kernel(crate = crate)]
pub(super) fn uniform<T: Float>(
    a: &mut T,
    b: &mut T,
    c: &mut T,
    d: &mut T,
    first: u64,
    draw: u64,
    seed: u64,
    digits: u32,
) {
    let words = philox(first + position(0) as u64, draw, seed);
    *a = fraction::<T>(words[0], digits);
    *b = fraction::<T>(words[1], digits);
    *c = fraction::<T>(words[2], digits);
    *d = fraction::<T>(words[3], digits);
}

#[kernel(crate = crate)]
pub(super) fn long_uniform<T: Float>(a: &mut T, b: &mut T, first: u64, draw: u64, seed: u64) {
    let words = long_philox(first + position(0) as u64, draw, seed);
    *a = long_fraction::<T>(words.0);
    *b = long_fraction::<T>(words.1);
}

/// Box and Muller's two normals. `tail` is above 0, and at most 1.
#[helper(crate = crate)]
fn normals<T: Float>(tail: T, turn: T) -> (T, T) {
    let radius = (T::lit(-2.0) * tail.ln()).sqrt();
    let (sine, cosine) = ((turn - T::lit(0.5)) * T::TAU()).sin_cos();
    (radius * cosine, radius * sine)
}

/// It uses all the bits, so that the tails reach beyond six deviations.
#[helper(crate = crate)]
fn tail<T: Float>(word: u32) -> T {
    ((word >> 1u32 | 1) as i32).cast::<T>() * T::lit(1.0 / 2_147_483_648.0)
}

#[kernel(crate = crate)]
pub(super) fn normal<T: Float>(
    a: &mut T,
    b: &mut T,
    c: &mut T,
    d: &mut T,
    first: u64,
    draw: u64,
    seed: u64,
) {
    let words = philox(first + position(0) as u64, draw, seed);
    let low = normals(tail::<T>(words[0]), fraction::<T>(words[1], 24));
    let high = normals(tail::<T>(words[2]), fraction::<T>(words[3], 24));
    *a = low.0;
    *b = low.1;
    *c = high.0;
    *d = high.1;
}

#[kernel(crate = crate)]
pub(super) fn long_normal<T: Float>(a: &mut T, b: &mut T, first: u64, draw: u64, seed: u64) {
    let words = long_philox(first + position(0) as u64, draw, seed);
    let pair = normals(
        T::one() - long_fraction::<T>(words.0),
        long_fraction::<T>(words.1),
    );
    *a = pair.0;
    *b = pair.1;
}

/// Scales 64 bits to `0..=most`.
#[helper(crate = crate)]
fn scaled(low: u32, high: u32, most: u32) -> u64 {
    let [low, high] = [
        low as u64 * most as u64 + low as u64,
        high as u64 * most as u64 + high as u64,
    ];
    (high + (low >> 32u32)) >> 32u32
}

#[kernel(crate = crate)]
pub(super) fn integers<T: Integer>(
    a: &mut T,
    b: &mut T,
    first: u64,
    draw: u64,
    seed: u64,
    least: u64,
    most: u32,
) {
    let words = philox(first + position(0) as u64, draw, seed);
    *a = (least + scaled(words[0], words[1], most)).cast::<T>();
    *b = (least + scaled(words[2], words[3], most)).cast::<T>();
}

#[helper(crate = crate)]
fn high_product(a: u64, b: u64) -> u64 {
    let (a, b) = ((a as u32 as u64, a >> 32u32), (b as u32 as u64, b >> 32u32));
    let middle = a.1 * b.0 + ((a.0 * b.0) >> 32u32);
    a.1 * b.1 + (middle >> 32u32) + ((a.0 * b.1 + middle as u32 as u64) >> 32u32)
}

/// Scales all 128 bits to `count` values, of which 0 stands for 2^64.
#[kernel(crate = crate)]
pub(super) fn long_integers<T: Integer>(
    out: &mut T,
    first: u64,
    draw: u64,
    seed: u64,
    least: u64,
    count: u64,
) {
    let (low, high) = long_philox(first + position(0) as u64, draw, seed);
    let carries = high_product(low, count) > !(high * count);
    let scaled = if count == 0 {
        high
    } else {
        high_product(high, count) + carries as u64
    };
    *out = (least + scaled).cast::<T>();
}

/// Random bits above the position, which takes those of `mask`.
#[kernel(crate = crate)]
pub(super) fn shuffling_keys(out: &mut i64, draw: u64, seed: u64, mask: u64) {
    *out = (long_philox(position(0) as u64, draw, seed).0 & !mask | position(0) as u64) as i64;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    /// The known answers that its authors publish with Random123.
    #[test]
    fn philox_gives_its_published_vectors() -> Result<()> {
        #[kernel(crate = crate)]
        fn word(out: &mut u32, at: u64, draw: u64, seed: u64) {
            *out = philox(at, draw, seed)[position(0)];
        }

        let pi = [
            0x85a308d3_243f6a88,
            0x03707344_13198a2e,
            0x299f31d0_a4093822,
        ];
        for ([at, draw, seed], expected) in [
            (
                [0u64; 3],
                [0x6627e8d5u32, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8],
            ),
            (
                [u64::MAX; 3],
                [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
            ),
            (pi, [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]),
        ] {
            let mut out = Buffer::zeros(&Cpu::new(), &[4])?;
            word(&mut out, at, draw, seed)?;
            assert_eq!(out.to_vec()?, expected);
        }
        Ok(())
    }
}
