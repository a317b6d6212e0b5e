//! Who owns a block of memory, and what may be done with it.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use super::Owner;
use crate::device::Device;
use crate::layout::WideBool;

/// What this side may do with an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rights {
    /// Others hold it, and nobody writes.
    ReadOnly,
    /// Writable for now, but its lender sees it again.
    Lent,
    /// Writable, and nobody else can reach it.
    Owned,
}

/// A device's storage together with whatever keeps it alive: a [`Buffer`](super::Buffer)
/// without its element type and layout.
///
/// Backends use it, with [`Buffer::from_parts`](super::Buffer::from_parts) and
/// [`Buffer::into_parts`](super::Buffer::into_parts), to bring in and hand out
/// native memory.
pub struct Allocation<D: Device> {
    // Dropped in this order: the storage waits for queued work before its owner lets go.
    storage: D::Storage,
    pub(crate) owner: Owner,
    device: D,
    pub(crate) rights: Rights,
}

impl<D: Device> Allocation<D> {
    /// Pairs a storage with its device.
    #[inline]
    pub fn new(device: &D, storage: D::Storage) -> Self {
        Self::with_owner(device, storage, Owner::None, Rights::Owned)
    }

    #[inline]
    pub(crate) fn with_owner(
        device: &D,
        storage: D::Storage,
        owner: Owner,
        rights: Rights,
    ) -> Self {
        Self {
            storage,
            owner,
            device: device.clone(),
            rights,
        }
    }

    /// Holds `value` until the storage has been dropped.
    pub fn keep_alive(mut self, value: impl Send + 'static) -> Self {
        self.owner = Owner::Value(match self.owner {
            Owner::None => Box::new(value),
            earlier => Box::new((earlier, value)),
        });
        self
    }

    /// The device value that work on this memory is queued on.
    #[inline]
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The memory.
    #[inline]
    pub fn storage(&self) -> &D::Storage {
        &self.storage
    }

    /// The memory, exclusively.
    #[inline]
    pub fn storage_mut(&mut self) -> &mut D::Storage {
        &mut self.storage
    }

    /// Whether nobody outside this crate's buffers can reach the memory. False for
    /// memory that Python lent to a function.
    pub fn is_exclusive(&self) -> bool {
        self.rights == Rights::Owned
    }

    /// Queues later work on `device`. [`Buffer::from_parts`](super::Buffer::from_parts)
    /// requires it to be of the storage's context.
    pub fn with_device(mut self, device: &D) -> Self {
        self.device = device.clone();
        self
    }

    /// Takes the storage out.
    ///
    /// # Errors
    /// Hands the allocation back if another value keeps the memory alive, as for
    /// an import.
    pub fn into_storage(self) -> Result<D::Storage, Self> {
        match self.owner {
            Owner::None => Ok(self.storage),
            _ => Err(self),
        }
    }

    #[inline]
    pub(super) fn reset_mappings(&mut self) {
        self.device.reset_mappings(&mut self.storage);
    }
}

impl<D: Device> fmt::Debug for Allocation<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocation")
            .field("device", &self.device.id())
            .finish_non_exhaustive()
    }
}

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
    pub(super) unsafe fn get_mut(&mut self) -> &mut Allocation<D> {
        // SAFETY: the caller rules out other references, and an `Arc`'s pointer may write.
        unsafe { self.allocation.as_mut() }
    }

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
