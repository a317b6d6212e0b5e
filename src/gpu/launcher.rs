//! The trait through which a backend runs the device IR.

use super::cache::Cache;
use super::gemm::Gemm;
use super::ir::Kernel;
use super::profile::Profile;
use crate::device::{Access, Device};
use crate::error::Result;

/// A device that compiles and launches the [device IR](super::ir).
///
/// That is all it takes to have [`Compute`](crate::compute::Compute), which is implemented for every
/// launcher.
///
/// # Safety
/// - A compiled kernel does what the IR says, and the [`Profile`] claims nothing that the device lacks.
/// - A launch is ordered with other work on its buffers, as [`Device`] requires. A buffer, or the
///   compiled kernel, may be dropped while the launch is queued.
/// - A [`Gemm`] that it accepts is ordered likewise, sets every element of the results, and writes
///   nothing else.
/// - Values that share a [`Cache`] have one profile and one type of [`Compiled`](Self::Compiled), and
///   can launch each other's kernels.
pub unsafe trait Launcher: Device {
    /// A kernel that is ready to launch.
    type Compiled: Send + Sync + 'static;

    /// Describes the device. It is called for each operation, so keep it cheap.
    fn profile(&self) -> Profile;

    /// Where compiled kernels are kept: usually one place for a context.
    ///
    /// # Errors
    /// If the device cannot be used, as after a fork.
    fn cache(&self) -> Result<&Cache>;

    /// Compiles a kernel, which uses nothing that the profile denies.
    ///
    /// # Errors
    /// If the device's compiler is missing or refuses it.
    fn compile_kernel(&self, kernel: &Kernel) -> Result<Self::Compiled>;

    /// Queues a kernel.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// `dispatch` matches the kernel, and its buffers are in this device's context. The kernel keeps
    /// the rules of the IR, and touches only bytes that the caller may.
    unsafe fn dispatch(
        &self,
        kernel: &Self::Compiled,
        dispatch: &Dispatch<'_, Self::Storage>,
    ) -> Result<()>;

    /// What [`trace`](crate::compute::kernel::trace) shows of a kernel. By default, its IR.
    fn source(&self, kernel: &Kernel) -> String {
        format!("{kernel:#?}")
    }

    /// The most threads that a group of `kernel` can have. If that is fewer than it was made for, as
    /// when it needs many registers, it is made again.
    fn max_group_size(&self, kernel: &Self::Compiled) -> usize {
        let _ = kernel;
        usize::MAX
    }

    /// Allocates memory that only kernels, [`Device::write`] and [`Device::read`] will use. Override
    /// it if the context has a faster kind than this device's own.
    ///
    /// # Errors
    /// As [`Device::allocate`].
    fn allocate_scratch(&self, bytes: usize) -> Result<Self::Storage> {
        self.allocate(bytes)
    }

    /// Queues matrix products in the backend's own BLAS, and gives its name for
    /// [`trace`](crate::compute::kernel::trace). With `None`, the default, nothing was queued and a
    /// kernel does the work. The choice must not depend on where the operands start.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// The operands are in this device's context. The caller may read the inputs' elements and write
    /// those of the results.
    unsafe fn gemm(&self, gemm: &Gemm<'_, Self::Storage>) -> Result<Option<&'static str>> {
        let _ = gemm;
        Ok(None)
    }
}

/// One launch of a kernel.
#[derive(Debug)]
#[non_exhaustive]
pub struct Dispatch<'a, Storage> {
    /// How many groups run: at least one.
    pub groups: usize,
    /// The kernel's [`group_size`](Kernel::group_size).
    pub group_size: usize,
    /// The kernel's buffers, in order. A storage may appear more than once.
    pub buffers: &'a [(&'a Storage, Access)],
    /// Its arguments, or none if they are in the last buffer.
    pub arguments: &'a [u64],
}
