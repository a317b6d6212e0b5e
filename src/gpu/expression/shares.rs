//! Divides a reduction among threads and groups.

use super::class::Form;
use super::plan::{Plan, row_len, rows};
use crate::gpu::profile::{Processor, Profile};

/// The threads that a GPU serves with one access to memory.
const WARP: u64 = 32;
/// The most elements that one group reduces to one result alone, which saves a launch and an
/// allocation.
const SMALL_REDUCTION: usize = 1 << 16;

/// A reduction's nests, counted in slots.
pub(super) struct Slots<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    group_size: u64,
    /// Along the innermost kept axis, counting a partial one.
    pub(super) kept_row: u64,
    /// The whole ones along the innermost reduced axis.
    pub(super) reduced_row: u64,
}

/// How one launch is spread over the device.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub(super) groups: u64,
    /// The threads of a group that share each output: a power of two.
    pub(super) lanes: u64,
    /// The groups that share each output: a power of two. Above 1, they store partial results.
    pub(super) splits: u64,
    /// How many partial results to combine for each output, or 0 to read the inputs.
    pub(super) partials: u64,
}

impl<'a> Slots<'a> {
    pub(super) fn new(plan: &'a Plan, profile: &'a Profile, group_size: usize) -> Self {
        let (kept, reduced) = (row_len(&plan.kept), row_len(&plan.reduced));
        let width = plan.class.width as u64;
        let (kept_row, reduced_row) = match plan.class.form {
            Form::Rows(_) => (kept, reduced / width),
            _ => (kept.div_ceil(width), reduced),
        };
        Self {
            plan,
            profile,
            group_size: group_size as u64,
            kept_row,
            reduced_row,
        }
    }

    pub(super) fn kept(&self) -> u64 {
        rows(&self.plan.kept) * self.kept_row
    }

    pub(super) fn reduced(&self) -> u64 {
        rows(&self.plan.reduced) * self.reduced_row
    }

    /// The launch that reads the inputs. It shares each output among groups if there are too few
    /// outputs to fill the device.
    pub(super) fn first_stage(&self) -> Stage {
        let steps = self.reduced().max(rows(&self.plan.reduced));
        let stage = self.unsplit_stage(steps);
        if self.plan.kept.len() == 1 && self.plan.reduced.len() <= SMALL_REDUCTION {
            return stage;
        }
        let worthwhile_steps = match self.profile.processor {
            Processor::Gpu => 8,
            Processor::Cpu => 2048,
        };
        let wanted = self.profile.busy_groups() / stage.groups;
        let worthwhile = steps / (stage.lanes * worthwhile_steps);
        let splits = 1 << wanted.min(worthwhile).max(1).ilog2();
        Stage {
            groups: stage.groups * splits,
            splits,
            ..stage
        }
    }

    /// The launch that combines `partials` results for each output.
    pub(super) fn final_stage(&self, partials: u64) -> Stage {
        Stage {
            partials,
            ..self.unsplit_stage(partials)
        }
    }

    fn unsplit_stage(&self, steps: u64) -> Stage {
        let group = self.group_size;
        let enough_for = |work: u64| work.min(group).next_power_of_two();
        let lanes = match (self.profile.processor, self.plan.class.form) {
            (Processor::Cpu, _) => 1,
            // A warp spans neighbouring columns, and the rest of the group goes down them.
            (_, Form::Columns(_)) => {
                enough_for(steps.div_ceil(4)).min(group / enough_for(self.kept().min(WARP)))
            }
            // Eight lanes read a cache line. More are added only to keep each one's share short.
            _ => enough_for(steps.div_ceil(8).max(steps.min(8))),
        };
        Stage {
            groups: self.kept().div_ceil(group / lanes),
            lanes,
            splits: 1,
            partials: 0,
        }
    }
}
