//! The loop for each kind of instruction: that of a tree of one node, whose operands are slots.
//!
//! They are all compiled with devbuf, so types that can share a loop do.

use half::{bf16, f16};

use crate::compute::expr::conversion::{Cast, FromBits, ToBits};
use crate::compute::expr::function;
use crate::compute::expr::node::{
    Binary, Compare, Literal, MulAdd, Powi, Select, Slot, Tree, Unary,
};
use crate::compute::host::values::{Loop, run_tree};
use crate::compute::ir::{BinaryOp, CompareOp, Instruction, Op, Program, Type, UnaryOp};
use crate::compute::scalar::Register;

type A = Slot<0>;
type B = Slot<1>;
type C = Slot<2>;

/// Evaluates `$body` with `$R` as the register for `$ty`, from a family or a list of them.
macro_rules! with {
    ($ty:expr, $R:ident in floats => $body:expr) => {
        with!($ty, $R in [F32: f32, F64: f64] => $body)
    };
    ($ty:expr, $R:ident in integers => $body:expr) => {
        with!($ty, $R in [I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64] => $body)
    };
    // For operations that make the same bits whatever the sign.
    ($ty:expr, $R:ident in widths => $body:expr) => {
        with!($ty, $R in [I8 | U8: u8, I16 | U16: u16, I32 | U32: u32, I64 | U64: u64] => $body)
    };
    ($ty:expr, $R:ident in bool => $body:expr) => {
        with!($ty, $R in [Bool: bool] => $body)
    };
    ($ty:expr, $R:ident in $($family:ident)|+ => $body:expr) => {
        None$(.or(with!($ty, $R in $family => $body)))+
    };
    ($ty:expr, $R:ident in [$($($name:ident)|+: $register:ident),*] => $body:expr) => {
        match $ty {
            $($(Type::$name)|+ => {
                type $R = $register;
                $body
            })*
            _ => None,
        }
    };
}

/// The loop of `N`, for every instruction set if it reads values `V` of 32 bits or more. Narrower
/// ones fill as many lanes with the target's own.
fn of<V: Register, R: Register, N: Tree>() -> Option<Loop> {
    Some(if const { size_of::<V>() >= 4 } {
        run_tree::<R, N, true>
    } else {
        run_tree::<R, N, false>
    })
}

/// The loop for an instruction. Its node is a `Literal<u64>` for a constant, and else has no size.
/// An input's loop copies it.
pub(super) fn for_instruction(program: &Program, Instruction { ty, op }: Instruction) -> Loop {
    let found = match op {
        Op::Input(_)
        | Op::Index
        | Op::ToBits(Type::F32 | Type::F64, _)
        | Op::FromBits(Type::F32 | Type::F64, _) => {
            with!(ty, R in floats | widths | bool => of::<u8, R, A>())
        }
        Op::Constant(_) => with!(ty, R in floats | widths | bool => of::<R, R, Literal<u64>>()),
        Op::Unary(op, _) => unary(op, ty),
        Op::Binary(op, ..) => binary(op, ty),
        Op::Compare(op, a, _) => compare(op, program.type_of(a)),
        Op::Select(..) => with!(ty, R in floats | widths | bool => of::<R, R, Select<A, B, C>>()),
        Op::Cast(a) => with!(program.type_of(a), V in floats | integers | bool => cast::<V>(ty)),
        Op::MulAdd(..) => with!(ty, R in floats => of::<R, R, MulAdd<A, B, C>>()),
        Op::Powi(..) => with!(ty, R in floats => of::<R, R, Powi<A, B>>()),
        Op::ToBits(Type::F16, _) => of::<f32, u16, ToBits<f16, A>>(),
        Op::ToBits(..) => of::<f32, u16, ToBits<bf16, A>>(),
        Op::FromBits(Type::F16, _) => of::<u16, f32, FromBits<f16, A>>(),
        Op::FromBits(..) => of::<u16, f32, FromBits<bf16, A>>(),
    };
    found.expect("a program is well typed")
}

/// Makes a function that finds the loop for an operation and the type of its operands.
macro_rules! table {
    ($name:ident($Op:ident): $V:ident, $F:ident => $found:expr; $([$($op:ident)+] for $families:tt)+) => {
        fn $name(op: $Op, ty: Type) -> Option<Loop> {
            match op {
                $($($Op::$op => {
                    type $F = function::$op;
                    table!(@with ty, $V, $families, $found)
                })+)+
            }
        }
    };
    (@with $ty:ident, $V:ident, [$($families:tt)+], $found:expr) => {
        with!($ty, $V in $($families)+ => $found)
    };
}

table! { unary(UnaryOp): R, F => of::<R, R, Unary<F, A>>();
    [Neg] for [floats | widths]
    [Abs Signum] for [floats | integers]
    [CountOnes LeadingZeros] for [widths]
    [Not] for [widths | bool]
    [RoundToF16 RoundToBF16] for [[F32: f32]]
    [Floor Ceil Trunc Round RoundTiesEven Sqrt Exp Exp2 ExpM1 Ln Log2 Log10 Ln1p] for [floats]
    [Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Erf] for [floats]
}

table! { binary(BinaryOp): R, F => of::<R, R, Binary<F, A, B>>();
    [Add Sub Mul] for [floats | widths]
    [Div Rem Min Max] for [floats | integers]
    [And Or Xor] for [widths | bool]
    [Shl RotateLeft] for [widths]
    [Shr] for [integers]
    [Pow Atan2 Hypot Copysign] for [floats]
}

table! { compare(CompareOp): V, F => of::<V, bool, Compare<F, V, A, B>>();
    [Eq Ne] for [floats | widths]
    [Lt Le Gt Ge] for [floats | integers]
}

fn cast<V: Register>(to: Type) -> Option<Loop> {
    let integer = if const { V::TYPE.is_float() } {
        with!(to, R in integers => of::<V, R, Cast<V, A>>())
    } else {
        with!(to, R in widths => of::<u8, R, Cast<V, A>>())
    };
    let float = with!(to, R in floats => of::<V, R, Cast<V, A>>());
    integer
        .or(float)
        .or(with!(to, R in bool => of::<u8, R, Cast<V, A>>()))
}
