//! What only the OpenCL backend has. The tests that every device passes are in `tests/devices`.

#![cfg(feature = "opencl")]

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
#[path = "../common/process.rs"]
mod process;
#[macro_use]
mod support;

mod adopt;
mod aliases;
mod devices;
mod dlpack;
#[cfg(target_os = "linux")]
mod fork;
mod kernels;
mod mapping;
mod native;
mod pool;
mod queues;
#[cfg(target_os = "linux")]
mod strict;
mod strided;
