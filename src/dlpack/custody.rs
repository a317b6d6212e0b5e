//! Lets a CUDA storage hold its producer's tensor beyond its own drop, instead of waiting there.

use std::any::Any;
use std::sync::Arc;

use super::Stream;
use crate::buffer::Owner;

/// Keeps imported memory valid until it is dropped.
pub(crate) trait Keeper: Send + Sync {
    /// The stream on which the producer goes on working, if that is known and sure to be alive.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    fn stream(&self) -> Option<Stream> {
        None
    }
}

impl Keeper for Owner {}

/// A keeper, and a claim on the memory that must end with the buffer even if the keeper stays.
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub(crate) struct Claimed {
    // First, since once the memory is freed its address can be another array's.
    pub(crate) _claim: Box<dyn Send>,
    pub(crate) keeper: Arc<dyn Keeper>,
}

/// Where `storage` holds a keeper, if it is of a kind that can. It is settled at compile time.
#[inline(always)]
pub(crate) fn place_in(storage: &mut impl Any) -> Option<&mut Option<Arc<dyn Keeper>>> {
    let storage: &mut dyn Any = storage;
    #[cfg(feature = "cuda")]
    return (storage.downcast_mut()).map(|storage: &mut crate::cuda::Storage| &mut storage.keeper);
    #[cfg(not(feature = "cuda"))]
    {
        let _ = storage;
        None
    }
}
