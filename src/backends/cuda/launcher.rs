//! Compiles and launches the device IR.

use std::sync::Arc;

use super::device::{Cuda, CudaDevice, CudaManaged, CudaPinned, Multiplier, Sealed};
use super::driver::PROCESS;
use super::embedded::profile;
use super::launch::Launch;
use super::library::Function;
use super::queue::Queue;
use super::storage::Storage;
use crate::device::{Access, Device};
use crate::error::Result;
use crate::gpu::ir::Kernel;
use crate::gpu::{Cache, Dialect, Dispatch, Gemm, Launcher, Profile};

/// A generated kernel.
#[allow(missing_debug_implementations, reason = "it cannot be named")]
pub struct Generated(Function);

macro_rules! launchers {
    ($($name:ident),+) => {$(
        // SAFETY: the printer keeps the IR's meaning, and `Launch` orders the work and keeps its
        // memory alive. A module waits for its context before it is unloaded. cuBLAS is queued
        // as a launch is.
        unsafe impl Launcher for $name {
            type Compiled = Generated;

            fn profile(&self) -> Profile {
                profile(self.queue().context.info.multiprocessors)
            }

            fn cache(&self) -> Result<&Cache> {
                PROCESS.check()?;
                Ok(&self.queue().context.library.functions)
            }

            fn compile_kernel(&self, kernel: &Kernel) -> Result<Generated> {
                self.queue().context.library.compile(kernel).map(Generated)
            }

            unsafe fn dispatch(
                &self,
                kernel: &Generated,
                work: &Dispatch<'_, Storage>,
            ) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { dispatch(self.queue(), &kernel.0, work) }
            }

            fn source(&self, kernel: &Kernel) -> String {
                Dialect::Cuda.print(kernel)
            }

            /// Always device memory: the other kinds are slow to allocate, and freeing them blocks.
            fn allocate_scratch(&self, bytes: usize) -> Result<Storage> {
                self.gpu().allocate(bytes)
            }

            unsafe fn gemm(&self, work: &Gemm<'_, Storage>) -> Result<Option<&'static str>> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { gemm(self.queue(), self.multiplier(), work) }
            }
        }
    )+};
}

launchers!(Cuda, CudaPinned, CudaManaged);

/// # Safety
/// As for [`Launcher::dispatch`].
unsafe fn dispatch(
    queue: &Arc<Queue>,
    function: &Function,
    work: &Dispatch<'_, Storage>,
) -> Result<()> {
    let mut launch = Launch::new(queue, function, work.groups, work.group_size);
    for &(storage, access) in work.buffers {
        launch.touch(&queue.context, &storage.usage, access);
        launch.push_bytes(&storage.address.to_ne_bytes());
    }
    if !work.arguments.is_empty() {
        launch.push_bytes(bytemuck::cast_slice(work.arguments));
    }
    // SAFETY: the caller vouches for the kernel, and these are the parameters that were printed.
    unsafe { launch.run() }
}

/// # Safety
/// As for [`Launcher::gemm`].
unsafe fn gemm(
    queue: &Arc<Queue>,
    multiplier: Multiplier,
    work: &Gemm<'_, Storage>,
) -> Result<Option<&'static str>> {
    let (allows_tf32, name) = match multiplier {
        Multiplier::Own => return Ok(None),
        Multiplier::Cublas => (false, "cuBLAS"),
        Multiplier::CublasWithTf32 => (true, "cuBLAS, with TF32 allowed"),
    };
    let operands = [
        (&work.a, Access::Read),
        (&work.b, Access::Read),
        (&work.c, Access::Write),
    ]
    .map(|(operand, access)| (&operand.storage.usage, access));
    let context = &queue.context;
    let is_queued = queue.submit(&operands, |stream| {
        // SAFETY: `submit` has bound the context and ordered the stream. The caller vouches for `work`.
        unsafe {
            context
                .cublas
                .gemm(context.handle, stream, work, allows_tf32)
        }
    })?;
    Ok(is_queued.then_some(name))
}
