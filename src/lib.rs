//! One [`Buffer<T, D>`](Buffer) for the CPU, CUDA and OpenCL unified memory, with the
//! element type and the device checked by the compiler, kernels that are written once,
//! and zero-copy exchange through DLPack.
//!
//! ```
//! use devbuf::prelude::*;
//!
//! fn axpy<T: Float, D: Backend>(a: T, x: &Buffer<T, D>, y: &Buffer<T, D>) -> Result<Buffer<T, D>> {
//!     x.zip_map(y, |x, y| x * a + y)
//! }
//!
//! let device = Cpu::new(); // or Cuda::new(0)?, OpenCl::new(0)?, …
//! let x = Buffer::from_slice(&device, &[1.0f32, 2.0])?;
//! let z = axpy(3.0, &x, &x)?;
//! assert_eq!(z.to_vec()?, [4.0, 8.0]);
//! assert_eq!(z.into_dlpack()?.shape(), [2]);
//! # Ok::<(), Error>(())
//! ```
//!
//! | to | start at |
//! | --- | --- |
//! | learn it, or translate from NumPy | the [`manual`] |
//! | hold, slice and move data | [`Buffer`], [`View`], and the methods of [`BufferRef`] |
//! | compute | [`compute`] |
//! | multiply matrices, index, scan, sort or draw random numbers | [`ops`] |
//! | write an algorithm with indices or loops | [`kernel`] |
//! | exchange with other libraries | [`dlpack`], and the `array` and `python` modules |
//! | choose types at run time | [`dynamic`] |
//! | load and save files | the `safetensors` module |
//! | add a backend | [`device`] |
//!
//! The features `cuda`, `opencl`, `ndarray`, `macros` and `ops` are on by default and need no SDK
//! to build. `safetensors`, `python` and `conformance` are off. Vulkan is the crate `devbuf-vulkan`.

#![warn(missing_docs, missing_debug_implementations)]

mod backends;
mod buffer;
#[cfg(test)]
#[path = "../tests/common/mod.rs"]
mod common;
pub mod compute;
#[cfg(feature = "conformance")]
pub mod conformance;
pub mod device;
mod display;
pub mod dlpack;
pub mod dynamic;
mod element;
mod error;
pub mod gpu;
pub mod image;
mod interop;
pub mod kernel;
mod layout;
#[cfg(any(doc, doctest))]
pub mod manual;
#[cfg(feature = "ops")]
pub mod ops;
mod process;
mod register;
#[cfg(feature = "safetensors")]
pub mod safetensors;
mod simd;

pub use backends::cpu;
#[cfg(feature = "cuda")]
pub use backends::cuda;
#[cfg(feature = "opencl")]
pub use backends::opencl;
#[cfg(feature = "ndarray")]
pub use interop::ndarray as array;
#[cfg(feature = "python")]
pub use interop::python;

pub use buffer::{
    Allocation, AsView, AsViewMut, Buffer, BufferRef, HostMut, HostRef, Scalar, ScalarView,
    ScalarViewMut, SharedBuffer, Sliceable, View, ViewMut,
};
pub use element::{Bool, DType, DTypeCode, Element};
pub use error::{Error, Rejected, Result};
pub use layout::MAX_RANK;
pub use register::register;

pub use {bytemuck, half, num_complex, num_traits};

/// The names that most programs need: `use devbuf::prelude::*`.
pub mod prelude {
    pub use half::{bf16, f16};

    pub use crate::backends::cpu::Cpu;
    #[cfg(feature = "cuda")]
    pub use crate::backends::cuda::{Cuda, CudaManaged, CudaPinned};
    #[cfg(feature = "opencl")]
    pub use crate::backends::opencl::{OpenCl, OpenClSvm};
    pub use crate::compute::prelude::*;
    pub use crate::device::{Device, DeviceId, DeviceType, HostAccess};
    pub use crate::dlpack::{CopyPolicy, DlpackExport, DlpackImport, ExportOptions, ManagedTensor};
    pub use crate::dynamic::{AnyBuffer, AnyDevice};
    pub use crate::{
        AsView, AsViewMut, Bool, Buffer, DType, Element, Error, Result, Scalar, ScalarView,
        ScalarViewMut, SharedBuffer, View, ViewMut,
    };
}
