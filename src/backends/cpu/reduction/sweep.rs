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

/// The most bytes of partial results for columns that are taken one lane at a time, and all at once.
const WIDE_PARTIALS: usize = 128 << 10;
const NARROW_PARTIALS: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    /// A tile's runs are up to `span` blocks, and its rows are results.
    AlongRows { span: usize },
    /// A tile's runs are results, and its rows are the turns of one lane along `step`. For `narrow`
    /// columns, a run is the results in every lane.
    DownColumns {
        step: Strides,
        lanes: usize,
        narrow: bool,
    },
}

pub(super) struct Sweep<'a> {
    pub(super) folding: &'a Folding<'a>,
    pub(super) inputs: &'a [Operand<'a>; OPERANDS],
    pub(super) grouping: &'a Grouping,
    pub(super) direction: Direction,
    /// The results, in groups that are worked out together.
    pub(super) groups: Tiling<Strides>,
    /// The values that are fetched together.
    pub(super) tile: TileShape<Strides>,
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
        let (step, mut lanes) = (block.take(0), lanes_for(blocks.run(), traits.value));

        // The input that is repeated least has the most to read.
        let distinct = |&track: &usize| {
            let moving = kept
                .axes
                .iter()
                .chain([&step])
                .filter(|axis| axis.strides[track] != 0);
            moving.map(|axis| axis.len).product::<usize>()
        };
        let leader = (0..OUTPUT).rev().max_by_key(distinct).unwrap_or(0);
        if kept.axes.iter().all(|axis| axis.strides[leader] != 0) {
            kept.follow(leader);
        }
        let first = *kept.axes.first().unwrap_or(&Axis {
            len: 1,
            strides: [0; _],
        });
        let is_crossed = |track| first.spacing(track) < step.spacing(track);
        let has_columns = block.axes.is_empty()
            && match lanes {
                1 => kept.len() >= FEW_COLUMNS / 2,
                // Positions are not tracked across lanes, which narrow columns need.
                _ => is_crossed(leader) && (!traits.finds_position || first.len >= FEW_COLUMNS / 2),
            };

        let size = folding.engine.tile_size(inputs);
        let is_in_place = |tile: &_| folding.evaluator.is_none() && needs_no_packing(tile, inputs);
        let (direction, groups, mut tile);
        if has_columns {
            let partial = traits.partial + traits.tag;
            let is_flat = first.strides[leader] == 1 && step.strides[leader] == first.len as isize;
            let narrow = lanes > 1
                && !traits.finds_position
                && (first.len < FEW_COLUMNS
                    || is_flat && first.len * lanes * partial <= NARROW_PARTIALS);
            if !narrow && (traits.any_order || traits.finds_position) {
                lanes = 1;
            }
            // Columns are shared among threads if the pieces are too few for that.
            let sharers = folding
                .engine
                .threads_for(inputs, kept.len() * grouping.len)
                .div_ceil(grouping.pieces);
            let share = kept.len().div_ceil(sharers).next_multiple_of(FEW_COLUMNS);
            let widest = (WIDE_PARTIALS / lanes / partial).min(BLOCK).min(share);
            groups = match narrow {
                true => Tiling::in_order(kept, 0, first.len),
                false => Tiling::in_order(kept, FEW_COLUMNS / 2 - 1, widest),
            };
            tile = groups.shape.clone();
            if narrow {
                tile.whole.axes.push(std::mem::replace(
                    &mut tile.cut,
                    Axis { len: lanes, ..step },
                ));
            }
            let most_rows = match is_in_place(&tile) {
                true => PACKED_ROWS,
                // Short rows of the input are transposed whole.
                false if lanes == 1 && step.len <= 32 => step.len,
                false => (size.usual / tile.run()).max(if narrow { 1 } else { 4 }),
            };
            tile.rows = Axis {
                len: most_rows.min(step.len / lanes),
                strides: step
                    .strides
                    .map(|stride| stride.wrapping_mul(lanes as isize)),
            };
            direction = Direction::DownColumns {
                step: step.strides,
                lanes,
                narrow,
            };
        } else {
            tile = blocks.clone();
            let span = if is_in_place(&tile) {
                BLOCKS_IN_PLACE
            } else {
                1
            };
            let height = if span > 1 {
                (span * BLOCK / grouping.len).min(4 * PACKED_ROWS)
            } else if (0..OUTPUT).any(|track| step.strides[track] != 0 && is_crossed(track)) {
                (size.large / tile.run()).min(PACKED_ROWS)
            } else {
                size.usual / tile.run()
            };
            groups = Tiling::in_order(kept, 0, height);
            (tile.cut.len, tile.rows) = (grouping.blocks.width_of(span), groups.shape.cut);
            direction = Direction::AlongRows { span };
        }
        Self {
            folding,
            inputs,
            grouping,
            direction,
            groups,
            tile,
        }
    }
}
