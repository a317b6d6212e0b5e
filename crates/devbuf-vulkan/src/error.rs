//! Statuses as errors, and the check that stands before every lock and driver call.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ash::prelude::VkResult;
use devbuf::device::ForkGuard;
use devbuf::{Error, Result};

pub(crate) static PROCESS: ForkGuard = ForkGuard::new("Vulkan");

/// Fails in a forked child, where the thread that holds `mutex` may not exist.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    PROCESS.check()?;
    Ok(mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

pub(crate) trait Doing<T> {
    /// `operation` completes "cannot …".
    fn doing(self, operation: &str) -> Result<T>;
}

impl<T> Doing<T> for VkResult<T> {
    fn doing(self, operation: &str) -> Result<T> {
        self.map_err(|status| Error::driver(operation, status.as_raw(), format_args!("{status:?}")))
    }
}
