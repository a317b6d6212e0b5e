//! The three device types: one GPU and one stream, with three kinds of memory.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use super::context::Context;
use super::driver::PROCESS;
use super::event::Event;
use super::info::{self, DeviceInfo};
use super::marker::Timing;
use super::pool::Pool;
use super::queue::Queue;
use super::storage::Storage;
use crate::device::Device;
use crate::error::Result;

/// The memory of an NVIDIA GPU, with a stream to work on it.
///
/// Clones share the stream. Work is queued, and whatever shows data to the host
/// waits for it.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// let gpu = Cuda::new(0)?;
/// let x = Buffer::from_slice(&gpu, &[1.0f32, 2.0])?;
/// assert_eq!(x.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Cuda {
    queue: Arc<Queue>,
    multiplier: Multiplier,
}

/// Page-locked host memory. The host and kernels can both address it, and copies
/// between it and a GPU do not block.
///
/// It is slow to allocate, and dropping a buffer waits for the work on it, so keep
/// such buffers and use them again.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// let gpu = Cuda::new(0)?;
/// let mut staging = Buffer::<f32, _>::zeros(&gpu.pinned(), &[1024])?;
/// staging.host_mut()?.fill(1.0);
/// let x = staging.to_device(&gpu)?; // returns at once
/// staging.host_mut()?.fill(2.0); // waits for that copy
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct CudaPinned {
    queue: Arc<Queue>,
    multiplier: Multiplier,
}

/// Managed memory, whose pages the driver moves between the host and the GPU.
///
/// Where [`DeviceInfo::supports_concurrent_managed`] is false, as on Windows, the two
/// take turns: GPU work on a buffer is an error while a host guard holds it.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// let mut x = Buffer::full(&CudaManaged::new(0)?, &[4], 1.0f32)?;
/// x.host_mut()?[0] = 7.0;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct CudaManaged {
    queue: Arc<Queue>,
    multiplier: Multiplier,
    oversubscribe: bool,
}

/// [`Cuda`], [`CudaPinned`] or [`CudaManaged`], for code that works on all three.
pub trait CudaDevice: Device<Storage = Storage> + Sealed {
    /// The GPU's own memory, on the same stream.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::CudaDevice, prelude::*};
    /// assert_eq!(CudaDevice::gpu(&CudaPinned::new(0)?).id(), Cuda::new(0)?.id());
    /// # Ok::<(), Error>(())
    /// ```
    fn gpu(&self) -> Cuda {
        Cuda::on(Arc::clone(self.queue())).with_multiplier(self.multiplier())
    }
}

/// Seals [`CudaDevice`].
pub trait Sealed {
    fn queue(&self) -> &Arc<Queue>;
    fn multiplier(&self) -> Multiplier;
}

/// What multiplies matrices of floats. It is public only because a sealed trait names it.
#[derive(Clone, Copy, Debug, Default)]
pub enum Multiplier {
    #[default]
    Cublas,
    CublasWithTf32,
    Own,
}

impl Cuda {
    pub(super) fn on(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            multiplier: Multiplier::default(),
        }
    }

    #[inline]
    pub(super) fn allocate_bytes(&self, bytes: usize) -> Result<Storage> {
        Storage::device(&self.queue, bytes)
    }

    /// Lists the GPUs, without opening any.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// assert_eq!(Cuda::devices()?[0].ordinal, 0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unavailable`](crate::Error::Unavailable) if there is no driver, or it finds no GPU.
    #[doc(alias = "device_count")]
    pub fn devices() -> Result<Vec<DeviceInfo>> {
        info::list()
    }

    /// Pinned host memory, on the same stream.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert_eq!(*Buffer::full(&gpu.pinned(), &[2], 7)?.host()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "pin_memory")]
    pub fn pinned(&self) -> CudaPinned {
        CudaPinned::on(Arc::clone(&self.queue)).with_multiplier(self.multiplier)
    }

    /// Managed memory, on the same stream.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert_eq!(*Buffer::full(&gpu.managed(), &[2], 7)?.host()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn managed(&self) -> CudaManaged {
        CudaManaged::on(Arc::clone(&self.queue)).with_multiplier(self.multiplier)
    }

    /// The bytes that the GPU has free. The pool's idle memory does not count.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert!(gpu.free_memory()? <= gpu.info().memory_bytes);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "mem_get_info")]
    pub fn free_memory(&self) -> Result<usize> {
        self.queue.context.handle.free_memory()
    }

    /// Waits for the GPU, and gives the pool's idle memory back for others to use.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// gpu.clear_pool()?;
    /// assert_eq!(gpu.pool_cached_bytes()?, 0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the driver fails.
    #[doc(alias = "empty_cache")]
    pub fn clear_pool(&self) -> Result<()> {
        self.queue.context.trim()
    }

    /// The freed bytes that this GPU's pool holds for reuse. The driver runs the pool,
    /// and does not count blocks or hits.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert!(gpu.pool_cached_bytes()? <= gpu.info().memory_bytes);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the driver fails, or is older than CUDA 11.3.
    pub fn pool_cached_bytes(&self) -> Result<usize> {
        PROCESS.check()?;
        self.queue
            .context
            .pool
            .as_ref()
            .map_or(Ok(0), Pool::idle_bytes)
    }

    /// Sets how large the pool may stay, live buffers included. The driver releases idle
    /// memory beyond that at each wait. It starts at a quarter of the card.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// gpu.set_pool_limit(0)?;
    /// drop(Buffer::full(&gpu, &[1 << 20], 7u8)?);
    /// gpu.synchronize()?;
    /// assert_eq!(gpu.pool_cached_bytes()?, 0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the driver fails.
    pub fn set_pool_limit(&self, bytes: usize) -> Result<()> {
        PROCESS.check()?;
        self.queue
            .context
            .pool
            .as_ref()
            .map_or(Ok(()), |pool| pool.set_limit(bytes))
    }

    /// Lets this GPU reach the memory of `peer`, and says whether the hardware can.
    /// Copies between GPUs work without this, but pass through the host.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let (first, second) = (Cuda::new(0)?, Cuda::new(1)?);
    /// second.enable_peer_access(&first)?;
    /// assert_eq!(Buffer::full(&first, &[2], 7)?.to_device(&second)?.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the driver fails.
    pub fn enable_peer_access(&self, peer: &Self) -> Result<bool> {
        self.queue.context.enable_peer_access(&peer.queue.context)
    }
}

impl CudaPinned {
    pub(super) fn on(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            multiplier: Multiplier::default(),
        }
    }

    /// The GPU's own memory, on the same stream.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert_eq!(gpu.pinned().gpu().id(), gpu.id());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn gpu(&self) -> Cuda {
        CudaDevice::gpu(self)
    }

    pub(super) fn allocate_bytes(&self, bytes: usize) -> Result<Storage> {
        Storage::pinned(&self.queue, bytes)
    }
}

impl CudaManaged {
    pub(super) fn on(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            multiplier: Multiplier::default(),
            oversubscribe: false,
        }
    }

    pub(super) fn allocate_bytes(&self, bytes: usize) -> Result<Storage> {
        Storage::managed(&self.queue, bytes, self.oversubscribe)
    }

    /// The GPU's own memory, on the same stream.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert_eq!(gpu.managed().gpu().id(), gpu.id());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn gpu(&self) -> Cuda {
        CudaDevice::gpu(self)
    }

    /// Allows more managed memory than the GPU has free, which is otherwise
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory). The paging that follows can
    /// stall the GPU for every process that uses it.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// let managed = gpu.managed().allow_oversubscription();
    /// assert_eq!(*Buffer::full(&managed, &[2], 7)?.host()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn allow_oversubscription(mut self) -> Self {
        self.oversubscribe = true;
        self
    }
}

macro_rules! device {
    ($name:ident) => {
        impl $name {
            /// Opens a GPU, with a new stream in its primary context: the context that
            /// the CUDA runtime, PyTorch and CuPy use.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("assert_eq!(Buffer::full(&", stringify!($name), "::new(0)?, &[2], 7)?.to_vec()?, [7, 7]);")]
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// [`Error::Unavailable`](crate::Error::Unavailable) if there is no driver or no such GPU.
            pub fn new(ordinal: usize) -> Result<Self> {
                Queue::new(Context::primary(ordinal)?).map(Self::on)
            }

            /// The GPU's properties.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("assert_eq!(", stringify!($name), "::new(0)?.info().ordinal, 0);")]
            /// # Ok::<(), Error>(())
            /// ```
            #[doc(alias = "get_device_properties")]
            pub fn info(&self) -> &DeviceInfo {
                &self.queue.context.info
            }

            /// The same device with a stream of its own, whose work can overlap this one's.
            /// Buffers of both can be mixed freely: work on each keeps its order.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// assert_ne!(device.new_stream()?.raw_stream(), device.raw_stream());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the driver fails.
            pub fn new_stream(&self) -> Result<Self> {
                let mut device = self.clone();
                device.queue = Queue::new(Arc::clone(&self.queue.context))?;
                Ok(device)
            }

            /// Lets cuBLAS round `f32` factors to TF32, which has 10 bits of fraction, so that
            /// tensor cores can multiply them. It applies to products whose result is on this
            /// value, or on one that is made from it.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            /// # #[cfg(feature = "ops")] {
            #[doc = concat!("let x = Buffer::full(&", stringify!($name), "::new(0)?.allow_tf32(), &[2, 2], 1.0f32)?;")]
            /// assert_eq!(devbuf::ops::matmul(&x, &x)?.to_vec()?, [2.0; 4]);
            /// # }
            /// # Ok::<(), Error>(())
            /// ```
            #[must_use]
            pub fn allow_tf32(self) -> Self {
                self.with_multiplier(Multiplier::CublasWithTf32)
            }

            /// Multiplies matrices with devbuf's own kernels, as if cuBLAS were missing. It applies
            /// as [`allow_tf32`](Self::allow_tf32) does, and each undoes the other.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            /// # #[cfg(feature = "ops")] {
            #[doc = concat!("let x = Buffer::full(&", stringify!($name), "::new(0)?.without_cublas(), &[2, 2], 1.0f32)?;")]
            /// assert_eq!(devbuf::ops::matmul(&x, &x)?.to_vec()?, [2.0; 4]);
            /// # }
            /// # Ok::<(), Error>(())
            /// ```
            #[must_use]
            pub fn without_cublas(self) -> Self {
                self.with_multiplier(Multiplier::Own)
            }

            fn with_multiplier(self, multiplier: Multiplier) -> Self {
                Self { multiplier, ..self }
            }

            /// Marks the work that is queued on this stream now.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// let event = device.record_event()?;
            /// device.synchronize()?;
            /// assert!(event.is_complete()?);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the driver fails.
            pub fn record_event(&self) -> Result<Event> {
                let marker = self.queue.record(Timing::Timed)?;
                Ok(Event::new(marker, &self.queue.context))
            }

            /// Makes this stream's later work wait for `event`, without blocking the host.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// let event = device.new_stream()?.record_event()?;
            /// device.wait_for_event(&event)?;
            /// device.synchronize()?;
            /// assert!(event.is_complete()?);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the driver fails.
            #[doc(alias = "wait_event")]
            pub fn wait_for_event(&self, event: &Event) -> Result<()> {
                self.queue.wait_for(&event.marker)
            }

            /// The `CUcontext`.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// assert_eq!(device.new_stream()?.raw_context(), device.raw_context());
            /// # Ok::<(), Error>(())
            /// ```
            pub fn raw_context(&self) -> *mut c_void {
                self.queue.context.handle.0.cast()
            }

            /// The `CUstream`, which is valid while this value or a clone of it lives.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// assert_eq!(device.clone().raw_stream(), device.raw_stream());
            /// # Ok::<(), Error>(())
            /// ```
            #[doc(alias = "cuda_stream")]
            pub fn raw_stream(&self) -> *mut c_void {
                self.queue.lend().cast()
            }
        }

        impl CudaDevice for $name {}

        impl Sealed for $name {
            #[inline]
            fn queue(&self) -> &Arc<Queue> {
                &self.queue
            }

            fn multiplier(&self) -> Multiplier {
                self.multiplier
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("ordinal", &self.info().ordinal)
                    .field("name", &self.info().name)
                    .field("stream", &self.queue.raw())
                    .finish()
            }
        }
    };
}

device!(Cuda);
device!(CudaPinned);
device!(CudaManaged);
