//! Cuts a kernel's instances into runs, along which every element is dense.

use smallvec::SmallVec;

use super::Engine;
use super::operand::{Operand, Role};
use super::packing::should_join;
use super::scratch::Scratch;
use super::sizing::{distance, fitted};
use super::stage::Stages;
use crate::backends::cpu::threads::PARTS_PER_THREAD;
use crate::error::Result;
use crate::layout::PerAxis;
use crate::layout::nest::{Axis, Nest};
use crate::layout::strip::Tile;
use crate::layout::tiles::Tiling;

/// The most tracks, if each that is modified counts twice.
const MAX_TRACKS: usize = 65;

/// Which way runs go.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    /// With the memory of this track.
    Following(usize),
    /// Forwards along this axis, and no further.
    Along(usize),
}

/// Something that moves with the instance.
pub(crate) struct Track {
    /// Its address at instance `[0, 0, …]`.
    pub(crate) first: *mut u8,
    /// The bytes that a stride counts.
    pub(crate) size: usize,
    pub(crate) strides: PerAxis<isize>,
    pub(crate) usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    /// An element, which may be staged.
    Read,
    Modify,
    /// Only an address, which the engine never touches.
    Locate,
}

/// Instances that follow each other.
pub(crate) struct Run<'a> {
    /// Each track's address at the first.
    pub(crate) firsts: &'a [*mut u8],
    /// Each track's stride: 1 for an element.
    pub(crate) steps: &'a [isize],
    pub(crate) len: usize,
}

/// Makes what one thread does with some runs.
pub(crate) type Start<'a> = dyn Fn() -> Result<Box<dyn FnMut(&Run<'_>) + 'a>> + Sync + 'a;

impl Engine {
    /// Whether `len` instances are too few to share between threads.
    #[inline]
    pub(crate) fn is_small(&self, len: usize) -> bool {
        self.is_never_shared(&[], len)
    }

    /// Puts each index of `shape` in one run. The engine's cost counts an instance's bytes too.
    ///
    /// # Errors
    /// If `start` fails, or there is no memory for a tile.
    ///
    /// # Safety
    /// No axis has length 0. The elements are initialised and aligned, and those that are modified
    /// are exclusive to the call and do not overlap.
    pub(crate) unsafe fn for_each_run(
        &self,
        shape: &[usize],
        tracks: &[Track],
        direction: Direction,
        start: &Start<'_>,
    ) -> Result<()> {
        // A modified element is an output, and has a twin that brings in its old value.
        let twins = (0..tracks.len()).filter(|&track| tracks[track].usage == Usage::Modify);
        let sources: SmallVec<[usize; 16]> = (0..tracks.len()).chain(twins).collect();
        // SAFETY: the caller's promise.
        unsafe {
            match sources.len() {
                ..=12 => self.tile_runs::<12>(shape, tracks, &sources, direction, start),
                _ => self.tile_runs::<MAX_TRACKS>(shape, tracks, &sources, direction, start),
            }
        }
    }

    /// # Safety
    /// As for [`for_each_run`](Self::for_each_run). `sources` has the tracks, and then the twins.
    unsafe fn tile_runs<const N: usize>(
        &self,
        shape: &[usize],
        tracks: &[Track],
        sources: &[usize],
        direction: Direction,
        start: &Start<'_>,
    ) -> Result<()> {
        let (count, mut operands) = (tracks.len(), [Operand::UNUSED; N]);
        for (at, track) in sources.iter().map(|&track| &tracks[track]).enumerate() {
            let role = match track.usage {
                Usage::Locate => Role::Unused,
                Usage::Modify if at < count => Role::Output,
                _ => Role::DenseInput,
            };
            operands[at] = Operand::row_major(track.first, track.size, role);
        }
        let axis_at = |axis: usize| Axis {
            len: shape[axis],
            strides: std::array::from_fn(|at| {
                sources
                    .get(at)
                    .map_or(0, |&track| tracks[track].strides[axis])
            }),
        };
        let (mut nest, axes) = (Nest::new([0; N], []), (0..shape.len()).rev());
        match direction {
            Direction::Following(leader) => {
                axes.for_each(|axis| nest.wrap(axis_at(axis)));
                nest.run_forwards(leader);
                nest.follow(leader);
            }
            Direction::Along(first) => {
                nest.axes.push(axis_at(first));
                nest.axes.extend(
                    axes.filter(|&axis| axis != first && shape[axis] > 1)
                        .map(axis_at),
                );
            }
        }

        let len = nest.len();
        let threads = self.threads_for(&[], len);
        let distance = distance(&nest, &operands[..count], threads);
        let mut size = fitted(
            &nest,
            &operands[..sources.len()],
            self.cost,
            distance,
            false,
        );
        // An address has one stride along a run, so axes cannot be folded, nor rows joined.
        let may_join = tracks.iter().all(|track| track.usage != Usage::Locate);
        if !may_join {
            size.short_row = 1;
        }
        if threads > 1 {
            let most = (len / threads / PARTS_PER_THREAD / 2).max(1);
            (size.usual, size.large) = (size.usual.min(most), size.large.min(2 * most));
            (size.crossing_rows, size.most) =
                (size.crossing_rows.min(most), size.most.min(2 * most));
        }
        let tiling = Tiling::of_any_order(nest, size);
        let steps: [isize; N] = std::array::from_fn(|at| match operands[at].role {
            Role::Unused => tiling.shape.cut.stride(at),
            _ => 1,
        });

        self.split(&[], len, tiling.count(), &|parts| {
            let (mut scratch, mut inner) = (Scratch::new(), start()?);
            let mut stages = Stages::new(
                self.isa,
                &tiling.shape,
                &operands,
                may_join
                    && should_join(
                        &tiling.shape,
                        &operands,
                        size.short_row,
                        tiling.rows(),
                        false,
                    ),
                &mut scratch,
            );
            stages.attach(scratch.allocate()?, distance);
            let mut firsts = [std::ptr::null_mut(); N];
            let mut visit = |tile: &mut Tile<N>| {
                for at in (0..count).filter(|&at| operands[at].role == Role::Unused) {
                    tile.strips[at].pitch = tiling
                        .shape
                        .rows
                        .stride(at)
                        .wrapping_mul(operands[at].size as isize);
                }
                for row in 0..tile.height {
                    for (first, strip) in firsts.iter_mut().zip(&tile.strips[..sources.len()]) {
                        *first = strip.row(row);
                    }
                    for twin in count..sources.len() {
                        let (old, new) = (firsts[twin], firsts[sources[twin]]);
                        if old != new {
                            // SAFETY: the two have the same strides, so each has a stage of its own.
                            unsafe {
                                new.copy_from_nonoverlapping(old, tile.len * operands[twin].size)
                            };
                        }
                    }
                    inner(&Run {
                        firsts: &firsts[..count],
                        steps: &steps[..count],
                        len: tile.len,
                    });
                }
            };
            for tiles in parts {
                tiling.for_each(tiles, 1, |offsets, extent| {
                    // SAFETY: the tile is within the operands, and only this thread has it. Every
                    // output is written, by its twin if not by `inner`.
                    unsafe { stages.with_tile(offsets, extent, &mut visit) }
                });
            }
            Ok(())
        })
    }
}
