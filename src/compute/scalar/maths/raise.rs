//! x^y for an x that is not negative, as an exponential of y times a logarithm.
//!
//! The exponential multiplies the error of the logarithm by up to 700, so that needs extra digits.

use std::f64::consts::LOG2_E;

use super::coefficients::double::{EXP2_FOR_F32, LN_2_PIECES, LN_EXTENDED, LOG2_FOR_F32};
use super::double::basic::*;
use super::double::exponential::{EXP_IS_INFINITE, EXP_IS_ZERO, SCALE_OFFSET, exp_tail, scale};
use super::{double, single};

/// Works in `f64`, with short polynomials. Also says whether the result is right, which it always
/// is unless this is a `SHORTCUT`.
#[inline(always)]
pub fn single<const FMA: bool, const SHORTCUT: bool>(x: f32, y: f64) -> (f32, bool) {
    use single::logarithm::*;
    let (f, k) = if SHORTCUT { split_normal(x) } else { split(x) };
    let k = if SHORTCUT {
        k
    } else {
        with_special_values(x, k)
    };
    let s = f64::from(f) / (2.0 + f64::from(f));
    let log2 = mul_add::<FMA>(s, horner::<FMA, _>(s * s, &LOG2_FOR_F32, 0, 1), k.into());
    let exponent = at_most(at_least(y * log2, -160.0), 130.0);
    let (k, bits) = nearest::<false>(exponent, 1.0, BIAS);
    let r = exponent - k;
    let fraction = mul_add::<FMA>(r, horner::<FMA, _>(r, &EXP2_FOR_F32, 0, 1), 1.0);
    let result = fraction * from_bits(bits << FRACTION_BITS);
    (result as f32, !SHORTCUT || is_positive_normal(x))
}

/// As [`single()`], but works with pairs of `f64`: a value, and what rounding it lost.
#[inline(always)]
pub fn double<const FMA: bool, const SHORTCUT: bool>(x: f64, y: f64) -> (f64, bool) {
    use double::logarithm::*;
    let (ln, ln_rest) = extended_ln::<FMA>(if SHORTCUT { split_normal(x) } else { split(x) });
    let ln = if SHORTCUT {
        ln
    } else {
        with_special_values(x, ln)
    };
    let (exponent, lost) = product::<FMA>(y, ln);
    let rest = mul_add::<FMA>(y, ln_rest, lost);
    if SHORTCUT {
        let (fraction, bits) = extended_exp::<FMA>(exponent, rest, BIAS);
        let is_right = is_positive_normal(x) & (exponent.abs() < 700.0);
        return (fraction * from_bits(bits << FRACTION_BITS), is_right);
    }
    let clamped = at_most(at_least(exponent, EXP_IS_ZERO), EXP_IS_INFINITE);
    let rest = select(clamped == exponent, rest, 0.0);
    let (fraction, bits) = extended_exp::<FMA>(clamped, rest, SCALE_OFFSET);
    let (first, second) = scale(bits);
    (fraction * first * second, true)
}

/// Finds e^(x + rest) / 2^k, and bits that end in those of `k + offset`.
#[inline(always)]
fn extended_exp<const FMA: bool>(x: f64, rest: f64, offset: i64) -> (f64, i64) {
    let (k, bits) = nearest::<FMA>(x, LOG2_E, offset);
    let (r, r_rest) = sum(
        mul_add::<FMA>(k, -LN_2_PIECES[0], x),
        mul_add::<FMA>(k, -LN_2_PIECES[1], rest),
    );
    // One rounding at the end, so that a power such as 3² comes out exact.
    let (head, lost) = sum(1.0, r);
    let tail = mul_add::<FMA>(
        r * r,
        exp_tail::<FMA>(r),
        mul_add::<FMA>(head, r_rest, lost),
    );
    (head + tail, bits)
}

/// ln x = k ln 2 + 2s + 2s³/3 + …, to about 64 bits.
#[inline(always)]
fn extended_ln<const FMA: bool>((f, k): (f64, f64)) -> (f64, f64) {
    const TWO_THIRDS: f64 = 2.0 / 3.0;
    const TWO_THIRDS_REST: f64 = f64::EPSILON / 6.0;
    let (divisor, divisor_rest) = sum(2.0, f);
    let reciprocal = 1.0 / divisor;
    let s = f * reciprocal;
    let (back, lost) = product::<FMA>(s, divisor);
    let s_rest = mul_add::<FMA>(-s, divisor_rest, (f - back) - lost) * reciprocal;

    let (square, square_rest) = product::<FMA>(s, s);
    let (cube, lost) = product::<FMA>(square, s);
    let cube_rest = mul_add::<FMA>(square_rest, s, lost);
    let (third_order, lost) = product::<FMA>(cube, TWO_THIRDS);
    let series = mul_add::<FMA>(
        square,
        polynomial::<FMA, _>(square, &LN_EXTENDED),
        TWO_THIRDS_REST,
    );
    let slope = mul_add::<FMA>(square, mul_add::<FMA>(square, 2.0, 2.0), 2.0);
    let rest = mul_add::<FMA>(s_rest, slope, mul_add::<FMA>(cube_rest, TWO_THIRDS, lost));

    let (total, first_lost) = sum(k * LN_2_PIECES[0], s + s);
    let (total, second_lost) = sum(total, third_order);
    let rest = mul_add::<FMA>(k, LN_2_PIECES[1], rest) + (first_lost + second_lost);
    sum(total, mul_add::<FMA>(cube, series, rest))
}

/// `a + b`, and what rounding it lost, if `a` is the larger or 0.
#[inline(always)]
fn sum(a: f64, b: f64) -> (f64, f64) {
    (a + b, (a - (a + b)) + b)
}
