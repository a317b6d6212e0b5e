//! Logarithms. With x = (1 + f) 2^k and s = f / (2 + f), ln x = k ln 2 + 2 atanh s.

use super::basic::*;
use super::coefficients::{LN, LN_2_PIECES, LOG10_2_PIECES};
use super::{Int, Real, consts};

#[inline(always)]
pub fn is_positive_normal(x: Real) -> bool {
    const LEAST: Real = Real::MIN_POSITIVE;
    x.to_bits().wrapping_sub(LEAST.to_bits()) <= Real::MAX.to_bits() - LEAST.to_bits()
}

/// k in the place of an exponent, for a positive normal number. 1 + f is from √½ to √2.
#[inline(always)]
fn exponent(x: Real) -> Int {
    bits(x).wrapping_sub(bits(consts::FRAC_1_SQRT_2)) & -1 << FRACTION_BITS
}

/// Finds f and k for a positive normal number.
#[inline(always)]
pub fn split_normal(x: Real) -> (Real, Real) {
    let k = exponent(x);
    // Through 32 bits, since only AVX-512 converts 64-bit integers.
    let high = (k >> (Int::BITS - 32)) as i32;
    (
        from_bits(bits(x).wrapping_sub(k)) - 1.0,
        (high >> (FRACTION_BITS + 32 - Int::BITS)) as Real,
    )
}

/// Finds f and k for any positive, finite number.
#[inline(always)]
pub fn split(x: Real) -> (Real, Real) {
    const UP: Real = power_of_two(64);
    let subnormal = x < Real::MIN_POSITIVE;
    let (f, k) = split_normal(select(subnormal, x * UP, x));
    (f, select(subnormal, k - 64.0, k))
}

/// Puts right a logarithm of `x`, where that is not positive and finite.
#[inline(always)]
pub fn with_special_values(x: Real, result: Real) -> Real {
    // On the bits, since the compiler turns several tests of a float's class into slow code.
    let is_usual = x.to_bits().wrapping_sub(1) < Real::MAX.to_bits();
    let infinity_or_nan = from_bits(bits(x) | bits(x) >> (Int::BITS - 1));
    select(is_usual, result, select(x == 0.0, Real::NEG_INFINITY, infinity_or_nan))
}

#[inline(always)]
fn natural<const FMA: bool>(f: Real, k: Real) -> Real {
    let s = f / (2.0 + f);
    let half_square = 0.5 * f * f;
    let series = mul_add::<FMA>(s * s, polynomial::<FMA, _>(s * s, &LN), half_square);
    let small = mul_add::<FMA>(s, series, k * LN_2_PIECES[1]) - half_square;
    mul_add::<FMA>(k, LN_2_PIECES[0], small + f)
}

/// ln(1 + f), in fewer steps than [`natural`] and a little less accurately.
#[inline(always)]
fn reduced_ln<const FMA: bool>(f: Real) -> Real {
    let s = f / (2.0 + f);
    mul_add::<FMA>(s, mul_add::<FMA>(s * s, polynomial::<FMA, _>(s * s, &LN), -f), f)
}

#[inline(always)]
fn binary<const FMA: bool>(f: Real, k: Real) -> Real {
    mul_add::<FMA>(reduced_ln::<FMA>(f), consts::LOG2_E, k)
}

#[inline(always)]
fn decimal<const FMA: bool>(f: Real, k: Real) -> Real {
    let small = mul_add::<FMA>(reduced_ln::<FMA>(f), consts::LOG10_E, k * LOG10_2_PIECES[1]);
    mul_add::<FMA>(k, LOG10_2_PIECES[0], small)
}

macro_rules! logarithms {
    ($($name:ident $shortcut:ident $of_parts:ident,)*) => {$(
        #[inline(always)]
        pub fn $name<const FMA: bool>(x: Real) -> Real {
            let (f, k) = split(x);
            with_special_values(x, $of_parts::<FMA>(f, k))
        }

        #[inline(always)]
        pub fn $shortcut<const FMA: bool>(x: Real) -> (Real, bool) {
            let (f, k) = split_normal(x);
            ($of_parts::<FMA>(f, k), is_positive_normal(x))
        }
    )*};
}

logarithms! {
    ln ln_shortcut natural,
    log2 log2_shortcut binary,
    log10 log10_shortcut decimal,
}

#[inline(always)]
pub fn ln_1p<const FMA: bool>(x: Real) -> Real {
    let sum = 1.0 + x;
    let (f, k) = split_normal(sum);
    // What the sum lost, times 2^-k. It no longer matters where that would underflow.
    let scale = bits(1.0).wrapping_sub(exponent(sum));
    let scale = from_bits(select(scale < 0, 0, scale));
    let f = mul_add::<FMA>(x - (sum - 1.0), scale, f);
    let result = mul_add::<FMA>(k, consts::LN_2, reduced_ln::<FMA>(f));
    with_special_values(sum, result).copysign(x)
}
