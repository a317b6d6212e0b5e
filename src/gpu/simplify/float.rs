//! The fields of a float, polynomials and exact sums, which the functions are made of.
//!
//! The methods are those of the CPU's functions, whose coefficients they share. They assume no fused
//! multiply-add, and an `f32` function uses no `f64`.

use crate::compute::ir::{BinaryOp, Type, UnaryOp};
use crate::gpu::builder::{IntoValue, Value};

/// The coefficients of this name, for the type of a value.
macro_rules! terms {
    ($x:expr, $name:ident) => {{
        use crate::compute::coefficients::{double, single};
        $x.by_width(
            single::$name.map(f64::from).to_vec(),
            double::$name.to_vec(),
        )
    }};
}
pub(super) use terms;

/// A value, and what rounding it lost.
pub(super) type Pair<'b> = (Value<'b>, Value<'b>);

/// For values of `F32` or `F64`.
impl<'b> Value<'b> {
    pub(super) fn by_width<T>(self, single: T, double: T) -> T {
        if self.ty() == Type::F32 {
            single
        } else {
            double
        }
    }

    pub(super) fn fraction_bits(self) -> i32 {
        self.by_width(23, 52)
    }

    pub(super) fn bias(self) -> i32 {
        self.by_width(127, 1023)
    }

    /// The mask, for what [`to_bits`](Self::to_bits) gives.
    pub(super) fn sign_bit(self) -> Self {
        let size = self.ty().size();
        self.builder()
            .bits(Type::unsigned(size), 1 << (8 * size - 1))
    }

    pub(super) fn has_sign(self) -> Self {
        (self.to_bits() & self.sign_bit()).ne(0)
    }

    pub(super) fn abs(self) -> Self {
        self.unary(UnaryOp::Abs)
    }

    pub(super) fn copysign(self, sign: Self) -> Self {
        self.binary(BinaryOp::Copysign, sign)
    }

    pub(super) fn nearest(self) -> Self {
        self.unary(UnaryOp::RoundTiesEven)
    }

    pub(super) fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// NaN passes through.
    pub(super) fn clamp(self, least: f64, most: f64) -> Self {
        let raised = self.lt(least).select(self.alike(least), self);
        self.gt(most).select(self.alike(most), raised)
    }

    /// The exponent's field, as an `I32`.
    pub(super) fn exponent_field(self) -> Self {
        (self.abs().to_bits() >> self.fraction_bits()).cast(Type::I32)
    }

    /// 2 to the power of an `I32`, with this value's type. It must be a normal number.
    pub(super) fn power_of_two(self, exponent: Self) -> Self {
        let field = (exponent + self.bias()).cast(Type::unsigned(self.ty().size()));
        (field << self.fraction_bits()).reinterpret(self.ty())
    }

    /// Times 2 to the power of an `I32`, which may be out of range when the result is not.
    pub(super) fn scale(self, exponent: Self) -> Self {
        let half = exponent >> 1;
        self * self.power_of_two(half) * self.power_of_two(exponent - half)
    }

    /// The polynomial with these terms, from the constant one up.
    pub(super) fn polynomial(self, terms: &[f64]) -> Self {
        let terms = terms.iter().rev().map(|&term| self.alike(term));
        let sum = terms.reduce(|sum, term| sum.mul_add(self, term));
        sum.expect("a polynomial has terms")
    }

    /// `x + x³ P(x²)`, given the square.
    pub(super) fn odd_polynomial(self, square: Self, terms: &[f64]) -> Self {
        (self * square).mul_add(square.polynomial(terms), self)
    }

    /// This value must be the larger, or 0.
    pub(super) fn exact_sum(self, other: Self) -> Pair<'b> {
        let sum = self + other;
        (sum, (self - sum) + other)
    }

    /// By Dekker's method, with halves whose products are exact.
    pub(super) fn exact_product(self, other: impl IntoValue<'b>) -> Pair<'b> {
        let other = self.alike(other);
        let [(a, a_low), (b, b_low)] = [self, other].map(|x| {
            let high = (x.to_bits() & (-1i64 << x.by_width(12, 27))).reinterpret(x.ty());
            (high, x - high)
        });
        let rounded = self * other;
        let lost = a_low.mul_add(b, a.mul_add(b_low, a.mul_add(b, -rounded)));
        (rounded, a_low.mul_add(b_low, lost))
    }

    /// A finite magnitude as a `U64` times 2 to the power of an `I32`.
    pub(super) fn unpack(self) -> Pair<'b> {
        let (field, one) = (self.exponent_field(), 1u64 << self.fraction_bits());
        let fraction = self.to_bits().cast(Type::U64) & (one - 1);
        let exponent = field.max(1) - (self.bias() + self.fraction_bits());
        (field.eq(0).select(fraction, fraction | one), exponent)
    }
}
