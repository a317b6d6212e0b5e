//! Cuts a loop nest into boxes that a cache holds.

use std::ops::Range;

use super::nest::{Axis, Nest, Tracks, passes};

/// What a tile's rows are cut to a multiple of, if they are long enough.
const ROUND: usize = 64;

/// The most rows that a tile has, unless it crosses an operand.
const USUAL_ROWS: usize = 64;

/// A tile that takes all of a few rows is at least this many squares wide, or memory is read in scraps.
const ROW_SQUARES: usize = 16;

/// Two axes that hold no more than so many short rows are too little for a tile.
const SMALL_PLANE: usize = 16;

/// The axes of a box. Its *run* is all of `whole` and some steps along `cut`, and it has a run for
/// each of some steps along `rows`. Those two axes have the lengths of the largest box.
#[derive(Clone, Debug)]
pub(crate) struct TileShape<S> {
    pub(crate) whole: Nest<S>,
    pub(crate) cut: Axis<S>,
    pub(crate) rows: Axis<S>,
}

/// How far one box goes along `cut`, and along `rows`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) width: usize,
    pub(crate) height: usize,
}

impl<S: Tracks> TileShape<S> {
    /// The positions in the longest run.
    #[inline]
    pub(crate) fn run(&self) -> usize {
        self.whole.len() * self.cut.len
    }

    /// The axes of a run of this width, innermost first, with their lengths.
    pub(crate) fn run_axes(&self, width: usize) -> impl Iterator<Item = (usize, &Axis<S>)> {
        let whole = self.whole.axes.iter().map(|axis| (axis.len, axis));
        whole.chain([(width, &self.cut)])
    }

    /// Whether `track` stays still along a run.
    #[inline]
    pub(crate) fn repeats_along_runs(&self, track: usize) -> bool {
        self.run_axes(self.cut.len)
            .all(|(len, axis)| len == 1 || axis.stride(track) == 0)
    }

    /// Whether `track` counts up by one along a run.
    pub(crate) fn has_dense_runs(&self, track: usize) -> bool {
        let mut dense = 1;
        self.run_axes(self.cut.len).all(|(len, axis)| {
            let fits = len == 1 || axis.stride(track) == dense;
            dense *= len as isize;
            fits
        })
    }
}

/// How many positions a tile should have.
#[derive(Clone, Copy)]
pub(crate) struct TileSize {
    /// Shorter rows are folded together.
    pub(crate) short_row: usize,
    /// How far a tile goes in the direction of an operand whose memory it crosses.
    pub(crate) crossing_rows: usize,
    pub(crate) usual: usize,
    /// For a tile that crosses an operand's memory, and so must be long in two directions.
    pub(crate) large: usize,
    /// What no tile may much exceed.
    pub(crate) most: usize,
    /// The side of the smallest square that is transposed in vectors.
    pub(crate) square: usize,
}

/// A nest as tiles, numbered along `cut`, then along `rows`, then along the other axes.
#[derive(Debug)]
pub(crate) struct Tiling<S> {
    pub(crate) shape: TileShape<S>,
    /// The whole lengths of `cut` and `rows`.
    full: Extent,
    /// How many tiles there are along each.
    grid: [usize; 2],
    /// No tile starts further than this along `cut`.
    last_start: usize,
    outer: Nest<S>,
}

impl<S: Tracks> Tiling<S> {
    /// Cuts `shape` into tiles of at most `tile`, for each position of `outer`.
    fn new(mut shape: TileShape<S>, tile: Extent, outer: Nest<S>) -> Self {
        let full = Extent {
            width: shape.cut.len,
            height: shape.rows.len,
        };
        shape.cut.len = tile.width.clamp(1, full.width);
        shape.rows.len = tile.height.clamp(1, full.height);
        let grid = [
            full.width.div_ceil(shape.cut.len),
            full.height.div_ceil(shape.rows.len),
        ];
        Self {
            shape,
            full,
            grid,
            last_start: full.width,
            outer,
        }
    }

    /// Tiles for work that may be done in any order.
    ///
    /// Short axes are folded into one long run. An operand that is repeated along the outer ones
    /// then has the same elements in every tile. Where an operand is transposed, the tile is also
    /// long in that operand's own direction, so that whole cache lines are used on every side.
    pub(crate) fn of_any_order(mut nest: Nest<S>, size: TileSize) -> Self {
        let tracks = 0..nest.origin.as_ref().len();
        let inner = nest.axes.first();
        let crossing = inner.and_then(|inner| {
            tracks
                .into_iter()
                .find_map(|track| nest.closer_than(inner, track))
        });
        // Channels that are too few for a square make one with some of the pixels that they belong to.
        if let Some(channels @ 2..) = crossing {
            let inside = nest.axes[..channels - 1]
                .iter()
                .map(|axis| axis.len)
                .product();
            let (width, height) = (size.square, nest.axes[channels].len);
            let may_fold = (2..=inside).contains(&size.short_row);
            if may_fold && height < width && (inside * height).saturating_mul(width) <= size.most {
                let ((whole, cut), rows) = (nest.take_run(inside), nest.take(0));
                return Self::new(
                    TileShape { whole, cut, rows },
                    Extent { width, height },
                    nest,
                );
            }
        }
        let short = size.short_row - 1;
        let small = match crossing {
            // An operand whose planes are transposed is packed anyway.
            Some(1) => 4 * SMALL_PLANE * short,
            _ => SMALL_PLANE * short,
        }
        .min(size.large / 2);
        let (whole, cut) = nest.take_run(match &nest.axes[..] {
            // A tile would otherwise be no more than these two.
            [row, rows, _, ..] if row.len * rows.len <= small => short.max(row.len * rows.len),
            _ => short,
        });
        let (depth, inside) = (whole.axes.len(), whole.len());
        let rows_index = crossing.and_then(|index| index.checked_sub(depth + 1));
        let rows = nest.take(rows_index.unwrap_or(0));

        let band = size.large / size.crossing_rows;
        let (positions, run) = match (crossing, rows_index) {
            (Some(index), None) if index == depth => {
                let run = size.usual.max(inside * size.crossing_rows).min(size.large);
                (run, run)
            }
            // Bands would each go over all of the operand, so a few long rows are all taken, in shorter runs.
            (_, Some(_))
                if inside * cut.len > band
                    && 2 * size.usual / rows.len >= (band / 4).max(ROW_SQUARES * size.square) =>
            {
                (2 * size.usual, 2 * size.usual / rows.len)
            }
            (_, Some(_)) => {
                let run = inside * rounded(band / inside, cut.len);
                let positions = (run * size.crossing_rows).min(size.large + size.large / 4);
                ((2 * size.usual).max(positions), run)
            }
            // Nothing is folded, so nothing must stay in the nearest cache from tile to tile.
            _ if inside == 1 => (
                (2 * size.usual).min(cut.len.saturating_mul(USUAL_ROWS)),
                2 * size.usual,
            ),
            _ => (size.usual, size.usual),
        };
        // The inner loop would have to pad each row of a sliver, so the last tile takes from its neighbour.
        let least = if rows.len > 1 {
            size.short_row.div_ceil(inside)
        } else {
            0
        };
        let width = rounded(
            (run / inside).max((size.usual / inside).min(2 * least)),
            cut.len,
        );
        let height = rounded(positions / (width * inside), rows.len);
        Self {
            last_start: cut.len.saturating_sub(least.min(width / 2)),
            ..Self::new(
                TileShape { whole, cut, rows },
                Extent { width, height },
                nest,
            )
        }
    }

    /// Tiles of one row and about `run` positions, which are visited in the nest's own order. Inner
    /// axes with up to `fold` positions are whole.
    pub(crate) fn in_order(mut nest: Nest<S>, fold: usize, run: usize) -> Self {
        let (whole, cut) = nest.take_run(fold);
        let tile = Extent {
            width: rounded(run / whole.len(), cut.len),
            height: 1,
        };
        let rows = nest.take(0);
        Self::new(TileShape { whole, cut, rows }, tile, nest)
    }

    /// Stacks up to `height` tiles of one row, if `track` is dense along an axis outside their runs.
    pub(crate) fn stack(&mut self, track: usize, height: usize) {
        let (rows, is_dense) = (&mut self.shape.rows, |axis: &Axis<S>| {
            axis.stride(track) == 1
        });
        if let Some(axis) = self.outer.axes.iter_mut().find(|axis| is_dense(axis)) {
            rows.len = self.full.height;
            std::mem::swap(axis, rows);
            self.full.height = rows.len;
        }
        if is_dense(rows) {
            rows.len = height.clamp(1, self.full.height);
            self.grid[1] = self.full.height.div_ceil(rows.len);
        }
    }

    /// The width of `span` neighbouring tiles.
    pub(crate) fn width_of(&self, span: usize) -> usize {
        self.full.width.min(self.shape.cut.len.saturating_mul(span))
    }

    /// The rows of all the tiles that lie one below another.
    pub(crate) fn rows(&self) -> usize {
        self.full.height
    }

    /// The number of tiles.
    pub(crate) fn count(&self) -> usize {
        self.grid[0] * self.grid[1] * self.outer.len()
    }

    /// Calls `visit` with each tile's first position and extent. Up to `span` neighbours along
    /// `cut` are given as one.
    #[inline]
    pub(crate) fn for_each(
        &self,
        tiles: Range<usize>,
        span: usize,
        mut visit: impl FnMut(&S, Extent),
    ) {
        let (TileShape { cut, rows, .. }, [across, down]) = (&self.shape, self.grid);
        let edge = |tile: usize| match tile < across {
            true => self.last_start.min(tile * cut.len),
            false => self.full.width,
        };
        for (plane, tiles) in passes(tiles, across * down) {
            let origin = self.outer.at(plane);
            for (band, tiles) in passes(tiles, across) {
                let top = band * rows.len;
                let height = rows.len.min(self.full.height - top);
                let (mut tile, mut left) = (tiles.start, edge(tiles.start));
                let mut offsets = origin;
                offsets.advance(&rows.strides, top as isize);
                offsets.advance(&cut.strides, left as isize);
                while tile < tiles.end {
                    tile = tiles.end.min(tile + span);
                    let width = edge(tile) - left;
                    visit(&offsets, Extent { width, height });
                    offsets.advance(&cut.strides, width as isize);
                    left += width;
                }
            }
        }
    }
}

impl<S: Tracks> Nest<S> {
    /// Removes the inner axes that together have at most `most` positions, and the one after them.
    /// The first are not merged, so which axes they are depends on the lengths alone.
    fn take_run(&mut self, most: usize) -> (Self, Axis<S>) {
        let mut whole = Self::new(self.origin.zeroed(), []);
        while self.axes.len() > 1 && whole.len() * self.axes[0].len <= most {
            whole.axes.push(self.take(0));
        }
        (whole, self.take(0))
    }
}

/// About `wanted` steps of an axis of `len`: all of it if that is near, or else a round number, so
/// that every tile starts as well aligned as the first. The tiles are nearly equal, for threads to share.
#[inline]
pub(crate) fn rounded(wanted: usize, len: usize) -> usize {
    let wanted = wanted.max(1);
    if len <= wanted + wanted / 4 {
        return len;
    }
    let unit = 1 << wanted.min(ROUND).ilog2();
    let most = wanted - wanted % unit;
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}
