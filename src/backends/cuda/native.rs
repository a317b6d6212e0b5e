//! Working beside other CUDA libraries: their streams, raw addresses, and cudarc's slices.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut, DriverError};

use super::context::{Context, CudarcOwner};
use super::device::{Cuda, CudaDevice, Sealed};
use super::queue::{Owner, Queue};
use super::storage::{Kind, Release, Storage};
use super::transfer::Place;
use crate::buffer::{Allocation, Buffer, BufferRef};
use crate::device::{Access, Layout};
use crate::dlpack::Stream;
use crate::element::Element;
use crate::error::{Error, Rejected, Result};

impl Cuda {
    /// Works on a caller's `CUcontext` and `CUstream`, and never destroys them. A null
    /// stream is the legacy default stream.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let owner = Cuda::new(0)?;
    /// # let (context, stream) = (owner.raw_context(), owner.raw_stream());
    /// // SAFETY: the owner of both handles outlives `gpu`.
    /// let gpu = unsafe { Cuda::from_raw(context, stream) }?;
    /// assert_eq!(gpu.raw_stream(), stream);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the context is null, or the stream is of another context or is the per-thread one.
    ///
    /// # Safety
    /// Both outlive this value, everything made from it, and every buffer that its
    /// work has touched.
    #[doc(alias = "ExternalStream")]
    pub unsafe fn from_raw(context: *mut c_void, stream: *mut c_void) -> Result<Self> {
        if context.is_null() {
            return Err(Error::invalid(
                "run on a stream",
                "the context is null",
                "a CUcontext",
            ));
        }
        // SAFETY: the caller keeps both alive.
        unsafe {
            Queue::borrowed(
                Context::borrowed(context.cast())?,
                Stream::from_raw(stream),
                Owner::Caller,
            )
        }
        .map(Self::on)
    }

    /// Works on a cudarc stream, and keeps it alive.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf::cuda::cudarc::driver::CudaContext;
    /// let stream = CudaContext::new(0)?.new_stream()?;
    /// assert_eq!(Cuda::from_cudarc(&stream)?.raw_stream(), stream.cu_stream().cast());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it is the per-thread stream, or the driver fails.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Self> {
        queue_of(stream).map(Self::on)
    }
}

fn queue_of(stream: &Arc<CudaStream>) -> Result<Arc<Queue>> {
    // SAFETY: the context and the queue each hold what owns their handle.
    unsafe {
        let context = Context::borrowed(stream.context().cu_ctx())?;
        if !stream.context().is_primary() {
            context
                .owner
                .get_or_init(|| CudarcOwner(Some(Arc::clone(stream.context()))));
        }
        Queue::borrowed(
            context,
            Stream::from_raw(stream.cu_stream().cast()),
            Owner::Cudarc(Arc::clone(stream)),
        )
    }
}

/// How cudarc frees the slices of a stream.
fn release_in(stream: &CudaStream) -> Release {
    if stream.context().has_async_alloc() {
        Release::InStream
    } else {
        Release::Device
    }
}

impl<T: Element, D: CudaDevice> BufferRef<T, D> {
    /// The GPU's address of element `[0, 0, …]`, for cuBLAS, NCCL and the like to read.
    ///
    /// The address serves for work that you queue on this buffer's
    /// [`raw_stream`](Cuda::raw_stream) before you next use or drop the buffer: such
    /// work is ordered as the crate's own is. Ask again for later work.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let x = Buffer::<f32, _>::zeros(&Cuda::new(0)?, &[4])?;
    /// assert_eq!(x.view().slice(0, 1..)?.cuda_ptr()?, x.cuda_ptr()?.wrapping_add(1));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the driver fails, or the host has the turn with managed memory.
    #[doc(alias = "data_ptr")]
    pub fn cuda_ptr(&self) -> Result<*const T> {
        self.ordered_address(Access::Read).map(<*mut T>::cast_const)
    }

    /// As [`cuda_ptr`](Self::cuda_ptr), for work that writes.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::<f32, _>::zeros(&Cuda::new(0)?, &[4])?;
    /// assert_eq!(x.cuda_ptr_mut()?.cast_const(), x.cuda_ptr()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`cuda_ptr`](Self::cuda_ptr).
    pub fn cuda_ptr_mut(&mut self) -> Result<*mut T> {
        self.ordered_address(Access::Write)
    }

    fn ordered_address(&self, access: Access) -> Result<*mut T> {
        let place = Place::from(self.region());
        place.storage.usage.lock()?.begin(place.queue, access)?;
        Ok(std::ptr::with_exposed_provenance_mut(
            place.address() as usize
        ))
    }
}

impl<T: Element> Buffer<T, Cuda> {
    /// Takes over the memory of a cudarc slice, behind the work that is queued on it.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// use devbuf::cuda::cudarc::driver::CudaContext;
    ///
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let slice = stream.clone_htod(&[1.0f32, 2.0])?;
    /// let buffer = Buffer::from_cudarc(&Cuda::new(0)?, slice)?;
    /// let slice = buffer.into_cudarc(&stream)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the slice back if it is of another context or on the per-thread stream.
    pub fn from_cudarc(device: &Cuda, slice: CudaSlice<T>) -> Result<Self, Rejected<CudaSlice<T>>> {
        let checked = queue_of(slice.stream()).and_then(|queue| {
            device
                .queue()
                .context
                .check_same(&queue.context, "take over a CudaSlice")?;
            Ok((queue, Layout::row_major::<T>(&[slice.len()])?))
        });
        let (queue, layout) = match checked {
            Ok(parts) => parts,
            Err(error) => return Err(Rejected::new(slice, error)),
        };
        let release = release_in(slice.stream());
        // SAFETY: the slice owned `len` initialised `T`s, which cudarc would free this way.
        // `leak` puts its stream behind its other work, and the storage starts behind that stream.
        unsafe {
            let storage = Storage::adopt(
                &queue,
                (slice.leak(), layout.byte_len()),
                Kind::Device,
                release,
            );
            Ok(Self::from_parts(Allocation::new(device, storage), layout))
        }
    }

    /// Gives the memory to cudarc, as a slice on `stream` that is behind the queued work.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf::cuda::cudarc::driver::CudaContext;
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let slice = Buffer::from_slice(&Cuda::new(0)?, &[1, 2])?.into_cudarc(&stream)?;
    /// assert_eq!(stream.clone_dtoh(&slice)?, [1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if it is imported, is not row-major, or is of another context, or if
    /// the driver fails.
    pub fn into_cudarc(self, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>, Rejected<Self>> {
        if let Err(error) = self.prepare_for(stream) {
            return Err(Rejected::new(self, error));
        }
        let device = self.device().clone();
        let (allocation, layout) = self.into_parts();
        // SAFETY: it is used only on no memory, or on a block that holds that many `T`s, is freed as
        // cudarc frees, and is then given up.
        let slice_at = |address| unsafe { slice_over(&device, stream, address, layout.len()) };
        let (allocation, error) = match allocation.into_storage() {
            Ok(storage) => match slice_at(storage.address) {
                Ok(slice) => {
                    storage.leak();
                    return Ok(slice);
                }
                Err(error) => (Allocation::new(&device, storage), error),
            },
            Err(allocation) if layout.is_empty() => match slice_at(0) {
                Ok(slice) => return Ok(slice),
                Err(error) => (allocation, error),
            },
            Err(allocation) => (allocation, not_ours()),
        };
        // SAFETY: these are the parts that the buffer was taken into.
        Err(Rejected::new(
            unsafe { Self::from_parts(allocation, layout) },
            error,
        ))
    }

    fn prepare_for(&self, stream: &Arc<CudaStream>) -> Result<()> {
        let (queue, storage) = (queue_of(stream)?, self.region().storage());
        queue
            .context
            .check_same(&self.device().queue().context, GIVE)?;
        if !self.is_contiguous() || self.region().layout().offset() != 0 {
            return Err(Error::access(
                GIVE,
                "it is not row-major from its first byte; call to_contiguous first",
            ));
        }
        if storage.address != 0 && storage.release != release_in(stream) {
            return Err(not_ours());
        }
        storage.usage.lock()?.begin(&queue, Access::Write)
    }
}

/// A slice that is ready after what `stream` holds. On failure the memory stays the caller's.
///
/// # Safety
/// As [`CudaStream::upgrade_device_ptr`].
unsafe fn slice_over<T>(
    device: &Cuda,
    stream: &Arc<CudaStream>,
    address: u64,
    len: usize,
) -> Result<CudaSlice<T>> {
    let failed = |error: DriverError| {
        Error::driver(
            GIVE,
            error.0 as i32,
            format_args!("cudarc met {:?}", error.0),
        )
    };
    let (_bound, context) = (device.queue().context.handle.bind()?, stream.context());
    // cudarc's only way to make a slice panics if it cannot make two events. So a context that has
    // failed is found by making them first, and a failure that only begins now is caught.
    drop((
        context.new_event(None).map_err(failed)?,
        context.new_event(None).map_err(failed)?,
    ));
    context.check_err().map_err(failed)?;
    // SAFETY: the caller vouches for the memory.
    let upgrade = AssertUnwindSafe(|| unsafe { stream.upgrade_device_ptr(address, len) });
    let mut slice =
        catch_unwind(upgrade).map_err(|_| failed(DriverError(CUresult::CUDA_ERROR_UNKNOWN)))?;
    // This records the event by which cudarc's other streams follow `stream`.
    drop(slice.device_ptr_mut(stream));
    match context.check_err() {
        Ok(()) => Ok(slice),
        Err(error) => {
            slice.leak();
            Err(failed(error))
        }
    }
}

const GIVE: &str = "turn a buffer into a CudaSlice";

fn not_ours() -> Error {
    Error::access(
        GIVE,
        "another library owns its memory; call to_contiguous first",
    )
}
