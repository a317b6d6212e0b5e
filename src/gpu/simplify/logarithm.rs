//! Logarithms and powers. With x = (1 + f) 2^k and s = f / (2 + f), ln x = k ln 2 + 2 atanh s.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::exponential::clamped;
use super::float::{Pair, terms};
use crate::compute::coefficients::double::LN_EXTENDED;
use crate::compute::ir::Type;
use crate::gpu::builder::Value;

/// Finds f and the `I32` k for a positive, finite number. 1 + f is from √½ to √2.
fn split(x: Value<'_>) -> Pair<'_> {
    let is_subnormal = x.exponent_field().eq(0);
    let bits = is_subnormal.select(x * 2f64.powi(64), x).to_bits();
    let above = (bits - x.alike(FRAC_1_SQRT_2).to_bits()).cast(x.by_width(Type::I32, Type::I64));
    let k = above >> x.fraction_bits();
    let f = (bits - (k << x.fraction_bits()).to_bits()).reinterpret(x.ty()) - 1;
    let k = k.cast(Type::I32);
    (f, is_subnormal.select(k - 64, k))
}

/// Puts right a logarithm of `x`, where that is not positive and finite.
fn with_special_values<'b>(x: Value<'b>, result: Value<'b>) -> Value<'b> {
    let special = x.eq(0).select(
        x.alike(f64::NEG_INFINITY),
        x.lt(0).select(x.alike(f64::NAN), x),
    );
    (x.gt(0) & x.is_finite()).select(result, special)
}

/// ln(1 + f).
fn reduced_ln(f: Value<'_>) -> Value<'_> {
    let s = f / (f + 2);
    s.mul_add((s * s).mul_add((s * s).polynomial(&terms!(f, LN)), -f), f)
}

/// `factor` ln(1 + f) + k log 2, where `log_2` is in pieces of which the first multiplies exactly.
fn logarithm<'b>(x: Value<'b>, factor: f64, log_2: &[f64]) -> Value<'b> {
    let (f, k) = split(x);
    let k = k.cast(x.ty());
    let small = reduced_ln(f).mul_add(factor, k * log_2[1]);
    with_special_values(x, k.mul_add(log_2[0], small))
}

pub(super) fn ln(x: Value<'_>) -> Value<'_> {
    logarithm(x, 1.0, &terms!(x, LN_2_PIECES))
}

pub(super) fn log2(x: Value<'_>) -> Value<'_> {
    logarithm(x, LOG2_E, &[1.0, 0.0])
}

pub(super) fn log10(x: Value<'_>) -> Value<'_> {
    logarithm(x, LOG10_E, &terms!(x, LOG10_2_PIECES))
}

pub(super) fn ln_1p(x: Value<'_>) -> Value<'_> {
    let sum = x + 1;
    let (f, k) = split(sum);
    // What the sum lost, times 2^-k. It stops mattering long before that would underflow.
    let f = (x - (sum - 1)).mul_add(x.power_of_two(-k.min(x.bias() - 1)), f);
    with_special_values(sum, k.cast(x.ty()).mul_add(LN_2, reduced_ln(f))).copysign(x)
}

pub(super) fn pow<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (is_whole, half) = (y.nearest().eq(y), y * 0.5);
    let result = raise(x, (y, y.alike(0)), is_whole & half.nearest().ne(half));
    (x.lt(0) & x.is_finite() & !is_whole).select(x.alike(f64::NAN), result)
}

pub(super) fn powi<'b>(x: Value<'b>, n: Value<'b>) -> Value<'b> {
    let (b, result) = (x.builder(), x.builder().variable(x * x));
    b.when(n.ne(2), || {
        let y = n.cast(x.ty());
        let y_rest = (n.cast(Type::I64) - y.cast(Type::I64)).cast(x.ty());
        result.set(raise(x, (y, y_rest), (n & 1).ne(0)));
    });
    result.get()
}

/// |x|^y, with the sign of `x` for an odd power.
///
/// The exponential multiplies the error of the logarithm by up to 700, so that needs extra digits.
fn raise<'b>(x: Value<'b>, (y, y_rest): Pair<'b>, is_odd: Value<'b>) -> Value<'b> {
    let (ln, ln_rest) = extended_ln(x.abs());
    let ln = with_special_values(x.abs(), ln);
    let (exponent, lost) = y.exact_product(ln);
    let (rest, within) = (
        y_rest.mul_add(ln, y.mul_add(ln_rest, lost)),
        clamped(exponent),
    );
    let size = extended_exp(within, within.eq(exponent).select(rest, 0));
    // These would be 0 times infinity, or NaN.
    let is_one = y.eq(0) | x.eq(1) | x.eq(-1) & y.eq(y);
    let size = is_one.select(x.alike(1), size);
    is_odd.select(size.copysign(x), size)
}

fn extended_exp<'b>(x: Value<'b>, rest: Value<'b>) -> Value<'b> {
    let (k, ln_2) = ((x * LOG2_E).nearest(), terms!(x, LN_2_PIECES));
    let (r, r_rest) = k.mul_add(-ln_2[0], x).exact_sum(k.mul_add(-ln_2[1], rest));
    // One rounding at the end, so that a power such as 3² comes out exact.
    let (head, lost) = x.alike(1).exact_sum(r);
    let tail = (r * r).mul_add(r.polynomial(&terms!(x, EXP)), head.mul_add(r_rest, lost));
    (head + tail).scale(k.cast(Type::I32))
}

/// ln x = k ln 2 + 2s + 2s³/3 + …, to about 11 more bits than the type has.
fn extended_ln(x: Value<'_>) -> Pair<'_> {
    let two_thirds_rest = x.by_width(2.0 / 3.0 - f64::from(2f32 / 3.0), f64::EPSILON / 6.0);
    let ((f, k), ln_2) = (split(x), terms!(x, LN_2_PIECES));
    let (divisor, divisor_rest) = x.alike(2).exact_sum(f);
    let reciprocal = x.alike(1) / divisor;
    let s = f * reciprocal;
    let (back, lost) = s.exact_product(divisor);
    let s_rest = (-s).mul_add(divisor_rest, (f - back) - lost) * reciprocal;

    let (square, square_rest) = s.exact_product(s);
    let (cube, lost) = square.exact_product(s);
    let cube_rest = square_rest.mul_add(s, lost);
    let (third_order, lost) = cube.exact_product(2.0 / 3.0);
    let series = square.mul_add(square.polynomial(&LN_EXTENDED), two_thirds_rest);
    let rest = s_rest.mul_add(
        square.polynomial(&[2.0; 3]),
        cube_rest.mul_add(2.0 / 3.0, lost),
    );

    let k = k.cast(x.ty());
    let (total, first_lost) = (k * ln_2[0]).exact_sum(s + s);
    let (total, second_lost) = total.exact_sum(third_order);
    let rest = k.mul_add(ln_2[1], rest) + (first_lost + second_lost);
    total.exact_sum(cube.mul_add(series, rest))
}
