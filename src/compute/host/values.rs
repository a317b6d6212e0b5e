//! A tree's values over dense arrays, for loops that are compiled along with it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use crate::compute::expr::node::Tree;
use crate::compute::expr::{INDEX_SLOT, Identity, SMALL_POWERS, Scope, USUAL_OPERANDS};
use crate::compute::scalar::Register;
use crate::simd::{Isa, Simd, Vectorise};

/// Where each input's elements start. They are in their computed type: `f32`, not `f16`.
pub(crate) type Inputs = [*const u8; INDEX_SLOT + 1];

/// Fills an array from the arrays of the inputs.
///
/// # Safety
///
/// The arguments are `(node, isa, inputs, out, len)`. `node` points to the tree that the function
/// was made for. Each input that it reads is an aligned array of `len` initialised elements of the
/// type that it reads. `out` is aligned, writable for `len` results, and overlaps no input.
pub(super) type Loop = unsafe fn(*const (), Isa, &Inputs, *mut u8, usize);

/// One position in the input arrays.
#[derive(Clone, Copy)]
struct Element<'a, const SHORTCUTS: u8> {
    /// Whichever input is asked for has an element at `index`, of the type asked for.
    inputs: &'a Inputs,
    index: usize,
    all_right: &'a Cell<bool>,
}

impl<const SHORTCUTS: u8> Scope for Element<'_, SHORTCUTS> {
    const BOUND_TYPES: u32 = 0;
    const SHORTCUTS: u8 = SHORTCUTS;

    #[inline(always)]
    fn accept<R>(&self, (result, is_right): (R, bool)) -> R {
        self.all_right.set(self.all_right.get() & is_right);
        result
    }

    #[inline(always)]
    fn input<R: Register>(&self, slot: usize) -> R {
        // SAFETY: the type's invariant.
        unsafe { R::load(self.inputs[slot], self.index) }
    }

    #[inline(always)]
    fn variable<R: Register>(&self, _: Identity) -> R {
        R::from_raw(0)
    }
}

/// The tree's value at `index`.
///
/// # Safety
/// Each input that is read is an aligned array, of the type that is read, with an initialised
/// element at `index`. `R` is the tree's computed type.
#[inline(always)]
pub(super) unsafe fn value_at<R: Register, const FMA: bool>(
    node: &impl Tree,
    inputs: &Inputs,
    index: usize,
) -> R {
    let all_right = &Cell::new(true);
    node.eval::<R, FMA>(&Element::<0> {
        inputs,
        index,
        all_right,
    })
}

/// Fills `out` with the tree's values. If they are to be stored as a narrower `T`, they may lack a
/// last rounding that the store will repeat.
///
/// # Safety
/// As for [`value_at`], at each index of `out`.
#[inline(always)]
pub(super) unsafe fn fill<R: Register, N: Tree, T, const FMA: bool>(
    node: &N,
    inputs: &Inputs,
    out: &mut [MaybeUninit<R>],
) {
    macro_rules! is_right_with {
        ($shortcuts:expr) => {{
            let (all_right, mut index) = (&Cell::new(true), 0);
            // Not an iterator, which would be several calls for each element in a debug build.
            while index < out.len() {
                let element = &Element::<{ $shortcuts }> {
                    inputs,
                    index,
                    all_right,
                };
                out[index] = MaybeUninit::new(if const { size_of::<T>() < size_of::<R>() } {
                    node.eval_to_store::<R, FMA>(element)
                } else {
                    node.eval::<R, FMA>(element)
                });
                index += 1;
            }
            all_right.get()
        }};
    }
    // An exponent is usually the same throughout, so the first one decides. The optimiser keeps only its test.
    if const { N::SHORTCUTS & SMALL_POWERS != 0 } && !out.is_empty() {
        let are_small = &Cell::new(true);
        node.eval::<R, FMA>(&Element::<SMALL_POWERS> {
            inputs,
            index: 0,
            all_right: are_small,
        });
        if are_small.get() && is_right_with!(SMALL_POWERS | USUAL_OPERANDS) {
            return;
        }
    }
    // If any operand is too unusual for a function's shortcut, all are done again in full.
    if const { N::SHORTCUTS != 0 } && is_right_with!(USUAL_OPERANDS) {
        return;
    }
    is_right_with!(0);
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
    if const { EVERY_ISA } {
        isa.run(Fill::<R, N>(node, inputs, PhantomData), out);
    } else {
        // SAFETY: the caller's promise.
        unsafe { fill::<R, N, R, false>(node, inputs, out) };
    }
}

/// Only [`run_tree`] makes one, so each input that is read has an element for each result.
struct Fill<'a, R, N>(&'a N, &'a Inputs, PhantomData<R>);

impl<R: Register, N: Tree> Vectorise for Fill<'_, R, N> {
    type Item = R;

    #[inline(always)]
    fn run<S: Simd>(self, out: &mut [MaybeUninit<R>]) {
        // SAFETY: the type's invariant.
        unsafe {
            if const { S::FMA } {
                fill::<R, N, R, true>(self.0, self.1, out)
            } else {
                fill::<R, N, R, false>(self.0, self.1, out)
            }
        }
    }
}
