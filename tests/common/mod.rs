//! Finds the devices that tests run on, and says so when one is missing.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::fmt::Display;
use std::io::Write;

/// The device, or `None` after saying that the test skipped.
///
/// `scripts/test` sets `DEVBUF_NO_SKIP`, under which a missing device fails the test.
pub fn or_skip<D>(device: Result<D, impl Display>) -> Option<D> {
    device.map_err(skip).ok()
}

pub fn skip(reason: impl Display) {
    skip_unless_set("DEVBUF_NO_SKIP", reason);
}

/// Skips what a real CUDA driver does not allow. The stand-in has all that a test could need.
pub fn skip_on_hardware(reason: &str) {
    skip_unless_set("DEVBUF_CUDA_STAND_IN", reason);
}

fn skip_unless_set(variable: &str, reason: impl Display) {
    assert!(
        std::env::var_os(variable).is_none(),
        "may not skip under {variable}: {reason}"
    );
    let thread = std::thread::current();
    // Written directly, because the harness hides `eprintln!` from a passing test.
    let _ = writeln!(
        std::io::stderr(),
        "skipped {}: {reason}",
        thread.name().unwrap_or("a test")
    );
}
