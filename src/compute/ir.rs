//! The small intermediate form that expressions are lowered to, and its exact meaning.
//!
//! A [`Program`] computes one value from one element of each input. It is a straight list of
//! [`Instruction`]s, each defining a value that later ones name by [`Id`]. Equal subexpressions
//! appear once. A program holds no scalar, length or stride, so it can key a kernel cache.
//!
//! # Rules for every instruction
//!
//! - Values are never [`Type::F16`] or [`Type::BF16`]. Those are widened to `F32` on load and
//!   rounded to nearest, ties to even, on store. See [`Type::computed`].
//! - A [`Type::Bool`] is one byte in memory. Any non-zero byte loads as true; true stores as 1.
//! - Integers are two's complement, and wrap at their own width after every instruction.
//! - Floats follow IEEE 754, with infinities and NaN, and with subnormals if the device has them.
//!   A multiplication may be fused with an addition or subtraction that uses it. Nothing else may
//!   be reordered or assumed. The sign and payload of a NaN are unspecified.
//! - No instruction traps or has undefined behaviour, whatever its operands.

/// The type of an operand in memory, or of a value in a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// [`Bool`](crate::Bool).
    Bool,
    /// `i8`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `u8`.
    U8,
    /// `u16`.
    U16,
    /// `u32`.
    U32,
    /// `u64`.
    U64,
    /// [`half::f16`], in memory only.
    F16,
    /// [`half::bf16`], in memory only.
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl Type {
    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The type that elements are computed in: `F32` for `F16` and `BF16`, and otherwise `self`.
    pub const fn computed(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
        }
    }

    /// The unsigned integer of 1, 2, 4 or 8 bytes.
    pub(crate) const fn unsigned(size: usize) -> Self {
        [Self::U8, Self::U16, Self::U32, Self::U64][size.ilog2() as usize]
    }

    /// The least and the greatest value of an integer type.
    pub(crate) const fn integer_range(self) -> (i128, i128) {
        let count = 1 << (8 * self.size());
        match self.is_signed_integer() {
            true => (-count / 2, count / 2 - 1),
            false => (0, count - 1),
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }
}

/// Names the value of an earlier instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(crate) usize);

impl Id {
    /// The position of the defining instruction in [`Program::instructions`].
    pub const fn index(self) -> usize {
        self.0
    }
}

/// An operation whose operand and result have one type.
///
/// The elementary functions have C's special values (`ln(0)` is -∞, `sin(∞)` is NaN), and are
/// as accurate as the device's ordinary maths library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UnaryOp {
    /// Numbers: `-x`. Integers wrap, unsigned ones too.
    Neg,
    /// Numbers: the magnitude. `abs(MIN)` is `MIN`; unsigned integers are unchanged.
    Abs,
    /// Integers: every bit flipped. `Bool`: logical not.
    Not,
    /// Floats: the nearest integer not above.
    Floor,
    /// Floats: the nearest integer not below.
    Ceil,
    /// Floats: the nearest integer, ties to even (C's `rint`).
    RoundTiesEven,
    /// `F32`: what storing as `F16` and loading again would give.
    RoundToF16,
    /// `F32`: what storing as `BF16` and loading again would give.
    RoundToBF16,
    /// Floats: the square root.
    Sqrt,
    /// Floats: e to the power. Exactly 0 or ∞ far out.
    Exp,
    /// Floats: the natural logarithm.
    Ln,
    /// Floats: the sine, of radians.
    Sin,
    /// Floats: the cosine, of radians.
    Cos,
    /// Floats: the hyperbolic tangent. Exactly ±1 from ±10 on in `F32`, and from ±20 on in `F64`.
    Tanh,
    /// Floats: the error function.
    Erf,
    /// Floats: 2 to the power.
    Exp2,
    /// Floats: e to the power, less 1.
    ExpM1,
    /// Floats: the logarithm to base 2.
    Log2,
    /// Floats: the logarithm to base 10.
    Log10,
    /// Floats: the natural logarithm of `1 + x`.
    Ln1p,
    /// Floats: the tangent, of radians.
    Tan,
    /// Floats: the arcsine.
    Asin,
    /// Floats: the arccosine.
    Acos,
    /// Floats: the arctangent.
    Atan,
    /// Floats: the hyperbolic sine.
    Sinh,
    /// Floats: the hyperbolic cosine.
    Cosh,
    /// Floats: the nearest integer not further from zero.
    Trunc,
    /// Floats: the nearest integer, ties away from zero (C's `round`).
    Round,
    /// Integers: -1, 0 or 1. Floats: 1 with the sign of `x`, even of a zero, or NaN if `x` is.
    Signum,
    /// Integers: how many bits are set.
    CountOnes,
    /// Integers: how many bits are clear above the highest set one; the type's width for 0.
    LeadingZeros,
}

/// An operation whose two operands and result have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BinaryOp {
    /// Numbers: `a + b`.
    Add,
    /// Numbers: `a - b`.
    Sub,
    /// Numbers: `a * b`.
    Mul,
    /// Numbers: `a / b`. Integers round towards zero; `a / 0` is 0 and `MIN / -1` is `MIN`.
    Div,
    /// Numbers: the remainder, with the sign of `a` (C's `fmod` for floats). For integers
    /// `a % 0` and `MIN % -1` are 0.
    Rem,
    /// Numbers: the smaller, or NaN if either is. Of two zeros it may be either.
    Min,
    /// Numbers: the larger, or NaN if either is. Of two zeros it may be either.
    Max,
    /// Floats: `a` to the power `b`, with the special values of C's `pow`.
    Pow,
    /// Integers and `Bool`: `a & b`.
    And,
    /// Integers and `Bool`: `a | b`.
    Or,
    /// Integers and `Bool`: `a ^ b`.
    Xor,
    /// Integers: `a << (b & (BITS - 1))`, where `BITS` is the type's own width.
    Shl,
    /// Integers: `a >> (b & (BITS - 1))`. Signed types copy the sign bit.
    Shr,
    /// Integers: the bits of `a`, rotated to the left by `b & (BITS - 1)`.
    RotateLeft,
    /// Floats: the angle of the point `(b, a)`, with the special values of C's `atan2(a, b)`.
    Atan2,
    /// Floats: √(a² + b²), with no overflow on the way. ∞ if either is infinite, even beside NaN.
    Hypot,
    /// Floats: the magnitude of `a` with the sign of `b`.
    Copysign,
}

/// A comparison of two numbers of one type. With a NaN, only `Ne` is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CompareOp {
    /// `a == b`.
    Eq,
    /// `a != b`.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `a > b`.
    Gt,
    /// `a >= b`.
    Ge,
}

/// What an [`Instruction`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The current element of the input at this position in [`Program::inputs`].
    Input(usize),
    /// The scalar argument at this position in [`Program::constants`].
    Constant(usize),
    /// The current element's row-major position in [`Task::shape`](super::Task::shape), as `I64`.
    /// Strides do not affect it, nor does the axis of a reduction.
    Index,
    /// A function of one value.
    Unary(UnaryOp, Id),
    /// A function of two values.
    Binary(BinaryOp, Id, Id),
    /// A comparison, which gives a `Bool`.
    Compare(CompareOp, Id, Id),
    /// The second value if the first, a `Bool`, is true, and otherwise the third.
    Select(Id, Id, Id),
    /// The value, which has another type, converted as by Rust's `as`.
    ///
    /// | from, to | result |
    /// | --- | --- |
    /// | integer, integer | extended by the source's sign, then cut to the target's width |
    /// | float, integer | rounded towards zero and clamped to the target's range; NaN gives 0 |
    /// | number, float | the nearest, ties to even |
    /// | `Bool`, number | 0 or 1 |
    /// | number, `Bool` | `x != 0`, so NaN gives true |
    Cast(Id),
    /// Floats: `a * b + c`, rounded once.
    MulAdd(Id, Id, Id),
    /// The first value, a float, to the power of the second, an `I32`. Special values are as for
    /// [`BinaryOp::Pow`].
    Powi(Id, Id),
    /// The bits that storing the value as this float type would write, as the unsigned integer of
    /// that size.
    ToBits(Type, Id),
    /// What loading this float type would give, from the bits of an unsigned integer of its size.
    FromBits(Type, Id),
}

impl Op {
    /// The same operation, on other values.
    pub(crate) fn map_operands(self, new: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Input(_) | Self::Constant(_) | Self::Index => self,
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Compare(op, a, b) => Self::Compare(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            Self::Cast(a) => Self::Cast(new(a)),
            Self::MulAdd(a, b, c) => Self::MulAdd(new(a), new(b), new(c)),
            Self::Powi(a, n) => Self::Powi(new(a), new(n)),
            Self::ToBits(ty, a) => Self::ToBits(ty, new(a)),
            Self::FromBits(ty, a) => Self::FromBits(ty, new(a)),
        }
    }

    /// The values that this is computed from.
    pub(crate) fn operands(self) -> impl Iterator<Item = Id> {
        let ids = match self {
            Self::Input(_) | Self::Constant(_) | Self::Index => [None; 3],
            Self::Unary(_, a) | Self::Cast(a) | Self::ToBits(_, a) | Self::FromBits(_, a) => {
                [Some(a), None, None]
            }
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Powi(a, b) => {
                [Some(a), Some(b), None]
            }
            Self::Select(a, b, c) | Self::MulAdd(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        ids.into_iter().flatten()
    }
}

/// One step of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Instruction {
    /// The type of the value that it defines: never `F16` or `BF16`.
    pub ty: Type,
    /// How the value is computed.
    pub op: Op,
}

/// A lowered expression, from [`Task::lower`](super::Task::lower). It is always well typed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    pub(super) inputs: Vec<Type>,
    pub(super) constants: Vec<Type>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) result: Id,
    pub(super) output: Type,
}

impl Program {
    /// The type in memory of each input. Some inputs may go unread.
    pub fn inputs(&self) -> &[Type] {
        &self.inputs
    }

    /// The type of each scalar argument: never `F16` or `BF16`.
    pub fn constants(&self) -> &[Type] {
        &self.constants
    }

    /// The instructions, each after those that it names.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The type of the value `id`.
    ///
    /// # Panics
    ///
    /// If `id` comes from a longer program.
    pub fn type_of(&self, id: Id) -> Type {
        self.instructions[id.0].ty
    }

    /// The value that the program computes. Its type is `self.output().computed()`.
    pub fn result(&self) -> Id {
        self.result
    }

    /// The type in memory that the result, or a sum, product or extreme of results, is stored as.
    pub fn output(&self) -> Type {
        self.output
    }

    /// Whether any input or value has the type `ty`. A device without `F64` asks this.
    pub fn uses(&self, ty: Type) -> bool {
        self.output == ty
            || self.inputs.contains(&ty)
            || self.instructions.iter().any(|step| step.ty == ty)
    }

    /// Whether the program reads [`Op::Index`], and so depends on the order of the axes.
    pub fn uses_index(&self) -> bool {
        self.instructions.iter().any(|step| step.op == Op::Index)
    }
}

/// The value of a scalar argument for one run of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    ty: Type,
    bytes: [u8; 8],
}

impl Constant {
    /// Keeps the low `ty.size()` bytes of `bits`.
    pub(super) fn new(ty: Type, bits: u64) -> Self {
        let mut bytes = [0; 8];
        match ty.size() {
            1 => bytes[0] = bits as u8,
            2 => bytes[..2].copy_from_slice(&(bits as u16).to_ne_bytes()),
            4 => bytes[..4].copy_from_slice(&(bits as u32).to_ne_bytes()),
            _ => bytes = bits.to_ne_bytes(),
        }
        Self { ty, bytes }
    }

    /// Undoes [`Self::new`].
    pub(crate) fn bits(&self) -> u64 {
        let [a, b, c, d, ..] = self.bytes;
        match self.ty.size() {
            1 => a.into(),
            2 => u16::from_ne_bytes([a, b]).into(),
            4 => u32::from_ne_bytes([a, b, c, d]).into(),
            _ => u64::from_ne_bytes(self.bytes),
        }
    }

    /// The type: never `F16` or `BF16`.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The value as `self.ty().size()` bytes in the host's order, not aligned. A `Bool` is 0 or 1.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.ty.size()]
    }
}

/// How a reduction combines the results of a [`Program`].
///
/// Results are combined in their computed type or a wider one, and rounded once, on store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// The sum. Integers wrap. Floats are added pairwise or in a wider type, in an order that
    /// is the same on every run for one device, shape and strides. Negative zeros add up to -0.
    Sum,
    /// The product. Integers wrap. The order is fixed as for `Sum`, and floats overflow or
    /// underflow only if the whole product does.
    Product,
    /// The least, or NaN if any is.
    Min,
    /// The greatest, or NaN if any is.
    Max,
    /// The position, as `I64`, of the first NaN if there is one, and otherwise of the first least
    /// value. It counts along the reduced axis, or in row-major order when there is none.
    ArgMin,
    /// As `ArgMin`, for the greatest value.
    ArgMax,
}
