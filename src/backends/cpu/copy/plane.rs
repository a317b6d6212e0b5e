//! A two-dimensional copy, and what a loop for one looks like.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use crate::layout::nest::{Axis, Pair};
use crate::simd::{Isa, Simd, Vectorise};

/// A grid of elements to copy, or a stack of small ones. A row runs along `columns`, the target's closest axis.
///
/// To be *valid*, every source byte is initialised, and the target's are writable and overlap
/// neither each other, the source, nor anything that another thread uses. None need be aligned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plane {
    pub(super) target: *mut u8,
    pub(super) source: *const u8,
    /// The bytes in one element.
    pub(super) size: usize,
    pub(super) layers: Axis<Pair>,
    pub(super) rows: Axis<Pair>,
    pub(super) columns: Axis<Pair>,
    /// Whether the source is better asked for ahead of its use.
    pub(super) prefetches: bool,
}

impl Plane {
    /// The target and the source of one element.
    #[inline(always)]
    pub(super) fn at(&self, row: usize, column: usize) -> (*mut u8, *const u8) {
        let (row, column) = (row as isize, column as isize);
        let offset =
            |side: usize| row * self.rows.strides[side] + column * self.columns.strides[side];
        (
            self.target.wrapping_offset(offset(0)),
            self.source.wrapping_offset(offset(1)),
        )
    }

    #[inline(always)]
    pub(super) fn skip_layers(&mut self, count: usize) {
        let [to, from] = self
            .layers
            .strides
            .map(|stride| stride.wrapping_mul(count as isize));
        self.target = self.target.wrapping_offset(to);
        self.source = self.source.wrapping_offset(from);
    }

    #[inline(always)]
    pub(super) fn part(mut self, rows: Range<usize>, columns: Range<usize>) -> Self {
        (self.target, self.source) = self.at(rows.start, columns.start);
        (self.rows.len, self.columns.len) = (rows.len(), columns.len());
        self
    }
}

/// How the target is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stores {
    Cached,
    /// The same, but a transpose is put together in blocks first, as for streaming.
    Staged,
    /// Past the cache where the processor can, which saves reading the old contents. The thread
    /// must drop a `Streaming` before any other use of the target.
    Streamed,
}

/// A loop that is compiled once for each instruction set.
pub(super) trait Mover: Sized {
    const TAKES_LAYERS: bool = false;

    /// Does the first layer, unless it takes them all.
    ///
    /// # Safety
    /// The plane is valid, and of the kind that the type describes for vectors of `S`.
    unsafe fn copy<S: Simd>(plane: Plane);

    /// Does every layer.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn run(isa: Isa, plane: &Plane) {
        isa.run(Moving::<Self>(plane, PhantomData), &mut []);
    }
}

/// Only [`Mover::run`] makes one, so its contract holds.
struct Moving<'a, M>(&'a Plane, PhantomData<M>);

impl<M: Mover> Vectorise for Moving<'_, M> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        let mut plane = *self.0;
        for _ in 0..if M::TAKES_LAYERS { 1 } else { plane.layers.len } {
            // SAFETY: the contract of `Mover::run`.
            unsafe { M::copy::<S>(plane) };
            plane.skip_layers(1);
        }
    }
}

/// Cuts `0..len` into ranges of `step`, the last of which may be shorter.
#[inline(always)]
pub(super) fn cuts(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.div_ceil(step)).map(move |index| index * step..len.min((index + 1) * step))
}

/// The starts of whole steps that cover `0..len`. The last steps back over its neighbour to fit.
#[inline(always)]
pub(super) fn overlapping_steps(len: usize, step: usize) -> impl Iterator<Item = usize> {
    overlapping_steps_from(0, len, step)
}

/// The same without the `first` steps, which `skip` would go through one by one.
#[inline(always)]
pub(super) fn overlapping_steps_from(
    first: usize,
    len: usize,
    step: usize,
) -> impl Iterator<Item = usize> {
    (first..len.div_ceil(step)).map(move |index| (index * step).min(len - step))
}
