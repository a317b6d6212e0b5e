//! The kernels of reductions.
//!
//! Each output is shared among a team of threads, and perhaps among several groups, its *splits*. A
//! thread folds its share, and the team joins them. With splits, the groups store partial results,
//! and a second launch of the same kernel joins those. No step depends on which thread runs first.

use super::class::{Form, OUTPUT, POSITION};
use super::plan::rows;
use super::shares::{Slots, Stage};
use super::tracks::{Call, Element, Tracks};
use crate::compute::ir::{Type, UnaryOp};
use crate::device::Access;
use crate::error::Result;
use crate::gpu::arguments::Arguments;
use crate::gpu::axes::{coordinates, moved};
use crate::gpu::builder::{Builder, Memory, Value, Variable};
use crate::gpu::fold::{Fold, Partial};
use crate::gpu::profile::Processor;
use crate::gpu::team::Team;

/// The most values that are added one after another without compensation.
const RUN: usize = 16;

/// The numbers of one launch, on the host or in the kernel.
#[derive(Default)]
struct Header<N> {
    outputs: N,
    kept_slots: N,
    /// The length of the axis that slots lie along.
    row_len: N,
    reduced_rows: N,
    reduced_slots: N,
    /// How many of those each split takes.
    split_slots: N,
    lane_bits: N,
    split_bits: N,
    partials: N,
}

impl<N> Header<N> {
    fn map<M>(self, mut f: impl FnMut(N) -> M) -> Header<M> {
        Header {
            outputs: f(self.outputs),
            kept_slots: f(self.kept_slots),
            row_len: f(self.row_len),
            reduced_rows: f(self.reduced_rows),
            reduced_slots: f(self.reduced_slots),
            split_slots: f(self.split_slots),
            lane_bits: f(self.lane_bits),
            split_bits: f(self.split_bits),
            partials: f(self.partials),
        }
    }
}

/// # Safety
/// The caller may read the call's inputs and write its output, wherever the plan leads.
pub(super) unsafe fn launch<S>(call: &Call<'_, S>, fold: Fold) -> Result<()> {
    let plan = call.plan;
    let slots = Slots::new(plan, &call.profile, call.kernel.group_size());
    let first = slots.first_stage();
    let count = match first.splits {
        1 => 0,
        splits => plan.kept.len() * splits as usize,
    };
    let scratch = (count > 0).then(|| call.gpu.scratch(count * fold.size()));
    let scratch = scratch.transpose()?;
    // With no partial results their arrays are not touched, so any storage will do.
    let partials = scratch.as_ref().or(call.storages[OUTPUT]);
    let partials = partials.expect("a task has an output");
    let run = |stage: Stage| {
        let mut arguments = Arguments::new();
        call.pass(&mut arguments, &[slots.kept_row], &[slots.reduced_row]);
        let header = Header {
            outputs: plan.kept.len() as u64,
            kept_slots: slots.kept(),
            row_len: plan.slot_axis().len as u64,
            reduced_rows: rows(&plan.reduced),
            reduced_slots: slots.reduced(),
            split_slots: (slots.reduced().div_ceil(stage.splits)).next_multiple_of(stage.lanes),
            lane_bits: stage.lanes.ilog2().into(),
            split_bits: stage.splits.ilog2().into(),
            partials: stage.partials,
        };
        header.map(|word| arguments.scalar(word));
        // A second array is of the widest type, so it starts clear of the first.
        for (field, ty) in fold.types().enumerate() {
            arguments.buffer(partials, field * count * ty.size(), Access::Write);
        }
        // SAFETY: these are the arguments that `write` declares. Each output has one writer, and the
        // first stage writes the `count` partial results that the final one reads.
        unsafe { call.gpu.launch(call.kernel, stage.groups, &mut arguments) }
    };
    run(first)?;
    match first.splits {
        1 => Ok(()),
        splits => run(slots.final_stage(splits)),
    }
}

pub(super) fn write(tracks: &Tracks<'_>, fold: Fold) {
    let thread = Thread::declare(tracks, fold);
    let (b, header) = (tracks.builder, &thread.header);
    b.when(thread.is_active, || {
        let fold_inputs = || {
            thread.fold_slots();
            if thread.is_rows {
                thread.fold_row_ends();
            }
        };
        b.branch(
            header.partials.gt(0),
            || thread.fold_partials(),
            fold_inputs,
        );
    });
    let results = thread.join();
    b.when(thread.is_active & thread.team.lane.eq(0), || {
        for (k, result) in results.iter().enumerate() {
            b.when(thread.repeats.le(k), || thread.store(k, result));
        }
    });
}

/// A [`Partial`] that can change.
struct Total<'b> {
    fold: Fold,
    fields: Vec<Variable<'b>>,
    /// Kahan's correction, with which the error of a sum does not grow with a thread's share.
    excess: Option<Variable<'b>>,
}

impl<'b> Total<'b> {
    fn new(b: &'b Builder, fold: Fold, is_compensated: bool) -> Self {
        let identity = fold.identity(b);
        Self {
            fold,
            fields: identity.iter().map(|&value| b.variable(value)).collect(),
            excess: is_compensated.then(|| b.variable(identity[0].alike(0))),
        }
    }

    fn get(&self) -> Partial<'b> {
        self.fields.iter().map(|field| field.get()).collect()
    }

    /// Leaves the correction as it is.
    fn combine(&self, part: &[Value<'b>]) {
        for (field, value) in self.fields.iter().zip(self.fold.combine(&self.get(), part)) {
            field.set(value);
        }
    }

    fn absorb(&self, part: &[Value<'b>]) {
        let Some(excess) = self.excess else {
            return self.combine(part);
        };
        let (total, corrected) = (self.fields[0].get(), part[0] - excess.get());
        let sum = total + corrected;
        let error = (sum - total) - corrected;
        // Once the total is not finite, a correction would turn an infinity into NaN.
        excess.set(error.unary(UnaryOp::Abs).lt(f64::INFINITY).select(error, 0));
        self.fields[0].set(sum);
    }
}

/// One thread's share of a reduction.
struct Thread<'a, 'b> {
    tracks: &'a Tracks<'b>,
    fold: Fold,
    is_rows: bool,
    header: Header<Value<'b>>,
    partials: Vec<Memory<'b>>,
    team: Team<'b>,
    split: Value<'b>,
    /// False in a spare team of the last group.
    is_active: Value<'b>,
    /// The offsets at its first output.
    base: Vec<Value<'b>>,
    /// How many of its first outputs belong to the slot before.
    repeats: Value<'b>,
    /// One for each element of a slot.
    totals: Vec<Total<'b>>,
}

impl<'a, 'b> Thread<'a, 'b> {
    fn declare(tracks: &'a Tracks<'b>, fold: Fold) -> Self {
        let (b, width) = (tracks.builder, tracks.class.width);
        let is_rows = matches!(tracks.class.form, Form::Rows(_));
        let mut header = Header::default().map(|()| b.scalar(Type::I64));
        if b.profile().processor == Processor::Cpu {
            header.lane_bits = header.lane_bits.alike(0);
        }
        // Neighbouring threads differ in whichever of lane and output moves through neighbouring memory.
        let team = match is_rows {
            true => Team::of_neighbours(header.lane_bits.cast(Type::U32)),
            false => Team::interleaved(header.lane_bits.cast(Type::U32)),
        };
        let group = b.group();
        let outer = group >> header.split_bits;
        let slot = team.number(outer);
        let is_active = slot.lt(header.kept_slots);
        let mut position = coordinates(&tracks.kept, is_active.select(slot, 0));
        let mut repeats = slot.alike(0);
        if !is_rows {
            // The last slot of columns is moved back to be whole.
            let own = position[0] * width;
            position[0] = own.min(header.row_len - width);
            repeats = own - position[0];
        }
        let total = |_| Total::new(b, fold, fold.is_compensated());
        Self {
            tracks,
            fold,
            is_rows,
            partials: fold.types().map(|ty| b.buffer(ty, Access::Write)).collect(),
            team,
            split: group - (outer << header.split_bits),
            is_active,
            base: moved(&tracks.origin, &tracks.kept, &position),
            repeats,
            totals: (0..width).map(total).collect(),
            header,
        }
    }

    /// How many outputs it works on.
    fn outputs(&self) -> usize {
        if self.is_rows { 1 } else { self.totals.len() }
    }

    fn lane_and_lanes(&self) -> [Value<'b>; 2] {
        [self.team.lane, self.team.lanes].map(|value| value.cast(Type::I64))
    }

    fn single(&self, element: &Element<'b>) -> Partial<'b> {
        let value = self.tracks.evaluate(element);
        self.fold.single(value, element[POSITION])
    }

    /// Where a split keeps its partial result for the thread's output number `k`.
    fn cell(&self, split: Value<'b>, k: usize) -> Value<'b> {
        split * self.header.outputs + self.tracks.offset(&self.base, OUTPUT, k)
    }

    fn fold_partials(&self) {
        let (b, [lane, lanes]) = (self.tracks.builder, self.lane_and_lanes());
        b.count(lane, self.header.partials, lanes, |split| {
            for (k, total) in self.totals[..self.outputs()].iter().enumerate() {
                let cell = self.cell(split, k);
                let part = self.partials.iter().map(|array| array.load(cell));
                total.absorb(&part.collect::<Vec<_>>());
            }
        });
    }

    /// Folds the lane's share of the whole slots in its split.
    fn fold_slots(&self) {
        let (tracks, header, [lane, lanes]) = (self.tracks, &self.header, self.lane_and_lanes());
        let (b, width) = (tracks.builder, tracks.class.width);
        let begin = self.split * header.split_slots;
        let end = (begin + header.split_slots).min(header.reduced_slots);
        // The inner loop is counted so that a compiler can unroll it and overlap its loads.
        let fold_run = |first: Value<'b>, totals: &[Total<'b>]| {
            let len = (((end - first - 1) >> header.lane_bits) + 1).min(RUN);
            b.count(0, len.cast(Type::I32), 1, |step| {
                let slot = first + step.cast(Type::I64) * lanes;
                let mut position = coordinates(&tracks.reduced, slot);
                if self.is_rows {
                    position[0] = position[0] * width;
                }
                let at = moved(&self.base, &tracks.reduced, &position);
                for (total, element) in totals.iter().zip(tracks.slot(&at)) {
                    total.combine(&self.single(&element));
                }
            });
        };
        b.count(begin + lane, end, lanes * RUN, |first| {
            if !self.fold.is_compensated() {
                return fold_run(first, &self.totals);
            }
            let parts: Vec<_> = (0..width)
                .map(|_| Total::new(b, self.fold, false))
                .collect();
            fold_run(first, &parts);
            for (total, part) in self.totals.iter().zip(parts) {
                total.absorb(&part.get());
            }
        });
    }

    /// Folds the elements after the last whole slot of each row.
    fn fold_row_ends(&self) {
        let (tracks, header, [lane, lanes]) = (self.tracks, &self.header, self.lane_and_lanes());
        let (b, done) = (tracks.builder, tracks.reduced[0].len * tracks.class.width);
        let rest = header.row_len - done;
        let rows = rest.gt(0).select(header.reduced_rows, 0);
        b.count(
            self.split * lanes + lane,
            rows,
            lanes << header.split_bits,
            |row| {
                let mut position = coordinates(&tracks.reduced[1..], row);
                position.insert(0, done);
                let at = moved(&self.base, &tracks.reduced, &position);
                b.count_cold(rest, |k| {
                    self.totals[0].absorb(&self.single(&tracks.element(&at, k)));
                });
            },
        );
    }

    /// The team's result for each output.
    fn join(&self) -> Vec<Partial<'b>> {
        let pairwise = |lower: &[Partial<'b>], upper: &[Partial<'b>]| -> Vec<_> {
            let pairs = lower.iter().zip(upper);
            pairs.map(|(a, b)| self.fold.combine(a, b)).collect()
        };
        let mut results: Vec<_> = self.totals.iter().map(Total::get).collect();
        while results.len() > self.outputs() {
            let (lower, upper) = results.split_at(results.len() / 2);
            results = pairwise(lower, upper);
        }
        if self.tracks.builder.profile().processor == Processor::Cpu {
            return results;
        }
        let regroup = |values: &[Value<'b>]| -> Vec<_> {
            values.chunks(self.partials.len()).map(Vec::from).collect()
        };
        regroup(&self.team.reduce(&results.concat(), |lower, upper| {
            pairwise(&regroup(lower), &regroup(upper)).concat()
        }))
    }

    fn store(&self, k: usize, result: &[Value<'b>]) {
        let tracks = self.tracks;
        let store_partial = || {
            let cell = self.cell(self.split, k);
            for (array, &value) in self.partials.iter().zip(result) {
                array.store(cell, value);
            }
        };
        tracks
            .builder
            .branch(self.header.split_bits.gt(0), store_partial, || {
                let offset = tracks.offset(&self.base, OUTPUT, k);
                tracks.array(OUTPUT).store(offset, self.fold.finish(result));
            });
    }
}
