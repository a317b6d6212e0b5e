//! What surface objects and texture objects have in common.

use std::mem;
use std::sync::Arc;

use cudarc::driver::sys::CUDA_RESOURCE_DESC;

use super::array::Array;
use crate::cuda::driver::Status;
use crate::cuda::launch::Launch;
use crate::device::Access;
use crate::error::Result;

/// A handle through which kernels reach an array, which it keeps alive.
pub(super) struct Binding {
    pub(super) handle: u64,
    pub(super) array: Arc<Array>,
    destroy: unsafe fn(u64) -> Status,
}

impl Binding {
    /// Calls `create` with the array's context current.
    ///
    /// # Safety
    /// `destroy` releases the handle that `create` stores when it succeeds.
    pub(super) unsafe fn new(
        array: &Arc<Array>,
        create: impl FnOnce(&mut u64, &CUDA_RESOURCE_DESC) -> Result<()>,
        destroy: unsafe fn(u64) -> Status,
    ) -> Result<Self> {
        // SAFETY: it is plain data whose only enum has a zero value, which means an array.
        let mut resource: CUDA_RESOURCE_DESC = unsafe { mem::zeroed() };
        resource.res.array.hArray = array.raw;
        let _bound = array.context.handle.bind()?;
        let mut handle = 0;
        create(&mut handle, &resource)?;
        Ok(Self {
            handle,
            array: Arc::clone(array),
            destroy,
        })
    }

    /// Passes the handle to a kernel, which is then ordered with other work on the array.
    pub(super) fn push<'a>(&'a self, launch: &mut Launch<'a>, access: Access) {
        launch.touch(&self.array.context, &self.array.usage, access);
        launch.push_bytes(&self.handle.to_ne_bytes());
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        if !self.array.usage.lock().is_ok_and(|mut uses| uses.settle()) {
            return;
        }
        // SAFETY: `new`'s caller paired `destroy` with the handle, which no kernel uses any more.
        self.array
            .context
            .handle
            .release(|| unsafe { (self.destroy)(self.handle) });
    }
}
