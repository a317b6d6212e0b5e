//! Powers of e and of 2, and the functions that are made from them.

use std::f64::consts::LOG2_E;

use super::float::{Pair, terms};
use crate::compute::ir::Type;
use crate::gpu::builder::Value;

/// Beyond these, e^x is 0 or infinite.
pub(super) fn clamped(x: Value<'_>) -> Value<'_> {
    x.clamp(x.by_width(-105.0, -746.5), x.by_width(89.5, 710.6))
}

/// Finds r, at most ln 2 / 2, and the `I32` k, with x = r + k ln 2.
fn reduce(x: Value<'_>) -> Pair<'_> {
    let (k, ln_2) = ((x * LOG2_E).nearest(), terms!(x, LN_2_PIECES));
    let r = k.mul_add(-ln_2[1], k.mul_add(-ln_2[0], x));
    (r, k.cast(Type::I32))
}

fn reduced_exp_m1(r: Value<'_>) -> Value<'_> {
    (r * r).mul_add(r.polynomial(&terms!(r, EXP)), r)
}

/// `x` itself where a function that starts as it rounds to it, which keeps -0 and subnormals.
fn unless_negligible<'b>(x: Value<'b>, result: Value<'b>) -> Value<'b> {
    let negligible = 0.25 / 2f64.powi(x.fraction_bits());
    x.abs().lt(negligible).select(x, result)
}

pub(super) fn exp(x: Value<'_>) -> Value<'_> {
    let (r, k) = reduce(clamped(x));
    (reduced_exp_m1(r) + 1).scale(k)
}

pub(super) fn exp2(x: Value<'_>) -> Value<'_> {
    let x = x.clamp(x.by_width(-152.0, -1077.0), f64::from(x.bias() + 1));
    let (k, r) = (x.nearest(), x - x.nearest());
    (r.mul_add(r.polynomial(&terms!(x, EXP2)), 1)).scale(k.cast(Type::I32))
}

pub(super) fn exp_m1(x: Value<'_>) -> Value<'_> {
    let (r, k) = reduce(x.clamp(-40.0, x.by_width(89.0, 710.0)));
    // Half of 2^k is always in range.
    let half = x.power_of_two(k - 1);
    unless_negligible(x, reduced_exp_m1(r).mul_add(half, half - 0.5) * 2)
}

/// cosh |x| if `sign` is 1, and sinh |x| if it is -1.
fn hyperbolic(x: Value<'_>, sign: i32) -> Value<'_> {
    let (r, k) = reduce(clamped(x.abs()));
    let (square, terms) = (r * r, terms!(x, EXP));
    let [even, odd] = [0, 1]
        .map(|first| square.polynomial(&Vec::from_iter(terms[first..].iter().copied().step_by(2))));
    let (cosh_m1, sinh) = (square * even, (r * square).mul_add(odd, r));
    // A quarter each of 2^k and 2^-k. The second stops mattering long before it would underflow.
    let (up, down) = (x.power_of_two(k - 2), x.power_of_two(-k.min(64) - 2) * sign);
    ((up + down) + (up - down).mul_add(sinh, (up + down) * cosh_m1)) * 2
}

pub(super) fn sinh(x: Value<'_>) -> Value<'_> {
    unless_negligible(x, hyperbolic(x, -1).copysign(x))
}

pub(super) fn cosh(x: Value<'_>) -> Value<'_> {
    hyperbolic(x, 1)
}

/// tanh |x| = (e^2|x| - 1) / (e^2|x| + 1).
pub(super) fn tanh(x: Value<'_>) -> Value<'_> {
    let is_one = x.by_width(10.0, 20.0);
    let (r, k) = reduce(x.abs() * 2);
    let (p, s) = (reduced_exp_m1(r), x.power_of_two(k));
    let size = s.mul_add(p, s - 1) / s.mul_add(p, s + 1);
    unless_negligible(x, x.abs().ge(is_one).select(x.alike(1), size).copysign(x))
}

pub(super) fn erf(x: Value<'_>) -> Value<'_> {
    let size = x.abs().clamp(0.0, x.by_width(4.0, 6.0));
    let near = size.mul_add((size * size).polynomial(&terms!(x, ERF_NEAR)), size);
    let (r, k) = reduce((size - 1).polynomial(&terms!(x, ERF_FAR)));
    let minus_s = -x.power_of_two(k);
    let far = minus_s.mul_add(reduced_exp_m1(r), minus_s + 1);
    size.lt(1).select(near, far).copysign(x)
}
