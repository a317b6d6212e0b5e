//! The code around a body: it reads the arguments, and finds each instance of a thread.
//!
//! `run.rs` passes what this declares, in the same order.

use super::report::Report;
use super::survey::{Plan, Sharing};
use crate::compute::ir::Type;

use crate::gpu::axes::{coordinates, offset};
use crate::gpu::ir::Fence;
use crate::gpu::{Builder, Memory, Processor, Team, Value};
use crate::kernel::signature::{Kind, Parameter, Signature, identity};

/// An argument, for one instance.
#[derive(Clone, Default)]
pub(super) struct Slot<'b> {
    /// The buffer, and the `I64` element where the instance's part starts.
    pub(super) start: Option<(Memory<'b>, Value<'b>)>,
    /// The `U64` length and the `I64` stride of each axis that an instance indexes.
    pub(super) axes: Vec<[Value<'b>; 2]>,
    /// A scalar's parts.
    pub(super) parts: Vec<Value<'b>>,
}

pub(super) struct Instance<'b> {
    pub(super) slots: Vec<Slot<'b>>,
    /// Along the axes of the nest, as `I64`.
    pub(super) coordinates: Vec<Value<'b>>,
    /// With it comes whether the team is real. The last group's spare teams must reach its barriers,
    /// so they repeat the last instance, with no effects.
    pub(super) team: Option<(Team<'b>, Value<'b>)>,
    pub(super) report: Option<Report<'b>>,
}

/// Writes a whole kernel, of which `body` writes what one instance does.
pub(super) fn write<'b>(
    b: &'b Builder,
    signature: &Signature,
    plan: &Plan,
    body: impl FnOnce(Instance<'b>),
) {
    let parameters = signature.parameters.iter().enumerate();
    let slots = parameters
        .clone()
        .map(|(slot, parameter)| declare(b, parameter, plan.is_dense(slot)));
    let slots = Vec::from_iter(slots);
    let divided = Vec::from_iter(parameters.filter(|(_, parameter)| parameter.kind.is_divided()));
    let mut axes = b.axes(plan.axes, divided.len());
    for (track, &(slot, parameter)) in divided.iter().enumerate() {
        if parameter.kind.is_element() && plan.is_dense(slot) {
            axes[0].strides[track] = b.literal(Type::I64, 1);
        }
    }
    let [count, share, row_len] = [(); 3].map(|()| b.scalar(Type::I64));
    let has_barriers = b.profile().processor == Processor::Gpu && plan.sharing != Sharing::Thread;
    let report = plan.can_fail().then(|| Report::declare(b, has_barriers));

    let instance = |mut slots: Vec<Slot<'b>>, coordinates: Vec<_>, team| {
        for (track, &(slot, _)) in divided.iter().enumerate() {
            if let Some((_, start)) = &mut slots[slot].start {
                *start = offset(*start, &axes, &coordinates, track);
            }
        }
        body(Instance {
            slots,
            coordinates,
            team,
            report,
        });
    };
    let thread = b.global_thread();
    match plan.sharing {
        Sharing::Thread => b.when(thread.lt(count), || {
            instance(slots, coordinates(&axes, thread), None)
        }),
        Sharing::Run => b.when(thread.lt(count), || {
            let mut at = coordinates(&axes, thread);
            let first = at[0] * share;
            b.count(first, (first + share).min(row_len), 1, |inner| {
                at[0] = inner;
                instance(slots, at, None);
            });
        }),
        Sharing::Team => {
            let (team, number) = (Team::of_neighbours(share.cast(Type::U32)), thread >> share);
            instance(
                slots,
                coordinates(&axes, number.min(count - 1)),
                Some((team, number.lt(count))),
            );
        }
        Sharing::Batch(capacity) => {
            let batch = Batch::new(b, capacity);
            batch.with_copies(signature, slots, |slots| {
                let first = batch.number * share;
                b.count(
                    first + batch.lane,
                    (first + share).min(count),
                    batch.lanes,
                    |number| {
                        instance(slots, coordinates(&axes, number), None);
                    },
                );
            });
        }
    }
}

fn declare<'b>(
    b: &'b Builder,
    &Parameter { kind, format, .. }: &Parameter,
    is_dense: bool,
) -> Slot<'b> {
    if kind == Kind::Scalar {
        let parts = (0..format.parts)
            .map(|_| b.scalar(format.ty.computed()))
            .collect();
        return Slot {
            parts,
            ..Slot::default()
        };
    }
    let memory = b.buffer(format.ty, kind.access());
    let mut axes =
        Vec::from_iter((0..kind.own_rank()).map(|_| [b.scalar(Type::U64), b.scalar(Type::I64)]));
    if let Some([_, stride]) = axes.last_mut().filter(|_| is_dense) {
        *stride = b.literal(Type::I64, 1);
    }
    Slot {
        start: Some((memory, b.literal(Type::I64, 0))),
        axes,
        parts: Vec::new(),
    }
}

/// Those who share a copy of the atomic arrays: a group on a GPU, and on a CPU one thread.
struct Batch<'b> {
    number: Value<'b>,
    lane: Value<'b>,
    lanes: usize,
    /// The elements that each copy has room for.
    capacity: usize,
}

impl<'b> Batch<'b> {
    fn new(b: &'b Builder, capacity: usize) -> Self {
        let (number, lane, lanes) = match b.profile().processor {
            Processor::Gpu => (b.group(), b.thread().cast(Type::I64), b.group_size()),
            Processor::Cpu => (b.global_thread(), b.literal(Type::I64, 0), 1),
        };
        Self {
            number,
            lane,
            lanes,
            capacity,
        }
    }

    /// Gives `work` the copies in place of the arrays, which are contiguous, and then joins them.
    fn with_copies(
        &self,
        signature: &Signature,
        mut slots: Vec<Slot<'b>>,
        work: impl FnOnce(Vec<Slot<'b>>),
    ) {
        let (b, mut copies) = (self.number.builder(), Vec::new());
        for (parameter, slot) in signature.parameters.iter().zip(&mut slots) {
            let (Kind::Atomics(_, op), Some((memory, _))) = (parameter.kind, &mut slot.start)
            else {
                continue;
            };
            let ty = parameter.format.ty;
            let copy = match self.lanes {
                1 => b.thread_array(ty, self.capacity),
                _ => b.group_array(ty, self.capacity),
            };
            let len = slot.axes.iter().fold(self.lane.alike(1), |len, axis| {
                len * axis[0].cast(Type::I64)
            });
            let identity = b.bits(ty, identity(op, ty));
            b.count(self.lane, len, self.lanes, |at| copy.store(at, identity));
            copies.push((std::mem::replace(memory, copy), copy, len, op, identity));
        }
        self.gather();
        work(slots);
        self.gather();
        for (array, copy, len, op, identity) in copies {
            b.count(self.lane, len, self.lanes, |at| {
                let part = copy.load(at);
                b.when(part.to_bits().ne(identity.to_bits()), || {
                    _ = array.atomic(op, at, part)
                });
            });
        }
    }

    fn gather(&self) {
        if self.lanes > 1 {
            self.number.builder().barrier(Fence::Group);
        }
    }
}
