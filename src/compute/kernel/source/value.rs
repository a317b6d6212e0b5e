//! Instructions in C, with exactly the meaning that the IR gives them.

use super::element::{INFINITY, extremes, integer_range, value_type};
use super::text::lines;
use crate::compute::ir::{BinaryOp, CompareOp, Id, Op, Program, Type, UnaryOp};
use crate::compute::kernel::profile::Dialect;

/// Defines `v0`, `v1` and so on, from the inputs `xN`, the scalars `cN` and `index`.
pub(super) fn statements(dialect: Dialect, program: &Program) -> String {
    let name = |id: Id| format!("v{}", id.index());
    lines(
        program
            .instructions()
            .iter()
            .enumerate()
            .map(|(position, instruction)| {
                let arithmetic = Arithmetic {
                    dialect,
                    ty: instruction.ty,
                };
                let value = match instruction.op {
                    Op::Input(slot) => format!("x{slot}"),
                    Op::Constant(position) => format!("c{position}"),
                    Op::Index => "index".to_owned(),
                    Op::Unary(op, a) => arithmetic.unary(op, &name(a)),
                    Op::Binary(op, a, b) => arithmetic.binary(op, &name(a), &name(b)),
                    Op::Compare(op, a, b) => format!("{} {} {}", name(a), comparison(op), name(b)),
                    Op::Select(test, a, b) => format!("{} ? {} : {}", name(test), name(a), name(b)),
                    Op::Cast(a) => arithmetic.cast(program.type_of(a), &name(a)),
                };
                format!(
                    "const {} v{position} = {value};",
                    value_type(instruction.ty)
                )
            }),
    )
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
        }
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
        let (low, high) = integer_range(self.ty);
        let suffix = if from == Type::F32 { ".0f" } else { ".0" };
        let (min, max) = extremes(self.ty);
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
