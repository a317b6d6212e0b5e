//! Polynomials and the fields of a float, which the other functions are made of.

use super::{Int, Real};

pub const FRACTION_BITS: u32 = Real::MANTISSA_DIGITS - 1;
pub const BIAS: Int = Real::MAX_EXP as Int - 1;
/// Adding this rounds a small number to an integer, and leaves that in the low bits.
const ROUNDER: Real = (3u64 << (FRACTION_BITS - 1)) as Real;

/// Chooses a constant by the width of `Real`.
pub const fn by_width(single: f64, double: f64) -> Real {
    [single, double][size_of::<Real>() / 8] as Real
}

#[inline(always)]
pub const fn bits(x: Real) -> Int {
    x.to_bits() as Int
}

#[inline(always)]
pub const fn from_bits(bits: Int) -> Real {
    Real::from_bits(bits as _)
}

pub const fn power_of_two(exponent: Int) -> Real {
    from_bits((exponent + BIAS) << FRACTION_BITS)
}

/// `x`, negated if the sign bit of `sign` is set.
#[inline(always)]
pub fn flip_sign(x: Real, sign: Int) -> Real {
    from_bits(bits(x) ^ sign & Int::MIN)
}

/// Takes both values, so that the compiler blends them. Given an `if`, it may copy the code that
/// follows into each side, and then run both copies.
#[inline(always)]
pub fn select<T: Copy>(condition: bool, then: T, otherwise: T) -> T {
    std::hint::select_unpredictable(condition, then, otherwise)
}

#[inline(always)]
pub fn at_most(x: Real, limit: Real) -> Real {
    if x > limit { limit } else { x }
}

#[inline(always)]
pub fn at_least(x: Real, limit: Real) -> Real {
    if x < limit { limit } else { x }
}

#[inline(always)]
pub fn mul_add<const FMA: bool>(a: Real, b: Real, c: Real) -> Real {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

/// Rounds `x * factor` to an integer k. Also gives bits that end in those of `k + offset`.
#[inline(always)]
pub fn nearest<const FMA: bool>(x: Real, factor: Real, offset: Int) -> (Real, Int) {
    let rounder = ROUNDER + offset as Real;
    let shifted = mul_add::<FMA>(x, factor, rounder);
    (shifted - rounder, bits(shifted))
}

/// The polynomial in `x` of every `step`th term, from number `first` on.
#[inline(always)]
pub fn horner<const FMA: bool, const N: usize>(
    x: Real,
    terms: &[Real; N],
    first: usize,
    step: usize,
) -> Real {
    let mut next = first + (N - 1 - first) / step * step;
    let mut sum = terms[next];
    while next > first {
        next -= step;
        sum = mul_add::<FMA>(sum, x, terms[next]);
    }
    sum
}

/// Evaluates a polynomial, given from its constant term up.
///
/// A long one is split into sums that do not wait for each other, as waiting limits these loops.
#[inline(always)]
pub fn polynomial<const FMA: bool, const N: usize>(x: Real, terms: &[Real; N]) -> Real {
    if const { N <= 4 } {
        return horner::<FMA, N>(x, terms, 0, 1);
    }
    let square = x * x;
    let (odd, even) = if const { N <= 12 } {
        (
            horner::<FMA, N>(square, terms, 1, 2),
            horner::<FMA, N>(square, terms, 2, 2),
        )
    } else {
        let fourth = square * square;
        let (first, second, third, last) = (
            horner::<FMA, N>(fourth, terms, 1, 4),
            horner::<FMA, N>(fourth, terms, 2, 4),
            horner::<FMA, N>(fourth, terms, 3, 4),
            horner::<FMA, N>(fourth, terms, 4, 4),
        );
        (
            mul_add::<FMA>(third, square, first),
            mul_add::<FMA>(last, square, second),
        )
    };
    // The largest term comes last, so that it is rounded once.
    mul_add::<FMA>(mul_add::<FMA>(even, x, odd), x, terms[0])
}

/// `x + x³ P(x²)`, given `x` and its square.
#[inline(always)]
pub fn odd_polynomial<const FMA: bool, const N: usize>(
    x: Real,
    square: Real,
    terms: &[Real; N],
) -> Real {
    mul_add::<FMA>(x * square, polynomial::<FMA, N>(square, terms), x)
}

/// `a * b`, and what rounding it lost.
#[inline(always)]
pub fn product<const FMA: bool>(a: Real, b: Real) -> (Real, Real) {
    let rounded = a * b;
    if FMA {
        return (rounded, a.mul_add(b, -rounded));
    }
    // Dekker's way, with halves whose products are exact.
    const HIGH_HALF: Int = -1 << Real::MANTISSA_DIGITS.div_ceil(2);
    let (a_high, b_high) = (from_bits(bits(a) & HIGH_HALF), from_bits(bits(b) & HIGH_HALF));
    let (a_low, b_low) = (a - a_high, b - b_high);
    let lost = (a_high * b_high - rounded) + a_high * b_low + a_low * b_high;
    (rounded, lost + a_low * b_low)
}
