//! The backend's one kind of lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::driver::PROCESS;
use crate::error::Result;

/// A mutex that refuses a forked child, where the thread that holds it may not exist.
#[derive(Default)]
pub(super) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    pub(super) fn lock(&self) -> Result<MutexGuard<'_, T>> {
        PROCESS.check()?;
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}
