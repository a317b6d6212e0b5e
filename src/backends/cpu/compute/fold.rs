//! The arithmetic of each reduction.

use std::hint::black_box;
use std::marker::PhantomData;

use super::super::prefetch::Prefetcher;
use super::fused::BlockFolder;
use super::{Job, reduce};
use crate::compute::Reduction;
use crate::compute::host::Register;
use crate::compute::ir::{ReduceOp, Type};
use crate::compute::reduce::Sum;

/// A way to combine values. Mark every method `#[inline(always)]`, so that it is vectorised.
pub(super) trait Fold {
    type Value: Register;
    /// What is known of some consecutive values.
    type State: Copy + Send + Sync;
    type Output: Register;

    /// Whether the order of the values cannot change the result.
    const ANY_ORDER: bool = false;

    /// The state of the single value at `position`.
    fn single(value: Self::Value, position: usize) -> Self::State;

    /// The state of one to a block of values, from position 0. Unless it holds a position, it is the
    /// `single` state of what [`in_lanes`] gives.
    fn block(values: &[Self::Value]) -> Self::State;

    /// The same state, for values that start at `position`.
    #[inline(always)]
    fn shift(state: Self::State, _position: usize) -> Self::State {
        state
    }

    fn merge(earlier: Self::State, later: Self::State) -> Self::State;

    fn finish(state: Self::State) -> Self::Output;
}

pub(super) const fn finds_position(op: ReduceOp) -> bool {
    matches!(op, ReduceOp::ArgMin | ReduceOp::ArgMax)
}

/// Runs a reduction with the [`Fold`] that suits it. The others are not compiled.
///
/// # Safety
/// The job may be run, as the reduction `R` along `axis`, and its values are `V`s. `fused` is
/// that reduction of the job's expression.
pub(super) unsafe fn run<R: Reduction, V: Register>(
    job: &Job<'_>,
    axis: Option<usize>,
    fused: Option<&dyn BlockFolder>,
) {
    // SAFETY: the same contract, and each fold takes `V`s and gives what `R` does.
    unsafe {
        if const { finds_position(R::OP) } {
            reduce::run::<Position<R, V>>(job, axis, fused);
        } else if const { matches!((R::OP, V::TYPE), (ReduceOp::Sum, Type::F32)) } {
            reduce::run::<WideSum>(job, axis, fused);
        } else if const { matches!((R::OP, V::TYPE), (ReduceOp::Sum, Type::F64)) } {
            reduce::run::<CompensatedSum>(job, axis, fused);
        } else {
            reduce::run::<Plain<R, V>>(job, axis, fused);
        }
    }
}

/// It is fixed, so that results do not depend on the width of a vector.
pub(super) const LANES: usize = 32;

/// Combines values in independent lanes, and then the lanes pairwise.
#[inline(always)]
pub(super) fn in_lanes<R: Reduction, V: Register>(values: &[V]) -> V {
    if values.len() >= LANES {
        let rest = values.as_chunks::<LANES>().1;
        join_lanes::<R, V>(reduce_to::<R, V, LANES>(values), rest)
    } else if values.len() >= 8 {
        join_eight::<R, V>(reduce_to::<R, V, 8>(values), values)
    } else {
        reduce_to::<R, V, 1>(values)[0]
    }
}

/// Combines full lanes, and the values that were too few to fill them again.
#[inline(always)]
pub(super) fn join_lanes<R: Reduction, V: Register>(lanes: [V; LANES], rest: &[V]) -> V {
    // Seeing the narrow steps that follow, the compiler would use narrow vectors for `lanes` too.
    let sixteen = reduce_to::<R, V, 16>(&black_box(lanes));
    let eight = absorb::<R, V, 8>(reduce_to::<R, V, 8>(&sixteen), rest);
    join_eight::<R, V>(black_box(eight), rest)
}

/// Combines eight lanes, and those of `values` that come after its last whole eight.
#[inline(always)]
fn join_eight<R: Reduction, V: Register>(eight: [V; 8], values: &[V]) -> V {
    let one = reduce_to::<R, V, 1>(&reduce_to::<R, V, 2>(&reduce_to::<R, V, 4>(&eight)));
    absorb::<R, V, 1>(one, values.as_chunks::<8>().1)[0]
}

#[inline(always)]
fn reduce_to<R: Reduction, V: Register, const N: usize>(values: &[V]) -> [V; N] {
    let (first, rest) = values
        .split_first_chunk()
        .expect("at least one value for each lane");
    absorb::<R, V, N>(*first, rest)
}

#[inline(always)]
fn absorb<R: Reduction, V: Register, const N: usize>(mut lanes: [V; N], values: &[V]) -> [V; N] {
    let prefetcher = (N == LANES).then(Prefetcher::of_this_processor);
    for chunk in values.as_chunks::<N>().0 {
        if let Some(prefetcher) = prefetcher {
            prefetcher.after(chunk.as_ptr().cast(), size_of_val(chunk));
        }
        for lane in 0..N {
            lanes[lane] = combine::<R, V>(lanes[lane], chunk[lane]);
        }
    }
    lanes
}

#[inline(always)]
pub(super) fn combine<R: Reduction, V: Register>(a: V, b: V) -> V {
    match R::OP {
        ReduceOp::Sum => a.add::<false>(b),
        ReduceOp::Product => a.mul::<false>(b),
        ReduceOp::Min | ReduceOp::ArgMin => a.min::<false>(b),
        ReduceOp::Max | ReduceOp::ArgMax => a.max::<false>(b),
    }
}

/// A reduction whose state is just a value.
struct Plain<R, V>(PhantomData<(R, V)>);

impl<R: Reduction, V: Register> Fold for Plain<R, V> {
    type Value = V;
    type State = V;
    type Output = V;

    const ANY_ORDER: bool = !V::TYPE.is_float() || matches!(R::OP, ReduceOp::Min | ReduceOp::Max);

    #[inline(always)]
    fn single(value: V, _: usize) -> V {
        value
    }

    #[inline(always)]
    fn block(values: &[V]) -> V {
        in_lanes::<R, V>(values)
    }

    #[inline(always)]
    fn merge(earlier: V, later: V) -> V {
        combine::<R, V>(earlier, later)
    }

    #[inline(always)]
    fn finish(state: V) -> V {
        state
    }
}

/// Adds blocks of `f32` in `f64`.
struct WideSum;

impl Fold for WideSum {
    type Value = f32;
    type State = f64;
    type Output = f32;

    #[inline(always)]
    fn single(value: f32, _: usize) -> f64 {
        value.into()
    }

    #[inline(always)]
    fn block(values: &[f32]) -> f64 {
        in_lanes::<Sum, f32>(values).into()
    }

    #[inline(always)]
    fn merge(earlier: f64, later: f64) -> f64 {
        earlier + later
    }

    #[inline(always)]
    fn finish(state: f64) -> f32 {
        state as f32
    }
}

/// Adds blocks of `f64`, and beside the sum keeps what rounding has taken from it.
struct CompensatedSum;

impl Fold for CompensatedSum {
    type Value = f64;
    type State = [f64; 2];
    type Output = f64;

    #[inline(always)]
    fn single(value: f64, _: usize) -> [f64; 2] {
        [value, 0.0]
    }

    #[inline(always)]
    fn block(values: &[f64]) -> [f64; 2] {
        [in_lanes::<Sum, f64>(values), 0.0]
    }

    #[inline(always)]
    fn merge([a, a_lost]: [f64; 2], [b, b_lost]: [f64; 2]) -> [f64; 2] {
        let sum = a + b;
        let from_b = sum - a;
        [sum, a_lost + b_lost + ((a - (sum - from_b)) + (b - from_b))]
    }

    #[inline(always)]
    fn finish([sum, lost]: [f64; 2]) -> f64 {
        // After an infinity, what was lost is NaN.
        if lost.is_finite() && lost != 0.0 {
            sum + lost
        } else {
            sum
        }
    }
}

/// `ArgMin` or `ArgMax`.
struct Position<R, V>(PhantomData<(R, V)>);

#[inline(always)]
fn is_nan<V: Register>(value: V) -> bool {
    value.partial_cmp(&value).is_none()
}

impl<R: Reduction, V: Register> Fold for Position<R, V> {
    type Value = V;
    type State = (V, usize);
    type Output = i64;

    #[inline(always)]
    fn single(value: V, position: usize) -> (V, usize) {
        (value, position)
    }

    #[inline(always)]
    fn block(values: &[V]) -> (V, usize) {
        let best = in_lanes::<R, V>(values);
        // A minimum over all the matches vectorises, where a search that stops early would not.
        let mut first = u32::MAX;
        for (position, &value) in values.iter().enumerate() {
            first = Ord::min(
                first,
                if (value == best) | is_nan(value) {
                    position as u32
                } else {
                    u32::MAX
                },
            );
        }
        (best, first as usize)
    }

    #[inline(always)]
    fn shift((value, within): (V, usize), position: usize) -> (V, usize) {
        (value, position + within)
    }

    #[inline(always)]
    fn merge(earlier: (V, usize), later: (V, usize)) -> (V, usize) {
        let holds = if R::OP == ReduceOp::ArgMin {
            earlier.0 <= later.0
        } else {
            earlier.0 >= later.0
        };
        if holds | is_nan(earlier.0) {
            earlier
        } else {
            later
        }
    }

    #[inline(always)]
    fn finish((_, position): (V, usize)) -> i64 {
        position as i64
    }
}
