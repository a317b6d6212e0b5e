//! Brings a tile of each operand to the inner loop, and takes its results away.

use std::mem::MaybeUninit;
use std::slice;

use super::operand::{Operand, Role, is_update};
use super::packing::{Shape, has_repeats_in_place, has_runs_in_place};
use super::scratch::Scratch;
use super::sizing::ahead;
use crate::backends::cpu::copy::{FixedRoute, Route};
use crate::layout::nest::{Axis, Nest, Pair};
use crate::layout::strip::{Strip, Tile};
use crate::layout::tiles::Extent;
use crate::simd::{CACHE_LINE, Distance, Isa};

/// One thread's way to the tiles of some operands.
pub(in crate::backends::cpu) struct Stages<'a, const N: usize> {
    isa: Isa,
    shape: &'a Shape<N>,
    operands: &'a [Operand<'a>; N],
    /// The positions in one step along the cut axis.
    inside: usize,
    /// Whether every operand's rows follow each other, so that a tile of full width is one row.
    joins_rows: bool,
    prefetches: bool,
    /// For the operands that are not used in place.
    stages: Vec<Staged>,
    /// The one of those that is packed where the output will be, and not in the scratch memory.
    lodger: Option<usize>,
    scratch: *mut u8,
    tile: Tile<N>,
}

/// An operand's place in the scratch memory.
struct Staged {
    track: usize,
    offset: usize,
    /// The input's tile that is there now. One that repeats is packed only once.
    held: Option<(isize, Extent)>,
    /// For the few extents that tiles have.
    routes: Vec<(Extent, FixedRoute)>,
}

impl<'a, const N: usize> Stages<'a, N> {
    /// With `joins_rows`, operands are packed where their rows do not follow each other. Call
    /// [`attach`](Self::attach) next.
    #[inline]
    pub(in crate::backends::cpu) fn new(
        isa: Isa,
        shape: &'a Shape<N>,
        operands: &'a [Operand<'a>; N],
        joins_rows: bool,
        scratch: &mut Scratch,
    ) -> Self {
        let (run, height) = (shape.run(), shape.rows.len);
        let joins_rows = joins_rows && height > 1;
        let (mut stages, mut strips) = (Vec::new(), [Strip::UNUSED; N]);
        for (track, operand) in operands
            .iter()
            .enumerate()
            .filter(|pair| pair.1.role != Role::Unused)
        {
            let (stride, size, strip) =
                (shape.rows.stride(track), operand.size, &mut strips[track]);
            let is_dense = has_runs_in_place(shape, operands, track);
            strip.repeats =
                !is_dense && !joins_rows && has_repeats_in_place(shape, operands, track);
            if strip.repeats || is_dense && (!joins_rows || stride == run as isize) {
                strip.pitch = stride.wrapping_mul(size as isize);
                if is_dense {
                    strip.ahead = ahead(run * size, strip.pitch, height);
                }
                continue;
            }
            let row = run * size;
            let pitch = match stride {
                _ if joins_rows => row,
                0 => 0,
                // Rows that are a power of two apart would compete for a few places in the cache.
                _ => row.next_multiple_of(CACHE_LINE) | CACHE_LINE,
            };
            strip.pitch = pitch as isize;
            stages.push(Staged {
                track,
                offset: scratch.reserve((height - 1) * pitch + row),
                held: None,
                routes: Vec::new(),
            });
        }
        Self {
            isa,
            shape,
            operands,
            inside: shape.whole.len(),
            joins_rows,
            prefetches: false,
            stages,
            lodger: None,
            scratch: std::ptr::null_mut(),
            tile: Tile {
                strips,
                height: 0,
                len: 0,
                streams: false,
            },
        }
    }

    /// `scratch` is what the [`Scratch`] that was given to `new` allocated. If the operands are far, and
    /// every output is written where it lies and not read first, tiles [stream](Tile::streams).
    pub(in crate::backends::cpu) fn attach(&mut self, scratch: *mut u8, distance: Distance) {
        let operands = self.operands;
        let stages_output = self
            .stages
            .iter()
            .any(|stage| operands[stage.track].is_output());
        self.scratch = scratch;
        self.prefetches = distance != Distance::Near;
        self.tile.streams = distance == Distance::Far && !stages_output && !is_update(operands);
    }

    /// Has an input packed into the output's tile, if it is packed at all and that tile is one run.
    ///
    /// # Safety
    /// [`lodger`](super::packing::lodger) gave it for these operands, and the inner loop can update it.
    pub(super) unsafe fn lodge(&mut self, lodger: Option<usize>) {
        let is_staged = |track| self.stages.iter().any(|stage| stage.track == track);
        // Then both have the same pitch. Scattered rows would be slow to fill if they came from memory.
        let is_one_run = !is_staged(N - 1) && (self.joins_rows || self.shape.rows.len == 1);
        self.lodger = lodger.filter(|&track| is_one_run && is_staged(track));
    }

    /// Lends `inner` the tile that starts at `offsets`. It must write all of each output. It may
    /// use the strips of unused operands, and the inputs' stay good until the next call, except
    /// the lodger's, which the results overwrite.
    ///
    /// # Safety
    /// The operands are valid, and the tile is within them. `extent` is at most the shape's. The
    /// scratch memory is attached and still there.
    #[inline]
    pub(in crate::backends::cpu) unsafe fn with_tile(
        &mut self,
        offsets: &[isize; N],
        extent: Extent,
        inner: impl FnOnce(&mut Tile<N>),
    ) {
        for (track, strip) in self.tile.strips.iter_mut().enumerate() {
            strip.first = self.operands[track].at(offsets[track]);
        }
        (self.tile.height, self.tile.len) =
            match self.joins_rows && extent.width == self.shape.cut.len {
                true => (1, extent.height * extent.width * self.inside),
                false => (extent.height, extent.width * self.inside),
            };
        for index in 0..self.stages.len() {
            let Staged {
                track,
                offset,
                held,
                ..
            } = self.stages[index];
            let (place, held) = match self.lodger == Some(track) {
                true => (self.tile.strips[N - 1].first, None),
                false => (self.scratch.wrapping_add(offset), held),
            };
            self.tile.strips[track].first = place;
            let covers = |(at, held): (isize, Extent)| {
                at == offsets[track] && held.width >= extent.width && held.height >= extent.height
            };
            if !self.operands[track].is_output() && !held.is_some_and(covers) {
                self.stages[index].held = Some((offsets[track], extent));
                // SAFETY: the caller's promise.
                unsafe { self.transfer(index, offsets[track], extent) };
                if let Some((before, _)) = held.filter(|_| self.tile.streams) {
                    self.look_ahead(track, 2 * offsets[track] - before);
                }
            }
        }
        inner(&mut self.tile);
        for index in 0..self.stages.len() {
            let track = self.stages[index].track;
            if self.operands[track].is_output() {
                // SAFETY: the caller's promise, and `inner` has written the tile.
                unsafe { self.transfer(index, offsets[track], extent) };
            }
        }
    }

    /// Has the inner loop ask for a packed input's tile at `next`, so that memory is read while it
    /// writes. It asks for one run, which suits a tile that is reversed or in short steps.
    fn look_ahead(&mut self, track: usize, next: isize) {
        let (shape, operand) = (self.shape, &self.operands[track]);
        let (step, down) = (shape.cut.stride(track), shape.rows.stride(track));
        if step.unsigned_abs() > CACHE_LINE / operand.size {
            return;
        }
        let along = step * shape.cut.len as isize;
        if shape.rows.len == 1 || (0..=2 * along.abs()).contains(&down) {
            let (lowest, strip) = (
                operand.at(next + along.min(0)),
                &mut self.tile.strips[track],
            );
            strip.ahead = lowest.addr().wrapping_sub(strip.first.addr()) as isize;
        }
    }

    /// Packs an input's tile into its strip, or unpacks an output's.
    ///
    /// # Safety
    /// As for [`with_tile`](Self::with_tile), and an output's stage holds the tile.
    unsafe fn transfer(&mut self, index: usize, offset: isize, extent: Extent) {
        let stage = &mut self.stages[index];
        let (operand, strip) = (&self.operands[stage.track], self.tile.strips[stage.track]);
        let (track, own) = (stage.track, operand.at(offset));
        if operand.role == Role::Index {
            let mut nest = Nest::new(
                [0, offset],
                axes(self.shape, track, extent, strip, [operand.size, 1]),
            );
            let run = match nest.axes.first() {
                Some(axis) if axis.target() == operand.size as isize => nest.take(0),
                _ => nest.unit(),
            };
            return nest.for_each(0..nest.len(), |&[at, first]| {
                // SAFETY: the run is within the stage, which is aligned.
                let places =
                    unsafe { slice::from_raw_parts_mut(strip.first.offset(at).cast(), run.len) };
                let mut index = first;
                for place in places {
                    *place = MaybeUninit::new(index as i64);
                    index = index.wrapping_add(run.source());
                }
            });
        }
        let known = stage.routes.iter().position(|route| route.0 == extent);
        let known = known.unwrap_or_else(|| {
            let axes = axes(self.shape, track, extent, strip, [operand.size; 2]).map(|mut axis| {
                if operand.is_output() {
                    axis.strides.reverse();
                }
                axis
            });
            stage.routes.push((
                extent,
                Route::new(self.isa, Nest::of_copy(axes), operand.size)
                    .with_far_source(self.prefetches)
                    .prepare(),
            ));
            stage.routes.len() - 1
        });
        let (target, source) = if operand.is_output() {
            (own, strip.first)
        } else {
            (strip.first, own)
        };
        // SAFETY: the route pairs the tile's elements with the place that `new` reserved, or with
        // the output's tile, which has as many of the same size and is no input's memory.
        unsafe { stage.routes[known].1.copy(target, source) };
    }
}

/// The axes of a track's tile, with its strides in `strip` and in its own memory, in these units.
fn axes<const N: usize>(
    shape: &Shape<N>,
    track: usize,
    extent: Extent,
    strip: Strip,
    units: [usize; 2],
) -> impl Iterator<Item = Axis<Pair>> {
    let [mut dense, unit] = units.map(|unit| unit as isize);
    let run = shape.run_axes(extent.width).map(move |(len, axis)| {
        let strides = [dense, axis.stride(track).wrapping_mul(unit)];
        dense *= len as isize;
        Axis { len, strides }
    });
    let rows = Axis {
        len: if strip.pitch == 0 { 1 } else { extent.height },
        strides: [strip.pitch, shape.rows.stride(track).wrapping_mul(unit)],
    };
    run.chain([rows])
}
