//! Carries out a sweep.

use std::ops::Range;

use super::folder::Joined;
use super::grouping::Strides;
use super::loops::{Batch, Partials};
use super::sweep::{Columns, Sweep};
use crate::backends::cpu::engine::{Operand, Scratch, Stages, should_join};
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::error::Result;
use crate::layout::nest::{Tracks, passes};
use crate::layout::strip::{MAX_GROUP, Strip, Tile};
use crate::layout::tiles::Extent;

/// Fewer values than this may all be in the core's own cache, where prefetching only costs.
const MIN_PREFETCHED_BYTES: usize = 2 << 20;

/// Writes the totals of each piece after those of the last, or with `finish` the results.
///
/// # Safety
/// The sweep's inputs are valid, and are those that its folding reads. `output` is valid and row-major,
/// with room for what is written. To `finish`, there is one piece.
#[inline]
pub(super) unsafe fn run(sweep: &Sweep<'_>, output: Operand<'_>, finish: bool) -> Result<()> {
    let (folding, grouping, groups) = (sweep.folding, sweep.grouping, &sweep.groups);
    let (results, count) = (grouping.kept.len(), groups.count());
    let skips_totals =
        finish && sweep.columns.is_some() && grouping.blocks.count() == 1 && folding.half.is_none();
    let mut outputs = [Operand::UNUSED; OPERANDS];
    outputs[OUTPUT] = output;

    let work = |parts| {
        let mut scratch = Scratch::new();
        let mut outputs = Stages::new(
            folding.engine.isa,
            &groups.shape,
            &outputs,
            false,
            MAX_GROUP,
            &mut scratch,
        );
        let (mut walker, start) = Walker::new(sweep, &mut scratch)?;
        outputs.attach(start);
        for (piece, part) in passes(parts, count) {
            groups.for_each(part, 1, |&group, extent| {
                let (mut place, blocks) = (group, grouping.piece(piece));
                place[OUTPUT] += (piece * results) as isize;
                // SAFETY: the caller's promise, and this piece of these results is only this
                // thread's. `reduce` writes the totals that are then read.
                unsafe {
                    outputs.with_tile(&place, extent, |tile| {
                        let out = tile.strips[OUTPUT].first;
                        let totals = if finish { walker.totals } else { out };
                        walker.reduce(
                            group,
                            extent.width,
                            blocks,
                            totals,
                            skips_totals.then_some(out),
                        );
                        if finish && !skips_totals {
                            folding.finish(totals, out, tile.len);
                        }
                    });
                }
            });
        }
        Ok(())
    };
    let (len, parts) = (results * grouping.len, grouping.pieces * count);
    folding.engine.split(sweep.inputs, len, parts, &work)
}

/// One thread's part in a sweep. The pointers are its scratch memory.
struct Walker<'a> {
    sweep: &'a Sweep<'a>,
    inputs: Stages<'a, OPERANDS>,
    values: *mut u8,
    partials: Partials,
    totals: *mut u8,
}

// Each unsafe method needs what `run` does, and offsets and extents from the sweep's tilings.
#[allow(clippy::missing_safety_doc)]
impl<'a> Walker<'a> {
    /// Allocates `scratch`, and gives its address too.
    #[inline(always)]
    fn new(sweep: &'a Sweep<'a>, scratch: &mut Scratch) -> Result<(Self, *mut u8)> {
        let (engine, traits) = (sweep.folding.engine, sweep.folding.folder.traits());
        let (short_row, values) = match sweep.folding.evaluator {
            Some(_) => (
                engine.tile_size(sweep.inputs).short_row,
                sweep.tile.run() * sweep.tile.rows.len,
            ),
            None => (0, 0),
        };
        let mut inputs = Stages::new(
            engine.isa,
            &sweep.tile,
            sweep.inputs,
            should_join(&sweep.tile, sweep.inputs, short_row),
            MAX_GROUP,
            scratch,
        );
        let group = sweep.groups.shape.run();
        let partials = sweep.columns.map_or(0, |columns| columns.lanes * group);
        let values = scratch.reserve(values * traits.value);
        let tags = scratch.reserve(partials * traits.tag);
        let partials = scratch.reserve(partials * traits.partial);
        let totals = scratch.reserve(group * traits.total);
        let start = scratch.allocate()?;
        inputs.attach(start);
        if sweep.grouping.kept.len() * sweep.grouping.len * traits.value >= MIN_PREFETCHED_BYTES {
            inputs.stream();
        }
        let at = |offset| start.wrapping_add(offset);
        let partials = Partials {
            values: at(partials),
            tags: at(tags),
        };
        Ok((
            Self {
                sweep,
                inputs,
                values: at(values),
                partials,
                totals: at(totals),
            },
            start,
        ))
    }

    /// Works out the `totals` of some blocks, for the results at `group`. Going down columns, it can
    /// instead write the `outputs` of the only block.
    unsafe fn reduce(
        &mut self,
        group: Strides,
        width: usize,
        blocks: Range<usize>,
        totals: *mut u8,
        outputs: Option<*mut u8>,
    ) {
        let (sweep, mut is_first) = (self.sweep, true);
        let (folder, isa) = (sweep.folding.folder, sweep.folding.engine.isa);
        let (tiling, results) = (
            &sweep.grouping.blocks,
            sweep.groups.shape.whole.len() * width,
        );
        let (inside, block) = (tiling.shape.whole.len(), tiling.shape.run());
        tiling.for_each(blocks, sweep.span, |start, mut extent| {
            let (position, mut offsets) = (start[OUTPUT] as usize, group);
            offsets.advance(start, 1);
            // SAFETY: the tiles are within these blocks of these results, and the scratch memory has
            // room for a tile's values and a group's partial results.
            unsafe {
                if let Some(columns) = &sweep.columns {
                    self.fill_lanes(columns, offsets, width, inside * extent.width);
                    let into = outputs.map_or(Joined::Totals { totals, is_first }, Joined::Outputs);
                    folder.join_lanes(isa, self.partials, columns.lanes, position, into, results);
                } else {
                    extent.height = width;
                    self.with_values(&offsets, extent, |tile| {
                        folder.along_rows(isa, Batch::new(tile, position, is_first), block, totals)
                    });
                }
            }
            is_first = false;
        });
    }

    /// Combines a block of `len` rows into the partial results of each lane, in the order of `lanes`.
    unsafe fn fill_lanes(&mut self, columns: &Columns, block: Strides, width: usize, len: usize) {
        let (sweep, partials, lanes) = (self.sweep, self.partials, columns.lanes);
        let (folder, isa) = (sweep.folding.folder, sweep.folding.engine.isa);
        let (traits, results) = (folder.traits(), sweep.groups.shape.whole.len() * width);
        let mut absorb = |position: usize, lane: usize, height: usize, is_first: bool| {
            let (width, mut offsets) = (
                if columns.are_narrow {
                    lanes - lane
                } else {
                    width
                },
                block,
            );
            offsets.advance(&columns.step, position as isize);
            // SAFETY: the rows are within the block, and each lane is started before it is added to.
            unsafe {
                let partials = Partials {
                    values: partials.values.add(lane * results * traits.partial),
                    tags: partials.tags.add(lane * results * traits.tag),
                };
                self.with_values(&offsets, Extent { width, height }, |tile| {
                    folder.down_columns(isa, Batch::new(tile, position, is_first), partials)
                });
            }
        };
        let (turns, rest, height) = (len / lanes, len % lanes, sweep.tile.rows.len);
        if turns == 0 {
            // SAFETY: the scratch memory has room for every lane.
            unsafe { folder.clear(partials, lanes * results) };
        }
        let together = if columns.are_narrow { lanes } else { 1 };
        for lane in (0..lanes).step_by(together) {
            for turn in (0..turns).step_by(height) {
                absorb(
                    turn * lanes + lane,
                    lane,
                    height.min(turns - turn),
                    turn == 0,
                );
            }
        }
        for lane in (lanes - rest..lanes).step_by(together) {
            absorb(len - (lanes - lane), lane, 1, false);
        }
    }

    /// Lends `fold` the tile at `offsets`, as the folder reads it.
    #[inline]
    unsafe fn with_values(
        &mut self,
        offsets: &Strides,
        extent: Extent,
        fold: impl FnOnce(&Tile<OPERANDS>),
    ) {
        let (folding, shape, values) = (self.sweep.folding, &self.sweep.tile, self.values);
        let evaluate_and_fold = |tile: &mut Tile<OPERANDS>| {
            let Some(evaluator) = folding.evaluator else {
                return fold(tile);
            };
            let pitch = shape.run() * folding.folder.traits().value;
            (tile.strips[OUTPUT], tile.streams) = (Strip::dense(values, pitch as isize), false);
            // SAFETY: the tile has the evaluator's inputs, and the scratch memory room for its values.
            unsafe { evaluator.run(folding.engine.isa, tile) };
            fold(&Tile {
                strips: [tile.strips[OUTPUT]; _],
                height: extent.height,
                len: shape.whole.len() * extent.width,
                streams: false,
            });
        };
        // SAFETY: the caller's promise.
        unsafe { self.inputs.with_tile(offsets, extent, evaluate_and_fold) };
    }
}
