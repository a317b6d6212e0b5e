//! Carries out a sweep.

use std::ops::Range;

use super::columns::Partials;
use super::folding::Folding;
use super::grouping::{Grouping, Strides};
use super::lanes::Batch;
use super::sweep::{Columns, Reach, Sweep};
use crate::backends::cpu::engine::{Operand, Scratch, Stages};
use crate::backends::cpu::threads::Parts;
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::error::Result;
use crate::layout::nest::{Axis, Tracks, passes};
use crate::layout::strip::{Strip, Tile};
use crate::layout::tiles::Extent;
use crate::simd::{Distance, LANE, halves};

/// Writes the totals of each piece after those of the last, or with `finish` the results.
///
/// # Safety
/// The inputs are valid, and are those that the folding reads and the grouping was made for. `output`
/// is valid and row-major, with room for what is written. To `finish`, there is one piece.
#[inline]
pub(super) unsafe fn run(
    folding: &Folding<'_>,
    inputs: &[Operand<'_>; OPERANDS],
    grouping: &Grouping,
    output: Operand<'_>,
    finish: bool,
) -> Result<()> {
    let sweep = &Sweep::new(folding, inputs, grouping, finish);
    let groups = &sweep.groups;
    let (results, count) = (grouping.kept.len(), groups.count());
    let mut outputs = [Operand::UNUSED; OPERANDS];
    outputs[OUTPUT] = output;

    let work = |parts: Parts<'_>| {
        let mut scratch = Scratch::new();
        let mut outputs = Stages::new(
            folding.engine.isa,
            &groups.shape,
            &outputs,
            false,
            &mut scratch,
        );
        let (mut walker, start) = Walker::new(folding, grouping, sweep, &mut scratch)?;
        outputs.attach(start, Distance::Near);
        for (piece, part) in parts.flat_map(|parts| passes(parts, count)) {
            let blocks = grouping.piece(piece);
            groups.for_each(part, 1, |&(mut group), extent| {
                let mut place = group;
                place[OUTPUT] += (piece * results) as isize;
                let fill = |tile: &mut Tile<OPERANDS>| {
                    for out in (0..tile.height).map(|row| tile.strips[OUTPUT].row(row)) {
                        // SAFETY: the caller's promise.
                        unsafe {
                            match finish {
                                true => walker.finish(group, extent.width, out),
                                false => walker.reduce(group, extent.width, blocks.clone(), out),
                            }
                        }
                        group.advance(&groups.shape.rows.strides, 1);
                    }
                };
                // SAFETY: the caller's promise, and this piece of these results is only this thread's.
                unsafe { outputs.with_tile(&place, extent, fill) };
            });
        }
        Ok(())
    };
    let parts = grouping.pieces * count;
    folding
        .engine
        .split(inputs, grouping.effort(), parts, &work)
}

/// One thread's part in a sweep. The pointers are its scratch memory.
struct Walker<'a> {
    folding: &'a Folding<'a>,
    grouping: &'a Grouping,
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
    fn new(
        folding: &'a Folding<'a>,
        grouping: &'a Grouping,
        sweep: &'a Sweep<'a>,
        scratch: &mut Scratch,
    ) -> Result<(Self, *mut u8)> {
        let (isa, traits, tile) = (folding.engine.isa, folding.folder.traits(), &sweep.tile);
        let values = folding.evaluator.map_or(0, |_| tile.run() * tile.rows.len);
        let mut inputs = Stages::new(isa, tile, &sweep.inputs, sweep.joins_rows, scratch);
        let group = sweep.groups.shape.run();
        let partials = sweep.partials();
        let places = [
            values * traits.value,
            partials * traits.tag,
            partials * traits.partial,
            group * traits.total,
        ]
        .map(|bytes| scratch.reserve(bytes));
        let start = scratch.allocate()?;
        let [values, tags, partials, totals] = places.map(|offset| start.wrapping_add(offset));
        let bytes = (grouping.kept.len() * grouping.len).saturating_mul(traits.value);
        inputs.attach(start, Distance::of_input(bytes));
        let partials = Partials {
            values: partials,
            tags,
        };
        Ok((
            Self {
                folding,
                grouping,
                sweep,
                inputs,
                values,
                partials,
                totals,
            },
            start,
        ))
    }

    /// Works out the results at `group`.
    #[inline]
    unsafe fn finish(&mut self, group: Strides, width: usize, out: *mut u8) {
        let (folding, sweep, totals) = (self.folding, self.sweep, self.totals);
        let (folder, isa, shape) = (folding.folder, folding.engine.isa, &sweep.groups.shape);
        let (blocks, height) = (self.grouping.blocks.count(), self.grouping.len);
        let (traits, len) = (folder.traits(), shape.whole.len() * width);
        let outputs = if folding.half.is_some() { totals } else { out };
        // SAFETY: the tile and its later layers are within these results, and the totals have room for
        // as many outputs. There are such layers only if the inputs are read where they lie.
        unsafe {
            match &sweep.columns {
                Some(columns) if columns.reach != Reach::Part && len * traits.column >= LANE => {
                    let (width, layers) = match columns.reach {
                        Reach::Layer => (sweep.tile.cut.len, width),
                        _ => (width, 1),
                    };
                    let layers = &Axis {
                        len: layers,
                        ..shape.cut
                    };
                    self.with_values(&group, Extent { width, height }, |tile| {
                        folder.planes(isa, tile, layers, columns.lanes, outputs)
                    });
                }
                // One lane has nothing to join, and without tags its results are the outputs.
                Some(columns) if columns.lanes == 1 && traits.tag == 0 && blocks == 1 => {
                    let partials = Partials {
                        values: outputs,
                        ..self.partials
                    };
                    self.fill_lanes(columns, partials, group, width, height);
                }
                _ => {
                    self.reduce(group, width, 0..blocks, totals);
                    return folding.finish(totals, out, len);
                }
            }
            if let Some(format) = folding.half {
                halves::narrow_all(isa, format, outputs.cast(), out.cast(), len);
            }
        }
    }

    /// Works out the `totals` of some blocks, for the results at `group`.
    unsafe fn reduce(
        &mut self,
        group: Strides,
        width: usize,
        blocks: Range<usize>,
        totals: *mut u8,
    ) {
        let Self {
            folding,
            grouping,
            sweep,
            ..
        } = *self;
        let (folder, isa, tiling) = (folding.folder, folding.engine.isa, &grouping.blocks);
        let (results, mut is_first) = (sweep.groups.shape.whole.len() * width, true);
        let (inside, block) = (tiling.shape.whole.len(), tiling.shape.run());
        tiling.for_each(blocks, sweep.span, |start, mut extent| {
            let (mut offsets, position) = (group, start[OUTPUT] as usize);
            offsets.advance(start, 1);
            let lanes = sweep
                .columns
                .map_or(grouping.lanes, |columns| columns.lanes);
            let batch = Batch {
                lanes,
                position,
                is_first,
            };
            // SAFETY: the tiles are within these blocks of these results, and the scratch memory has
            // room for a tile's values and a group's partial results.
            unsafe {
                if let Some(columns) = &sweep.columns {
                    self.fill_lanes(
                        columns,
                        self.partials,
                        offsets,
                        width,
                        inside * extent.width,
                    );
                    folder.add_block(isa, self.partials, batch, totals, results);
                } else {
                    extent.height = width;
                    self.with_values(&offsets, extent, |tile| {
                        folder.along_rows(isa, tile, batch, block, totals)
                    });
                }
            }
            is_first = false;
        });
    }

    /// Combines a block of `len` rows into the partial results of each lane, in the order of `lanes`.
    /// Those have room for this group in every lane.
    unsafe fn fill_lanes(
        &mut self,
        columns: &Columns,
        partials: Partials,
        block: Strides,
        width: usize,
        len: usize,
    ) {
        let (sweep, lanes) = (self.sweep, columns.lanes);
        let (folder, isa) = (self.folding.folder, self.folding.engine.isa);
        let (traits, results) = (folder.traits(), sweep.groups.shape.whole.len() * width);
        let mut absorb = |batch: Batch, first_lane: usize, height: usize| {
            let mut offsets = block;
            offsets.advance(&columns.step, batch.position as isize);
            // SAFETY: the rows are within the block, and each lane is started before it is added to.
            unsafe {
                let partials = Partials {
                    values: partials.values.add(first_lane * results * traits.partial),
                    tags: partials.tags.add(first_lane * results * traits.tag),
                };
                self.with_values(&offsets, Extent { width, height }, |tile| {
                    folder.down_columns(isa, tile, &batch, partials)
                });
            }
        };
        let batch = |position, lanes, is_first| Batch {
            lanes,
            position,
            is_first,
        };
        // A narrow block is so little work that divisions would show, and `step_by` has one.
        let (whole, together) = (len & lanes.wrapping_neg(), columns.together);
        if whole == 0 {
            // SAFETY: the caller's promise.
            unsafe { folder.clear(partials, lanes * results) };
        }
        // A tile has every lane's rows, or one lane's: then they are 2 to this power apart.
        let spacing = lanes.ilog2() - together.ilog2();
        for lane in 0..1 << spacing {
            let mut top = 0;
            while top < whole {
                let height = sweep.tile.rows.len.min((whole - top) >> spacing);
                absorb(batch(top + lane, together, top == 0), lane, height);
                top += height << spacing;
            }
        }
        let (mut top, height) = (whole, together.min(len - whole));
        while top < len {
            absorb(batch(top, height, false), top + lanes - len, height);
            top += height;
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
        let (folding, shape, values) = (self.folding, &self.sweep.tile, self.values);
        let evaluate_and_fold = |tile: &mut Tile<OPERANDS>| {
            // The folder sees rows, even if the stages joined them.
            let (height, len) = (extent.height, shape.whole.len() * extent.width);
            let Some(evaluator) = folding.evaluator else {
                (tile.height, tile.len) = (height, len);
                return fold(tile);
            };
            let pitch = shape.run() * folding.folder.traits().value;
            (tile.strips[OUTPUT], tile.streams) = (Strip::dense(values, pitch as isize), false);
            // SAFETY: the tile has the evaluator's inputs, and the scratch memory room for its values.
            unsafe { evaluator.run(folding.engine.isa, tile) };
            fold(&Tile {
                strips: [tile.strips[OUTPUT]; _],
                height,
                len,
                streams: false,
            });
        };
        // SAFETY: the caller's promise.
        unsafe { self.inputs.with_tile(offsets, extent, evaluate_and_fold) };
    }
}
