//! What only the OpenCL backend has. The tests that every device passes are in `tests/devices`.

#![cfg(feature = "opencl")]

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod support;

mod adopt;
mod devices;
mod dlpack;
mod kernels;
mod mapping;
mod native;
mod pool;
mod queues;
#[cfg(target_os = "linux")]
mod strict;
mod strided;
