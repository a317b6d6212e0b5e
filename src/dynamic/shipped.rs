//! The devices and element types that come with the crate, as lists.

use half::{bf16, f16};
use num_complex::Complex;

use crate::backends::cpu::Cpu;
use crate::element::Bool;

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
pub type Devices = (Cpu, CudaDevices, OpenClDevices);

#[cfg(feature = "cuda")]
type CudaDevices = (
    crate::cuda::Cuda,
    crate::cuda::CudaPinned,
    crate::cuda::CudaManaged,
);
#[cfg(feature = "opencl")]
type OpenClDevices = (crate::opencl::OpenCl, crate::opencl::OpenClSvm);
// A list cannot be empty, and a repeat does no harm.
#[cfg(not(feature = "cuda"))]
type CudaDevices = Cpu;
#[cfg(not(feature = "opencl"))]
type OpenClDevices = Cpu;
