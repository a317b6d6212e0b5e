//! Lets a CUDA storage hold its producer's tensor beyond its own drop, instead of waiting there.

use std::any::Any;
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

/// Where `storage` holds a keeper, if it is of a kind that can. It is settled at compile time.
#[inline(always)]
pub(crate) fn place_in(storage: &mut impl Any) -> Option<&mut Option<Keeper>> {
    let storage: &mut dyn Any = storage;
    #[cfg(feature = "cuda")]
    return (storage.downcast_mut()).map(|storage: &mut crate::cuda::Storage| &mut storage.keeper);
    #[cfg(not(feature = "cuda"))]
    {
        let _ = storage;
        None
    }
}
