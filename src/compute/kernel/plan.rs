//! Sorts a task into a layout class, and divides its work among threads.

use super::class::{
    Access, Class, Form, INDEX, INPUTS, OUTPUT, POSITION, SCATTERED_SLOTS, TRACKS, VECTOR_BYTES,
    partial_size, reports_position,
};
use super::profile::{Processor, Profile};
use crate::compute::ir::{ReduceOp, Type};
use crate::device::Layout;
use crate::layout::nest::{Axis, Nest};

/// In elements, and 0 for an unused track.
pub(super) type Strides = [isize; TRACKS];

/// The longest slot of a [`Form::LoopMap`], for which finding its start costs nothing.
const LOOP_WIDTH: usize = 1024;
/// The simple operations that a shorter one must hold to repay waking another core.
const LOOP_WORK: usize = 2048;
/// What a reducing thread may hold, which also bounds a group's local memory to 16 KiB.
const PARTIAL_BYTES: usize = 64;
/// The most results that a reducing thread holds.
const MAX_PARTIALS: usize = 16;
/// The threads that a GPU serves with one access to memory.
const WARP: u64 = 32;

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
    /// Roughly how many simple operations it takes.
    pub(super) cost: usize,
    pub(super) reduction: Option<ReduceOp>,
    pub(super) axis: Option<usize>,
}

/// A class, and the numbers that its kernel needs for one task.
pub(super) struct Plan {
    pub(super) class: Class,
    /// The elements in a slot. Only a [`Form::LoopMap`] may have fewer than its class says.
    pub(super) width: u64,
    /// Where each track starts: in bytes from the start of the storage, if it is an operand's.
    pub(super) starts: [i64; TRACKS],
    pub(super) kept: Nest<Strides>,
    pub(super) reduced: Nest<Strides>,
}

/// How one pass of a kernel is spread over the device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    pub(super) groups: u64,
    /// The threads of a group that share each output: a power of two.
    pub(super) lanes: u64,
    /// The groups that share each output: a power of two. Above 1, they store partial results.
    pub(super) splits: u64,
    /// How many partial results to combine for each output, or 0 to read the inputs.
    pub(super) partials: u64,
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
                self.map_form(profile)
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
            access: [Access::Unused; TRACKS],
            kept_rank: kept.axes.len(),
            reduced_rank: reduced.axes.len(),
            in_place: self.in_place,
        };
        let mut plan = Plan {
            class,
            width: width as u64,
            starts,
            kept,
            reduced,
        };
        if form == Form::VectorMap && self.access(OUTPUT, &plan, profile) != Access::Vector {
            (plan.class.form, plan.class.width, plan.width) = (Form::ScatteredMap, 1, 1);
        } else if form == Form::LoopMap {
            plan.width = self.loop_width(plan.outputs(), profile);
        }
        plan.class.access = std::array::from_fn(|track| self.access(track, &plan, profile));
        plan
    }

    fn operand(&self, track: usize) -> Option<Operand<'_>> {
        self.operands.get(track).copied().flatten()
    }

    fn has(&self, track: usize) -> bool {
        match track {
            INDEX => self.uses_index,
            POSITION => self.reduction.is_some_and(reports_position),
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

    fn map_form(&self, profile: &Profile) -> (Form, usize) {
        match profile.processor {
            Processor::Gpu => (Form::VectorMap, VECTOR_BYTES / self.widest(OUTPUT + 1)),
            Processor::Cpu => (Form::LoopMap, LOOP_WIDTH),
        }
    }

    /// Shortens the slots of a small, costly map, which would otherwise leave cores idle.
    fn loop_width(&self, outputs: u64, profile: &Profile) -> u64 {
        let shared_out = outputs / (profile.busy_groups() * profile.group_size());
        let worthwhile = (LOOP_WORK / self.cost.max(1)) as u64;
        1 << shared_out
            .max(worthwhile)
            .clamp(16, LOOP_WIDTH as u64)
            .ilog2()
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
        let width = loaded.min(PARTIAL_BYTES / partial_size(op, self.ty));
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

    fn access(&self, track: usize, plan: &Plan, profile: &Profile) -> Access {
        let is_reduction = self.reduction.is_some();
        match plan.slot_axis().strides[track] {
            _ if !self.has(track) => Access::Unused,
            // These gain nothing from a kernel of their own.
            _ if plan.class.width == 1 || track > OUTPUT => Access::Strided,
            _ if track == OUTPUT && is_reduction => Access::Strided,
            0 => Access::Repeated,
            1 if profile.processor == Processor::Gpu && self.is_aligned(track, plan) => {
                Access::Vector
            }
            1 => Access::Consecutive,
            _ => Access::Strided,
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

    /// The slots along the innermost kept axis, counting a partial one.
    pub(super) fn kept_row_slots(&self) -> u64 {
        match self.class.form {
            Form::Rows(_) => row_len(&self.kept),
            _ => row_len(&self.kept).div_ceil(self.width),
        }
    }

    /// The whole slots along the innermost reduced axis.
    pub(super) fn reduced_row_slots(&self) -> u64 {
        match self.class.form {
            Form::Rows(_) => row_len(&self.reduced) / self.width,
            Form::Columns(_) => row_len(&self.reduced),
            _ => 0,
        }
    }

    pub(super) fn kept_slots(&self) -> u64 {
        rows(&self.kept) * self.kept_row_slots()
    }

    pub(super) fn reduced_slots(&self) -> u64 {
        rows(&self.reduced) * self.reduced_row_slots()
    }

    pub(super) fn outputs(&self) -> u64 {
        self.kept.len() as u64
    }

    /// The pass that reads the inputs.
    pub(super) fn first_stage(&self, profile: &Profile) -> Stage {
        let slots_per_thread = match self.class.form {
            Form::VectorMap | Form::LoopMap => 1,
            Form::ScatteredMap => SCATTERED_SLOTS,
            Form::Rows(_) | Form::Columns(_) => return self.split_stage(profile),
        };
        let groups = self
            .kept_slots()
            .div_ceil(profile.group_size() * slots_per_thread);
        Stage {
            groups,
            lanes: 1,
            splits: 1,
            partials: 0,
        }
    }

    /// The pass that combines `partials` results for each output.
    pub(super) fn final_stage(&self, profile: &Profile, partials: u64) -> Stage {
        Stage {
            partials,
            ..self.unsplit_stage(profile, partials)
        }
    }

    /// Shares each output among groups if there are too few outputs to fill the device.
    fn split_stage(&self, profile: &Profile) -> Stage {
        let steps = self.reduced_slots().max(rows(&self.reduced));
        let stage = self.unsplit_stage(profile, steps);
        let worthwhile_steps = match profile.processor {
            Processor::Gpu => 8,
            Processor::Cpu => 2048,
        };
        let wanted = profile.busy_groups() / stage.groups;
        let splits = 1
            << wanted
                .min(steps / (stage.lanes * worthwhile_steps))
                .max(1)
                .ilog2();
        Stage {
            groups: stage.groups * splits,
            splits,
            ..stage
        }
    }

    fn unsplit_stage(&self, profile: &Profile, steps: u64) -> Stage {
        let group = profile.group_size();
        let enough_for = |work: u64| work.min(group).next_power_of_two();
        let lanes = match (profile.processor, self.class.form) {
            (Processor::Cpu, _) => 1,
            // A warp spans neighbouring columns, and the rest of the group goes down them.
            (_, Form::Columns(_)) => {
                enough_for(steps.div_ceil(4)).min(group / enough_for(self.kept_slots().min(WARP)))
            }
            // Eight lanes read a cache line. More are added only to keep each one's share short.
            _ => enough_for(steps.div_ceil(8).max(steps.min(8))),
        };
        let groups = self.kept_slots().div_ceil(group / lanes);
        Stage {
            groups,
            lanes,
            splits: 1,
            partials: 0,
        }
    }
}

/// The length of the innermost axis. There must be one.
fn row_len(nest: &Nest<Strides>) -> u64 {
    nest.axes[0].len as u64
}

/// How many passes are made along the innermost axis.
pub(super) fn rows(nest: &Nest<Strides>) -> u64 {
    nest.axes
        .iter()
        .skip(1)
        .map(|axis| axis.len as u64)
        .product()
}
