//! Finds the devices that tests run on, and says so when one is missing.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::io::Write;

/// The device, or `None` after saying that the test skipped.
///
/// `scripts/test` sets `DEVBUF_NO_SKIP`, under which a missing device fails the test.
pub fn or_skip<D>(device: devbuf::Result<D>) -> Option<D> {
    device.map_err(skip).ok()
}

pub fn skip(reason: impl std::fmt::Display) {
    assert!(
        std::env::var_os("DEVBUF_NO_SKIP").is_none(),
        "may not skip: {reason}"
    );
    let thread = std::thread::current();
    // Written directly, because the harness hides `eprintln!` from a passing test.
    let _ = writeln!(
        std::io::stderr(),
        "skipped {}: {reason}",
        thread.name().unwrap_or("a test")
    );
}
