//! What only the CUDA backend has. `tests/devices` holds what every device shares.

#![cfg(feature = "cuda")]

#[path = "../common/mod.rs"]
mod common;

mod devices;
mod dlpack;
mod failures;
mod kernels;
mod managed;
mod native;
mod streams;
mod strided;
mod support;
