//! Lowers the first half of a conversion to a 16-bit float, for numbers that `f32` cannot hold.
//!
//! The instructions bring a number to one that `f32` holds, and that rounds to the same 16 bits.
//! They use only operations that every backend has, and `F64` only if the number is one.

use super::builder::Builder;
use crate::compute::ir::{BinaryOp, CompareOp, Id, Op, Type, UnaryOp};
use crate::compute::scalar::DROPPED_BITS;

/// Whether rounding a `from` to `f32` first could change what `rounding` makes of it.
pub(super) const fn would_round_twice(from: Type, rounding: Option<UnaryOp>) -> bool {
    match rounding {
        // An integer that `f32` lacks is too large for `f16` either way.
        Some(UnaryOp::RoundToF16) => matches!(from, Type::F64),
        Some(UnaryOp::RoundToBF16) => from.size() >= 4 && !matches!(from, Type::F32),
        _ => false,
    }
}

pub(super) fn prepare(builder: &mut Builder, x: Id, ty: Type, rounding: Option<UnaryOp>) -> Id {
    match (ty, rounding) {
        (Type::F64, Some(UnaryOp::RoundToF16)) => round_float(builder, x, 11, -14),
        (Type::F64, _) => round_float(builder, x, 8, -126),
        _ => round_integer_to_odd(builder, x, ty),
    }
}

/// Rounds to `digits` bits, by adding a number whose last bit is worth the last of those.
fn round_float(b: &mut Builder, x: Id, digits: u32, least_exponent: i32) -> Id {
    use Type::{Bool, F32, F64};
    let constants = [
        0.0,
        f64::from_bits(((1023 + least_exponent) as u64) << 52),
        f32::MAX.into(),
        (1u64 << (f64::MANTISSA_DIGITS - digits)) as f64,
    ];
    let [zero, least, most, shift] = constants.map(|value| b.fixed(F64, value.to_bits()));
    let size = b.push(F64, Op::Unary(UnaryOp::Abs, x));
    let normal = b.push(F64, Op::Binary(BinaryOp::Max, size, least));
    let finite = b.push(F64, Op::Binary(BinaryOp::Min, normal, most));
    // Its low bits must be zeros, so that ties go to even.
    let short = b.push(F32, Op::Cast(finite));
    let short = b.push(F64, Op::Cast(short));
    let shifter = b.push(F64, Op::Binary(BinaryOp::Mul, short, shift));
    let shifted = b.push(F64, Op::Binary(BinaryOp::Add, size, shifter));
    let rounded = b.push(F64, Op::Binary(BinaryOp::Sub, shifted, shifter));

    let negated = b.push(F64, Op::Unary(UnaryOp::Neg, rounded));
    let is_negative = b.push(Bool, Op::Compare(CompareOp::Lt, x, zero));
    let is_positive = b.push(Bool, Op::Compare(CompareOp::Gt, x, zero));
    let unless_negative = b.push(F64, Op::Select(is_positive, rounded, x));
    b.push(F64, Op::Select(is_negative, negated, unless_negative))
}

/// As the host does it: clears the low bits, and sets the next one if any was set.
fn round_integer_to_odd(b: &mut Builder, x: Id, ty: Type) -> Id {
    let nearest = b.push(Type::F32, Op::Cast(x));
    let size = b.push(Type::F32, Op::Unary(UnaryOp::Abs, nearest));
    let mut mask = b.fixed(ty, 0);
    for &(from, dropped) in &DROPPED_BITS[..if ty.size() == 4 { 1 } else { 3 }] {
        let (from, wider) = (
            b.fixed(Type::F32, from.to_bits().into()),
            b.fixed(ty, (1 << dropped) - 1),
        );
        let is_larger = b.push(Type::Bool, Op::Compare(CompareOp::Ge, size, from));
        mask = b.push(ty, Op::Select(is_larger, wider, mask));
    }
    let low = b.push(ty, Op::Binary(BinaryOp::And, x, mask));
    let carried = b.push(ty, Op::Binary(BinaryOp::Add, low, mask));
    let odd = b.push(ty, Op::Binary(BinaryOp::Or, x, carried));
    let kept = b.push(ty, Op::Unary(UnaryOp::Not, mask));
    b.push(ty, Op::Binary(BinaryOp::And, odd, kept))
}
