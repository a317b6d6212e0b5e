//! Element types in C, and their conversions between memory and registers.

use crate::compute::ir::{Op, Program, Type, UnaryOp};
use crate::compute::kernel::profile::Dialect;

pub(super) const INFINITY: &str = "F32_FROM_BITS(0x7f800000u)";

const CUDA_F16: &str = r#"
FUNCTION f32 from_f16(u16 bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
FUNCTION u16 to_f16(f32 value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}"#;

/// These two built-in functions need no `cl_khr_fp16`.
const OPENCL_F16: &str = "
FUNCTION f32 from_f16(u16 bits) {
    return vload_half(0, (const __private half*)&bits);
}
FUNCTION u16 to_f16(f32 value) {
    u16 bits;
    vstore_half_rte(value, 0, (__private half*)&bits);
    return bits;
}";

/// Rounding a NaN's bits could carry it to infinity or zero, so it is set apart.
const BF16: &str = "
FUNCTION f32 from_bf16(u16 bits) {
    return F32_FROM_BITS((u32)bits << 16);
}
FUNCTION u16 to_bf16(f32 value) {
    const u32 bits = BITS_FROM_F32(value);
    return (u16)(value != value ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16);
}";

/// The dialect's definitions, with those of the types that `program` needs.
pub(super) fn header(dialect: Dialect, program: &Program) -> String {
    let (base, f16, enable_f64) = match dialect {
        Dialect::Cuda => (include_str!("cuda.h"), CUDA_F16, ""),
        Dialect::OpenCl => (
            include_str!("opencl.h"),
            OPENCL_F16,
            "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
        ),
    };
    let needs = |ty, rounding| {
        let mut ops = program
            .instructions()
            .iter()
            .map(|instruction| instruction.op);
        program.uses(ty)
            || ops.any(|op| match op {
                Op::Unary(op, _) => op == rounding,
                Op::ToBits(float, _) | Op::FromBits(float, _) => float == ty,
                _ => false,
            })
    };
    let mut text = base.to_owned();
    if program.uses(Type::F64) {
        text.extend([enable_f64, "typedef double f64;"]);
    }
    if needs(Type::F16, UnaryOp::RoundToF16) {
        text += f16;
    }
    if needs(Type::BF16, UnaryOp::RoundToBF16) {
        text += BF16;
    }
    text
}

pub(super) fn memory_type(ty: Type) -> &'static str {
    match ty {
        Type::I8 => "i8",
        Type::I16 => "i16",
        Type::I32 => "i32",
        Type::I64 => "i64",
        Type::U8 | Type::Bool => "u8",
        Type::U16 | Type::F16 | Type::BF16 => "u16",
        Type::U32 => "u32",
        Type::U64 => "u64",
        Type::F32 => "f32",
        Type::F64 => "f64",
    }
}

pub(super) fn value_type(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        _ => memory_type(ty.computed()),
    }
}

/// A type that moves `width` elements, at least two, in one access.
pub(super) fn vector_type(dialect: Dialect, ty: Type, width: usize) -> String {
    match (dialect, ty.size() * width) {
        (Dialect::OpenCl, _) => {
            let lane = ["uchar", "ushort", "uint", "ulong"][ty.size().ilog2() as usize];
            format!("{lane}{width}")
        }
        // CUDA's vectors have at most four lanes.
        (Dialect::Cuda, 2) => "u16".to_owned(),
        (Dialect::Cuda, bytes) => format!("uint{}", bytes / 4),
    }
}

/// Converts an element in memory to a value.
pub(super) fn load(ty: Type, element: &str) -> String {
    match ty {
        Type::Bool => format!("{element} != 0"),
        Type::F16 => format!("from_f16({element})"),
        Type::BF16 => format!("from_bf16({element})"),
        _ => element.to_owned(),
    }
}

/// Converts a value to an element in memory.
pub(super) fn store(ty: Type, value: &str) -> String {
    match ty {
        Type::Bool => format!("(u8){value}"),
        Type::F16 => format!("to_f16({value})"),
        Type::BF16 => format!("to_bf16({value})"),
        _ => value.to_owned(),
    }
}

/// The bits of a float in memory.
pub(super) fn to_bits(ty: Type, value: &str) -> String {
    match ty {
        Type::F32 => format!("BITS_FROM_F32({value})"),
        Type::F64 => format!("BITS_FROM_F64({value})"),
        _ => store(ty, value),
    }
}

/// Undoes [`to_bits`].
pub(super) fn from_bits(ty: Type, bits: &str) -> String {
    match ty {
        Type::F32 => format!("F32_FROM_BITS({bits})"),
        Type::F64 => format!("F64_FROM_BITS({bits})"),
        _ => load(ty, bits),
    }
}

/// The least and the greatest value of an integer type.
pub(super) fn integer_range(ty: Type) -> (i128, i128) {
    let count = 1 << (8 * ty.size());
    if ty.is_signed_integer() {
        (-count / 2, count / 2 - 1)
    } else {
        (0, count - 1)
    }
}

/// The least and the greatest value of a number type, in C.
pub(super) fn extremes(ty: Type) -> (String, String) {
    let name = value_type(ty);
    if ty.is_float() {
        return (
            format!("-({name}){INFINITY}"),
            format!("({name}){INFINITY}"),
        );
    }
    let (_, max) = integer_range(ty);
    match ty.is_signed_integer() {
        true => (format!("({name})(-{max} - 1)"), format!("({name}){max}")),
        false => (format!("({name})0"), format!("({name}){max}u")),
    }
}
