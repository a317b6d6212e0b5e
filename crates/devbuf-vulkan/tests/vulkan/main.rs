//! What is particular to Vulkan. devbuf's own suites run on it too.

#![cfg(target_os = "linux")]

#[path = "../../../../tests/common/mod.rs"]
mod common;
mod exchange;
mod faults;
mod features;
mod memory;
#[path = "../../../../tests/common/process.rs"]
mod process;
mod renderer;
mod sharing;

use devbuf::Result;
use devbuf_vulkan::Vulkan;

/// Runs `test` on the shared context, or says that it skipped.
fn on_device(test: impl FnOnce(Vulkan) -> Result<()>) -> Result<()> {
    common::or_skip(Vulkan::new(0)).map_or(Ok(()), test)
}

#[track_caller]
fn assert_fails<T, E: ToString>(outcome: Result<T, E>, cause: &str) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(message.contains(cause), "{message}");
}
