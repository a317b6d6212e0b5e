//! Allocates and releases CUDA arrays.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{
    CUDA_ARRAY3D_DESCRIPTOR, CUDA_ARRAY3D_SURFACE_LDST, CUarray, CUarray_format,
};

use crate::cuda::context::Context;
use crate::cuda::driver;
use crate::cuda::usage::Usage;
use crate::error::Result;
use crate::image::{Channel, ImageDescriptor};

/// A `CUarray`, which its image shares with the surface and textures over it.
pub(super) struct Array {
    pub(super) raw: CUarray,
    pub(super) descriptor: ImageDescriptor,
    pub(super) usage: Usage,
    pub(super) context: Arc<Context>,
}

// SAFETY: the driver lets any thread use an array, and its usage orders the work on it.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

impl Array {
    pub(super) fn new(context: &Arc<Context>, descriptor: &ImageDescriptor) -> Result<Self> {
        // The driver tells the rank by which sizes are zero.
        let request = CUDA_ARRAY3D_DESCRIPTOR {
            Width: descriptor.width(),
            Height: if descriptor.rank() >= 2 {
                descriptor.height()
            } else {
                0
            },
            Depth: if descriptor.rank() == 3 {
                descriptor.depth()
            } else {
                0
            },
            Format: format_of(descriptor.channel()),
            NumChannels: descriptor.channels() as u32,
            Flags: CUDA_ARRAY3D_SURFACE_LDST,
        };
        let _bound = context.handle.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, and a context is current.
        let mut create = || unsafe { driver::cuArray3DCreate_v2(&mut raw, &request) };
        let mut status = create();
        // Arrays do not come from the pool, which may be holding the memory idle.
        if status.code == driver::Status::OUT_OF_MEMORY && context.trim().is_ok() {
            status = create();
        }
        status.check_allocation(context.id(), descriptor.byte_len())?;
        Ok(Self {
            raw,
            descriptor: *descriptor,
            usage: Usage::default(),
            context: Arc::clone(context),
        })
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        if !self.usage.get_mut().settle() {
            return;
        }
        // SAFETY: the array is ours, its work is over, and every object over it held a count.
        self.context
            .handle
            .release(|| unsafe { driver::cuArrayDestroy(self.raw) });
    }
}

fn format_of(channel: Channel) -> CUarray_format {
    match channel {
        Channel::U8 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
        Channel::U16 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT16,
        Channel::U32 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT32,
        Channel::I8 => CUarray_format::CU_AD_FORMAT_SIGNED_INT8,
        Channel::I16 => CUarray_format::CU_AD_FORMAT_SIGNED_INT16,
        Channel::I32 => CUarray_format::CU_AD_FORMAT_SIGNED_INT32,
        Channel::F16 => CUarray_format::CU_AD_FORMAT_HALF,
        Channel::F32 => CUarray_format::CU_AD_FORMAT_FLOAT,
    }
}
