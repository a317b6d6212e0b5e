//! The vector loops of a [`Fold`], behind an interface with no types, so that all else is shared.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use super::columns::{AddBlock, DownColumns, NO_INPUT, Partials, column_bytes};
use super::fold::{CompensatedSum, Exact, Fold, Position, ScaledProduct, WideSum};
use super::lanes::Batch;
use super::planes::Planes;
use super::rows::AlongRows;
use crate::compute::Reduction;
use crate::compute::host::{OPERANDS, Register, Source};
use crate::compute::ir::{ReduceOp, Type};
use crate::layout::nest::Axis;
use crate::layout::strip::Tile;
use crate::simd::{Isa, Simd, Vectorise};

/// Whether a reduction is simple enough to be compiled along with an expression.
pub(in crate::backends::cpu) const fn is_cheap(op: ReduceOp) -> bool {
    matches!(op, ReduceOp::Sum | ReduceOp::Min | ReduceOp::Max)
}

/// Lends `then` the loops for the reduction `R` of `source`. The others are not compiled.
#[inline]
pub(in crate::backends::cpu) fn with_folder<R: Reduction, I: Source, T>(
    source: I,
    then: impl FnOnce(&dyn Folder) -> T,
) -> T {
    if const { matches!(R::OP, ReduceOp::ArgMin | ReduceOp::ArgMax) } {
        then(&Loops::<Position<R, I::Value>, I>(source, PhantomData))
    } else if const { matches!((R::OP, I::Value::TYPE), (ReduceOp::Sum, Type::F32)) } {
        then(&Loops::<WideSum<I::Value>, I>(source, PhantomData))
    } else if const { matches!((R::OP, I::Value::TYPE), (ReduceOp::Sum, Type::F64)) } {
        then(&Loops::<CompensatedSum<I::Value>, I>(source, PhantomData))
    } else if const { matches!(R::OP, ReduceOp::Product) && I::Value::TYPE.is_float() } {
        then(&Loops::<ScaledProduct<I::Value>, I>(source, PhantomData))
    } else {
        then(&Loops::<Exact<R, I::Value>, I>(source, PhantomData))
    }
}

/// A [`Fold`]'s constants, and the sizes of its types.
pub(in crate::backends::cpu) struct Traits {
    pub(super) any_order: bool,
    pub(super) has_few_lanes: bool,
    pub(super) takes_repeats: bool,
    pub(in crate::backends::cpu) finds_position: bool,
    pub(super) value: usize,
    pub(super) partial: usize,
    pub(super) tag: usize,
    /// The wider of those two.
    pub(super) column: usize,
    pub(super) total: usize,
}

/// # Safety
/// For every method: each pointer is an aligned array of the fold's type that the name says, as long
/// as the method needs, and apart from the others. What is read is initialised. A tile has
/// the inputs of the folder's source. They repeat only if it takes that: any of them along rows with many
/// lanes, none along rows with one lane, and otherwise at most one of the first two.
#[allow(clippy::missing_safety_doc)]
pub(in crate::backends::cpu) trait Folder: Sync {
    fn traits(&self) -> &'static Traits;

    /// Adds each row to a total of its own, in blocks of `block`. The rows start at the position.
    /// Unless they have many lanes, they are one block, of a length that `lanes_for` gives those.
    unsafe fn along_rows(
        &self,
        isa: Isa,
        tile: &Tile<OPERANDS>,
        batch: Batch,
        block: usize,
        totals: *mut u8,
    );

    /// Adds each column to a partial result in each lane. The position is the first row's, in its block.
    unsafe fn down_columns(
        &self,
        isa: Isa,
        tile: &Tile<OPERANDS>,
        batch: &Batch,
        partials: Partials,
    );

    /// Gives an output for each column of the tile, and then of each later layer, which is read as the
    /// tile is. A column is a whole reduction, with one lane, or few and at least as many values. The
    /// partial results of a row take at least [`LANE`](crate::simd::LANE) bytes.
    unsafe fn planes(
        &self,
        isa: Isa,
        tile: &Tile<OPERANDS>,
        layers: &Axis<[isize; OPERANDS]>,
        lanes: usize,
        outputs: *mut u8,
    );

    /// Starts `len` partial results with no values.
    unsafe fn clear(&self, partials: Partials, len: usize);

    /// Adds a block to `len` totals. It has as many partial results for each lane, which are overwritten.
    unsafe fn add_block(
        &self,
        isa: Isa,
        partials: Partials,
        batch: Batch,
        totals: *mut u8,
        len: usize,
    );

    /// Merges the `len` totals of each later piece, in turn, into those of the first.
    unsafe fn merge_pieces(&self, totals: *mut u8, pieces: usize, len: usize);

    /// Merges `count` totals into the first. Each one's positions are first multiplied by `scale`, and
    /// moved on by `shift` more than those of the one before.
    unsafe fn merge(&self, totals: *mut u8, count: usize, scale: usize, shift: usize);

    unsafe fn finish(&self, isa: Isa, totals: *const u8, outputs: *mut u8, len: usize);
}

struct Loops<F, I>(I, PhantomData<F>);

/// # Safety
/// It is an aligned array of `len` that nothing else reaches for `'a`.
#[inline(always)]
unsafe fn uninit<'a, T>(first: *mut u8, len: usize) -> &'a mut [MaybeUninit<T>] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut(first.cast(), len) }
}

/// Runs `$work` with the slot of the input that repeats as a constant.
macro_rules! for_repeated {
    ($tile:ident, $slot:ident => $work:block) => {
        if const { I::TAKES_REPEATS } && $tile.strips[0].repeats {
            const $slot: usize = 0;
            $work
        } else if const { I::TAKES_REPEATS } && $tile.strips[1].repeats {
            const $slot: usize = 1;
            $work
        } else {
            const $slot: usize = NO_INPUT;
            $work
        }
    };
}

impl<F: Fold, I: Source<Value = F::Value>> Folder for Loops<F, I> {
    fn traits(&self) -> &'static Traits {
        &const {
            assert!(size_of::<F::Tag>() > 0 || size_of::<F::Partial>() == size_of::<F::Output>());
            Traits {
                any_order: F::ANY_ORDER,
                has_few_lanes: F::HAS_FEW_LANES,
                takes_repeats: I::TAKES_REPEATS,
                finds_position: F::FINDS_POSITION,
                value: size_of::<F::Value>(),
                partial: size_of::<F::Partial>(),
                tag: size_of::<F::Tag>(),
                column: column_bytes::<F>(),
                total: size_of::<F::Total>(),
            }
        }
    }

    unsafe fn along_rows(
        &self,
        isa: Isa,
        tile: &Tile<OPERANDS>,
        batch: Batch,
        block: usize,
        totals: *mut u8,
    ) {
        let work = AlongRows::<F, I> {
            source: &self.0,
            tile,
            batch,
            block,
            fold: PhantomData,
        };
        // SAFETY: the trait's contract.
        work.isa(isa)
            .run(work, unsafe { uninit(totals, tile.height) });
    }

    unsafe fn down_columns(
        &self,
        isa: Isa,
        tile: &Tile<OPERANDS>,
        batch: &Batch,
        partials: Partials,
    ) {
        for_repeated!(tile, REPEATED => {
            let work = DownColumns::<F, I, REPEATED> {
                source: &self.0,
                tile,
                batch,
                tags: partials.tags.cast(),
            };
            // SAFETY: the trait's contract.
            let partials = unsafe { uninit(partials.values, batch.lanes * tile.len) };
            work.isa(isa).run(work, partials)
        })
    }

    unsafe fn planes(
        &self,
        isa: Isa,
        tile: &Tile<OPERANDS>,
        layers: &Axis<[isize; OPERANDS]>,
        lanes: usize,
        outputs: *mut u8,
    ) {
        for_repeated!(tile, REPEATED => {
            let work = Planes::<F, I, REPEATED> {
                source: &self.0,
                tile,
                layers,
                lanes,
                fold: PhantomData,
            };
            // SAFETY: the trait's contract.
            let outputs = unsafe { uninit(outputs, layers.len * tile.len) };
            work.isa(isa).run(work, outputs)
        })
    }

    unsafe fn clear(&self, partials: Partials, len: usize) {
        let (value, tag) = F::single(F::neutral(), 0);
        // SAFETY: the trait's contract.
        unsafe {
            uninit(partials.values, len).fill(MaybeUninit::new(value));
            uninit(partials.tags, len).fill(MaybeUninit::new(tag));
        }
    }

    unsafe fn add_block(
        &self,
        isa: Isa,
        partials: Partials,
        batch: Batch,
        totals: *mut u8,
        len: usize,
    ) {
        // SAFETY: the trait's contract.
        unsafe {
            let block = AddBlock::<F> {
                values: slice::from_raw_parts_mut(partials.values.cast(), batch.lanes * len),
                tags: slice::from_raw_parts_mut(partials.tags.cast(), batch.lanes * len),
                batch,
            };
            isa.run(block, uninit(totals, len))
        }
    }

    unsafe fn merge_pieces(&self, totals: *mut u8, pieces: usize, len: usize) {
        // SAFETY: the trait's contract.
        let totals = unsafe { slice::from_raw_parts_mut(totals.cast(), pieces * len) };
        let (first, later) = totals.split_at_mut(len);
        for piece in later.chunks_exact(len) {
            for (total, &next) in first.iter_mut().zip(piece) {
                *total = F::merge(*total, next);
            }
        }
    }

    unsafe fn merge(&self, totals: *mut u8, count: usize, scale: usize, shift: usize) {
        let totals = totals.cast::<F::Total>();
        // SAFETY: the trait's contract.
        unsafe {
            let total = |index: usize| F::renumber(*totals.add(index), scale, index * shift);
            // In fours, so that few merges wait for the one before.
            let pair = |index: usize| F::merge(total(index), total(index + 1));
            let fours =
                (0..(count - 1) / 4).map(|four| F::merge(pair(4 * four + 1), pair(4 * four + 3)));
            let rest = (count - (count - 1) % 4..count).map(total);
            *totals = fours.chain(rest).fold(total(0), F::merge);
        }
    }

    unsafe fn finish(&self, isa: Isa, totals: *const u8, outputs: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe {
            isa.run(
                Finish::<F>(slice::from_raw_parts(totals.cast(), len)),
                uninit(outputs, len),
            )
        };
    }
}

struct Finish<'a, F: Fold>(&'a [F::Total]);

impl<F: Fold> Vectorise for Finish<'_, F> {
    type Item = F::Output;

    #[inline(always)]
    fn run<S: Simd>(self, outputs: &mut [MaybeUninit<F::Output>]) {
        for (output, &total) in outputs.iter_mut().zip(self.0) {
            output.write(F::finish(total));
        }
    }
}
