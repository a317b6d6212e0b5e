//! Threads of a group that work on one result together.

use super::builder::{Builder, Value};
use super::ir::Fence;
use crate::compute::ir::{Type, UnaryOp};

/// One of the equal teams that a group is cut into. Its threads are its *lanes*.
///
/// Every thread of the *group* must get to each [`reduce`](Self::reduce), as to a barrier.
#[derive(Clone, Copy)]
pub(crate) struct Team<'b> {
    /// How many threads it has, as `U32`.
    pub(crate) lanes: Value<'b>,
    /// This thread's position in it, as `U32`.
    pub(crate) lane: Value<'b>,
    /// Its position among the group's teams, as `U32`.
    pub(crate) member: Value<'b>,
    /// How many teams the group has.
    members: Value<'b>,
    /// How many threads apart its lanes are.
    gap: Value<'b>,
}

impl<'b> Team<'b> {
    /// Teams of `1 << lane_bits` neighbouring threads. `lane_bits` is a `U32` that the group agrees on.
    pub(crate) fn of_neighbours(lane_bits: Value<'b>) -> Self {
        let (thread, one) = (lane_bits.builder().thread(), lane_bits.alike(1));
        let lanes = one << lane_bits;
        Self {
            lanes,
            lane: thread & (lanes - 1),
            member: thread >> lane_bits,
            members: one.alike(one.builder().group_size()) >> lane_bits,
            gap: one,
        }
    }

    /// Teams of that size whose threads take turns, so that neighbours are in different teams.
    pub(crate) fn interleaved(lane_bits: Value<'b>) -> Self {
        let group_bits = lane_bits.alike(lane_bits.builder().group_size().ilog2());
        let across = Self::of_neighbours(group_bits - lane_bits);
        Self {
            lanes: lane_bits.alike(1) << lane_bits,
            lane: across.member,
            member: across.lane,
            members: across.lanes,
            gap: across.lanes,
        }
    }

    /// Its position among all teams, as `I64`, if its group is at `group`.
    pub(crate) fn number(self, group: Value<'b>) -> Value<'b> {
        group * self.members.cast(Type::I64) + self.member.cast(Type::I64)
    }

    /// Combines the lanes' `values` pairwise, in a fixed order, and gives every lane the same bits.
    ///
    /// `combine` gets the lower lane's values first. Each call takes group memory for `values`.
    pub(crate) fn reduce(
        self,
        values: &[Value<'b>],
        combine: impl FnOnce(&[Value<'b>], &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let b = self.lanes.builder();
        let totals: Vec<_> = values.iter().map(|&value| b.variable(value)).collect();
        let current = || totals.iter().map(|total| total.get()).collect::<Vec<_>>();
        let steps = (self.lanes - 1).unary(UnaryOp::CountOnes);
        b.count_cold(steps, |step| {
            let (reach, own) = (self.lanes >> (step + 1), current());
            let is_lower = (self.lane & reach).eq(0);
            let pairs = own.iter().zip(exchange(b, &own, reach * self.gap));
            let (lower, upper): (Vec<_>, Vec<_>) = pairs
                .map(|(&own, other)| (is_lower.select(own, other), is_lower.select(other, own)))
                .unzip();
            for (total, value) in totals.iter().zip(combine(&lower, &upper)) {
                total.set(value);
            }
        });
        current()
    }

    /// Combines the lanes' `values` in their order. Gives those of the lanes before this one, or
    /// `identity`, and then those of all. Each call takes group memory for `values`.
    #[cfg(feature = "ops")]
    pub(crate) fn scan(
        self,
        values: &[Value<'b>],
        identity: &[Value<'b>],
        combine: impl Fn(&[Value<'b>], &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> (Vec<Value<'b>>, Vec<Value<'b>>) {
        let b = self.lanes.builder();
        let state = Vec::from_iter(identity.iter().chain(values).map(|&it| b.variable(it)));
        let current = || {
            let mut before = Vec::from_iter(state.iter().map(|variable| variable.get()));
            let total = before.split_off(values.len());
            (before, total)
        };
        b.count_cold((self.lanes - 1).unary(UnaryOp::CountOnes), |step| {
            let (reach, (before, own)) = (step.alike(1) << step, current());
            let (other, is_lower) = (
                exchange(b, &own, reach * self.gap),
                (self.lane & reach).eq(0),
            );
            let choose = |lower: &[Value<'b>], upper: &[Value<'b>]| {
                Vec::from_iter(
                    lower
                        .iter()
                        .zip(upper)
                        .map(|(&x, &y)| is_lower.select(x, y)),
                )
            };
            let before = choose(&before, &combine(&other, &before));
            let total = combine(&choose(&own, &other), &choose(&other, &own));
            for (variable, value) in state.iter().zip(before.into_iter().chain(total)) {
                variable.set(value);
            }
        });
        current()
    }
}

/// The `values` of the thread whose position differs in the one bit of `distance`.
fn exchange<'b>(b: &'b Builder, values: &[Value<'b>], distance: Value<'b>) -> Vec<Value<'b>> {
    let (thread, subgroup) = (b.thread(), b.profile().subgroup_size);
    let partner = thread ^ b.literal(Type::U32, distance);
    let received: Vec<_> = values.iter().map(|&value| b.variable(value)).collect();
    let through_memory = || {
        let cells = |value: &Value<'b>| b.group_array(value.ty(), b.group_size());
        let handed: Vec<_> = values.iter().map(cells).collect();
        for (cells, &value) in handed.iter().zip(values) {
            cells.store(thread, value);
        }
        b.barrier(Fence::Group);
        for (cells, received) in handed.iter().zip(&received) {
            received.set(cells.load(partner));
        }
        b.barrier(Fence::Group);
    };
    let by_shuffle = || {
        for (value, received) in values.iter().zip(&received) {
            received.set(value.shuffle(partner & (subgroup - 1)));
        }
    };
    match subgroup {
        1 => through_memory(),
        _ => b.branch(distance.lt(subgroup), by_shuffle, through_memory),
    }
    received.iter().map(|received| received.get()).collect()
}
