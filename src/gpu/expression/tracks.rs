//! The arguments that maps and reductions share, and how a kernel reads its operands through them.

use super::class::{Class, Form, INDEX, INPUTS, OUTPUT, Step, TRACKS};
use super::plan::Plan;
use crate::compute::ir::{Constant, Op, Program, Type};
use crate::device::Access;
use crate::gpu::arguments::Arguments;
use crate::gpu::axes::DeviceAxis;
use crate::gpu::builder::{Builder, IntoValue, Memory, Value};
use crate::gpu::fold::Fold;
use crate::gpu::profile::Profile;
use crate::gpu::run::{Gpu, Prepared};

/// A task, and the kernel that was made for its plan.
pub(super) struct Call<'a, S> {
    pub(super) gpu: &'a Gpu<'a, S>,
    pub(super) profile: Profile,
    pub(super) kernel: &'a Prepared,
    pub(super) plan: &'a Plan,
    /// By track.
    pub(super) storages: [Option<&'a S>; OUTPUT + 1],
    pub(super) constants: &'a [Constant],
}

impl<'a, S> Call<'a, S> {
    /// For [`Tracks::declare`]. The innermost axes of each nest are counted in slots or tiles, so
    /// they are given other lengths.
    pub(super) fn pass(&self, arguments: &mut Arguments<'a, S>, kept: &[u64], reduced: &[u64]) {
        let (plan, tracks) = (self.plan, self.plan.class.tracks());
        for track in tracks.clone() {
            let start = plan.starts[track];
            match self.storages.get(track).copied().flatten() {
                Some(storage) => arguments.buffer(storage, start as usize, access(track)),
                None => arguments.scalar(start as u64),
            }
        }
        for (nest, lens) in [(&plan.kept, kept), (&plan.reduced, reduced)] {
            for (depth, axis) in nest.axes.iter().enumerate() {
                let len = lens.get(depth).copied().unwrap_or(axis.len as u64);
                arguments.axis(len, tracks.clone().map(|track| axis.strides[track]));
            }
        }
        for constant in self.constants {
            arguments.scalar(constant.bits());
        }
    }
}

fn access(track: usize) -> Access {
    match track {
        OUTPUT => Access::Write,
        _ => Access::Read,
    }
}

/// By track, what the program sees at one position: an element of each operand that it reads, and
/// the value of each other track.
pub(super) type Element<'b> = [Option<Value<'b>>; TRACKS];

/// A kernel's view of a task. Lists of offsets have an `I64` for each track of the class, in order.
pub(super) struct Tracks<'b> {
    pub(super) builder: &'b Builder,
    pub(super) class: Class,
    program: &'b Program,
    arrays: [Option<Memory<'b>>; TRACKS],
    /// The offsets at the first position.
    pub(super) origin: Vec<Value<'b>>,
    pub(super) kept: Vec<DeviceAxis<'b>>,
    pub(super) reduced: Vec<DeviceAxis<'b>>,
    constants: Vec<Value<'b>>,
}

impl<'b> Tracks<'b> {
    pub(super) fn declare(b: &'b Builder, program: &'b Program, class: Class) -> Self {
        let output = match class.form {
            Form::Rows(op) | Form::Columns(op) => Fold::new(op, program.output()).stored(),
            _ => program.output(),
        };
        let (mut arrays, mut origin) = ([None; TRACKS], Vec::new());
        for track in class.tracks() {
            arrays[track] = match track {
                ..INPUTS => Some(b.buffer(program.inputs()[track], access(track))),
                OUTPUT => Some(b.buffer(output, access(track))),
                _ => None,
            };
            origin.push(match arrays[track] {
                Some(_) => b.literal(Type::I64, 0),
                None => b.scalar(Type::I64),
            });
        }
        let mut kept = b.axes(class.kept_rank, origin.len());
        let mut reduced = b.axes(class.reduced_rank, origin.len());
        let slot_axis = match class.form {
            Form::Rows(_) => &mut reduced[0],
            _ => &mut kept[0],
        };
        for (stride, track) in slot_axis.strides.iter_mut().zip(class.tracks()) {
            match class.steps[track] {
                Step::Vector | Step::Consecutive => *stride = stride.alike(1),
                Step::Repeated => *stride = stride.alike(0),
                Step::Strided | Step::Crossed | Step::Unused => {}
            }
        }
        Self {
            builder: b,
            class,
            program,
            arrays,
            origin,
            kept,
            reduced,
            constants: program.constants().iter().map(|&ty| b.scalar(ty)).collect(),
        }
    }

    pub(super) fn input_types(&self) -> &[Type] {
        self.program.inputs()
    }

    pub(super) fn array(&self, track: usize) -> Memory<'b> {
        self.arrays[track].expect("the track is an operand's")
    }

    /// Where a track is in lists of offsets.
    pub(super) fn field(&self, track: usize) -> usize {
        self.class.tracks().filter(|&other| other < track).count()
    }

    /// A track's offset at element `k` of the slot that starts `at`.
    pub(super) fn offset(
        &self,
        at: &[Value<'b>],
        track: usize,
        k: impl IntoValue<'b>,
    ) -> Value<'b> {
        let (field, step) = (self.field(track), self.class.steps[track]);
        let stride = match self.class.form {
            Form::Rows(_) => self.reduced[0].strides[field],
            _ => self.kept[0].strides[field],
        };
        match step {
            Step::Vector | Step::Consecutive => at[field] + k,
            Step::Repeated | Step::Unused => at[field],
            Step::Strided | Step::Crossed => at[field] + stride * k,
        }
    }

    /// Whether a track has a place in an [`Element`] that is filled from its offset.
    fn is_fetched(&self, track: usize) -> bool {
        let is_read = track != OUTPUT || self.class.in_place;
        is_read && !matches!(self.class.steps[track], Step::Unused | Step::Crossed)
    }

    fn fetch(&self, at: &[Value<'b>], track: usize, k: impl IntoValue<'b>) -> Value<'b> {
        let offset = self.offset(at, track, k);
        self.arrays[track].map_or(offset, |array| array.load(offset))
    }

    /// Element `k` of the slot that starts `at`, without its crossed tracks.
    pub(super) fn element(&self, at: &[Value<'b>], k: impl IntoValue<'b>) -> Element<'b> {
        std::array::from_fn(|track| self.is_fetched(track).then(|| self.fetch(at, track, k)))
    }

    /// Every [`element`](Self::element) of a whole slot, in as few loads as the class allows.
    pub(super) fn slot(&self, at: &[Value<'b>]) -> Vec<Element<'b>> {
        let width = self.class.width;
        let mut elements = vec![[None; TRACKS]; width];
        for track in (0..TRACKS).filter(|&track| self.is_fetched(track)) {
            let values = match self.class.steps[track] {
                Step::Vector => self.array(track).load_vector(at[self.field(track)], width),
                Step::Repeated => vec![self.fetch(at, track, 0); width],
                _ => (0..width).map(|k| self.fetch(at, track, k)).collect(),
            };
            for (element, value) in elements.iter_mut().zip(values) {
                element[track] = Some(value);
            }
        }
        elements
    }

    /// The program's result.
    pub(super) fn evaluate(&self, element: &Element<'b>) -> Value<'b> {
        self.builder.inline(self.program, |leaf| {
            let track = match leaf {
                Op::Constant(position) => return self.constants[position],
                Op::Input(0) if self.class.in_place => OUTPUT,
                Op::Input(slot) => slot,
                _ => INDEX,
            };
            element[track].expect("the class has a track for all that the program reads")
        })
    }
}
