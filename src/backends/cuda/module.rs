//! A caller's own modules and kernels.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use super::device::{Cuda, CudaManaged, CudaPinned, Sealed};
use super::launch::{Dim3, Launch};
use super::library::{Function, Loaded};
use super::queue::Queue;
use crate::error::{Error, Result};

macro_rules! loaders {
    ($($name:ident),+) => {$(
        impl $name {
            /// Compiles CUDA C++ for this GPU. Recent sources are cached, for all its streams.
            ///
            /// ```no_run
            /// # use devbuf::prelude::*;
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// let module = device.compile(r#"extern "C" __global__ void idle() {}"#)?;
            /// assert!(module.kernel("idle").is_ok());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// [`Error::Compile`] with the compiler's log, or
            /// [`Error::Unavailable`] if NVRTC is missing.
            pub fn compile(&self, source: &str) -> Result<Module> {
                Module::compile(self.queue(), source)
            }

            /// Loads PTX, which needs no NVRTC.
            ///
            /// ```no_run
            /// # use devbuf::{cuda::Compiler, prelude::*};
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// # let source = r#"extern "C" __global__ void idle() {}"#;
            /// let ptx = Compiler::new()?.ptx(source, device.info().compute_capability)?;
            /// assert!(device.load_ptx(&ptx)?.kernel("idle").is_ok());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// [`Error::Compile`], with the driver's log, if it is refused.
            pub fn load_ptx(&self, ptx: &str) -> Result<Module> {
                Module::load_ptx(self.queue(), ptx)
            }

            /// Loads a cubin or a fat binary.
            ///
            /// ```no_run
            /// # use devbuf::{cuda::Compiler, prelude::*};
            #[doc = concat!("# let device = ", stringify!($name), "::new(0)?;")]
            /// # let source = r#"extern "C" __global__ void idle() {}"#;
            /// let cubin = Compiler::new()?.cubin(source, device.info().compute_capability)?;
            /// // SAFETY: the image is as the compiler made it.
            /// assert!(unsafe { device.load_cubin(&cubin) }?.kernel("idle").is_ok());
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// [`Error::Compile`] if it has no code for this GPU.
            ///
            /// # Safety
            /// `image` is whole, as a compiler made it. The driver is not told its length,
            /// and follows the offsets in it.
            pub unsafe fn load_cubin(&self, image: &[u8]) -> Result<Module> {
                Module::load(self.queue(), image)
            }
        }
    )+};
}

loaders!(Cuda, CudaPinned, CudaManaged);

/// Compiled code on one device, from [`Cuda::compile`] or
/// [`Cuda::load_ptx`].
#[derive(Clone)]
pub struct Module {
    // Dropped before the queue, which keeps the context alive.
    loaded: Arc<Loaded>,
    queue: Arc<Queue>,
}

impl Module {
    fn compile(queue: &Arc<Queue>, source: &str) -> Result<Self> {
        Ok(Self {
            loaded: queue.context.library.module(source)?,
            queue: Arc::clone(queue),
        })
    }

    fn load_ptx(queue: &Arc<Queue>, ptx: &str) -> Result<Self> {
        // The driver goes by the first bytes, and would trust the offsets of a would-be cubin.
        if ptx.starts_with("\x7fELF") || ptx.trim_end_matches('\0').contains('\0') {
            return Err(Error::compile(queue.context.id(), "this is not PTX text"));
        }
        Self::load(queue, ptx.as_bytes())
    }

    fn load(queue: &Arc<Queue>, image: &[u8]) -> Result<Self> {
        Ok(Self {
            loaded: Loaded::new(&queue.context.library, image)?,
            queue: Arc::clone(queue),
        })
    }

    /// Finds a kernel. Declare it `extern "C"`, or its name is mangled.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let module = Cuda::new(0)?.compile(r#"extern "C" __global__ void idle() {}"#)?;
    /// assert!(module.kernel("idle").is_ok() && module.kernel("busy").is_err());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel {
            function: Arc::new(self.loaded.function(name)?),
            queue: Arc::clone(&self.queue),
        })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("device", &self.queue.context.id())
            .finish_non_exhaustive()
    }
}

/// A kernel of your own. It runs on the stream of the device value that compiled it.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// let gpu = Cuda::new(0)?;
/// let scale = gpu.compile(r#"
///     extern "C" __global__ void scale(const float *x, float *y, float a) {
///         y[threadIdx.x] = a * x[threadIdx.x];
///     }"#)?.kernel("scale")?;
///
/// let x = Buffer::from_slice(&gpu, &[1.0f32, 2.0])?;
/// let mut y = Buffer::<f32, _>::zeros(&gpu, &[2])?;
/// // SAFETY: two threads, for two elements each of `x` and `y`.
/// unsafe { scale.launch(1, 2).arg(&x).arg(&mut y).arg(2.0f32).run() }?;
/// assert_eq!(y.to_vec()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel {
    // Dropped before the queue, which keeps the context alive.
    function: Arc<Function>,
    queue: Arc<Queue>,
}

impl Kernel {
    /// Begins a launch of `grid` blocks of `block` threads each.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// # let mut x = Buffer::<i32, _>::zeros(&gpu, &[3])?;
    /// # let source = r#"extern "C" __global__ void ramp(int *x) { x[blockIdx.x] = blockIdx.x; }"#;
    /// # let ramp = gpu.compile(source)?.kernel("ramp")?;
    /// // SAFETY: `ramp(int *x)` writes one element in each block.
    /// unsafe { ramp.launch(3, 1).arg(&mut x).run() }?;
    /// assert_eq!(x.to_vec()?, [0, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn launch(&self, grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Launch<'_> {
        Launch::new(&self.queue, &self.function, grid, block)
    }

    /// The `CUfunction`, which is valid while this value lives.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let module = Cuda::new(0)?.compile(r#"extern "C" __global__ void idle() {}"#)?;
    /// assert!(!module.kernel("idle")?.as_raw().is_null());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_raw(&self) -> *mut c_void {
        self.function.raw.cast()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.function.name)
            .field("device", &self.queue.context.id())
            .finish_non_exhaustive()
    }
}
