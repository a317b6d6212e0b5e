//! What `across` combines, and how the host keeps a partial result for each vector lane.

use super::complex::Complex;
use super::data::{Data, for_tuples};
use super::scalar::Numeric;
use super::value::{Arithmetic, Value};
use crate::compute::Float;
use crate::compute::host::Register;
use crate::compute::host::vectors::{Combiner, MAX_VECTORS, element, replace_front, vector};
use crate::compute::ir::BinaryOp;
use crate::simd::{Simd, VectorOp};

/// How many partial results the host keeps. It is the same for every instruction set.
pub(in crate::kernel) const LANES: usize = 32;

/// How many values a lane combines before it starts afresh, so that a long sum keeps its precision.
pub(in crate::kernel) const FOLD_RUN: u64 = 256;

pub trait Fold {
    const OP: BinaryOp;
    /// An integer saturates.
    const IDENTITY: f64;

    fn combine<R: Register>(a: R, b: R) -> R;
}

macro_rules! folds {
    ($($name:ident: $op:ident $function:ident from $identity:expr;)*) => {$(
        pub struct $name;

        impl Fold for $name {
            const OP: BinaryOp = BinaryOp::$op;
            const IDENTITY: f64 = $identity;

            #[inline(always)]
            fn combine<R: Register>(a: R, b: R) -> R {
                a.$function::<false>(b)
            }
        }
    )*};
}

folds! {
    Sum: Add add from 0.0;
    Product: Mul mul from 1.0;
    Min: Min min from f64::INFINITY;
    Max: Max max from f64::NEG_INFINITY;
}

/// What the host does with each single value, its lanes, and some other lanes.
#[derive(Clone, Copy)]
pub enum Step {
    /// Puts it in this lane.
    Put(usize),
    /// Combines the other lanes into its own, but for so many of the first.
    Merge(usize),
    /// Combines the first of the other lanes into it.
    Add,
    /// Combines its lanes into it.
    Finish,
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn step<F: Fold, I: Simd, R: Register>(
    step: Step,
    value: R,
    lanes: &mut [R; LANES],
    others: &[R; LANES],
) -> R {
    let (width, neutral) = (I::BYTES / size_of::<R>(), R::from_f64(F::IDENTITY));
    let vector_op = match F::OP {
        BinaryOp::Add if R::TYPE.is_float() => Some(VectorOp::Add),
        BinaryOp::Min if R::TYPE.is_float() => Some(VectorOp::Min),
        BinaryOp::Max if R::TYPE.is_float() => Some(VectorOp::Max),
        _ => None,
    };
    let by = Combiner {
        neutral,
        combine: F::combine::<R>,
        vector_op,
        any_order: false,
    };
    // A vector of bytes may be wider than the lanes.
    let count = LANES.div_ceil(width);
    let load = |lanes: &[R; LANES], index: usize| {
        vector::<I, R>(
            #[inline(always)]
            |at| {
                if at < LANES {
                    lanes[index * width + at]
                } else {
                    neutral
                }
            },
        )
    };
    match step {
        Step::Put(lane) => lanes[lane] = value,
        Step::Add => return F::combine(value, others[0]),
        Step::Merge(skipped) => {
            for index in 0..count {
                let mut fresh = load(others, index);
                if skipped > 0 {
                    let bytes = (skipped * size_of::<R>()) as isize - (index * I::BYTES) as isize;
                    fresh = replace_front::<I>(fresh, vector::<I, R>(|_| neutral), bytes);
                }
                let merged = by.vectors::<I>(load(lanes, index), fresh);
                for at in 0..width.min(LANES) {
                    lanes[index * width + at] = element::<I, R>(&merged, at);
                }
            }
        }
        Step::Finish => {
            let mut vectors = [load(lanes, 0); MAX_VECTORS];
            for (index, vector) in vectors[..count].iter_mut().enumerate() {
                *vector = load(lanes, index);
            }
            return F::combine(value, by.collapse::<I, 1>([vectors], count)[0]);
        }
    }
    value
}

#[diagnostic::on_unimplemented(
    message = "`across` cannot combine `{Self}` in this way",
    note = "it combines numbers, and tuples and fixed arrays of them, and it can sum `Complex`"
)]
pub trait Foldable<F: Fold, X: Arithmetic>: Data<X> {
    /// Each single value's lanes lie together, so that they are vectors.
    type Lanes: Copy;

    fn identity(target: &X) -> Self;
    fn start() -> Self::Lanes;
    fn step<I: Simd>(&mut self, step: Step, lanes: &mut Self::Lanes, others: &Self::Lanes);
}

impl<F: Fold, S: Numeric, X: Arithmetic> Foldable<F, X> for Value<S, X> {
    type Lanes = [S::Register; LANES];

    #[inline(always)]
    fn identity(target: &X) -> Self {
        Self::beside(target.node(), Register::from_f64(F::IDENTITY))
    }

    #[inline(always)]
    fn start() -> Self::Lanes {
        [Register::from_f64(F::IDENTITY); LANES]
    }

    #[inline(always)]
    fn step<I: Simd>(&mut self, step: Step, lanes: &mut Self::Lanes, others: &Self::Lanes) {
        *self = Self::beside(
            self.node,
            self::step::<F, I, _>(step, self.number(), lanes, others),
        );
    }
}

impl<S: Float, X: Arithmetic> Foldable<Sum, X> for Complex<S, X> {
    type Lanes = [<Value<S, X> as Foldable<Sum, X>>::Lanes; 2];

    #[inline(always)]
    fn identity(target: &X) -> Self {
        Self::zero(target)
    }

    #[inline(always)]
    fn start() -> Self::Lanes {
        [<Value<S, X> as Foldable<Sum, X>>::start(); 2]
    }

    #[inline(always)]
    fn step<I: Simd>(&mut self, step: Step, [re, im]: &mut Self::Lanes, others: &Self::Lanes) {
        Foldable::<Sum, X>::step::<I>(&mut self.re, step, re, &others[0]);
        Foldable::<Sum, X>::step::<I>(&mut self.im, step, im, &others[1]);
    }
}

impl<F: Fold, V: Foldable<F, X>, X: Arithmetic, const N: usize> Foldable<F, X> for [V; N] {
    type Lanes = [V::Lanes; N];

    #[inline(always)]
    fn identity(target: &X) -> Self {
        [V::identity(target); N]
    }

    #[inline(always)]
    fn start() -> Self::Lanes {
        [V::start(); N]
    }

    #[inline(always)]
    fn step<I: Simd>(&mut self, step: Step, lanes: &mut Self::Lanes, others: &Self::Lanes) {
        for at in 0..N {
            self[at].step::<I>(step, &mut lanes[at], &others[at]);
        }
    }
}

macro_rules! tuple {
    ($($name:ident $field:tt)*) => {
        impl<F: Fold, X: Arithmetic, $($name: Foldable<F, X>),*> Foldable<F, X> for ($($name,)*) {
            type Lanes = ($($name::Lanes,)*);

            #[inline(always)]
            fn identity(target: &X) -> Self {
                ($($name::identity(target),)*)
            }

            #[inline(always)]
            fn start() -> Self::Lanes {
                ($($name::start(),)*)
            }

            #[inline(always)]
            fn step<I: Simd>(&mut self, step: Step, lanes: &mut Self::Lanes, others: &Self::Lanes) {
                $(self.$field.step::<I>(step, &mut lanes.$field, &others.$field);)*
            }
        }
    };
}

for_tuples!(tuple);
