//! Compiles and launches the device IR.

use std::sync::Arc;

use smallvec::SmallVec;

use super::binary::{Binary, Entry};
use super::device::{OpenCl, OpenClSvm, Sealed};
use super::fork;
use super::platform::{DeviceInfo, DeviceKind};
use super::queue::Queue;
use super::storage::Storage;
use super::submit::Arg;
use crate::device::Device;
use crate::error::Result;
use crate::gpu::ir::Kernel;
use crate::gpu::{Cache, Dialect, Dispatch, Launcher, Processor, Profile};

/// A generated kernel. The driver keeps its program alive.
#[allow(missing_debug_implementations, reason = "it cannot be named")]
pub struct Generated(Arc<Entry>);

macro_rules! launchers {
    ($($name:ident),+) => {$(
        // SAFETY: the printer keeps the IR's meaning, and `Queue::launch` orders the work. The driver
        // keeps a kernel alive while it is queued.
        unsafe impl Launcher for $name {
            type Compiled = Generated;

            fn profile(&self) -> Profile {
                profile(self.queue().info())
            }

            fn cache(&self) -> Result<&Cache> {
                fork::check()?;
                Ok(&self.queue().context.programs)
            }

            fn compile_kernel(&self, kernel: &Kernel) -> Result<Generated> {
                compile(self.queue(), &self.source(kernel))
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
                Dialect::OpenCl.print(kernel)
            }

            fn max_group_size(&self, kernel: &Generated) -> usize {
                kernel.0.max_work_group_size()
            }

            fn allocate_scratch(&self, bytes: usize) -> Result<Storage> {
                OpenCl::on(self.queue().clone())?.allocate(bytes)
            }
        }
    )+};
}

launchers!(OpenCl, OpenClSvm);

fn profile(info: &DeviceInfo) -> Profile {
    let processor = match info.kind {
        DeviceKind::Cpu => Processor::Cpu,
        _ => Processor::Gpu,
    };
    Profile {
        has_fma: true,
        has_f64: info.supports_f64,
        has_64_bit_atomics: info.has_64_bit_atomics,
        ..Profile::new(processor, info.compute_units, info.max_work_group_size)
    }
}

fn compile(queue: &Queue, source: &str) -> Result<Generated> {
    fork::check()?;
    // Some runtimes print warnings, which are about text that the user did not write.
    let options = match queue.info().exact_f32_divide {
        true => "-w -cl-fp32-correctly-rounded-divide-sqrt",
        false => "-w",
    };
    let binary = Binary::build(&queue.context.handle, queue.info(), source, options)?;
    binary.entry(Dialect::ENTRY).map(Generated)
}

/// # Safety
/// As for [`Launcher::dispatch`].
unsafe fn dispatch(queue: &Queue, entry: &Entry, work: &Dispatch<'_, Storage>) -> Result<()> {
    let buffers = work.buffers.iter();
    let mut args: SmallVec<[_; 8]> = buffers
        .map(|&(storage, access)| Arg::Memory(storage, access))
        .collect();
    if !work.arguments.is_empty() {
        args.push(Arg::Value(bytemuck::cast_slice(work.arguments)));
    }
    let (global, local) = ([work.groups * work.group_size], [work.group_size]);
    // SAFETY: the caller vouches for the kernel, and these are the parameters that were printed.
    unsafe { queue.launch(entry, &global, Some(&local), &args) }
}
