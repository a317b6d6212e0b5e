//! A marker type for each operation, which ties its IR code to its code on the host.

use super::scope::{SMALL_POWERS, Scope, USUAL_OPERANDS};
use crate::compute::ir::{BinaryOp, CompareOp, UnaryOp};
use crate::compute::scalar::Register;

/// A function of one value.
pub trait UnaryFn: Default + Copy + Send + Sync + 'static {
    /// `None` for the function that does nothing.
    const OP: Option<UnaryOp>;
    /// Roughly how much code the function is, in simple operations.
    const COST: usize;
    /// The kinds of shortcut that a scope may ask for.
    const SHORTCUTS: u8;

    fn apply<R: Register, const FMA: bool, S: Scope>(scope: &S, a: R) -> R;
}

/// A function of two values.
pub trait BinaryFn: Copy + Send + Sync + 'static {
    const OP: BinaryOp;
    /// As [`UnaryFn::COST`].
    const COST: usize;
    /// As [`UnaryFn::SHORTCUTS`].
    const SHORTCUTS: u8;

    fn apply<R: Register, const FMA: bool, S: Scope>(scope: &S, a: R, b: R) -> R;
}

/// A comparison.
pub trait CompareFn: Copy + Send + Sync + 'static {
    const OP: CompareOp;

    fn apply<R: Register>(a: R, b: R) -> bool;
}

#[derive(Clone, Copy, Default)]
pub struct Keep;

impl UnaryFn for Keep {
    const OP: Option<UnaryOp> = None;
    const COST: usize = 0;
    const SHORTCUTS: u8 = 0;

    #[inline(always)]
    fn apply<R: Register, const FMA: bool, S: Scope>(_: &S, a: R) -> R {
        a
    }
}

/// Defines markers, each as `Name method cost` or `Name method cost or shortcut`.
macro_rules! functions {
    ($Fn:ident $operands:tt; $($name:ident $method:ident $cost:literal $(or $shortcut:ident)?,)*) => {$(
        #[derive(Clone, Copy, Default)]
        pub struct $name;

        impl $Fn for $name {
            functions!(@op $Fn $name);
            const COST: usize = $cost;
            functions!(@apply $operands $method $($shortcut)?);
        }
    )*};
    (@op UnaryFn $name:ident) => { const OP: Option<UnaryOp> = Some(UnaryOp::$name); };
    (@op BinaryFn $name:ident) => { const OP: BinaryOp = BinaryOp::$name; };
    (@apply ($($operand:ident),+) $method:ident) => {
        const SHORTCUTS: u8 = 0;

        #[inline(always)]
        fn apply<R: Register, const FMA: bool, S: Scope>(_: &S, $($operand: R),+) -> R {
            R::$method::<FMA>($($operand),+)
        }
    };
    (@apply ($($operand:ident),+) $method:ident $shortcut:ident) => {
        const SHORTCUTS: u8 = USUAL_OPERANDS;

        #[inline(always)]
        fn apply<R: Register, const FMA: bool, S: Scope>(scope: &S, $($operand: R),+) -> R {
            if const { S::SHORTCUTS & USUAL_OPERANDS != 0 } {
                scope.accept(R::$shortcut::<FMA>($($operand),+))
            } else {
                R::$method::<FMA>($($operand),+)
            }
        }
    };
}

functions! { UnaryFn(a);
    Neg neg 1,
    Abs abs 1,
    Signum signum 3,
    Not not 1,
    CountOnes count_ones 8,
    LeadingZeros leading_zeros 8,
    Floor floor 1,
    Ceil ceil 1,
    Trunc trunc 1,
    Round round 3,
    RoundTiesEven round_ties_even 1,
    RoundToF16 round_to_f16 10,
    RoundToBF16 round_to_bf16 8,
    Sqrt sqrt 4,
    Exp exp 20,
    Exp2 exp2 20,
    ExpM1 exp_m1 20,
    Ln ln 30 or ln_shortcut,
    Log2 log2 30 or log2_shortcut,
    Log10 log10 30 or log10_shortcut,
    Ln1p ln_1p 30,
    Sin sin 40 or sin_shortcut,
    Cos cos 40 or cos_shortcut,
    Tan tan 40 or tan_shortcut,
    Asin asin 25,
    Acos acos 25,
    Atan atan 25,
    Sinh sinh 30,
    Cosh cosh 30,
    Tanh tanh 20,
    Erf erf 30,
}

functions! { BinaryFn(a, b);
    Add add 1,
    Sub sub 1,
    Mul mul 1,
    Div vectorised_div 4,
    Rem rem 8 or rem_shortcut,
    Min min 2,
    Max max 2,
    Atan2 atan2 30,
    Hypot hypot 20,
    Copysign copysign 1,
    And and 1,
    Or or 1,
    Xor xor 1,
    Shl shl 1,
    Shr shr 1,
    RotateLeft rotate_left 3,
}

#[derive(Clone, Copy, Default)]
pub struct Pow;

impl BinaryFn for Pow {
    const OP: BinaryOp = BinaryOp::Pow;
    const COST: usize = 60;
    const SHORTCUTS: u8 = USUAL_OPERANDS | SMALL_POWERS;

    #[inline(always)]
    fn apply<R: Register, const FMA: bool, S: Scope>(scope: &S, a: R, b: R) -> R {
        if const { S::SHORTCUTS & SMALL_POWERS != 0 } {
            scope.accept(a.small_pow::<FMA>(b))
        } else if const { S::SHORTCUTS & USUAL_OPERANDS != 0 } {
            scope.accept(a.pow_shortcut::<FMA>(b))
        } else {
            a.pow::<FMA>(b)
        }
    }
}

/// Has no marker, as its operands differ in type.
#[inline(always)]
pub(super) fn powi<R: Register, const FMA: bool, S: Scope>(scope: &S, a: R, n: i32) -> R {
    if const { S::SHORTCUTS & SMALL_POWERS != 0 } {
        scope.accept(a.small_powi::<FMA>(n))
    } else if const { S::SHORTCUTS & USUAL_OPERANDS != 0 } {
        scope.accept(a.powi_shortcut::<FMA>(n))
    } else {
        a.powi::<FMA>(n)
    }
}

macro_rules! compare {
    ($($name:ident $operator:tt,)*) => {$(
        #[derive(Clone, Copy, Default)]
        pub struct $name;

        impl CompareFn for $name {
            const OP: CompareOp = CompareOp::$name;

            #[inline(always)]
            fn apply<R: Register>(a: R, b: R) -> bool {
                a $operator b
            }
        }
    )*};
}

compare! { Eq ==, Ne !=, Lt <, Le <=, Gt >, Ge >=, }
