//! Carries out a sweep.

use std::ops::Range;

use super::grouping::Strides;
use super::loops::{Batch, Partials};
use super::sweep::{Direction, Sweep};
use crate::backends::cpu::engine::{Operand, Scratch, Stages};
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::error::Result;
use crate::layout::nest::{Tracks, passes};
use crate::layout::strip::{Strip, Tile};
use crate::layout::tiles::Extent;

/// Writes the totals of each piece after those of the last, or with `finish` the results.
///
/// # Safety
/// The sweep's inputs are valid, and are those that its folding reads. `output` is valid and row-major,
/// with room for what is written. To `finish`, there is one piece.
#[inline]
pub(super) unsafe fn run(sweep: &Sweep<'_>, output: Operand<'_>, finish: bool) -> Result<()> {
    let Sweep {
        folding,
        inputs,
        grouping,
        groups,
        tile,
        ..
    } = sweep;
    let (isa, traits) = (folding.engine.isa, folding.folder.traits());
    let (results, group, count) = (grouping.kept.len(), groups.shape.run(), groups.count());
    let mut outputs = [Operand::UNUSED; OPERANDS];
    outputs[OUTPUT] = output;
    let (short_row, values) = folding.evaluator.map_or((0, 0), |_| {
        (
            folding.engine.tile_size(&inputs[..]).short_row,
            tile.run() * tile.rows.len,
        )
    });
    let partials = if let Direction::DownColumns { lanes, .. } = sweep.direction {
        lanes * group
    } else {
        0
    };

    folding.engine.split(
        &inputs[..],
        results * grouping.len,
        grouping.pieces * count,
        &|parts| {
            let mut scratch = Scratch::new();
            let mut inputs = Stages::new(isa, tile, inputs, short_row, &mut scratch);
            let mut outputs = Stages::new(isa, &groups.shape, &outputs, 0, &mut scratch);
            let sizes = [
                values * traits.value,
                partials * traits.partial,
                partials * traits.tag,
                group * traits.total,
            ];
            let places = sizes.map(|bytes| scratch.reserve(bytes));
            let start = scratch.allocate()?;
            let [values, partials, tags, totals] = places.map(|offset| start.wrapping_add(offset));
            inputs.attach(start);
            outputs.attach(start);
            let partials = Partials {
                values: partials,
                tags,
            };
            let mut walker = Walker {
                sweep,
                inputs: &mut inputs,
                values,
                partials,
                totals,
            };

            for (piece, part) in passes(parts, count) {
                groups.for_each(part, 1, |&(mut offsets), extent| {
                    // SAFETY: the caller's promise, and this piece of these results is only this
                    // thread's. `reduce` writes the totals that are then read.
                    unsafe {
                        walker.reduce(offsets, extent.width, grouping.piece(piece));
                        offsets[OUTPUT] += (piece * results) as isize;
                        outputs.with_tile(&offsets, extent, |&mut Tile { strips, len, .. }| {
                            match finish {
                                true => folding.finish(totals, strips[OUTPUT].first, len),
                                false => strips[OUTPUT]
                                    .first
                                    .copy_from_nonoverlapping(totals, len * traits.total),
                            }
                        });
                    }
                });
            }
            Ok(())
        },
    )
}

/// One thread's part in a sweep. The pointers are its scratch memory.
struct Walker<'a, 'b> {
    sweep: &'a Sweep<'a>,
    inputs: &'b mut Stages<'a, OPERANDS>,
    values: *mut u8,
    partials: Partials,
    totals: *mut u8,
}

// Each unsafe method needs what `run` does, and offsets and extents from the sweep's tilings.
#[allow(clippy::missing_safety_doc)]
impl Walker<'_, '_> {
    /// Works out the totals of some blocks, for the group of results at `group`.
    unsafe fn reduce(&mut self, group: Strides, width: usize, blocks: Range<usize>) {
        let Sweep {
            folding,
            grouping,
            direction,
            groups,
            ..
        } = self.sweep;
        let (isa, shape, results) = (
            folding.engine.isa,
            &grouping.blocks.shape,
            groups.shape.whole.len() * width,
        );
        let (inside, block, totals) = (shape.whole.len(), shape.run(), self.totals);
        let span = if let Direction::AlongRows { span } = *direction {
            span
        } else {
            1
        };
        let mut is_first = true;
        grouping.blocks.for_each(blocks, span, |start, extent| {
            let (position, mut offsets) = (start[OUTPUT] as usize, group);
            offsets.advance(start, 1);
            // SAFETY: the tiles are within these blocks of these results, and the scratch memory has
            // room for a tile's values and a group's partial results and totals.
            unsafe {
                if let Direction::DownColumns {
                    step,
                    lanes,
                    narrow,
                } = *direction
                {
                    self.fill_lanes(offsets, step, (lanes, narrow), width, inside * extent.width);
                    folding.folder.join_lanes(
                        isa,
                        self.partials,
                        lanes,
                        position,
                        is_first,
                        totals,
                        results,
                    );
                } else {
                    self.with_values(
                        &offsets,
                        Extent {
                            height: width,
                            ..extent
                        },
                        |tile| {
                            folding.folder.along_rows(
                                isa,
                                Batch {
                                    tile,
                                    position,
                                    is_first,
                                },
                                block,
                                totals,
                            )
                        },
                    );
                }
            }
            is_first = false;
        });
    }

    /// Combines a block of `len` rows into the partial results of each lane, in the order of `lanes`.
    unsafe fn fill_lanes(
        &mut self,
        block: Strides,
        step: Strides,
        (lanes, narrow): (usize, bool),
        width: usize,
        len: usize,
    ) {
        let Sweep {
            folding,
            groups,
            tile,
            ..
        } = self.sweep;
        let (traits, partials, results) = (
            folding.folder.traits(),
            self.partials,
            groups.shape.whole.len() * width,
        );
        let (turns, rest, together) = (len / lanes, len % lanes, if narrow { lanes } else { 1 });
        let mut absorb = |position: usize, lane: usize, height: usize, is_first: bool| {
            let (width, mut offsets) = (if narrow { lanes - lane } else { width }, block);
            offsets.advance(&step, position as isize);
            // SAFETY: the rows are within the block, and each lane is started before it is added to.
            unsafe {
                let partials = Partials {
                    values: partials.values.add(lane * results * traits.partial),
                    tags: partials.tags.add(lane * results * traits.tag),
                };
                self.with_values(&offsets, Extent { width, height }, |tile| {
                    folding.folder.down_columns(
                        folding.engine.isa,
                        Batch {
                            tile,
                            position,
                            is_first,
                        },
                        partials,
                    )
                });
            }
        };
        if turns == 0 {
            // SAFETY: the scratch memory has room for every lane.
            unsafe { folding.folder.clear(partials, lanes * results) };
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

    /// Lends `fold` the tile at `offsets`, as the folding's folder reads it.
    #[inline]
    unsafe fn with_values(
        &mut self,
        offsets: &Strides,
        extent: Extent,
        fold: impl FnOnce(&Tile<OPERANDS>),
    ) {
        let Sweep {
            folding,
            tile: shape,
            ..
        } = self.sweep;
        let values = self.values;
        let evaluate_and_fold = |tile: &mut Tile<OPERANDS>| {
            let Some(evaluator) = folding.evaluator else {
                return fold(tile);
            };
            let values = Strip::dense(
                values,
                (shape.run() * folding.folder.traits().value) as isize,
            );
            tile.strips[OUTPUT] = values;
            // SAFETY: the tile has the evaluator's inputs, and the scratch memory room for its values.
            unsafe { evaluator.run(folding.engine.isa, tile) };
            fold(&Tile {
                strips: [values; _],
                height: extent.height,
                len: shape.whole.len() * extent.width,
                streams: false,
            });
        };
        // SAFETY: the caller's promise.
        unsafe { self.inputs.with_tile(offsets, extent, evaluate_and_fold) };
    }
}
