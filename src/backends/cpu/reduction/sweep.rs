//! Walks a reduction's values along rows or down columns, whichever follows their memory.

use std::ops::Range;

use super::folder::{Batch, Folder};
use super::grouping::{BLOCK, Grouping};
use super::lanes::lanes_for;
use crate::backends::cpu::engine::{self, Engine, Operand, Scratch, Stages, Strides, Strip};
use crate::error::Result;
use crate::layout::nest::{Axis, Nest, Tracks, passes};
use crate::layout::tiles::{Extent, SHORT_RUN, TileShape, Tiling};

/// How many blocks of values that are read in place go to one call.
const BLOCKS_IN_PLACE: usize = 64;

/// The most bytes of partial results for columns that are taken one lane at a time, and all at once.
const WIDE_PARTIALS: usize = 128 << 10;
const NARROW_PARTIALS: usize = 32 << 10;

/// Fills the array at its second argument from the inputs' arrays.
pub(in crate::backends::cpu) type Evaluate<'a> = dyn Fn(&[*mut u8], *mut u8, usize) + Sync + 'a;

/// A reduction with its types erased. To be *valid*, so are its inputs, and the folder takes what
/// `evaluate` makes of them. That may be called as the engine calls an inner loop.
pub(in crate::backends::cpu) struct Job<'a> {
    pub(in crate::backends::cpu) engine: Engine,
    pub(in crate::backends::cpu) folder: &'a dyn Folder,
    pub(in crate::backends::cpu) inputs: &'a [Operand<'a>],
    /// `None` if the values are the first input's elements.
    pub(in crate::backends::cpu) evaluate: Option<&'a Evaluate<'a>>,
}

enum Direction {
    /// A tile's runs are up to `span` blocks, and its rows are results.
    AlongRows { span: usize },
    /// A tile's runs are results, and its rows are turns of one lane along `step`. For `narrow`
    /// columns, a run is the results in every lane.
    DownColumns { step: Strides, narrow: bool },
}

pub(super) struct Sweep<'a> {
    job: &'a Job<'a>,
    grouping: &'a Grouping,
    direction: Direction,
    lanes: usize,
    /// The results, in groups that are worked out together.
    groups: Tiling<Strides>,
    /// The values that are fetched together.
    tile: TileShape<Strides>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(job: &'a Job<'a>, grouping: &'a Grouping) -> Self {
        let (traits, blocks) = (job.folder.traits(), &grouping.blocks.shape);
        let mut kept = grouping.kept.clone();
        let mut block = Nest::new(
            kept.origin.zeroed(),
            blocks.whole.axes.iter().chain([&blocks.cut]).cloned(),
        );
        let (step, mut lanes) = (block.take(0), lanes_for(blocks.run()));

        // The input that is repeated least has the most to read.
        let axes = || kept.axes.iter().chain([&step]);
        let distinct = |&track: &usize| {
            axes()
                .filter(|axis| axis.stride(track) != 0)
                .map(|axis| axis.len)
                .product::<usize>()
        };
        let leader = (0..job.inputs.len())
            .rev()
            .max_by_key(distinct)
            .unwrap_or(0);
        if kept.axes.iter().all(|axis| axis.stride(leader) != 0) {
            kept.follow(leader);
        }
        let first = kept.clone().take(0);
        let is_crossed = |track| first.len > 1 && first.spacing(track) < step.spacing(track);
        let has_columns = match lanes {
            1 => kept.len() >= step.len,
            // Positions are not tracked across lanes, which narrow columns need.
            _ => {
                is_crossed(leader)
                    && block.axes.is_empty()
                    && (!traits.finds_position || first.len >= SHORT_RUN / 2)
            }
        };

        let mut size = engine::tile_size(job.inputs);
        let is_in_place = |tile: &TileShape<Strides>| {
            job.evaluate.is_none() && Stages::is_in_place(tile, 0, &job.inputs[0])
        };
        let (direction, groups, tile);
        if has_columns && block.axes.is_empty() {
            let is_flat = first.stride(leader) == 1 && step.stride(leader) == first.len as isize;
            let fits = first.len * lanes * traits.partial <= NARROW_PARTIALS;
            let narrow =
                lanes > 1 && !traits.finds_position && (first.len < SHORT_RUN || is_flat && fits);
            if !narrow && (traits.any_order || traits.finds_position) {
                lanes = 1;
            }
            let widest = (WIDE_PARTIALS / lanes / traits.partial).min(BLOCK);
            groups = match narrow {
                true => Tiling::in_order(kept, 0, first.len),
                false => Tiling::in_order(kept, SHORT_RUN - 1, widest),
            };
            let mut shape = groups.shape.clone();
            if narrow {
                shape.whole.axes.push(std::mem::replace(
                    &mut shape.cut,
                    Axis {
                        len: lanes,
                        ..step.clone()
                    },
                ));
            }
            shape.rows = Axis {
                len: step.len / lanes,
                strides: step.strides.zeroed(),
            };
            shape.rows.strides.advance(&step.strides, lanes as isize);
            if !is_in_place(&shape) {
                let rows = if lanes == 1 && step.len < 8 {
                    step.len
                } else {
                    size.usual / shape.run()
                };
                shape.rows.len = shape.rows.len.min(rows.max(if narrow { 1 } else { 4 }));
            }
            (direction, tile) = (
                Direction::DownColumns {
                    step: step.strides,
                    narrow,
                },
                shape,
            );
        } else {
            let mut shape = blocks.clone();
            let span = if is_in_place(&shape) {
                BLOCKS_IN_PLACE
            } else {
                1
            };
            if (0..job.inputs.len()).any(|track| step.stride(track) != 0 && is_crossed(track)) {
                size.usual = size.crossing.min(shape.run() * SHORT_RUN).max(size.usual);
            }
            let height = if span > 1 {
                span * BLOCK / grouping.len
            } else {
                size.usual / shape.run()
            };
            groups = Tiling::in_order(kept, 0, height.min(BLOCK));
            shape.cut.len = grouping.blocks.width_of(span);
            shape.rows = groups.shape.cut.clone();
            (direction, tile) = (Direction::AlongRows { span }, shape);
        }
        Self {
            job,
            grouping,
            direction,
            lanes,
            groups,
            tile,
        }
    }

    /// Writes the totals of each piece after those of the last, or with `finish` the results.
    ///
    /// # Safety
    /// The job is valid, and so is `output`, which is row-major and has room for them. To `finish`,
    /// there is one piece.
    pub(super) unsafe fn run(&self, output: &Operand<'_>, finish: bool) -> Result<()> {
        let Self { job, grouping, .. } = *self;
        let (isa, traits, track) = (job.engine.isa, job.folder.traits(), job.inputs.len());
        let (results, group) = (grouping.kept.len(), self.groups.shape.run());
        let parts = grouping.pieces * self.groups.count();
        job.engine
            .split(job.inputs, results * grouping.len, parts, &|parts| {
                let mut scratch = Scratch::new();
                let mut inputs = Stages::new(isa, &self.tile, 0, job.inputs, &mut scratch);
                let mut outputs =
                    Stages::new(isa, &self.groups.shape, track, &[*output], &mut scratch);
                let places = [
                    job.evaluate
                        .map_or(0, |_| self.tile.run() * self.tile.rows.len * traits.value),
                    if let Direction::DownColumns { .. } = self.direction {
                        self.lanes * group * traits.partial
                    } else {
                        0
                    },
                    group * traits.total,
                ]
                .map(|bytes| scratch.reserve(bytes));
                let start = scratch.allocate()?;
                let [values, partials, totals] = places.map(|offset| start.wrapping_add(offset));
                inputs.attach(start);
                outputs.attach(start);
                let offsets = grouping.kept.origin.clone();
                let mut walker = Walker {
                    sweep: self,
                    inputs,
                    offsets,
                    values,
                    partials,
                    totals,
                };

                for (piece, groups) in passes(parts, self.groups.count()) {
                    self.groups.for_each(groups, 1, |offsets, extent| {
                        // SAFETY: the caller's promise, and this piece of these results is only this
                        // thread's. `reduce` writes the totals that are then read.
                        unsafe {
                            walker.reduce(offsets, extent.width, grouping.piece(piece));
                            walker.offsets[track] = offsets[track] + (piece * results) as isize;
                            outputs.run(&walker.offsets, extent, |out, _, len| match finish {
                                true => job.folder.finish(isa, totals, out[0], len),
                                false => {
                                    out[0].copy_from_nonoverlapping(totals, len * traits.total)
                                }
                            });
                        }
                    });
                }
                Ok(())
            })
    }
}

/// One thread's part in a sweep. The pointers are its scratch memory.
struct Walker<'a> {
    sweep: &'a Sweep<'a>,
    inputs: Stages<'a>,
    /// Where the next tile starts.
    offsets: Strides,
    values: *mut u8,
    partials: *mut u8,
    totals: *mut u8,
}

// For each unsafe method: the job is valid, and the offsets and extents come from the sweep's tilings.
#[allow(clippy::missing_safety_doc)]
impl Walker<'_> {
    /// Works out the totals of some blocks, for the group of results at `group`.
    unsafe fn reduce(&mut self, group: &Strides, width: usize, blocks: Range<usize>) {
        let Sweep {
            job,
            grouping,
            direction,
            lanes,
            groups,
            ..
        } = self.sweep;
        let (isa, shape, results) = (
            job.engine.isa,
            &grouping.blocks.shape,
            groups.shape.whole.len() * width,
        );
        let (inside, block) = (shape.whole.len(), shape.run());
        let span = if let Direction::AlongRows { span } = direction {
            *span
        } else {
            1
        };
        let mut is_first = true;
        grouping.blocks.for_each(blocks, span, |start, extent| {
            let (len, position) = (inside * extent.width, start[job.inputs.len()] as usize);
            self.offsets.copy_from_slice(group);
            self.offsets.advance(start, 1);
            // SAFETY: the tiles are within these blocks of these results, and the scratch memory has
            // room for a tile's values and a group's partial results and totals.
            unsafe {
                if let Direction::DownColumns { step, narrow } = direction {
                    self.fill_lanes(step, *narrow, width, len);
                    let values = Strip {
                        first: self.partials,
                        pitch: 0,
                    };
                    let batch = Batch {
                        values,
                        len: results,
                        height: *lanes,
                        position,
                        is_first,
                    };
                    job.folder.join_lanes(isa, &batch, self.totals);
                } else {
                    let values = self.fetch(Extent {
                        height: width,
                        ..extent
                    });
                    let batch = Batch {
                        values,
                        len,
                        height: width,
                        position,
                        is_first,
                    };
                    job.folder
                        .along_rows(isa, &batch, block, *lanes, self.totals);
                }
            }
            is_first = false;
        });
    }

    /// Combines a block of `len` rows into the partial results of each lane, in the order of `lanes`.
    unsafe fn fill_lanes(&mut self, step: &Strides, narrow: bool, width: usize, len: usize) {
        let Sweep {
            job,
            lanes,
            groups,
            tile,
            ..
        } = self.sweep;
        let (lanes, results) = (*lanes, groups.shape.whole.len() * width);
        let (turns, rest, together) = (len / lanes, len % lanes, if narrow { lanes } else { 1 });
        let (partials, lane_bytes) = (self.partials, results * job.folder.traits().partial);
        let mut at = 0;
        let mut absorb = |row: usize, lane: usize, height: usize, is_first: bool| {
            let count = together.min(lanes - lane);
            self.offsets.advance(step, row as isize - at as isize);
            at = row;
            // SAFETY: the rows are within the block, and each lane is started before it is added to.
            unsafe {
                let values = self.fetch(Extent {
                    width: if narrow { count } else { width },
                    height,
                });
                let batch = Batch {
                    values,
                    len: count * results,
                    height,
                    position: row,
                    is_first,
                };
                job.folder
                    .down_columns(job.engine.isa, &batch, partials.add(lane * lane_bytes));
            }
        };
        if turns == 0 {
            // SAFETY: the scratch memory has room for every lane.
            unsafe { job.folder.clear(partials, lanes * results) };
        }
        for lane in (0..lanes).step_by(together) {
            for turn in (0..turns).step_by(tile.rows.len) {
                absorb(
                    turn * lanes + lane,
                    lane,
                    tile.rows.len.min(turns - turn),
                    turn == 0,
                );
            }
        }
        for lane in (lanes - rest..lanes).step_by(together) {
            absorb(len - (lanes - lane), lane, 1, false);
        }
    }

    /// The values of the tile at `self.offsets`, which last until the next call.
    #[inline]
    unsafe fn fetch(&mut self, extent: Extent) -> Strip {
        let Sweep { job, tile, .. } = self.sweep;
        let Some(evaluate) = job.evaluate else {
            // SAFETY: the caller's promise.
            return unsafe { self.inputs.first_input(&self.offsets, extent) };
        };
        let values = Strip {
            first: self.values,
            pitch: (tile.run() * job.folder.traits().value) as isize,
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.inputs.run(&self.offsets, extent, |arrays, row, len| {
                evaluate(arrays, values.row(row), len)
            })
        };
        values
    }
}
