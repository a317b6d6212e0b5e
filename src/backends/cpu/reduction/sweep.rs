//! Plans to take a reduction's values along rows or down columns, whichever follows their memory.

use super::columns::{COLUMNS, FEW_COLUMNS, PASS};
use super::folding::Folding;
use super::grouping::{BLOCK, Grouping, Strides, lies_inside};
use super::lanes::{MANY_LANES, short_group};
use super::results::{arrange, crossing, is_small, row_of_inputs};
use crate::backends::cpu::engine::{Operand, Role, needs_no_packing, should_join};
use crate::backends::cpu::threads;
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::layout::nest::{Axis, Nest};
use crate::layout::tiles::{TileShape, TileSize, Tiling};
use crate::simd::{CACHE_LINE, Distance, LANE};

/// How many blocks of a row that is read in place go to one call, and how many such rows.
const BLOCKS_IN_PLACE: usize = 64;
const ROWS_IN_PLACE: usize = 2048;

/// So much of a row that all results share stays in the nearest cache.
const SHARED_BYTES: usize = 16 << 10;

/// The most blocks of a tile in which an input must be transposed.
const PACKED_BLOCKS: usize = 64;

/// Fewer columns than this are too short a run for one lane at a time.
const NARROW: usize = 128;

/// A plane with fewer columns and fewer values than these is too little work for a call of its own.
const LAYER_COLUMNS: usize = 256;
const LAYER_VALUES: usize = 16 * BLOCK;
/// So is a whole stack of planes with fewer values than this.
const STACK_VALUES: usize = 256;

/// The most columns that are taken together. Memory is read faster the less a row is cut.
const MOST_COLUMNS: usize = 3 * BLOCK;

/// The most bytes of partial results.
const PARTIALS: usize = 384 << 10;

/// So many groups of results are enough to write together. They and their partials have at most these bytes.
const STACKED_GROUPS: usize = 32;
const STACKED_BYTES: usize = 256 << 10;

/// Threads keep off each other's cache lines only if a result has fewer values than this, so that writing
/// it is much of its cost. Rows are cut no shorter than these bytes to that end.
const INTERLEAVED_VALUES: usize = 128;
const INTERLEAVED_BYTES: usize = 2 << 10;

/// How to go down columns. A tile's runs are results, and its rows are values.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    /// From one value of a result to the next.
    pub(super) step: Strides,
    pub(super) lanes: usize,
    /// The lanes that a tile has the turns of: one, or all.
    pub(super) together: usize,
    pub(super) reach: Reach,
}

/// How much of a group's values a tile has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Some, so that partial results are stored.
    Part,
    /// All, so that the results are finished in registers, unless they fill no [`LANE`].
    Whole,
    /// All those of one step along the group's cut axis. They are read in place, as are the other steps'.
    Layer,
}

pub(super) struct Sweep<'a> {
    pub(super) inputs: [Operand<'a>; OPERANDS],
    /// `None` to go along rows. A tile's runs are then up to `span` blocks, and its rows are results.
    pub(super) columns: Option<Columns>,
    pub(super) span: usize,
    /// The results, in groups that are worked out together.
    pub(super) groups: Tiling<Strides>,
    /// The values that are fetched together.
    pub(super) tile: TileShape<Strides>,
    pub(super) joins_rows: bool,
}

/// What both directions are planned from.
struct Survey<'a> {
    folding: &'a Folding<'a>,
    inputs: [Operand<'a>; OPERANDS],
    grouping: &'a Grouping,
    size: TileSize,
    /// The innermost kept axis, and the innermost axis of a block.
    first: Axis<Strides>,
    step: Axis<Strides>,
    /// Whether results could be finished from one tile, in lanes that registers hold.
    may_be_whole: bool,
    /// How many groups write to the same cache lines, since their results lie across the output's memory.
    /// They should fall to one thread.
    interleaved: usize,
}

impl<'a> Sweep<'a> {
    /// To `finish`, there is one piece, whose results are wanted instead of its totals.
    #[inline]
    pub(super) fn new(
        folding: &'a Folding<'a>,
        inputs: &[Operand<'a>; OPERANDS],
        grouping: &'a Grouping,
        finish: bool,
    ) -> Self {
        let traits = folding.folder.traits();
        let (engine, blocks) = (folding.engine, &grouping.blocks.shape);
        let mut kept = Nest::new(grouping.kept.origin, grouping.kept.axes.iter().copied());
        let mut block = Nest::new(
            [0; _],
            blocks.whole.axes.iter().copied().chain([blocks.cut]),
        );
        let step = block.take(0);

        let leader = arrange(&mut kept, &step, grouping);
        let first = *kept.axes.first().unwrap_or(&kept.unit());
        // Whether neighbouring results are closer together than one result's values.
        let crosses = first.spacing(leader) < step.spacing(leader);
        let mut operands = *inputs;
        if folding.evaluator.is_some() {
            operands[OUTPUT].size = traits.value;
        }
        let across = kept
            .closer_than(&first, OUTPUT)
            .filter(|_| grouping.len < INTERLEAVED_VALUES);
        let mut survey = Survey {
            folding,
            inputs: *inputs,
            grouping,
            size: engine.tile_size(&operands),
            first,
            step,
            may_be_whole: finish
                && grouping.blocks.count() == 1
                && grouping.lanes_of_columns(traits) < MANY_LANES,
            interleaved: across
                .map_or(1, |axis| kept.axes[axis].len.min(CACHE_LINE / traits.total)),
        };
        let suits_layers = crosses && survey.suits_layers(&kept);
        let is_along_rows =
            |track| first.stride(track) != 0 && step.spacing(track) < first.spacing(track);
        let has_columns = match grouping.lanes {
            1 => kept.len() >= COLUMNS,
            // Each lane of that input would be gathered element by element.
            _ if first.len >= NARROW && (0..OUTPUT).any(is_along_rows) => false,
            // A search has one lane, so its narrow columns fill vectors only if several planes are taken.
            _ if traits.finds_position && first.len < COLUMNS => {
                crosses && kept.len() >= COLUMNS && (suits_layers || is_small(first.len, grouping))
            }
            _ => crosses,
        };
        let goes_down = has_columns && block.axes.is_empty();
        let stacks = goes_down && suits_layers;
        survey.limit_repeats(goes_down, stacks);
        let mut sweep = match goes_down {
            true if stacks && survey.is_in_place(&survey.layer(&kept)) => survey.in_layers(kept),
            true => survey.down_columns(kept, !crosses),
            false => survey.along_rows(kept),
        };
        sweep.groups.stack(OUTPUT, survey.stacked_groups(&sweep));
        let rows = if goes_down { step } else { survey.first }.len;
        sweep.joins_rows |= folding.evaluator.is_some()
            && should_join(&sweep.tile, inputs, survey.size.short_row, rows, false);
        sweep
    }

    /// How many partial results are stored.
    pub(super) fn partials(&self) -> usize {
        let stored = self.columns.filter(|columns| columns.reach != Reach::Layer);
        stored.map_or(0, |columns| columns.lanes * self.groups.shape.run())
    }
}

impl<'a> Survey<'a> {
    /// Has the inputs packed whose repeats the folder would not take.
    fn limit_repeats(&mut self, goes_down: bool, stacks: bool) {
        let repeated = (0..2).find(|&track| match goes_down {
            true => self.first.stride(track) == 0 && (stacks || self.first.len >= FEW_COLUMNS),
            false => self.step.stride(track) == 0 && self.grouping.lanes > 1,
        });
        let takes_any = !goes_down && self.grouping.lanes == MANY_LANES;
        for (track, input) in self.inputs.iter_mut().enumerate() {
            let may_repeat = self.folding.evaluator.is_some()
                || self.folding.folder.traits().takes_repeats
                    && (takes_any || Some(track) == repeated);
            if input.role == Role::Input && !may_repeat {
                input.role = Role::DenseInput;
            }
        }
    }

    fn is_in_place(&self, tile: &TileShape<Strides>) -> bool {
        self.folding.evaluator.is_none() && needs_no_packing(tile, &self.inputs)
    }

    /// How many groups to write together if their results lie across the output's memory.
    fn stacked_groups(&self, sweep: &Sweep<'_>) -> usize {
        let (traits, results) = (self.folding.folder.traits(), sweep.groups.shape.run());
        let room = STACKED_BYTES.saturating_sub(sweep.partials() * (traits.partial + traits.tag));
        let share = sweep.groups.count() / threads::parts(self.grouping.threads);
        (room / (results * traits.total)).min(share.min(STACKED_GROUPS).max(self.interleaved))
    }

    /// The most of these columns to take together. Threads share them if the pieces are too few for that.
    fn share_of(&self, columns: usize, interleaved: usize) -> usize {
        let sharers = self.grouping.threads.div_ceil(self.grouping.pieces);
        let mut share = columns.div_ceil(sharers);
        if sharers > 1 {
            let fewest = share.min(INTERLEAVED_BYTES / self.folding.folder.traits().value);
            share = share.div_ceil(interleaved).max(fewest);
        }
        share.next_multiple_of(2 * COLUMNS).min(MOST_COLUMNS)
    }

    /// Whether the values are a stack of small planes, whose rows each fill a [`LANE`].
    fn suits_layers(&self, kept: &Nest<Strides>) -> bool {
        let (row, column) = (row_of_inputs(kept), self.folding.folder.traits().column);
        let is_tiny = |layers: &Axis<Strides>| row * layers.len * self.step.len < STACK_VALUES;
        self.may_be_whole
            && row < kept.len()
            && row * column >= LANE
            && row < LAYER_COLUMNS
            && row * self.step.len < LAYER_VALUES
            && !matches!(&kept.axes[..], [_, layers, _, ..] if is_tiny(layers))
    }

    /// Whether the results are many short rows that all lie between one value and the next.
    fn has_gaps(&self, kept: &Nest<Strides>, row: usize) -> bool {
        let between = kept
            .axes
            .iter()
            .take_while(|axis| !lies_inside(&self.step, axis));
        row * self.folding.folder.traits().value < 2 * CACHE_LINE
            && between.map(|axis| axis.len).product::<usize>() >= (4 * row).max(2 * COLUMNS)
    }

    /// The values of one row of results.
    fn layer(&self, kept: &Nest<Strides>) -> TileShape<Strides> {
        TileShape {
            whole: Nest::new([0; _], []),
            cut: Axis {
                len: row_of_inputs(kept),
                ..self.first
            },
            rows: self.step,
        }
    }

    #[inline]
    fn in_layers(&self, kept: Nest<Strides>) -> Sweep<'a> {
        let (tile, width) = (self.layer(&kept), self.share_of(kept.len(), 1));
        let lanes = self.grouping.lanes_of_columns(self.folding.folder.traits());
        Sweep {
            inputs: self.inputs,
            columns: Some(Columns {
                step: self.step.strides,
                lanes,
                together: lanes,
                reach: Reach::Layer,
            }),
            span: 1,
            groups: Tiling::in_order(kept, tile.cut.len, width),
            tile,
            joins_rows: false,
        }
    }

    /// With `transposes`, the columns are short rows of the input.
    #[inline]
    fn down_columns(&self, kept: Nest<Strides>, transposes: bool) -> Sweep<'a> {
        let (traits, step, usual) = (self.folding.folder.traits(), self.step, self.size.usual);
        let row = row_of_inputs(&kept);
        // Rows of results that are too small for a call are packed side by side.
        let is_tiny = row < kept.len() && is_small(row, self.grouping);
        // So are rows that share cache lines, in groups that are as wide as one long row's.
        let is_crossed = !transposes && crossing(&kept, &step) == Some(1);
        let joins = is_crossed && row <= 2 * NARROW || !is_tiny && self.has_gaps(&kept, row);
        let folds = is_tiny && !joins;
        let is_narrow = row < NARROW && !folds && !joins;
        let lanes = match self.grouping.lanes {
            _ if traits.finds_position || traits.any_order && !is_narrow => 1,
            // Then lanes only serve to make a row long.
            lanes if traits.any_order => lanes.min((4 * NARROW / row).next_power_of_two()),
            lanes => lanes,
        };
        let groups = if is_narrow && lanes > 1 {
            Tiling::in_order(kept, row - 1, row)
        } else {
            let is_shared = |at: usize| self.inputs[at].size > 0 && self.first.stride(at) == 0;
            let widest = match (transposes, folds) {
                (false, false) => usual.min(PARTIALS / lanes / (traits.partial + traits.tag)),
                // What is packed has every value of its results, if it can.
                (false, true) => (usual / step.len).max(2 * COLUMNS),
                // A row that all results share takes none of its room.
                (true, _) if (0..OUTPUT).any(is_shared) => (usual / step.len).max(2 * COLUMNS),
                (true, _) => (usual / 2 / step.len).max(2 * COLUMNS),
            };
            let interleaved = if folds || joins { 1 } else { self.interleaved };
            let width = widest.min(self.share_of(kept.len(), interleaved));
            let fold = match (folds || joins, is_crossed) {
                (true, true) => row,
                // The axis that is cut may be short too, and would then leave a group small.
                (true, false) => row.max(width / 4),
                (false, _) => NARROW.min(row - 1),
            };
            Tiling::in_order(kept, fold.max(COLUMNS - 1), width)
        };

        let mut tile = groups.shape.clone();
        let (run, is_in_place) = (tile.run(), self.is_in_place(&tile));
        let together = if is_in_place || is_narrow || folds {
            lanes
        } else {
            1
        };
        // Where a row fills no vector, a turn of every lane is one row. That would pack an input that
        // repeats, though.
        let repeats =
            |track: usize| self.inputs[track].role == Role::Input && tile.repeats_along_runs(track);
        let is_short = run < short_group(traits.value);
        let joins_rows = together > 1 && (!is_in_place || is_short && !(0..OUTPUT).any(repeats));
        let is_flat = |track: usize| {
            self.inputs[track].role == Role::Unused
                || tile.has_dense_runs(track) && step.stride(track) == run as isize
        };
        let turns = match is_in_place {
            true if (0..OUTPUT).all(is_flat) => step.len,
            true if !joins_rows => MANY_LANES * PASS / lanes,
            _ => (usual / together / run).max(if together > 1 { 1 } else { 4 }),
        };
        let apart = (lanes / together) as isize;
        tile.rows = Axis {
            len: together * turns.min(step.len / lanes),
            strides: step.strides.map(|stride| stride.wrapping_mul(apart)),
        };
        let are_whole = self.may_be_whole
            && together == lanes
            && tile.rows.len + lanes > step.len
            && match is_in_place {
                true => !is_narrow && step.len < MANY_LANES && (lanes > 1 || traits.tag > 0),
                false => lanes == self.grouping.lanes_of_columns(traits),
            };
        if are_whole {
            tile.rows.len = step.len;
        }
        let columns = Some(Columns {
            step: step.strides,
            lanes,
            together,
            reach: if are_whole { Reach::Whole } else { Reach::Part },
        });
        Sweep {
            inputs: self.inputs,
            columns,
            span: 1,
            groups,
            tile,
            joins_rows,
        }
    }

    #[inline]
    fn along_rows(&self, kept: Nest<Strides>) -> Sweep<'a> {
        let mut tile = self.grouping.blocks.shape.clone();
        tile.cut.len = self.grouping.blocks.width_of(BLOCKS_IN_PLACE);
        let (span, height) = match self.is_in_place(&tile) {
            true => self.rows_in_place(kept.len()),
            false => self.packed_rows(),
        };
        let groups = Tiling::in_order(kept, 0, height);
        (tile.cut.len, tile.rows) = (self.grouping.blocks.width_of(span), groups.shape.cut);
        Sweep {
            inputs: self.inputs,
            columns: None,
            span,
            groups,
            tile,
            joins_rows: false,
        }
    }

    /// The blocks of each row, and the rows, that go to one call if nothing is packed.
    fn rows_in_place(&self, results: usize) -> (usize, usize) {
        let is_shared = |track| self.first.stride(track) == 0 && self.step.stride(track) != 0;
        let value = self.folding.folder.traits().value;
        // From memory, rows that are cut would lose more than that gains.
        let is_near =
            Distance::of((results * self.grouping.len).saturating_mul(value)) == Distance::Near;
        let span = match is_near && results > 1 && (0..OUTPUT).any(is_shared) {
            true => SHARED_BYTES / BLOCK / value,
            false => BLOCKS_IN_PLACE,
        };
        let parts = threads::parts(self.grouping.threads).div_ceil(self.grouping.pieces);
        (span, (results / parts).min(ROWS_IN_PLACE))
    }

    /// The same if an input is packed. The tile is long in the direction of that input's memory.
    fn packed_rows(&self) -> (usize, usize) {
        let (blocks, size) = (&self.grouping.blocks, self.size);
        let most = PACKED_BLOCKS.min(size.large / 2 / blocks.shape.run());
        if lies_inside(&self.first, &blocks.shape.cut) {
            return (1, most);
        }
        let span = if lies_inside(&blocks.shape.cut, &self.step) {
            most
        } else {
            1
        };
        (
            span,
            size.usual / (blocks.shape.whole.len() * blocks.width_of(span)),
        )
    }
}
