//! Exchanges memory objects, and checks the foreign ones with the driver.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use cl3::ext as cl;
use cl3::memory::{get_mem_object_data, retain_mem_object};

use super::error::Context as _;
use super::handle::{Mem, query, query_pointer};
use super::location::locate;
use super::object::{Import, MemObject, Owner};
use super::platform::{self, Granularity};
use super::queue::Queue;
use super::storage::Storage;
use super::usage::{Holder, Member};
use super::{fork, registry};
use crate::device::{Access, DeviceId, DeviceType};
use crate::dlpack::{ExportRequest, ForeignMemory, ManagedTensor, Purpose, Stream};
use crate::error::{Error, Result};

const IMPORT: &str = "import a cl_mem";

/// The address or the handle that the tensor will carry.
pub(super) fn export(
    queue: &Queue,
    storage: &Storage,
    request: ExportRequest,
) -> Result<*mut c_void> {
    let (object, operation) = (storage.object(), "export a cl_mem");
    if request
        .stream
        .is_some_and(|stream| stream != Stream::UNORDERED)
    {
        return Err(Error::unsupported(
            operation,
            "DLPack defines no streams for OpenCL",
        ));
    }
    if object.bytes == 0 {
        return Ok(ptr::null_mut());
    }
    if request.label == DeviceId::CPU {
        if request.purpose == Purpose::Publish {
            object.wait(Access::Write)?;
        }
        return Ok(object
            .hold(&queue.handle, request.access, Holder::Export)?
            .as_ptr()
            .cast());
    }
    drop(object.admit(operation, request.access)?);
    // Reads are waited for too: one may be the end of a mapping.
    object.wait(Access::Write)?;
    object.escape()
}

pub(super) fn end_export(storage: &Storage, request: ExportRequest) {
    if request.label == DeviceId::CPU && storage.object().bytes > 0 {
        // The object's next use tries again, and can report a failure.
        let _ = storage.object().release(Holder::Export);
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
        return registry::default_queue(ordinal).or_else(|_| registry::default_queue(0));
    }
    platform::devices()?;
    let context = query_pointer(get_mem_object_data(tensor.data(), cl::CL_MEM_CONTEXT));
    // SAFETY: the tensor keeps its `cl_mem` live, and that its context.
    unsafe { registry::queue_in(context.doing(IMPORT)?) }
}

/// Retains a foreign buffer, if `queue` can use it as `memory` asks.
///
/// # Safety
/// `memory.data` is a live memory object.
pub(super) unsafe fn import(
    queue: &Queue,
    memory: ForeignMemory,
    needs_svm: bool,
) -> Result<Storage> {
    fork::check()?;
    let (mem, bytes) = (memory.data, memory.bytes);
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
    // SAFETY: the same contract.
    let location = unsafe { locate(mem) }?;
    let size = location.size;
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
    if flags & cl::CL_MEM_READ_ONLY != 0 && memory.access == Access::Write {
        return Err(Error::access(
            IMPORT,
            "it is CL_MEM_READ_ONLY, so kernels cannot write it",
        ));
    }
    let address = NonNull::new(ptr::with_exposed_provenance_mut(location.host.unwrap_or(0)));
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
    let is_whole = location.root == mem.raw().addr() && (memory.start, bytes) == (0, size);
    let import = Import {
        member: Member::for_import(),
        location,
        flags,
        start: memory.start,
        has_gaps: memory.has_gaps,
        is_partial: !is_whole || memory.has_gaps,
    };
    let object = MemObject::new(mem, bytes, address, svm, Owner::Producer);
    object.imported(import).map(Storage::from)
}
