//! The loop that inlines a tree, over contiguous arrays.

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
struct Element<'a> {
    inputs: &'a Inputs,
    index: usize,
}

impl<'a> Element<'a> {
    /// # Safety
    ///
    /// Whichever input is asked for has an element at `index`, of the type asked for.
    #[inline(always)]
    unsafe fn new(inputs: &'a Inputs, index: usize) -> Self {
        Self { inputs, index }
    }
}

impl Scope for Element<'_> {
    const BOUND_TYPES: u32 = 0;

    #[inline(always)]
    fn input<R: Register>(&self, slot: usize) -> R {
        // SAFETY: promised by the caller of `new`.
        unsafe { R::load(self.inputs[slot], self.index) }
    }

    #[inline(always)]
    fn variable<R: Register>(&self, _: Identity) -> R {
        R::from_raw(0)
    }
}

/// The [`Loop`] for the tree `N`.
///
/// # Safety
///
/// See [`Loop`].
pub(super) unsafe fn run_tree<R: Register, N: Tree>(
    node: *const (),
    isa: Isa,
    inputs: &Inputs,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: by the contract of `Loop`.
    let (fill, out) = unsafe { Fill::<R, N>::new(node, inputs, out, len) };
    isa.run(fill, out);
}

/// As [`run_tree`], but compiled only for the build's own target.
///
/// # Safety
///
/// See [`Loop`].
pub(super) unsafe fn run_tree_portably<R: Register, N: Tree>(
    node: *const (),
    _: Isa,
    inputs: &Inputs,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: by the contract of `Loop`.
    let (fill, out) = unsafe { Fill::<R, N>::new(node, inputs, out, len) };
    fill.fill::<false>(out);
}

struct Fill<'a, R, N> {
    node: &'a N,
    inputs: &'a Inputs,
    result: PhantomData<R>,
}

impl<'a, R: Register, N: Tree> Fill<'a, R, N> {
    /// # Safety
    ///
    /// As for [`Loop`]. The result is run on the slice that comes with it.
    #[inline(always)]
    unsafe fn new<'out>(
        node: *const (),
        inputs: &'a Inputs,
        out: *mut u8,
        len: usize,
    ) -> (Self, &'out mut [MaybeUninit<R>]) {
        // SAFETY: the caller promises a tree of this type, and `len` results that nothing aliases.
        let (node, out) = unsafe { (&*node.cast(), slice::from_raw_parts_mut(out.cast(), len)) };
        let result = PhantomData;
        (
            Self {
                node,
                inputs,
                result,
            },
            out,
        )
    }

    #[inline(always)]
    fn fill<const FMA: bool>(self, out: &mut [MaybeUninit<R>]) {
        // Not an iterator, which would be several calls for each element in a debug build.
        let mut index = 0;
        while index < out.len() {
            // SAFETY: `new`'s caller promises `out.len()` elements of each input that is read.
            let element = unsafe { Element::new(self.inputs, index) };
            out[index] = MaybeUninit::new(self.node.eval::<R, FMA>(&element));
            index += 1;
        }
    }
}

impl<R: Register, N: Tree> Vectorise for Fill<'_, R, N> {
    type Item = R;

    #[inline(always)]
    fn run<S: Simd>(self, out: &mut [MaybeUninit<R>]) {
        if const { S::FMA } {
            self.fill::<true>(out)
        } else {
            self.fill::<false>(out)
        }
    }
}
