//! Streams an expression's values from its own loop, so that the stores overlap the arithmetic.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use super::{Sizes, stores};
use crate::backends::cpu::prefetch::{CACHE_LINE, Prefetcher};
use crate::compute::host::{INDEX_SLOT, Inputs, Isa, Register, Values, Vectorise};
use crate::compute::{Expr, Node, Primitive};

/// Values to compute between stores. With half as many, the compiler unrolls the loop over them
/// first, and then vectorises some expressions badly.
pub(super) const GROUP: usize = 32;

/// A cheaper expression waits for memory anyway, and a costlier one hides that wait.
const COSTS: Range<usize> = 9..29;

/// A [`Direct`] with its types erased.
pub(in super::super) trait GroupStreamer: Sync {
    /// Computes `groups` whole groups of values into `out`, with stores that bypass the cache.
    ///
    /// # Safety
    /// `self` came from [`Direct::streamer`], and `out` is at the start of a cache line. The rest
    /// is as for `Evaluator::run`, for that many values.
    unsafe fn run(&self, isa: Isa, inputs: &Inputs, sizes: &Sizes, out: *mut u8, groups: usize);
}

/// An expression that may have a loop of this kind.
pub(in super::super) struct Direct<'a, T, N>(&'a Expr<T, N>);

impl<'a, T: Primitive, N: Node> Direct<'a, T, N> {
    const SUITS: bool = stores::CAN_STREAM
        && COSTS.start <= N::COST
        && N::COST < COSTS.end
        && size_of::<T>() == size_of::<T::DevbufRegister>()
        && size_of::<[T; GROUP]>().is_multiple_of(CACHE_LINE);

    #[inline]
    pub(in super::super) fn new(expr: &'a Expr<T, N>) -> Self {
        Self(expr)
    }

    /// `None` where the loop would gain too little, or not fill whole lines. It is then never
    /// compiled.
    #[inline]
    pub(in super::super) fn streamer(&self) -> Option<&dyn GroupStreamer> {
        if const { Self::SUITS } {
            Some(self)
        } else {
            None
        }
    }
}

impl<T: Primitive, N: Node> GroupStreamer for Direct<'_, T, N> {
    unsafe fn run(&self, isa: Isa, inputs: &Inputs, sizes: &Sizes, out: *mut u8, groups: usize) {
        // SAFETY: the caller's promise, and `streamer` saw that a group has no padding.
        let out = unsafe { slice::from_raw_parts_mut(out.cast(), groups) };
        let expr = self.0;
        isa.run(
            Groups {
                expr,
                inputs,
                sizes,
            },
            out,
        );
    }
}

#[repr(C, align(64))]
struct Group<R>([R; GROUP]);

/// Only [`GroupStreamer::run`] makes one, so its contract holds for `inputs`.
struct Groups<'a, T, N> {
    expr: &'a Expr<T, N>,
    inputs: &'a Inputs,
    sizes: &'a Sizes,
}

impl<T: Primitive, N: Node> Vectorise for Groups<'_, T, N> {
    type Item = Group<T::DevbufRegister>;

    #[inline(always)]
    fn run<const FMA: bool>(self, out: &mut [MaybeUninit<Self::Item>]) {
        // Copies, which the compiler knows that no store changes.
        let (expr, inputs, sizes) = (*self.expr, *self.inputs, *self.sizes);
        let values = Values::new(&expr, &inputs);
        for (index, out) in out.iter_mut().enumerate() {
            let at = index * GROUP;
            for slot in 0..INDEX_SLOT {
                if Values::<N>::read(slot) {
                    let input = inputs[slot].wrapping_add(at * sizes[slot]);
                    Prefetcher::ALWAYS.after(input, GROUP * sizes[slot]);
                }
            }
            let mut group = Group([T::DevbufRegister::from_raw(0); GROUP]);
            let mut lane = 0;
            while lane < GROUP {
                // SAFETY: the inputs have elements for every group.
                group.0[lane] = unsafe { values.at::<_, FMA>(at + lane) };
                lane += 1;
            }
            let (from, to) = (group.0.as_ptr().cast(), out.as_mut_ptr().cast());
            // SAFETY: both are groups, which are whole cache lines.
            unsafe { stores::store_lines(from, to, size_of_val(&group)) };
        }
    }
}
