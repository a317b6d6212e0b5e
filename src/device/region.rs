//! The operand that backends receive.

use std::any::Any;
use std::fmt;

use super::{Device, Layout};

/// Some elements of a device's storage, already checked to lie within it.
///
/// The bytes between them may belong to another view, on another thread.
pub struct Region<'a, D: Device> {
    device: &'a D,
    storage: &'a D::Storage,
    layout: &'a Layout,
}

impl<'a, D: Device> Region<'a, D> {
    /// Puts a region together.
    ///
    /// # Safety
    /// `storage` belongs to `device`'s context, and `layout`'s span lies within it.
    #[inline]
    pub unsafe fn new(device: &'a D, storage: &'a D::Storage, layout: &'a Layout) -> Self {
        Self {
            device,
            storage,
            layout,
        }
    }

    /// The device value that the buffer holds, and so its stream or queue.
    #[inline]
    pub fn device(&self) -> &'a D {
        self.device
    }

    /// The whole block of memory.
    #[inline]
    pub fn storage(&self) -> &'a D::Storage {
        self.storage
    }

    /// Where the elements are within the storage.
    #[inline]
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }
}

impl<D: Device> Clone for Region<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Device> Copy for Region<'_, D> {}

impl<D: Device> fmt::Debug for Region<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("device", &self.device.id())
            .field("layout", self.layout)
            .finish()
    }
}

/// A [`Region`] on a device whose type is known only at run time.
#[derive(Clone, Copy, Debug)]
pub struct AnyRegion<'a> {
    device: &'a dyn Any,
    storage: &'a dyn Any,
    layout: &'a Layout,
}

impl<'a> AnyRegion<'a> {
    /// The typed region, if it is on a `D`.
    pub fn downcast<D: Device>(self) -> Option<Region<'a, D>> {
        Some(Region {
            device: self.device.downcast_ref()?,
            storage: self.storage.downcast_ref()?,
            layout: self.layout,
        })
    }

    /// Where the elements are within their storage.
    pub fn layout(self) -> &'a Layout {
        self.layout
    }
}

impl<'a, D: Device> From<Region<'a, D>> for AnyRegion<'a> {
    fn from(region: Region<'a, D>) -> Self {
        Self {
            device: region.device,
            storage: region.storage,
            layout: region.layout,
        }
    }
}
