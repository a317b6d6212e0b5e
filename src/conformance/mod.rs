//! The checks that every shipped device passes, for a new backend to run.
//!
//! Each function covers one trait, and panics with the name of the first
//! behaviour that is wrong.
//!
//! ```
//! use devbuf::{conformance, prelude::*};
//!
//! let device = Cpu::new();
//! conformance::buffers(&device);
//! conformance::host_access(&device);
//! conformance::compute(&device);
//! conformance::dlpack(&device);
//! ```

mod buffers;
mod compute;
mod compute_table;
mod dlpack;
mod host;
mod layouts;

pub use buffers::buffers;
pub use compute::compute;
pub use dlpack::dlpack;
pub use host::host_access;

use crate::error::Result;

/// Runs each named check on a device.
macro_rules! run {
    ($device:expr; $($check:expr),+ $(,)?) => {
        $($crate::conformance::report(stringify!($check), $device, || $check($device));)+
    };
}
use run;

fn report(check: &str, device: &dyn std::fmt::Debug, run: impl FnOnce() -> Result<()>) {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => panic!("{check} failed on {device:?}: {error}"),
        Err(_) => panic!("{check} failed on {device:?}: see the assertion above"),
    }
}
