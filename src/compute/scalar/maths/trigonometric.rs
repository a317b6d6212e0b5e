//! The sine, cosine and tangent.
//!
//! Each has a shortcut, which also says whether its result is right. It is unless the angle is
//! huge, when so many digits of π are needed that the work is left to the C library.

use super::basic::*;
use super::coefficients::{COS, RIGHT_ANGLE, RIGHT_ANGLE_UNFUSED, SIN};
use super::{Int, Real, consts};

/// Beyond these, the pieces of π are too few, or the quadrant is too far out.
const HUGE: Real = by_width(4e5, 1e12);
const HUGE_UNFUSED: Real = by_width(4e5, 1e6);

/// |x| as a number of right angles and a remainder.
struct Reduced {
    /// The sine of the remainder.
    sin: Real,
    cos: Real,
    /// Ends in the bits of that number.
    quadrant: Int,
    is_right: bool,
}

/// x - kπ/2, rounded once.
#[inline(always)]
fn unfused_remainder(x: f64, k: f64) -> f64 {
    let (rough, second) = (x - k * RIGHT_ANGLE_UNFUSED[0], k * RIGHT_ANGLE_UNFUSED[1]);
    let r = rough - second;
    match RIGHT_ANGLE_UNFUSED.as_slice() {
        [_, _, last] => r + (((rough - r) - second) - k * last),
        _ => r,
    }
}

#[inline(always)]
fn reduce<const FMA: bool>(x: Real) -> Reduced {
    let size = x.abs();
    let (k, quadrant) = nearest::<FMA>(size, consts::FRAC_2_PI, 0);
    let r = if FMA {
        let r = k.mul_add(-RIGHT_ANGLE[0], size);
        k.mul_add(-RIGHT_ANGLE[2], k.mul_add(-RIGHT_ANGLE[1], r))
    } else {
        unfused_remainder(size as f64, k as f64) as Real
    };
    let is_huge = size > if FMA { HUGE } else { HUGE_UNFUSED };
    Reduced {
        sin: odd_polynomial::<FMA, _>(r, r * r, &SIN),
        cos: mul_add::<FMA>(r * r, polynomial::<FMA, _>(r * r, &COS), 1.0),
        quadrant,
        is_right: !is_huge,
    }
}

#[inline(always)]
pub fn sin_shortcut<const FMA: bool>(x: Real) -> (Real, bool) {
    let Reduced { sin, cos, quadrant, is_right } = reduce::<FMA>(x);
    let result = select(quadrant & 1 == 0, sin, cos);
    (flip_sign(result, quadrant << (Int::BITS - 2) ^ bits(x)), is_right)
}

#[inline(always)]
pub fn cos_shortcut<const FMA: bool>(x: Real) -> (Real, bool) {
    let Reduced { sin, cos, quadrant, is_right } = reduce::<FMA>(x);
    let result = select(quadrant & 1 == 0, cos, sin);
    (flip_sign(result, quadrant.wrapping_add(1) << (Int::BITS - 2)), is_right)
}

#[inline(always)]
pub fn tan_shortcut<const FMA: bool>(x: Real) -> (Real, bool) {
    let Reduced { sin, cos, quadrant, is_right } = reduce::<FMA>(x);
    let (above, below) = select(quadrant & 1 == 0, (sin, cos), (cos, sin));
    (flip_sign(above / below, quadrant << (Int::BITS - 1) ^ bits(x)), is_right)
}

macro_rules! for_any_angle {
    ($($name:ident $shortcut:ident,)*) => {$(
        #[inline(always)]
        pub fn $name<const FMA: bool>(x: Real) -> Real {
            match $shortcut::<FMA>(x) {
                (result, true) => result,
                _ => of_huge_angle(f64::$name, x),
            }
        }
    )*};
}

for_any_angle! { sin sin_shortcut, cos cos_shortcut, tan tan_shortcut, }

/// Never inlined, or the compiler would make the call for every element and then choose.
#[cold]
#[inline(never)]
fn of_huge_angle(function: fn(f64) -> f64, x: Real) -> Real {
    function(x as f64) as Real
}
