//! Decides what can go unchecked, and how threads share the instances.

use std::any::TypeId;
use std::sync::Arc;

use super::survey::{Bound, Plan, Sharing, Survey};
use crate::device::Device;
use crate::gpu::{Processor, Profile};
use crate::kernel::call::{Call, outer_stride};
use crate::kernel::signature::{Kind, MAX_PARAMETERS};
use crate::layout::nest::{Axis, Nest};

/// A track for each parameter that is divided, in order.
pub(super) type Instances = Nest<[isize; MAX_PARAMETERS]>;

/// The indices of `across` or `fill` that repay a lane, when there are instances enough.
const INDICES_PER_LANE: u64 = 8;
/// A guess at a length that depends on the data.
const UNKNOWN_LEN: u64 = 32 * INDICES_PER_LANE;
/// The most threads in a team, and the fewest in a group.
const TEAM_LIMITS: (usize, usize) = (512, 32);
/// The group memory that teams may exchange values in, or that copies of atomic arrays may take.
const GROUP_BYTES: usize = 16 << 10;
/// The instances that repay filling and joining one element of such a copy.
const INSTANCES_PER_COPIED: usize = 4;

/// It has at least one axis. With `position`, it has those of the instances, as they are.
pub(super) fn nest_of<D: Device>(call: &Call<'_, D>) -> Instances {
    let (rank, divided) = (call.shape.len(), || {
        call.views().filter(|view| view.1.kind.is_divided())
    });
    let axes = (0..rank).rev().map(|axis| {
        let mut strides = [0; MAX_PARAMETERS];
        for (stride, (_, parameter, view)) in strides.iter_mut().zip(divided()) {
            *stride = outer_stride(parameter.kind, &view.layout, axis, rank);
        }
        Axis {
            len: call.shape[axis],
            strides,
        }
    });
    let mut nest = Nest::new([0; MAX_PARAMETERS], []);
    if call.signature.uses_position {
        nest.axes.extend(axes);
    } else {
        let leader = divided()
            .position(|view| view.1.kind.is_written())
            .unwrap_or(0);
        axes.for_each(|axis| nest.wrap(axis));
        nest.run_forwards(leader);
        nest.follow(leader);
    }
    if nest.axes.is_empty() {
        let single = nest.take(0);
        nest.axes.push(single);
    }
    nest
}

impl Plan {
    /// Proves nothing and shares nothing: what a survey is made with.
    pub(super) fn plain<D: Device>(call: &Call<'_, D>, nest: &Instances, kernel: TypeId) -> Self {
        Self {
            kernel,
            survey: Arc::default(),
            axes: nest.axes.len(),
            rank: call.signature.uses_position.then_some(call.shape.len()),
            dense: 0,
            proven: 0,
            sharing: Sharing::Thread,
            group_size: 1,
        }
    }

    /// Fits a plain plan to a call. Gives the lanes that a team should have.
    pub(super) fn fit<D: Device>(
        &mut self,
        survey: Arc<Survey>,
        call: &Call<'_, D>,
        nest: &Instances,
        profile: &Profile,
    ) -> u64 {
        let value = |bound| match bound {
            Bound::Fixed(number) => number,
            Bound::Instances(axis) => call.shape[axis] as u64,
            Bound::Length { slot, axis } => call.own_len(slot, axis) as u64,
        };
        for (bit, &[limit, len]) in survey.comparisons.iter().enumerate() {
            self.proven |= u64::from(value(limit) <= value(len)) << bit;
        }
        let mut track = 0;
        for (slot, parameter, view) in call.views() {
            let is_dense = match parameter.kind.is_element() {
                true => nest.axes[0].strides[track] == 1,
                false => view.layout.strides().last() == Some(&1),
            };
            self.dense |= u32::from(is_dense) << slot;
            track += usize::from(parameter.kind.is_divided());
        }

        let longest = survey
            .shared_loops
            .iter()
            .map(|len| len.map_or(UNKNOWN_LEN, value))
            .max();
        let lanes = lanes_for(longest.unwrap_or(0), call.len as u64, profile);
        self.group_size = profile.group_size();
        self.sharing = match (profile.processor, capacity_of_copies(call)) {
            (Processor::Gpu, _) if lanes > 1 => {
                let least = if survey.is_divergent {
                    TEAM_LIMITS.1
                } else {
                    self.group_size
                };
                // Each shared loop may also exchange whether it failed.
                let room = GROUP_BYTES / (survey.exchanged_bytes + survey.shared_loops.len());
                self.group_size = profile.group_size_up_to((lanes as usize).max(least).min(room));

                Sharing::Team
            }
            (_, Some(capacity)) => Sharing::Batch(capacity),
            (Processor::Gpu, None) => Sharing::Thread,
            (Processor::Cpu, None) => Sharing::Run,
        };
        self.survey = survey;
        lanes
    }

    /// Gives the number of groups, and the size of a share as [`Sharing`] has it.
    pub(super) fn divide(
        &self,
        nest: &mut Instances,
        lanes: u64,
        group_size: usize,
        profile: &Profile,
    ) -> (u64, u64) {
        let (len, group) = (nest.len() as u64, group_size as u64);
        let per_busy_thread = len.div_ceil(profile.busy_groups() * group);
        match (self.sharing, profile.processor) {
            (Sharing::Thread, _) => (len.div_ceil(group), 1),
            (Sharing::Team, _) => {
                let lanes = if self.survey.is_divergent {
                    group
                } else {
                    lanes.min(group)
                };
                (len.div_ceil(group / lanes), lanes.ilog2().into())
            }
            (Sharing::Run, _) => {
                // Whole vectors, unless the instances are so few that each may be long.
                let run = if per_busy_thread > 64 {
                    per_busy_thread.next_multiple_of(64)
                } else {
                    per_busy_thread
                };
                nest.axes[0].len = nest.axes[0].len.div_ceil(run as usize);
                ((nest.len() as u64).div_ceil(group), run)
            }
            (Sharing::Batch(capacity), processor) => {
                let lanes = if processor == Processor::Gpu {
                    group
                } else {
                    1
                };
                let batch = (per_busy_thread * lanes)
                    .max((INSTANCES_PER_COPIED * capacity) as u64)
                    .next_multiple_of(lanes);
                (len.div_ceil(batch).div_ceil(group / lanes), batch)
            }
        }
    }
}

/// How many threads should share the `len` indices of each of so many instances: a power of two.
fn lanes_for(len: u64, instances: u64, profile: &Profile) -> u64 {
    let idle = profile.compute_units as u64 * 4 * profile.group_size() as u64 / instances;
    let lanes = len.div_ceil(INDICES_PER_LANE).max(idle.min(len));
    lanes.min(TEAM_LIMITS.0 as u64).next_power_of_two()
}

/// Room for any of the atomic arrays, if there are some and they are worth copying.
fn capacity_of_copies<D: Device>(call: &Call<'_, D>) -> Option<usize> {
    let arrays = || {
        call.views()
            .filter(|view| matches!(view.1.kind, Kind::Atomics(..)))
            .map(|view| &view.2.layout)
    };
    let longest = arrays().map(|layout| layout.len()).max()?;
    let capacity = longest.clamp(64, GROUP_BYTES).next_power_of_two();
    let bytes: usize = arrays()
        .map(|layout| capacity * layout.element_size())
        .sum();
    let is_worthwhile = bytes <= GROUP_BYTES && call.len >= 4 * INSTANCES_PER_COPIED * capacity;
    (is_worthwhile && arrays().all(|layout| layout.is_contiguous())).then_some(capacity)
}
