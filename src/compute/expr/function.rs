//! A marker type for each operation, which ties its IR code to its code on the host.

use crate::compute::ir::{BinaryOp, CompareOp, UnaryOp};
use crate::compute::scalar::Register;

/// A function of one value.
pub trait UnaryFn: Default + Copy + Send + Sync + 'static {
    /// `None` for the function that does nothing.
    const OP: Option<UnaryOp>;
    /// Roughly how much code the function is, in simple operations.
    const COST: usize;

    fn apply<R: Register, const FMA: bool>(a: R) -> R;
}

/// A function of two values.
pub trait BinaryFn: Copy + Send + Sync + 'static {
    const OP: BinaryOp;
    /// As [`UnaryFn::COST`].
    const COST: usize;

    fn apply<R: Register, const FMA: bool>(a: R, b: R) -> R;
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

    #[inline(always)]
    fn apply<R: Register, const FMA: bool>(a: R) -> R {
        a
    }
}

macro_rules! unary {
    ($($name:ident $method:ident $cost:literal,)*) => {$(
        #[derive(Clone, Copy, Default)]
        pub struct $name;

        impl UnaryFn for $name {
            const OP: Option<UnaryOp> = Some(UnaryOp::$name);
            const COST: usize = $cost;

            #[inline(always)]
            fn apply<R: Register, const FMA: bool>(a: R) -> R {
                a.$method::<FMA>()
            }
        }
    )*};
}

unary! {
    Neg neg 1,
    Abs abs 1,
    Not not 1,
    Floor floor 1,
    Ceil ceil 1,
    RoundTiesEven round_ties_even 1,
    RoundToF16 round_to_f16 20,
    RoundToBF16 round_to_bf16 8,
    Sqrt sqrt 4,
    Exp exp 20,
    Ln ln 30,
    Sin sin 40,
    Cos cos 40,
    Tanh tanh 20,
    Erf erf 30,
}

macro_rules! binary {
    ($($name:ident $method:ident $cost:literal,)*) => {$(
        #[derive(Clone, Copy, Default)]
        pub struct $name;

        impl BinaryFn for $name {
            const OP: BinaryOp = BinaryOp::$name;
            const COST: usize = $cost;

            #[inline(always)]
            fn apply<R: Register, const FMA: bool>(a: R, b: R) -> R {
                a.$method::<FMA>(b)
            }
        }
    )*};
}

binary! {
    Add add 1,
    Sub sub 1,
    Mul mul 1,
    Div div 4,
    Rem rem 4,
    Min min 2,
    Max max 2,
    Pow pow 60,
    And and 1,
    Or or 1,
    Xor xor 1,
    Shl shl 1,
    Shr shr 1,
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
