//! Powers and `hypot`, given a way to raise a magnitude to a power.

use super::basic::*;
use super::rounding::round_ties_even;
use super::{Real, raise};

#[inline(always)]
pub fn small_pow<const FMA: bool>(x: Real, y: Real) -> (Real, bool) {
    (x * x, y == 2.0)
}

#[inline(always)]
pub fn pow_shortcut<const FMA: bool>(x: Real, y: Real) -> (Real, bool) {
    let (result, is_right) = raise::<FMA, true>(x, y as f64);
    let is_right = is_right & (y.abs() < Real::INFINITY);
    (select(y == 2.0, x * x, result), is_right | (y == 2.0))
}

#[inline(always)]
pub fn pow<const FMA: bool>(x: Real, y: Real) -> Real {
    // Both would be 0 times infinity, or NaN.
    let is_one = (y == 0.0) | (x == 1.0) | (x == -1.0) & !y.is_nan();
    let size = select(is_one, 1.0, raise::<FMA, false>(x.abs(), y as f64).0);
    let is_whole = round_ties_even::<FMA>(y) == y;
    let is_odd = is_whole & (round_ties_even::<FMA>(0.5 * y) != 0.5 * y);
    let is_negative = (-x).to_bits().wrapping_sub(1) < Real::MAX.to_bits();
    let signed = select(is_odd, size.copysign(x), size);
    select(y == 2.0, x * x, select(is_negative & !is_whole, Real::NAN, signed))
}

#[inline(always)]
pub fn small_powi<const FMA: bool>(x: Real, n: i32) -> (Real, bool) {
    let square = select(n > 1, x * x, 1.0);
    let power = square * select(n == 4, square, select(n & 1 == 1, x, 1.0));
    (power, matches!(n, 0..=4))
}

/// Multiplies, which suits powers from -15 to 15.
#[inline(always)]
pub fn powi_shortcut<const FMA: bool>(x: Real, n: i32) -> (Real, bool) {
    if let small @ (_, true) = small_powi::<FMA>(x, n) {
        return small;
    }
    // More products would add up to too large an error, so keep what each one loses.
    let count = n.unsigned_abs();
    let (mut power, mut rest, mut bit) = (select(count & 8 == 0, 1.0, x), 0.0, 4);
    while bit > 0 {
        let (square, lost) = product::<FMA>(power, power);
        let square_rest = mul_add::<FMA>(power + power, rest, lost);
        let factor = select(count & bit == 0, 1.0, x);
        let (next, lost) = product::<FMA>(square, factor);
        (power, rest, bit) = (next, mul_add::<FMA>(square_rest, factor, lost), bit >> 1);
    }
    let power = (power + rest).copysign(power);
    let least = select(n < 0, Real::MIN_POSITIVE, 0.0);
    let is_right = (count < 16) & (power.abs() >= least) & (power.abs() <= Real::MAX);
    (select(n < 0, 1.0 / power, power), is_right)
}

#[inline(always)]
pub fn powi<const FMA: bool>(x: Real, n: i32) -> Real {
    let (product, is_right) = powi_shortcut::<FMA>(x, n);
    let size = raise::<FMA, false>(x.abs(), n.into()).0;
    let signed = select(n & 1 == 1, size.copysign(x), size);
    select(is_right, product, signed)
}

#[inline(always)]
pub fn hypot<const FMA: bool>(x: Real, y: Real) -> Real {
    // Scaling the larger into the middle of the range keeps its square from leaving it.
    const LEAST: Real = Real::MIN_POSITIVE;
    const MOST: Real = power_of_two(BIAS - 1);
    let larger = at_most(at_least(at_least(x.abs(), y.abs()), LEAST), MOST);
    let up = bits(larger) & -1 << FRACTION_BITS;
    let down = from_bits(((2 * BIAS) << FRACTION_BITS).wrapping_sub(up));
    let (a, b) = (x * down, y * down);
    let result = mul_add::<FMA>(a, a, b * b).sqrt() * from_bits(up);
    select(x.is_infinite() | y.is_infinite(), Real::INFINITY, result)
}
