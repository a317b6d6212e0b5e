//! Copies and fills of any layout, element size and alignment.
//!
//! There are three kernels for each size of word, whatever the rank, so a backend can ship them
//! compiled.

use super::arguments::Arguments;
use super::axes::{DeviceAxis, moved, offset};
use super::builder::{Builder, Value};
use super::ir::VECTOR_BYTES;
use super::launcher::Launcher;
use super::profile::Processor;
use super::run::Gpu;
use super::tile::{Share, Tile, Tiles};
use crate::compute::ir::Type;
use crate::device::{Access, Region};
use crate::error::Result;
use crate::layout::nest::{Axis, Nest, Pair, SOURCE, TARGET};

/// The axes that a launch walks outside its tiles. The host walks any more.
const OUTER_AXES: usize = 14;
const AXIS_ARGUMENTS: usize = DeviceAxis::OWN_WORDS + 2;
/// The arguments that carry a fill's pattern, one for each lane of each word.
const PATTERN_LANES: usize = 16;
/// The words that a thread moves: on a GPU, enough in flight to hide the latency of memory.
const GPU_WORDS: usize = 4;
const CPU_WORDS: usize = 1024;

/// Does the work of [`Device::copy`](crate::device::Device::copy) with a kernel.
///
/// # Errors
/// If the device fails.
///
/// # Safety
/// As for that method.
pub unsafe fn copy<L: Launcher>(
    device: &L,
    target: Region<'_, L>,
    source: Region<'_, L>,
) -> Result<()> {
    let mut nest = target.layout().copy_nest(Some(source.layout()));
    let offsets = [target, source].map(|side| side.layout().offset() as isize);
    nest.origin = [TARGET, SOURCE].map(|side| nest.origin[side] + offsets[side]);
    let alignment = device.alignment(target.storage()) | device.alignment(source.storage());
    let (nest, word) = in_words(nest, target.layout().element_size(), alignment);
    let source = Source::Memory(source.storage());
    // SAFETY: the nest visits exactly the caller's elements, in aligned words.
    unsafe { run(&Gpu::new(device), target.storage(), source, nest, word) }
}

/// Does the work of [`Device::fill`](crate::device::Device::fill) with a kernel.
///
/// # Errors
/// If the device fails.
///
/// # Safety
/// As for that method.
pub unsafe fn fill<L: Launcher>(device: &L, target: Region<'_, L>, pattern: &[u8]) -> Result<()> {
    let mut nest = target.layout().copy_nest(None);
    nest.origin[TARGET] += target.layout().offset() as isize;
    let alignment = device.alignment(target.storage());
    let (_, word) = in_words(nest.clone(), pattern.len(), alignment);
    // The pattern travels as arguments, so a long one goes piece by piece.
    for piece in pattern.chunks(PATTERN_LANES * word.lane.size()) {
        let (words, word) = in_words(nest.clone(), piece.len(), word.size());
        let source = Source::Pattern(piece);
        // SAFETY: the nest visits exactly this piece of each of the caller's elements.
        unsafe { run(&Gpu::new(device), target.storage(), source, words, word) }?;
        nest.origin[TARGET] += piece.len() as isize;
    }
    Ok(())
}

enum Source<'a, S> {
    Memory(&'a S),
    Pattern(&'a [u8]),
}

/// What a thread moves at once: one integer, or a vector of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Word {
    lane: Type,
    lanes: usize,
}

impl Word {
    fn of(size: usize) -> Self {
        let lane = Type::unsigned(size.min(size_of::<u64>()));
        let lanes = size / lane.size();
        Self { lane, lanes }
    }

    fn size(self) -> usize {
        self.lane.size() * self.lanes
    }
}

/// The same copy of `size`-byte elements as loops over the widest words that `alignment` and every
/// step allow. All is still counted in bytes.
fn in_words(mut nest: Nest<Pair>, size: usize, alignment: usize) -> (Nest<Pair>, Word) {
    let run = nest.fold_into_element(size, usize::MAX);
    let steps = nest.axes.iter().flat_map(|axis| axis.strides);
    let bits = (steps.chain(nest.origin)).fold(run | alignment, |bits, step| bits | step as usize);
    let word = 1 << (bits | VECTOR_BYTES).trailing_zeros();
    if run > word {
        let (len, strides) = (run / word, [word as isize; 2]);
        nest.axes.insert(0, Axis { len, strides });
    }
    (nest, Word::of(word))
}

/// # Safety
/// The storages are in the device's context. At each position of `nest` there is an aligned word of
/// the target that may be written, and one of the source that may be read.
unsafe fn run<S>(
    gpu: &Gpu<'_, S>,
    target: &S,
    source: Source<'_, S>,
    mut nest: Nest<Pair>,
    word: Word,
) -> Result<()> {
    let x = nest.take(0);
    let crossing = nest.closer_than(&x, SOURCE);
    let y = nest.take(crossing.unwrap_or(0));
    let profile = gpu.profile();
    let route = match source {
        Source::Pattern(_) => Route::Pattern,
        _ if crossing.is_some() && profile.processor == Processor::Gpu => Route::Staged,
        _ => Route::Direct,
    };
    let mover = Mover { word, route };
    let kernel = gpu.untraced_kernel(&mover, profile.group_size(), |b| mover.write(b))?;

    let on_host = nest.axes.drain(nest.axes.len().min(OUTER_AXES)..);
    let on_host = Nest::new(nest.origin, on_host);
    let share = match profile.processor {
        Processor::Gpu => Share::of_team(GPU_WORDS, 1, kernel.group_size()),
        Processor::Cpu => Share::alone(CPU_WORDS),
    };
    let tiles = Tiles::new([x.len, y.len], nest.len(), share, crossing.is_some());
    let in_lanes = |axis: &Axis<Pair>| axis.strides.map(|bytes| bytes / word.lane.size() as isize);

    (0..on_host.len()).try_for_each(|position| {
        let (starts, mut arguments) = (on_host.at(position), Arguments::new());
        arguments.buffer(target, starts[TARGET] as usize, Access::Write);
        for (axis, len) in [x, y].iter().zip(tiles.grid()) {
            arguments.axis(len, in_lanes(axis));
        }
        tiles.pass(&mut arguments);
        arguments.scalar(nest.axes.len() as u64);
        for axis in &nest.axes {
            arguments.axis(axis.len as u64, in_lanes(axis));
        }
        arguments.skip((OUTER_AXES - nest.axes.len()) * AXIS_ARGUMENTS);
        match source {
            Source::Memory(storage) => {
                arguments.buffer(storage, starts[SOURCE] as usize, Access::Read);
            }
            Source::Pattern(pattern) => {
                let lanes = pattern.chunks(word.lane.size());
                let unused = PATTERN_LANES - lanes.len();
                lanes.for_each(|lane| arguments.scalar(integer(lane)));
                arguments.skip(unused);
            }
        }
        // SAFETY: the kernel walks these axes, for which the caller vouches.
        unsafe { gpu.launch(&kernel, tiles.groups(kernel.group_size()), &mut arguments) }
    })
}

/// The unsigned integer that has these bytes.
fn integer(bytes: &[u8]) -> u64 {
    let append = |number, &byte| number << 8 | u64::from(byte);
    match cfg!(target_endian = "big") {
        true => bytes.iter().fold(0, append),
        false => bytes.iter().rev().fold(0, append),
    }
}

/// How words get to the target.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Route {
    Direct,
    /// Through group memory, from a source that runs across the target.
    Staged,
    /// From the arguments.
    Pattern,
}

/// Stands for one of the kernels.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Mover {
    word: Word,
    route: Route,
}

impl Mover {
    fn write<'b>(self, b: &'b Builder) {
        let Word { lane, lanes } = self.word;
        let (target, sides) = (b.buffer(lane, Access::Write), b.axes(2, 2));
        let tile = Tile::declare(b, &sides);
        let corner = moved(&plane_offsets(tile.plane), &sides, &tile.corner);
        let at = |point: [Value<'b>; 2], side: usize| {
            let steps = point.map(|steps| steps.cast(Type::I64));
            offset(corner[side], &sides, &steps, side)
        };
        let read: &dyn Fn(Value<'b>) -> Vec<Value<'b>> = if self.route == Route::Pattern {
            let table = b.table(PATTERN_LANES);
            &move |first| (0..lanes).map(|k| table(first + k).cast(lane)).collect()
        } else {
            let source = b.buffer(lane, Access::Read);
            &move |first| source.load_vector(first, lanes)
        };
        let load = |point| read(at(point, SOURCE));
        let store = |point, word: &[Value<'b>]| target.store_vector(at(point, TARGET), word);

        if b.profile().processor == Processor::Cpu {
            return tile.for_each_row(|[_, y]| {
                let len = tile.size[0].cast(Type::I64);
                b.count(0, len, 1, |x| store([x, y], &load([x, y])));
            });
        }
        let points = tile.slots(GPU_WORDS, 1);
        let words: Vec<_> = if self.route == Route::Staged {
            let staged = tile.stage(GPU_WORDS, &vec![lane; lanes], &load);
            points.iter().copied().map(staged).collect()
        } else {
            points
                .iter()
                .map(|&point| load(tile.nearest(point)))
                .collect()
        };
        for (point, word) in points.into_iter().zip(words) {
            b.when(tile.owns(point), || store(point, &word));
        }
    }
}

/// Declares the outer axes, and gives both sides' offsets at position `plane` along them.
fn plane_offsets(plane: Value<'_>) -> [Value<'_>; 2] {
    let b = plane.builder();
    let (rank, table) = (b.scalar(Type::U32), b.table(OUTER_AXES * AXIS_ARGUMENTS));
    let (left, offsets) = (
        b.variable(plane),
        [(); 2].map(|()| b.variable(plane.alike(0))),
    );
    b.count_cold(rank, |depth| {
        let (first, mut field) = (depth * AXIS_ARGUMENTS, 0);
        let axis = DeviceAxis::read(offsets.len(), || {
            field += 1;
            table(first + (field - 1))
        });
        let (above, coordinate) = axis.divide(left.get());
        left.set(above);
        for (offset, stride) in offsets.into_iter().zip(axis.strides) {
            offset.set(offset.get() + coordinate * stride);
        }
    });
    offsets.map(|offset| offset.get())
}

/// Every kernel that [`copy`] and [`fill`] can ask a GPU for.
#[cfg(feature = "cuda")]
pub(crate) fn kernels(profile: super::profile::Profile) -> Vec<super::ir::Kernel> {
    let words = (0..=VECTOR_BYTES.ilog2()).map(|bits| Word::of(1 << bits));
    let routes = [Route::Direct, Route::Staged, Route::Pattern];
    let movers = words.flat_map(|word| routes.map(|route| Mover { word, route }));
    let write = |mover: Mover| Builder::write(profile, profile.group_size(), &|b| mover.write(b));
    movers.map(write).collect()
}
