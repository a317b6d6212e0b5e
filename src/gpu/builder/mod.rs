//! Writes kernels in the device IR. A mistake in types or scopes is a bug, and panics.

mod memory;
mod state;
mod value;

pub(crate) use memory::{Memory, Variable};
pub(crate) use state::{Builder, Suspended};
pub(crate) use value::{IntoValue, Value};

use super::ir::{Fence, Formula, Space, Statement};
use crate::compute::ir::{Id, Op, Program, Type};
use crate::device::Access;

/// Values.
impl Builder {
    /// A value of this kernel, from its [`Value::id`].
    pub(crate) fn value(&self, id: Id) -> Value<'_> {
        Value::new(self, id)
    }

    /// A number as a value of type `ty`. A value must have that type already.
    pub(crate) fn literal<'b>(&'b self, ty: Type, number: impl IntoValue<'b>) -> Value<'b> {
        number.into_value(self, ty)
    }

    /// The value with these bits, of which only its own size counts.
    pub(crate) fn bits(&self, ty: Type, bits: u64) -> Value<'_> {
        Value::from_literal(self, ty, bits)
    }

    /// Any scalar operation, which gives a `ty`.
    pub(crate) fn op(&self, ty: Type, op: Op) -> Value<'_> {
        Value::define(self, ty, Formula::Scalar(op))
    }

    /// The result of `program`. `leaf` gives its inputs, its constants and the index.
    pub(crate) fn inline<'b>(
        &'b self,
        program: &Program,
        leaf: impl Fn(Op) -> Value<'b>,
    ) -> Value<'b> {
        let mut ids: Vec<Id> = Vec::new();
        for step in program.instructions() {
            let value = match step.op {
                Op::Input(_) | Op::Constant(_) | Op::Index => leaf(step.op),
                op => self.op(step.ty, op.map_operands(|id| ids[id.index()])),
            };
            ids.push(value.id());
        }
        self.value(ids[program.result().index()])
    }

    /// Declares the next scalar argument.
    pub(crate) fn scalar(&self, ty: Type) -> Value<'_> {
        let position = self.reserve_arguments(1);
        self.argument(self.literal(Type::U32, position))
            .reinterpret(ty)
    }

    /// Declares the next `count` scalar arguments, and gives a function that reads one as a `U64`.
    pub(crate) fn table<'b>(&'b self, count: usize) -> impl Fn(Value<'b>) -> Value<'b> + Copy {
        let first = self.reserve_arguments(count);
        move |index| self.argument(index + first)
    }

    pub(super) fn argument(&self, position: Value<'_>) -> Value<'_> {
        Value::define(self, Type::U64, Formula::Argument(position.id()))
    }

    /// The thread's position in its group, as `U32`.
    pub(crate) fn thread(&self) -> Value<'_> {
        Value::define(self, Type::U32, Formula::Thread)
    }

    /// The group's position among all that were asked for, as `I64`.
    pub(crate) fn group(&self) -> Value<'_> {
        let first = self.argument(self.literal(Type::U32, 0));
        first.cast(Type::I64) + Value::define(self, Type::U32, Formula::Group).cast(Type::I64)
    }

    /// The thread's position among all groups, as `I64`.
    pub(crate) fn global_thread(&self) -> Value<'_> {
        self.group() * self.group_size() + self.thread().cast(Type::I64)
    }
}

/// Control flow. A value that is defined in a closure cannot be used after it.
impl Builder {
    pub(crate) fn when(&self, condition: Value<'_>, then: impl FnOnce()) {
        self.branch(condition, then, || {});
    }

    pub(crate) fn branch(
        &self,
        condition: Value<'_>,
        then: impl FnOnce(),
        otherwise: impl FnOnce(),
    ) {
        self.push(Statement::If {
            condition: self.literal(Type::Bool, condition).id(),
            then: self.block(then),
            otherwise: self.block(otherwise),
        });
    }

    /// Runs `body` for `start`, `start + step` and so on, below `end`. The counter must not wrap.
    pub(crate) fn count<'b>(
        &'b self,
        start: impl IntoValue<'b>,
        end: Value<'b>,
        step: impl IntoValue<'b>,
        body: impl FnOnce(Value<'b>),
    ) {
        let (start, step) = (end.alike(start), end.alike(step));
        self.push_for([start, end, step], false, body);
    }

    /// As [`count`](Self::count) from 0 by 1, for a loop that is not worth unrolling.
    pub(crate) fn count_cold<'b>(&'b self, end: Value<'b>, body: impl FnOnce(Value<'b>)) {
        self.push_for([end.alike(0), end, end.alike(1)], true, body);
    }

    pub(super) fn push_for<'b>(
        &'b self,
        range: [Value<'b>; 3],
        is_cold: bool,
        body: impl FnOnce(Value<'b>),
    ) {
        let [start, end, step] = range.map(Value::id);
        let mut counter = start;
        let body = self.block(|| {
            counter = self.declare_value(range[0].ty());
            body(self.value(counter));
        });
        self.push(Statement::For {
            counter,
            start,
            end,
            step,
            is_cold,
            body,
        });
    }

    pub(crate) fn break_loop(&self) {
        self.push(Statement::Break);
    }

    /// Ends the thread.
    pub(crate) fn exit(&self) {
        self.push(Statement::Return);
    }

    /// Waits for the whole group, all of which must get here.
    pub(crate) fn barrier(&self, fence: Fence) {
        self.push(Statement::Barrier(fence));
    }
}

/// Memory.
impl Builder {
    /// Declares the next buffer.
    pub(crate) fn buffer(&self, element: Type, access: Access) -> Memory<'_> {
        let start = self.reserve_arguments(1);
        Memory::new(self, element, Space::Device { access, start })
    }

    /// Uninitialised elements that the threads of a group share.
    pub(crate) fn group_array(&self, element: Type, len: usize) -> Memory<'_> {
        Memory::new(self, element, Space::Group(len.max(1)))
    }

    /// Uninitialised elements of each thread's own.
    pub(crate) fn thread_array(&self, element: Type, len: usize) -> Memory<'_> {
        Memory::new(self, element, Space::Thread(len.max(1)))
    }

    /// A variable, which is set to `initial` here. Unlike a value, it outlives its block.
    pub(crate) fn variable<'b>(&'b self, initial: Value<'b>) -> Variable<'b> {
        let variable = self.thread_array(initial.ty(), 1).first();
        variable.set(initial);
        variable
    }
}
