//! Runs expressions on the host's cores: an expression's own loop is the engine's inner loop.

use super::Cpu;
use super::engine::{Engine, Operand, Role};
use super::reduction::{self, Folder, Folding};
use crate::compute::host::{self, Evaluator, FirstInput, Fused};
use crate::compute::host::{INDEX_SLOT, OPERANDS, OUTPUT};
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
        let (engine, operands) = (
            self.engine(host::cost::<N>()),
            operands(task, &const { host::reads::<N>() })?,
        );
        // SAFETY: the promises of `Task` make the operands valid for this expression.
        unsafe { map(engine, task.shape(), &operands, &Evaluator::new(expr)) }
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
        let (engine, mut operands) = (
            self.engine(host::cost::<N>()),
            operands(task, &const { host::reads::<N>() })?,
        );
        let mut reduce = |folder: &dyn Folder, evaluator: Option<&Evaluator<'_>>| {
            let half =
                host::half_format(Type::of::<T>()).filter(|_| !folder.traits().finds_position);
            let folding = Folding {
                engine,
                folder,
                evaluator,
                half,
            };
            // SAFETY: the promises of `Task` make the operands valid for this expression, and each
            // folder below takes its values.
            unsafe { reduction::run(&folding, task.shape(), task.axis(), &mut operands) }
        };
        // The conditions are constant so that the other sides are never compiled.
        let plain = FirstInput::<T::DevbufRegister>::NEW;
        if const { Fused::<T, N>::IS_FIRST_INPUT } {
            reduction::with_folder::<R, _, _>(plain, |folder| reduce(folder, None))
        } else if const { N::IS_FIRST_INPUT || Fused::<T, N>::SUITS && reduction::is_cheap(R::OP) }
        {
            reduction::with_folder::<R, _, _>(Fused(*expr), |folder| reduce(folder, None))
        } else {
            let evaluator = Evaluator::unrounded(expr);
            reduction::with_folder::<R, _, _>(plain, |folder| reduce(folder, Some(&evaluator)))
        }
    }

    #[inline]
    pub(crate) fn engine(&self, cost: usize) -> Engine {
        Engine {
            isa: if self.is_portable() {
                Isa::PORTABLE
            } else {
                Isa::best()
            },
            threads: self.threads(),
            cost,
        }
    }
}

/// # Safety
/// The operands are valid and have this shape. They are what the evaluator reads and writes, and
/// only the first input may be the output.
unsafe fn map(
    engine: Engine,
    shape: &[usize],
    operands: &[Operand<'_>; OPERANDS],
    evaluator: &Evaluator<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise, and the engine's tiles are as the evaluator needs them.
    unsafe { engine.for_each(shape, operands, &|tile| evaluator.run(engine.isa, tile)) }
}

/// The inputs that are read, the index if it is, and the output, each in its slot.
#[inline]
fn operands<'a, D: Device>(
    task: &Task<'a, D>,
    reads: &[Option<Type>; OUTPUT],
) -> Result<[Operand<'a>; OPERANDS]> {
    let mut operands = [Operand::UNUSED; OPERANDS];
    for (slot, &region) in task
        .inputs()
        .iter()
        .enumerate()
        .filter(|pair| reads[pair.0].is_some())
    {
        operands[slot] = operand(region, Role::Input).ok_or_else(|| not_on_host(region))?;
    }
    if reads[INDEX_SLOT].is_some() {
        operands[INDEX_SLOT] = Operand::INDEX;
    }
    let output = task.output();
    operands[OUTPUT] = operand(output, Role::Output).ok_or_else(|| not_on_host(output))?;
    Ok(operands)
}

#[inline]
fn operand<D: Device>(region: Region<'_, D>, role: Role) -> Option<Operand<'_>> {
    let start = region.device().host_address(region.storage())?;
    Some(Operand::new(start.as_ptr(), region.layout(), role))
}

#[cold]
fn not_on_host(region: Region<'_, impl Device>) -> Error {
    Error::unsupported(
        "run an expression on the CPU",
        format_args!("the memory of {} has no host address", region.device().id()),
    )
}
