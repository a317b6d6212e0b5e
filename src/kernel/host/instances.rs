//! What a kernel's loops are given, and how they go about it.

use std::cell::Cell;

use crate::kernel::fault::Failure;

/// An argument, for one run.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    /// Where the first instance's part starts.
    pub(super) first: *mut u8,
    /// The elements from there to the next instance's.
    pub(super) step: isize,
    /// The axes that an instance indexes.
    pub(super) shape: &'a [usize],
    pub(super) strides: &'a [isize],
    /// A scalar's parts.
    pub(super) bits: [u64; 2],
}

impl Slot<'_> {
    /// See [`Manner::is_dense`].
    #[inline]
    pub(super) fn is_dense(&self) -> bool {
        match (self.shape, self.strides) {
            ([outer @ .., _], [.., stride]) => *stride == 1 && !outer.contains(&0),
            _ => true,
        }
    }
}

/// A run of instances.
///
/// To be *valid*, each slot has its parameter's `loop_format`, an element's step is 1, and every
/// instance's parts are initialised and aligned. Those that are written are exclusive.
pub(super) struct Instances<'a> {
    pub(super) slots: &'a [Slot<'a>],
    /// At least 1.
    pub(super) len: usize,
    /// The first instance's, if the kernel uses it.
    pub(super) position: &'a [usize],
    /// The axis that they lie along.
    pub(super) axis: usize,
    /// Whether the first `&mut T` is better written past the cache.
    pub(super) streams: bool,
    /// The first failure, unless the loop is hasty.
    pub(super) failure: &'a Cell<Option<Failure>>,
}

/// How a loop runs its instances.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// Whether every last stride is 1, no other axis is empty, and the run is along the last axis that
    /// `position` names.
    pub(super) is_dense: bool,
    /// Whether it leaves out what went wrong. Noting that keeps a loop from being vectorised.
    pub(super) is_hasty: bool,
    /// Whether it is hasty, and the general loop replaces all that it writes.
    pub(super) can_give_up: bool,
    /// Only if it can give up.
    pub(super) takes_shortcuts: bool,
    pub(super) is_unrolled: bool,
    /// A bit for each array that a [stencil](super::stencil) may be reading.
    pub(super) probed: u32,
    /// Whether it heeds [`Instances::streams`].
    pub(super) can_stream: bool,
}

impl Manner {
    pub(super) const GENERAL: Self = Self {
        is_dense: false,
        is_hasty: false,
        can_give_up: false,
        takes_shortcuts: false,
        is_unrolled: false,
        probed: 0,
        can_stream: false,
    };
}
