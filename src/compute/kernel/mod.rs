//! The kernels that CUDA and OpenCL devices generate for expressions.
//!
//! [`trace`] shows their source, and whether a call had to compile it.

#![cfg_attr(
    not(all(feature = "cuda", feature = "opencl")),
    allow(
        dead_code,
        unused_imports,
        unused_macros,
        reason = "each backend uses its own part"
    )
)]

// `plan` sorts a task into a layout class, `source` writes the kernel of a program and a class,
// and `run` has the device compile it once, and launches it.
mod class;
mod params;
mod plan;
mod profile;
mod run;
mod source;

pub use crate::gpu::trace::{KernelUse, trace};
pub(crate) use profile::{Dialect, Processor, Profile};
pub(crate) use run::{Key, Launcher, Work, implement_compute, run};
pub(crate) use source::ENTRY;
