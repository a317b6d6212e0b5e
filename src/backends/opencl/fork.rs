//! Keeps a forked child away from the driver, and from this backend's locks.

use std::sync::{Mutex, MutexGuard};

use crate::device::ForkGuard;
use crate::error::Result;
use crate::process;

static GUARD: ForkGuard = ForkGuard::new("OpenCL");

/// Fails in a child of a process that has used OpenCL.
#[inline]
pub(super) fn check() -> Result<()> {
    GUARD.check()
}

/// Whether this is such a child, where a destructor must leak what it holds.
#[inline]
pub(super) fn is_child() -> bool {
    check().is_err()
}

/// Fails in such a child, where the thread that holds `mutex` may not exist.
#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    check().map(|()| process::lock(mutex))
}
