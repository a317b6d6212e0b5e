//! The body of a kernel.

use devbuf::compute::ir::{BinaryOp, CompareOp, Id, Type};
use devbuf::gpu::ir::{Formula, Kernel, Place, Statement};
use rspirv::spirv::{LoopControl, Op, Scope, SelectionControl, Word};

use super::inputs::Inputs;
use super::memory::Element;
use super::writer::{Writer, ids};

pub(super) struct Printer<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) inputs: Inputs,
    /// The name of each value, by its index.
    pub(super) names: Vec<Word>,
}

impl Printer<'_> {
    fn name(&self, id: Id) -> Word {
        self.names[id.index()]
    }

    fn operand(&self, id: Id) -> (Word, Type) {
        (self.name(id), self.kernel.type_of(id))
    }

    fn element(&self, place: Place) -> Element {
        Element {
            array: self.kernel.arrays[place.array],
            base: self.inputs.bases[place.array],
            index: self.operand(place.index),
        }
    }

    /// Says whether control reaches the end. `exit` is the label after the innermost loop.
    pub(super) fn block(&mut self, w: &mut Writer, statements: &[Statement], exit: Word) -> bool {
        for statement in statements {
            match statement {
                Statement::Break => w.jump(exit),
                Statement::Return => w.effect(Op::Return, Vec::new()),
                _ => {
                    self.statement(w, statement, exit);
                    continue;
                }
            }
            return false;
        }
        true
    }

    fn statement(&mut self, w: &mut Writer, statement: &Statement, exit: Word) {
        match *statement {
            Statement::Let(id, formula) => {
                self.names[id.index()] = self.formula(w, self.kernel.type_of(id), formula);
            }
            Statement::Load(ref values, place) => {
                for (id, name) in values.iter().zip(w.load(self.element(place), values.len())) {
                    self.names[id.index()] = name;
                }
            }
            Statement::Store(place, ref values) => {
                w.store(
                    self.element(place),
                    &Vec::from_iter(values.iter().map(|&id| self.name(id))),
                );
            }
            Statement::Atomic {
                previous,
                op,
                place,
                value,
                ..
            } => {
                self.names[previous.index()] = w.atomic(op, self.element(place), self.name(value));
            }
            Statement::If {
                condition,
                ref then,
                ref otherwise,
                ..
            } => {
                let [first, second, after] = [(); 3].map(|()| w.module.id());
                w.effect(
                    Op::SelectionMerge,
                    [ids(&[after]), vec![SelectionControl::NONE.into()]].concat(),
                );
                w.effect(
                    Op::BranchConditional,
                    ids(&[self.name(condition), first, second]),
                );
                for (label, block) in [(first, then), (second, otherwise)] {
                    w.begin_block(label);
                    if self.block(w, block, exit) {
                        w.jump(after);
                    }
                }
                w.begin_block(after);
            }
            Statement::Loop(ref body) => {
                let unused = (w.word(0), Type::U32);
                w.repeat(unused, LoopControl::NONE, |w, same, exit| {
                    self.block(w, body, exit).then_some(same)
                });
            }
            Statement::For {
                counter,
                start,
                end,
                step,
                is_cold,
                ref body,
                ..
            } => {
                let ty = self.kernel.type_of(counter);
                let control = if is_cold {
                    LoopControl::DONT_UNROLL
                } else {
                    LoopControl::NONE
                };
                w.repeat(self.operand(start), control, |w, count, exit| {
                    self.names[counter.index()] = count;
                    let is_within = w.compare(CompareOp::Lt, ty, [count, self.name(end)]);
                    w.go_on_if(is_within, exit);
                    (self.block(w, body, exit))
                        .then(|| w.binary(BinaryOp::Add, ty, [count, self.name(step)]))
                });
            }
            Statement::Barrier(fence) => w.barrier(fence),
            _ => unreachable!("`simplify` leaves no {statement:?}"),
        }
    }

    fn formula(&self, w: &mut Writer, ty: Type, formula: Formula) -> Word {
        match formula {
            Formula::Literal(bits) => w.literal(ty, bits),
            Formula::Scalar(op) => w.scalar(ty, op, |id| self.operand(id)),
            Formula::Argument(position) => self.inputs.words.load(w, self.operand(position)),
            Formula::Thread => self.inputs.thread,
            Formula::Group => self.inputs.group,
            Formula::Shuffle(value, lane) => {
                let (scope, lane) = (w.word(Scope::Subgroup as u32), self.name(lane));
                if ty.size() == 4 {
                    return w.op(
                        Op::GroupNonUniformShuffle,
                        ty,
                        &[scope, self.name(value), lane],
                    );
                }
                // As two words, since anything wider takes another feature.
                let words = w.vector(Type::U32, 2);
                let own = w.typed(Op::Bitcast, words, ids(&[self.name(value)]));
                let received = w.typed(Op::GroupNonUniformShuffle, words, ids(&[scope, own, lane]));
                w.op(Op::Bitcast, ty, &[received])
            }
            _ => unreachable!("`simplify` leaves no {formula:?}"),
        }
    }
}
