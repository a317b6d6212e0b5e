//! Angles from sines, cosines and tangents.

use super::Real;
use super::basic::*;
use super::coefficients::{ASIN, ATAN};
use super::consts::{FRAC_PI_2, PI};

/// asin |x| if that is true, and otherwise acos |x| / 2, which is asin √((1 - |x|) / 2).
#[inline(always)]
fn small_angle<const FMA: bool>(x: Real) -> (bool, Real) {
    let is_near = x.abs() <= 0.5;
    let square = select(is_near, x * x, mul_add::<FMA>(x.abs(), -0.5, 0.5));
    let sine = select(is_near, x.abs(), square.sqrt());
    (is_near, odd_polynomial::<FMA, _>(sine, square, &ASIN))
}

#[inline(always)]
pub fn asin<const FMA: bool>(x: Real) -> Real {
    let (is_near, angle) = small_angle::<FMA>(x);
    select(is_near, angle, mul_add::<FMA>(angle, -2.0, FRAC_PI_2)).copysign(x)
}

#[inline(always)]
pub fn acos<const FMA: bool>(x: Real) -> Real {
    let (is_near, angle) = small_angle::<FMA>(x);
    let angle = angle.copysign(x);
    let far = mul_add::<FMA>(angle, 2.0, select(x < 0.0, PI, 0.0));
    select(is_near, FRAC_PI_2 - angle, far)
}

/// The angle whose tangent is `ratio`, from 0 to 1, or is its reciprocal.
#[inline(always)]
fn first_quadrant<const FMA: bool>(ratio: Real, is_reciprocal: bool) -> Real {
    let angle = odd_polynomial::<FMA, _>(ratio, ratio * ratio, &ATAN);
    select(is_reciprocal, FRAC_PI_2 - angle, angle)
}

#[inline(always)]
pub fn atan<const FMA: bool>(x: Real) -> Real {
    let is_steep = x.abs() > 1.0;
    let ratio = at_most(x.abs(), 1.0) / at_least(x.abs(), 1.0);
    first_quadrant::<FMA>(ratio, is_steep).copysign(x)
}

#[inline(always)]
pub fn atan2<const FMA: bool>(y: Real, x: Real) -> Real {
    let is_steep = y.abs() > x.abs();
    let (less, more) = select(is_steep, (x.abs(), y.abs()), (y.abs(), x.abs()));
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let of_equals = select(less == 0.0, 0.0, 1.0);
    let ratio = select(less == more, of_equals, less / more);
    let angle = first_quadrant::<FMA>(ratio, is_steep);
    select(bits(x) < 0, PI - angle, angle).copysign(y)
}
