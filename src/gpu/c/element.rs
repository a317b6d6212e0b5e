//! Element types in C, and their conversions between memory and registers.

use super::dialect::Dialect;
use crate::compute::ir::{Op, Type, UnaryOp};
use crate::gpu::ir::{Formula, Kernel, Statement};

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

/// The compiler splits a plain store of a vector whose lanes were computed one by one.
const CUDA_VECTORS: &str = r#"
FUNCTION void store_whole(void* at, uint2 v) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" :: "l"(__cvta_generic_to_global(at)), "r"(v.x), "r"(v.y) : "memory");
}
FUNCTION void store_whole(void* at, uint4 v) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" :: "l"(__cvta_generic_to_global(at)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}"#;

/// The dialect's definitions, with those that only some kernels need.
pub(super) fn header(dialect: Dialect, kernel: &Kernel) -> String {
    let is_cuda = dialect == Dialect::Cuda;
    let (base, f16) = match dialect {
        Dialect::Cuda => (include_str!("cuda.h"), CUDA_F16),
        Dialect::OpenCl => (include_str!("opencl.h"), OPENCL_F16),
    };
    let converts = |ty, rounding| {
        kernel.uses(ty)
            || kernel.statements().any(|statement| match *statement {
                Statement::Let(_, Formula::Scalar(op)) => match op {
                    Op::Unary(op, _) => op == rounding,
                    Op::ToBits(float, _) | Op::FromBits(float, _) => float == ty,
                    _ => false,
                },
                _ => false,
            })
    };
    let stores_vectors = kernel
        .statements()
        .any(|statement| matches!(statement, Statement::Store(_, values) if values.len() > 1));
    let sections = [
        (true, base),
        (
            !is_cuda && kernel.has_64_bit_atomics(),
            "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable",
        ),
        (
            !is_cuda && kernel.uses(Type::F64),
            "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
        ),
        (kernel.uses(Type::F64), "typedef double f64;"),
        (converts(Type::F16, UnaryOp::RoundToF16), f16),
        (converts(Type::BF16, UnaryOp::RoundToBF16), BF16),
        (is_cuda && stores_vectors, CUDA_VECTORS),
    ];
    let needed = sections.into_iter().filter(|&(is_needed, _)| is_needed);
    needed.flat_map(|(_, text)| [text, "\n"]).collect()
}

/// The value with these bits, in a form that can stand wherever a name can.
pub(super) fn literal(ty: Type, bits: u64) -> String {
    let unused = 64 - 8 * ty.size();
    let signed = (bits << unused) as i64 >> unused;
    match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::F32 => format!("F32_FROM_BITS({bits:#x}u)"),
        Type::F64 => format!("F64_FROM_BITS((u64){bits:#x}u)"),
        Type::I32 if signed >= 0 => signed.to_string(),
        Type::U32 => format!("{bits}u"),
        _ if ty.is_signed_integer() && signed != i64::MIN => {
            format!("({}){signed}", value_type(ty))
        }
        _ => format!("({}){bits}u", value_type(ty)),
    }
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
