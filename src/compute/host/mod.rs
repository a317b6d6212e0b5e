//! Evaluates expressions over tiles of host memory.
//!
//! This is the code that is compiled anew for each expression. Strides, threads and reductions
//! are the CPU backend's, and are built around it.

mod groups;
mod output;
mod pieces;
mod row;
mod source;
mod stepper;
mod values;
pub(crate) mod vectors;

pub(crate) use groups::half_format;
pub(crate) use row::{OPERANDS, OUTPUT, Room, Row};
pub(crate) use source::{FirstInput, Fused, Source};
pub(crate) use values::Inputs;

pub(crate) use super::expr::INDEX_SLOT;
use super::ir::Type;
pub(crate) use super::scalar::Register;
use super::{Expr, Node, Primitive};
use crate::layout::strip::Tile;
use crate::simd::Isa;
use pieces::Types;
use stepper::Stepper;

/// Trees that cost more than this run a step at a time, which computes shared parts once.
const MOST_INLINED: usize = 320;

/// An expression with its type erased, ready to run on any thread.
pub(crate) struct Evaluator<'a> {
    how: How<'a>,
    types: &'static Types,
}

enum How<'a> {
    Inlined(&'a dyn Sync, unsafe fn(*const (), Isa, &Tile<OPERANDS>)),
    Stepped(Box<Stepper>),
}

/// Roughly how many simple operations an element of `N` takes.
pub(crate) const fn cost<N: Node>() -> usize {
    if N::COST < MOST_INLINED {
        N::COST
    } else {
        MOST_INLINED
    }
}

/// Whether `N` reads each input, and the index.
pub(crate) const fn reads<N: Node>() -> [Option<Type>; OUTPUT] {
    N::READS.types()
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub(crate) fn new<T: Primitive, N: Node>(expr: &'a Expr<T, N>) -> Self {
        Self::storing::<T, T, N>(expr)
    }

    /// Stores the values in the type that they are computed in.
    #[inline]
    pub(crate) fn unrounded<T: Primitive, N: Node>(expr: &'a Expr<T, N>) -> Self {
        if const { half_format(Type::of::<T>()).is_some() } {
            Self::storing::<f32, T, N>(expr)
        } else {
            Self::new(expr)
        }
    }

    #[inline]
    fn storing<Out: Primitive, T: Primitive, N: Node>(expr: &'a Expr<T, N>) -> Self {
        // The condition is constant so that the other side is never compiled.
        let how = if const { N::COST <= MOST_INLINED } {
            How::Inlined(&expr.node, groups::run::<Out, T::DevbufRegister, N>)
        } else {
            // Inputs arrive in their computed types, which the instructions give.
            let (program, constants) = expr.lower(&[]);
            How::Stepped(Stepper::new(&program, &constants))
        };
        let types = &const {
            Types {
                inputs: reads::<N>(),
                output: Type::of::<Out>(),
            }
        };
        Self { how, types }
    }

    /// Fills the tile's output.
    ///
    /// # Safety
    /// The strip of each input that is read has aligned, initialised elements of its type in memory.
    /// The output's is dense, aligned and writable, and overlaps no other unless they have the very same elements.
    /// If the tile streams, the caller finishes that.
    #[inline]
    pub(crate) unsafe fn run(&self, isa: Isa, tile: &Tile<OPERANDS>) {
        // SAFETY: `new` paired the loop with its tree, `padded` gives it a whole group, and the rest
        // is the caller's promise.
        unsafe {
            match self.how {
                How::Inlined(node, run) => {
                    let run = |tile: &_| run(std::ptr::from_ref(node).cast(), isa, tile);
                    match tile.len < output::group_len(self.types.output) {
                        true => pieces::padded(self.types, tile, &run),
                        false => run(tile),
                    }
                }
                How::Stepped(ref stepper) => pieces::stepped(self.types, isa, tile, stepper),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Arg;
    use crate::layout::strip::Strip;

    /// The public API reaches only the portable path and the widest.
    #[test]
    fn every_instruction_set_computes_the_same_function() {
        let x = Arg::<f32, 0>::NEW;
        let expr = (x.exp() + 1.0).ln() * x.tanh() + x.sin().abs().pow(1.5);
        let values: Vec<f32> = (-100..103).map(|i| i as f32 / 8.0).collect();

        for isa in Isa::best().and_narrower() {
            let mut out = vec![0f32; values.len()];
            let mut strips = [Strip::dense(values.as_ptr().cast_mut().cast(), 0); _];
            strips[OUTPUT].first = out.as_mut_ptr().cast();
            let tile = Tile {
                strips,
                height: 1,
                len: out.len(),
                streams: false,
            };
            // SAFETY: the one input and the output are separate arrays of that many `f32`.
            unsafe { Evaluator::new(&expr).run(isa, &tile) };
            for (found, x) in out.iter().zip(&values) {
                let expected = x.exp().ln_1p() * x.tanh() + x.sin().abs().powf(1.5);
                assert!((found - expected).abs() < 1e-5, "{isa:?} at {x}: {found}");
            }
        }
    }

    /// The public API streams only more than the cache holds, which is too much to try every way.
    #[test]
    fn a_streamed_row_is_written_exactly_wherever_it_starts_and_ends() {
        let expr = Arg::<u16, 0>::NEW + 1;
        let values: Vec<u16> = (0..300).collect();
        for isa in Isa::best().and_narrower() {
            for (start, len) in (0..32).flat_map(|start| (255..290).map(move |len| (start, len))) {
                let mut out = vec![0u16; 400];
                let mut strips = [Strip::dense(values.as_ptr().cast_mut().cast(), 0); _];
                strips[OUTPUT].first = out[start..].as_mut_ptr().cast();
                let tile = Tile {
                    strips,
                    height: 1,
                    len,
                    streams: true,
                };
                let streaming = crate::simd::Streaming;
                // SAFETY: the one input and the output are separate arrays of at least that many `u16`.
                unsafe { Evaluator::new(&expr).run(isa, &tile) };
                drop(streaming);
                let mut expected = vec![0; out.len()];
                expected[start..start + len].copy_from_slice(&values[1..=len]);
                assert_eq!(out, expected, "{isa:?}");
            }
        }
    }
}
