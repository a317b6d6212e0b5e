//! Reduces a cheap expression without storing its values, as a hand-written dot product would.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use super::super::prefetch::Prefetcher;
use super::block::BLOCK;
use super::fold::{self, LANES};
use crate::compute::host::{INDEX_SLOT, Inputs, Isa, Register, Values, Vectorise};
use crate::compute::{Expr, Node, Primitive, Reduction};

/// A [`Fused`] with its types erased.
pub(super) trait BlockFolder: Sync {
    /// Writes to `out` what [`fold::in_lanes`] makes of each of `blocks` whole blocks of values.
    ///
    /// # Safety
    /// `inputs` is as for `Evaluator::run`, for that many values. `out` is an aligned array of
    /// `blocks` values in their computed type, which overlaps no input.
    unsafe fn run(&self, isa: Isa, inputs: &Inputs, out: *mut u8, blocks: usize);
}

/// The reduction `R` of an expression.
pub(super) struct Fused<'a, R, T, N> {
    expr: &'a Expr<T, N>,
    reduction: PhantomData<R>,
}

impl<'a, R: Reduction, T: Primitive, N: Node> Fused<'a, R, T, N> {
    pub(super) fn new(expr: &'a Expr<T, N>) -> Self {
        Self {
            expr,
            reduction: PhantomData,
        }
    }

    /// `None` where fusing gains too little. The loop is then never compiled.
    #[inline]
    pub(super) fn folder(&self) -> Option<&dyn BlockFolder> {
        if const { Values::<N>::ARE_CHEAP && !fold::finds_position(R::OP) } {
            Some(self)
        } else {
            None
        }
    }
}

impl<R: Reduction, T: Primitive, N: Node> BlockFolder for Fused<'_, R, T, N> {
    unsafe fn run(&self, isa: Isa, inputs: &Inputs, out: *mut u8, blocks: usize) {
        // SAFETY: the caller's promise.
        let out = unsafe { slice::from_raw_parts_mut(out.cast(), blocks) };
        isa.run(
            Blocks {
                fused: self,
                inputs,
            },
            out,
        );
    }
}

/// Only [`BlockFolder::run`] makes one, so its contract holds for `inputs`.
struct Blocks<'a, R, T, N> {
    fused: &'a Fused<'a, R, T, N>,
    inputs: &'a Inputs,
}

impl<R: Reduction, T: Primitive, N: Node> Vectorise for Blocks<'_, R, T, N> {
    type Item = T::DevbufRegister;

    // Plain loops, since an iterator would be several calls for each element in a debug build.
    #[inline(always)]
    fn run<const FMA: bool>(self, out: &mut [MaybeUninit<Self::Item>]) {
        let (inputs, prefetcher) = (*self.inputs, Prefetcher::of_this_processor());
        let values = Values::new(self.fused.expr, &inputs);
        let size = size_of::<Self::Item>();
        for (block, result) in out.iter_mut().enumerate() {
            let (mut at, end) = (block * BLOCK, (block + 1) * BLOCK);
            let mut lanes = [Self::Item::from_raw(0); LANES];
            let mut lane = 0;
            while lane < LANES {
                // SAFETY: the position is within this block, for which the inputs have elements.
                lanes[lane] = unsafe { values.at::<_, FMA>(at + lane) };
                lane += 1;
            }
            at += LANES;
            while at < end {
                for (slot, input) in inputs[..INDEX_SLOT].iter().enumerate() {
                    if Values::<N>::read(slot) {
                        prefetcher.after(input.wrapping_add(at * size), LANES * size);
                    }
                }
                let mut lane = 0;
                while lane < LANES {
                    // SAFETY: as above, since a block is a whole number of lanes.
                    let value = unsafe { values.at::<_, FMA>(at + lane) };
                    lanes[lane] = fold::combine::<R, _>(lanes[lane], value);
                    lane += 1;
                }
                at += LANES;
            }
            result.write(fold::join_lanes::<R, _>(lanes, &[]));
        }
    }
}
