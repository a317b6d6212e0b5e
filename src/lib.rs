//! One typed buffer for the CPU, CUDA and OpenCL.

#![warn(missing_docs, missing_debug_implementations)]

mod backends;
mod buffer;
pub mod compute;
#[cfg(feature = "conformance")]
pub mod conformance;
pub mod device;
pub mod dlpack;
pub mod dynamic;
mod element;
mod error;
pub mod image;
mod interop;
mod layout;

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
    ScalarViewMut, SharedBuffer, View, ViewMut,
};
pub use element::{Bool, DType, DTypeCode, Element};
pub use error::{Error, Rejected, Result};
pub use layout::MAX_RANK;

pub use {bytemuck, half, num_complex};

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
