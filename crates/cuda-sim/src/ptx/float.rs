//! Floating-point operations and conversions, in every rounding mode.
//!
//! An operation is done in `f64`, together with the sign of what that lost. The two are enough to
//! round the exact result to any format in any direction.

use half::{bf16, f16};

use super::ir::{Class, Type};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Nearest,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    fn integral(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::TowardZero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// Whether it moves a number of this sign toward zero.
    fn shrinks(self, value: f64) -> bool {
        self == Self::TowardZero || self == if value < 0.0 { Self::Up } else { Self::Down }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mode {
    pub rounding: Rounding,
    /// Round to a whole number.
    pub integral: bool,
    /// Treat subnormal numbers as zero.
    pub flush: bool,
    pub saturate: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
    Reciprocal,
    Sqrt,
    ReciprocalSqrt,
    Abs,
    Neg,
    CopySign,
    Min,
    Max,
    MinOrNan,
    MaxOrNan,
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    IsFinite,
    IsInfinite,
    IsNan,
}

impl FloatOp {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "add" => Self::Add,
            "sub" => Self::Sub,
            "mul" => Self::Mul,
            "fma" | "mad" => Self::Fma,
            "div" => Self::Div,
            "rcp" => Self::Reciprocal,
            "sqrt" => Self::Sqrt,
            "rsqrt" => Self::ReciprocalSqrt,
            "abs" => Self::Abs,
            "neg" => Self::Neg,
            "copysign" => Self::CopySign,
            "min" => Self::Min,
            "max" => Self::Max,
            "ex2" => Self::Exp2,
            "lg2" => Self::Log2,
            "sin" => Self::Sin,
            "cos" => Self::Cos,
            "tanh" => Self::Tanh,
            _ => return None,
        })
    }

    #[inline]
    pub fn apply(self, ty: Type, mode: Mode, operands: [u64; 3]) -> u64 {
        macro_rules! native {
            ($float:ty, $bits:ty) => {{
                let [a, b, c] = operands.map(|bits| <$float>::from_bits(bits as $bits));
                let result = match self {
                    Self::Add => a + b,
                    Self::Sub => a - b,
                    Self::Mul => a * b,
                    Self::Fma => a.mul_add(b, c),
                    _ => return self.apply_exactly(ty, mode, operands),
                };
                if result.is_nan() {
                    nan(ty)
                } else {
                    result.to_bits().into()
                }
            }};
        }
        match ty {
            Type::F32 if mode == Mode::default() => native!(f32, u32),
            Type::F64 if mode == Mode::default() => native!(f64, u64),
            _ => self.apply_exactly(ty, mode, operands),
        }
    }

    fn apply_exactly(self, ty: Type, mode: Mode, operands: [u64; 3]) -> u64 {
        let [a, b, c] = operands.map(|bits| read(ty, bits, mode.flush));
        let sign = 1 << (ty.bits - 1);
        // An exact zero from terms of opposite signs is negative when rounding down.
        let downward = mode.rounding == Rounding::Down;
        let sum = |a: f64, b: f64| {
            if downward && a + b == 0.0 {
                (-(-a - b), 0.0)
            } else {
                two_sum(a, b)
            }
        };
        let quotient = |a: f64, b: f64| (a / b, (-(a / b)).mul_add(b, a) * b.signum());
        let (value, lost) = match self {
            Self::Add => sum(a, b),
            Self::Sub => sum(a, -b),
            Self::Mul => (a * b, a.mul_add(b, -(a * b))),
            // The product of two narrow numbers is exact.
            Self::Fma if ty != Type::F64 => sum(a * b, c),
            Self::Fma => {
                let value = a.mul_add(b, c);
                let (low, lowest) = two_sum(c, a.mul_add(b, -(a * b)));
                let (high, middle) = two_sum(a * b, low);
                (value, (high - value) + middle + lowest)
            }
            Self::Div => quotient(a, b),
            Self::Reciprocal => quotient(1.0, a),
            Self::Sqrt => (a.sqrt(), (-a.sqrt()).mul_add(a.sqrt(), a)),
            Self::ReciprocalSqrt => (a.sqrt().recip(), 0.0),
            Self::Abs if !mode.flush => return operands[0] & !sign,
            Self::Neg if !mode.flush => return operands[0] ^ sign,
            Self::Abs => (a.abs(), 0.0),
            Self::Neg => (-a, 0.0),
            Self::CopySign => return (operands[0] & sign) | (operands[1] & !sign),
            Self::MinOrNan | Self::MaxOrNan if a.is_nan() || b.is_nan() => return nan(ty),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => {
                (if a.is_nan() { b } else { a }, 0.0)
            }
            Self::Min | Self::MinOrNan => (std::cmp::min_by(a, b, f64::total_cmp), 0.0),
            Self::Max | Self::MaxOrNan => (std::cmp::max_by(a, b, f64::total_cmp), 0.0),
            Self::Exp2 => (a.exp2(), 0.0),
            Self::Log2 => (a.log2(), 0.0),
            Self::Sin => (a.sin(), 0.0),
            Self::Cos => (a.cos(), 0.0),
            Self::Tanh => (a.tanh(), 0.0),
            Self::IsFinite => return a.is_finite().into(),
            Self::IsInfinite => return a.is_infinite().into(),
            Self::IsNan => return a.is_nan().into(),
        };
        write(ty, mode, value, lost)
    }
}

/// The rounded sum, and exactly what the rounding lost.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// Bits of fraction, and the largest exponent.
fn format(ty: Type) -> (i32, i32) {
    match (ty.class, ty.bits) {
        (Class::BrainFloat, _) => (7, 127),
        (_, 16) => (10, 15),
        (_, 32) => (23, 127),
        _ => (52, 1023),
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn nan(ty: Type) -> u64 {
    if ty == Type::F64 {
        0xFFF8 << 48
    } else {
        ty.truncate(u64::MAX) >> 1
    }
}

#[inline]
pub fn read(ty: Type, bits: u64, flush: bool) -> f64 {
    let value = match ty {
        Type::F32 => f32::from_bits(bits as u32).into(),
        Type::F64 => f64::from_bits(bits),
        Type {
            class: Class::BrainFloat,
            ..
        } => bf16::from_bits(bits as u16).to_f64(),
        _ => f16::from_bits(bits as u16).to_f64(),
    };
    if flush && value.abs() < power_of_two(1 - format(ty).1) {
        0.0f64.copysign(value)
    } else {
        value
    }
}

/// Rounds a result whose exact value lies beyond `value` in the direction of `lost`.
fn write(ty: Type, mode: Mode, mut value: f64, lost: f64) -> u64 {
    if value.is_finite() && lost.abs() > 0.0 {
        let step = match (ty, mode.rounding) {
            (Type::F64, Rounding::Nearest) => false,
            (Type::F64, rounding) => rounding.shrinks(value) == ((lost < 0.0) != (value < 0.0)),
            // Rounding to odd first makes a second rounding, to a narrower format, correct.
            _ => value.to_bits() & 1 == 0,
        };
        if step {
            value = if lost > 0.0 {
                value.next_up()
            } else {
                value.next_down()
            };
        }
    }
    if mode.saturate {
        value = if value > 0.0 { value.min(1.0) } else { 0.0 };
    }
    let bits = encode(ty, value, mode.rounding);
    if mode.flush {
        encode(ty, read(ty, bits, true), mode.rounding)
    } else {
        bits
    }
}

pub fn encode(ty: Type, mut value: f64, rounding: Rounding) -> u64 {
    if value.is_nan() {
        return nan(ty);
    }
    if value.is_finite() && ty != Type::F64 {
        let (fraction_bits, max_exponent) = format(ty);
        let exponent = (value.to_bits() >> 52 & 0x7FF) as i32 - 1023;
        let unit = power_of_two(exponent.max(1 - max_exponent) - fraction_bits);
        value = rounding.integral(value / unit) * unit;
        let largest = power_of_two(max_exponent + 1) - power_of_two(max_exponent - fraction_bits);
        if value.abs() > largest {
            value = if rounding.shrinks(value) {
                largest
            } else {
                f64::INFINITY
            }
            .copysign(value);
        }
    }
    match ty {
        Type::F32 => (value as f32).to_bits().into(),
        Type::F64 => value.to_bits(),
        Type {
            class: Class::BrainFloat,
            ..
        } => bf16::from_f32(value as f32).to_bits().into(),
        _ => f16::from_f32(value as f32).to_bits().into(),
    }
}

pub fn convert(target: Type, source: Type, mode: Mode, bits: u64) -> u64 {
    if !source.is_float() {
        let value = source.integer(bits);
        return match target.is_float() {
            true => write(
                target,
                mode,
                value as f64,
                (value - value as f64 as i128) as f64,
            ),
            false if mode.saturate => target.saturate(value),
            false => target.extend(value as u64),
        };
    }
    // In a conversion, only single precision is flushed.
    let mut value = read(source, bits, mode.flush && source == Type::F32);
    if mode.integral {
        value = mode.rounding.integral(value);
    }
    if target.is_float() {
        write(
            target,
            Mode {
                flush: mode.flush && target == Type::F32,
                ..mode
            },
            value,
            0.0,
        )
    } else if value.is_nan() && (source == Type::F64 || target.bits == 64) {
        // Other conversions of NaN give zero.
        target.extend(1 << (target.bits - 1))
    } else {
        target.saturate(value as i128)
    }
}
