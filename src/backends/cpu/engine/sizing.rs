//! How large tiles should be, from what the caches hold.

use super::operand::{Operand, Role};
use crate::layout::nest::Nest;
use crate::layout::strip::MAX_GROUP;
use crate::layout::tiles::TileSize;
use crate::simd::{CACHE_LINE, Distance, LANE, READ_AHEAD, is_aliased};

/// What all the operands of a tile may take: much of the nearest cache, or of the next.
const TILE_BYTES: usize = 32 << 10;
const LARGE_TILE_BYTES: usize = 512 << 10;

/// What the packed rows of a tile may take, to stay in the nearest cache while others pass through.
pub(super) const PACKED_BYTES: usize = 16 << 10;

/// The row of a tile that crosses an operand in a cache, and the longest that is ever left whole there.
const NEAR_CROSSING: usize = 256;
pub(super) const WHOLE_CROSSING: usize = 2048;

/// Rows up to this many times a short one repay packing to be joined, or twice as long if they then stream.
pub(super) const JOINED: usize = 4;

/// From this cost on, packing short rows is cheaper than computing some elements twice at each end.
const COSTLY: usize = 16;

/// The tiles that suit these operands, for an inner loop of this cost.
#[inline]
pub(super) fn usual(operands: &[Operand<'_>], cost: usize) -> TileSize {
    let (shift, narrowest) = (
        footprint(operands).next_power_of_two().ilog2(),
        narrowest(operands),
    );
    let most = (LARGE_TILE_BYTES >> shift).max(1);
    TileSize {
        short_row: match cost {
            COSTLY.. => 4 * MAX_GROUP,
            _ if narrowest == 1 => MAX_GROUP,
            _ => MAX_GROUP / 2,
        },
        crossing_rows: (2 * CACHE_LINE / narrowest).max(32),
        usual: (TILE_BYTES >> shift).max(1),
        large: most,
        most,
        square: LANE / narrowest,
    }
}

/// As [`usual`], but where rows are long, fitted to what will be packed and where it comes from.
#[inline]
pub(super) fn fitted<const N: usize>(
    nest: &Nest<[isize; N]>,
    operands: &[Operand<'_>],
    cost: usize,
    distance: Distance,
    has_lodger: bool,
) -> TileSize {
    let (mut size, is_far) = (usual(operands, cost), distance == Distance::Far);
    let row = *nest.axes.first().unwrap_or(&nest.unit());
    let is_short = row.len < JOINED * size.short_row;
    // A lodger and the output share their room in the cache. Tiles of long rows are large already.
    let room = 1 + usize::from(has_lodger && is_short);
    if row.len < size.short_row {
        size.usual *= room;
        return size;
    }
    let (mut packed, mut is_crowded) = (0, false);
    for (operand, stride) in operands.iter().zip(row.strides) {
        let is_in_place = stride == 0 && operand.role == Role::Input
            || stride == 1 && operand.role != Role::Index;
        if operand.role != Role::Unused && !is_in_place {
            packed += operand.size;
            is_crowded |= is_aliased(stride.wrapping_mul(operand.size as isize));
        }
    }
    // Where rows are joined, an operand that repeats is packed too.
    if is_short {
        packed = packed.max(size_of::<f32>());
    }
    size.usual = match packed {
        0 => size.large / 2,
        _ if is_far => size.usual,
        // A tile of long rows has twice the usual positions.
        _ => (PACKED_BYTES / 2 / packed.next_power_of_two()).clamp(1, size.usual) * room,
    };
    // From a cache, one line of a crossed operand will do, and keeps the tile small. Memory gives
    // longer runs better, and so do columns that compete for a few places in the cache.
    let lines = if is_far {
        4
    } else {
        1 + usize::from(is_crowded)
    };
    size.crossing_rows = (lines * CACHE_LINE).div_ceil(narrowest(operands));
    let run = match distance {
        Distance::Far => return size,
        Distance::Near if !has_lodger => NEAR_CROSSING,
        // The operands that are not crossed are then one run, which memory gives best.
        _ if row.len <= WHOLE_CROSSING => row.len.max(NEAR_CROSSING),
        _ => NEAR_CROSSING,
    };
    size.large = size.large.min(size.crossing_rows * run);
    size
}

/// How far ahead to ask for `rows` runs that are read in place: along a long one, or else some rows down.
/// Asking for what follows a run that they all share would only hold up the other inputs.
#[inline]
pub(super) fn ahead(run_bytes: usize, pitch: isize, rows: usize) -> isize {
    if rows == 1 || pitch != 0 && run_bytes >= READ_AHEAD {
        return READ_AHEAD as isize;
    }
    let down = (READ_AHEAD >> run_bytes.ilog2()) as isize;
    pitch.wrapping_mul(down)
}

#[inline]
pub(super) fn distance<const N: usize>(
    nest: &Nest<[isize; N]>,
    operands: &[Operand<'_>],
    threads: usize,
) -> Distance {
    let mut bytes = [0; N];
    for (track, &Operand { size, .. }) in operands.iter().enumerate().filter(|pair| pair.1.size > 0)
    {
        bytes[track] = nest
            .distinct(track)
            .saturating_mul(size + gap(nest, track, size));
    }
    // Views of one array, such as a stencil's, bring little more into the cache than the largest does.
    let more = |track: usize| {
        let beyond = |other: usize| {
            let apart = operands[other]
                .at(0)
                .addr()
                .abs_diff(operands[track].at(0).addr());
            apart.saturating_add(bytes[track].saturating_sub(bytes[other]))
        };
        (0..track).map(beyond).fold(bytes[track], usize::min)
    };
    let bytes = (0..operands.len()).map(more).fold(0, usize::saturating_add);
    Distance::of_shared(bytes, threads)
}

/// The unused bytes between neighbouring elements, in all.
#[inline]
pub(super) fn skipped<const N: usize>(nest: &Nest<[isize; N]>, operands: &[Operand<'_>]) -> usize {
    let gaps = operands.iter().enumerate();
    gaps.map(|(track, operand)| gap(nest, track, operand.size))
        .sum()
}

/// The unused bytes between a track's neighbouring elements, up to a line.
#[inline]
fn gap<const N: usize>(nest: &Nest<[isize; N]>, track: usize, size: usize) -> usize {
    let moving = nest.axes.iter().filter(|axis| axis.stride(track) != 0);
    let gap = moving.map(|axis| axis.spacing(track)).min().unwrap_or(0);
    gap.saturating_mul(size).min(CACHE_LINE)
}

/// The bytes at each position.
#[inline]
pub(super) fn footprint(operands: &[Operand<'_>]) -> usize {
    operands.iter().map(|operand| operand.size).sum()
}

/// The smallest element, in bytes.
#[inline]
fn narrowest(operands: &[Operand<'_>]) -> usize {
    let sizes = operands.iter().map(|operand| operand.size);
    sizes.filter(|&size| size > 0).min().unwrap_or(1)
}
