//! Objects by handle. Handles are never reused, so a stale one is always noticed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result, Status};

pub type Handle = u64;

pub struct Table<T>(BTreeMap<Handle, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, object: T) -> Handle {
        static NEXT: AtomicU64 = AtomicU64::new(0x51_0000_0000);
        let handle = NEXT.fetch_add(16, Ordering::Relaxed);
        self.0.insert(handle, object);
        handle
    }

    pub fn find(&self, handle: Handle) -> Option<&T> {
        self.0.get(&handle)
    }

    pub fn find_mut(&mut self, handle: Handle) -> Option<&mut T> {
        self.0.get_mut(&handle)
    }

    pub fn get(&self, handle: Handle) -> Result<&T> {
        self.find(handle).ok_or_else(|| Self::stale(handle))
    }

    pub fn get_mut(&mut self, handle: Handle) -> Result<&mut T> {
        self.find_mut(handle).ok_or_else(|| Self::stale(handle))
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.0.remove(&handle).ok_or_else(|| Self::stale(handle))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Handle, &T) -> bool) {
        self.0.retain(|&handle, object| keep(handle, object));
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.0.iter().map(|(&handle, object)| (handle, object))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut()
    }

    pub fn stale(handle: Handle) -> Error {
        let kind = std::any::type_name::<T>()
            .rsplit("::")
            .next()
            .unwrap_or_default();
        Status::INVALID_HANDLE.violation(format!("{handle:#x} is not a live {kind}"))
    }
}
