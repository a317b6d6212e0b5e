//! Rounding to integers, and remainders. An x86 processor without FMA may have no instruction to round.

use super::Real;
use super::basic::{FRACTION_BITS, power_of_two, select};

/// From here on, every float is an integer.
const WHOLE: Real = power_of_two(FRACTION_BITS as _);

#[inline(always)]
pub fn round_ties_even<const FMA: bool>(x: Real) -> Real {
    if FMA {
        return x.round_ties_even();
    }
    let rounded = ((x.abs() + WHOLE) - WHOLE).copysign(x);
    if x.abs() < WHOLE { rounded } else { x }
}

#[inline(always)]
pub fn floor<const FMA: bool>(x: Real) -> Real {
    if FMA {
        return x.floor();
    }
    let nearest = round_ties_even::<FMA>(x);
    nearest - if nearest > x { 1.0 } else { 0.0 }
}

#[inline(always)]
pub fn ceil<const FMA: bool>(x: Real) -> Real {
    if FMA { x.ceil() } else { -floor::<FMA>(-x) }
}

#[inline(always)]
pub fn trunc<const FMA: bool>(x: Real) -> Real {
    if FMA {
        x.trunc()
    } else {
        floor::<FMA>(x.abs()).copysign(x)
    }
}

/// Adding a whole half would also round up the float just under a half.
#[inline(always)]
pub fn round<const FMA: bool>(x: Real) -> Real {
    trunc::<FMA>(x + const { (0.5 as Real).next_down() }.copysign(x))
}

/// Right unless the quotient is huge. A remainder within its range is exact, and so is its own proof.
#[inline(always)]
pub fn rem_shortcut<const FMA: bool>(x: Real, divisor: Real) -> (Real, bool) {
    if !FMA {
        return (x % divisor, true);
    }
    let (a, b) = (x.abs(), divisor.abs());
    let (quotient, less) = ((a / b).trunc(), |times: Real| (-times).mul_add(b, a));
    // The division may have rounded up to an integer.
    let rest = select(less(quotient) < 0.0, less(quotient - 1.0), less(quotient));
    (rest.copysign(x), (rest >= 0.0) & (rest < b))
}
