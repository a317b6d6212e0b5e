//! The two device types, and the methods that they have in common.

use cl3::ext::{cl_command_queue, cl_context, cl_device_id};

use super::platform::{self, DeviceInfo, Granularity};
use super::program::Program;
use super::queue::Queue;
use super::storage::Storage;
use super::{fork, registry};
use crate::device::pool::Clear;
use crate::device::{HostAccess, PoolStats};
use crate::error::{Error, Result};
use crate::gpu::cache::ProgramStats;

/// An OpenCL device whose buffers are memory objects, and one in-order queue.
///
/// On a [unified](Self::is_unified) device the buffers lie in host memory, so host
/// guards and exports as `cpu` copy nothing. On a discrete one they lie in the
/// device's memory, and the driver transfers them for a guard.
///
/// ```no_run
/// use devbuf::prelude::*;
///
/// let device = OpenCl::new(0)?;
/// let mut x = Buffer::<f32, _>::zeros(&device, &[2, 3])?;
/// x.host_mut()?[1] = 7.0;
/// assert_eq!(x.view().transpose().to_vec()?, [0., 0., 7., 0., 0., 0.]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenCl {
    queue: Queue,
}

/// An OpenCL device whose buffers are shared virtual memory, and one in-order queue.
///
/// A buffer has the same address on the host and in kernels.
///
/// ```no_run
/// use devbuf::prelude::*;
///
/// let x = Buffer::from_slice(&OpenClSvm::new(0)?, &[1u32, 2, 3])?;
/// assert_eq!(x.host()?.as_ptr(), x.as_svm_ptr());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenClSvm {
    queue: Queue,
    granularity: Granularity,
}

/// [`OpenCl`] or [`OpenClSvm`], for code that takes both.
pub trait OpenClDevice: HostAccess<Storage = Storage> + Sealed {
    /// Compiles OpenCL C, or finds it in the context's cache.
    ///
    /// ```no_run
    /// # use devbuf::{opencl::OpenClDevice, prelude::*};
    /// # let device = OpenCl::new(0)?;
    /// let program = OpenClDevice::compile(&device, "kernel void idle() {}")?;
    /// assert!(program.kernel("idle").is_ok());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Compile`], with the compiler's log, if the source does not build.
    fn compile(&self, source: &str) -> Result<Program<Self>> {
        self.compile_with(source, "")
    }

    /// As [`compile`](Self::compile), with build options such as `-D N=4`.
    ///
    /// ```no_run
    /// # use devbuf::{opencl::OpenClDevice, prelude::*};
    /// # let device = OpenCl::new(0)?;
    /// let program = OpenClDevice::compile_with(&device, "kernel void NAME() {}", "-D NAME=idle")?;
    /// assert!(program.kernel("idle").is_ok());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `compile`.
    fn compile_with(&self, source: &str, options: &str) -> Result<Program<Self>> {
        Program::build(self, self.queue(), source, options)
    }
}

pub trait Sealed {
    fn queue(&self) -> &Queue;

    /// The kind of memory that this device allocates, if it is SVM.
    fn svm(&self) -> Option<Granularity>;

    fn on(queue: Queue) -> Result<Self>
    where
        Self: Sized;
}

impl OpenCl {
    /// Every device of every platform, GPUs first. A position is an ordinal.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// assert_eq!(OpenCl::devices()?[0].name, OpenCl::new(0)?.info().name);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unavailable`], which says what to install, if there is none.
    pub fn devices() -> Result<Vec<DeviceInfo>> {
        platform::devices().map(<[_]>::to_vec)
    }
}

impl Sealed for OpenCl {
    fn queue(&self) -> &Queue {
        &self.queue
    }

    fn svm(&self) -> Option<Granularity> {
        None
    }

    fn on(queue: Queue) -> Result<Self> {
        Ok(Self { queue })
    }
}

impl OpenClSvm {
    /// Allocates with `granularity` instead of the finest that the device has.
    ///
    /// ```no_run
    /// # use devbuf::{opencl::Granularity, prelude::*};
    /// let device = OpenClSvm::new(0)?.with_granularity(Granularity::Coarse)?;
    /// assert_eq!(device.granularity(), Granularity::Coarse);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device lacks it.
    pub fn with_granularity(self, granularity: Granularity) -> Result<Self> {
        if Some(granularity) > self.info().svm {
            let reason = format_args!("{:?} has only the coarse-grained kind", self.queue);
            return Err(Error::unavailable(
                "fine-grained shared virtual memory",
                reason,
            ));
        }
        Ok(Self {
            granularity,
            ..self
        })
    }

    /// The granularity of the buffers that this value allocates.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let device = OpenClSvm::new(0)?;
    /// assert_eq!(Some(device.granularity()), device.info().svm);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn granularity(&self) -> Granularity {
        self.granularity
    }
}

impl Sealed for OpenClSvm {
    fn queue(&self) -> &Queue {
        &self.queue
    }

    fn svm(&self) -> Option<Granularity> {
        Some(self.granularity)
    }

    fn on(queue: Queue) -> Result<Self> {
        let Some(granularity) = queue.info().svm else {
            let reason = format_args!("{queue:?} has none; use OpenCl");
            return Err(Error::unavailable("shared virtual memory", reason));
        };
        Ok(Self { queue, granularity })
    }
}

macro_rules! common_methods {
    ($($device:ident),+) => {$(
        impl OpenClDevice for $device {}

        impl $device {
            /// Opens the `ordinal`th of [`OpenCl::devices`]. All values made this way
            /// for one ordinal share a context and a queue.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("assert_eq!(Buffer::full(&", stringify!($device), "::new(0)?, &[2], 7)?.to_vec()?, [7, 7]);")]
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// [`Error::Unavailable`] if there is no driver or no such device, or if it
            /// lacks this type's kind of memory.
            pub fn new(ordinal: usize) -> Result<Self> {
                Self::on(registry::default_queue(ordinal)?)
            }

            /// Works on a caller's queue, in that queue's context. Both are retained.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// # let queue = device.raw_queue();
            /// // SAFETY: the queue and its context are live.
            #[doc = concat!("assert_eq!(unsafe { ", stringify!($device), "::from_raw_queue(queue) }?.raw_queue(), queue);")]
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the queue is out-of-order, or its device lacks this type's kind of memory.
            ///
            /// # Safety
            /// `queue` is a live host queue, whose context has not been released: some drivers
            /// forget a context's handle then, although the queue still works.
            pub unsafe fn from_raw_queue(queue: cl_command_queue) -> Result<Self> {
                // SAFETY: the same contract.
                Self::on(unsafe { registry::wrap_queue(queue) }?)
            }

            /// The same device and context with a queue of its own. Commands that share
            /// a buffer still take effect in call order.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// assert_ne!(device.new_queue()?.raw_queue(), device.raw_queue());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the driver fails.
            pub fn new_queue(&self) -> Result<Self> {
                let mut device = self.clone();
                device.queue = Queue::new(&self.queue.context)?;
                Ok(device)
            }

            /// What the device is and can do.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("assert_eq!(", stringify!($device), "::new(0)?.info().ordinal, 0);")]
            /// # Ok::<(), Error>(())
            /// ```
            pub fn info(&self) -> &DeviceInfo {
                self.queue.info()
            }

            /// Whether the device and the host use the same physical memory.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// assert_eq!(device.is_unified(), device.info().is_unified);
            /// # Ok::<(), Error>(())
            /// ```
            pub fn is_unified(&self) -> bool {
                self.info().is_unified
            }

            /// Compiles OpenCL C, or finds it in the context's cache. See
            /// [`Kernel`](super::Kernel) for a launch.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// assert!(device.compile("kernel void idle() {}")?.kernel("idle").is_ok());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// [`Error::Compile`], with the compiler's log, if the source does not build.
            pub fn compile(&self, source: &str) -> Result<Program<Self>> {
                OpenClDevice::compile(self, source)
            }

            /// As [`compile`](Self::compile), with build options such as `-D N=4`.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// let program = device.compile_with("kernel void NAME() {}", "-D NAME=idle")?;
            /// assert!(program.kernel("idle").is_ok());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// As `compile`.
            pub fn compile_with(&self, source: &str, options: &str) -> Result<Program<Self>> {
                OpenClDevice::compile_with(self, source, options)
            }

            /// The state of the context's cache of programs.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// device.compile("kernel void idle() {}")?;
            /// assert_eq!(device.program_stats().cached, 1);
            /// # Ok::<(), Error>(())
            /// ```
            pub fn program_stats(&self) -> ProgramStats {
                fork::check().map(|()| self.queue.context.programs.stats()).unwrap_or_default()
            }

            /// The state of the context's pool, which keeps up to 64 freed blocks.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// drop(Buffer::full(&device, &[1024], 7u8)?);
            /// assert_eq!(device.pool_stats().cached_blocks, 1);
            /// # Ok::<(), Error>(())
            /// ```
            pub fn pool_stats(&self) -> PoolStats {
                fork::check().map(|()| self.queue.context.pool.stats()).unwrap_or_default()
            }

            /// Frees the pool's blocks.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// device.clear_pool();
            /// assert_eq!(device.pool_stats().cached_bytes, 0);
            /// # Ok::<(), Error>(())
            /// ```
            #[doc(alias = "empty_cache")]
            pub fn clear_pool(&self) {
                if !fork::is_child() {
                    self.queue.context.pool.clear();
                }
            }

            /// Sets how much the pool may keep. It starts at 512 MiB or an eighth of the
            /// device's memory, whichever is less, and 0 turns it off.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// device.set_pool_limit(64 << 20);
            /// assert_eq!(device.pool_stats().limit_bytes, 64 << 20);
            /// # Ok::<(), Error>(())
            /// ```
            pub fn set_pool_limit(&self, bytes: usize) {
                if !fork::is_child() {
                    self.queue.context.pool.set_limit(bytes);
                }
            }

            /// The `cl_device_id`.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// assert_eq!(device.new_queue()?.raw_device(), device.raw_device());
            /// # Ok::<(), Error>(())
            /// ```
            pub fn raw_device(&self) -> cl_device_id {
                self.info().raw()
            }

            /// The `cl_context`, which lives at least as long as this value.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// assert_eq!(device.new_queue()?.raw_context(), device.raw_context());
            /// # Ok::<(), Error>(())
            /// ```
            pub fn raw_context(&self) -> cl_context {
                self.queue.context.raw()
            }

            /// The `cl_command_queue`, which lives at least as long as this value.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($device), "::new(0)?;")]
            /// assert_eq!(device.clone().raw_queue(), device.raw_queue());
            /// # Ok::<(), Error>(())
            /// ```
            pub fn raw_queue(&self) -> cl_command_queue {
                self.queue.raw()
            }
        }
    )+};
}

common_methods!(OpenCl, OpenClSvm);
