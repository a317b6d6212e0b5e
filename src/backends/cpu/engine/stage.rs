//! Brings a tile of each operand to the inner loop, and takes its results away.

use smallvec::SmallVec;

use super::operand::{Form, Operand, Role, Strides};
use super::scratch::Scratch;
use crate::backends::cpu::copy::{Route, Stores};
use crate::layout::nest::{Axis, Nest, Pair};
use crate::layout::tiles::{Extent, SHORT_RUN, TileShape};
use crate::simd::{self, CACHE_LINE, Isa};

/// Runs this long repay a call each, so that an operand is not repeated to join them.
const LONG_RUN: usize = 8 * SHORT_RUN;

/// Dense rows, each `pitch` bytes after the one before.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Strip {
    pub(in crate::backends::cpu) first: *mut u8,
    pub(in crate::backends::cpu) pitch: isize,
}

impl Strip {
    #[inline(always)]
    pub(in crate::backends::cpu) fn row(self, row: usize) -> *mut u8 {
        self.first.wrapping_offset(row as isize * self.pitch)
    }
}

/// One thread's way to the tiles of some operands.
pub(in crate::backends::cpu) struct Stages<'a> {
    frame: Frame<'a>,
    stages: Vec<Stage<'a>>,
    /// Where the inner loop finds each operand.
    arrays: SmallVec<[*mut u8; 6]>,
}

/// What the stages share.
struct Frame<'a> {
    isa: Isa,
    shape: &'a TileShape<Strides>,
    /// The positions in one step along the cut axis.
    inside: usize,
    /// Whether every operand's rows follow each other, so that a tile of full width is one run.
    joins_rows: bool,
    scratch: *mut u8,
}

struct Stage<'a> {
    operand: Operand<'a>,
    track: usize,
    is_dense: bool,
    /// In elements, between the rows that the inner loop sees. 0 if they are all the same.
    pitch: isize,
    /// Where in the scratch memory the inner loop's elements are, unless they are used in place.
    staged: Option<usize>,
    /// Where 16-bit floats are, if they are packed as well as converted.
    halves: Option<usize>,
    /// The input's tile that is staged now. One that repeats is packed only once.
    held: Option<(isize, Extent)>,
    /// For the few extents that tiles have.
    routes: Vec<(Extent, Route)>,
}

impl<'a> Stages<'a> {
    /// The operands have the tracks of `shape` from `first_track` on. Call [`attach`](Self::attach) next.
    pub(in crate::backends::cpu) fn new(
        isa: Isa,
        shape: &'a TileShape<Strides>,
        first_track: usize,
        operands: &[Operand<'a>],
        scratch: &mut Scratch,
    ) -> Self {
        let (run, height) = (shape.run(), shape.rows.len);
        let tracks = || (first_track..).zip(operands);
        let joining_is_free = |(track, operand)| match shape.rows.stride(track) {
            0 => run < LONG_RUN,
            stride => {
                stride == run as isize
                    || !Self::is_in_place(shape, track, operand) && run < LONG_RUN
            }
        };
        let joins_rows = height > 1 && (run < SHORT_RUN || tracks().all(joining_is_free));

        let stages = tracks().map(|(track, &operand)| {
            let (stride, size) = (shape.rows.stride(track), operand.computed_size());
            let is_dense = shape.has_dense_runs(track) && (!joins_rows || stride == run as isize);
            let mut stage = Stage {
                operand,
                track,
                is_dense,
                pitch: stride,
                staged: None,
                halves: None,
                held: None,
                routes: Vec::new(),
            };
            if !is_dense || !operand.is_usable_in_place() {
                // Rows that are a power of two apart would compete for a few places in the cache.
                let padded =
                    (run.next_multiple_of(CACHE_LINE / size.min(CACHE_LINE)) * size) | CACHE_LINE;
                let pitch = match stride {
                    _ if joins_rows => run,
                    0 => 0,
                    _ => padded / size,
                };
                let len = (height - 1) * pitch + run;
                stage.pitch = pitch as isize;
                stage.staged = Some(scratch.reserve(len * size));
                stage.halves =
                    (operand.is_half() && !is_dense).then(|| scratch.reserve(len * operand.size));
            }
            stage
        });
        Self {
            stages: stages.collect(),
            arrays: SmallVec::from_elem(std::ptr::null_mut(), operands.len()),
            frame: Frame {
                isa,
                shape,
                inside: shape.whole.len(),
                joins_rows,
                scratch: std::ptr::null_mut(),
            },
        }
    }

    /// Whether a tile of one row of this operand needs no scratch memory.
    pub(in crate::backends::cpu) fn is_in_place(
        shape: &TileShape<Strides>,
        track: usize,
        operand: &Operand<'_>,
    ) -> bool {
        operand.is_usable_in_place() && shape.has_dense_runs(track)
    }

    /// `scratch` is what the [`Scratch`] that was given to `new` allocated.
    pub(in crate::backends::cpu) fn attach(&mut self, scratch: *mut u8) {
        self.frame.scratch = scratch;
    }

    /// Stages the first operand, an input, and gives its rows.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline]
    pub(in crate::backends::cpu) unsafe fn first_input(
        &mut self,
        offsets: &[isize],
        extent: Extent,
    ) -> Strip {
        let stage = &mut self.stages[0];
        Strip {
            // SAFETY: the caller's promise.
            first: unsafe { stage.enter(&self.frame, offsets[stage.track], extent) },
            pitch: stage.pitch * stage.operand.computed_size() as isize,
        }
    }

    /// Calls `inner` with a dense array for each operand, the number of the row that they start
    /// with, and their length, until the tile is covered. It must write all of each output.
    ///
    /// # Safety
    /// The operands are valid, and the tile that starts at `offsets` is within them. `extent` is at
    /// most the shape's. The scratch memory is attached and still there.
    #[inline]
    pub(in crate::backends::cpu) unsafe fn run(
        &mut self,
        offsets: &[isize],
        extent: Extent,
        mut inner: impl FnMut(&[*mut u8], usize, usize),
    ) {
        let arrays = &mut self.arrays[..];
        for (array, stage) in arrays.iter_mut().zip(&mut self.stages) {
            // SAFETY: the caller's promise.
            *array = unsafe { stage.enter(&self.frame, offsets[stage.track], extent) };
        }
        let (runs, len) = self.frame.runs(extent);
        for row in 0..runs {
            inner(arrays, row, len);
            for (array, stage) in arrays.iter_mut().zip(&self.stages) {
                *array = array.wrapping_offset(
                    stage
                        .pitch
                        .wrapping_mul(stage.operand.computed_size() as isize),
                );
            }
        }
        for stage in &mut self.stages {
            if let Some(staged) = stage.staged.filter(|_| stage.operand.role != Role::Input) {
                // SAFETY: the caller's promise, and `inner` has written the tile.
                unsafe { stage.transfer(&self.frame, staged, offsets[stage.track], extent) };
            }
        }
    }
}

impl Drop for Stages<'_> {
    fn drop(&mut self) {
        if self
            .stages
            .iter()
            .any(|stage| stage.operand.role == Role::StagedOutput(Stores::Streamed))
        {
            simd::finish_streaming();
        }
    }
}

impl Frame<'_> {
    /// How many runs cover a tile, and their length.
    #[inline]
    fn runs(&self, Extent { width, height }: Extent) -> (usize, usize) {
        match self.joins_rows && width == self.shape.cut.len {
            true => (1, height * width * self.inside),
            false => (height, width * self.inside),
        }
    }
}

// Each unsafe method has the contract of `Stages::run`.
#[allow(clippy::missing_safety_doc)]
impl Stage<'_> {
    /// Where the inner loop finds the tile.
    #[inline]
    unsafe fn enter(&mut self, frame: &Frame<'_>, offset: isize, extent: Extent) -> *mut u8 {
        let Some(staged) = self.staged else {
            return self.operand.at(offset);
        };
        let covers = |(at, held): (isize, Extent)| {
            at == offset && held.width >= extent.width && held.height >= extent.height
        };
        if self.operand.role == Role::Input && !self.held.is_some_and(covers) {
            self.held = Some((offset, extent));
            // SAFETY: the caller's promise.
            unsafe { self.transfer(frame, staged, offset, extent) };
        }
        frame.scratch.wrapping_add(staged)
    }

    /// Moves an input's tile into the scratch memory, or an output's out of it.
    unsafe fn transfer(
        &mut self,
        frame: &Frame<'_>,
        staged: usize,
        offset: isize,
        mut extent: Extent,
    ) {
        if self.pitch == 0 {
            extent.height = 1;
        }
        let (operand, staged) = (self.operand, frame.scratch.wrapping_add(staged));
        let (own, pitch) = (operand.at(offset), self.pitch);
        let convert = |halves: *mut u8, halves_pitch: isize| {
            let (runs, len) = frame.runs(extent);
            for row in 0..runs as isize {
                let (halves, singles) = (
                    halves.wrapping_offset(row * halves_pitch * 2),
                    staged.wrapping_offset(row * pitch * 4),
                );
                // SAFETY: both are dense runs of the tile, and the one that is read is initialised.
                unsafe { operand.convert(frame.isa, halves, singles, len) };
            }
        };
        if operand.is_half() && self.is_dense {
            return convert(own, frame.shape.rows.stride(self.track));
        }
        let halves = self.halves.map(|halves| frame.scratch.wrapping_add(halves));
        let (packed, convert) = (halves.unwrap_or(staged), || {
            halves.map(|halves| convert(halves, pitch))
        });
        // SAFETY: the route pairs the tile's elements with the places that `new` reserved, and
        // dropping the stages finishes streaming.
        unsafe {
            match (operand.form, operand.role) {
                (Form::Index, _) => self.count(frame, staged.cast(), offset, extent),
                (_, Role::Input) => {
                    self.route(frame, extent)
                        .copy(frame.isa, packed, own, Stores::Cached);
                    convert();
                }
                (_, role) => {
                    let stores = if let Role::StagedOutput(stores) = role {
                        stores
                    } else {
                        Stores::Cached
                    };
                    convert();
                    self.route(frame, extent)
                        .copy(frame.isa, own, packed, stores);
                }
            }
        }
    }

    /// Writes each position's own offset.
    unsafe fn count(&self, frame: &Frame<'_>, staged: *mut i64, offset: isize, extent: Extent) {
        let mut nest = Nest::new([0, offset], self.axes(frame, extent));
        let run = nest.take(0);
        nest.for_each(0..nest.len(), |&[at, first]| {
            for step in 0..run.len as isize {
                // SAFETY: the place is within the tile.
                unsafe {
                    staged
                        .offset(at + step * run.target())
                        .write((first + step * run.source()) as i64)
                };
            }
        });
    }

    /// The axes of a tile, with the strides in the scratch memory and the operand's, in elements.
    fn axes(&self, frame: &Frame<'_>, extent: Extent) -> impl Iterator<Item = Axis<Pair>> {
        let mut dense = 1;
        let run = frame.shape.run_axes(extent.width).map(move |(len, axis)| {
            let strides = [dense, axis.stride(self.track)];
            dense *= len as isize;
            Axis { len, strides }
        });
        run.chain([Axis {
            len: extent.height,
            strides: [self.pitch, frame.shape.rows.stride(self.track)],
        }])
    }

    fn route(&mut self, frame: &Frame<'_>, extent: Extent) -> &Route {
        let known = self.routes.iter().position(|route| route.0 == extent);
        let index = known.unwrap_or_else(|| {
            let size = self.operand.size;
            let axes = self
                .axes(frame, extent)
                .filter(|axis| axis.len > 1)
                .map(|mut axis| {
                    axis.strides = axis.strides.map(|stride| stride * size as isize);
                    if self.operand.role != Role::Input {
                        axis.strides.reverse();
                    }
                    axis
                });
            let route = Route::new(Nest::of_copy(axes), size);
            self.routes.push((extent, route));
            self.routes.len() - 1
        });
        &self.routes[index].1
    }
}
