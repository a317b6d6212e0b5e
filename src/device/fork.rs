//! Keeps a forked child away from a driver, whose threads and locks it has lost.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use crate::error::{Error, Result};
use crate::process::generation;

/// Keeps a driver to the process that first used it.
#[derive(Debug)]
pub struct ForkGuard {
    driver: &'static str,
    /// That process's generation, or 0.
    owner: AtomicUsize,
}

impl ForkGuard {
    /// For a `static`. Errors name the `driver`.
    pub const fn new(driver: &'static str) -> Self {
        Self {
            driver,
            owner: AtomicUsize::new(0),
        }
    }

    /// Call it before any lock or driver call. A destructor that is refused leaks what it holds.
    ///
    /// # Errors
    /// In a child of a process that had called it.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let generation = generation();
        match self.owner.load(Acquire) {
            0 => self.owner.store(generation, SeqCst),
            owner if owner == generation => {}
            _ => {
                return Err(Error::unavailable(
                    self.driver,
                    "this process was forked from one that had already used it, and a driver does \
                     not survive a fork. Fork before the first use, or start a new process (in \
                     Python, with the \"spawn\" start method)",
                ));
            }
        }
        Ok(())
    }
}
