//! The arithmetic of each reduction.

use std::marker::PhantomData;

use super::lanes::RowBlocks;
use crate::compute::Reduction;
use crate::compute::host::vectors::Combiner;
use crate::compute::host::{Register, Source};
use crate::compute::ir::ReduceOp;
use crate::simd::{Simd, VectorOp};

/// A way to combine values. Mark every method `#[inline(always)]`, so that it is vectorised.
pub(super) trait Fold: Sync + 'static {
    type Value: Register;
    /// What is known of some values of one block is a pair of these. They are stored apart, so that
    /// both fill vectors. If the tag is empty, the partial result of a whole reduction is its output.
    type Partial: Copy;
    type Tag: Copy;
    /// What is known of some blocks. It has no padding, which the copy loops could not move.
    type Total: Copy;
    type Output: Register;

    /// Whether the order of the values cannot change the result.
    const ANY_ORDER: bool = false;
    const FINDS_POSITION: bool = false;
    /// Whether [`block`](Self::block) takes several short rows, as well as one long one.
    const HAS_FEW_LANES: bool = true;

    /// A value that changes no result.
    fn neutral() -> Self::Value;

    /// `row` is the value's position in its block.
    fn single(value: Self::Value, row: u32) -> Tagged<Self>;

    fn combine(earlier: Tagged<Self>, later: Tagged<Self>) -> Tagged<Self>;

    /// What `single` and `combine` make of each block in its lanes. If that cannot change `before`,
    /// the total of a single row's earlier blocks, then anything else that cannot will do.
    fn block<S: Simd, const N: usize>(
        rows: &RowBlocks<'_, impl Source<Value = Self::Value>, N>,
        before: Option<Self::Total>,
    ) -> [Tagged<Self>; N];

    /// What `single` and `combine` make of each block in one lane.
    #[inline(always)]
    fn serially<S: Simd, const N: usize>(
        rows: &RowBlocks<'_, impl Source<Value = Self::Value>, N>,
    ) -> [Tagged<Self>; N] {
        let next = |partial, value, at| Self::combine(partial, Self::single(value, at));
        rows.serially::<S, _>(Self::single(Self::neutral(), 0), next)
    }

    /// Combines `value` of each column, in the block's row `row`, into that column's partial result.
    #[inline(always)]
    fn absorb<S: Simd, const G: usize>(
        partials: &mut [Self::Partial; G],
        tags: &mut [Self::Tag; G],
        value: impl Fn(usize) -> Self::Value,
        row: u32,
    ) {
        let mut at = 0;
        while at < G {
            (partials[at], tags[at]) =
                Self::combine((partials[at], tags[at]), Self::single(value(at), row));
            at += 1;
        }
    }

    /// The total of a block that starts at `position`.
    fn widen(partial: Tagged<Self>, position: usize) -> Self::Total;

    fn merge(earlier: Self::Total, later: Self::Total) -> Self::Total;

    /// The same total, if each position `p` is renamed `p * scale + shift`.
    #[inline(always)]
    fn renumber(total: Self::Total, _scale: usize, _shift: usize) -> Self::Total {
        total
    }

    fn finish(total: Self::Total) -> Self::Output;
}

pub(super) type Tagged<F> = (<F as Fold>::Partial, <F as Fold>::Tag);

#[inline(always)]
fn is_nan<V: Register>(value: V) -> bool {
    value.partial_cmp(&value).is_none()
}

#[inline(always)]
fn combiner<V: Register, F: Fold<Value = V, Partial = V, Tag = ()>>(
    op: ReduceOp,
) -> Combiner<V, impl Fn(V, V) -> V> {
    Combiner {
        neutral: F::neutral(),
        combine: |a, b| F::combine((a, ()), (b, ())).0,
        vector_op: match op {
            ReduceOp::Sum => Some(VectorOp::Add),
            ReduceOp::Product => None,
            ReduceOp::Min | ReduceOp::ArgMin => Some(VectorOp::Min),
            ReduceOp::Max | ReduceOp::ArgMax => Some(VectorOp::Max),
        },
        any_order: F::ANY_ORDER,
    }
}

/// The items of a [`Fold`] whose partial results are values, combined by `$op`.
macro_rules! combined_by {
    ($op:expr) => {
        type Value = V;
        type Partial = V;
        type Tag = ();
        type Output = V;

        #[inline(always)]
        fn neutral() -> V {
            // A negative zero, so that a sum of those keeps its sign.
            V::from_f64(match $op {
                ReduceOp::Sum => -0.0,
                ReduceOp::Product => 1.0,
                ReduceOp::Min | ReduceOp::ArgMin => f64::INFINITY,
                ReduceOp::Max | ReduceOp::ArgMax => f64::NEG_INFINITY,
            })
        }

        #[inline(always)]
        fn single(value: V, _: u32) -> (V, ()) {
            (value, ())
        }

        #[inline(always)]
        fn combine((a, ()): (V, ()), (b, ()): (V, ())) -> (V, ()) {
            // The test for NaN is of `b`, which keeps it out of the chain of dependent results.
            let unless_nan = |chosen| if is_nan(b) { b } else { chosen };
            let combined = match $op {
                ReduceOp::Sum => Register::add::<false>(a, b),
                ReduceOp::Product => Register::mul::<false>(a, b),
                ReduceOp::Min | ReduceOp::ArgMin => unless_nan(if b < a { b } else { a }),
                ReduceOp::Max | ReduceOp::ArgMax => unless_nan(if b > a { b } else { a }),
            };
            (combined, ())
        }

        #[inline(always)]
        fn block<S: Simd, const N: usize>(
            rows: &RowBlocks<'_, impl Source<Value = V>, N>,
            _: Option<Self::Total>,
        ) -> [(V, ()); N] {
            rows.fold::<S, V>(|value, _, _| value, combiner::<V, Self>($op))
                .map(|value| (value, ()))
        }

        #[inline(always)]
        fn absorb<S: Simd, const G: usize>(
            partials: &mut [V; G],
            _: &mut [(); G],
            value: impl Fn(usize) -> V,
            _: u32,
        ) {
            combiner::<V, Self>($op).absorb::<S, G>(partials, value);
        }
    };
}

/// An extreme, or a sum or product of integers.
pub(super) struct Exact<R, V>(PhantomData<(R, V)>);

impl<R: Reduction, V: Register> Fold for Exact<R, V> {
    type Total = V;

    const ANY_ORDER: bool = true;

    combined_by!(R::OP);

    #[inline(always)]
    fn widen((partial, ()): (V, ()), _: usize) -> V {
        partial
    }

    #[inline(always)]
    fn merge(earlier: V, later: V) -> V {
        Self::combine((earlier, ()), (later, ())).0
    }

    #[inline(always)]
    fn finish(total: V) -> V {
        total
    }
}

/// Adds blocks of `f32` in `f64`.
pub(super) struct WideSum<V>(PhantomData<V>);

impl<V: Register> Fold for WideSum<V> {
    type Total = f64;

    combined_by!(ReduceOp::Sum);

    #[inline(always)]
    fn widen((partial, ()): (V, ()), _: usize) -> f64 {
        partial.convert()
    }

    #[inline(always)]
    fn merge(earlier: f64, later: f64) -> f64 {
        earlier + later
    }

    #[inline(always)]
    fn finish(total: f64) -> V {
        V::from_f64(total)
    }
}

/// Adds blocks of `f64`, and beside the sum keeps what rounding has taken from it.
pub(super) struct CompensatedSum<V>(PhantomData<V>);

impl<V: Register> Fold for CompensatedSum<V> {
    type Total = [f64; 2];

    combined_by!(ReduceOp::Sum);

    #[inline(always)]
    fn widen((partial, ()): (V, ()), _: usize) -> [f64; 2] {
        [partial.convert(), 0.0]
    }

    #[inline(always)]
    fn merge([a, a_lost]: [f64; 2], [b, b_lost]: [f64; 2]) -> [f64; 2] {
        let sum = a + b;
        let from_b = sum - a;
        [sum, a_lost + b_lost + ((a - (sum - from_b)) + (b - from_b))]
    }

    #[inline(always)]
    fn finish([sum, lost]: [f64; 2]) -> V {
        // After an infinity, what was lost is NaN.
        V::from_f64(if lost.is_finite() && lost != 0.0 {
            sum + lost
        } else {
            sum
        })
    }
}

/// Multiplies floats with their exponents kept apart, so that only the result can leave the range.
pub(super) struct ScaledProduct<V>(PhantomData<V>);

/// The first number, times two to the power of the second.
type Scaled = (f64, i64);

#[inline(always)]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Brings a normal magnitude under 2¹⁰²² within 0.75 to 1.5, of which a whole block can be multiplied.
/// The scaling leaves zeros, infinities and NaN as they are. A test for those would not vectorise.
#[inline(always)]
fn normalised((value, exponent): Scaled) -> Scaled {
    const MIRROR: u64 = 1f64.to_bits() + 1.5f64.to_bits() - 1;
    let scale = MIRROR.wrapping_sub(value.to_bits()) & f64::INFINITY.to_bits();
    let shift = 1023 - (scale >> 52) as i64;
    (value * f64::from_bits(scale), exponent.wrapping_add(shift))
}

impl<V: Register> Fold for ScaledProduct<V> {
    type Value = V;
    type Partial = f64;
    type Tag = i64;
    type Total = Scaled;
    type Output = V;

    const HAS_FEW_LANES: bool = false;

    #[inline(always)]
    fn neutral() -> V {
        V::from_f64(1.0)
    }

    #[inline(always)]
    fn single(value: V, _: u32) -> Scaled {
        let value: f64 = value.convert();
        // An `f64` is first scaled towards 1, in case it is subnormal or among the largest.
        let shift = match size_of::<V>() == size_of::<f64>() {
            true => (value.to_bits() >> 55 & 128) as i64 - 64,
            false => 0,
        };
        normalised((value * power_of_two(-shift), shift))
    }

    #[inline(always)]
    fn combine(a: Scaled, b: Scaled) -> Scaled {
        (a.0 * b.0, a.1.wrapping_add(b.1))
    }

    // Plain arrays, which the compiler vectorises better than it does this work on vectors.
    #[inline(always)]
    fn block<S: Simd, const N: usize>(
        rows: &RowBlocks<'_, impl Source<Value = V>, N>,
        _: Option<Scaled>,
    ) -> [Scaled; N] {
        [rows.fold_pairs::<S, f64, i64>((1.0, 0), Self::single, Self::combine); N]
    }

    #[inline(always)]
    fn widen(partial: Scaled, _: usize) -> Scaled {
        normalised(partial)
    }

    #[inline(always)]
    fn merge(earlier: Scaled, later: Scaled) -> Scaled {
        normalised(Self::combine(earlier, later))
    }

    #[inline(always)]
    fn finish((value, exponent): Scaled) -> V {
        let exponent = exponent.clamp(-2000, 2000);
        V::from_f64(value * power_of_two(exponent >> 1) * power_of_two((exponent + 1) >> 1))
    }
}

/// `ArgMin` or `ArgMax`.
pub(super) struct Position<R, V>(PhantomData<(R, V)>);

impl<R: Reduction, V: Register> Position<R, V> {
    /// Whether `a` is as good an answer as `b`.
    #[inline(always)]
    fn matches(a: V, b: V) -> bool {
        (if R::OP == ReduceOp::ArgMin {
            a <= b
        } else {
            a >= b
        }) | is_nan(a)
    }
}

impl<R: Reduction, V: Register> Fold for Position<R, V> {
    type Value = V;
    type Partial = V;
    type Tag = u32;
    /// The value's bits and its position.
    type Total = (u64, u64);
    type Output = i64;

    const FINDS_POSITION: bool = true;

    #[inline(always)]
    fn neutral() -> V {
        Exact::<R, V>::neutral()
    }

    #[inline(always)]
    fn single(value: V, row: u32) -> (V, u32) {
        (value, row)
    }

    #[inline(always)]
    fn combine(earlier: (V, u32), later: (V, u32)) -> (V, u32) {
        if Self::matches(earlier.0, later.0) {
            earlier
        } else {
            later
        }
    }

    #[inline(always)]
    fn block<S: Simd, const N: usize>(
        rows: &RowBlocks<'_, impl Source<Value = V>, N>,
        before: Option<Self::Total>,
    ) -> [(V, u32); N] {
        if before.is_some_and(|before| is_nan(V::from_raw(before.0))) {
            return [Self::single(Self::neutral(), 0); N];
        }
        let best = Exact::<R, V>::block::<S, N>(rows, None).map(|(best, ())| best);
        if before.is_some_and(|before| Self::matches(V::from_raw(before.0), best[0])) {
            return [(best[0], 0); N];
        }
        if best.into_iter().any(is_nan) {
            let stretch = rows.stretch_with::<S>(is_nan);
            let skipped = (stretch.start - rows.start) as u32;
            return Self::serially::<S, N>(&stretch).map(|(value, at)| (value, skipped + at));
        }
        // Within a short stretch, a minimum over all the matches beats a search that stops early.
        let stretch = rows.stretch_with::<S>(|value| value == best[0]);
        let found = |value, row: usize, at| if value == best[row] { at } else { u32::MAX };
        let first = Combiner {
            neutral: u32::MAX,
            combine: Ord::min,
            vector_op: Some(VectorOp::Min),
            any_order: true,
        };
        let found = stretch.fold::<S, u32>(found, first);
        std::array::from_fn(|row| (best[row], (stretch.start - rows.start) as u32 + found[row]))
    }

    #[inline(always)]
    fn widen((value, row): (V, u32), position: usize) -> Self::Total {
        (value.to_raw(), position as u64 + u64::from(row))
    }

    // Renumbered totals come in any order.
    #[inline(always)]
    fn merge(a: Self::Total, b: Self::Total) -> Self::Total {
        let (first, second) = (V::from_raw(a.0), V::from_raw(b.0));
        if Self::matches(first, second) & ((a.1 < b.1) | !Self::matches(second, first)) {
            a
        } else {
            b
        }
    }

    #[inline(always)]
    fn renumber((value, position): Self::Total, scale: usize, shift: usize) -> Self::Total {
        (value, position * scale as u64 + shift as u64)
    }

    #[inline(always)]
    fn finish((_, position): Self::Total) -> i64 {
        position as i64
    }
}
