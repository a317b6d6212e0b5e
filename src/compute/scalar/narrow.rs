//! Converts to `f32` on the way to a 16-bit float, so that the two steps round as one would.
//!
//! Rounding to nearest could land on a tie that the number itself was not. These round to odd: an
//! inexact result has its last bit set, which no tie between 16-bit floats has.

/// From each magnitude on, an integer drops so many bits. That leaves between 10 and 24, which is
/// two more than `bf16` has, and no more than `f32` has.
pub(in crate::compute) const DROPPED_BITS: [(f32, u32); 3] = [
    ((1u64 << 24) as f32, 14),
    ((1u64 << 38) as f32, 28),
    ((1u64 << 52) as f32, 42),
];

/// Keeps 16 digits. From half the least `bf16`, those end at the last bit that `f32` has.
#[inline(always)]
pub(super) fn float_to_odd(value: f64) -> f32 {
    f64::from_bits(to_odd(
        value.to_bits(),
        (1 << (f64::MANTISSA_DIGITS - 16)) - 1,
    )) as f32
}

/// Rounds the two's complement `bits` of an integer that is about `nearest`.
#[inline(always)]
pub(super) fn integer_to_odd(bits: u64, nearest: f32) -> u64 {
    let mut mask = 0;
    for (from, dropped) in DROPPED_BITS {
        if nearest.abs() >= from {
            mask = (1 << dropped) - 1;
        }
    }
    to_odd(bits, mask)
}

/// Clears the low bits of `mask`, and sets the next one if any was set.
#[inline(always)]
fn to_odd(bits: u64, mask: u64) -> u64 {
    (bits | ((bits & mask) + mask)) & !mask
}

/// What storing as `f16` and loading again would give.
#[inline(always)]
pub(super) fn round_to_f16(value: f32) -> f32 {
    // Adding a power of two pushes out the digits that `f16` lacks at this magnitude.
    let size = value.abs();
    let exponent = (size.to_bits() >> 23).clamp(127 - 14, 127 + 16);
    let shifter = f32::from_bits((exponent + 13) << 23);
    let rounded = (size + shifter) - shifter;
    (if rounded > 65504.0 {
        f32::INFINITY
    } else {
        rounded
    })
    .copysign(value)
}

/// What storing as `bf16` and loading again would give.
#[inline(always)]
pub(super) fn round_to_bf16(value: f32) -> f32 {
    f32::from_bits(u32::from(crate::simd::halves::bf16_bits(value)) << 16)
}
