//! Writes values, variables and control flow as a body runs.
//!
//! The IR can leave only its innermost loop. So a block is a loop of one turn, and a longer jump sets
//! a flag, which each loop on its way tests.

use std::cell::{Cell, RefCell};

use super::survey::Bound;
use crate::compute::ir::{Id, Op, Type};
use crate::gpu::ir::Statement;
use crate::gpu::{Builder, Memory, Suspended, Value, Variable};
use crate::kernel::support::target::Scope;
use crate::kernel::support::value::Node;

pub(super) struct Code<'b> {
    pub(super) builder: &'b Builder,
    /// Whether the instance has failed, if it can and its thread must then go on.
    pub(super) has_failed: Option<Variable<'b>>,
    /// What is open, from the outermost.
    frames: RefCell<Vec<Frame<'b>>>,
    scopes: Cell<usize>,
    /// How many checks are written.
    pub(super) checks: Cell<usize>,
}

struct Frame<'b> {
    shape: Shape,
    scope: usize,
    outer: Suspended,
    checks_before: usize,
    /// Is set by a jump to here from within another loop.
    is_left: Option<Variable<'b>>,
    /// The frames further out that a jump from within this one leads to.
    passed_for: Vec<usize>,
}

enum Shape {
    Then(Id),
    Otherwise(Id, Vec<Statement>),
    Block,
    Forever,
    /// The counter, its start and its end.
    Count([Id; 3]),
    /// The closure of `across` or `fill`. Nothing in it may change what is outside it.
    Lanes,
}

/// A value or a variable of a body.
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Handle<'a> {
    code: &'a Code<'a>,
    ty: Type,
    source: Source,
    pub(super) known: Known,
}

#[derive(Clone, Copy)]
enum Source {
    Literal(u64),
    Value(Id),
    /// Its array, and the scope that declared it, if any.
    Variable(usize, Option<usize>),
}

/// What is known of an unsigned value before the launch.
#[derive(Clone, Copy)]
pub(super) enum Known {
    Nothing,
    Equals(Bound),
    Below(Bound),
}

impl<'a> Handle<'a> {
    pub(super) fn value(self) -> Value<'a> {
        let builder = self.code.builder;
        match self.source {
            Source::Literal(bits) => builder.bits(self.ty, bits),
            Source::Value(id) => builder.value(id),
            Source::Variable(array, scope) => {
                self.code.depth_of(scope);
                Memory::at(builder, array).load(0)
            }
        }
    }

    pub(super) fn knowing(self, known: Known) -> Self {
        Self { known, ..self }
    }

    /// What this is known to equal.
    pub(super) fn exactly(self) -> Option<Bound> {
        match self.known {
            Known::Equals(bound) => Some(bound),
            _ => None,
        }
    }

    /// What this is known to be less than.
    pub(super) fn limit(self) -> Option<Bound> {
        match self.known {
            Known::Below(bound) => Some(bound),
            Known::Equals(Bound::Fixed(number)) => number.checked_add(1).map(Bound::Fixed),
            _ => None,
        }
    }
}

impl Node for Handle<'_> {
    fn literal(self, ty: Type, bits: u64) -> Self {
        self.code.literal(ty, bits)
    }

    fn bits(self) -> Option<u64> {
        match self.source {
            Source::Literal(bits) => Some(bits),
            _ => None,
        }
    }

    fn apply(ty: Type, op: Op, operands: &[Self]) -> Self {
        let (code, ids) = (
            operands[0].code,
            Vec::from_iter(operands.iter().map(|it| it.value().id())),
        );
        let result = code.handle(code.builder.op(ty, op.map_operands(|at| ids[at.index()])));
        match (op, operands[0].ty, ty) {
            (Op::Cast(_), from @ (Type::Bool | Type::U8 | Type::U16), Type::U64) => {
                let count = if from == Type::Bool {
                    2
                } else {
                    1 << (8 * from.size())
                };
                result.knowing(Known::Below(Bound::Fixed(count)))
            }
            _ => result,
        }
    }

    fn variable(self) -> Self {
        let memory = self.code.builder.thread_array(self.ty, 1);
        memory.store(0, self.value());
        let scope = self.code.frames.borrow().last().map(|frame| frame.scope);
        Self {
            source: Source::Variable(memory.position(), scope),
            known: Known::Nothing,
            ..self
        }
    }

    fn read(self) -> Self {
        match self.source {
            Source::Variable(..) => self.code.handle(self.value()),
            _ => self,
        }
    }

    fn assign(self, value: Self) {
        let Source::Variable(array, scope) = self.source else {
            panic!("only a variable can be assigned");
        };
        self.code.refuse_lanes_from(self.code.depth_of(scope));
        Memory::at(self.code.builder, array).store(0, value.value());
    }
}

impl<'b> Code<'b> {
    pub(super) fn new(builder: &'b Builder, has_failed: Option<Variable<'b>>) -> Self {
        Self {
            builder,
            has_failed,
            frames: RefCell::default(),
            scopes: Cell::new(0),
            checks: Cell::new(0),
        }
    }

    pub(super) fn literal(&'b self, ty: Type, bits: u64) -> Handle<'b> {
        let known = if ty == Type::U64 {
            Known::Equals(Bound::Fixed(bits))
        } else {
            Known::Nothing
        };
        Handle {
            code: self,
            ty,
            source: Source::Literal(bits),
            known,
        }
    }

    pub(super) fn handle(&'b self, value: Value<'_>) -> Handle<'b> {
        Handle {
            code: self,
            ty: value.ty(),
            source: Source::Value(value.id()),
            known: Known::Nothing,
        }
    }

    /// How many frames are open, up to and including that of `scope`.
    fn depth_of(&self, scope: Option<usize>) -> usize {
        let position = |scope| {
            self.frames
                .borrow()
                .iter()
                .position(|frame| frame.scope == scope)
        };
        scope.map_or(0, |scope| {
            position(scope).expect("a scope is used after it is closed") + 1
        })
    }

    fn has_lanes_from(&self, depth: usize) -> bool {
        self.frames.borrow()[depth..]
            .iter()
            .any(|frame| matches!(frame.shape, Shape::Lanes))
    }

    fn refuse_lanes_from(&self, depth: usize) {
        assert!(
            !self.has_lanes_from(depth),
            "a closure cannot change or leave what is outside it"
        );
    }

    pub(super) fn is_in_lanes(&self) -> bool {
        self.has_lanes_from(0)
    }

    /// Whether every instance gets here.
    pub(super) fn is_at_top(&self) -> bool {
        self.frames.borrow().is_empty()
    }

    /// `shape` is called within the new block.
    fn open(&self, shape: impl FnOnce() -> Shape) -> Scope {
        let (outer, scope) = (
            self.builder.open_block(),
            self.scopes.replace(self.scopes.get() + 1),
        );
        let (shape, checks_before) = (shape(), self.checks.get());
        self.frames.borrow_mut().push(Frame {
            shape,
            scope,
            outer,
            checks_before,
            is_left: None,
            passed_for: Vec::new(),
        });
        Scope(scope)
    }

    pub(super) fn then(&self, condition: Handle<'_>) {
        let condition = condition.value().id();
        self.open(|| Shape::Then(condition));
    }

    pub(super) fn otherwise(&self) {
        let innermost = self
            .frames
            .borrow_mut()
            .pop_if(|frame| matches!(frame.shape, Shape::Then(_)));
        let Some(Frame {
            shape: Shape::Then(condition),
            outer,
            ..
        }) = innermost
        else {
            panic!("no branch is open");
        };
        let then = self.builder.close_block(outer);
        self.open(|| Shape::Otherwise(condition, then));
    }

    pub(super) fn open_block(&self) -> Scope {
        self.open(|| Shape::Block)
    }

    pub(super) fn open_forever(&self) -> Scope {
        self.open(|| Shape::Forever)
    }

    pub(super) fn open_count(&'b self, start: Handle<'b>, end: Handle<'b>) -> (Scope, Handle<'b>) {
        let mut ids = [start, start, end].map(|it| it.value().id());
        let scope = self.open(|| {
            ids[0] = self.builder.declare_value(end.ty);
            Shape::Count(ids)
        });
        let known = end.exactly().map_or(Known::Nothing, Known::Below);
        (
            scope,
            self.handle(self.builder.value(ids[0])).knowing(known),
        )
    }

    /// Writes the closure of `across` or `fill`.
    pub(super) fn lanes(&self, write: impl FnOnce()) {
        let Scope(scope) = self.open(|| Shape::Lanes);
        write();
        let frame = self
            .frames
            .borrow_mut()
            .pop_if(|frame| frame.scope == scope);
        let body = self
            .builder
            .close_block(frame.expect("a closure left a scope open").outer);
        body.into_iter()
            .for_each(|statement| self.builder.push(statement));
    }

    pub(super) fn leave(&self, Scope(scope): Scope) {
        let depth = self.depth_of(Some(scope));
        self.refuse_lanes_from(depth);
        let mut frames = self.frames.borrow_mut();
        let [goal, within @ ..] = &mut frames[depth - 1..] else {
            unreachable!("the scope is open");
        };
        assert!(
            matches!(goal.shape, Shape::Block | Shape::Forever | Shape::Count(_)),
            "only a block or a loop can be left"
        );
        for frame in within
            .iter_mut()
            .filter(|frame| !matches!(frame.shape, Shape::Then(_) | Shape::Otherwise(..)))
        {
            if !frame.passed_for.contains(&(depth - 1)) {
                frame.passed_for.push(depth - 1);
            }
        }
        if within
            .iter()
            .any(|frame| frame.passed_for.contains(&(depth - 1)))
        {
            goal.is_left
                .get_or_insert_with(|| self.builder.thread_array(Type::Bool, 1).first())
                .set(1);
        }
        self.builder.break_loop();
    }

    pub(super) fn close(&self) {
        let innermost = self
            .frames
            .borrow_mut()
            .pop_if(|frame| !matches!(frame.shape, Shape::Lanes));
        let (b, frame) = (self.builder, innermost.expect("nothing is open"));
        let mut body = b.close_block(frame.outer);
        let [counter, start, end] = match frame.shape {
            Shape::Then(condition) => {
                return b.push(Statement::If {
                    condition,
                    then: body,
                    otherwise: Vec::new(),
                });
            }
            Shape::Otherwise(condition, then) => {
                return b.push(Statement::If {
                    condition,
                    then,
                    otherwise: body,
                });
            }
            Shape::Count(ids) => ids,
            _ => [
                b.declare_value(Type::U32),
                b.literal(Type::U32, 0).id(),
                b.literal(Type::U32, 1).id(),
            ],
        };
        if let Some(is_left) = frame.is_left {
            is_left.set(0);
        }
        let has_failed = self
            .has_failed
            .filter(|_| self.checks.get() > 0 && !matches!(frame.shape, Shape::Block));
        let fails_within = self.checks.get() > frame.checks_before;
        if let Some(has_failed) = has_failed.filter(|_| fails_within) {
            body.splice(
                0..0,
                b.block(|| b.when(has_failed.get(), || b.break_loop())),
            );
        }
        let statement = match frame.shape {
            Shape::Forever => Statement::Loop(body),
            _ => Statement::For {
                counter,
                start,
                end,
                step: b.value(end).alike(1).id(),
                is_cold: false,
                body,
            },
        };
        match has_failed.filter(|_| !fails_within) {
            Some(has_failed) => b.when(!has_failed.get(), || b.push(statement)),
            None => b.push(statement),
        }
        for goal in frame.passed_for {
            let is_left = self.frames.borrow()[goal]
                .is_left
                .expect("the jump made the flag");
            b.when(is_left.get(), || b.break_loop());
        }
    }
}
