//! Trigonometry.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use super::float::{Pair, terms};
use crate::compute::coefficients::{QUARTER_PI_BITS, TWO_OVER_PI_BITS};
use crate::compute::ir::{Type, UnaryOp};
use crate::gpu::builder::Value;

/// |x| as a remainder of at most π/4, and a `U32` of right angles, modulo 4.
///
/// This is Payne and Hanek's method: of the digits of 2/π, only those that can change the last two
/// bits of the count or the fraction are multiplied. It is exact for any angle, and has no branch.
fn reduce(x: Value<'_>) -> Pair<'_> {
    let (digits, exponent) = x.unpack();
    // The table starts with a word of zeros, for the digits before the point.
    let position = (exponent + 62).cast(Type::U64);
    let (first, shift) = ((exponent + 62) >> 6, position & 63);
    let word = |n: usize| {
        let candidates = TWO_OVER_PI_BITS[n..].iter().take(x.by_width(3, 17));
        (0..)
            .zip(candidates)
            .fold(digits.alike(0), |found, (at, &word)| {
                first.eq(at).select(digits.alike(word), found)
            })
    };
    let words = Vec::from_iter((0..x.by_width(3, 4)).map(word));
    let window = |n: usize| joined(words[n], words[n + 1], shift);

    let low = digits * window(1);
    let carried = x
        .by_width(None, Some(2))
        .map_or(low, |n| low + digits.high_product(window(n)));
    let high =
        digits * window(0) + digits.high_product(window(1)) + carried.lt(low).cast(Type::U64);
    let count = ((high + (1u64 << 61)) >> 62).cast(Type::U32);

    let (high, low) = (high << 2 | carried >> 62, carried << 2);
    let is_negative = (high >> 63).ne(0);
    let [high, low] = [high, low].map(|word| is_negative.select(!word, word));
    let zeros = high.unary(UnaryOp::LeadingZeros);
    let radians = joined(high, low, zeros).high_product(high.alike(QUARTER_PI_BITS));
    let size = radians.cast(x.ty()) * x.power_of_two(-zeros.cast(Type::I32) - 63);
    let reduced = x
        .is_finite()
        .select(is_negative.select(-size, size), f64::NAN);
    let is_small = x.abs().le(FRAC_PI_4);
    (
        is_small.select(x.abs(), reduced),
        is_small.select(count.alike(0), count),
    )
}

/// The upper word of two that are shifted left together, by less than 64.
fn joined<'b>(high: Value<'b>, low: Value<'b>, shift: Value<'b>) -> Value<'b> {
    high << shift | low >> 1 >> !shift
}

/// The sine of `r` and so many right angles.
fn sine<'b>(r: Value<'b>, count: Value<'b>) -> Value<'b> {
    let sin = r.odd_polynomial(r * r, &terms!(r, SIN));
    let cos = (r * r).mul_add((r * r).polynomial(&terms!(r, COS)), 1);
    let result = (count & 1).eq(0).select(sin, cos);
    (count & 2).eq(0).select(result, -result)
}

pub(super) fn sin(x: Value<'_>) -> Value<'_> {
    let (r, count) = reduce(x);
    sine(r, count) * x.alike(1).copysign(x)
}

pub(super) fn cos(x: Value<'_>) -> Value<'_> {
    let (r, count) = reduce(x);
    sine(r, count + 1)
}

pub(super) fn tan(x: Value<'_>) -> Value<'_> {
    let (r, count) = reduce(x);
    sine(r, count) / sine(r, count + 1) * x.alike(1).copysign(x)
}

/// asin |x| if the first is true, and otherwise acos |x| / 2, which is asin √((1 - |x|) / 2).
fn small_angle(x: Value<'_>) -> Pair<'_> {
    let is_near = x.abs().le(0.5);
    let square = is_near.select(x * x, x.abs().mul_add(-0.5, 0.5));
    let sine = is_near.select(x.abs(), square.unary(UnaryOp::Sqrt));
    (is_near, sine.odd_polynomial(square, &terms!(x, ASIN)))
}

pub(super) fn asin(x: Value<'_>) -> Value<'_> {
    let (is_near, angle) = small_angle(x);
    is_near
        .select(angle, angle.mul_add(-2, FRAC_PI_2))
        .copysign(x)
}

pub(super) fn acos(x: Value<'_>) -> Value<'_> {
    let (is_near, angle) = small_angle(x);
    let angle = angle.copysign(x);
    let far = angle.mul_add(2, x.lt(0).select(x.alike(PI), 0));
    is_near.select(-angle + FRAC_PI_2, far)
}

pub(super) fn atan2<'b>(y: Value<'b>, x: Value<'b>) -> Value<'b> {
    let is_steep = y.abs().gt(x.abs());
    let (less, more) = (is_steep.select(x, y).abs(), is_steep.select(y, x).abs());
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let ratio = less.eq(more).select(less.ne(0).cast(x.ty()), less / more);
    let angle = ratio.odd_polynomial(ratio * ratio, &terms!(x, ATAN));
    let angle = is_steep.select(-angle + FRAC_PI_2, angle);
    x.has_sign().select(-angle + PI, angle).copysign(y)
}

pub(super) fn hypot<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    // Scaling the larger into the middle of the range keeps its square from leaving it.
    let field = x.exponent_field().max(y.exponent_field());
    let exponent = field.max(1).min(2 * x.bias() - 1) - x.bias();
    let [a, b] = [x, y].map(|side| side * x.power_of_two(-exponent));
    let result = a.mul_add(a, b * b).unary(UnaryOp::Sqrt) * x.power_of_two(exponent);
    let is_infinite = x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY);
    is_infinite.select(x.alike(f64::INFINITY), result)
}
