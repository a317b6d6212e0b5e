//! Arrays and variables.

use super::state::Builder;
use super::value::{IntoValue, Value};
use crate::compute::ir::{BinaryOp, Type};
use crate::device::Access;
use crate::gpu::ir::{Array, Place, Space, Statement, VECTOR_BYTES};

/// An array of a kernel, in any space. Nothing checks an index.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'b> {
    builder: &'b Builder,
    position: usize,
}

impl<'b> Memory<'b> {
    pub(in crate::gpu) fn new(builder: &'b Builder, element: Type, space: Space) -> Self {
        Self::at(builder, builder.declare_array(Array { element, space }))
    }

    /// An array of the kernel, from its [`position`](Self::position).
    pub(crate) fn at(builder: &'b Builder, position: usize) -> Self {
        Self { builder, position }
    }

    pub(crate) fn position(self) -> usize {
        self.position
    }

    /// The type in memory. Values have its [`computed`](Type::computed) type.
    pub(crate) fn element(self) -> Type {
        self.builder.array(self.position).element
    }

    /// Whether each thread has its own.
    pub(crate) fn is_private(self) -> bool {
        matches!(self.builder.array(self.position).space, Space::Thread(_))
    }

    /// Element 0.
    pub(crate) fn first(self) -> Variable<'b> {
        Variable(self)
    }

    pub(crate) fn load(self, index: impl IntoValue<'b>) -> Value<'b> {
        self.load_vector(index, 1)[0]
    }

    /// Loads `len` neighbours at once. Their size must divide their address.
    pub(crate) fn load_vector(self, index: impl IntoValue<'b>, len: usize) -> Vec<Value<'b>> {
        let (builder, ty) = (self.builder, self.element().computed());
        let place = self.place(index, len, Access::Read);
        let ids: Vec<_> = (0..len).map(|_| builder.declare_value(ty)).collect();
        builder.push(Statement::Load(ids.clone(), place));
        ids.into_iter().map(|id| Value::new(builder, id)).collect()
    }

    pub(crate) fn store(self, index: impl IntoValue<'b>, value: impl IntoValue<'b>) {
        self.store_vector(index, &[self.stored(value)]);
    }

    /// Stores neighbours at once. Their size must divide their address.
    pub(crate) fn store_vector(self, index: impl IntoValue<'b>, values: &[Value<'b>]) {
        let place = self.place(index, values.len(), Access::Write);
        let ids = values.iter().map(|&value| self.stored(value).id());
        self.builder.push(Statement::Store(place, ids.collect()));
    }

    /// Combines an element with `value` in one step, and gives what it was.
    pub(crate) fn atomic(
        self,
        op: BinaryOp,
        index: impl IntoValue<'b>,
        value: impl IntoValue<'b>,
    ) -> Value<'b> {
        let Array { element, space } = self.builder.array(self.position);
        let is_defined = match op {
            BinaryOp::Add | BinaryOp::Min | BinaryOp::Max => true,
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => !element.is_float(),
            _ => false,
        };
        assert!(
            is_defined && element.size() >= 4 && !matches!(space, Space::Thread(_)),
            "there is no atomic {op:?} of {element:?} in {space:?}"
        );
        let (place, value) = (self.place(index, 1, Access::Write), self.stored(value).id());
        let previous = self.builder.declare_value(element);
        self.builder.push(Statement::Atomic {
            previous,
            op,
            place,
            value,
        });
        Value::new(self.builder, previous)
    }

    fn stored(self, value: impl IntoValue<'b>) -> Value<'b> {
        value.into_value(self.builder, self.element().computed())
    }

    fn place(self, index: impl IntoValue<'b>, len: usize, wanted: Access) -> Place {
        let Array { element, space } = self.builder.array(self.position);
        let is_allowed = match space {
            Space::Device { access, .. } => {
                (access == Access::Write || wanted == Access::Read)
                    && len.is_power_of_two()
                    && len * element.size() <= VECTOR_BYTES
            }
            Space::Group(_) | Space::Thread(_) => len == 1,
        };
        assert!(
            is_allowed,
            "cannot {wanted:?} {len} of {element:?} in {space:?}"
        );
        Place {
            array: self.position,
            index: index.into_index(self.builder).id(),
        }
    }
}

/// One element that can change.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'b>(Memory<'b>);

impl<'b> Variable<'b> {
    pub(crate) fn get(self) -> Value<'b> {
        self.0.load(0)
    }

    pub(crate) fn set(self, value: impl IntoValue<'b>) {
        self.0.store(0, value);
    }
}
