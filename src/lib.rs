//! One typed buffer for the CPU, CUDA and OpenCL.

mod backends;
pub mod compute;
