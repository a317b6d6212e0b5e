//! Runs a task on any device that can compile source and launch it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::cache::Cache;
use super::class::{Class, INPUTS, OUTPUT, partial_size};
use super::params::{self, Params};
use super::plan::{Job, Operand, Plan, Stage};
use super::profile::Profile;
use super::{source, trace};
use crate::compute::host::INDEX_SLOT;
use crate::compute::ir::{Constant, Program, ReduceOp, Type};
use crate::compute::{Expr, Node, Primitive, Task};
use crate::device::{Device, Region};
use crate::error::{Error, Result};

/// The name of the kernel in every generated source.
pub(crate) const ENTRY: &str = "devbuf_kernel";

/// How many kernels a context keeps.
const CACHED_KERNELS: usize = 512;

/// A device that compiles and launches generated source.
pub(crate) trait Launcher: Device {
    /// Compiled code, which may be dropped while launches of it are queued.
    type Kernel;
    /// Memory that only kernels use, which may be dropped likewise.
    type Scratch;

    /// The kernels of this device's context.
    fn kernels(&self) -> Result<&Kernels<Self::Kernel>>;

    /// Compiles the kernel called [`ENTRY`].
    fn compile(&self, source: &str) -> Result<Self::Kernel>;

    /// Allocates `bytes` uninitialised bytes.
    fn scratch(&self, bytes: usize) -> Result<Self::Scratch>;

    /// Makes a copy of `bytes` for a kernel to read.
    fn upload(&self, bytes: &[u8]) -> Result<Self::Scratch>;

    /// Queues `kernel`, in order with other work on its operands.
    ///
    /// # Safety
    /// `work` matches the kernel's parameters. The kernel reads only initialised elements of the
    /// operands, writes only the output and the scratch memory, and may write those.
    unsafe fn launch(&self, kernel: &Self::Kernel, work: &Work<'_, Self>) -> Result<()>;
}

/// One launch. The kernel's arguments are the last four fields in order, with each region passed
/// as the start of its storage.
pub(crate) struct Work<'a, D: Launcher> {
    pub(crate) groups: usize,
    pub(crate) group_size: usize,
    pub(crate) inputs: &'a [Region<'a, D>],
    pub(crate) output: Region<'a, D>,
    /// `None` stands for a pointer that the kernel does not follow.
    pub(crate) scratch: &'a [Option<&'a D::Scratch>],
    /// A struct, passed by value.
    pub(crate) params: Option<&'a [u8]>,
}

/// The generated kernels of one context.
pub(crate) struct Kernels<K> {
    profile: Profile,
    cache: Cache<(Program, Class), Compiled<K>>,
}

struct Compiled<K> {
    kernel: K,
    source: Arc<str>,
    params_by_value: bool,
}

/// An expression, without its type tree.
struct Expression<'a> {
    key: Program,
    scalars: &'a [Constant],
    ty: Type,
    reads_input: [bool; INPUTS],
    uses_index: bool,
    lower: &'a dyn Fn() -> Program,
}

impl<K> Kernels<K> {
    pub(crate) fn new(profile: Profile) -> Self {
        Self {
            profile,
            cache: Cache::new(CACHED_KERNELS),
        }
    }

    /// Does the work of `Compute::reduce` if there is a reduction, or else of `Compute::evaluate`.
    ///
    /// # Safety
    /// As for that method.
    pub(crate) unsafe fn run<D: Launcher<Kernel = K>, T: Primitive, N: Node>(
        device: &D,
        reduction: Option<ReduceOp>,
        expr: &Expr<T, N>,
        task: &Task<'_, D>,
    ) -> Result<()> {
        let (key, scalars) = task.lower(expr);
        let expression = Expression {
            key,
            scalars: &scalars,
            ty: Type::of::<T>(),
            reads_input: [0, 1, 2, 3].map(|slot| N::READS.has_slot(slot)),
            uses_index: N::READS.has_slot(INDEX_SLOT),
            lower: &|| task.lower(expr).0,
        };
        // SAFETY: the caller's contract.
        unsafe {
            device
                .kernels()?
                .run_erased(device, reduction, expression, task)
        }
    }

    /// The part of [`run`](Self::run) that is compiled once for a device. It has the same contract.
    unsafe fn run_erased<D: Launcher<Kernel = K>>(
        &self,
        device: &D,
        reduction: Option<ReduceOp>,
        expression: Expression<'_>,
        task: &Task<'_, D>,
    ) -> Result<()> {
        let plan = job(reduction, &expression, task).plan(&self.profile);
        let compiled = self.find(device, (expression.key, plan.class), expression.lower)?;
        let pass = Pass {
            device,
            profile: &self.profile,
            compiled: &compiled,
            plan: &plan,
            scalars: expression.scalars,
            task,
        };
        let stage = plan.first_stage(&self.profile);
        match reduction {
            Some(op) if stage.splits > 1 => {
                let count = (plan.outputs() * stage.splits) as usize;
                let partials = device.scratch(count * partial_size(op, expression.ty))?;
                // SAFETY: the kernel was made for this plan. The first stage writes the `count`
                // partial results that the final one reads.
                unsafe {
                    pass.launch(&stage, Some(&partials))?;
                    pass.launch(
                        &plan.final_stage(&self.profile, stage.splits),
                        Some(&partials),
                    )
                }
            }
            // SAFETY: the kernel was made for this plan, and the stage has no partial results.
            _ => unsafe { pass.launch(&stage, None) },
        }
    }

    /// No lock is held while compiling, so threads that race may each compile one kernel.
    fn find<D: Launcher<Kernel = K>>(
        &self,
        device: &D,
        key: (Program, Class),
        lower: &dyn Fn() -> Program,
    ) -> Result<Arc<Compiled<K>>> {
        if let Some(compiled) = self.cache.get(&key) {
            trace::record(&compiled.source, false);
            return Ok(compiled);
        }
        let (program, class) = (lower(), &key.1);
        if program.uses(Type::F64) && !self.profile.has_f64 {
            return Err(Error::unsupported(
                "compute with f64",
                format_args!("{} has no double precision; use f32", device.id()),
            ));
        }
        let source = Arc::from(source::generate(&self.profile, &program, class));
        trace::record(&source, true);
        let compiled = Arc::new(Compiled {
            kernel: device.compile(&source)?,
            source,
            params_by_value: params::fits_by_value(class, program.constants()),
        });
        self.cache.insert(key, Arc::clone(&compiled));
        Ok(compiled)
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
        reduction,
        axis: task.axis(),
    }
}

/// What the stages of one task have in common.
struct Pass<'a, D: Launcher> {
    device: &'a D,
    profile: &'a Profile,
    compiled: &'a Compiled<D::Kernel>,
    plan: &'a Plan,
    scalars: &'a [Constant],
    task: &'a Task<'a, D>,
}

impl<D: Launcher> Pass<'_, D> {
    /// # Safety
    /// The kernel, plan, scalars and stage were made for the task, which may be run on the device.
    /// `partials` holds the partial results that the stage reads or writes, if any.
    unsafe fn launch(&self, stage: &Stage, partials: Option<&D::Scratch>) -> Result<()> {
        let class = &self.plan.class;
        let inputs: SmallVec<[_; INPUTS]> = class
            .inputs()
            .map(|track| self.task.inputs()[track])
            .collect();
        let group_size = self.profile.group_size();
        let max_groups = self.profile.max_threads / group_size;
        let by_value = self.compiled.params_by_value;
        for first_group in (0..stage.groups).step_by(max_groups as usize) {
            let params = Params::new(self.plan, stage, first_group, self.scalars);
            let uploaded = (!by_value)
                .then(|| self.device.upload(params.as_bytes()))
                .transpose()?;
            let mut scratch = SmallVec::<[_; 2]>::new();
            scratch.extend((class.reduced_rank > 0).then_some(partials));
            scratch.extend(uploaded.as_ref().map(Some));
            let work = Work {
                groups: max_groups.min(stage.groups - first_group) as usize,
                group_size: group_size as usize,
                inputs: &inputs,
                output: self.task.output(),
                scratch: &scratch,
                params: by_value.then(|| params.as_bytes()),
            };
            // SAFETY: these are the parameters that `source` declares for the class, and the plan
            // keeps every track within its region.
            unsafe { self.device.launch(&self.compiled.kernel, &work) }?;
        }
        Ok(())
    }
}
