//! Raw handles, and moves to and from opencl3's buffers.

use std::ptr;

use cl3::command_queue::enqueue_barrier_with_wait_list;
use cl3::ext::{self as cl, cl_mem};
use cl3::memory::{create_sub_buffer, get_mem_object_data, retain_mem_object};
use opencl3::memory::{Buffer as NativeBuffer, ClMem};

use super::command::enqueue;
use super::device::{OpenCl, OpenClDevice, OpenClSvm, Sealed};
use super::error::Context as _;
use super::handle::query;
use super::{dlpack, fork};
use crate::buffer::{Allocation, Buffer, BufferRef};
use crate::device::{Access, Device, Layout};
use crate::dlpack::ForeignMemory;
use crate::element::Element;
use crate::error::{Error, Rejected, Result};

impl<T: Element, D: OpenClDevice> BufferRef<T, D> {
    /// The `cl_mem`, null if nothing is allocated, and the byte offset of the first element.
    ///
    /// Commands that you then put on the device's `raw_queue` run after all earlier
    /// work on this memory. This crate cannot see them, so call
    /// [`synchronize`](crate::device::Device::synchronize) before you use or drop the
    /// buffer again. The handle lives as long as the buffer, or longer if you retain it.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let x = Buffer::<f32, _>::zeros(&OpenCl::new(0)?, &[4])?;
    /// assert_eq!(x.view().slice(0, 1..)?.raw_mem()?, (x.raw_mem()?.0, 4));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the memory is mapped to the host for writing, or the device fails.
    pub fn raw_mem(&self) -> Result<(cl_mem, usize)> {
        let (region, operation) = (self.region(), "hand out a cl_mem");
        let object = region.storage().object();
        let mut usage = object.admit(operation, Access::Read)?;
        // SAFETY: a barrier touches no memory. As a write, it waits for reads too.
        unsafe {
            let histories = &mut [(&mut usage.history, Access::Write)];
            enqueue(
                &self.device().queue().handle,
                histories,
                |queue, n, waits| enqueue_barrier_with_wait_list(queue, n, waits),
            )
        }
        .doing(operation)?;
        drop(usage);
        Ok((object.escape()?, region.layout().offset()))
    }
}

impl<T: Element> BufferRef<T, OpenClSvm> {
    /// The address that the first element has on the host and in kernels, or null if
    /// nothing is allocated. It neither waits for queued work nor maps the memory.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let x = Buffer::<f32, _>::zeros(&OpenClSvm::new(0)?, &[4])?;
    /// assert_eq!(x.as_svm_ptr(), x.host()?.as_ptr());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_svm_ptr(&self) -> *const T {
        let region = self.region();
        let start = region
            .storage()
            .object()
            .svm_pointer()
            .unwrap_or(ptr::null_mut());
        start.wrapping_byte_add(region.layout().offset()).cast()
    }
}

impl<T: Element> Buffer<T, OpenCl> {
    /// Takes over an opencl3 buffer as one of rank 1, without a copy.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// let native = Buffer::from_slice(&device, &[1, 2])?.into_opencl3()?;
    /// // SAFETY: it is initialised, idle and unmapped, and has no other user.
    /// assert_eq!(unsafe { Buffer::from_opencl3(&device, native) }?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if it is of another context, kernels cannot both read and
    /// write it, or it does not hold a whole number of aligned elements.
    ///
    /// # Safety
    /// Its contents are initialised, and it is not mapped. Its commands are over or on
    /// `device`'s queue, and nothing else will use its memory.
    pub unsafe fn from_opencl3(
        device: &OpenCl,
        buffer: NativeBuffer<T>,
    ) -> Result<Self, Rejected<NativeBuffer<T>>> {
        let operation = "take over an opencl3 buffer";
        let take = || {
            fork::check()?;
            let bytes = query::<usize>(get_mem_object_data(buffer.get(), cl::CL_MEM_SIZE))
                .doing(operation)?;
            let memory = ForeignMemory {
                label: device.id(),
                data: buffer.get(),
                bytes,
                start: 0,
                has_gaps: false,
                access: Access::Write,
            };
            // SAFETY: the caller's buffer is live.
            let storage = unsafe { dlpack::import(device.queue(), memory, false) }?;
            if !bytes.is_multiple_of(size_of::<T>()) || storage.alignment() < align_of::<T>() {
                let found =
                    format_args!("it has {bytes} bytes, aligned to {}", storage.alignment());
                return Err(Error::invalid(
                    operation,
                    found,
                    format_args!("whole, aligned {}", T::DTYPE),
                ));
            }
            let layout = Layout::row_major::<T>(&[bytes / size_of::<T>()])?;
            // SAFETY: the layout is the object's, and the caller vouches for the contents.
            let taken = unsafe { Self::from_parts(Allocation::new(device, storage), layout) };
            // Its barrier stands for the caller's commands in the object's history.
            taken.raw_mem()?;
            Ok(taken)
        };
        take().map_err(|error| Rejected::new(buffer, error))
    }

    /// Waits for queued work, and gives the memory away as an opencl3 buffer.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let device = OpenCl::new(0)?;
    /// let native = Buffer::from_slice(&device, &[1, 2])?.into_opencl3()?;
    /// # use devbuf::opencl::opencl3::memory::ClMem;
    /// assert_eq!(native.size().ok(), Some(8));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if it is empty, not contiguous or imported, or the device fails.
    pub fn into_opencl3(self) -> Result<NativeBuffer<T>, Rejected<Self>> {
        let (allocation, layout) = self.into_parts();
        let operation = "make an opencl3 buffer";
        let give = || {
            let object = allocation.storage().object();
            if layout.is_empty() || !layout.is_contiguous() || layout.offset() > 0 {
                return Err(Error::access(
                    operation,
                    "the elements do not fill a cl_mem in row-major order",
                ));
            }
            if !allocation.is_exclusive() || !matches!(allocation.owner, crate::buffer::Owner::None)
            {
                return Err(Error::access(
                    operation,
                    "the memory belongs to a tensor's producer; copy it first",
                ));
            }
            drop(object.admit(operation, Access::Write)?);
            object.wait(Access::Write)?;
            let (mem, size) = (object.escape()?, layout.byte_len());
            let whole =
                query::<usize>(get_mem_object_data(mem, cl::CL_MEM_SIZE)).doing(operation)?;
            // opencl3 takes a buffer's length from its object, so padding is cut off.
            let (kind, part) = (
                cl::CL_BUFFER_CREATE_TYPE_REGION,
                cl::cl_buffer_region { origin: 0, size },
            );
            // SAFETY: the object is live, and the result takes the reference made here.
            let given = unsafe {
                match whole == size {
                    true => retain_mem_object(mem).map(|()| mem),
                    false => create_sub_buffer(mem, 0, kind, (&raw const part).cast()),
                }
            };
            given.map(NativeBuffer::new).doing(operation)
        };
        // SAFETY: these are the buffer's own parts, unchanged.
        give()
            .map_err(|error| Rejected::new(unsafe { Self::from_parts(allocation, layout) }, error))
    }
}
