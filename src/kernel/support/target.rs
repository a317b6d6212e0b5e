//! What a body runs on.

use super::fold::{Fold, Foldable};
use super::parts::Parts;
use super::scalar::{Numeric, Scalar, Whole};
use super::value::{Arithmetic, Value};
use crate::compute::ir::BinaryOp;
use crate::kernel::fault::Fault;
use crate::kernel::signature::{Parameter, Signature};

pub trait Kernel: 'static {
    const SIGNATURE: &'static Signature;

    /// Binds the parameters, and gives [`each`](super::each) what one instance does.
    fn run<X: Target>(target: &X);
}

/// The host or a lowering. Its methods are private to this crate.
pub trait Target: Machine {}

pub(in crate::kernel) type Size<X> = Value<usize, X>;

/// Names a block or a loop that is open.
#[derive(Clone, Copy)]
pub struct Scope(pub(in crate::kernel) usize);

/// An element of an instance's part of a parameter.
pub(in crate::kernel) struct Place<X: Machine> {
    pub(in crate::kernel) memory: X::Memory,
    /// In elements.
    pub(in crate::kernel) offset: Value<isize, X>,
    /// Unless this is true, nothing is touched.
    pub(in crate::kernel) is_valid: Value<bool, X>,
}

/// What differs between targets, apart from arithmetic.
///
/// A branch or a loop is Rust's own, under a condition that the target gives. The host's is the
/// user's. A lowering takes both arms, one turn and no jump, and notes each.
pub(in crate::kernel) trait Machine: Arithmetic {
    /// Where a parameter's elements are.
    type Memory: Copy;

    fn parameter(&self, slot: usize) -> Parameter;
    fn memory(&self, slot: usize) -> Self::Memory;
    /// The length and the stride of one of the axes that an instance indexes.
    fn axis(&self, slot: usize, axis: usize) -> (Size<Self>, Value<isize, Self>);
    /// A part of a scalar parameter, which has this type.
    fn scalar<S: Scalar>(&self, slot: usize, part: usize) -> Value<S, Self>;
    fn each(&self, instance: impl Fn());
    fn position(&self, axis: Size<Self>) -> Size<Self>;

    /// Whether this is a vector loop on the host that reads near its position.
    #[inline(always)]
    fn is_stencil(&self) -> bool {
        false
    }

    /// Whether `index < len`. If not, the instance fails.
    fn require(&self, index: Size<Self>, len: Size<Self>, fault: Fault) -> Value<bool, Self>;

    /// # Safety
    /// `V` is the parameter's type. If the place is valid, it is within the instance's part.
    unsafe fn load<V: Parts<Self>>(&self, place: Place<Self>, default: V) -> V;

    /// # Safety
    /// As for [`load`](Self::load), and the parameter is an `ElementMut` or a `RowMut`.
    unsafe fn store<V: Parts<Self>>(&self, place: Place<Self>, value: V);

    /// # Safety
    /// As for [`load`](Self::load), and the parameter has atomics with this operation.
    unsafe fn combine<S: Numeric>(&self, place: Place<Self>, op: BinaryOp, value: Value<S, Self>);

    /// Combines `value` over `0..len`. Indices below all of `likely` are probably all there are.
    fn across<F: Fold, V: Foldable<F, Self>, const N: usize>(
        &self,
        len: Size<Self>,
        likely: [Size<Self>; N],
        value: impl Fn(Size<Self>) -> V,
    ) -> V;

    /// Sets each element of a row to `value`, which gets the old one if `READS`.
    ///
    /// # Safety
    /// The parameter is a `RowMut` of `V`, with this axis.
    unsafe fn fill<V: Parts<Self>, const READS: bool, const N: usize>(
        &self,
        memory: Self::Memory,
        axis: (Size<Self>, Value<isize, Self>),
        likely: [Size<Self>; N],
        value: impl Fn(Size<Self>, V) -> V,
    );

    /// Opens a branch. Like the next two, it gives whether to run what follows.
    fn then(&self, condition: Value<bool, Self>) -> bool;
    fn otherwise(&self, condition: Value<bool, Self>) -> bool;
    fn leave(&self, scope: Scope) -> bool;
    fn open_block(&self) -> Scope;
    /// Opens a loop over a range, or else one with no end. Gives its counter.
    fn open_loop<S: Whole>(&self, range: Option<[Value<S, Self>; 2]>) -> (Scope, Value<S, Self>);
    /// Closes the innermost branch, block or loop.
    fn close(&self);
    /// Whether the host's instance has failed, so that its loops end.
    fn has_failed(&self) -> bool;
}
