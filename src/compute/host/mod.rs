//! Evaluates expressions over contiguous arrays in host memory.
//!
//! This is the code that is compiled anew for each expression. Strides, threads and reductions
//! are the CPU backend's, and are built around it.

mod isa;
mod maths;
mod register;
mod scope;
mod stepper;

use std::mem::MaybeUninit;

pub(crate) use isa::{Isa, Vectorise};
pub(crate) use register::Register;
pub(super) use scope::{Binding, Scope};
pub(super) use stepper::Step;

use super::expr::node::{Reads, Tree};
use super::{Expr, Node, Primitive};
use scope::Element;
use stepper::Stepper;

/// The element's index reaches an expression as one more input, after the four real ones.
pub(crate) const INDEX_SLOT: usize = 4;

/// Where each input's elements start. They are in their computed type: `f32`, not `f16`.
pub(crate) type Inputs = [*const u8; INDEX_SLOT + 1];

/// Trees that cost more than this run a step at a time, which computes shared parts once.
const MOST_INLINED: usize = 320;

/// Fills an array from the arrays of the inputs.
///
/// # Safety
///
/// The arguments are `(node, isa, inputs, out, len)`. `node` points to the tree that the function
/// was made for, and the rest are as for [`Evaluator::run`].
type Loop = unsafe fn(*const (), Isa, &Inputs, *mut u8, usize);

/// An expression with its type erased, ready to run on any thread.
pub(crate) struct Evaluator<'a> {
    how: How<'a>,
    reads: Reads,
    cost: usize,
    is_first_input: bool,
}

enum How<'a> {
    Inlined(&'a dyn Sync, Loop),
    Stepped(Box<Stepper>),
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub(crate) fn new<T: Primitive, N: Node>(expr: &'a Expr<T, N>) -> Self {
        // The condition is constant so that the other side is never compiled.
        let how = if const { N::COST <= MOST_INLINED } {
            How::Inlined(&expr.node, run_tree::<T::DevbufRegister, N>)
        } else {
            How::Stepped(Box::new(Stepper::new::<T::DevbufRegister>(&expr.node)))
        };
        Self {
            how,
            reads: N::READS,
            cost: N::COST.min(MOST_INLINED),
            is_first_input: N::IS_FIRST_INPUT,
        }
    }

    #[inline]
    pub(crate) fn reads(&self, slot: usize) -> bool {
        self.reads.has_slot(slot)
    }

    /// Roughly how many simple operations an element takes.
    #[inline]
    pub(crate) fn cost(&self) -> usize {
        self.cost
    }

    /// Whether the results are just the elements of the first input.
    pub(crate) fn is_first_input(&self) -> bool {
        self.is_first_input
    }

    /// Computes `len` results into `out`, in their computed type.
    ///
    /// # Safety
    ///
    /// Each input that the expression reads is an aligned array of `len` initialised elements of
    /// the type that it reads. `out` is aligned, writable for `len` results, and overlaps no input.
    #[inline]
    pub(crate) unsafe fn run(&self, isa: Isa, inputs: &Inputs, out: *mut u8, len: usize) {
        match &self.how {
            // SAFETY: `new` paired the loop with its tree; the rest is the caller's promise.
            How::Inlined(node, run) => unsafe {
                run(std::ptr::from_ref(*node).cast(), isa, inputs, out, len)
            },
            // SAFETY: the caller's promise.
            How::Stepped(stepper) => unsafe { stepper.run(isa, inputs, out, len) },
        }
    }
}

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

/// The [`Loop`] for the tree `N`.
///
/// # Safety
///
/// See [`Loop`].
unsafe fn run_tree<R: Register, N: Tree>(
    node: *const (),
    isa: Isa,
    inputs: &Inputs,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: the caller promises a tree of this type, and `len` writable results that nothing aliases.
    let (node, out) = unsafe {
        (
            &*node.cast::<N>(),
            std::slice::from_raw_parts_mut(out.cast::<MaybeUninit<R>>(), len),
        )
    };
    isa.run(
        Fill {
            values: Values { node, inputs },
            result: std::marker::PhantomData,
        },
        out,
    );
}

/// Only `run_tree` makes one, so its contract holds for the inputs.
struct Fill<'a, R, N> {
    values: Values<'a, N>,
    result: std::marker::PhantomData<R>,
}

impl<R: Register, N: Tree> Vectorise for Fill<'_, R, N> {
    type Item = R;

    #[inline(always)]
    fn run<const FMA: bool>(self, out: &mut [MaybeUninit<R>]) {
        // Not an iterator, which would be several calls for each element in a debug build.
        let mut index = 0;
        while index < out.len() {
            // SAFETY: `run_tree`'s caller promises `out.len()` elements of each input that is read.
            out[index] = MaybeUninit::new(unsafe { self.values.at::<R, FMA>(index) });
            index += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Arg;

    /// The public API reaches only the portable path and the widest.
    #[test]
    fn every_instruction_set_computes_the_same_function() {
        let x = Arg::<f32, 0>::NEW;
        let expr = (x.exp() + 1.0).ln() * x.tanh() + x.sin().abs().pow(1.5);
        let values: Vec<f32> = (-100..103).map(|i| i as f32 / 8.0).collect();
        let mut inputs: Inputs = [std::ptr::null(); _];
        inputs[0] = values.as_ptr().cast();

        for isa in Isa::available() {
            let mut out = vec![0f32; values.len()];
            // SAFETY: the one input and the output are separate arrays of that many `f32`.
            unsafe { Evaluator::new(&expr).run(isa, &inputs, out.as_mut_ptr().cast(), out.len()) };
            for (found, x) in out.iter().zip(&values) {
                let expected = x.exp().ln_1p() * x.tanh() + x.sin().abs().powf(1.5);
                assert!((found - expected).abs() < 1e-5, "{isa:?} at {x}: {found}");
            }
        }
    }
}
