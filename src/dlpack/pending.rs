//! What a tensor knows of unfinished work.

use std::any::Any;
use std::fmt;

use crate::error::Result;

/// Work that was still queued when a tensor was exported, such as a CUDA event.
///
/// An importer on the same kind of device can downcast it and wait on the device.
pub trait Pending: Any + Send + Sync + fmt::Debug {
    /// Blocks until the work is done.
    ///
    /// # Errors
    /// If the work failed.
    fn wait(&self) -> Result<()>;
}
