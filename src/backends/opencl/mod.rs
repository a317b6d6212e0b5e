//! OpenCL devices: [`OpenCl`] for memory objects, [`OpenClSvm`] for shared virtual memory.
//!
//! The OpenCL library is loaded when it is first needed, so a program builds and
//! starts without it.
//!
//! ```no_run
//! use devbuf::prelude::*;
//!
//! let device = OpenCl::new(0)?;
//! let host = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2.0, 3.0])?;
//! let mut x = device.adopt(host)?;
//!
//! let source = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }";
//! let twice = device.compile(source)?.kernel("twice")?;
//! // SAFETY: each work-item writes its own element of `x`.
//! unsafe { twice.launch(x.len()).arg(&mut x).run() }?;
//! assert_eq!(*x.host()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), Error>(())
//! ```

mod adopt;
mod argument;
mod binary;
mod command;
mod context;
mod device;
mod dlpack;
mod error;
mod fork;
mod handle;
mod image;
mod kernel;
mod launcher;
mod loan;
mod location;
mod mapping;
mod named;
mod native;
mod object;
mod pages;
mod platform;
mod program;
mod queue;
mod registry;
mod signature;
mod storage;
mod strided;
mod submit;
mod traits;
mod usage;

pub use crate::gpu::cache::ProgramStats;
pub use argument::{KernelArg, LocalMemory};
pub use device::{OpenCl, OpenClDevice, OpenClSvm};
pub use image::ImageStorage;
pub use kernel::{Kernel, Launch, WorkSize};
pub use platform::{DeviceInfo, DeviceKind, Granularity};
pub use program::Program;
pub use storage::Storage;

pub use opencl3;
