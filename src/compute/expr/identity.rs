//! Names for the constants and variables of a tree.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

/// Tells a constant or variable from all but its own copies.
///
/// Comparing constants by value instead would make the program depend on the values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(u32);

impl Identity {
    /// For constants that are part of an operation, which their values tell apart.
    pub(super) const FIXED: Self = Self(u32::MAX);

    /// Unique among all threads, since a name is all that tells variables apart.
    #[inline]
    pub(super) fn of_variable() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Unique on this thread, which is cheaper, and enough together with the value.
    #[inline]
    pub(super) fn of_constant() -> Self {
        thread_local!(static NEXT: Cell<u32> = const { Cell::new(0) });
        Self(NEXT.replace(NEXT.get().wrapping_add(1)))
    }
}
