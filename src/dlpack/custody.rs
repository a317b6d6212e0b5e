//! Lets a CUDA storage hold its producer's tensor beyond its own drop, instead of waiting there.

use std::sync::Arc;

/// Keeps imported memory valid until its last count is dropped.
pub(crate) type Keeper = Arc<dyn Send + Sync>;

/// A keeper, and a claim on the memory that must end with the buffer even if the keeper stays.
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub(crate) struct Claimed {
    // First, since once the memory is freed its address can be another array's.
    pub(crate) _claim: Box<dyn Send>,
    pub(crate) keeper: Keeper,
}
