//! Runs checks, and names the one that fails.

use crate::error::Result;

/// Runs each named check on a device.
macro_rules! run {
    ($device:expr; $($check:expr),+ $(,)?) => {
        $($crate::conformance::report::report(stringify!($check), $device, || $check($device));)+
    };
}
pub(super) use run;

pub(super) fn report(check: &str, device: &dyn std::fmt::Debug, run: impl FnOnce() -> Result<()>) {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => panic!("{check} failed on {device:?}: {error}"),
        Err(_) => panic!("{check} failed on {device:?}: see the assertion above"),
    }
}
