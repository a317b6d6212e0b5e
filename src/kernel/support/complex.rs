//! Complex numbers, by the formulas of `num_complex`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::value::{Arithmetic, Value};
use crate::compute::Float;

pub struct Complex<S: Float, X: Arithmetic> {
    pub re: Value<S, X>,
    pub im: Value<S, X>,
}

impl<S: Float, X: Arithmetic> Clone for Complex<S, X> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Float, X: Arithmetic> Copy for Complex<S, X> {}

macro_rules! methods {
    ($($method:ident($($name:ident: $ty:ty),*) -> $result:ty = $value:expr;)*) => {$(
        #[inline(always)]
        pub fn $method($($name: $ty),*) -> $result {
            $value
        }
    )*};
}

#[inline(always)]
fn pair<S: Float, X: Arithmetic>(re: Value<S, X>, im: Value<S, X>) -> Complex<S, X> {
    Complex { re, im }
}

impl<S: Float, X: Arithmetic> Complex<S, X> {
    methods! {
        new(_target: &X, re: Value<S, X>, im: Value<S, X>) -> Self = pair(re, im);
        zero(target: &X) -> Self = pair(Value::zero(target), Value::zero(target));
        one(target: &X) -> Self = pair(Value::one(target), Value::zero(target));
        i(target: &X) -> Self = pair(Value::zero(target), Value::one(target));
        from_polar(target: &X, r: Value<S, X>, angle: Value<S, X>) -> Self = pair(angle.cos(target), angle.sin(target)) * r;

        // `self` may be a variable behind a reference, so its real part is copied.
        conj(self: Self) -> Self = pair(self.re.to(), -self.im);
        norm_sqr(self: Self) -> Value<S, X> = self.re * self.re + self.im * self.im;
        norm(self: Self, target: &X) -> Value<S, X> = self.re.hypot(self.im, target);
        arg(self: Self, target: &X) -> Value<S, X> = self.im.atan2(self.re, target);
        scale(self: Self, by: Value<S, X>) -> Self = self * by;
        unscale(self: Self, by: Value<S, X>) -> Self = self / by;
        inv(self: Self) -> Self = self.conj() / self.norm_sqr();
        exp(self: Self, target: &X) -> Self = Self::from_polar(target, self.re.exp(target), self.im);
        ln(self: Self, target: &X) -> Self = pair(self.norm(target).ln(target), self.arg(target));
        is_nan(self: Self) -> Value<bool, X> = self.re.is_nan() | self.im.is_nan();
        is_finite(self: Self) -> Value<bool, X> = self.re.is_finite() & self.im.is_finite();
        eq(self: Self, other: Self) -> Value<bool, X> = self.re.eq(other.re) & self.im.eq(other.im);
        ne(self: Self, other: Self) -> Value<bool, X> = !self.eq(other);
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident($a:ident: $left:ident, $b:ident: $right:ident) = $value:expr;)*) => {$(
        impl<S: Float, X: Arithmetic> $operator<$right<S, X>> for $left<S, X> {
            type Output = Complex<S, X>;

            #[inline(always)]
            fn $method(self, $b: $right<S, X>) -> Complex<S, X> {
                let $a = self;
                $value
            }
        }
    )*};
}

operators! {
    Add::add(a: Complex, b: Complex) = pair(a.re + b.re, a.im + b.im);
    Sub::sub(a: Complex, b: Complex) = pair(a.re - b.re, a.im - b.im);
    Mul::mul(a: Complex, b: Complex) = pair(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
    Div::div(a: Complex, b: Complex) = a * b.conj() / b.norm_sqr();
    Add::add(a: Complex, b: Value) = pair(a.re + b, a.im);
    Sub::sub(a: Complex, b: Value) = pair(a.re - b, a.im);
    Mul::mul(a: Complex, b: Value) = pair(a.re * b, a.im * b);
    Div::div(a: Complex, b: Value) = pair(a.re / b, a.im / b);
    Add::add(a: Value, b: Complex) = b + a;
    Sub::sub(a: Value, b: Complex) = pair(a - b.re, -b.im);
    Mul::mul(a: Value, b: Complex) = b * a;
    Div::div(a: Value, b: Complex) = b.conj() * a / b.norm_sqr();
}

impl<S: Float, X: Arithmetic> Neg for Complex<S, X> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        pair(-self.re, -self.im)
    }
}
