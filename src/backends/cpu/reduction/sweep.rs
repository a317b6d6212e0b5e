//! Plans to take a reduction's values along rows or down columns, whichever follows their memory.

use super::folding::Folding;
use super::grouping::{BLOCK, Grouping, Strides};
use super::lanes::lanes_for;
use crate::backends::cpu::engine::{Operand, needs_no_packing};
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::layout::nest::{Axis, Nest};
use crate::layout::tiles::{TileShape, Tiling};

/// How many blocks of values that are read in place go to one call.
const BLOCKS_IN_PLACE: usize = 64;

/// The most rows of a tile in which an input must be repeated or transposed.
const PACKED_ROWS: usize = 64;

/// Fewer columns than this do not fill the registers.
const FEW_COLUMNS: usize = 64;

/// Up to this length, rows are searched faster side by side than one at a time.
const SHORT_SEARCH: usize = 64;

/// The most columns that are taken together. Memory is read faster the less a row is cut.
const MOST_COLUMNS: usize = 3 * BLOCK;

/// The most bytes of partial results for columns that are taken one lane at a time, and all at once.
const WIDE_PARTIALS: usize = 384 << 10;
const NARROW_PARTIALS: usize = 32 << 10;

/// How to go down columns. A tile's runs are results, and its rows are the turns of one lane.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    /// From one value of a result to the next.
    pub(super) step: Strides,
    pub(super) lanes: usize,
    /// Whether a run is the results in every lane, and not in one.
    pub(super) are_narrow: bool,
}

pub(super) struct Sweep<'a> {
    pub(super) folding: &'a Folding<'a>,
    pub(super) inputs: &'a [Operand<'a>; OPERANDS],
    pub(super) grouping: &'a Grouping,
    /// `None` to go along rows. A tile's runs are then up to `span` blocks, and its rows are results.
    pub(super) columns: Option<Columns>,
    pub(super) span: usize,
    /// The results, in groups that are worked out together.
    pub(super) groups: Tiling<Strides>,
    /// The values that are fetched together.
    pub(super) tile: TileShape<Strides>,
}

/// What both directions are planned from.
struct Survey<'a> {
    folding: &'a Folding<'a>,
    inputs: &'a [Operand<'a>; OPERANDS],
    grouping: &'a Grouping,
    /// The input that is repeated least, and so has the most to read.
    leader: usize,
    /// The kept axes in the leader's order, and the innermost of them.
    kept: Nest<Strides>,
    first: Axis<Strides>,
    /// The innermost axis of a block.
    step: Axis<Strides>,
}

impl<'a> Sweep<'a> {
    #[inline]
    pub(super) fn new(
        folding: &'a Folding<'a>,
        inputs: &'a [Operand<'a>; OPERANDS],
        grouping: &'a Grouping,
    ) -> Self {
        let (traits, blocks) = (folding.folder.traits(), &grouping.blocks.shape);
        let mut kept = Nest::new(grouping.kept.origin, grouping.kept.axes.iter().copied());
        let mut block = Nest::new(
            [0; _],
            blocks.whole.axes.iter().copied().chain([blocks.cut]),
        );
        let step = block.take(0);
        let lanes = match blocks.run() {
            ..=SHORT_SEARCH if traits.finds_position => 1,
            len => lanes_for(len, traits.value),
        };

        let distinct = |&track: &usize| {
            let axes = kept.axes.iter().chain([&step]);
            axes.filter(|axis| axis.strides[track] != 0)
                .map(|axis| axis.len)
                .product::<usize>()
        };
        let leader = (0..OUTPUT).rev().max_by_key(distinct).unwrap_or(0);
        if kept.axes.iter().all(|axis| axis.strides[leader] != 0) {
            kept.follow(leader);
        }
        let first = *kept.axes.first().unwrap_or(&Axis {
            len: 1,
            strides: [0; _],
        });
        let survey = Survey {
            folding,
            inputs,
            grouping,
            leader,
            kept,
            first,
            step,
        };
        let has_columns = match lanes {
            1 => survey.kept.len() >= FEW_COLUMNS / 2,
            // Positions are not tracked across lanes, which narrow columns need.
            _ => survey.crosses(leader) && (!traits.finds_position || first.len >= FEW_COLUMNS / 2),
        };
        match has_columns && block.axes.is_empty() {
            true => survey.down_columns(lanes),
            false => survey.along_rows(),
        }
    }
}

impl<'a> Survey<'a> {
    /// Whether an input has neighbouring results closer together than one result's values.
    fn crosses(&self, track: usize) -> bool {
        self.first.spacing(track) < self.step.spacing(track)
    }

    #[inline]
    fn down_columns(self, mut lanes: usize) -> Sweep<'a> {
        // Short rows of the input are transposed whole.
        let transposes = !self.crosses(self.leader);
        let Self {
            folding,
            inputs,
            grouping,
            leader,
            kept,
            first,
            step,
        } = self;
        let (engine, traits) = (folding.engine, folding.folder.traits());
        let (partial, usual) = (traits.partial + traits.tag, engine.tile_size(inputs).usual);
        let is_dense = |track| [first.stride(track), step.stride(track)] == [1, first.len as isize];
        let is_flat =
            is_dense(leader) && (0..OUTPUT).all(|track| is_dense(track) || step.stride(track) == 0);
        let fits =
            first.len < FEW_COLUMNS || is_flat && first.len <= NARROW_PARTIALS / lanes / partial;
        let are_narrow = lanes > 1 && !traits.finds_position && fits;
        if !are_narrow && (traits.any_order || traits.finds_position) {
            lanes = 1;
        }
        let groups = if are_narrow {
            Tiling::in_order(kept, 0, first.len)
        } else {
            // Columns are shared among threads if the pieces are too few for that.
            let threads = engine.threads_for(inputs, kept.len() * grouping.len);
            let share = kept.len().div_ceil(threads.div_ceil(grouping.pieces));
            let widest = match transposes {
                true => (usual / step.len).clamp(FEW_COLUMNS, BLOCK),
                false => (WIDE_PARTIALS / lanes / partial)
                    .min(usual)
                    .min(MOST_COLUMNS),
            };
            Tiling::in_order(
                kept,
                FEW_COLUMNS / 2 - 1,
                widest.min(share.next_multiple_of(FEW_COLUMNS)),
            )
        };

        let mut tile = groups.shape.clone();
        if are_narrow {
            tile.whole.axes.push(tile.cut);
            tile.cut = Axis { len: lanes, ..step };
        }
        let most_rows = match folding.evaluator.is_none() && needs_no_packing(&tile, inputs) {
            true => PACKED_ROWS,
            false if transposes => step.len,
            false => (usual / tile.run()).max(if are_narrow { 1 } else { 4 }),
        };
        tile.rows = Axis {
            len: most_rows.min(step.len / lanes),
            strides: step
                .strides
                .map(|stride| stride.wrapping_mul(lanes as isize)),
        };
        let columns = Some(Columns {
            step: step.strides,
            lanes,
            are_narrow,
        });
        Sweep {
            folding,
            inputs,
            grouping,
            columns,
            span: 1,
            groups,
            tile,
        }
    }

    #[inline]
    fn along_rows(self) -> Sweep<'a> {
        let (folding, inputs, grouping) = (self.folding, self.inputs, self.grouping);
        let (mut tile, size) = (
            grouping.blocks.shape.clone(),
            folding.engine.tile_size(inputs),
        );
        let is_transposed = |track| self.step.strides[track] != 0 && self.crosses(track);
        let (span, height) = if folding.evaluator.is_none() && needs_no_packing(&tile, inputs) {
            (
                BLOCKS_IN_PLACE,
                (BLOCKS_IN_PLACE * BLOCK / grouping.len).min(4 * PACKED_ROWS),
            )
        } else if (0..OUTPUT).any(is_transposed) {
            (1, (size.large / 2 / tile.run()).min(PACKED_ROWS))
        } else {
            (1, size.usual / tile.run())
        };
        let groups = Tiling::in_order(self.kept, 0, height);
        (tile.cut.len, tile.rows) = (grouping.blocks.width_of(span), groups.shape.cut);
        Sweep {
            folding,
            inputs,
            grouping,
            columns: None,
            span,
            groups,
            tile,
        }
    }
}
