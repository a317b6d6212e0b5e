//! Sorts a task into a layout class.

use super::class::{Class, Form, INDEX, INPUTS, OUTPUT, POSITION, Step, TRACKS};
use crate::compute::ir::{ReduceOp, Type};
use crate::device::Layout;
use crate::gpu::fold::Fold;
use crate::gpu::ir::VECTOR_BYTES;
use crate::gpu::profile::{Processor, Profile};
use crate::layout::nest::{Axis, Nest};

/// In elements, and 0 for an unused track.
pub(super) type Strides = [isize; TRACKS];

/// What a reducing thread may hold, which also bounds a group's local memory to 16 KiB.
const PARTIAL_BYTES: usize = 64;
/// The most results that a reducing thread holds.
const MAX_PARTIALS: usize = 16;

/// A region, without its device.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub(super) layout: &'a Layout,
    /// A power of two that divides the address of its storage.
    pub(super) alignment: usize,
}

/// A task, without its device or its expression.
pub(super) struct Job<'a> {
    pub(super) shape: &'a [usize],
    /// By track: the inputs that the kernel takes, and then the output.
    pub(super) operands: [Option<Operand<'a>>; OUTPUT + 1],
    pub(super) uses_index: bool,
    pub(super) in_place: bool,
    /// The type of the expression.
    pub(super) ty: Type,
    pub(super) reduction: Option<ReduceOp>,
    pub(super) axis: Option<usize>,
}

/// A class, and the numbers that its kernel needs for one task.
pub(super) struct Plan {
    pub(super) class: Class,
    /// Where each track starts: in bytes from the start of the storage, if it is an operand's.
    pub(super) starts: [i64; TRACKS],
    pub(super) kept: Nest<Strides>,
    pub(super) reduced: Nest<Strides>,
}

impl Job<'_> {
    pub(super) fn plan(&self, profile: &Profile) -> Plan {
        let (mut kept, mut reduced) = self.nests();
        // A nest of one element gets an axis, so that it shares the kernel of longer ones.
        let strides = std::array::from_fn(|track| isize::from(self.has(track)));
        let ensure_axis = |nest: &mut Nest<Strides>| {
            if nest.axes.is_empty() {
                nest.axes.push(Axis { len: 1, strides });
            }
        };
        let (form, width) = match self.reduction {
            None => {
                kept.run_forwards(OUTPUT);
                kept.follow(OUTPUT);
                ensure_axis(&mut kept);
                self.map_form(profile, &mut kept)
            }
            Some(op) => {
                let leader = self.largest_input();
                reduced.run_forwards(leader);
                reduced.follow(leader);
                kept.follow(leader);
                let form = self.reduce_form(op, profile, leader, &kept, &reduced);
                ensure_axis(&mut kept);
                ensure_axis(&mut reduced);
                form
            }
        };
        let starts = std::array::from_fn(|track| {
            let origin = (kept.origin[track] + reduced.origin[track]) as i64;
            self.operand(track)
                .map_or(origin, |Operand { layout, .. }| {
                    layout.offset() as i64 + origin * layout.element_size() as i64
                })
        });
        let class = Class {
            form,
            width,
            steps: [Step::Unused; TRACKS],
            kept_rank: kept.axes.len(),
            reduced_rank: reduced.axes.len(),
            in_place: self.in_place,
        };
        let mut plan = Plan {
            class,
            starts,
            kept,
            reduced,
        };
        if self.reduction.is_none() && self.step(OUTPUT, &plan, profile) != Step::Vector {
            match (form, profile.processor) {
                (_, Processor::Cpu) => {}
                (Form::TiledMap, _) => plan.class.width = 1,
                _ => (plan.class.form, plan.class.width) = (Form::ScatteredMap, 1),
            }
        }
        plan.class.steps = std::array::from_fn(|track| self.step(track, &plan, profile));
        plan
    }

    fn operand(&self, track: usize) -> Option<Operand<'_>> {
        self.operands.get(track).copied().flatten()
    }

    pub(super) fn fold(&self) -> Option<Fold> {
        self.reduction.map(|op| Fold::new(op, self.ty))
    }

    fn has(&self, track: usize) -> bool {
        match track {
            INDEX => self.uses_index,
            POSITION => self.fold().is_some_and(Fold::reports_position),
            _ => self.operands[track].is_some(),
        }
    }

    /// The kept axes and the reduced ones, each in row-major order.
    fn nests(&self) -> (Nest<Strides>, Nest<Strides>) {
        let (mut kept, mut reduced) = (Nest::new([0; _], []), Nest::new([0; _], []));
        let (mut kept_len, mut reduced_len) = (1, 1);
        for (axis, &len) in self.shape.iter().enumerate().rev() {
            let is_reduced = self.reduction.is_some() && self.axis.is_none_or(|only| only == axis);
            let strides = std::array::from_fn(|track| match (track, self.operand(track)) {
                _ if !self.has(track) => 0,
                (INDEX, _) => kept_len * reduced_len,
                (POSITION, _) if is_reduced => reduced_len,
                (OUTPUT, _) if is_reduced => 0,
                (OUTPUT, _) if self.reduction.is_some() => kept_len,
                (_, Some(operand)) => operand.layout.strides()[axis],
                (_, None) => 0,
            });
            let (nest, nest_len) = match is_reduced {
                true => (&mut reduced, &mut reduced_len),
                false => (&mut kept, &mut kept_len),
            };
            nest.wrap(Axis { len, strides });
            *nest_len *= len as isize;
        }
        (kept, reduced)
    }

    /// The track of the input with the most bytes to read, whose order matters most.
    fn largest_input(&self) -> usize {
        let distinct_bytes = |Operand { layout, .. }| {
            let axes = layout.shape().iter().zip(layout.strides());
            let lens = axes.filter(|&(_, &stride)| stride != 0).map(|(len, _)| len);
            lens.product::<usize>() * layout.element_size()
        };
        let size = |&track: &usize| self.operand(track).map(distinct_bytes);
        (0..INPUTS).rev().max_by_key(size).unwrap_or(0)
    }

    /// The size of the widest element on the first `tracks` tracks.
    fn widest(&self, tracks: usize) -> usize {
        let operands = self.operands[..tracks].iter().flatten();
        let sizes = operands.map(|operand| operand.layout.element_size());
        sizes.max().unwrap_or(self.ty.size())
    }

    /// For a tiled map, this makes the tiles' other axis the second of `kept`.
    fn map_form(&self, profile: &Profile, kept: &mut Nest<Strides>) -> (Form, usize) {
        let (form, width) = match profile.processor {
            Processor::Gpu => (Form::VectorMap, VECTOR_BYTES / self.widest(OUTPUT + 1)),
            Processor::Cpu => (Form::LoopMap, 1),
        };
        let crossing = (0..INPUTS).find_map(|track| kept.closer_than(&kept.axes[0], track));
        let Some(axis) = crossing else {
            return (form, width);
        };
        kept.axes[1..=axis].rotate_right(1);
        (Form::TiledMap, width)
    }

    /// Alignment plays no part here, so it cannot change the order of a sum.
    fn reduce_form(
        &self,
        op: ReduceOp,
        profile: &Profile,
        leader: usize,
        kept: &Nest<Strides>,
        reduced: &Nest<Strides>,
    ) -> (Form, usize) {
        let loaded = match profile.processor {
            Processor::Gpu => VECTOR_BYTES / self.widest(INPUTS),
            Processor::Cpu => MAX_PARTIALS,
        };
        let width = loaded.min(PARTIAL_BYTES / Fold::new(op, self.ty).size());
        let is_closer = |kept: &Axis<Strides>| {
            let inner = reduced.axes.first();
            inner.is_none_or(|reduced| kept.spacing(leader) < reduced.spacing(leader))
        };
        match kept.axes.first().filter(|kept| is_closer(kept)) {
            Some(kept) if kept.len < width => (Form::Columns(op), 1),
            Some(_) => (Form::Columns(op), width),
            None => (Form::Rows(op), width),
        }
    }

    fn step(&self, track: usize, plan: &Plan, profile: &Profile) -> Step {
        let (is_reduction, is_gpu) = (
            self.reduction.is_some(),
            profile.processor == Processor::Gpu,
        );
        let is_single = plan.class.width == 1 && (is_gpu || is_reduction);
        match plan.slot_axis().strides[track] {
            _ if !self.has(track) => Step::Unused,
            _ if is_gpu && track < INPUTS && plan.is_crossed(track) => Step::Crossed,
            // These gain nothing from a kernel of their own.
            _ if is_single || track > OUTPUT => Step::Strided,
            _ if track == OUTPUT && is_reduction => Step::Strided,
            0 => Step::Repeated,
            1 if is_gpu && self.is_aligned(track, plan) => Step::Vector,
            1 => Step::Consecutive,
            _ => Step::Strided,
        }
    }

    /// Whether every whole slot of an operand starts at a multiple of its own size.
    fn is_aligned(&self, track: usize, plan: &Plan) -> bool {
        let Some(operand) = self.operand(track) else {
            return false;
        };
        let (width, slot_axis) = (plan.class.width, plan.slot_axis());
        let bytes = width * operand.layout.element_size();
        let axes = plan.kept.axes.iter().chain(&plan.reduced.axes);
        let others = axes.filter(|&axis| axis.len > 1 && !std::ptr::eq(axis, slot_axis));
        let mut steps = others.fold(0, |bits, axis| bits | axis.strides[track]);
        if let Form::Columns(_) = plan.class.form {
            // The last slot of a row is moved back to end with it.
            steps |= slot_axis.len as isize;
        }
        operand.alignment >= bytes
            && plan.starts[track] & (bytes as i64 - 1) == 0
            && steps & (width as isize - 1) == 0
    }
}

impl Plan {
    /// The axis that slots lie along.
    pub(super) fn slot_axis(&self) -> &Axis<Strides> {
        match self.class.form {
            Form::Rows(_) => &self.reduced.axes[0],
            _ => &self.kept.axes[0],
        }
    }

    /// Whether a track's memory runs down the tiles, if there are any.
    fn is_crossed(&self, track: usize) -> bool {
        match (self.class.form, &self.kept.axes[..]) {
            (Form::TiledMap, [x, y, ..]) => {
                x.stride(track) != 0 && y.spacing(track) < x.spacing(track)
            }
            _ => false,
        }
    }
}

/// The length of the innermost axis. There must be one.
pub(super) fn row_len(nest: &Nest<Strides>) -> u64 {
    nest.axes[0].len as u64
}

/// How many passes are made along the innermost axis.
pub(super) fn rows(nest: &Nest<Strides>) -> u64 {
    nest.axes[1..].iter().map(|axis| axis.len as u64).product()
}
