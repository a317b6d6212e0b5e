//! Runs expressions on the host's cores: an expression's own loop is the engine's inner loop.

use super::Cpu;
use super::copy::Stores;
use super::engine::{Engine, Operand, Role};
use super::reduction::{self, Folder};
use crate::compute::host::{Evaluator, INDEX_SLOT, Inputs};
use crate::compute::ir::Type;
use crate::compute::{Compute, Expr, Node, Primitive, Reduction, Task};
use crate::device::{Device, Region};
use crate::error::{Error, Result};
use crate::simd::Isa;

// SAFETY: the engine and the reductions write each output element and touch only the regions'
// elements, and both have finished on return.
unsafe impl Compute for Cpu {
    #[inline]
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the contract of `Compute::evaluate` is that of `evaluate_for`.
        unsafe { self.evaluate_for(expr, task) }
    }

    #[inline]
    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the contract of `Compute::reduce` is that of `reduce_for`.
        unsafe { self.reduce_for::<R, T, N>(expr, task) }
    }
}

/// # For other backends
///
/// A device whose storage has a [`host_address`](Device::host_address) can implement [`Compute`]
/// by calling these.
impl Cpu {
    /// Does [`Compute::evaluate`] for another device, with this value's threads.
    ///
    /// # Errors
    /// If a storage has no host address, or memory runs out.
    ///
    /// # Safety
    /// `task` was made for `expr` and for `evaluate`.
    #[inline]
    pub unsafe fn evaluate_for<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, impl Device>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the output holds the expression's type.
        unsafe { self.run(&Evaluator::new(expr), task, Type::of::<T>(), None) }
    }

    /// Does [`Compute::reduce`] for another device, with this value's threads.
    ///
    /// # Errors
    /// If a storage has no host address, or memory runs out.
    ///
    /// # Safety
    /// `task` was made for `expr`, `R` and `reduce`.
    #[inline]
    pub unsafe fn reduce_for<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, impl Device>,
    ) -> Result<()> {
        let folder = reduction::folder::<R, T::DevbufRegister>();
        let output = if folder.traits().finds_position {
            Type::I64
        } else {
            Type::of::<T>()
        };
        // SAFETY: the caller's promise, and the expression's values are `T::DevbufRegister`s.
        unsafe { self.run(&Evaluator::new(expr), task, output, Some(folder)) }
    }

    /// # Safety
    /// `task` was made for the expression, and for `folder`'s reduction of its values or else for
    /// `evaluate`. Its output holds elements of type `output`.
    #[inline(never)]
    unsafe fn run<D: Device>(
        &self,
        evaluator: &Evaluator<'_>,
        task: &Task<'_, D>,
        output: Type,
        folder: Option<&dyn Folder>,
    ) -> Result<()> {
        // The inputs that are read, then the index if it is, then the output.
        let mut operands = [Operand::INDEX; INDEX_SLOT + 2];
        let (mut slots, mut count) = ([INDEX_SLOT; INDEX_SLOT + 1], 0);
        for (slot, (&region, &ty)) in task.inputs().iter().zip(task.input_types()).enumerate() {
            if evaluator.reads(slot) {
                (operands[count], slots[count]) = (operand(region, ty, Role::Input)?, slot);
                count += 1;
            }
        }
        count += usize::from(evaluator.reads(INDEX_SLOT));
        let role = match task.is_in_place() && evaluator.reads(0) {
            true => Role::StagedOutput(Stores::Cached),
            false => Role::Output,
        };
        operands[count] = operand(task.output(), output, role)?;

        let engine = Engine {
            isa: if self.is_portable() {
                Isa::PORTABLE
            } else {
                Isa::best()
            },
            threads: self.threads(),
            cost: evaluator.cost(),
        };
        let evaluate = |arrays: &[*mut u8], out: *mut u8, len: usize| {
            let mut inputs: Inputs = [std::ptr::null(); _];
            for (&slot, &array) in slots[..count].iter().zip(arrays) {
                inputs[slot] = array;
            }
            // SAFETY: both callers give the operands above, as dense arrays of their computed
            // types, and an `out` that is apart from them.
            unsafe { evaluator.run(engine.isa, &inputs, out, len) }
        };
        // SAFETY: the promises of `Task` make the operands valid.
        unsafe {
            let Some(folder) = folder else {
                return engine.for_each(task.shape(), &operands[..=count], &|arrays, len| {
                    evaluate(arrays, arrays[count], len)
                });
            };
            let job = reduction::Job {
                engine,
                folder,
                inputs: &operands[..count],
                evaluate: (!evaluator.is_first_input()).then_some(&evaluate),
            };
            reduction::run(&job, task.shape(), task.axis(), &operands[count])
        }
    }
}

#[inline]
fn operand<D: Device>(region: Region<'_, D>, ty: Type, role: Role) -> Result<Operand<'_>> {
    match region.device().host_address(region.storage()) {
        Some(start) => Ok(Operand::new(start.as_ptr(), region.layout(), ty, role)),
        None => Err(Error::unsupported(
            "run an expression on the CPU",
            format_args!("the memory of {} has no host address", region.device().id()),
        )),
    }
}
