//! Drives the stand-in through unmodified cudarc.

#![cfg(target_os = "linux")]

mod arithmetic;
mod atomics;
mod blas;
#[path = "../../../../tests/common/mod.rs"]
mod common;
mod faults;
mod images;
mod kernels;
mod memory;
mod support;
