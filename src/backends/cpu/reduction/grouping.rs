//! Which values are combined with which.
//!
//! The order is decided by the shape alone: not by strides, threads or the width of a vector. That is
//! what gives a float sum the same bits every time. A result's values are cut into *blocks*, whose
//! totals are merged in order within *pieces*, whose totals are merged in order too.

use super::folder::Traits;
use super::lanes::{FEW_LANES, MANY_LANES, SHORT_VECTOR, short_group};
use crate::backends::cpu::engine::{FEW, Operand, axes_of};
use crate::backends::cpu::threads;
use crate::compute::host::{OPERANDS, OUTPUT};
use crate::layout::nest::{Axes, Axis, Nest};
use crate::layout::tiles::{Tiling, rounded};

pub(super) type Strides = [isize; OPERANDS];

/// About how many values a block has. Each of its lanes then adds only a few dozen.
pub(super) const BLOCK: usize = 1024;

/// The most totals that are held at once, which bounds their memory to 256 KiB.
const MAX_TOTALS: usize = 1 << 14;
const MAX_PIECES: usize = 256;
/// The fewest values that make a piece.
const MIN_PIECE: usize = 32 * BLOCK;

/// From this length on, rows are read as fast as a longer run, and are searched along their length.
const LONG_AXIS: usize = 64;

/// So few planes may be the channels of pixels, whose other two axes follow each other.
const CHANNELS: usize = 4;

/// A result takes as long to start and finish as so many values take to combine.
const RESULT_EFFORT: usize = 16;

/// The nests have a track for each input, and the output's counts their own positions.
pub(super) struct Grouping {
    /// The axes that tell the results apart.
    pub(super) kept: Nest<Strides>,
    /// The values of one result.
    pub(super) blocks: Tiling<Strides>,
    pub(super) lanes: usize,
    pub(super) pieces: usize,
    /// How many the pieces were [fitted](Self::fit) to.
    pub(super) threads: usize,
    /// How many values one result has.
    pub(super) len: usize,
    /// Whether the kept axes lie inside the others.
    pub(super) keeps_inner: bool,
}

impl Grouping {
    /// With no `axis`, some axes are still kept, and their results are merged afterwards. A
    /// transposed view can then be read in its memory's order, as columns instead of rows.
    pub(super) fn new(
        shape: &[usize],
        axis: Option<usize>,
        inputs: &[Operand<'_>; OPERANDS],
        traits: &Traits,
    ) -> Self {
        let origin = [0; OPERANDS];
        let mut all = Nest::new(origin, []);
        all.axes.extend(axes_of(shape, inputs));
        let (mut kept, mut reduced) = (Axes::new(), Axes::new());
        let mut keeps_inner = false;
        if let Some(axis) = axis {
            reduced.push(all.take(shape.len() - 1 - axis));
            kept = all.axes;
        } else {
            all.axes.retain(|axis| axis.len > 1);
            if traits.any_order {
                all.run_forwards(0);
                all.follow(0);
            } else if traits.finds_position {
                all = Nest::new(origin, all.axes);
            }
            let (inner, keeps) = split(&all.axes, traits);
            keeps_inner = keeps;
            kept.extend(all.axes.drain(inner..));
            reduced = all.axes;
            if keeps_inner {
                std::mem::swap(&mut kept, &mut reduced);
            }
        }
        let counted = |mut axes: Axes<Strides>, origin| {
            let mut row_major = 1;
            for axis in &mut axes {
                axis.strides[OUTPUT] = row_major;
                row_major *= axis.len as isize;
            }
            Nest { axes, origin }
        };
        let (kept, reduced) = (counted(kept, all.origin), counted(reduced, origin));
        let (results, len) = (kept.len(), reduced.len());
        let blocks = Tiling::in_order(reduced, BLOCK, BLOCK);
        let are_columns = keeps_inner || has_later_axes(shape, axis);
        // Row-major rows are read one after another, and columns all together.
        let worthwhile = if are_columns { results * len } else { len } / MIN_PIECE;
        let pieces = worthwhile.min(MAX_TOTALS / results).min(blocks.count());
        let lanes = lanes_for(blocks.shape.run(), traits, are_columns);
        debug_assert!(lanes == MANY_LANES || blocks.count() == 1);
        Self {
            kept: Nest::new(kept.origin, kept.axes),
            lanes,
            blocks,
            pieces: pieces.clamp(1, MAX_PIECES),
            threads: 1,
            len,
            keeps_inner,
        }
    }

    /// The length of a block, if there are few results, each of one piece whose blocks are dense in
    /// `shape`, which has `len` elements.
    #[inline]
    pub(super) fn plain_block(shape: &[usize], axis: Option<usize>, len: usize) -> Option<usize> {
        const { assert!(FEW * LONG_AXIS < 2 * MIN_PIECE) };
        match (axis, len) {
            (Some(axis), ..=FEW) => Some(shape[axis]),
            (Some(axis), _) => (shape[axis] >= LONG_AXIS && len <= FEW * LONG_AXIS)
                .then(|| rounded(BLOCK, shape[axis])),
            (_, ..=BLOCK) => Some(len),
            _ => (len < 2 * MIN_PIECE && shape.contains(&len)).then(|| rounded(BLOCK, len)),
        }
    }

    /// Changes the pieces to suit so many threads, where that cannot change a result.
    pub(super) fn fit(&mut self, threads: usize, traits: &Traits) {
        let (blocks, results) = (self.blocks.count(), self.kept.len());
        let block = &self.blocks.shape;
        let is_crossed = |(_, step)| self.kept.axes.iter().any(|axis| lies_inside(axis, step));
        self.threads = threads;
        // Columns are read faster whole. A piece for each block merges them in the same order as one does.
        if threads > 1
            && self.pieces == 1
            && blocks.saturating_mul(results) <= MAX_TOTALS
            && block.run_axes(block.cut.len).any(is_crossed)
        {
            self.pieces = blocks;
        }
        // No order changes these results, and each piece has to start and finish them again.
        if traits.any_order || traits.finds_position {
            self.pieces = self.pieces.min(threads::parts(threads));
        }
    }

    /// The fewest lanes that give the same results down columns.
    pub(super) fn lanes_of_columns(&self, traits: &Traits) -> usize {
        if traits.any_order || traits.finds_position {
            1
        } else {
            self.lanes
        }
    }

    /// How many values take as long as the whole reduction does, for threads to be weighed against.
    #[inline]
    pub(super) fn effort(&self) -> usize {
        self.kept.len().saturating_mul(self.len + RESULT_EFFORT)
    }

    /// The blocks of one piece.
    pub(super) fn piece(&self, piece: usize) -> std::ops::Range<usize> {
        let (share, rest) = (
            self.blocks.count() / self.pieces,
            self.blocks.count() % self.pieces,
        );
        let start = |piece: usize| piece * share + piece.min(rest);
        start(piece)..start(piece + 1)
    }
}

/// Whether an input moves along `outer`, and has its elements closer together along `inner`.
#[inline]
pub(super) fn lies_inside(inner: &Axis<Strides>, outer: &Axis<Strides>) -> bool {
    (0..OUTPUT).any(|track| outer.stride(track) != 0 && inner.spacing(track) < outer.spacing(track))
}

/// Whether an axis after `axis` is longer than 1, so that in row-major order the results are columns.
#[inline]
pub(super) fn has_later_axes(shape: &[usize], axis: Option<usize>) -> bool {
    axis.is_some_and(|axis| shape[axis + 1..].iter().any(|&len| len > 1))
}

/// The lanes for blocks of `len` values. Results that `are_columns` in row-major order fill vectors
/// without lanes, and so do short rows, which are transposed.
#[inline]
pub(super) fn lanes_for(len: usize, fold: &Traits, are_columns: bool) -> usize {
    const TURNS: usize = BLOCK / MANY_LANES;
    let bytes = len * fold.value;
    match len {
        ..TURNS if are_columns => 1,
        ..LONG_AXIS if fold.tag > 0 => 1,
        _ if len < short_group(fold.value) => 1,
        // A second vector that mostly overlaps the first would not repay what lanes cost down columns.
        _ if !fold.any_order && (SHORT_VECTOR + 1..SHORT_VECTOR * 3 / 2).contains(&bytes) => 1,
        _ if len < FEW_LANES * TURNS && fold.has_few_lanes => FEW_LANES,
        _ => MANY_LANES,
    }
}

/// Divides a reduction over everything into some inner axes and the outer ones, and says whether the
/// inner ones are kept. Long rows are reduced first, and short ones last.
fn split(axes: &Axes<Strides>, traits: &Traits) -> (usize, bool) {
    let inner = |count: usize| axes[..count].iter().map(|axis| axis.len).product::<usize>();
    let total = inner(axes.len());
    let has_long_rows = |count| inner(count) >= BLOCK / 2 && total / inner(count) <= MAX_TOTALS;
    if total <= BLOCK || axes.len() == 1 {
        return (axes.len(), false);
    }
    // One axis can be followed in any layout, where a block of several may have to be transposed.
    let is_enough = axes[0].len >= LONG_AXIS && total / axes[0].len <= MAX_TOTALS;
    // Unless it is a row of pixels that is too small to repay a call.
    let suits = |planes: &Axis<Strides>| planes.len > CHANNELS || planes.len * axes[0].len >= BLOCK;
    if axes.get(2).is_some_and(suits) && is_enough && !traits.finds_position {
        return (1, false);
    }
    if let Some(count) = (1..axes.len()).find(|&count| has_long_rows(count)) {
        return (count, false);
    }
    match (1..axes.len()).rfind(|&count| inner(count) <= MAX_TOTALS) {
        Some(count) => (count, inner(count) < total / inner(count)),
        None => (axes.len(), false),
    }
}
