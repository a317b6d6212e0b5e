//! Evaluates expressions over contiguous arrays in host memory.
//!
//! This is the code that is compiled anew for each expression. Strides, threads and reductions
//! are the CPU backend's, and are built around it.

mod stepper;
mod values;

pub(crate) use values::Inputs;

pub(crate) use super::expr::INDEX_SLOT;
use super::expr::Reads;
pub(crate) use super::scalar::Register;
use super::{Expr, Node, Primitive};
use crate::simd::Isa;
use stepper::Stepper;
use values::{Loop, run_tree};

/// Trees that cost more than this run a step at a time, which computes shared parts once.
const MOST_INLINED: usize = 320;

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
            How::Inlined(&expr.node, run_tree::<T::DevbufRegister, N, true>)
        } else {
            // Inputs arrive in their computed types, which the instructions give.
            let (program, constants) = expr.lower(&[]);
            How::Stepped(Stepper::new(&program, &constants))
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

        for isa in Isa::best().and_narrower() {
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
