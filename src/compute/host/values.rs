//! The loop that inlines a tree, over contiguous arrays.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use super::isa::{Isa, Vectorise};
use crate::compute::expr::node::Tree;
use crate::compute::expr::{INDEX_SLOT, Identity, Scope};
use crate::compute::scalar::Register;
use crate::compute::{Expr, Node, Primitive};

/// Where each input's elements start. They are in their computed type: `f32`, not `f16`.
pub(crate) type Inputs = [*const u8; INDEX_SLOT + 1];

/// Fills an array from the arrays of the inputs.
///
/// # Safety
///
/// The arguments are `(node, isa, inputs, out, len)`. `node` points to the tree that the function
/// was made for, and the rest are as for `Evaluator::run`.
pub(super) type Loop = unsafe fn(*const (), Isa, &Inputs, *mut u8, usize);

/// An expression's values over some arrays, for a loop that is compiled along with it.
pub(crate) struct Values<'a, N> {
    node: &'a N,
    inputs: &'a Inputs,
}

impl<'a, N: Tree> Values<'a, N> {
    /// Whether the expression is so cheap that storing its values would be most of its cost.
    pub(crate) const ARE_CHEAP: bool = N::COST <= 4;

    #[inline(always)]
    pub(crate) fn new<T: Primitive>(expr: &'a Expr<T, N>, inputs: &'a Inputs) -> Self
    where
        N: Node,
    {
        Self {
            node: &expr.node,
            inputs,
        }
    }

    /// Whether the input in `slot` is read.
    #[inline(always)]
    pub(crate) const fn read(slot: usize) -> bool {
        N::READS.has_slot(slot)
    }

    /// # Safety
    ///
    /// Each input that is read is an aligned array, of the type that is read, with an initialised
    /// element at `index`. `R` is the expression's computed type.
    #[inline(always)]
    pub(crate) unsafe fn at<R: Register, const FMA: bool>(&self, index: usize) -> R {
        // SAFETY: the caller's promise.
        self.node
            .eval::<R, FMA>(&unsafe { Element::new(self.inputs, index) })
    }
}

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
    fill.run::<false>(out);
}

struct Fill<'a, R, N> {
    values: Values<'a, N>,
    result: PhantomData<R>,
}

impl<'a, R, N> Fill<'a, R, N> {
    /// # Safety
    ///
    /// As for [`Loop`]. The result is run on the slice that comes with it.
    #[inline(always)]
    unsafe fn new(
        node: *const (),
        inputs: &'a Inputs,
        out: *mut u8,
        len: usize,
    ) -> (Self, &'a mut [MaybeUninit<R>]) {
        // SAFETY: the caller promises a tree of this type, and `len` results that nothing aliases.
        let (node, out) = unsafe { (&*node.cast(), slice::from_raw_parts_mut(out.cast(), len)) };
        let (values, result) = (Values { node, inputs }, PhantomData);
        (Self { values, result }, out)
    }
}

impl<R: Register, N: Tree> Vectorise for Fill<'_, R, N> {
    type Item = R;

    #[inline(always)]
    fn run<const FMA: bool>(self, out: &mut [MaybeUninit<R>]) {
        // Not an iterator, which would be several calls for each element in a debug build.
        let mut index = 0;
        while index < out.len() {
            // SAFETY: `new`'s caller promises `out.len()` elements of each input that is read.
            out[index] = MaybeUninit::new(unsafe { self.values.at::<R, FMA>(index) });
            index += 1;
        }
    }
}
