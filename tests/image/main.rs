//! Images on CUDA and OpenCL, and CUDA's surfaces and textures.

#![cfg(any(feature = "cuda", feature = "opencl"))]

#[path = "../common/mod.rs"]
mod common;
mod copies;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "opencl")]
mod opencl;
#[cfg(feature = "cuda")]
mod stand_in;
