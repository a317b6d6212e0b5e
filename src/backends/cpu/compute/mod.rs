//! Runs expressions on the host's cores.
//!
//! An expression's own code fills contiguous arrays or, if it is cheap, reduces them. All else is
//! shared: operands that are strided, broadcast or 16-bit floats pass through blocks in the L1 cache.

mod block;
mod fold;
mod fused;
mod map;
mod operand;
mod reduce;
mod stream;

use self::fused::Fused;
use self::stream::Direct;
use super::Cpu;
use crate::compute::host::{Evaluator, INDEX_SLOT, Isa};
use crate::compute::ir::Type;
use crate::compute::{Compute, Expr, Node, Primitive, Reduction, Task};
use crate::device::{Device, Layout, Region};
use crate::error::{Error, Result};

/// The simple operations that a thread must have to do to repay waking it.
const WORK_PER_THREAD: usize = 1 << 21;

/// What moving an element through the caches costs, in simple operations.
const ACCESS_COST: usize = 12;

// SAFETY: `map` and `reduce` write each output element and touch only the regions' elements, and
// both have finished on return.
unsafe impl Compute for Cpu {
    #[inline]
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.evaluate_for(expr, task) }
    }

    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, Self>,
    ) -> Result<()> {
        // SAFETY: the same contract.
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
    /// If a storage has no host address.
    ///
    /// # Safety
    /// `task` was made for `expr` and for `evaluate`.
    #[inline]
    pub unsafe fn evaluate_for<T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, impl Device>,
    ) -> Result<()> {
        let direct = Direct::new(expr);
        Job::with(self, &Evaluator::new(expr), task, Type::of::<T>(), &|job| {
            // SAFETY: the task's regions are as the job needs them, for as long as this call.
            unsafe { map::run(job, task.is_in_place(), direct.streamer()) }
        })
    }

    /// Does [`Compute::reduce`] for another device, with this value's threads.
    ///
    /// # Errors
    /// If a storage has no host address.
    ///
    /// # Safety
    /// `task` was made for `expr`, `R` and `reduce`.
    pub unsafe fn reduce_for<R: Reduction, T: Primitive, N: Node>(
        &self,
        expr: &Expr<T, N>,
        task: &Task<'_, impl Device>,
    ) -> Result<()> {
        let output = if fold::finds_position(R::OP) {
            Type::I64
        } else {
            Type::of::<T>()
        };
        let fused = Fused::<R, T, N>::new(expr);
        Job::with(self, &Evaluator::new(expr), task, output, &|job| {
            // SAFETY: as above, and the expression's values are `T::DevbufRegister`s.
            unsafe { fold::run::<R, T::DevbufRegister>(job, task.axis(), fused.folder()) }
        })
    }
}

/// Elements in host memory.
#[derive(Clone, Copy)]
struct Array<'a> {
    /// The address of element `[0, 0, …]`.
    first: *mut u8,
    layout: &'a Layout,
    ty: Type,
}

// SAFETY: an address is only data. Those who use it keep threads to separate output elements.
unsafe impl Sync for Array<'_> {}

impl<'a> Array<'a> {
    #[inline]
    fn new<D: Device>(region: Region<'a, D>, ty: Type) -> Option<Self> {
        let (start, layout) = (
            region.device().host_address(region.storage())?,
            region.layout(),
        );
        Some(Self {
            first: start.as_ptr().wrapping_add(layout.offset()),
            layout,
            ty,
        })
    }
}

#[cold]
fn not_on_host(task: &Task<'_, impl Device>) -> Error {
    Error::unsupported(
        "run an expression on the CPU",
        format_args!(
            "the memory of {} has no host address",
            task.output().device().id()
        ),
    )
}

/// A task with its device and expression types erased.
///
/// To run one, the promises of [`Task`] must hold for its arrays, and the expression must read
/// only inputs that exist, as their own types.
struct Job<'a> {
    evaluator: &'a Evaluator<'a>,
    isa: Isa,
    threads: usize,
    shape: &'a [usize],
    /// The inputs that the expression reads.
    inputs: [Option<Array<'a>>; INDEX_SLOT],
    output: Array<'a>,
}

impl<'a> Job<'a> {
    /// Lends `run` the job for a task. Returning it would be slow enough to show on small arrays.
    #[inline(never)]
    fn with<D: Device>(
        cpu: &Cpu,
        evaluator: &'a Evaluator<'a>,
        task: &Task<'a, D>,
        output: Type,
        run: &dyn Fn(&Job<'_>),
    ) -> Result<()> {
        let Some(output) = Array::new(task.output(), output) else {
            return Err(not_on_host(task));
        };
        let mut job = Self {
            evaluator,
            isa: if cpu.is_portable() {
                Isa::PORTABLE
            } else {
                Isa::best()
            },
            threads: cpu.threads(),
            shape: task.shape(),
            inputs: [None; _],
            output,
        };
        for (slot, (&region, &ty)) in task.inputs().iter().zip(task.input_types()).enumerate() {
            if evaluator.reads(slot) {
                let Some(input) = Array::new(region, ty) else {
                    return Err(not_on_host(task));
                };
                job.inputs[slot] = Some(input);
            }
        }
        run(&job);
        Ok(())
    }

    /// The fewest elements that are worth a thread.
    #[inline]
    fn elements_per_thread(&self) -> usize {
        WORK_PER_THREAD >> (self.evaluator.cost() + ACCESS_COST).ilog2()
    }
}
