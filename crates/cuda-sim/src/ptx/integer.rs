//! Integer and bit operations. Bits of a result above its type's width are unspecified.

use super::ir::{Class, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntegerOp {
    Add,
    Sub,
    AddSaturating,
    SubSaturating,
    MadLow,
    MadHigh,
    MadWide,
    Div,
    Rem,
    Abs,
    Neg,
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    IsZero,
    ShiftLeft,
    ShiftRight,
    FunnelShift { left: bool, clamp: bool },
    CountOnes,
    LeadingZeros,
    FindBit { as_shift: bool },
    ReverseBits,
    ExtractField,
    InsertField,
    PermuteBytes,
    TruthTable,
}

impl IntegerOp {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "add" => Self::Add,
            "sub" => Self::Sub,
            "div" => Self::Div,
            "rem" => Self::Rem,
            "abs" => Self::Abs,
            "neg" => Self::Neg,
            "min" => Self::Min,
            "max" => Self::Max,
            "and" => Self::And,
            "or" => Self::Or,
            "xor" => Self::Xor,
            "not" => Self::Not,
            "cnot" => Self::IsZero,
            "shl" => Self::ShiftLeft,
            "shr" => Self::ShiftRight,
            "popc" => Self::CountOnes,
            "clz" => Self::LeadingZeros,
            "brev" => Self::ReverseBits,
            "bfe" => Self::ExtractField,
            "bfi" => Self::InsertField,
            "prmt" => Self::PermuteBytes,
            "lop3" => Self::TruthTable,
            _ => return None,
        })
    }

    pub fn binary(self, ty: Type, a: u64, b: u64) -> u64 {
        self.apply(ty, a, b, |_| 0)
    }

    /// `rest` gives the operands at index 2 and 3, which few operations need.
    #[inline(always)]
    pub fn apply(self, ty: Type, a: u64, b: u64, rest: impl Fn(usize) -> u64) -> u64 {
        let bits = u32::from(ty.bits);
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::AddSaturating => ty.saturate(ty.integer(a) + ty.integer(b)),
            Self::SubSaturating => ty.saturate(ty.integer(a) - ty.integer(b)),
            Self::MadLow => a.wrapping_mul(b).wrapping_add(rest(2)),
            Self::MadHigh => {
                ((ty.integer(a).wrapping_mul(ty.integer(b)) >> bits) as u64).wrapping_add(rest(2))
            }
            Self::MadWide => ty
                .extend(a)
                .wrapping_mul(ty.extend(b))
                .wrapping_add(rest(2)),
            // Division by zero is unspecified, and does not trap.
            Self::Div => ty.integer(a).checked_div(ty.integer(b)).unwrap_or(-1) as u64,
            Self::Rem => ty.integer(a).checked_rem(ty.integer(b)).unwrap_or(-1) as u64,
            Self::Abs => ty.integer(a).unsigned_abs() as u64,
            Self::Neg => a.wrapping_neg(),
            Self::Min => ty.integer(a).min(ty.integer(b)) as u64,
            Self::Max => ty.integer(a).max(ty.integer(b)) as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Not => !a,
            Self::IsZero => (ty.truncate(a) == 0).into(),
            Self::ShiftLeft => a.unbounded_shl(b as u32),
            Self::ShiftRight => (ty.integer(a) >> (b as u32).min(64)) as u64,
            Self::FunnelShift { left, clamp } => {
                let count = if clamp {
                    (rest(2) as u32).min(32)
                } else {
                    rest(2) as u32 % 32
                };
                if left {
                    join(a, b) << count >> 32
                } else {
                    join(a, b) >> count
                }
            }
            Self::CountOnes => ty.truncate(a).count_ones().into(),
            Self::LeadingZeros => (ty.truncate(a).leading_zeros() - (64 - bits)).into(),
            Self::FindBit { as_shift } => {
                let magnitude = if ty.integer(a) < 0 { !a } else { a };
                let position = ty.truncate(magnitude).checked_ilog2();
                position
                    .map_or(u32::MAX, |at| if as_shift { bits - 1 - at } else { at })
                    .into()
            }
            Self::ReverseBits => a.reverse_bits() >> (64 - bits),
            Self::ExtractField => match (rest(2) as u8).min(64) {
                0 => 0,
                length => {
                    let shifted = (ty.integer(a) >> (b as u8).min(64)) as u64;
                    Type { bits: length, ..ty }.extend(shifted)
                }
            },
            Self::InsertField => {
                let (position, length) = (u32::from(rest(2) as u8), u32::from(rest(3) as u8));
                let field = (!u64::MAX.unbounded_shl(length)).unbounded_shl(position);
                (b & !field) | (a.unbounded_shl(position) & field)
            }
            Self::PermuteBytes => (0..4).fold(0, |result, index| {
                let selector = rest(2) >> (4 * index);
                let byte = join(a, b).to_le_bytes()[selector as usize % 8];
                let byte = if selector & 8 == 0 {
                    byte
                } else {
                    (byte as i8 >> 7) as u8
                };
                result | u64::from(byte) << (8 * index)
            }),
            Self::TruthTable => {
                (0..8)
                    .filter(|row| rest(3) >> row & 1 == 1)
                    .fold(0, |result, row| {
                        let input = |value: u64, column: u32| {
                            if row >> column & 1 == 1 {
                                value
                            } else {
                                !value
                            }
                        };
                        result | (input(a, 2) & input(b, 1) & input(rest(2), 0))
                    })
            }
        }
    }
}

fn join(low: u64, high: u64) -> u64 {
    high << 32 | Type::U32.truncate(low)
}

/// The sum or difference, and whether it carried or borrowed.
pub fn with_carry(ty: Type, a: u64, b: u64, subtract: bool, carry: bool) -> (u64, bool) {
    let ty = Type {
        class: Class::Unsigned,
        ..ty
    };
    let term = ty.integer(b) + i128::from(carry);
    let result = ty.integer(a) + if subtract { -term } else { term };
    (result as u64, result >> ty.bits != 0)
}
