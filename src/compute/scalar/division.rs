//! Integer division for vectors, which divide only floats.
//!
//! It multiplies by a reciprocal, which the compiler takes out of a loop whose divisor does not change.

use super::maths::double::basic::{mul_add, nearest, select};
use super::maths::double::rounding::trunc;

pub(super) trait Divide: Sized {
    /// The wrapped quotient and the remainder, which are 0 if the divisor is.
    fn divide<const FMA: bool>(self, divisor: Self) -> (Self, Self);
}

/// For integers that a float holds with digits to spare. The reciprocal is raised by more than rounding
/// can take from a whole quotient, and by too little to lift any other to the next integer.
macro_rules! in_one_step {
    ($float:ident: $($ty:ty)*) => {$(
        impl Divide for $ty {
            #[inline(always)]
            fn divide<const FMA: bool>(self, divisor: Self) -> (Self, Self) {
                let reciprocal = (1.0 + 2.0 * $float::EPSILON) / divisor as $float;
                let real = self as $float * select(divisor == 0, 0.0, reciprocal);
                let quotient = match size_of::<Self>() {
                    // SAFETY: it is finite, and at most barely larger than the dividend.
                    ..=2 => unsafe { real.to_int_unchecked::<i32>() as Self },
                    _ => rounded(trunc::<FMA>(real.into())) as Self,
                };
                let rest = self.wrapping_sub(quotient.wrapping_mul(divisor));
                (quotient, select(divisor == 0, 0, rest))
            }
        }
    )*};
}

in_one_step!(f32: u8 i8 u16 i16);
in_one_step!(f64: u32 i32);

impl Divide for u64 {
    /// Long division with two digits. The reciprocal is lowered, so that neither is ever too large, and
    /// their sum is at most 1 too small.
    #[inline(always)]
    fn divide<const FMA: bool>(self, divisor: Self) -> (Self, Self) {
        const BASE: u64 = 1 << 32;
        // Vectors of two do not repay so many steps.
        if !(FMA && cfg!(target_arch = "x86_64")) {
            return self
                .checked_div(divisor)
                .map_or((0, 0), |whole| (whole, self % divisor));
        }
        let reciprocal = (1.0 - 4.0 * f64::EPSILON) / divisor as f64;
        let reciprocal = select(divisor == 0, 0.0, reciprocal);
        let digit = |rest: u64, factor| rounded(mul_add::<FMA>(rest as f64, factor, -0.5));
        let high = digit(self, reciprocal / BASE as f64).wrapping_mul(BASE);
        let rest = self - high * divisor;
        let low = digit(rest, reciprocal) % (2 * BASE);
        let rest = select(divisor == 0, 0, rest - low * divisor);
        let is_short = rest > divisor.wrapping_sub(1);
        (
            high + low + u64::from(is_short),
            rest - select(is_short, divisor, 0),
        )
    }
}

impl Divide for i64 {
    #[inline(always)]
    fn divide<const FMA: bool>(self, divisor: Self) -> (Self, Self) {
        let (quotient, rest) = self.unsigned_abs().divide::<FMA>(divisor.unsigned_abs());
        let signed = |size: u64, sign: i64| select(sign < 0, size.wrapping_neg(), size) as i64;
        (signed(quotient, self ^ divisor), signed(rest, self))
    }
}

/// Bits that end in those of the nearest integer, if that is under 2⁵¹. Only AVX-512 has a conversion.
#[inline(always)]
fn rounded(value: f64) -> u64 {
    nearest::<false>(value, 1.0, 0).1 as u64
}
