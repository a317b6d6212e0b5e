//! A buffer's memory: how each kind is made, and how it returns to the pool.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use cl3::command_queue::{enqueue_migrate_mem_object, finish};
use cl3::ext::{self as cl, cl_mem, cl_mem_flags};
use cl3::memory::create_buffer;

use super::command::enqueue;
use super::context::Context;
use super::error::{Status, driver};
use super::fork;
use super::handle::Mem;
use super::loan::Loan;
use super::object::{MemObject, Owner};
use super::pages::{Pages, SvmPages};
use super::platform::Granularity;
use super::queue::Queue;
use crate::device::Access;
use crate::device::pool::{Clear, reclaiming};
use crate::error::{Error, Result};

/// The memory of a buffer on [`OpenCl`](super::OpenCl) or [`OpenClSvm`](super::OpenClSvm).
pub struct Storage {
    object: ManuallyDrop<MemObject>,
    /// The context whose pool the object returns to, if it came from one.
    home: Option<Arc<Context>>,
}

impl Storage {
    /// Takes an object from the pool, or makes one.
    pub(super) fn allocate(queue: &Queue, bytes: usize, svm: Option<Granularity>) -> Result<Self> {
        fork::check()?;
        let context = &queue.context;
        if bytes == 0 {
            return Ok(MemObject::default().into());
        }
        if bytes > context.info.max_allocation_bytes {
            return Err(Error::out_of_memory(context.id(), bytes));
        }
        let fits = |object: &MemObject| object.bytes == bytes && object.svm == svm;
        let make = || match svm {
            Some(grain) => over_svm(context, bytes, grain),
            None if context.info.uses_host_pages => over_pages(context, bytes),
            None => in_the_driver(queue, bytes),
        };
        let object = match context.pool.take(fits) {
            Some(object) => object,
            None => {
                persistently(queue, make).map_err(|code| allocation_error(context, bytes, code))?
            }
        };
        Ok(Self {
            object: ManuallyDrop::new(object),
            home: Some(context.clone()),
        })
    }

    pub(super) fn object(&self) -> &MemObject {
        &self.object
    }

    pub(super) fn object_mut(&mut self) -> &mut MemObject {
        &mut self.object
    }

    pub(super) fn mem(&self) -> cl_mem {
        self.object.raw()
    }

    pub(super) fn alignment(&self) -> usize {
        self.object.alignment()
    }

    /// Whether the `cl_mem` lies over host memory or SVM, and so has one fixed host address.
    pub(super) fn has_host_address(&self) -> bool {
        self.object.address.is_some()
    }
}

/// Orders the commands on an object that is never mapped through this value.
impl From<Mem> for Storage {
    fn from(mem: Mem) -> Self {
        MemObject::new(mem, 0, None, None, Owner::Driver).into()
    }
}

impl From<MemObject> for Storage {
    fn from(object: MemObject) -> Self {
        Self {
            object: ManuallyDrop::new(object),
            home: None,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut object = unsafe { ManuallyDrop::take(&mut self.object) };
        // It brings its history along, so its next owner's commands come later, and nobody waits.
        if let Some(home) = self.home.as_ref().filter(|_| object.recycle()) {
            home.pool.put(object);
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage")
            .field("mem", &self.mem())
            .field("bytes", &self.object.bytes)
            .finish_non_exhaustive()
    }
}

/// Calls `allocate`, and if that fails makes what room it can and calls it again.
pub(super) fn persistently<T>(queue: &Queue, allocate: impl Fn() -> Status<T>) -> Status<T> {
    allocate().or_else(|_| {
        queue.context.pool.clear();
        // A released object goes only when its commands are over.
        let _ = finish(queue.raw());
        match queue.info().is_unified {
            true => reclaiming(allocate),
            false => allocate(),
        }
    })
}

fn over_svm(context: &Context, bytes: usize, grain: Granularity) -> Status<MemObject> {
    let pages = SvmPages::new(&context.handle, bytes, grain)?;
    let address = pages.start();
    // SAFETY: the pages are freed only after the loan.
    let mem = unsafe { over_host(context, address, bytes) }?;
    let owner = Owner::Svm(Loan::watch(&mem, &context.lateness)?, pages);
    Ok(MemObject::new(
        mem,
        bytes,
        Some(address),
        Some(grain),
        owner,
    ))
}

fn over_pages(context: &Context, bytes: usize) -> Status<MemObject> {
    let pages = Pages::new(bytes)?;
    let (address, padded) = (pages.start(), pages.len());
    // SAFETY: the pages are freed by the object's destructor.
    let mem = unsafe {
        over_host(
            context,
            address,
            padded.min(context.info.max_allocation_bytes),
        )
    };
    let mem = pages.attach(mem?)?;
    Ok(MemObject::new(
        mem,
        bytes,
        Some(address),
        None,
        Owner::Driver,
    ))
}

fn in_the_driver(queue: &Queue, bytes: usize) -> Status<MemObject> {
    let flags = match queue.info().is_unified {
        true => cl::CL_MEM_READ_WRITE | cl::CL_MEM_ALLOC_HOST_PTR,
        false => cl::CL_MEM_READ_WRITE,
    };
    // SAFETY: no host memory of ours is involved.
    let mem = unsafe { create(&queue.context, flags, bytes, ptr::null_mut()) }?;
    let object = MemObject::new(mem, bytes, None, None, Owner::Driver);
    // Drivers put off finding the memory until its first use, so use it now.
    let (mem, flags) = (object.raw(), cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
    if let Ok(mut usage) = object.usage() {
        let histories = &mut [(&mut usage.history, Access::Write)];
        // SAFETY: the object is of this queue's context, and has no contents yet.
        unsafe {
            enqueue(&queue.handle, histories, |queue, n, waits| {
                enqueue_migrate_mem_object(queue, 1, &mem, flags, n, waits)
            })
        }?;
    }
    Ok(object)
}

/// # Safety
/// `host` suits `flags`, as `clCreateBuffer` requires.
pub(super) unsafe fn create(
    context: &Context,
    flags: cl_mem_flags,
    bytes: usize,
    host: *mut u8,
) -> Status<Mem> {
    // SAFETY: the caller's contract, and the new object is ours.
    unsafe {
        Ok(Mem::from_raw(create_buffer(
            context.raw(),
            flags,
            bytes,
            host.cast(),
        )?))
    }
}

/// # Safety
/// The `bytes` bytes at `address` are writable and unused until the object is destroyed.
pub(super) unsafe fn over_host(
    context: &Context,
    address: NonNull<u8>,
    bytes: usize,
) -> Status<Mem> {
    let flags = cl::CL_MEM_READ_WRITE | cl::CL_MEM_USE_HOST_PTR;
    // SAFETY: the caller's contract.
    unsafe { create(context, flags, bytes, address.as_ptr()) }
}

pub(super) fn allocation_error(context: &Context, bytes: usize, code: i32) -> Error {
    match code {
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE
        | cl::CL_OUT_OF_HOST_MEMORY
        | cl::CL_OUT_OF_RESOURCES
        | cl::CL_INVALID_BUFFER_SIZE => Error::out_of_memory(context.id(), bytes),
        _ => driver("create an OpenCL buffer", code),
    }
}
