//! The loop that inlines a tree, over contiguous arrays.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use crate::compute::expr::node::Tree;
use crate::compute::expr::{INDEX_SLOT, Identity, Scope};
use crate::compute::scalar::Register;
use crate::simd::{Isa, Simd, Vectorise};

/// Where each input's elements start. They are in their computed type: `f32`, not `f16`.
pub(crate) type Inputs = [*const u8; INDEX_SLOT + 1];

/// Fills an array from the arrays of the inputs.
///
/// # Safety
///
/// The arguments are `(node, isa, inputs, out, len)`. `node` points to the tree that the function
/// was made for, and the rest are as for `Evaluator::run`.
pub(super) type Loop = unsafe fn(*const (), Isa, &Inputs, *mut u8, usize);

/// One position in the input arrays.
#[derive(Clone, Copy)]
struct Element<'a, const SHORTCUTS: bool> {
    /// Whichever input is asked for has an element at `index`, of the type asked for.
    inputs: &'a Inputs,
    index: usize,
    all_right: &'a Cell<bool>,
}

impl<const SHORTCUTS: bool> Scope for Element<'_, SHORTCUTS> {
    const BOUND_TYPES: u32 = 0;
    const TAKES_SHORTCUTS: bool = SHORTCUTS;

    #[inline(always)]
    fn accept<R>(&self, (result, is_right): (R, bool)) -> R {
        self.all_right.set(self.all_right.get() & is_right);
        result
    }

    #[inline(always)]
    fn input<R: Register>(&self, slot: usize) -> R {
        // SAFETY: only `Fill` makes one, for an element of its output.
        unsafe { R::load(self.inputs[slot], self.index) }
    }

    #[inline(always)]
    fn variable<R: Register>(&self, _: Identity) -> R {
        R::from_raw(0)
    }
}

/// The [`Loop`] for the tree `N`. Unless `EVERY_ISA`, it is compiled only for the build's own target.
///
/// # Safety
///
/// See [`Loop`].
pub(super) unsafe fn run_tree<R: Register, N: Tree, const EVERY_ISA: bool>(
    node: *const (),
    isa: Isa,
    inputs: &Inputs,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: the caller promises a tree of this type, and `len` results that nothing aliases.
    let (node, out) = unsafe { (&*node.cast(), slice::from_raw_parts_mut(out.cast(), len)) };
    let fill = Fill::<R, N> {
        node,
        inputs,
        result: PhantomData,
    };
    if const { EVERY_ISA } {
        isa.run(fill, out);
    } else {
        fill.all::<false>(out);
    }
}

/// Only [`run_tree`] makes one, so each input that is read has an element for each result.
struct Fill<'a, R, N> {
    node: &'a N,
    inputs: &'a Inputs,
    result: PhantomData<R>,
}

impl<R: Register, N: Tree> Vectorise for Fill<'_, R, N> {
    type Item = R;

    #[inline(always)]
    fn run<S: Simd>(self, out: &mut [MaybeUninit<R>]) {
        if const { S::FMA } {
            self.all::<true>(out)
        } else {
            self.all::<false>(out)
        }
    }
}

impl<R: Register, N: Tree> Fill<'_, R, N> {
    #[inline(always)]
    fn all<const FMA: bool>(self, out: &mut [MaybeUninit<R>]) {
        if const { !N::HAS_SHORTCUT } {
            self.starting_at::<FMA, false>(0, out);
            return;
        }
        // Try the shortcuts on a stretch, and do it again in full if one fails. Where that keeps
        // happening, go further each time before the next try.
        const STRETCH: usize = 256;
        let (mut start, mut in_full) = (0, STRETCH);
        while start < out.len() {
            let mut end = out.len().min(start + STRETCH);
            if self.starting_at::<FMA, true>(start, &mut out[..end]) {
                in_full = STRETCH;
            } else {
                end = out.len().min(start.saturating_add(in_full));
                self.starting_at::<FMA, false>(start, &mut out[..end]);
                in_full = in_full.saturating_mul(4);
            }
            start = end;
        }
    }

    /// Fills `out[index..]`, and says whether every result is right.
    #[inline(always)]
    fn starting_at<const FMA: bool, const SHORTCUTS: bool>(
        &self,
        mut index: usize,
        out: &mut [MaybeUninit<R>],
    ) -> bool {
        let (inputs, all_right) = (self.inputs, &Cell::new(true));
        // Not an iterator, which would be several calls for each element in a debug build.
        while index < out.len() {
            let element = Element::<SHORTCUTS> {
                inputs,
                index,
                all_right,
            };
            out[index] = MaybeUninit::new(self.node.eval::<R, FMA>(&element));
            index += 1;
        }
        all_right.get()
    }
}
