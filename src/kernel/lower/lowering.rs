//! Writes a body's checks, its uses of memory, and the loops that a team shares.
//!
//! Outside the closures of `across` and `fill`, all the lanes of a team compute the same values, and
//! only the first has effects. Each store there is between two barriers.

use std::cell::{Cell, RefCell};

use super::code::{Code, Handle, Known};
use super::instance::Instance;
use super::survey::{Bound, Plan, Survey};
use crate::compute::ir::{BinaryOp, Type};
use crate::gpu::ir::Fence;
use crate::gpu::{Memory, Team, Value};
use crate::kernel::fault::Fault;
use crate::kernel::signature::{Kind, Signature};
use crate::kernel::support::fold::FOLD_RUN;
use crate::kernel::support::value::Node;

/// The target whose values are nodes. The type of each was checked by the accessor that passes it.
pub(in crate::kernel) struct Lowering<'a> {
    pub(super) signature: &'static Signature,
    pub(super) plan: &'a Plan,
    pub(super) code: &'a Code<'a>,
    pub(super) instance: Instance<'a>,
    pub(super) survey: RefCell<Survey>,
    /// The slot of the row whose `fill` is being written.
    pub(super) filling: Cell<Option<usize>>,
}

/// A slot, an offset in elements, and whether that is in range.
pub(super) type Place<'a> = (usize, Handle<'a>, Handle<'a>);

impl<'a> Lowering<'a> {
    pub(super) fn position(&self, axis: Handle<'a>) -> Handle<'a> {
        let rank = self
            .plan
            .rank
            .expect("the signature does not mention `position`");
        let along = |axis: usize| self.instance.coordinates[rank - 1 - axis].cast(Type::U64);
        self.require(axis, self.code.literal(Type::U64, rank as u64), Fault::Axis);
        match axis.bits() {
            Some(axis) if axis < rank as u64 => self
                .code
                .handle(along(axis as usize))
                .knowing(Known::Below(Bound::Instances(axis as usize))),
            _ => {
                let none = self.code.builder.literal(Type::U64, 0);
                self.code.handle((0..rank).fold(none, |found, at| {
                    axis.value().eq(at).select(along(at), found)
                }))
            }
        }
    }

    pub(super) fn require(&self, index: Handle<'a>, len: Handle<'a>, fault: Fault) -> Handle<'a> {
        if self.is_proven(index, len) {
            return self.code.literal(Type::Bool, 1);
        }
        let fits = index.value().lt(len.value());
        if let Some(report) = self.instance.report {
            self.code
                .builder
                .when(!fits, || report.fail(fault, index.value()));
        }
        if self.code.has_failed.is_none() {
            // A thread that failed has ended.
            return self.code.literal(Type::Bool, 1);
        }
        self.code.checks.set(self.code.checks.get() + 1);
        self.code.handle(fits)
    }

    /// Whether the plan shows that `index < len`. The survey notes what would show it.
    fn is_proven(&self, index: Handle<'a>, len: Handle<'a>) -> bool {
        let mut survey = self.survey.borrow_mut();
        match (index.limit(), len.exactly()) {
            (Some(Bound::Fixed(limit)), Some(Bound::Fixed(len))) if limit <= len => true,
            (Some(limit), Some(len)) if limit == len => true,
            (Some(limit), Some(len)) if survey.comparisons.len() < Survey::MAX_COMPARISONS => {
                if !survey.comparisons.contains(&[limit, len]) {
                    survey.comparisons.push([limit, len]);
                }
                let planned = self
                    .plan
                    .survey
                    .comparisons
                    .iter()
                    .position(|&pair| pair == [limit, len]);
                planned.is_some_and(|bit| self.plan.proven >> bit & 1 == 1)
            }
            _ => {
                survey.has_other_checks = true;
                false
            }
        }
    }

    /// Calls `visit` with the slot's memory and the position of each part, if the place is valid.
    fn each_part(
        &self,
        (slot, offset, is_valid): Place<'a>,
        mut visit: impl FnMut(Memory<'a>, usize, Value<'a>),
    ) {
        let (memory, start) = self.instance.slots[slot]
            .start
            .expect("the parameter is a buffer");
        let parts = self.signature.parameters[slot].format.parts;
        let mut all = || {
            let at = if offset.bits() == Some(0) {
                start
            } else {
                start + offset.value()
            };
            match parts {
                1 => visit(memory, 0, at),
                _ => (0..parts).for_each(|part| visit(memory, part, at * parts + part)),
            }
        };
        match is_valid.bits() {
            Some(1) => all(),
            _ => self.code.builder.when(is_valid.value(), all),
        }
    }

    fn note_use(&self, slot: usize) {
        assert!(
            self.filling.get() != Some(slot),
            "the closure of `fill` cannot read its row"
        );
        self.survey.borrow_mut().row_uses +=
            usize::from(self.signature.parameters[slot].kind == Kind::RowMut);
    }

    /// Replaces `parts`, which are the default, with the element's.
    pub(super) fn load(&self, place: Place<'a>, parts: &mut [Handle<'a>]) {
        self.note_use(place.0);
        if place.2.bits() == Some(1) {
            return self.each_part(place, |memory, part, at| {
                parts[part] = self.code.handle(memory.load(at))
            });
        }
        let found: Vec<_> = parts
            .iter()
            .map(|default| self.code.builder.variable(default.value()))
            .collect();
        self.each_part(place, |memory, part, at| found[part].set(memory.load(at)));
        for (part, found) in parts.iter_mut().zip(found) {
            *part = self.code.handle(found.get());
        }
    }

    pub(super) fn store(&self, place: Place<'a>, parts: &[Handle<'a>]) {
        assert!(!self.code.is_in_lanes(), "a closure cannot store");
        self.note_use(place.0);
        self.gather_team();
        self.barrier();
        self.once(|| {
            self.each_part(place, |memory, part, at| {
                memory.store(at, parts[part].value())
            })
        });
        self.barrier();
    }

    pub(super) fn combine(&self, place: Place<'a>, op: BinaryOp, value: Handle<'a>) {
        self.once(|| {
            self.each_part(place, |memory, _, at| match memory.is_private() {
                true => memory.store(at, memory.load(at).binary(op, value.value())),
                false => _ = memory.atomic(op, at, value.value()),
            })
        });
    }

    /// Has an effect happen once for the instance, or once for each index of a closure.
    fn once(&self, effect: impl FnOnce()) {
        match self.instance.team {
            Some((_, is_real)) if self.code.is_in_lanes() => {
                self.code.builder.when(is_real, effect)
            }
            Some((team, is_real)) => self.code.builder.when(is_real & team.lane.eq(0), effect),
            None => effect(),
        }
    }

    /// Notes that the whole group must get here.
    fn gather_team(&self) {
        self.survey.borrow_mut().is_divergent |= !self.code.is_at_top();
    }

    fn barrier(&self) {
        if self.instance.team.is_some() {
            self.code.builder.barrier(Fence::Device);
        }
    }

    /// Has `write_loop` write a loop over `0..len`, from its start, end and step and a function that
    /// does one index. Gives the team that shares it. One within a closure has none.
    fn share(
        &self,
        len: Handle<'a>,
        body: &dyn Fn(Handle<'a>),
        write_loop: impl FnOnce([Value<'a>; 3], &dyn Fn(Value<'a>)),
    ) -> Option<Team<'a>> {
        let (b, is_nested, checks_before) = (
            self.code.builder,
            self.code.is_in_lanes(),
            self.code.checks.get(),
        );
        let team = self.instance.team.filter(|_| !is_nested).map(|team| team.0);
        if !is_nested {
            self.gather_team();
            self.survey.borrow_mut().shared_loops.push(len.exactly());
        }
        let known = len.exactly().map_or(Known::Nothing, Known::Below);
        let has_failed = self.code.has_failed;
        // No row is so long, and a counter must not wrap.
        let end = if len
            .exactly()
            .is_some_and(|it| !matches!(it, Bound::Fixed(_)))
        {
            len.value()
        } else {
            len.value().min(i64::MAX)
        };
        let (start, step) = team.map_or((end.alike(0), end.alike(1)), |team| {
            (team.lane.cast(Type::U64), team.lanes.cast(Type::U64))
        });
        write_loop([start, end, step], &|index| {
            self.code
                .lanes(|| body(self.code.handle(index).knowing(known)));
            if self.code.checks.get() > checks_before {
                self.break_if_failed();
            }
        });
        // A spare team cannot see its instance fail in `fill`, so the whole group hears of it.
        if let Some(has_failed) =
            has_failed.filter(|_| team.is_some() && self.code.checks.get() > checks_before)
        {
            let group = Team::of_neighbours(b.literal(Type::U32, b.group_size().ilog2()));
            has_failed.set(group.reduce(&[has_failed.get()], |a, b| vec![a[0] | b[0]])[0]);
        }
        team
    }

    fn break_if_failed(&self) {
        if let Some(has_failed) = self.code.has_failed {
            self.code
                .builder
                .when(has_failed.get(), || self.code.builder.break_loop());
        }
    }

    /// Replaces `totals`, which are the identity, with the combination of all that `term` gives.
    pub(super) fn across(
        &self,
        len: Handle<'a>,
        op: BinaryOp,
        totals: &mut [Handle<'a>],
        term: &dyn Fn(Handle<'a>) -> Vec<Handle<'a>>,
    ) {
        let b = self.code.builder;
        let variables = || Vec::from_iter(totals.iter().map(|total| b.variable(total.value())));
        let (sums, partials) = (variables(), variables());
        let add_term = |index| {
            for (partial, term) in partials.iter().zip(term(index)) {
                partial.set(partial.get().binary(op, term.value()));
            }
        };
        let team = self.share(len, &add_term, |[start, end, step], visit| {
            b.count(start, end, step * FOLD_RUN, |first| {
                b.count(first, end.min(first + step * FOLD_RUN), step, visit);
                for ((sum, partial), identity) in sums.iter().zip(&partials).zip(&*totals) {
                    sum.set(sum.get().binary(op, partial.get()));
                    partial.set(identity.value());
                }
                self.break_if_failed();
            });
        });
        let mut values: Vec<_> = sums.iter().map(|sum| sum.get()).collect();
        self.survey.borrow_mut().exchanged_bytes +=
            values.iter().map(|value| value.ty().size()).sum::<usize>();
        if let Some(team) = team {
            values = team.reduce(&values, |a, b| {
                a.iter().zip(b).map(|(a, &b)| a.binary(op, b)).collect()
            });
        }
        for (total, value) in totals.iter_mut().zip(values) {
            *total = self.code.handle(value);
        }
    }

    /// `new` gives an element's parts from its index, and its old parts if it `reads`, or else none.
    pub(super) fn fill(
        &self,
        slot: usize,
        [len, stride]: [Handle<'a>; 2],
        reads: bool,
        new: &dyn Fn(Handle<'a>, &[Handle<'a>]) -> Vec<Handle<'a>>,
    ) {
        assert!(!self.code.is_in_lanes(), "a closure cannot fill a row");
        self.note_use(slot);
        let is_shared = self.plan.survey.row_uses > 1;
        if is_shared {
            self.barrier();
        }
        let set = |index: Handle<'a>| {
            self.once(|| {
                let offset = self
                    .code
                    .handle(index.value().cast(Type::I64) * stride.value());
                let (place, mut old) =
                    ((slot, offset, self.code.literal(Type::Bool, 1)), Vec::new());
                if reads {
                    self.each_part(place, |memory, _, at| {
                        old.push(self.code.handle(memory.load(at)))
                    });
                }
                self.filling.set(Some(slot));
                self.code.lanes(|| {
                    let parts = new(index, &old);
                    self.each_part(place, |memory, part, at| {
                        memory.store(at, parts[part].value())
                    });
                });
                self.filling.set(None);
            });
        };
        self.share(len, &set, |[start, end, step], visit| {
            self.code.builder.count(start, end, step, visit)
        });
        if is_shared {
            self.barrier();
        }
    }
}
