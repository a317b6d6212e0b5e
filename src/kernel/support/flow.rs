//! Branches, loops, jumps and calls.

use std::marker::PhantomData;

use super::data::{Data, read};
use super::scalar::Whole;
use super::target::{Scope, Target};
use super::value::{Value, literal};
use crate::kernel::fault::Fault;

#[inline(always)]
pub fn each<X: Target>(target: &X, instance: impl Fn()) {
    target.each(instance);
}

#[inline(always)]
pub fn position<X: Target>(target: &X, axis: Value<usize, X>) -> Value<usize, X> {
    target.position(axis)
}

#[inline(always)]
pub fn then<X: Target>(target: &X, condition: Value<bool, X>) -> bool {
    target.then(condition)
}

#[inline(always)]
pub fn otherwise<X: Target>(target: &X, condition: Value<bool, X>) -> bool {
    target.otherwise(condition)
}

#[inline(always)]
pub fn open_block<X: Target>(target: &X) -> Scope {
    target.open_block()
}

#[inline(always)]
pub fn close<X: Target>(target: &X) {
    target.close();
}

#[inline(always)]
pub fn leave<X: Target>(target: &X, scope: Scope) -> bool {
    target.leave(scope)
}

#[inline(always)]
pub fn leave_unless<X: Target>(target: &X, scope: Scope, condition: Value<bool, X>) -> bool {
    let leaves = target.then(!condition) && target.leave(scope);
    target.close();
    leaves
}

/// An open loop, whose counter is an `S`.
pub struct Loop<S: Whole, X: Target> {
    pub scope: Scope,
    counter: Value<S, X>,
    end: Option<Value<S, X>>,
    has_turned: bool,
}

impl<X: Target> Loop<u64, X> {
    #[inline(always)]
    pub fn forever(target: &X) -> Self {
        Self::open(target, None)
    }
}

impl<S: Whole, X: Target> Loop<S, X> {
    #[inline(always)]
    fn open(target: &X, range: Option<[Value<S, X>; 2]>) -> Self {
        let (scope, counter) = target.open_loop(range);
        Self {
            scope,
            counter,
            end: range.map(|range| range[1]),
            has_turned: false,
        }
    }

    #[inline(always)]
    pub fn next(&mut self, target: &X) -> Option<Value<S, X>> {
        let now = self.counter;
        if const { !X::IS_HOST } {
            return (!std::mem::replace(&mut self.has_turned, true)).then_some(now);
        }
        if matches!(self.end, Some(end) if now.number() >= end.number()) || target.has_failed() {
            return None;
        }
        (self.counter, self.has_turned) = (now + Value::one(target), true);
        Some(now)
    }
}

impl<X: Target> Loop<usize, X> {
    /// Whether `index` is this turn's count, and every count is less than `len`.
    #[inline(always)]
    pub(super) fn stays_below(&self, index: Value<usize, X>, len: Value<usize, X>) -> bool {
        let is_count = self.has_turned & (index.number().wrapping_add(1) == self.counter.number());
        X::IS_HOST
            && self
                .end
                .is_some_and(|end| is_count & (end.number() <= len.number()))
    }
}

/// `start..end`. Like `Steps`, it opens a loop and makes an item of each count.
#[derive(Clone, Copy)]
pub struct Range<V>([V; 2]);

impl<S: Whole, X: Target> Range<Value<S, X>> {
    #[inline(always)]
    pub fn new(start: Value<S, X>, end: Value<S, X>) -> Self {
        Self([start, end])
    }

    #[inline(always)]
    pub fn open(&self, target: &X) -> Loop<S, X> {
        Loop::open(target, Some(self.0))
    }

    #[inline(always)]
    pub fn item(&self, count: Value<S, X>) -> Value<S, X> {
        count
    }

    #[inline(always)]
    pub fn steps(self) -> Steps<S, X> {
        let [start, end] = self.0;
        Steps::new(start, start.lt(end), end.to::<u64>() - start.to())
    }

    /// `start..=end`.
    #[inline(always)]
    pub fn inclusive(self) -> Steps<S, X> {
        let [start, end] = self.0;
        let gap = end.to::<u64>() - start.to();
        // All 2^64 numbers would take centuries.
        Steps::new(start, start.le(end), gap.max(gap + gap.alike(1.0)))
    }
}

/// Any other range: `count` numbers from `first`, which wrap.
pub struct Steps<S, X: Target> {
    first: Value<u64, X>,
    step: Value<u64, X>,
    count: Value<u64, X>,
    item: PhantomData<S>,
}

impl<S: Whole, X: Target> Steps<S, X> {
    #[inline(always)]
    fn new(first: Value<S, X>, has_any: Value<bool, X>, count: Value<u64, X>) -> Self {
        let (step, count) = (count.alike(1.0), has_any.select(count, count.alike(0.0)));
        Self {
            first: first.to(),
            step,
            count,
            item: PhantomData,
        }
    }

    #[inline(always)]
    pub fn open(&self, target: &X) -> Loop<u64, X> {
        Loop::open(target, Some([Value::zeros(target), self.count]))
    }

    #[inline(always)]
    pub fn item(&self, count: Value<u64, X>) -> Value<S, X> {
        (self.first + count * self.step).to()
    }

    #[inline(always)]
    pub fn steps(self) -> Self {
        self
    }

    #[inline(always)]
    pub fn rev(self, target: &X) -> Self {
        let first = self.first + (self.count - Value::one(target)) * self.step;
        Self {
            first,
            step: -self.step,
            ..self
        }
    }

    #[inline(always)]
    pub fn step_by(self, target: &X, step: Value<usize, X>) -> Self {
        let (step, zero) = (read(target, step), literal(target, 0usize));
        target.require(step.eq(zero).to(), Value::one(target), Fault::Step);
        let step = step.to::<u64>();
        let count = self.count / step + (self.count % step).ne(zero.to()).to();
        Self {
            step: self.step * step,
            count,
            ..self
        }
    }
}

/// What a `#[helper]` function returns. Its method `call` has the body.
#[diagnostic::on_unimplemented(
    message = "a kernel can call only functions that are marked `#[helper]`",
    label = "not a helper",
    note = "put `#[devbuf::kernel::helper]` on the function, or call it before the launch and pass the result"
)]
pub trait Helper: Default {}

/// The type of each parameter of such a function, which is therefore never called.
pub enum OnlyInAKernel {}

/// Stands for an argument, in the closure that is given to [`helper`].
pub fn never<T>() -> T {
    unreachable!("the closure only names a type")
}

#[inline(always)]
pub fn helper<H: Helper>(_: impl FnOnce() -> H) -> H {
    H::default()
}
