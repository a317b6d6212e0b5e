//! Copies a kernel statement by statement, and replaces some of its operations on the way.

use std::cell::Cell;

use crate::compute::ir::{BinaryOp, Id, Op, Type};
use crate::gpu::builder::{Builder, Memory, Value};
use crate::gpu::ir::{Array, Fence, Formula, Kernel, Space, Statement};
use crate::gpu::profile::Profile;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    /// Also converts elements in memory, fuses products, and replaces the shuffles of a small group.
    Functions,
    Edges,
}

/// Gives an operation's result from its operands and its type, or `None` to keep the operation.
pub(super) type Rule = for<'b> fn(Op, &[Value<'b>], Type) -> Option<Value<'b>>;

pub(super) fn rewrite(kernel: &Kernel, profile: &Profile, pass: Pass, rule: Rule) -> Kernel {
    let rewritten = Builder::write(*profile, kernel.group_size, &|builder| {
        let declare = |&Array { element, space }: &Array| {
            let element = match (element, space) {
                (Type::F16 | Type::BF16, _) => Type::U16,
                (Type::Bool, Space::Device { .. }) => Type::U8,
                _ => element,
            };
            Memory::new(builder, element, space)
        };
        let rewriter = Rewriter {
            builder,
            kernel,
            pass,
            rule,
            arrays: kernel.arrays.iter().map(declare).collect(),
            values: vec![Cell::new(None); kernel.values.len()],
            factors: vec![Cell::new(None); kernel.values.len()],
        };
        rewriter.block(&kernel.body);
    });
    Kernel {
        arguments: kernel.arguments,
        has_arguments_in_buffer: kernel.has_arguments_in_buffer,
        ..rewritten
    }
}

struct Rewriter<'b> {
    builder: &'b Builder,
    kernel: &'b Kernel,
    pass: Pass,
    rule: Rule,
    arrays: Vec<Memory<'b>>,
    /// What each of the old values has become.
    values: Vec<Cell<Option<Value<'b>>>>,
    /// For each that is a product of floats, its factors.
    factors: Vec<Cell<Option<[Value<'b>; 2]>>>,
}

impl<'b> Rewriter<'b> {
    fn get(&self, id: Id) -> Value<'b> {
        let value = self.values[id.index()].get();
        value.expect("a value is defined before it is used")
    }

    fn set(&self, id: Id, value: Value<'b>) {
        self.values[id.index()].set(Some(value));
    }

    fn block(&self, statements: &[Statement]) {
        statements.iter().for_each(|step| self.statement(step));
    }

    fn statement(&self, statement: &Statement) {
        let b = self.builder;
        match *statement {
            Statement::Let(id, formula) => self.set(id, self.formula(id, formula)),
            Statement::Load(ref ids, place) => {
                let (array, was) = (self.arrays[place.array], self.kernel.arrays[place.array]);
                let loaded = array.load_vector(self.get(place.index), ids.len());
                for (&id, value) in ids.iter().zip(loaded) {
                    match array.element() == was.element {
                        true => self.set(id, value),
                        false => self.set(id, value.reinterpret(was.element)),
                    }
                }
            }
            Statement::Store(place, ref ids) => {
                let (array, was) = (self.arrays[place.array], self.kernel.arrays[place.array]);
                let stored = |&id| match array.element() {
                    Type::U16 if was.element.is_float() => {
                        b.op(Type::U16, Op::ToBits(was.element, self.get(id).id()))
                    }
                    element => self.get(id).cast(element),
                };
                let values: Vec<_> = ids.iter().map(stored).collect();
                array.store_vector(self.get(place.index), &values);
            }
            Statement::Atomic {
                previous,
                op,
                place,
                value,
            } => {
                let (index, value) = (self.get(place.index), self.get(value));
                self.set(previous, self.arrays[place.array].atomic(op, index, value));
            }
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } => b.branch(
                self.get(condition),
                || self.block(then),
                || self.block(otherwise),
            ),
            Statement::Loop(ref body) => b.push(Statement::Loop(b.block(|| self.block(body)))),
            Statement::For {
                counter,
                start,
                end,
                step,
                is_cold,
                ref body,
            } => b.push_for([start, end, step].map(|id| self.get(id)), is_cold, |n| {
                self.set(counter, n);
                self.block(body);
            }),
            Statement::Break | Statement::Return | Statement::Barrier(_) => {
                b.push(statement.clone());
            }
        }
    }

    fn formula(&self, id: Id, formula: Formula) -> Value<'b> {
        let (b, ty) = (self.builder, self.kernel.type_of(id));
        match formula {
            Formula::Scalar(op) => self.operation(id, op),
            Formula::HighProduct(x, y) => high_product(self.get(x), self.get(y)),
            Formula::Argument(position) => b.argument(self.get(position)),
            Formula::Shuffle(value, lane) if b.group_size() < b.profile().subgroup_size => {
                let cells = b.group_array(ty, b.group_size());
                cells.store(b.thread(), self.get(value));
                b.barrier(Fence::Group);
                let received = cells.load(self.get(lane) & (b.group_size() - 1));
                b.barrier(Fence::Group);
                received
            }
            Formula::Shuffle(value, lane) => self.get(value).shuffle(self.get(lane)),
            Formula::Literal(_) | Formula::Thread | Formula::Group => Value::define(b, ty, formula),
        }
    }

    fn operation(&self, id: Id, op: Op) -> Value<'b> {
        let ty = self.kernel.type_of(id);
        let operands: Vec<_> = op.operands().map(|id| self.get(id)).collect();
        let factors = |id: Id| self.factors[id.index()].get();
        if self.pass == Pass::Functions && ty.is_float() {
            match op {
                Op::Binary(BinaryOp::Mul, ..) => {
                    self.factors[id.index()].set(Some([operands[0], operands[1]]));
                }
                Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), left, right) => {
                    let signed =
                        |value: Value<'b>| if op == BinaryOp::Sub { -value } else { value };
                    match (factors(left), factors(right)) {
                        (_, Some([x, y])) => return signed(x).mul_add(y, operands[0]),
                        (Some([x, y]), _) => return x.mul_add(y, signed(operands[1])),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        let kept = || self.builder.op(ty, op.map_operands(|id| self.get(id).id()));
        (self.rule)(op, &operands, ty).unwrap_or_else(kept)
    }
}

/// From products of 32 bits, since some drivers get a wider one wrong.
fn high_product<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let [(a, a_low), (b, b_low)] = [x, y].map(|side| (side >> 32, side & u32::MAX));
    let first = a * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b + (first & u32::MAX);
    a * b + (first >> 32) + (second >> 32)
}
