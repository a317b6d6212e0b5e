//! Scalar operations in C, with exactly the meaning that the IR gives them.

use super::dialect::Dialect;
use super::element::{INFINITY, from_bits, literal, to_bits, value_type};
use crate::compute::ir::{BinaryOp, CompareOp, Id, Op, Type, UnaryOp};

pub(super) fn operation<'a>(
    arithmetic: Arithmetic,
    op: Op,
    name: impl Fn(Id) -> &'a str,
    type_of: impl Fn(Id) -> Type,
) -> String {
    match op {
        Op::Unary(op, a) => arithmetic.unary(op, name(a)),
        Op::Binary(op, a, b) => arithmetic.binary(op, name(a), name(b)),
        Op::Compare(op, a, b) => format!("{} {} {}", name(a), comparison(op), name(b)),
        Op::Select(test, a, b) => format!("{} ? {} : {}", name(test), name(a), name(b)),
        Op::Cast(a) => arithmetic.cast(type_of(a), name(a)),
        Op::MulAdd(a, b, c) => arithmetic.library("fma", &[a, b, c].map(name).join(", ")),
        Op::Powi(a, n) => arithmetic.powi(name(a), name(n)),
        Op::ToBits(float, a) => to_bits(float, name(a)),
        Op::FromBits(float, a) => from_bits(float, name(a)),
        Op::Input(_) | Op::Constant(_) | Op::Index => {
            unreachable!("{op:?} is not in the device IR")
        }
    }
}

fn comparison(op: CompareOp) -> &'static str {
    match op {
        CompareOp::Eq => "==",
        CompareOp::Ne => "!=",
        CompareOp::Lt => "<",
        CompareOp::Le => "<=",
        CompareOp::Gt => ">",
        CompareOp::Ge => ">=",
    }
}

/// Operations that give a `ty`. Their operands must be plain names.
pub(super) struct Arithmetic {
    pub(super) dialect: Dialect,
    pub(super) ty: Type,
}

impl Arithmetic {
    fn unary(&self, op: UnaryOp, a: &str) -> String {
        let (ty, name) = (self.ty, value_type(self.ty));
        match op {
            UnaryOp::Neg if ty.is_float() => format!("-{a}"),
            UnaryOp::Neg => self.infix("0", "-", a),
            UnaryOp::Abs if ty.is_float() => self.library("fabs", a),
            // OpenCL's `abs` gives an unsigned result, so unlike C's it is defined for `MIN`.
            UnaryOp::Abs if ty.is_signed_integer() && self.dialect == Dialect::OpenCl => {
                format!("({name})abs({a})")
            }
            UnaryOp::Abs if ty.is_signed_integer() => {
                format!("{a} < 0 ? {} : {a}", self.infix("0", "-", a))
            }
            UnaryOp::Abs => a.to_owned(),
            UnaryOp::Not if ty == Type::Bool => format!("!{a}"),
            UnaryOp::Not => format!("({name})~{a}"),
            UnaryOp::Floor => self.library("floor", a),
            UnaryOp::Ceil => self.library("ceil", a),
            UnaryOp::RoundTiesEven => self.library("rint", a),
            UnaryOp::RoundToF16 => format!("from_f16(to_f16({a}))"),
            UnaryOp::RoundToBF16 => format!("from_bf16(to_bf16({a}))"),
            UnaryOp::Sqrt => self.library("sqrt", a),
            // A library is only held to a few ulp, so the far ends of these two are pinned here.
            UnaryOp::Exp => {
                let (low, high) = if ty == Type::F32 {
                    (-104, 89)
                } else {
                    (-746, 710)
                };
                let exp = self.library("exp", a);
                format!("{a} < {low} ? ({name})0 : {a} > {high} ? ({name}){INFINITY} : {exp}")
            }
            UnaryOp::Tanh => {
                let far = if ty == Type::F32 { 10 } else { 20 };
                let tanh = self.library("tanh", a);
                format!("{a} <= -{far} ? ({name})-1 : {a} >= {far} ? ({name})1 : {tanh}")
            }
            UnaryOp::Ln => self.library("log", a),
            UnaryOp::Sin => self.library("sin", a),
            UnaryOp::Cos => self.library("cos", a),
            UnaryOp::Erf => self.library("erf", a),
            UnaryOp::Exp2 => self.library("exp2", a),
            UnaryOp::ExpM1 => self.library("expm1", a),
            UnaryOp::Log2 => self.library("log2", a),
            UnaryOp::Log10 => self.library("log10", a),
            UnaryOp::Ln1p => self.library("log1p", a),
            UnaryOp::Tan => self.library("tan", a),
            UnaryOp::Asin => self.library("asin", a),
            UnaryOp::Acos => self.library("acos", a),
            UnaryOp::Atan => self.library("atan", a),
            UnaryOp::Sinh => self.library("sinh", a),
            UnaryOp::Cosh => self.library("cosh", a),
            UnaryOp::Trunc => self.library("trunc", a),
            UnaryOp::Round => self.library("round", a),
            UnaryOp::Signum if ty.is_float() => {
                let one = self.library("copysign", &format!("({name})1, {a}"));
                format!("{a} != {a} ? {a} : {one}")
            }
            UnaryOp::Signum => format!("({name})({a} > 0 ? 1 : {a} == 0 ? 0 : -1)"),
            UnaryOp::CountOnes => format!("({name})COUNT_ONES({})", self.zero_extended(a)),
            UnaryOp::LeadingZeros => {
                let (wide, extra) = (self.zero_extended(a), 64 - 8 * ty.size());
                format!("({name})(LEADING_ZEROS({wide}) - {extra})")
            }
        }
    }

    pub(super) fn binary(&self, op: BinaryOp, a: &str, b: &str) -> String {
        let (ty, name) = (self.ty, value_type(self.ty));
        let or_nan = if ty.is_float() {
            format!(" || {a} != {a}")
        } else {
            String::new()
        };
        let shift = format!("({b} & {})", 8 * ty.size() - 1);
        match op {
            BinaryOp::Add => self.infix(a, "+", b),
            BinaryOp::Sub => self.infix(a, "-", b),
            BinaryOp::Mul => self.infix(a, "*", b),
            BinaryOp::Div if ty.is_float() => format!("{a} / {b}"),
            BinaryOp::Div if ty.is_signed_integer() => {
                let negated = self.infix("0", "-", a);
                format!("({name})({b} == 0 ? 0 : {b} == -1 ? {negated} : {a} / {b})")
            }
            BinaryOp::Div => format!("({name})({b} == 0 ? 0 : {a} / {b})"),
            BinaryOp::Rem if ty.is_float() => self.library("fmod", &format!("{a}, {b}")),
            BinaryOp::Rem if ty.is_signed_integer() => {
                format!("({name})({b} == 0 || {b} == -1 ? 0 : {a} % {b})")
            }
            BinaryOp::Rem => format!("({name})({b} == 0 ? 0 : {a} % {b})"),
            BinaryOp::Min => format!("{a} < {b}{or_nan} ? {a} : {b}"),
            BinaryOp::Max => format!("{a} > {b}{or_nan} ? {a} : {b}"),
            BinaryOp::Pow => self.library("pow", &format!("{a}, {b}")),
            BinaryOp::And => format!("({name})({a} & {b})"),
            BinaryOp::Or => format!("({name})({a} | {b})"),
            BinaryOp::Xor => format!("({name})({a} ^ {b})"),
            BinaryOp::Shl => self.infix(a, "<<", &shift),
            BinaryOp::Shr => format!("({name})({a} >> {shift})"),
            BinaryOp::RotateLeft if self.dialect == Dialect::OpenCl => format!("rotate({a}, {b})"),
            BinaryOp::RotateLeft => {
                let (wide, last) = (self.zero_extended(a), 8 * ty.size() - 1);
                format!("({name})({wide} << {shift} | {wide} >> ((0 - (u32){b}) & {last}))")
            }
            BinaryOp::Atan2 => self.library("atan2", &format!("{a}, {b}")),
            // A library's last ulp could turn the largest float into infinity.
            BinaryOp::Hypot => {
                let bound = [a, b].map(|side| self.library("fabs", side)).join(" + ");
                let hypot = self.library("hypot", &format!("{a}, {b}"));
                self.library("fmin", &format!("{hypot}, {bound}"))
            }
            BinaryOp::Copysign => self.library("copysign", &format!("{a}, {b}")),
        }
    }

    fn powi(&self, a: &str, n: &str) -> String {
        let wide = format!("pow((double){a}, (double){n})");
        let power = match (self.dialect, self.ty) {
            (Dialect::OpenCl, _) => format!("pown({a}, {n})"),
            // `f32` has every integer up to 2^24.
            (Dialect::Cuda, Type::F32) => {
                format!("{n} > -16777216 && {n} < 16777216 ? powf({a}, (f32){n}) : (f32){wide}")
            }
            (Dialect::Cuda, _) => wide,
        };
        format!("{n} == 2 ? {a} * {a} : {power}")
    }

    fn zero_extended(&self, a: &str) -> String {
        format!("(u64)(u{}){a}", 8 * self.ty.size())
    }

    fn cast(&self, from: Type, a: &str) -> String {
        let name = value_type(self.ty);
        if self.ty == Type::Bool {
            return format!("{a} != 0");
        }
        if self.ty.is_float() || !from.is_float() {
            return format!("({name}){a}");
        }
        // Both bounds are 0 or a power of two, so they are exact in either float type.
        let (low, high) = self.ty.integer_range();
        let suffix = if from == Type::F32 { ".0f" } else { ".0" };
        let (min, max) = (literal(self.ty, low as u64), literal(self.ty, high as u64));
        format!(
            "{a} != {a} ? ({name})0 : {a} <= {low}{suffix} ? {min} : {a} >= {}{suffix} ? {max} : ({name}){a}",
            high + 1
        )
    }

    /// Integers go through an unsigned type that C does not promote, where overflow is defined.
    fn infix(&self, a: &str, operator: &str, b: &str) -> String {
        if self.ty.is_float() {
            return format!("{a} {operator} {b}");
        }
        let unsigned = if self.ty.size() == 8 { "u64" } else { "u32" };
        format!(
            "({})(({unsigned}){a} {operator} ({unsigned}){b})",
            value_type(self.ty)
        )
    }

    fn library(&self, function: &str, arguments: &str) -> String {
        match (self.dialect, self.ty) {
            (Dialect::Cuda, Type::F32) => format!("{function}f({arguments})"),
            _ => format!("{function}({arguments})"),
        }
    }
}
