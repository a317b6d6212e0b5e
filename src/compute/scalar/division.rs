//! Integer division for vectors, which divide only floats.
//!
//! Each multiplies by a reciprocal, which the compiler takes out of a loop whose divisor does not
//! change. A quotient is 0 where the divisor is, and has the low bits of the true one otherwise.

use super::maths::double::basic::{mul_add, nearest, select};
use super::maths::double::rounding::trunc;

/// The reciprocal is raised by more than rounding can take from a whole quotient, and by too little to
/// lift any other to the next integer.
///
/// # Safety
/// Both are integers of up to 16 bits.
#[inline(always)]
pub(super) unsafe fn short(dividend: f32, divisor: f32) -> i32 {
    let reciprocal = select(divisor == 0.0, 0.0, (1.0 + 2.0 * f32::EPSILON) / divisor);
    // SAFETY: the product is finite, and at most barely larger than the dividend.
    unsafe { (dividend * reciprocal).to_int_unchecked() }
}

/// The same for integers of 32 bits.
#[inline(always)]
pub(super) fn medium<const FMA: bool>(dividend: f64, divisor: f64) -> u32 {
    let reciprocal = select(divisor == 0.0, 0.0, (1.0 + 2.0 * f64::EPSILON) / divisor);
    rounded(trunc::<FMA>(dividend * reciprocal)) as u32
}

/// Long division with two digits. The reciprocal is lowered, so that neither is ever too large, and
/// their sum is at most 1 too small.
#[inline(always)]
pub(super) fn long<const FMA: bool>(dividend: u64, divisor: u64) -> u64 {
    const BASE: u64 = 1 << 32;
    let reciprocal = select(
        divisor == 0,
        0.0,
        (1.0 - 4.0 * f64::EPSILON) / divisor as f64,
    );
    let digit = |rest: u64, factor| rounded(mul_add::<FMA>(rest as f64, factor, -0.5));
    let high = digit(dividend, reciprocal / BASE as f64).wrapping_mul(BASE);
    let rest = dividend - high * divisor;
    let low = digit(rest, reciprocal) % (2 * BASE);
    high + low + u64::from((rest - low * divisor >= divisor) & (divisor != 0))
}

/// Bits that end in those of the nearest integer. Only AVX-512 converts floats to 64-bit integers.
#[inline(always)]
fn rounded(value: f64) -> u64 {
    nearest::<false>(value, 1.0, 0).1 as u64
}
