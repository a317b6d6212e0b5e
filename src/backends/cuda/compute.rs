//! Runs expressions as generated CUDA kernels.

use std::sync::Arc;

use super::device::{Cuda, CudaDevice, CudaManaged, CudaPinned, Sealed};
use super::launch::Launch;
use super::library::Function;
use super::storage::Storage;
use crate::compute::kernel::{
    Dialect, ENTRY, Key, Launcher, Processor, Profile, Work, implement_compute,
};
use crate::error::Result;

implement_compute!(Cuda, CudaPinned, CudaManaged => on_same_stream);

/// Scratch is always device memory: the other kinds are slow to allocate, and freeing them blocks.
fn on_same_stream(device: &impl CudaDevice) -> Result<Cuda> {
    Ok(device.gpu())
}

pub(crate) struct Generated(Arc<Function>);

impl Launcher for Cuda {
    type Kernel = Generated;

    fn profile(&self) -> Profile {
        let info = self.info();
        Profile {
            dialect: Dialect::Cuda,
            processor: Processor::Gpu,
            compute_units: info.multiprocessors,
            max_group_size: info.max_threads_per_block,
            max_threads: Profile::PORTABLE_THREADS,
            has_f64: true,
        }
    }

    fn kernel(&self, key: &Key, source: impl FnOnce() -> String) -> Result<Generated> {
        self.queue()
            .context
            .library
            .function(key, ENTRY, source)
            .map(Generated)
    }

    /// The source's launch bounds make the compiler fit a whole group.
    fn max_group_size(&self, _: &Generated) -> usize {
        self.info().max_threads_per_block
    }

    unsafe fn launch(&self, kernel: &Generated, work: &Work<'_, Storage>) -> Result<()> {
        let queue = self.queue();
        let mut launch = Launch::new(queue, &kernel.0, work.groups, work.group_size);
        for &(storage, access) in work.memory {
            launch.touch(&queue.context, &storage.usage, access);
            launch.push_bytes(&storage.address.to_ne_bytes());
        }
        if let Some(params) = work.params {
            launch.push_bytes(params);
        }
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { launch.run() }
    }
}
