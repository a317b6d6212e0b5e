//! Exchanges memory objects, and checks the foreign ones with the driver.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use cl3::ext::{self as cl, cl_mem};
use cl3::memory::{get_mem_object_data, retain_mem_object};

use super::error::Context as _;
use super::handle::{Mem, query, query_pointer};
use super::mapping::Holder;
use super::queue::Queue;
use super::storage::{Block, Owner};
use super::{Granularity, Storage, context};
use crate::device::{Access, DeviceId, DeviceType};
use crate::dlpack::{ExportRequest, ManagedTensor, Stream};
use crate::error::{Error, Result};

const IMPORT: &str = "import a cl_mem";

/// The address or the handle that the tensor will carry.
pub(super) fn export(
    queue: &Queue,
    storage: &Storage,
    request: ExportRequest,
) -> Result<*mut c_void> {
    let (block, operation) = (storage.block(), "export a cl_mem");
    if request
        .stream
        .is_some_and(|stream| stream != Stream::UNORDERED)
    {
        return Err(Error::unsupported(
            operation,
            "DLPack defines no streams for OpenCL",
        ));
    }
    if block.bytes == 0 {
        return Ok(ptr::null_mut());
    }
    if request.label == DeviceId::CPU {
        return Ok(block
            .hold(queue, request.access, Holder::Export)?
            .as_ptr()
            .cast());
    }
    block.state.lock().admit(block, operation, request.access)?;
    // Reads are waited for too: one may be the end of a mapping.
    block.wait(Access::Write)?;
    Ok(storage.escape())
}

pub(super) fn end_export(storage: &Storage, request: ExportRequest) {
    if request.label == DeviceId::CPU && storage.block().bytes > 0 {
        // The block's next use tries again, and can report a failure.
        let _ = storage.block().release(Holder::Export);
    }
}

/// A queue in the context of the tensor's `cl_mem`.
pub(super) fn queue_for(tensor: &ManagedTensor) -> Result<Queue> {
    let label = tensor.device();
    if label.device_type() != DeviceType::OPENCL {
        let found = format_args!("the tensor is on {label}");
        return Err(Error::mismatch(
            "find an OpenCL device for a tensor",
            found,
            "opencl",
        ));
    }
    // An empty tensor's handle may dangle, and any context will do for it.
    if tensor.shape().contains(&0) {
        let ordinal = label.ordinal().try_into().unwrap_or(0);
        return context::default_queue(ordinal).or_else(|_| context::default_queue(0));
    }
    super::platform::devices()?;
    let context = query_pointer(get_mem_object_data(tensor.data(), cl::CL_MEM_CONTEXT));
    // SAFETY: the tensor keeps its `cl_mem` live, and that its context.
    unsafe { context::queue_in(context.doing(IMPORT)?) }
}

/// Retains the first `bytes` bytes of a foreign buffer, if `queue` can use them for `access`.
///
/// # Safety
/// `mem` is a live memory object.
pub(super) unsafe fn import(
    queue: &Queue,
    mem: cl_mem,
    bytes: usize,
    access: Access,
    needs_svm: bool,
) -> Result<Storage> {
    let data = |name| get_mem_object_data(mem, name);
    if query::<u32>(data(cl::CL_MEM_TYPE)).doing(IMPORT)? != cl::CL_MEM_OBJECT_BUFFER {
        return Err(Error::descriptor(
            "data",
            "an OpenCL image or pipe",
            "a buffer",
        ));
    }
    let context = query_pointer(data(cl::CL_MEM_CONTEXT)).doing(IMPORT)?;
    if context != queue.context.raw() {
        return Err(Error::mismatch(
            IMPORT,
            format_args!("it belongs to context {context:p}"),
            format_args!(
                "this device's context {:p}; for_tensor makes a device that fits",
                queue.context.raw()
            ),
        ));
    }
    let size = query::<usize>(data(cl::CL_MEM_SIZE)).doing(IMPORT)?;
    if size < bytes {
        return Err(Error::descriptor(
            "data",
            format_args!("a cl_mem of {size} bytes"),
            format_args!("the {bytes} bytes that shape, strides and byte_offset reach"),
        ));
    }
    let flags = query::<u64>(data(cl::CL_MEM_FLAGS)).doing(IMPORT)?;
    if flags & cl::CL_MEM_WRITE_ONLY != 0 {
        return Err(Error::access(
            IMPORT,
            "it is CL_MEM_WRITE_ONLY, so kernels cannot read it",
        ));
    }
    if flags & cl::CL_MEM_READ_ONLY != 0 && access == Access::Write {
        return Err(Error::access(
            IMPORT,
            "it is CL_MEM_READ_ONLY, so kernels cannot write it",
        ));
    }
    let address = NonNull::new(
        query_pointer(data(cl::CL_MEM_HOST_PTR))
            .doing(IMPORT)?
            .cast(),
    );
    let is_svm = || {
        address.is_some()
            && query::<u32>(data(cl::CL_MEM_USES_SVM_POINTER)).is_ok_and(|uses| uses != 0)
    };
    if needs_svm && !is_svm() {
        return Err(Error::mismatch(
            "import a cl_mem on OpenClSvm",
            "it has no shared virtual memory behind it",
            "one over an SVM pointer; import this one on OpenCl",
        ));
    }
    // The driver does not tell the granularity, and mapping suits both.
    let svm = needs_svm.then_some(Granularity::Coarse);
    // SAFETY: the object is live, and the handle takes the reference made here.
    let mem = unsafe {
        retain_mem_object(mem).doing(IMPORT)?;
        Mem::from_raw(mem)
    };
    Ok(Block::new(mem, bytes, address, svm, Owner::Producer).into())
}
