//! Powers of e and of 2, and the functions that are made from them.

use super::basic::*;
use super::coefficients::{ERF_FAR, ERF_NEAR, EXP, EXP2, LN_2_PIECES};
use super::{Int, Real, consts};

pub const EXP_IS_ZERO: Real = by_width(-105.0, -746.5);
pub const EXP_IS_INFINITE: Real = by_width(89.0, 710.0);

/// What [`scale`] wants added to an exponent. It makes the first factor exactly 0 at the lower
/// clamp. So masked scores, which are there all the time, never underflow, which is slow on many
/// processors.
pub const SCALE_OFFSET: Int = BIAS + Real::MANTISSA_DIGITS as Int + 1;

/// 2^k as two factors, since it may be out of range when a result is not. `bits` end in those of
/// `k + SCALE_OFFSET`.
#[inline(always)]
pub fn scale(bits: Int) -> (Real, Real) {
    const TO_SECOND: Int = (2 * (2 * BIAS - SCALE_OFFSET) + 1) << (FRACTION_BITS - 1);
    const EXPONENT: Int = -1 << FRACTION_BITS;
    let halved = bits << (FRACTION_BITS - 1);
    (
        from_bits(halved & EXPONENT),
        from_bits(halved.wrapping_add(TO_SECOND) & EXPONENT),
    )
}

/// Finds r, at most ln 2 / 2, with x = r + k ln 2. Also gives bits that end in those of `k + offset`.
#[inline(always)]
fn reduce<const FMA: bool>(x: Real, offset: Int) -> (Real, Int) {
    let (k, bits) = nearest::<FMA>(x, consts::LOG2_E, offset);
    let rough = mul_add::<FMA>(k, -LN_2_PIECES[0], x);
    (mul_add::<FMA>(k, -LN_2_PIECES[1], rough), bits)
}

/// (e^r - 1 - r) / r², for a reduced r.
#[inline(always)]
pub fn exp_tail<const FMA: bool>(r: Real) -> Real {
    let even = horner::<FMA, _>(r * r, &EXP, 0, 2);
    mul_add::<FMA>(horner::<FMA, _>(r * r, &EXP, 1, 2), r, even)
}

#[inline(always)]
fn reduced_exp_m1<const FMA: bool>(r: Real) -> Real {
    mul_add::<FMA>(r * r, exp_tail::<FMA>(r), r)
}

/// Finds `(p, s)` with e^x = (1 + p) s, where the power of two `s` is a normal number. Its error
/// grows with |x|, so it suits functions that level off.
#[inline(always)]
fn rough_exp<const FMA: bool>(x: Real) -> (Real, Real) {
    let (k, bits) = nearest::<FMA>(x, consts::LOG2_E, BIAS);
    let r = mul_add::<FMA>(k, -consts::LN_2, x);
    (reduced_exp_m1::<FMA>(r), from_bits(bits << FRACTION_BITS))
}

#[inline(always)]
pub fn exp<const FMA: bool>(x: Real) -> Real {
    let x = at_most(at_least(x, EXP_IS_ZERO), EXP_IS_INFINITE);
    let (r, bits) = reduce::<FMA>(x, SCALE_OFFSET);
    let (first, second) = scale(bits);
    mul_add::<FMA>(reduced_exp_m1::<FMA>(r), first, first) * second
}

#[inline(always)]
pub fn exp2<const FMA: bool>(x: Real) -> Real {
    let x = at_most(at_least(x, (1 - SCALE_OFFSET) as Real), (BIAS + 1) as Real);
    let (k, bits) = nearest::<false>(x, 1.0, SCALE_OFFSET);
    let (r, (first, second)) = (x - k, scale(bits));
    mul_add::<FMA>(r, polynomial::<FMA, _>(r, &EXP2), 1.0) * first * second
}

/// Below this, a function that starts as `x` rounds to it. Choosing `x` keeps -0 and subnormals.
const NEGLIGIBLE: Real = Real::EPSILON / 4.0;

#[inline(always)]
pub fn exp_m1<const FMA: bool>(x: Real) -> Real {
    // Half of 2^k, which is always in range.
    let (r, bits) = reduce::<FMA>(at_most(at_least(x, -40.0), EXP_IS_INFINITE), BIAS - 1);
    let half = from_bits(bits << FRACTION_BITS);
    let result = 2.0 * mul_add::<FMA>(reduced_exp_m1::<FMA>(r), half, half - 0.5);
    select(x.abs() < NEGLIGIBLE, x, result)
}

/// With |x| = r + k ln 2: cosh r - 1, sinh r, and a quarter each of 2^k and 2^-k.
#[inline(always)]
fn hyperbolic_parts<const FMA: bool>(x: Real) -> [Real; 4] {
    const IS_INFINITE: Real = by_width(89.5, 710.6);
    let (r, bits) = reduce::<FMA>(at_most(x.abs(), IS_INFINITE), BIAS - 2);
    let (square, up) = (r * r, bits << FRACTION_BITS);
    let down = ((2 * (BIAS - 2)) << FRACTION_BITS).wrapping_sub(up);
    [
        square * horner::<FMA, _>(square, &EXP, 0, 2),
        mul_add::<FMA>(r * square, horner::<FMA, _>(square, &EXP, 1, 2), r),
        from_bits(up),
        from_bits(select(down < 0, 0, down)),
    ]
}

#[inline(always)]
pub fn sinh<const FMA: bool>(x: Real) -> Real {
    let [cosh_m1, sinh, up, down] = hyperbolic_parts::<FMA>(x);
    let half = (up - down) + mul_add::<FMA>(up + down, sinh, (up - down) * cosh_m1);
    select(x.abs() < NEGLIGIBLE, x, (half + half).copysign(x))
}

#[inline(always)]
pub fn cosh<const FMA: bool>(x: Real) -> Real {
    let [cosh_m1, sinh, up, down] = hyperbolic_parts::<FMA>(x);
    let half = (up + down) + mul_add::<FMA>(up - down, sinh, (up + down) * cosh_m1);
    half + half
}

/// tanh |x| = (e^2|x| - 1) / (e^2|x| + 1).
#[inline(always)]
pub fn tanh<const FMA: bool>(x: Real) -> Real {
    const IS_ONE: Real = by_width(10.0, 20.0);
    let (p, s) = rough_exp::<FMA>(2.0 * at_most(x.abs(), IS_ONE));
    (mul_add::<FMA>(s, p, s - 1.0) / mul_add::<FMA>(s, p, s + 1.0)).copysign(x)
}

#[inline(always)]
pub fn erf<const FMA: bool>(x: Real) -> Real {
    const IS_ONE: Real = by_width(4.0, 6.0);
    let size = at_most(x.abs(), IS_ONE);
    let near = mul_add::<FMA>(size, polynomial::<FMA, _>(size * size, &ERF_NEAR), size);
    let (p, s) = rough_exp::<FMA>(polynomial::<FMA, _>(size - 1.0, &ERF_FAR));
    let far = mul_add::<FMA>(-s, p, 1.0 - s);
    select(size < 1.0, near, far).copysign(x)
}
