//! Handing one export to many consumers.

use std::ptr::NonNull;
use std::sync::Arc;

use crate::dlpack::ffi::DLManagedTensorVersioned;
use crate::dlpack::{ManagedTensor, Version};

/// An export of host memory. There is nothing to wait for or map, so every later export would be
/// the same, and can be a copy of the struct that shares its shape, strides and borrow.
pub(super) struct Repeatable(Arc<ManagedTensor>);

impl Repeatable {
    /// # Safety
    /// `tensor` is versioned, its data is complete, and it is not flagged as one consumer's alone.
    pub(super) unsafe fn new(tensor: ManagedTensor) -> Self {
        Self(Arc::new(tensor))
    }

    /// A tensor whose deleter the caller must have called once.
    #[inline]
    pub(super) fn repeat(&self, version: Version) -> NonNull<DLManagedTensorVersioned> {
        NonNull::from(Box::leak(Box::new(DLManagedTensorVersioned {
            version,
            manager_ctx: Arc::into_raw(Arc::clone(&self.0)).cast_mut().cast(),
            deleter: Some(delete),
            flags: self.0.flags(),
            dl_tensor: *self.0.as_dl_tensor(),
        })))
    }
}

/// # Safety
/// `tensor` came from [`Repeatable::repeat`] and is not used again.
unsafe extern "C" fn delete(tensor: *mut DLManagedTensorVersioned) {
    // SAFETY: `repeat` leaked the box and the count. Dropping a tensor only calls its deleter,
    // which does not unwind.
    unsafe {
        Arc::decrement_strong_count(Box::from_raw(tensor).manager_ctx.cast::<ManagedTensor>())
    }
}
