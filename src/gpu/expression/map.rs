//! The kernels of element-wise operations.

use super::class::{Class, Form, INPUTS, OUTPUT, Step};
use super::plan::{row_len, rows};
use super::tracks::{Call, Element, Tracks};
use crate::compute::ir::Type;
use crate::error::Result;
use crate::gpu::arguments::Arguments;
use crate::gpu::axes::{coordinates, moved};
use crate::gpu::builder::Value;
use crate::gpu::profile::{Processor, Profile};
use crate::gpu::tile::{Point, Share, Tile, Tiles};

/// Enough loads in flight from each thread to hide the latency of memory.
const SCATTERED_SLOTS: usize = 4;
/// The longest loop of a CPU's thread, for which finding its start costs nothing.
const LOOP_LEN: u64 = 1024;
/// The simple operations that a shorter one must hold to repay waking another core.
const LOOP_WORK: usize = 2048;
/// What a thread may pass through group memory, so that a group needs under 32 KiB.
const STAGED_BYTES: usize = 64;

/// `cost` is roughly how many simple operations the program takes.
///
/// # Safety
/// The caller may read the call's inputs and write its output, wherever the plan leads.
pub(super) unsafe fn launch<S>(call: &Call<'_, S>, inputs: &[Type], cost: usize) -> Result<()> {
    let (kept, class, profile) = (&call.plan.kept, &call.plan.class, &call.profile);
    let (group_size, mut arguments) = (call.kernel.group_size(), Arguments::new());
    let loop_len = || loop_len(kept.len() as u64, cost, profile);
    let groups = if class.form == Form::TiledMap {
        let share = match profile.processor {
            Processor::Gpu => {
                Share::of_team(staged_elements(class, inputs), class.width, group_size)
            }
            Processor::Cpu => Share::alone(loop_len() as usize),
        };
        let lens = [kept.axes[0].len, kept.axes[1].len];
        let tiles = Tiles::new(lens, kept.len() / (lens[0] * lens[1]), share, true);
        call.pass(&mut arguments, &tiles.grid(), &[]);
        tiles.pass(&mut arguments);
        tiles.groups(group_size)
    } else {
        let (width, slots_per_thread) = match class.form {
            Form::LoopMap => (loop_len(), 1),
            Form::ScatteredMap => (1, SCATTERED_SLOTS),
            _ => (class.width as u64, vector_turns(group_size)),
        };
        let row_slots = row_len(kept).div_ceil(width);
        let slots = rows(kept) * row_slots;
        call.pass(&mut arguments, &[row_slots], &[]);
        for word in [slots, row_len(kept), width] {
            arguments.scalar(word);
        }
        slots.div_ceil((group_size * slots_per_thread) as u64)
    };
    // SAFETY: these are the arguments that `write` declares, and each element has one thread.
    unsafe { call.gpu.launch(call.kernel, groups, &mut arguments) }
}

/// How many vectors a thread takes. Starting one costs much on the devices that have small groups.
fn vector_turns(group_size: usize) -> usize {
    (128 / group_size).max(1)
}

/// Shortens the loops of a small, costly map, which would otherwise leave cores idle.
fn loop_len(outputs: u64, cost: usize, profile: &Profile) -> u64 {
    let shared_out = outputs / (profile.busy_groups() * profile.group_size() as u64);
    let worthwhile = (LOOP_WORK / cost.max(1)) as u64;
    1 << shared_out.max(worthwhile).clamp(16, LOOP_LEN).ilog2()
}

fn crossed(class: &Class) -> impl Iterator<Item = usize> {
    (0..INPUTS).filter(|&track| class.steps[track] == Step::Crossed)
}

/// How many elements of a tile a GPU's thread takes.
fn staged_elements(class: &Class, inputs: &[Type]) -> usize {
    let bytes: usize = crossed(class).map(|track| inputs[track].size()).sum();
    let fitting = 1 << (STAGED_BYTES / bytes.max(1)).ilog2();
    SCATTERED_SLOTS.min(fitting).max(class.width)
}

pub(super) fn write<'b>(tracks: &Tracks<'b>) {
    let b = tracks.builder;
    if tracks.class.form == Form::TiledMap {
        return tiled(tracks);
    }
    let [slots, row_len, loop_len] = [(); 3].map(|()| b.scalar(Type::I64));
    let width = match tracks.class.form {
        Form::ScatteredMap => return scattered(tracks, slots),
        Form::LoopMap => loop_len,
        _ => loop_len.alike(tracks.class.width),
    };
    let map_slot = |slot: Value<'b>| {
        b.when(slot.ge(slots), || b.exit());
        let mut position = coordinates(&tracks.kept, slot);
        position[0] = position[0] * width;
        let at = moved(&tracks.origin, &tracks.kept, &position);
        let len = (row_len - position[0]).min(width);
        store_slot(tracks, &at, len, |_, element| element);
    };
    match (
        tracks.class.form,
        vector_turns(b.group_size()) * b.group_size(),
    ) {
        (Form::VectorMap, span) if span > b.group_size() => {
            let first = b.group() * span + b.thread().cast(Type::I64);
            b.count(first, first + span, b.group_size(), map_slot);
        }
        _ => map_slot(b.global_thread()),
    }
}

/// Maps the first `len` elements of a slot, or all if it has fewer. `complete` adds the crossed tracks
/// to the element whose number it is given.
fn store_slot<'b>(
    tracks: &Tracks<'b>,
    at: &[Value<'b>],
    len: Value<'b>,
    complete: impl Fn(Value<'b>, Element<'b>) -> Element<'b>,
) {
    let (b, output, width) = (tracks.builder, tracks.array(OUTPUT), tracks.class.width);
    let store_one = |k| {
        let result = tracks.evaluate(&complete(k, tracks.element(at, k)));
        output.store(tracks.offset(at, OUTPUT, k), result);
    };
    let store_all = || {
        let elements = tracks.slot(at).into_iter().enumerate();
        let results =
            elements.map(|(k, element)| tracks.evaluate(&complete(len.alike(k), element)));
        output.store_vector(at[tracks.field(OUTPUT)], &results.collect::<Vec<_>>());
    };
    match (b.profile().processor, width) {
        (Processor::Cpu, _) => b.count(0, len, 1, store_one),
        (_, 1) => store_all(),
        _ => b.branch(len.ge(width), store_all, || b.count_cold(len, store_one)),
    }
}

/// Each thread loads all its elements before it computes any, so that the loads overlap.
fn scattered<'b>(tracks: &Tracks<'b>, slots: Value<'b>) {
    let b = tracks.builder;
    let first = b.group() * (SCATTERED_SLOTS * b.group_size()) + b.thread().cast(Type::I64);
    b.when(first.ge(slots), || b.exit());
    let loaded = (0..SCATTERED_SLOTS).map(|k| {
        let slot = first + k * b.group_size();
        let exists = slot.lt(slots);
        // Reading its own first element again takes no branch, and races with nobody.
        let position = coordinates(&tracks.kept, exists.select(slot, first));
        let at = moved(&tracks.origin, &tracks.kept, &position);
        (exists, at[tracks.field(OUTPUT)], tracks.element(&at, 0))
    });
    for (exists, offset, element) in loaded.collect::<Vec<_>>() {
        b.when(exists, || {
            tracks
                .array(OUTPUT)
                .store(offset, tracks.evaluate(&element));
        });
    }
}

fn tiled<'b>(tracks: &Tracks<'b>) {
    let (b, class) = (tracks.builder, &tracks.class);
    let (sides, outer) = tracks.kept.split_at(2);
    let tile = Tile::declare(b, sides);
    let plane = moved(&tracks.origin, outer, &coordinates(outer, tile.plane));
    let corner = moved(&plane, sides, &tile.corner);
    let at = |point: Point<'b>| moved(&corner, sides, &point.map(|steps| steps.cast(Type::I64)));
    let rest_of_row = |[x, _]: Point<'b>| (tile.size[0] - x).cast(Type::I64);
    if b.profile().processor == Processor::Cpu {
        return tile.for_each_row(|start| {
            store_slot(tracks, &at(start), rest_of_row(start), |_, element| element);
        });
    }
    let elements = staged_elements(class, tracks.input_types());
    let types: Vec<_> = crossed(class)
        .map(|track| tracks.array(track).element())
        .collect();
    let staged = tile.stage(elements, &types, &|point| {
        let at = at(point);
        let load = |track| tracks.array(track).load(at[tracks.field(track)]);
        crossed(class).map(load).collect()
    });
    for start @ [x, y] in tile.slots(elements, class.width) {
        b.when(tile.owns(start), || {
            store_slot(tracks, &at(start), rest_of_row(start), |k, mut element| {
                for (track, value) in crossed(class).zip(staged([x + k.cast(Type::U32), y])) {
                    element[track] = Some(value);
                }
                element
            });
        });
    }
}
