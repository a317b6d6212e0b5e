//! Runs a task on any device that can compile source and launch it.

use smallvec::SmallVec;

use super::class::{Class, INPUTS, OUTPUT, partial_size};
use super::params::{self, Params};
use super::plan::{Job, Operand, Plan, Stage};
use super::profile::{Processor, Profile};
use super::source;
use crate::compute::expr::INDEX_SLOT;
use crate::compute::ir::{Constant, Program, ReduceOp, Type};
use crate::compute::{Expr, Node, Primitive, ProgramKey, Task};
use crate::device::{Access, Device, Region};
use crate::error::{Error, Result};
use crate::gpu::trace;

/// A device that compiles and launches generated source, and provides its scratch memory. It also
/// serves the other device types that have its kind of storage.
pub(crate) trait Launcher: Device {
    /// Compiled code, which may be dropped while launches of it are queued.
    type Kernel;

    fn profile(&self) -> Profile;

    /// The kernel called [`ENTRY`](source::ENTRY) in the source that `key` stands for. It comes from the context's
    /// cache if it can, and only otherwise is `source` called.
    fn kernel(&self, key: &Key, source: impl FnOnce() -> String) -> Result<Self::Kernel>;

    /// The most threads that a group of `kernel` can have, which may be fewer than it was made for.
    fn max_group_size(&self, kernel: &Self::Kernel) -> usize;

    /// Queues `kernel`, in order with other work on its memory.
    ///
    /// # Safety
    /// `work` matches the kernel's parameters, and its memory is in this device's context. The
    /// kernel touches only bytes that the caller may, in the way that each `Access` says.
    unsafe fn launch(&self, kernel: &Self::Kernel, work: &Work<'_, Self::Storage>) -> Result<()>;
}

/// Stands for a generated source in one dialect.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    program: ProgramKey,
    class: Class,
    processor: Processor,
    group_size: u64,
}

/// One launch, along one dimension.
pub(crate) struct Work<'a, Storage> {
    pub(crate) groups: usize,
    pub(crate) group_size: usize,
    /// The first arguments, each a pointer to byte 0. A storage may appear more than once.
    pub(crate) memory: &'a [(&'a Storage, Access)],
    /// The last argument, if there is another: a struct, passed by value.
    pub(crate) params: Option<&'a [u8]>,
}

/// Implements `Compute` for some devices, given a function that tries to make a [`Launcher`] on
/// the same queue.
macro_rules! implement_compute {
    ($($device:ty),+ => $launcher:expr) => {$(
        // SAFETY: generated kernels store what the IR defines in each element of the output and
        // touch no other, and `Launcher::launch` orders them with other work.
        unsafe impl $crate::compute::Compute for $device {
            fn devbuf_gpu(&self) -> Option<$crate::gpu::Gpu<'_, Self::Storage>> {
                Some($crate::gpu::Gpu::new(self))
            }

            unsafe fn evaluate<T: $crate::compute::Primitive, N: $crate::compute::Node>(
                &self,
                expr: &$crate::compute::Expr<T, N>,
                task: &$crate::compute::Task<'_, Self>,
            ) -> $crate::Result<()> {
                // SAFETY: the same contract.
                unsafe { $crate::compute::kernel::run(&$launcher(self)?, None, expr, task) }
            }

            unsafe fn reduce<R, T, N>(
                &self,
                expr: &$crate::compute::Expr<T, N>,
                task: &$crate::compute::Task<'_, Self>,
            ) -> $crate::Result<()>
            where
                R: $crate::compute::Reduction,
                T: $crate::compute::Primitive,
                N: $crate::compute::Node,
            {
                // SAFETY: the same contract.
                unsafe { $crate::compute::kernel::run(&$launcher(self)?, Some(R::OP), expr, task) }
            }
        }
    )+};
}

pub(crate) use implement_compute;

/// Does the work of `Compute::reduce` if there is a reduction, or else of `Compute::evaluate`.
///
/// # Safety
/// As for that method.
pub(crate) unsafe fn run<L: Launcher, D: Device<Storage = L::Storage>, T: Primitive, N: Node>(
    device: &L,
    reduction: Option<ReduceOp>,
    expr: &Expr<T, N>,
    task: &Task<'_, D>,
) -> Result<()> {
    let (key, scalars) = task.key(expr);
    let expression = Expression {
        key,
        scalars: &scalars,
        ty: Type::of::<T>(),
        cost: N::COST,
        reads_input: [0, 1, 2, 3].map(|slot| N::READS.has_slot(slot)),
        uses_index: N::READS.has_slot(INDEX_SLOT),
        lower: &|| task.lower(expr).0,
    };
    // SAFETY: the caller's contract.
    unsafe { run_erased(device, reduction, expression, task) }
}

/// An expression, without its type tree.
struct Expression<'a> {
    key: ProgramKey,
    scalars: &'a [Constant],
    ty: Type,
    cost: usize,
    reads_input: [bool; INPUTS],
    uses_index: bool,
    lower: &'a dyn Fn() -> Program,
}

/// The part of [`run`] that is compiled once for a device.
///
/// # Safety
/// As for `run`.
unsafe fn run_erased<L: Launcher, D: Device<Storage = L::Storage>>(
    device: &L,
    reduction: Option<ReduceOp>,
    expression: Expression<'_>,
    task: &Task<'_, D>,
) -> Result<()> {
    let mut profile = device.profile();
    if !profile.has_f64 && (expression.lower)().uses(Type::F64) {
        let reason = format!("{} has no double precision; use f32", device.id());
        return Err(Error::unsupported("compute with f64", reason));
    }
    let plan = &job(reduction, &expression, task).plan(&profile);
    let kernel = &fitting_kernel(device, &mut profile, &expression, plan.class)?;
    let profile = &profile;
    let pass = Pass {
        device,
        profile,
        kernel,
        plan,
        scalars: expression.scalars,
        task,
    };
    let stage = plan.first_stage(profile);
    match reduction {
        Some(op) if stage.splits > 1 => {
            let count = (plan.outputs() * stage.splits) as usize;
            let partials = device.allocate(count * partial_size(op, expression.ty))?;
            // SAFETY: the kernel was made for this plan. The first stage writes the `count` partial
            // results that the final one reads.
            unsafe {
                pass.launch(&stage, Some(&partials))?;
                pass.launch(&plan.final_stage(profile, stage.splits), Some(&partials))
            }
        }
        // SAFETY: the kernel was made for this plan, and the stage has no partial results.
        _ => unsafe { pass.launch(&stage, None) },
    }
}

/// Finds or compiles the kernel. If it needs too many registers for a whole group, this lowers the
/// profile's group size and tries again.
fn fitting_kernel<L: Launcher>(
    device: &L,
    profile: &mut Profile,
    expression: &Expression<'_>,
    class: Class,
) -> Result<L::Kernel> {
    loop {
        let group_size = profile.group_size();
        let key = Key {
            program: expression.key.clone(),
            class,
            processor: profile.processor,
            group_size,
        };
        let generate = || source::generate(profile, &(expression.lower)(), &class);
        let mut was_compiled = false;
        let kernel = device.kernel(&key, || {
            was_compiled = true;
            generate()
        });
        match kernel
            .as_ref()
            .map(|kernel| device.max_group_size(kernel).max(1))
        {
            Ok(limit) if (limit as u64) < group_size => profile.max_group_size = limit,
            _ => {
                trace::record(generate, was_compiled);
                return kernel;
            }
        }
    }
}

fn job<'a, D: Device>(
    reduction: Option<ReduceOp>,
    expression: &Expression<'_>,
    task: &Task<'a, D>,
) -> Job<'a> {
    let in_place = task.is_in_place() && expression.reads_input[0];
    let region = |track| match track {
        OUTPUT => Some(task.output()),
        0 if in_place => None,
        _ => expression.reads_input[track].then(|| task.inputs()[track]),
    };
    let operand = |region: Region<'a, D>| Operand {
        layout: region.layout(),
        alignment: region.device().alignment(region.storage()),
    };
    Job {
        shape: task.shape(),
        operands: std::array::from_fn(|track| region(track).map(operand)),
        uses_index: expression.uses_index,
        in_place,
        ty: expression.ty,
        cost: expression.cost,
        reduction,
        axis: task.axis(),
    }
}

fn upload<D: Device>(device: &D, bytes: &[u8]) -> Result<D::Storage> {
    let storage = device.allocate(bytes.len())?;
    // SAFETY: the storage is new, and as long as `bytes`, which is never empty.
    unsafe { device.write(&storage, 0, bytes) }?;
    Ok(storage)
}

/// What the stages of one task have in common.
struct Pass<'a, L: Launcher, D: Device> {
    device: &'a L,
    profile: &'a Profile,
    kernel: &'a L::Kernel,
    plan: &'a Plan,
    scalars: &'a [Constant],
    task: &'a Task<'a, D>,
}

impl<L: Launcher, D: Device<Storage = L::Storage>> Pass<'_, L, D> {
    /// # Safety
    /// The kernel, plan, scalars and stage were made for the task, which may be run on the device.
    /// `partials` has room for the partial results that the stage reads or writes, if any.
    unsafe fn launch(&self, stage: &Stage, partials: Option<&D::Storage>) -> Result<()> {
        let class = &self.plan.class;
        let output = self.task.output().storage();
        let group_size = self.profile.group_size();
        let max_groups = self.profile.max_threads / group_size;
        let by_value = params::fits_by_value(class, self.scalars.len());
        for first_group in (0..stage.groups).step_by(max_groups as usize) {
            let params = Params::new(self.plan, stage, first_group, self.scalars);
            let uploaded = (!by_value).then(|| upload(self.device, params.as_bytes()));
            let uploaded = uploaded.transpose()?;

            let inputs = class
                .inputs()
                .map(|track| self.task.inputs()[track].storage());
            let mut memory = SmallVec::<[_; 8]>::new();
            memory.extend(inputs.map(|storage| (storage, Access::Read)));
            memory.push((output, Access::Write));
            if class.reduced_rank > 0 {
                // With no partial results the pointer is not followed, so any will do.
                memory.push((partials.unwrap_or(output), Access::Write));
            }
            memory.extend(uploaded.as_ref().map(|storage| (storage, Access::Read)));
            let work = Work {
                groups: max_groups.min(stage.groups - first_group) as usize,
                group_size: group_size as usize,
                memory: &memory,
                params: by_value.then(|| params.as_bytes()),
            };
            // SAFETY: these are the parameters that `source` declares for the class, and the plan
            // keeps every track within its region.
            unsafe { self.device.launch(self.kernel, &work) }?;
        }
        Ok(())
    }
}
