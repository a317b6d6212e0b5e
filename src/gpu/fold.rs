//! The result so far of a reduction, and how two of them combine.

use crate::compute::ir::{BinaryOp, CompareOp, ReduceOp, Type, UnaryOp};
use crate::gpu::builder::{Builder, Value};

/// A value, and then an `I64` if there is a position or an exponent to carry.
pub(crate) type Partial<'b> = Vec<Value<'b>>;

/// One reduction of one type.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    op: ReduceOp,
    element: Type,
}

impl Fold {
    pub(crate) fn new(op: ReduceOp, element: Type) -> Self {
        Self { op, element }
    }

    pub(crate) fn reports_position(self) -> bool {
        matches!(self.op, ReduceOp::ArgMin | ReduceOp::ArgMax)
    }

    /// A product of floats keeps its exponent apart, so that only the final result can leave the range.
    /// Its fraction is from a half up to 1, or else is a zero, an infinity or NaN.
    fn carries_exponent(self) -> bool {
        self.op == ReduceOp::Product && self.element.is_float()
    }

    pub(crate) fn is_compensated(self) -> bool {
        self.op == ReduceOp::Sum && self.element.is_float()
    }

    /// The type of the result in memory.
    pub(crate) fn stored(self) -> Type {
        match self.reports_position() {
            true => Type::I64,
            false => self.element,
        }
    }

    /// The types in a partial result.
    pub(crate) fn types(self) -> impl Iterator<Item = Type> {
        let has_second = self.reports_position() || self.carries_exponent();
        std::iter::once(self.element.computed()).chain(has_second.then_some(Type::I64))
    }

    /// The bytes of a partial result, rounded up to a power of two.
    pub(crate) fn size(self) -> usize {
        let bytes: usize = self.types().map(Type::size).sum();
        bytes.next_power_of_two()
    }

    pub(crate) fn identity(self, b: &Builder) -> Partial<'_> {
        let ty = self.element.computed();
        let sign_bit = u64::from(ty.is_signed_integer()) << (8 * ty.size() - 1);
        let (least, greatest) = match ty.is_float() {
            true => (b.literal(ty, -f64::INFINITY), b.literal(ty, f64::INFINITY)),
            false => (b.bits(ty, sign_bit), b.bits(ty, !sign_bit)),
        };
        let last = b.literal(Type::I64, i64::MAX);
        match self.op {
            // Adding +0 would change a -0.
            ReduceOp::Sum => vec![b.literal(ty, -0.0)],
            ReduceOp::Product if ty.is_float() => vec![b.literal(ty, 0.5), last.alike(1)],
            ReduceOp::Product => vec![b.literal(ty, 1)],
            ReduceOp::Min => vec![greatest],
            ReduceOp::Max => vec![least],
            ReduceOp::ArgMin => vec![greatest, last],
            ReduceOp::ArgMax => vec![least, last],
        }
    }

    /// The partial result of one value. It has a `position` if that is reported.
    pub(crate) fn single<'b>(self, value: Value<'b>, position: Option<Value<'b>>) -> Partial<'b> {
        match self.carries_exponent() {
            true => split_exponent(value),
            false => [value].into_iter().chain(position).collect(),
        }
    }

    pub(crate) fn combine<'b>(self, a: &[Value<'b>], b: &[Value<'b>]) -> Partial<'b> {
        let plain = |op| vec![a[0].binary(op, b[0])];
        match self.op {
            ReduceOp::Sum => plain(BinaryOp::Add),
            ReduceOp::Product if self.carries_exponent() => {
                let product = a[0] * b[0];
                let is_small = product.unary(UnaryOp::Abs).lt(0.5);
                let exponent = a[1] + b[1] - is_small.cast(Type::I64);
                vec![is_small.select(product + product, product), exponent]
            }
            ReduceOp::Product => plain(BinaryOp::Mul),
            ReduceOp::Min => plain(BinaryOp::Min),
            ReduceOp::Max => plain(BinaryOp::Max),
            ReduceOp::ArgMin => choose(a, CompareOp::Lt, b),
            ReduceOp::ArgMax => choose(a, CompareOp::Gt, b),
        }
    }

    /// What is stored.
    pub(crate) fn finish<'b>(self, total: &[Value<'b>]) -> Value<'b> {
        match *total {
            [fraction, exponent] if self.carries_exponent() => join_exponent(fraction, exponent),
            _ => total[total.len() - 1],
        }
    }
}

/// Ties go to the lower position, so the order of combining does not matter.
fn choose<'b>(a: &[Value<'b>], better: CompareOp, b: &[Value<'b>]) -> Partial<'b> {
    let is_first = a[1].lt(b[1]);
    let mut wins = a[0].compare(better, b[0]) | a[0].eq(b[0]) & is_first;
    if a[0].ty().is_float() {
        wins = wins | a[0].ne(a[0]) & (b[0].eq(b[0]) | is_first);
    }
    vec![wins.select(a[0], b[0]), wins.select(a[1], b[1])]
}

/// The lowest bit of a float's exponent, and that field's bias.
fn exponent_field(ty: Type) -> (u32, i32) {
    match ty {
        Type::F32 => (23, 127),
        _ => (52, 1023),
    }
}

/// As C's `frexp`.
fn split_exponent(value: Value<'_>) -> Partial<'_> {
    const LIFT: i32 = 64;
    let (shift, bias) = exponent_field(value.ty());
    let (half, full) = (bias - 1, 2 * bias + 1);
    let is_tiny = value.unary(UnaryOp::Abs).lt(1e-30);
    let normal = is_tiny.select(value * 2f64.powi(LIFT), value);
    let bits = normal.to_bits();
    let field = bits >> shift & full;
    let halved = (bits ^ (field ^ half) << shift).reinterpret(value.ty());
    let exponent = field.cast(Type::I64) - half;
    vec![
        (field.eq(0) | field.eq(full)).select(normal, halved),
        is_tiny.select(exponent - LIFT, exponent),
    ]
}

/// As C's `ldexp`. It scales in two halves, the first of which is exact.
fn join_exponent<'b>(fraction: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    let (shift, bias) = exponent_field(fraction.ty());
    let beyond_range = bias + 64;
    let exponent = exponent.max(-beyond_range).min(beyond_range);
    let power = |exponent: Value<'b>| ((exponent + bias) << shift).reinterpret(fraction.ty());
    let half = exponent >> 1;
    fraction * power(half) * power(exponent - half)
}
