//! Scans in the device IR. A long fibre is cut into blocks, one for each team. A first launch finds
//! their totals, and in the second each team starts from those before it. So no group waits for another.

use crate::buffer::RawBuffer;
use crate::compute::ir::{ReduceOp, Type};
use crate::device::{Access, Device};
use crate::error::Result;
use crate::gpu::axes::{coordinates, moved};
use crate::gpu::fold::Fold;
use crate::gpu::{Arguments, Builder, Gpu, Processor, Team, Value, Variable};
use crate::ops::fibres::Fibres;

/// The neighbours that a lane takes in each turn.
const RUN: usize = 8;
/// The turns after which a total has gathered enough rounding error to start a new block.
const TURNS: usize = 512;

#[derive(Clone, Hash, PartialEq, Eq)]
struct Scan {
    op: ReduceOp,
    element: Type,
    is_segmented: bool,
    /// Of the nest of fibres.
    rank: usize,
    /// Whether a team may have more than one lane.
    has_lanes: bool,
    stage: Stage,
}

#[derive(Clone, Copy, Hash, PartialEq, Eq)]
enum Stage {
    /// Each fibre is one block.
    Only,
    Totals,
    AfterTotals,
}

/// # Safety
/// The output, the input and the starts are on `gpu`, and have one shape, which is not empty. The
/// first is exclusive, the first two hold `element`s, and the last `Bool`s if `is_segmented`.
pub(super) unsafe fn run<D: Device>(
    gpu: &Gpu<'_, D::Storage>,
    op: ReduceOp,
    element: Type,
    is_segmented: bool,
    operands: [&RawBuffer<D>; 3],
    axis: usize,
) -> Result<()> {
    let profile = gpu.profile();
    let fibres = Fibres::new(
        operands[0].layout.shape(),
        axis,
        operands.map(|it| it.layout.strides()),
    );
    let (len, count, group_size) = (fibres.along.len, fibres.across.len(), profile.group_size());
    let lanes = match profile.processor == Processor::Gpu && !fibres.are_interleaved() {
        true => len.div_ceil(RUN).next_power_of_two().min(group_size),
        false => 1,
    };
    let (turn, busy) = (
        lanes * RUN,
        profile.busy_groups() as usize * group_size / lanes,
    );
    // Each team reads the totals before it, which must stay cheap beside its own block.
    let blocks = (busy / count)
        .max(len / (turn * TURNS))
        .min((len / 16).isqrt());
    let block_len = len.div_ceil(blocks.max(1)).next_multiple_of(turn);
    let blocks = len.div_ceil(block_len);

    let mut key = Scan {
        op,
        element,
        is_segmented,
        rank: fibres.across.axes.len(),
        has_lanes: lanes > 1,
        stage: Stage::Only,
    };
    let stages = if blocks > 1 {
        &[Stage::Totals, Stage::AfterTotals][..]
    } else {
        &[Stage::Only]
    };
    let totals = key
        .types()
        .filter(|_| blocks > 1)
        .map(|ty| gpu.scratch(count * blocks * ty.size()));
    let totals = totals.collect::<Result<Vec<_>>>()?;
    for &stage in stages {
        key.stage = stage;
        let kernel = gpu.kernel(&key, group_size, |b| key.write(b))?;
        let (lanes, mut arguments) = (lanes.min(kernel.group_size()), Arguments::new());
        arguments.region(operands[0].region(), Access::Write);
        for input in &operands[1..2 + usize::from(is_segmented)] {
            arguments.region(input.region(), Access::Read);
        }
        totals
            .iter()
            .for_each(|part| arguments.buffer(part, 0, stage.access_to_totals()));
        for word in [len, block_len, blocks, count, lanes.ilog2() as usize] {
            arguments.scalar(word as u64);
        }
        for word in fibres.across.origin.into_iter().chain(fibres.along.strides) {
            arguments.scalar(word as u64);
        }
        fibres
            .across
            .axes
            .iter()
            .for_each(|it| arguments.axis(it.len as u64, it.strides));
        let groups = (count * blocks).div_ceil(kernel.group_size() / lanes);
        // SAFETY: the caller's promise. Each team writes its own block or total, and the second
        // stage reads only totals that the first wrote.
        unsafe { gpu.launch(&kernel, groups as u64, &mut arguments) }?;
    }
    Ok(())
}

impl Stage {
    fn access_to_totals(self) -> Access {
        if self == Self::Totals {
            Access::Write
        } else {
            Access::Read
        }
    }
}

/// A [`Fold`]'s values, and then whether a segment has started, if there are segments.
type Total<'b> = Vec<Value<'b>>;

impl Scan {
    fn fold(&self) -> Fold {
        Fold::new(self.op, self.element)
    }

    fn types(&self) -> impl Iterator<Item = Type> + use<> {
        self.fold()
            .types()
            .chain(self.is_segmented.then_some(Type::Bool))
    }

    fn identity<'b>(&self, b: &'b Builder) -> Total<'b> {
        let mut total = self.fold().identity(b);
        total.extend(self.is_segmented.then(|| b.literal(Type::Bool, 0)));
        total
    }

    fn combine<'b>(&self, before: &[Value<'b>], next: &[Value<'b>]) -> Total<'b> {
        let total = self.fold().combine(before, next);
        match self.is_segmented {
            true => vec![next[1].select(next[0], total[0]), before[1] | next[1]],
            false => total,
        }
    }

    fn write(&self, b: &Builder) {
        let (out, x) = (
            b.buffer(self.element, Access::Write),
            b.buffer(self.element, Access::Read),
        );
        let starts = self
            .is_segmented
            .then(|| b.buffer(Type::Bool, Access::Read));
        let types = self.types().filter(|_| self.stage != Stage::Only);
        let totals = Vec::from_iter(types.map(|ty| b.buffer(ty, self.stage.access_to_totals())));
        let [len, block_len, blocks, count, lane_bits] = [(); 5].map(|()| b.scalar(Type::I64));
        let [origin, strides] = [(); 2].map(|()| [(); 3].map(|()| b.scalar(Type::I64)));
        let axes = b.axes(self.rank, 3);

        let team = Team::of_neighbours(lane_bits.cast(Type::U32));
        let number = team.number(b.group());
        // The last group's spare teams have blocks past the end, and only keep its barriers company.
        let (block, fibre) = (number / count, number % count);
        let first = moved(&origin, &axes, &coordinates(&axes, fibre));
        let carry = Vec::from_iter(self.identity(b).into_iter().map(|value| b.variable(value)));
        let sweep = Sweep {
            scan: self,
            team,
            carry,
        };

        if self.stage == Stage::AfterTotals {
            let load =
                |at| Vec::from_iter(totals.iter().map(|part| part.load(fibre * blocks + at)));
            sweep.run(blocks, block.min(blocks), load, None);
        }
        let start = block * block_len;
        let offset = |track: usize, at| first[track] + (start + at) * strides[track];
        let load = |at| {
            let mut single = self.fold().single(x.load(offset(1, at)), None);
            single.extend(starts.map(|starts| starts.load(offset(2, at))));
            single
        };
        let store = |at, total: &[_]| {
            out.store(
                offset(0, at),
                self.fold().finish(&total[..self.fold().types().count()]),
            );
        };
        let is_last = self.stage != Stage::Totals;
        sweep.run(
            block_len,
            (len - start).min(block_len),
            load,
            is_last.then_some(&store),
        );
        if !is_last {
            b.when(team.lane.eq(0) & block.lt(blocks), || {
                for (part, carry) in totals.iter().zip(&sweep.carry) {
                    part.store(fibre * blocks + block, carry.get());
                }
            });
        }
    }
}

/// A team that combines values in order, and what it has combined so far.
struct Sweep<'a, 'b> {
    scan: &'a Scan,
    team: Team<'b>,
    carry: Vec<Variable<'b>>,
}

type Store<'a, 'b> = &'a dyn Fn(Value<'b>, &[Value<'b>]);

impl<'b> Sweep<'_, 'b> {
    /// Goes over positions `0..len`. The whole group agrees on `most`, which is no less.
    fn run(
        &self,
        most: Value<'b>,
        len: Value<'b>,
        load: impl Fn(Value<'b>) -> Total<'b>,
        store: Option<Store<'_, 'b>>,
    ) {
        let (b, scan) = (most.builder(), self.scan);
        let [lane, lanes] = [self.team.lane, self.team.lanes].map(|value| value.cast(Type::I64));
        let get = |variables: &[Variable<'b>]| Vec::from_iter(variables.iter().map(|it| it.get()));
        let set = |variables: &[Variable<'b>], values: Total<'b>| {
            variables
                .iter()
                .zip(values)
                .for_each(|(variable, value)| variable.set(value));
        };
        b.count(0, most, lanes * RUN, |turn| {
            let places = Vec::from_iter((0..RUN).map(|step| turn + lane * RUN + step));
            let mut running: Vec<Total<'b>> = Vec::new();
            for &at in &places {
                let own =
                    Vec::from_iter(scan.identity(b).into_iter().map(|value| b.variable(value)));
                b.when(at.lt(len), || set(&own, load(at)));
                running.push(
                    running
                        .last()
                        .map_or_else(|| get(&own), |last| scan.combine(last, &get(&own))),
                );
            }
            let (mut before, mut total) = (get(&self.carry), running[RUN - 1].clone());
            if scan.has_lanes {
                let lower;
                (lower, total) = self
                    .team
                    .scan(&total, &scan.identity(b), |x, y| scan.combine(x, y));
                before = scan.combine(&before, &lower);
            }
            set(&self.carry, scan.combine(&get(&self.carry), &total));
            if let Some(store) = store {
                for (&at, own) in places.iter().zip(&running) {
                    b.when(at.lt(len), || store(at, &scan.combine(&before, own)));
                }
            }
        });
    }
}
