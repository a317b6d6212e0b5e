//! Turns a program into steps, and gives each value that must be stored a place.

use smallvec::SmallVec;

use super::chain::Link;
use super::loops;
use super::place::{OUTPUT, Place, SCRATCH};
use crate::compute::expr::INDEX_SLOT;
use crate::compute::expr::node::Literal;
use crate::compute::host::values::Loop;
use crate::compute::ir::{BinaryOp, Constant, Id, Instruction, Op, Program, Type};

/// A pass over a block of elements.
pub(super) enum Step {
    /// One instruction. `literal` is its node if it is a constant.
    Single {
        run: Loop,
        literal: Literal<u64>,
        operands: SmallVec<[Place; 3]>,
        out: Place,
    },
    /// Consecutive arithmetic in `F32` or `F64`.
    Chain(Type, Vec<Link>),
}

impl Step {
    pub(super) fn for_each_place(&mut self, visit: impl FnMut(&mut Place)) {
        match self {
            Self::Single { operands, out, .. } => operands.iter_mut().chain([out]).for_each(visit),
            Self::Chain(_, links) => links.iter_mut().filter_map(Link::place).for_each(visit),
        }
    }
}

/// The steps of a program, and how many scratch arrays they use. The offset of a place in scratch
/// memory is the number of its array.
pub(super) fn schedule(program: &Program, constants: &[Constant]) -> (Vec<Step>, usize) {
    let result = program.result();
    let instructions = &program.instructions()[..=result.index()];
    let mut scheduler = Scheduler {
        program,
        constants,
        steps: Vec::new(),
        uses_left: vec![0; instructions.len()],
        places: vec![None; instructions.len()],
        held: None,
        free: Vec::new(),
        scratch_arrays: 0,
    };
    let instructions = Vec::from_iter(instructions.iter().map(|&step| scheduler.simplified(step)));
    for id in instructions.iter().flat_map(|step| step.op.operands()) {
        scheduler.uses_left[id.index()] += 1;
    }
    scheduler.uses_left[result.index()] += 1;

    for (id, instruction) in (0..).map(Id).zip(instructions) {
        match instruction.op {
            Op::Input(slot) => scheduler.places[id.index()] = Some(Place::start_of(slot)),
            Op::Index => scheduler.places[id.index()] = Some(Place::start_of(INDEX_SLOT)),
            // Filled in if a step needs it as an array.
            Op::Constant(_) => {}
            _ => scheduler.compute(id, instruction),
        }
    }
    scheduler.finish();
    (scheduler.steps, scheduler.scratch_arrays)
}

struct Scheduler<'a> {
    program: &'a Program,
    constants: &'a [Constant],
    steps: Vec<Step>,
    uses_left: Vec<usize>,
    /// Where each value is stored, if it is.
    places: Vec<Option<Place>>,
    /// The value in the registers, if the last step is a chain.
    held: Option<Id>,
    free: Vec<Place>,
    scratch_arrays: usize,
}

impl Scheduler<'_> {
    /// A square becomes a product, which a chain can take.
    fn simplified(&self, Instruction { ty, op }: Instruction) -> Instruction {
        let op = match op {
            Op::Powi(a, n) if self.scalar(n) == Some(2) => Op::Binary(BinaryOp::Mul, a, a),
            op => op,
        };
        Instruction { ty, op }
    }

    fn compute(&mut self, id: Id, Instruction { ty, op }: Instruction) {
        match op {
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b)
                if ty.is_float() =>
            {
                self.extend_chain(ty, op, a, b);
                self.held = Some(id);
            }
            _ => {
                self.release_registers();
                let operands = op.operands().map(|id| self.stored(id)).collect();
                self.single(id, operands);
            }
        }
        // Only now, so that no step writes where it reads.
        for used in op.operands().map(Id::index) {
            self.uses_left[used] -= 1;
            if self.uses_left[used] == 0 {
                let place = self.places[used].filter(|place| place.array == SCRATCH);
                self.free.extend(place);
            }
        }
    }

    /// Leaves `a op b` in the registers.
    fn extend_chain(&mut self, ty: Type, op: BinaryOp, a: Id, b: Id) {
        let swapped = self.held != Some(a) && (self.held == Some(b) || self.scalar(a).is_some());
        let (first, second) = if swapped { (b, a) } else { (a, b) };
        let is_square = op == BinaryOp::Mul && a == b;
        if self.held == Some(first) {
            if self.uses_left[first.index()] > 1 + usize::from(is_square) {
                self.stored(first);
            }
        } else {
            self.release_registers();
            let place = self.stored(first);
            self.link(ty, Link::Load(place));
        }
        let link = match (op, self.scalar(second)) {
            _ if is_square => Link::Square,
            (BinaryOp::Add, Some(bits)) => Link::AddScalar(bits),
            (BinaryOp::Add, None) => Link::Add(self.stored(second)),
            (BinaryOp::Mul, Some(bits)) => Link::MultiplyScalar(bits),
            (BinaryOp::Mul, None) => Link::Multiply(self.stored(second)),
            (_, Some(bits)) if swapped => Link::SubtractFromScalar(bits),
            (_, None) if swapped => Link::SubtractFrom(self.stored(second)),
            (_, Some(bits)) => Link::SubtractScalar(bits),
            (_, None) => Link::Subtract(self.stored(second)),
        };
        self.link(ty, link);
    }

    fn link(&mut self, ty: Type, link: Link) {
        match self.steps.last_mut() {
            Some(Step::Chain(last, links)) if *last == ty => links.push(link),
            _ => self.steps.push(Step::Chain(ty, vec![link])),
        }
    }

    fn single(&mut self, id: Id, operands: SmallVec<[Place; 3]>) -> Place {
        let out = self.allocate(id);
        self.steps.push(Step::Single {
            run: loops::for_instruction(self.program, self.program.instructions()[id.index()]),
            literal: Literal::from_raw(self.scalar(id).unwrap_or(0)),
            operands,
            out,
        });
        out
    }

    fn scalar(&self, id: Id) -> Option<u64> {
        match self.program.instructions()[id.index()].op {
            Op::Constant(position) => Some(self.constants[position].bits()),
            _ => None,
        }
    }

    /// The place of a value. One that has none yet is in the registers, or else a constant.
    fn stored(&mut self, id: Id) -> Place {
        if let Some(place) = self.places[id.index()] {
            return place;
        }
        if self.held != Some(id) {
            return self.single(id, SmallVec::new());
        }
        let place = self.allocate(id);
        self.link(self.program.type_of(id), Link::Store(place));
        place
    }

    /// Stores the held value if it is still wanted, so that the registers can take another.
    fn release_registers(&mut self) {
        if let Some(id) = self.held.filter(|id| self.uses_left[id.index()] > 0) {
            self.stored(id);
        }
        self.held = None;
    }

    fn allocate(&mut self, id: Id) -> Place {
        let place = if id == self.program.result() {
            Place::start_of(OUTPUT)
        } else {
            self.free.pop().unwrap_or_else(|| {
                self.scratch_arrays += 1;
                Place {
                    array: SCRATCH,
                    offset: self.scratch_arrays - 1,
                }
            })
        };
        self.places[id.index()] = Some(place);
        place
    }

    fn finish(&mut self) {
        self.release_registers();
        let result = self.program.result();
        let place = self.stored(result);
        if place.array != OUTPUT {
            self.single(result, SmallVec::from_slice(&[place]));
        }
    }
}
