//! Where the stepper keeps values.

use crate::compute::expr::INDEX_SLOT;

/// The arrays that a block of work touches: the inputs, the output and the scratch memory.
pub(super) type Arrays = [*mut u8; SCRATCH + 1];

pub(super) const OUTPUT: usize = INDEX_SLOT + 1;
pub(super) const SCRATCH: usize = OUTPUT + 1;

/// One value for each element of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    /// A position in [`Arrays`].
    pub(super) array: usize,
    /// In bytes.
    pub(super) offset: usize,
}

impl Place {
    pub(super) const fn start_of(array: usize) -> Self {
        Self { array, offset: 0 }
    }

    #[inline(always)]
    pub(super) fn address(self, arrays: &Arrays) -> *mut u8 {
        arrays[self.array].wrapping_add(self.offset)
    }
}
