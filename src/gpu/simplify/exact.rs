//! The operations that round once or not at all, worked out in integers.

use super::float::Pair;
use crate::compute::ir::{Type, UnaryOp};
use crate::gpu::builder::Value;
use crate::gpu::ir::Statement;

/// C's `fmod`, by long division.
pub(super) fn remainder<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (b, is_defined) = (x.builder(), x.is_finite() & y.abs().gt(0));
    let result = b.variable(is_defined.select(x, f64::NAN));
    b.when(is_defined & x.abs().ge(y.abs()), || {
        let ((digits, above), (divisor, exponent)) = (x.unpack(), y.unpack());
        let (rest, left) = (b.variable(digits), b.variable(above - exponent));
        b.push(Statement::Loop(b.block(|| {
            let step = left.get().min(63 - x.fraction_bits());
            rest.set((rest.get() << step.cast(Type::U64)) % divisor);
            left.set(left.get() - step);
            b.when(left.get().eq(0), || b.break_loop());
        })));
        result.set(rounded(x, rest.get(), exponent).copysign(x));
    });
    result.get()
}

/// `x * y + z`, rounded once.
pub(super) fn mul_add<'b>(x: Value<'b>, y: Value<'b>, z: Value<'b>) -> Value<'b> {
    // Both terms get 128 bits, of which the top two and the last 20 are clear.
    let ((a, a_exponent), (b, b_exponent)) = (with_top_at(62, x), with_top_at(62, y));
    let (c, c_exponent) = with_top_at(60, z);
    let (exponent, c_exponent) = (a_exponent + b_exponent, c_exponent - 64);
    let common = exponent.max(c_exponent);
    let product = Wide(a.high_product(b), a * b).shifted_right(common - exponent);
    let addend = Wide(c, c.alike(0)).shifted_right(common - c_exponent);

    let sum =
        (product.negated_if(x.has_sign() ^ y.has_sign())).plus(addend.negated_if(z.has_sign()));
    let is_negative = (sum.0 >> 63).ne(0);
    let sum = sum.negated_if(is_negative);
    let excess = -leading_zeros(sum.0) + 64;
    let size = rounded(x, sum.shifted_right(excess).1, common + excess);

    let has_product = x.is_finite() & y.is_finite() & x.ne(0) & y.ne(0);
    let usual = z.eq(0).select(x * y, is_negative.select(-size, size));
    has_product.select(z.is_finite().select(usual, z), x * y + z)
}

fn leading_zeros(word: Value<'_>) -> Value<'_> {
    word.unary(UnaryOp::LeadingZeros).cast(Type::I32)
}

/// As [`Value::unpack`], with the highest set bit at a position.
fn with_top_at(position: i32, x: Value<'_>) -> Pair<'_> {
    let (digits, exponent) = x.unpack();
    let shift = leading_zeros(digits) - (63 - position);
    (digits << shift.cast(Type::U64), exponent - shift)
}

/// The float of the type of `like` that is nearest to `digits` times 2 to the `exponent`.
fn rounded<'b>(like: Value<'b>, digits: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    let zeros = leading_zeros(digits);
    let field = exponent - zeros + (63 + like.bias());
    let dropped = (-field + 1).max(0) + (63 - like.fraction_bits());
    let Wide(kept, lost) =
        Wide(digits << zeros.cast(Type::U64), digits.alike(0)).shifted_right(dropped);
    let goes_up = (lost | kept & 1).gt(1u64 << 63);
    // The leading digit adds the last 1 to the field, and a carry one more.
    let below = (field.max(1).min(2 * like.bias() + 1) - 1).cast(Type::U64) << like.fraction_bits();
    let infinity = like.alike(f64::INFINITY).to_bits().cast(Type::U64);
    let bits = (below + kept + goes_up.cast(Type::U64)).min(infinity);
    digits.eq(0).select(digits, bits).reinterpret(like.ty())
}

/// An integer of two `U64`s, the upper one first.
#[derive(Clone, Copy)]
struct Wide<'b>(Value<'b>, Value<'b>);

impl<'b> Wide<'b> {
    fn plus(self, other: Self) -> Self {
        let low = self.1 + other.1;
        Self(self.0 + other.0 + low.lt(self.1).cast(Type::U64), low)
    }

    fn negated_if(self, condition: Value<'b>) -> Self {
        let high = !self.0 + self.1.eq(0).cast(Type::U64);
        Self(
            condition.select(high, self.0),
            condition.select(-self.1, self.1),
        )
    }

    /// By any `I32` from 0 up. The last bit is set if any that fell off was, which rounds as they would.
    fn shifted_right(self, count: Value<'b>) -> Self {
        let (is_far, shift) = (count.ge(64), count.min(127).cast(Type::U64));
        let (high, low) = (
            is_far.select(self.0.alike(0), self.0),
            is_far.select(self.0, self.1),
        );
        let spilt = |word: Value<'b>| word << 1 << !shift;
        let is_inexact = spilt(low).ne(0) | is_far & self.1.ne(0);
        Self(
            high >> shift,
            spilt(high) | low >> shift | is_inexact.cast(Type::U64),
        )
    }
}
