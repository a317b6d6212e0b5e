//! NVIDIA GPUs: device, pinned and managed memory, streams, and kernels of your own.
//!
//! The driver is looked for when a device is first opened, so one binary runs with or
//! without it. Only compiling source needs NVRTC as well, and cuBLAS is used if it is there.
//!
//! ```
//! use devbuf::prelude::*;
//!
//! match Cuda::new(0) {
//!     Ok(gpu) => assert_eq!(Buffer::full(&gpu, &[2], 7u8)?.to_vec()?, [7, 7]),
//!     Err(error) => println!("staying on the CPU: {error}"),
//! }
//! # Ok::<(), Error>(())
//! ```

mod attachment;
mod backend;
mod budget;
mod context;
mod cublas;
mod device;
mod dlpack;
mod driver;
mod embedded;
mod event;
mod handle;
mod hints;
mod image;
mod info;
mod launch;
mod launcher;
mod library;
mod lock;
mod marker;
mod module;
mod named;
mod native;
mod nvrtc;
mod pointer;
mod pool;
mod quarantine;
mod queue;
mod release;
mod returns;
mod storage;
mod strided;
mod toolkit;
mod transfer;
mod usage;

/// The version of cudarc whose streams and slices this module exchanges.
pub use cudarc;
pub use device::{Cuda, CudaDevice, CudaManaged, CudaPinned};
pub use event::Event;
pub use hints::Advice;
pub use image::*;
pub use info::DeviceInfo;
pub use launch::{Dim3, KernelArg, Launch};
pub use module::{Kernel, Module};
pub use nvrtc::Compiler;
pub use storage::Storage;

static_assertions::assert_impl_all!(Event: Send, Sync);
static_assertions::assert_impl_all!(Kernel: Send, Sync);
static_assertions::assert_impl_all!(Module: Send, Sync);
static_assertions::assert_impl_all!(Compiler: Send, Sync);
