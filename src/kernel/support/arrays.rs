//! The accessors of parameters, and checked indexing.

use std::marker::PhantomData;

use super::data::{Data, assign, choose, read};
use super::flow::Loop;
use super::parts::Parts;
use super::scalar::{Numeric, Whole};
use super::target::{Place, Size, Target};
use super::value::{Node, Value, literal};
use crate::compute::ir::BinaryOp;
use crate::kernel::fault::Fault;
use crate::kernel::signature::Kind;

/// An instance's part of a parameter that holds `V`s, with the axes that the launch gave it.
pub struct Array<V, X: Target, const RANK: usize> {
    slot: usize,
    memory: X::Memory,
    shape: [Size<X>; RANK],
    strides: [Value<isize, X>; RANK],
    element: PhantomData<fn(V) -> V>,
}

impl<V, X: Target, const RANK: usize> Clone for Array<V, X, RANK> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V, X: Target, const RANK: usize> Copy for Array<V, X, RANK> {}

/// The kind of a parameter, once it is known to hold `V`s.
#[inline(always)]
fn kind_of<V: Parts<X>, X: Target>(target: &X, slot: usize) -> Kind {
    let (parameter, ty) = (target.parameter(slot), Value::<V::Part, X>::TYPE);
    assert!(
        parameter.format.ty.computed() == ty && parameter.format.parts == V::PARTS,
        "the parameter has another type"
    );
    parameter.kind
}

impl<V: Parts<X>, X: Target, const RANK: usize> Array<V, X, RANK> {
    #[inline(always)]
    pub fn bind(target: &X, slot: usize) -> Self {
        Self::bind_if(
            target,
            slot,
            matches!(kind_of::<V, X>(target, slot), Kind::Row | Kind::Array(_)),
        )
    }

    #[inline(always)]
    fn bind_if(target: &X, slot: usize, is_right_kind: bool) -> Self {
        assert!(
            is_right_kind && kind_of::<V, X>(target, slot).own_rank() == RANK,
            "the parameter is of another kind"
        );
        let (mut shape, mut strides) = ([Value::zeros(target); RANK], [Value::zeros(target); RANK]);
        for axis in 0..RANK {
            (shape[axis], strides[axis]) = target.axis(slot, axis);
        }
        Self {
            slot,
            memory: target.memory(slot),
            shape,
            strides,
            element: PhantomData,
        }
    }

    /// Whether an index is in range. If not, and `MUST`, the instance fails.
    #[inline(always)]
    fn fits<const MUST: bool>(&self, target: &X, axis: usize, at: Size<X>) -> Value<bool, X> {
        let (len, slot) = (self.shape[axis], self.slot);
        match MUST {
            true => target.require(at, len, Fault::Index { slot, axis }),
            false => at.lt(len),
        }
    }

    /// The place is valid only if the index [fits](Self::fits).
    #[inline(always)]
    fn place<const MUST: bool>(
        &self,
        target: &X,
        index: [Size<X>; RANK],
        is_last_sure: bool,
    ) -> Place<X> {
        let (mut offset, mut is_valid) = (Value::zeros(target), literal(target, true));
        for (axis, &at) in index.iter().enumerate() {
            let fits = if is_last_sure && axis + 1 == RANK {
                literal(target, true)
            } else {
                self.fits::<MUST>(target, axis, at)
            };
            let step = at.to() * self.strides[axis];
            (offset, is_valid) = if axis == 0 {
                (step, fits)
            } else {
                (offset + step, is_valid & fits)
            };
        }
        Place {
            memory: self.memory,
            offset,
            is_valid,
        }
    }

    /// In a stencil, a wrong outer index reads from row 0 and drops the value. The load then
    /// needs no mask.
    #[inline(always)]
    fn read<const MUST: bool>(&self, target: &X, mut index: [Size<X>; RANK], default: V) -> V {
        let mut is_wanted = true;
        if const { RANK > 1 } && target.is_stencil() {
            for (axis, at) in index[..RANK - 1].iter_mut().enumerate() {
                let fits = self.fits::<MUST>(target, axis, *at).number();
                *at = if fits { *at } else { Value::zeros(target) };
                is_wanted &= fits;
            }
        }
        // SAFETY: `bind_if` checked the type, and `place` checks the index.
        let found = unsafe { target.load(self.place::<MUST>(target, index, false), default) };
        if is_wanted { found } else { default }
    }

    #[inline(always)]
    pub fn at_or(&self, target: &X, index: impl Indices<X, RANK>, default: V) -> V {
        self.read::<false>(target, index.each(), default)
    }

    #[inline(always)]
    pub fn at(&self, target: &X, index: impl Indices<X, RANK>) -> V {
        self.read::<true>(target, index.each(), V::zeros(target))
    }

    /// As [`at`](Self::at), if the last index is the count of `turns`. The compiler can then make a
    /// copy of that loop with no check.
    #[inline(always)]
    pub fn at_count(&self, target: &X, index: impl Indices<X, RANK>, turns: &Loop<usize, X>) -> V {
        let index = index.each();
        let is_last_sure = turns.stays_below(index[RANK - 1], self.shape[RANK - 1]);
        // SAFETY: as in `read`, and a count that is below its end is below any greater length.
        unsafe {
            target.load(
                self.place::<true>(target, index, is_last_sure),
                V::zeros(target),
            )
        }
    }

    #[inline(always)]
    pub fn devbuf_shape(&self, _: &X) -> [Size<X>; RANK] {
        self.shape
    }

    #[inline(always)]
    pub fn devbuf_len(&self, target: &X) -> Size<X> {
        self.shape
            .into_iter()
            .reduce(|product, len| product * len)
            .unwrap_or(Value::one(target))
    }
}

#[diagnostic::on_unimplemented(
    message = "this is no index into an array of rank {RANK}",
    note = "write `x[i]` for rank 1 and `x[[i, j]]` for rank 2, and convert each index with `as usize`"
)]
pub trait Indices<X: Target, const RANK: usize> {
    fn each(self) -> [Size<X>; RANK];
}

impl<X: Target> Indices<X, 1> for Size<X> {
    #[inline(always)]
    fn each(self) -> [Self; 1] {
        [self]
    }
}

impl<X: Target, const RANK: usize> Indices<X, RANK> for [Size<X>; RANK] {
    #[inline(always)]
    fn each(self) -> Self {
        self
    }
}

/// A parameter of type `T` or `&mut T`.
pub struct Element<V, X: Target>(Source<V, X>, Kind);

enum Source<V, X: Target> {
    Scalar(V),
    Buffer(Array<V, X, 0>),
}

impl<V: Parts<X>, X: Target> Element<V, X> {
    #[inline(always)]
    pub fn bind(target: &X, slot: usize) -> Self {
        let (kind, mut value) = (kind_of::<V, X>(target, slot), V::zeros(target));
        if !matches!(kind, Kind::Scalar) {
            return Self(
                Source::Buffer(Array::bind_if(target, slot, kind.is_element())),
                kind,
            );
        }
        for part in 0..V::PARTS {
            *value.part(part) = target.scalar(slot, part);
        }
        Self(Source::Scalar(value), kind)
    }

    #[inline(always)]
    pub fn get(&self, target: &X) -> V {
        match &self.0 {
            Source::Scalar(value) => *value,
            Source::Buffer(element) => element.at(target, []),
        }
    }

    /// Stands for the old value of an output that the body never reads. So that may be uninitialised.
    #[inline(always)]
    pub fn unread(&self, target: &X) -> V {
        V::zeros(target)
    }

    #[inline(always)]
    pub fn set(&self, target: &X, value: V) {
        let Self(Source::Buffer(element), Kind::ElementMut) = self else {
            panic!("the parameter is read-only");
        };
        // SAFETY: `bind_if` checked the type, and the place is the instance's own element.
        unsafe { target.store(element.place::<true>(target, [], false), value) }
    }
}

/// It is not `Copy`, so that the closure of `fill` cannot read it.
pub struct RowMut<V, X: Target>(Array<V, X, 1>);

impl<V: Parts<X>, X: Target> RowMut<V, X> {
    #[inline(always)]
    pub fn bind(target: &X, slot: usize) -> Self {
        Self(Array::bind_if(
            target,
            slot,
            matches!(kind_of::<V, X>(target, slot), Kind::RowMut),
        ))
    }

    /// A second name for the row. A lowering sees to it that the two do not race.
    #[inline(always)]
    pub fn lend(&self) -> Self {
        Self(self.0)
    }

    #[inline(always)]
    pub fn at(&self, target: &X, index: Size<X>) -> V {
        self.0.at(target, index)
    }

    #[inline(always)]
    pub fn at_or(&self, target: &X, index: Size<X>, default: V) -> V {
        self.0.at_or(target, index, default)
    }

    #[inline(always)]
    pub fn devbuf_len(&self, _: &X) -> Size<X> {
        self.0.shape[0]
    }

    #[inline(always)]
    pub fn set(&mut self, target: &X, index: Size<X>, value: V) {
        // SAFETY: `bind` checked the kind and the type, and `place` checks the index.
        unsafe { target.store(self.0.place::<true>(target, [index], false), value) }
    }

    #[inline(always)]
    pub fn fill<const N: usize>(
        &mut self,
        target: &X,
        likely: [Size<X>; N],
        value: impl Fn(Size<X>) -> V,
    ) {
        let axis = (self.0.shape[0], self.0.strides[0]);
        // SAFETY: `bind` checked the kind and the type, and took this axis from the target.
        unsafe {
            target.fill::<V, false, N>(
                self.0.memory,
                axis,
                likely,
                #[inline(always)]
                |j, _| value(j),
            )
        }
    }

    #[inline(always)]
    pub fn update<const N: usize>(
        &mut self,
        target: &X,
        likely: [Size<X>; N],
        value: impl Fn(Size<X>, V) -> V,
    ) {
        let axis = (self.0.shape[0], self.0.strides[0]);
        // SAFETY: as in `fill`.
        unsafe { target.fill::<V, true, N>(self.0.memory, axis, likely, value) }
    }
}

pub struct Atomics<V, X: Target, const RANK: usize>(Array<V, X, RANK>, Kind);

impl<V, X: Target, const RANK: usize> Clone for Atomics<V, X, RANK> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V, X: Target, const RANK: usize> Copy for Atomics<V, X, RANK> {}

macro_rules! updates {
    ($($method:ident $op:ident $(where $bound:ident)?,)*) => {$(
        #[inline(always)]
        pub fn $method(&self, target: &X, index: impl Indices<X, RANK>, value: Value<S, X>) $(where S: $bound)? {
            assert!(matches!(self.1, Kind::Atomics(_, BinaryOp::$op)), "the parameter has another operation");
            // SAFETY: `bind` checked the type, and `place` checks the index.
            unsafe { target.combine(self.0.place::<true>(target, index.each(), false), BinaryOp::$op, value) }
        }
    )*};
}

impl<S: Numeric, X: Target, const RANK: usize> Atomics<Value<S, X>, X, RANK> {
    #[inline(always)]
    pub fn bind(target: &X, slot: usize) -> Self {
        let kind = target.parameter(slot).kind;
        Self(
            Array::bind_if(target, slot, matches!(kind, Kind::Atomics(..))),
            kind,
        )
    }

    #[inline(always)]
    pub fn devbuf_shape(&self, _: &X) -> [Size<X>; RANK] {
        self.0.shape
    }

    #[inline(always)]
    pub fn devbuf_len(&self, target: &X) -> Size<X> {
        self.0.devbuf_len(target)
    }

    updates!(add Add, min Min, max Max, and And where Whole, or Or where Whole, xor Xor where Whole,);
}

/// Gives fixed arrays the methods of a row. A device keeps their elements in registers, so an index
/// that is no literal is compared with each position.
pub trait Fixed<V, X: Target> {
    fn at(&self, target: &X, index: Size<X>) -> V;
    fn at_or(&self, target: &X, index: Size<X>, default: V) -> V;
    fn set(&mut self, target: &X, index: Size<X>, value: V);
    fn devbuf_len(&self, target: &X) -> Size<X>;
}

/// The index, if it is known by now.
#[inline(always)]
fn known<X: Target>(index: Size<X>) -> Option<usize> {
    let number = if const { X::IS_HOST } {
        Some(index.number())
    } else {
        index.node.bits()
    };
    number.map(|number| usize::try_from(number).unwrap_or(usize::MAX))
}

impl<V: Data<X>, X: Target, const N: usize> Fixed<V, X> for [V; N] {
    #[inline(always)]
    fn at(&self, target: &X, index: Size<X>) -> V {
        target.require(index, literal(target, N), Fault::Local(N));
        self.at_or(target, index, V::zeros(target))
    }

    #[inline(always)]
    fn at_or(&self, target: &X, index: Size<X>, default: V) -> V {
        match known(index) {
            Some(at) if at < N => read(target, self[at]),
            None if const { !X::IS_HOST } => (0..N).fold(default, |found, at| {
                choose(index.eq(literal(target, at)), self[at], found)
            }),
            _ => default,
        }
    }

    #[inline(always)]
    fn set(&mut self, target: &X, index: Size<X>, value: V) {
        target.require(index, literal(target, N), Fault::Local(N));
        match known(index) {
            Some(at) if at < N => assign(target, &mut self[at], value),
            None if const { !X::IS_HOST } => {
                for (at, element) in self.iter_mut().enumerate() {
                    assign(
                        target,
                        element,
                        choose(index.eq(literal(target, at)), value, *element),
                    );
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn devbuf_len(&self, target: &X) -> Size<X> {
        literal(target, N)
    }
}
