//! Rewrites a kernel with the few operations that any device has.

mod angles;
mod edges;
mod exact;
mod exponential;
mod float;
mod halves;
mod logarithm;
mod rewrite;

use super::builder::Value;
use super::ir::Kernel;
use super::profile::Profile;
use crate::compute::ir::{BinaryOp, Op, Type, UnaryOp};
use rewrite::{Pass, rewrite};

/// The same kernel for a backend that has no maths library, and guards no edge case.
///
/// No later release adds a variant of any kind to what is left. Of the scalar operations, that is:
///
/// | operation | left as |
/// | --- | --- |
/// | `Neg`, `Add`, `Sub`, `Mul`, `Not`, `And`, `Or`, `Xor`, `Compare`, `Select` | They were. |
/// | `Div` | An integer divisor is never 0 or -1. |
/// | `Shl`, `Shr` | The amount is below the width. |
/// | `CountOnes`, `LeadingZeros` | Of `U32` alone. |
/// | `Floor`, `Ceil`, `Trunc`, `RoundTiesEven`, `Sqrt` | They were. |
/// | `MulAdd` | Without [`Profile::has_fma`], it may be rounded twice. |
/// | `Cast` | Between numbers. A float is within the range of the integer that it becomes. |
/// | `ToBits`, `FromBits` | Of `F32` and `F64` alone. |
///
/// Every other float operation **must be rounded by itself**: what may be fused is already a `MulAdd`.
/// No array holds `F16` or `BF16`, and none on the device holds `Bool`. There is no `HighProduct`, and only a
/// group of whole subgroups shuffles. Buffers and arguments are unchanged, and `F64` is used only if it was before.
///
/// Given correctly rounded arithmetic, the elementary functions are within 4 ulp.
pub fn simplify(kernel: &Kernel, profile: &Profile) -> Kernel {
    // The functions are written with operations whose edges the second pass guards.
    let kernel = rewrite(kernel, profile, Pass::Functions, function);
    rewrite(&kernel, profile, Pass::Edges, edges::guard)
}

/// The result of a function of floats, or `None` for any other operation.
fn function<'b>(op: Op, operands: &[Value<'b>], _: Type) -> Option<Value<'b>> {
    let (x, y) = (operands[0], *operands.last()?);
    Some(match op {
        Op::Unary(UnaryOp::Exp, _) => exponential::exp(x),
        Op::Unary(UnaryOp::Exp2, _) => exponential::exp2(x),
        Op::Unary(UnaryOp::ExpM1, _) => exponential::exp_m1(x),
        Op::Unary(UnaryOp::Sinh, _) => exponential::sinh(x),
        Op::Unary(UnaryOp::Cosh, _) => exponential::cosh(x),
        Op::Unary(UnaryOp::Tanh, _) => exponential::tanh(x),
        Op::Unary(UnaryOp::Erf, _) => exponential::erf(x),
        Op::Unary(UnaryOp::Ln, _) => logarithm::ln(x),
        Op::Unary(UnaryOp::Log2, _) => logarithm::log2(x),
        Op::Unary(UnaryOp::Log10, _) => logarithm::log10(x),
        Op::Unary(UnaryOp::Ln1p, _) => logarithm::ln_1p(x),
        Op::Binary(BinaryOp::Pow, ..) => logarithm::pow(x, y),
        Op::Powi(..) => logarithm::powi(x, y),
        Op::Unary(UnaryOp::Sin, _) => angles::sin(x),
        Op::Unary(UnaryOp::Cos, _) => angles::cos(x),
        Op::Unary(UnaryOp::Tan, _) => angles::tan(x),
        Op::Unary(UnaryOp::Asin, _) => angles::asin(x),
        Op::Unary(UnaryOp::Acos, _) => angles::acos(x),
        Op::Unary(UnaryOp::Atan, _) => angles::atan2(x, x.alike(1)),
        Op::Binary(BinaryOp::Atan2, ..) => angles::atan2(x, y),
        Op::Binary(BinaryOp::Hypot, ..) => angles::hypot(x, y),
        Op::Binary(BinaryOp::Rem, ..) if x.ty().is_float() => exact::remainder(x, y),
        Op::MulAdd(..) if !x.builder().profile().has_fma => exact::mul_add(x, operands[1], y),
        _ => return None,
    })
}
