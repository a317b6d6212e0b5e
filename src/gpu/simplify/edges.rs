//! Operations that are a few simpler ones, or whose edge cases a device may leave undefined.

use super::halves;
use crate::compute::ir::{BinaryOp, Op, Type, UnaryOp};
use crate::gpu::builder::Value;

/// Nothing rewrites these results again, so they use only what [`simplify`](super::simplify) may leave.
pub(super) fn guard<'b>(op: Op, operands: &[Value<'b>], ty: Type) -> Option<Value<'b>> {
    let x = operands[0];
    match op {
        Op::Unary(op, _) => unary(op, x),
        Op::Binary(op, ..) => binary(op, x, operands[1]),
        Op::Cast(_) => cast(x, ty),
        Op::ToBits(float, _) if float.size() == 2 => Some(halves::narrow(float, x).cast(ty)),
        Op::FromBits(float, _) if float.size() == 2 => Some(halves::widen(float, x)),
        _ => None,
    }
}

fn unary(op: UnaryOp, x: Value<'_>) -> Option<Value<'_>> {
    let (ty, width) = (x.ty(), 8 * x.ty().size());
    // Of a type under 64 bits, the upper one is 0.
    let words = || [32, 0].map(|shift| (x.to_bits().cast(Type::U64) >> shift).cast(Type::U32));
    Some(match op {
        UnaryOp::Abs if ty.is_float() => (x.to_bits() & !x.sign_bit()).reinterpret(ty),
        UnaryOp::Abs if ty.is_signed_integer() => x.lt(0).select(-x, x),
        UnaryOp::Abs => x,
        UnaryOp::Signum if ty.is_float() => x.ne(x).select(x, copysign(x.alike(1), x)),
        UnaryOp::Signum => x.gt(0).select(x.alike(1), x.eq(0).select(x, -1)),
        UnaryOp::Round => {
            let whole = x.unary(UnaryOp::Trunc);
            let is_far = (x - whole).ge(0.5) | (x - whole).le(-0.5);
            is_far.select(whole + copysign(x.alike(1), x), whole)
        }
        UnaryOp::RoundToF16 => halves::widen(Type::F16, halves::narrow(Type::F16, x)),
        UnaryOp::RoundToBF16 => halves::widen(Type::BF16, halves::narrow(Type::BF16, x)),
        UnaryOp::CountOnes => {
            let [high, low] = words().map(|word| word.unary(op));
            (high + low).cast(ty)
        }
        UnaryOp::LeadingZeros => {
            let [high, low] = words().map(|word| word.unary(op));
            (high.eq(32).select(low + 32, high) - (64 - width)).cast(ty)
        }
        _ => return None,
    })
}

fn binary<'b>(op: BinaryOp, x: Value<'b>, y: Value<'b>) -> Option<Value<'b>> {
    let (ty, last_bit) = (x.ty(), 8 * x.ty().size() - 1);
    let or_nan = |is_x: Value<'b>| if ty.is_float() { is_x | x.ne(x) } else { is_x };
    Some(match op {
        BinaryOp::Min => or_nan(x.lt(y)).select(x, y),
        BinaryOp::Max => or_nan(x.gt(y)).select(x, y),
        BinaryOp::Copysign => copysign(x, y),
        BinaryOp::Div if !ty.is_float() => quotient(x, y),
        // A GPU multiplies by the reciprocal, which must be in range.
        BinaryOp::Div if ty == Type::F32 => {
            let size = y.to_bits() & !y.sign_bit();
            let scale = size.lt(1 << 23).select(
                y.alike(1 << 24),
                size.gt(253 << 23).select(y.alike(0.25), 1),
            );
            (x * scale) / (y * scale)
        }
        // Devices disagree on the sign of a remainder, but not on a quotient.
        BinaryOp::Rem => y.eq(0).select(y, x - quotient(x, y) * y),
        BinaryOp::Shl | BinaryOp::Shr => x.binary(op, y & last_bit),
        BinaryOp::RotateLeft => {
            let (bits, count) = (x.to_bits(), y.to_bits());
            (bits << (count & last_bit) | bits >> (-count & last_bit)).cast(ty)
        }
        _ => return None,
    })
}

fn quotient<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let one = y.alike(1);
    if !x.ty().is_signed_integer() {
        return y.eq(0).select(y, x / y.eq(0).select(one, y));
    }
    let is_special = y.eq(0) | y.eq(-1);
    is_special.select(x * y, x / is_special.select(one, y))
}

fn copysign<'b>(x: Value<'b>, sign: Value<'b>) -> Value<'b> {
    (x.to_bits() & !x.sign_bit() | sign.to_bits() & x.sign_bit()).reinterpret(x.ty())
}

fn cast(x: Value<'_>, to: Type) -> Option<Value<'_>> {
    let literal = |number: i64| x.builder().literal(to, number);
    if to == Type::Bool {
        return Some(x.ne(0));
    }
    if x.ty() == Type::Bool {
        return Some(x.select(literal(1), 0));
    }
    if to.is_float() || !x.ty().is_float() {
        return None;
    }
    let (least, most) = to.integer_range();
    // Both bounds are 0 or a power of two, so they are exact in either float type.
    let (is_low, is_high) = (x.le(least as f64), x.ge((most + 1) as f64));
    let within = (is_low | is_high | x.ne(x)).select(x.alike(0), x).cast(to);
    let clamped = is_high.select(literal(most as i64), within);
    Some(is_low.select(literal(least as i64), clamped))
}
