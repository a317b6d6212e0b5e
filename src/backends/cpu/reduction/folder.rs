//! The vector loops of a [`Fold`], behind an interface with no types, so that all else is shared.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use super::fold::{CompensatedSum, Exact, Fold, Position, ScaledProduct, WideSum};
use crate::backends::cpu::engine::Strip;
use crate::compute::Reduction;
use crate::compute::host::Register;
use crate::compute::ir::{ReduceOp, Type};
use crate::simd::{Isa, Simd, Vectorise};

/// The loops for the reduction `R` of `V`s. The others are not compiled.
#[inline]
pub(in crate::backends::cpu) fn folder<R: Reduction, V: Register>() -> &'static dyn Folder {
    if const { matches!(R::OP, ReduceOp::ArgMin | ReduceOp::ArgMax) } {
        &Loops::<Position<R, V>>(PhantomData)
    } else if const { matches!((R::OP, V::TYPE), (ReduceOp::Sum, Type::F32)) } {
        &Loops::<WideSum>(PhantomData)
    } else if const { matches!((R::OP, V::TYPE), (ReduceOp::Sum, Type::F64)) } {
        &Loops::<CompensatedSum>(PhantomData)
    } else if const { matches!(R::OP, ReduceOp::Product) && V::TYPE.is_float() } {
        &Loops::<ScaledProduct<V>>(PhantomData)
    } else {
        &Loops::<Exact<R, V>>(PhantomData)
    }
}

/// A [`Fold`]'s constants, and the sizes of its types.
pub(in crate::backends::cpu) struct Traits {
    pub(super) any_order: bool,
    pub(in crate::backends::cpu) finds_position: bool,
    pub(super) value: usize,
    pub(super) partial: usize,
    pub(super) total: usize,
}

/// Some values, and where they are in their reduction.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Batch {
    pub(super) values: Strip,
    /// The values in a row: at least one.
    pub(super) len: usize,
    /// The rows: at least one.
    pub(super) height: usize,
    pub(super) position: usize,
    /// Whether these are the first, so that what they are combined into holds nothing yet.
    pub(super) is_first: bool,
}

/// # Safety
/// For every method: each pointer is an aligned array of the fold's type that the name says, as long
/// as the method needs, and apart from the others. What is read is initialised.
#[allow(clippy::missing_safety_doc)]
pub(in crate::backends::cpu) trait Folder: Sync {
    fn traits(&self) -> &'static Traits;

    /// Adds each row to a total of its own, in blocks of `block`. The rows start at the position.
    unsafe fn along_rows(
        &self,
        isa: Isa,
        batch: &Batch,
        block: usize,
        lanes: usize,
        totals: *mut u8,
    );

    /// Adds each column to a partial result of its own. The position is the first row's, in its block.
    unsafe fn down_columns(&self, isa: Isa, batch: &Batch, partials: *mut u8);

    /// Starts `len` partial results with no values.
    unsafe fn clear(&self, partials: *mut u8, len: usize);

    /// Adds each column to a total of its own. The rows are the lanes of a block's partial results,
    /// which follow each other and are overwritten.
    unsafe fn join_lanes(&self, isa: Isa, batch: &Batch, totals: *mut u8);

    /// Merges `count` totals into the first. Each is `step` after the one before, and its positions
    /// are first multiplied by `scale`, and moved on by `shift` more than that one's.
    unsafe fn merge(&self, totals: *mut u8, count: usize, step: usize, scale: usize, shift: usize);

    unsafe fn finish(&self, isa: Isa, totals: *const u8, outputs: *mut u8, len: usize);
}

struct Loops<F>(PhantomData<F>);

/// Runs `$body` in code for `$isa`, with the `$len` items at `$out` as a slice. It is an unsafe
/// operation: they must be an aligned array that nothing else reaches meanwhile.
macro_rules! vectorised {
    ($isa:expr, $out:ident[$len:expr]: $item:ty, $body:expr) => {
        $isa.run(
            Closure::new(
                #[inline(always)]
                move |$out: &mut [MaybeUninit<$item>]| $body,
            ),
            slice::from_raw_parts_mut($out.cast(), $len),
        )
    };
}

struct Closure<T, C>(C, PhantomData<T>);

impl<T, C: FnOnce(&mut [MaybeUninit<T>])> Closure<T, C> {
    #[inline(always)]
    fn new(body: C) -> Self {
        Self(body, PhantomData)
    }
}

impl<T, C: FnOnce(&mut [MaybeUninit<T>])> Vectorise for Closure<T, C> {
    type Item = T;

    #[inline(always)]
    fn run<S: Simd>(self, out: &mut [MaybeUninit<T>]) {
        self.0(out);
    }
}

impl<F: Fold> Folder for Loops<F> {
    fn traits(&self) -> &'static Traits {
        &const {
            Traits {
                any_order: F::ANY_ORDER,
                finds_position: F::FINDS_POSITION,
                value: size_of::<F::Value>(),
                partial: size_of::<F::Partial>(),
                total: size_of::<F::Total>(),
            }
        }
    }

    unsafe fn along_rows(
        &self,
        isa: Isa,
        batch: &Batch,
        block: usize,
        lanes: usize,
        totals: *mut u8,
    ) {
        // SAFETY: the trait's contract. A total is read only if an earlier batch wrote it.
        unsafe {
            vectorised!(isa, totals[batch.height]: F::Total, {
                let batch = *batch;
                for (row, out) in totals.iter_mut().enumerate() {
                    let mut total = (!batch.is_first).then(|| out.assume_init());
                    let mut at = 0;
                    while at < batch.len {
                        let first = batch.values.row(row).cast::<F::Value>().add(at);
                        let values = slice::from_raw_parts(first, block.min(batch.len - at));
                        let next = F::widen(F::block(values, lanes, total), batch.position + at);
                        total = Some(*out.write(total.map_or(next, |total| F::merge(total, next))));
                        at += block;
                    }
                }
            })
        }
    }

    unsafe fn down_columns(&self, isa: Isa, batch: &Batch, partials: *mut u8) {
        // SAFETY: the trait's contract. Only the first pass of the first batch starts the results.
        unsafe {
            vectorised!(isa, partials[batch.len]: F::Partial, {
                let mut row = 0;
                while row < batch.height {
                    // Several rows at once save loading and storing the results.
                    row += match (batch.height - row, batch.is_first && row == 0) {
                        (4.., true) => absorb::<F, 4, true>(batch, row, partials),
                        (4.., false) => absorb::<F, 4, false>(batch, row, partials),
                        (_, true) => absorb::<F, 1, true>(batch, row, partials),
                        (_, false) => absorb::<F, 1, false>(batch, row, partials),
                    };
                }
            })
        }
    }

    unsafe fn clear(&self, partials: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        let partials = unsafe { slice::from_raw_parts_mut(partials.cast(), len) };
        partials.fill(MaybeUninit::new(F::single(F::neutral(), 0)));
    }

    unsafe fn join_lanes(&self, isa: Isa, batch: &Batch, totals: *mut u8) {
        // SAFETY: the trait's contract. A total is read only if an earlier batch wrote it.
        unsafe {
            vectorised!(isa, totals[batch.len]: F::Total, {
                let batch = *batch;
                let mut partials: &mut [F::Partial] = slice::from_raw_parts_mut(batch.values.first.cast(), batch.height * batch.len);
                while partials.len() > batch.len {
                    let (lower, upper) = partials.split_at_mut(partials.len() / 2);
                    for (lower, &upper) in lower.iter_mut().zip(&*upper) {
                        *lower = F::combine(*lower, upper);
                    }
                    partials = lower;
                }
                for (total, &partial) in totals.iter_mut().zip(&*partials) {
                    let next = F::widen(partial, batch.position);
                    total.write(if batch.is_first { next } else { F::merge(total.assume_init(), next) });
                }
            })
        }
    }

    unsafe fn merge(&self, totals: *mut u8, count: usize, step: usize, scale: usize, shift: usize) {
        let totals = totals.cast::<F::Total>();
        // SAFETY: the trait's contract.
        unsafe {
            let total = |index: usize| F::renumber(*totals.add(index * step), scale, index * shift);
            *totals = (1..count).map(total).fold(total(0), F::merge);
        }
    }

    unsafe fn finish(&self, isa: Isa, totals: *const u8, outputs: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe {
            vectorised!(isa, outputs[len]: F::Output, {
                for (index, output) in outputs.iter_mut().enumerate() {
                    output.write(F::finish(*totals.cast::<F::Total>().add(index)));
                }
            })
        }
    }
}

/// Adds `ROWS` rows from `row` to the partial results, or with `START` begins them. Gives `ROWS`.
///
/// # Safety
/// The batch has these rows, each as long as `partials`. Unless `START`, those are initialised.
#[inline(always)]
unsafe fn absorb<F: Fold, const ROWS: usize, const START: bool>(
    batch: &Batch,
    row: usize,
    partials: &mut [MaybeUninit<F::Partial>],
) -> usize {
    let (first, pitch, position) = (
        batch.values.row(row),
        batch.values.pitch,
        (batch.position + row) as u32,
    );
    let mut column = 0;
    while column < partials.len() {
        // SAFETY: the caller's promise.
        unsafe {
            let single = |row: usize| {
                F::single(
                    *first
                        .offset(row as isize * pitch)
                        .cast::<F::Value>()
                        .add(column),
                    position + row as u32,
                )
            };
            let mut partial = if START {
                single(0)
            } else {
                F::combine(partials[column].assume_init(), single(0))
            };
            let mut row = 1;
            while row < ROWS {
                partial = F::combine(partial, single(row));
                row += 1;
            }
            partials[column].write(partial);
        }
        column += 1;
    }
    ROWS
}
