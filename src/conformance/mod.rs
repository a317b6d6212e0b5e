//! The checks that every shipped device passes, for a new backend to run.
//!
//! Each function covers one trait or a part of one, and panics with the name of the first
//! behaviour that is wrong. A function never asks for more in a later release.
//!
//! ```
//! use devbuf::{conformance, prelude::*};
//!
//! let device = Cpu::new();
//! conformance::buffers(&device);
//! conformance::host_access(&device);
//! conformance::compute(&device);
//! conformance::maths(&device);
//! conformance::numbers(&device);
//! conformance::kernels(&device);
//! # #[cfg(feature = "ops")]
//! conformance::ops(&device);
//! conformance::dlpack(&device);
//! ```

mod buffers;
mod compute;
mod compute_table;
mod dlpack;
mod host;
mod kernels;
mod layouts;
mod maths;
mod numbers;
#[cfg(feature = "ops")]
mod ops;
mod report;

pub use buffers::buffers;
pub use compute::compute;
pub use dlpack::dlpack;
pub use host::host_access;
pub use kernels::kernels;
pub use maths::maths;
pub use numbers::numbers;
#[cfg(feature = "ops")]
pub use ops::ops;
