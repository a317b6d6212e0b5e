//! What only the CUDA backend has. `tests/devices` holds what every device shares.

#![cfg(feature = "cuda")]

#[path = "../common/mod.rs"]
mod common;

mod capture;
mod devices;
mod dlpack;
mod failures;
#[cfg(unix)]
mod fork;
mod framework;
mod kernels;
mod managed;
mod native;
#[cfg(feature = "ops")]
mod ops;
mod pipeline;
mod streams;
mod strided;
mod support;
#[cfg(feature = "macros")]
mod waits;
