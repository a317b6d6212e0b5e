//! How buffers and views refer to their allocation.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use super::Allocation;
use crate::device::Device;
use crate::layout::WideBool;

/// An `Arc` or a borrow of an allocation, in one type, so that buffers and views
/// have one representation and a view costs no atomic operation.
pub(crate) struct Handle<D: Device> {
    allocation: NonNull<Allocation<D>>,
    counted: WideBool,
}

// SAFETY: it is an `Arc` or a `&` of an `Allocation`, which is `Send` and `Sync`.
unsafe impl<D: Device> Send for Handle<D> {}
// SAFETY: as above.
unsafe impl<D: Device> Sync for Handle<D> {}

impl<D: Device> Handle<D> {
    #[inline]
    pub(crate) fn new(allocation: Allocation<D>) -> Self {
        let pointer = Arc::into_raw(Arc::new(allocation)).cast_mut();
        Self {
            // SAFETY: `Arc::into_raw` never returns null.
            allocation: unsafe { NonNull::new_unchecked(pointer) },
            counted: true.into(),
        }
    }

    /// # Safety
    /// Neither the result nor a clone of it is dereferenced after the borrow of `self` ends.
    #[inline]
    pub(crate) unsafe fn borrow(&self) -> Self {
        Self {
            allocation: self.allocation,
            counted: false.into(),
        }
    }

    /// # Safety
    /// No other handle to the allocation is in use while the result lives.
    #[inline]
    pub(crate) unsafe fn get_mut(&mut self) -> &mut Allocation<D> {
        // SAFETY: the caller rules out other references, and an `Arc`'s pointer may write.
        unsafe { self.allocation.as_mut() }
    }

    #[inline]
    pub(crate) fn is_unique(&mut self) -> bool {
        self.arc()
            .is_some_and(|mut arc| Arc::get_mut(&mut arc).is_some())
    }

    /// The allocation, if this is its only counted handle.
    pub(crate) fn into_inner(self) -> Option<Allocation<D>> {
        Arc::into_inner(ManuallyDrop::into_inner(ManuallyDrop::new(self).arc()?))
    }

    #[inline]
    fn arc(&self) -> Option<ManuallyDrop<Arc<Allocation<D>>>> {
        // SAFETY: a counted handle came from `Arc::into_raw` and holds one count.
        self.counted
            .get()
            .then(|| ManuallyDrop::new(unsafe { Arc::from_raw(self.allocation.as_ptr()) }))
    }
}

impl<D: Device> Deref for Handle<D> {
    type Target = Allocation<D>;

    #[inline]
    fn deref(&self) -> &Allocation<D> {
        // SAFETY: a count keeps it alive, or else `borrow`'s caller does.
        unsafe { self.allocation.as_ref() }
    }
}

impl<D: Device> Clone for Handle<D> {
    #[inline]
    fn clone(&self) -> Self {
        std::mem::forget(self.arc().map(|arc| Arc::clone(&arc)));
        Self { ..*self }
    }
}

impl<D: Device> Drop for Handle<D> {
    #[inline]
    fn drop(&mut self) {
        drop(self.arc().map(ManuallyDrop::into_inner));
    }
}
