//! What every operation does to single values on the host.

use half::{bf16, f16};

use super::maths;
use crate::compute::ir::Type;

/// Declares operations that only some registers have. The bounds on `Expr` keep the rest out.
macro_rules! optional {
    ($($name:ident($($other:ident)?))*) => {$(
        fn $name<const FMA: bool>(self $(, $other: Self)?) -> Self {
            unreachable!("{:?} has no {}", Self::TYPE, stringify!($name))
        }
    )*};
}

/// Defines operations of a [`Register`], each as `name(operands) => result`.
macro_rules! define {
    ($fma:ident; $($name:ident($a:ident $(, $b:ident)?) => $result:expr;)*) => {$(
        #[inline(always)]
        fn $name<const $fma: bool>(self $(, $b: Self)?) -> Self {
            let $a = self;
            $result
        }
    )*};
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

    optional! {
        neg() abs() not() floor() ceil() round_ties_even() round_to_f16() round_to_bf16()
        sqrt() exp() ln() sin() cos() tanh() erf()
        add(_b) sub(_b) mul(_b) div(_b) rem(_b) min(_b) max(_b) pow(_b)
        and(_b) or(_b) xor(_b) shl(_b) shr(_b)
    }
}

macro_rules! casts {
    ($from:ident) => {
        #[inline(always)]
        fn convert<To: Register>(self) -> To {
            To::$from(self as _)
        }

        casts!(from_i64 i64, from_u64 u64, from_f32 f32, from_f64 f64);
    };
    ($($name:ident $source:ty),*) => {$(
        #[inline(always)]
        fn $name(value: $source) -> Self {
            value as Self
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

            define! { FMA;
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

            define! { FMA;
                neg(a) => -a;
                abs(a) => a.abs();
                floor(a) => a.floor();
                ceil(a) => a.ceil();
                round_ties_even(a) => a.round_ties_even();
                round_to_f16(a) => f16::from_f32_const(a as f32).to_f32_const().into();
                round_to_bf16(a) => bf16::from_f32_const(a as f32).to_f32_const().into();
                sqrt(a) => a.sqrt();
                exp(a) => maths::$maths::exp::<FMA>(a);
                ln(a) => maths::$maths::ln::<FMA>(a);
                sin(a) => maths::$maths::sin::<FMA>(a);
                cos(a) => maths::$maths::cos::<FMA>(a);
                tanh(a) => maths::$maths::tanh::<FMA>(a);
                erf(a) => maths::$maths::erf::<FMA>(a);
                add(a, b) => a + b;
                sub(a, b) => a - b;
                mul(a, b) => a * b;
                div(a, b) => a / b;
                rem(a, b) => a % b;
                min(a, b) => if (a < b) | a.is_nan() { a } else { b };
                max(a, b) => if (a > b) | a.is_nan() { a } else { b };
                pow(a, b) => maths::$maths::pow::<FMA>(a, b);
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
