//! The kernels that CUDA and OpenCL devices generate for expressions.
//!
//! [`trace`] shows their source, and whether a call had to compile it.

pub use crate::gpu::trace::{KernelUse, trace};
