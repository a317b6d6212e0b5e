//! Passes a body's typed values to the lowering, as nodes.

use super::code::{Handle, Known};
use super::lowering::Lowering;
use super::survey::Bound;
use crate::compute::ir::{BinaryOp, Type};
use crate::kernel::fault::Fault;
use crate::kernel::signature::Parameter;
use crate::kernel::support::data::{Data, nodes};
use crate::kernel::support::fold::{Fold, Foldable};
use crate::kernel::support::parts::Parts;
use crate::kernel::support::scalar::{Numeric, Scalar, Whole};
use crate::kernel::support::target::{Machine, Place, Scope, Size, Target};
use crate::kernel::support::value::{Arithmetic, Node, Value};

/// `value`, with as many of its nodes replaced as there are new ones.
fn with_nodes<'a, V: Data<Lowering<'a>>>(mut value: V, new: &[Handle<'a>]) -> V {
    let mut new = new.iter();
    value.visit(&mut |_, node| *node = *new.next().unwrap_or(node));
    value
}

impl<'a> Arithmetic for Lowering<'a> {
    const IS_HOST: bool = false;
    const FMA: bool = false;
    type Node = Handle<'a>;

    fn node(&self) -> Handle<'a> {
        self.code.literal(Type::Bool, 0)
    }
}

impl Target for Lowering<'_> {}

impl Machine for Lowering<'_> {
    /// The slot.
    type Memory = usize;

    fn parameter(&self, slot: usize) -> Parameter {
        self.signature.parameters[slot]
    }

    fn memory(&self, slot: usize) -> usize {
        slot
    }

    fn axis(&self, slot: usize, axis: usize) -> (Size<Self>, Value<isize, Self>) {
        let [len, stride] =
            self.instance.slots[slot].axes[axis].map(|value| self.code.handle(value));
        (
            Value::from_node(len.knowing(Known::Equals(Bound::Length { slot, axis }))),
            Value::from_node(stride),
        )
    }

    fn scalar<S: Scalar>(&self, slot: usize, part: usize) -> Value<S, Self> {
        Value::from_node(self.code.handle(self.instance.slots[slot].parts[part]))
    }

    fn each(&self, instance: impl Fn()) {
        instance();
    }

    fn position(&self, axis: Size<Self>) -> Size<Self> {
        Value::from_node(Lowering::position(self, axis.node))
    }

    fn require(&self, index: Size<Self>, len: Size<Self>, fault: Fault) -> Value<bool, Self> {
        Value::from_node(Lowering::require(self, index.node, len.node, fault))
    }

    unsafe fn load<V: Parts<Self>>(&self, place: Place<Self>, default: V) -> V {
        let mut parts = nodes(default);
        Lowering::load(
            self,
            (place.memory, place.offset.node, place.is_valid.node),
            &mut parts,
        );
        with_nodes(default, &parts)
    }

    unsafe fn store<V: Parts<Self>>(&self, place: Place<Self>, value: V) {
        Lowering::store(
            self,
            (place.memory, place.offset.node, place.is_valid.node),
            &nodes(value),
        );
    }

    unsafe fn combine<S: Numeric>(&self, place: Place<Self>, op: BinaryOp, value: Value<S, Self>) {
        Lowering::combine(
            self,
            (place.memory, place.offset.node, place.is_valid.node),
            op,
            value.node,
        );
    }

    fn across<F: Fold, V: Foldable<F, Self>, const N: usize>(
        &self,
        len: Size<Self>,
        _: [Size<Self>; N],
        value: impl Fn(Size<Self>) -> V,
    ) -> V {
        let identity = V::identity(self);
        let mut totals = nodes(identity);
        Lowering::across(self, len.node.read(), F::OP, &mut totals, &|index| {
            nodes(value(Value::from_node(index)))
        });
        with_nodes(identity, &totals)
    }

    unsafe fn fill<V: Parts<Self>, const READS: bool, const N: usize>(
        &self,
        slot: usize,
        (len, stride): (Size<Self>, Value<isize, Self>),
        _: [Size<Self>; N],
        value: impl Fn(Size<Self>, V) -> V,
    ) {
        Lowering::fill(self, slot, [len.node, stride.node], READS, &|index, old| {
            nodes(value(
                Value::from_node(index),
                with_nodes(V::zeros(self), old),
            ))
        });
    }

    fn then(&self, condition: Value<bool, Self>) -> bool {
        self.code.then(condition.node);
        true
    }

    fn otherwise(&self, _: Value<bool, Self>) -> bool {
        self.code.otherwise();
        true
    }

    fn leave(&self, scope: Scope) -> bool {
        self.code.leave(scope);
        false
    }

    fn open_block(&self) -> Scope {
        self.code.open_block()
    }

    fn open_loop<S: Whole>(&self, range: Option<[Value<S, Self>; 2]>) -> (Scope, Value<S, Self>) {
        let Some([start, end]) = range else {
            return (self.code.open_forever(), Value::zero(self));
        };
        let (scope, counter) = self.code.open_count(start.node, end.node);
        (scope, Value::from_node(counter))
    }

    fn close(&self) {
        self.code.close();
    }

    fn has_failed(&self) -> bool {
        false
    }
}
