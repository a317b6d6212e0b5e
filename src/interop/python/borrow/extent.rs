//! The memory that a borrow covers.

/// The bytes from a tensor's lowest element to the end of its highest.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Extent {
    /// The handle that the range is an offset into, or [`Extent::ADDRESSES`].
    pub(super) space: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Extent {
    /// Device labels play no part, as one address can go under several.
    pub(super) const ADDRESSES: usize = 0;
}
