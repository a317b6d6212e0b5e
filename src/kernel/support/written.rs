//! What the types and constants that the user writes stand for in a body.

use half::{bf16, f16};

use super::complex::Complex;
use super::data::for_tuples;
use super::scalar::Scalar;
use super::value::{Arithmetic, Value};
use crate::compute::Computed;
use crate::element::Bool;

pub type Of<T, X> = <T as Written<X>>::Value;

/// `f32`, by a name that mentions the 16-bit float.
pub type Single<T> = Computed<T>;

#[diagnostic::on_unimplemented(
    message = "a kernel cannot compute with `{Self}`",
    note = "it has numbers, `bool`, `Complex`, and tuples and fixed arrays of them"
)]
pub trait Written<X: Arithmetic> {
    type Value;

    fn enter(self, target: &X) -> Self::Value;
}

#[inline(always)]
pub fn constant<T: Written<X>, X: Arithmetic>(target: &X, value: T) -> Of<T, X> {
    value.enter(target)
}

macro_rules! scalars {
    ($($written:ident => $scalar:ident),*) => {$(
        impl<X: Arithmetic> Written<X> for $written {
            type Value = Value<$scalar, X>;

            #[inline(always)]
            fn enter(self, target: &X) -> Self::Value {
                Value::beside(target.node(), self.widen())
            }
        }
    )*};
}

scalars! {
    i8 => i8, i16 => i16, i32 => i32, i64 => i64, isize => isize,
    u8 => u8, u16 => u16, u32 => u32, u64 => u64, usize => usize,
    f16 => f32, bf16 => f32, f32 => f32, f64 => f64, bool => bool, Bool => bool
}

macro_rules! complex {
    ($($part:ident)*) => {$(
        impl<X: Arithmetic> Written<X> for num_complex::Complex<$part> {
            type Value = Complex<Computed<$part>, X>;

            #[inline(always)]
            fn enter(self, target: &X) -> Self::Value {
                Complex { re: self.re.enter(target), im: self.im.enter(target) }
            }
        }
    )*};
}

complex!(f16 bf16 f32 f64);

impl<T: Written<X>, X: Arithmetic, const N: usize> Written<X> for [T; N] {
    type Value = [T::Value; N];

    #[inline(always)]
    fn enter(self, target: &X) -> Self::Value {
        self.map(|element| element.enter(target))
    }
}

macro_rules! tuple {
    ($($name:ident $field:tt)*) => {
        impl<X: Arithmetic, $($name: Written<X>),*> Written<X> for ($($name,)*) {
            type Value = ($($name::Value,)*);

            #[inline(always)]
            fn enter(self, target: &X) -> Self::Value {
                ($(self.$field.enter(target),)*)
            }
        }
    };
}

for_tuples!(tuple);
