//! Implements `Compute` for every launcher.

use super::class::{Class, INPUTS, OUTPUT};
use super::plan::{Job, Operand};
use super::tracks::{Call, Tracks};
use super::{map, reduce};
use crate::compute::ir::{Constant, Program, ReduceOp, Type};
use crate::compute::{Compute, Expr, INDEX_SLOT, Node, Primitive, ProgramKey, Reduction, Task};
use crate::device::{Device, Region};
use crate::error::Result;
use crate::gpu::launcher::Launcher;
use crate::gpu::run::Gpu;

// SAFETY: the kernels store what the IR defines in each element of the output and touch no other,
// and a launcher orders them with other work.
#[diagnostic::do_not_recommend]
unsafe impl<L: Launcher> Compute for L {
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { run(&Gpu::new(self), None, expr, task) }
    }

    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { run(&Gpu::new(self), Some(R::OP), expr, task) }
    }

    fn devbuf_gpu(&self) -> Option<Gpu<'_, Self::Storage>> {
        Some(Gpu::new(self))
    }
}

/// # Safety
/// As for `Compute::reduce` if there is a reduction, or else `Compute::evaluate`.
unsafe fn run<D: Device, T: Primitive, N: Node>(
    gpu: &Gpu<'_, D::Storage>,
    reduction: Option<ReduceOp>,
    expr: &Expr<T, N>,
    task: &Task<'_, D>,
) -> Result<()> {
    let (key, constants) = task.key(expr);
    let expression = Expression {
        key,
        constants: &constants,
        ty: Type::of::<T>(),
        cost: N::COST,
        reads_input: std::array::from_fn(|slot| N::READS.has_slot(slot)),
        uses_index: N::READS.has_slot(INDEX_SLOT),
        lower: &|| task.lower(expr).0,
    };
    // SAFETY: the caller keeps this function's contract, which is also that one's.
    unsafe { run_erased(gpu, reduction, expression, task) }
}

/// An expression, without its type tree.
struct Expression<'a> {
    key: ProgramKey,
    constants: &'a [Constant],
    ty: Type,
    /// Roughly how many simple operations it takes.
    cost: usize,
    reads_input: [bool; INPUTS],
    uses_index: bool,
    lower: &'a dyn Fn() -> Program,
}

/// The part of [`run`] that is compiled once for a device.
///
/// # Safety
/// As for `run`.
unsafe fn run_erased<D: Device>(
    gpu: &Gpu<'_, D::Storage>,
    reduction: Option<ReduceOp>,
    expression: Expression<'_>,
    task: &Task<'_, D>,
) -> Result<()> {
    let in_place = task.is_in_place() && expression.reads_input[0];
    let regions: [_; OUTPUT + 1] = std::array::from_fn(|track| match track {
        OUTPUT => Some(task.output()),
        0 if in_place => None,
        _ => expression.reads_input[track].then(|| task.inputs()[track]),
    });
    let job = Job {
        shape: task.shape(),
        operands: regions.map(|region| region.map(operand)),
        uses_index: expression.uses_index,
        in_place,
        ty: expression.ty,
        reduction,
        axis: task.axis(),
    };
    let profile = gpu.profile();
    let plan = &job.plan(&profile);
    let key: (ProgramKey, Class) = (expression.key, plan.class);
    let kernel = gpu.kernel(&key, profile.group_size(), |b| {
        let program = (expression.lower)();
        let tracks = Tracks::declare(b, &program, plan.class);
        match job.fold() {
            None => map::write(&tracks),
            Some(fold) => reduce::write(&tracks, fold),
        }
    })?;
    let call = Call {
        gpu,
        profile,
        kernel: &kernel,
        plan,
        storages: regions.map(|region| region.map(|region| region.storage())),
        constants: expression.constants,
    };
    // SAFETY: the kernel was made for this plan, which keeps every track within the task's regions.
    unsafe {
        match job.fold() {
            None => map::launch(&call, task.input_types(), expression.cost),
            Some(fold) => reduce::launch(&call, fold),
        }
    }
}

fn operand<D: Device>(region: Region<'_, D>) -> Operand<'_> {
    Operand {
        layout: region.layout(),
        alignment: region.device().alignment(region.storage()),
    }
}
