//! What every operation does to single values on the host.

use super::division::Divide;
use super::{maths, narrow};
use crate::compute::ir::Type;

/// Declares operations that only some registers have. The bounds on `Expr` keep the rest out.
macro_rules! optional {
    ($result:ty: $($name:ident($($other:ty),*))*) => {$(
        fn $name<const FMA: bool>(self $(, _: $other)*) -> $result {
            unreachable!("{:?} has no {}", Self::TYPE, stringify!($name))
        }
    )*};
}

/// Defines operations of a [`Register`], each as `name(operands) => result`.
macro_rules! define {
    ($fma:ident; $($name:ident($a:ident $(, $b:ident)*) => $result:expr;)*) => {$(
        #[inline(always)]
        fn $name<const $fma: bool>(self $(, $b: Self)*) -> Self {
            let $a = self;
            $result
        }
    )*};
}

/// Defines operations of a float as the functions of the same names in `maths`.
macro_rules! forward {
    ($maths:ident, $result:ty: $($module:ident { $($name:ident($($b:ident: $other:ty)?))* })*) => {$($(
        #[inline(always)]
        fn $name<const FMA: bool>(self $(, $b: $other)?) -> $result {
            maths::$maths::$module::$name::<FMA>(self $(, $b)?)
        }
    )*)*};
}

/// A type that values are computed in: an integer, `f32`, `f64` or `bool`.
///
/// [`ir`](crate::compute::ir) gives the meaning of each operation.
pub trait Register: Copy + PartialOrd + Send + Sync + 'static {
    /// The same type in the IR.
    const TYPE: Type;

    /// Reads element `index` of an array.
    ///
    /// # Safety
    ///
    /// The element is initialised, aligned and readable. For `bool` it may be any byte.
    #[inline(always)]
    unsafe fn load(array: *const u8, index: usize) -> Self {
        // SAFETY: the caller's promise; every bit pattern is a valid number.
        unsafe { *array.cast::<Self>().add(index) }
    }

    /// The value's bits, in the low end.
    fn to_raw(self) -> u64;
    /// Undoes [`Self::to_raw`].
    fn from_raw(bits: u64) -> Self;

    // A cast goes through the source's widest relative, which holds it exactly.
    fn convert<To: Register>(self) -> To;
    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;

    /// Converts to an `f32` that rounds to the same 16-bit floats as the value itself.
    #[inline(always)]
    fn to_odd_f32(self) -> f32 {
        self.convert()
    }

    /// As `div`, for a loop whose divisor the compiler does not know.
    #[inline(always)]
    fn vectorised_div<const FMA: bool>(self, divisor: Self) -> Self {
        self.div::<FMA>(divisor)
    }

    optional! { Self:
        neg() abs() signum() not() count_ones() leading_zeros()
        floor() ceil() trunc() round() round_ties_even() round_to_f16() round_to_bf16()
        sqrt() exp() exp2() exp_m1() ln() log2() log10() ln_1p()
        sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() erf()
        add(Self) sub(Self) mul(Self) div(Self) rem(Self) min(Self) max(Self) mul_add(Self, Self)
        pow(Self) powi(i32) atan2(Self) hypot(Self) copysign(Self)
        and(Self) or(Self) xor(Self) shl(Self) shr(Self) rotate_left(Self)
    }

    // A shortcut leaves out what only unusual operands need, and says whether it got away with
    // that. If so, its result has the same bits as the full operation's.
    optional! { (Self, bool):
        ln_shortcut() log2_shortcut() log10_shortcut() sin_shortcut() cos_shortcut() tan_shortcut()
        pow_shortcut(Self) powi_shortcut(i32) small_pow(Self) small_powi(i32) rem_shortcut(Self)
    }
}

macro_rules! casts {
    ($from:ident) => {
        #[inline(always)]
        fn convert<To: Register>(self) -> To {
            To::$from(self as _)
        }

        casts!(from_i64 i64, from_u64 u64);
    };
    ($($name:ident $source:ty),*) => {$(
        #[inline(always)]
        fn $name(value: $source) -> Self {
            value as Self
        }
    )*};
}

/// Defines casts that give what `as` does, which the compiler does not vectorise.
macro_rules! saturating_casts {
    ($($name:ident $source:ty),*) => {$(
        #[inline(always)]
        fn $name(value: $source) -> Self {
            let (least, end) = (Self::MIN as $source, (Self::MAX / 2 + 1) as $source * 2.0);
            if const { size_of::<Self>() < size_of::<$source>() } {
                // Both ends are floats, so all is done before the vector is narrowed.
                let number = if least < 0.0 && value.is_nan() { 0.0 } else { value };
                let raised = if number > least { number } else { least };
                // SAFETY: it is from `MIN` to `MAX`, and a NaN is not over anything.
                return unsafe { (if raised < end - 1.0 { raised } else { end - 1.0 }).to_int_unchecked() };
            }
            let raised = if value < least { least } else { value };
            // SAFETY: it is from `MIN` to under `MAX + 1`, and a NaN is not under anything.
            let whole = unsafe { (if raised < end { raised } else { 0.0 }).to_int_unchecked() };
            if value >= end { Self::MAX } else { whole }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ident $name:ident $from:ident $abs:expr;)*) => {$(
        impl Register for $ty {
            const TYPE: Type = Type::$name;

            #[inline(always)]
            fn to_raw(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn from_raw(bits: u64) -> Self {
                bits as Self
            }

            casts!($from);
            saturating_casts!(from_f32 f32, from_f64 f64);

            #[inline(always)]
            fn to_odd_f32(self) -> f32 {
                narrow::integer_to_odd(self as u64, self as f32) as Self as f32
            }

            #[inline(always)]
            fn vectorised_div<const FMA: bool>(self, divisor: Self) -> Self {
                self.divide::<FMA>(divisor).0
            }

            #[inline(always)]
            fn rem_shortcut<const FMA: bool>(self, divisor: Self) -> (Self, bool) {
                (self.divide::<FMA>(divisor).1, true)
            }

            define! { FMA;
                signum(a) => (a > 0) as Self - (a < Self::default()) as Self;
                count_ones(a) => a.count_ones() as Self;
                leading_zeros(a) => a.leading_zeros() as Self;
                rotate_left(a, b) => a.rotate_left(b as u32);
                neg(a) => a.wrapping_neg();
                abs(a) => $abs(a);
                not(a) => !a;
                add(a, b) => a.wrapping_add(b);
                sub(a, b) => a.wrapping_sub(b);
                mul(a, b) => a.wrapping_mul(b);
                div(a, b) => if b == 0 { 0 } else { a.wrapping_div(b) };
                rem(a, b) => if b == 0 { 0 } else { a.wrapping_rem(b) };
                min(a, b) => if a < b { a } else { b };
                max(a, b) => if a > b { a } else { b };
                and(a, b) => a & b;
                or(a, b) => a | b;
                xor(a, b) => a ^ b;
                shl(a, b) => a.wrapping_shl(b as u32);
                shr(a, b) => a.wrapping_shr(b as u32);
            }
        }
    )*};
}

integers! {
    i8 I8 from_i64 i8::wrapping_abs;
    i16 I16 from_i64 i16::wrapping_abs;
    i32 I32 from_i64 i32::wrapping_abs;
    i64 I64 from_i64 i64::wrapping_abs;
    u8 U8 from_u64 std::convert::identity;
    u16 U16 from_u64 std::convert::identity;
    u32 U32 from_u64 std::convert::identity;
    u64 U64 from_u64 std::convert::identity;
}

macro_rules! floats {
    ($($ty:ident $name:ident $from:ident $maths:ident;)*) => {$(
        impl Register for $ty {
            const TYPE: Type = Type::$name;

            #[inline(always)]
            fn to_raw(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn from_raw(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            casts!($from);
            casts!(from_f32 f32, from_f64 f64);

            #[inline(always)]
            fn to_odd_f32(self) -> f32 {
                narrow::float_to_odd(self.into())
            }

            forward! { $maths, Self:
                rounding { floor() ceil() trunc() round() round_ties_even() }
                exponential { exp() exp2() exp_m1() sinh() cosh() tanh() erf() }
                logarithm { ln() log2() log10() ln_1p() }
                trigonometric { sin() cos() tan() }
                inverse_trigonometric { asin() acos() atan() atan2(b: Self) }
                power { pow(b: Self) powi(n: i32) hypot(b: Self) }
            }

            forward! { $maths, (Self, bool):
                logarithm { ln_shortcut() log2_shortcut() log10_shortcut() }
                trigonometric { sin_shortcut() cos_shortcut() tan_shortcut() }
                rounding { rem_shortcut(b: Self) }
                power { pow_shortcut(b: Self) powi_shortcut(n: i32) small_pow(b: Self) small_powi(n: i32) }
            }

            define! { FMA;
                neg(a) => -a;
                abs(a) => a.abs();
                signum(a) => a.signum();
                round_to_f16(a) => narrow::round_to_f16(a as f32).into();
                round_to_bf16(a) => narrow::round_to_bf16(a as f32).into();
                sqrt(a) => a.sqrt();
                add(a, b) => a + b;
                sub(a, b) => a - b;
                mul(a, b) => a * b;
                div(a, b) => a / b;
                rem(a, b) => a % b;
                min(a, b) => if (a < b) | a.is_nan() { a } else { b };
                max(a, b) => if (a > b) | a.is_nan() { a } else { b };
                copysign(a, b) => a.copysign(b);
                mul_add(a, b, c) => a.mul_add(b, c);
            }
        }
    )*};
}

floats! {
    f32 F32 from_f32 single;
    f64 F64 from_f64 double;
}

impl Register for bool {
    const TYPE: Type = Type::Bool;

    #[inline(always)]
    unsafe fn load(array: *const u8, index: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { *array.add(index) != 0 }
    }

    #[inline(always)]
    fn to_raw(self) -> u64 {
        self.into()
    }

    #[inline(always)]
    fn from_raw(bits: u64) -> Self {
        bits != 0
    }

    #[inline(always)]
    fn convert<To: Register>(self) -> To {
        To::from_u64(self.into())
    }

    #[inline(always)]
    fn from_i64(value: i64) -> Self {
        value != 0
    }

    #[inline(always)]
    fn from_u64(value: u64) -> Self {
        value != 0
    }

    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        value != 0.0
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value != 0.0
    }

    define! { FMA;
        not(a) => !a;
        and(a, b) => a & b;
        or(a, b) => a | b;
        xor(a, b) => a ^ b;
    }
}
