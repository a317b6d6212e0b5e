//! The devices and element types that come with the crate, as lists and by label.

use std::str::FromStr;
use std::sync::Arc;

use half::{bf16, f16};
use num_complex::Complex;

use super::buffer::Content;
use super::exchange::import_as;
use super::{AnyBuffer, AnyDevice};
use crate::backends::cpu::Cpu;
use crate::device::{DeviceId, DeviceType};
use crate::dlpack::ManagedTensor;
use crate::element::Bool;
use crate::error::{Error, Rejected, Result};

/// The signed and unsigned integers.
pub type Integers = (i8, i16, i32, i64, u8, u16, u32, u64);
/// The types that are [`Float`](crate::compute::Float).
pub type Floats = (f16, bf16, f32, f64);
/// The types that are [`Number`](crate::compute::Number).
pub type Numbers = (Integers, Floats);
/// The complex numbers.
pub type Complexes = (Complex<f16>, Complex<bf16>, Complex<f32>, Complex<f64>);
/// Every shipped element type of one lane.
pub type Elements = (Numbers, Complexes, Bool);
/// Every shipped device that this build has. Features and releases can add to it, so a
/// visitor over it must cover every `D: Backend`; any other should name its devices.
pub type Devices = (Cpu, cuda::Devices, opencl::Devices);

type Imported = Result<AnyBuffer, Rejected<ManagedTensor>>;

impl AnyDevice {
    /// Opens the shipped device with this label. `opencl` means `OpenCl`.
    ///
    /// # Errors
    /// If this build lacks the feature, or this machine the driver or the device.
    pub fn open(id: DeviceId) -> Result<Self> {
        let Ok(ordinal) = usize::try_from(id.ordinal()) else {
            return Err(Error::unavailable(id, "an ordinal cannot be negative"));
        };
        match id.device_type() {
            DeviceType::CPU if ordinal == 0 => Ok(Cpu::new().into()),
            DeviceType::CPU => Err(Error::unavailable(id, "the only CPU ordinal is 0")),
            DeviceType::CUDA | DeviceType::CUDA_PINNED | DeviceType::CUDA_MANAGED => {
                cuda::open(id, ordinal)
            }
            DeviceType::OPENCL => opencl::open(id, ordinal),
            _ => Err(no_backend(id)),
        }
    }
}

impl FromStr for AnyDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::open(text.parse()?)
    }
}

impl AnyBuffer {
    /// Takes any tensor, in place, and keeps its device.
    ///
    /// A tensor of sub-byte elements, or on a device for which this build or machine
    /// has no backend, is only passing through: it can be described, shared and
    /// exported, but not copied or downcast.
    ///
    /// # Errors
    /// Hands the tensor back if its own backend finds fault with it.
    pub fn from_dlpack(tensor: ManagedTensor) -> Imported {
        import(tensor).or_else(|rejected| match rejected.into_parts() {
            (mut tensor, why @ (Error::Unavailable { .. } | Error::Unsupported { .. })) => {
                Ok(Self {
                    dtype: tensor.dtype(),
                    content: Content::Foreign(
                        tensor.shared_from().unwrap_or_else(|| Arc::new(tensor)),
                        why,
                    ),
                })
            }
            (tensor, error) => Err(Rejected::new(tensor, error)),
        })
    }
}

fn import(tensor: ManagedTensor) -> Imported {
    let id = tensor.device();
    match id.device_type() {
        DeviceType::CPU => import_as::<Cpu>(tensor),
        DeviceType::CUDA | DeviceType::CUDA_PINNED | DeviceType::CUDA_MANAGED => {
            cuda::import(tensor)
        }
        DeviceType::OPENCL => opencl::import(tensor),
        _ => Err(Rejected::new(tensor, no_backend(id))),
    }
}

fn no_backend(id: DeviceId) -> Error {
    Error::unavailable(id, "devbuf ships no backend for it")
}

/// Stands in for a backend whose feature is off.
#[cfg(not(all(feature = "cuda", feature = "opencl")))]
macro_rules! left_out {
    ($feature:literal) => {
        use super::*;

        const REASON: &str = concat!("devbuf was built without its `", $feature, "` feature");

        /// A list cannot be empty, and a repeat does no harm.
        pub type Devices = Cpu;

        pub(super) fn open(id: DeviceId, _ordinal: usize) -> Result<AnyDevice> {
            Err(Error::unavailable(id, REASON))
        }

        pub(super) fn import(tensor: ManagedTensor) -> Imported {
            let error = Error::unavailable(tensor.device(), REASON);
            Err(Rejected::new(tensor, error))
        }
    };
}

#[cfg(not(feature = "cuda"))]
mod cuda {
    left_out!("cuda");
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::backends::cuda::{Cuda, CudaManaged, CudaPinned};

    pub type Devices = (Cuda, CudaPinned, CudaManaged);

    pub(super) fn open(id: DeviceId, ordinal: usize) -> Result<AnyDevice> {
        match id.device_type() {
            DeviceType::CUDA_PINNED => CudaPinned::new(ordinal).map(Into::into),
            DeviceType::CUDA_MANAGED => CudaManaged::new(ordinal).map(Into::into),
            _ => Cuda::new(ordinal).map(Into::into),
        }
    }

    pub(super) fn import(tensor: ManagedTensor) -> Imported {
        match tensor.device().device_type() {
            DeviceType::CUDA_PINNED => import_as::<CudaPinned>(tensor),
            DeviceType::CUDA_MANAGED => import_as::<CudaManaged>(tensor),
            _ => import_as::<Cuda>(tensor),
        }
    }
}

#[cfg(not(feature = "opencl"))]
mod opencl {
    left_out!("opencl");
}

#[cfg(feature = "opencl")]
mod opencl {
    use super::*;
    use crate::backends::opencl::{OpenCl, OpenClSvm};

    pub type Devices = (OpenCl, OpenClSvm);

    pub(super) fn open(_id: DeviceId, ordinal: usize) -> Result<AnyDevice> {
        OpenCl::new(ordinal).map(Into::into)
    }

    pub(super) fn import(tensor: ManagedTensor) -> Imported {
        import_as::<OpenCl>(tensor)
    }
}
