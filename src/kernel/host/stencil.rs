//! Finds the part of a run in which a stencil needs no checks along the run.
//!
//! A checked neighbour is a masked load, and with AVX2 its mask costs more than the arithmetic.

use std::hint::assert_unchecked;
use std::ops::Range;

/// The furthest neighbour whose check is removed.
const REACH: usize = 4;

/// The most arrays whose checks are removed.
const ARRAYS: usize = 4;

/// The instances that are at least [`REACH`] from both ends of some arrays' last axes.
pub(super) struct Interior {
    inside: Range<usize>,
    len: usize,
    /// The first instance's position along the run.
    origin: usize,
    axes: [Option<usize>; ARRAYS],
}

impl Interior {
    /// `axes` has the lengths of those axes. With none, no instance is inside.
    #[inline(always)]
    pub(super) fn new(len: usize, origin: usize, axes: [Option<usize>; ARRAYS]) -> Self {
        let least = axes.iter().flatten().copied().min().unwrap_or(0);
        let instance = |position: usize| position.saturating_sub(origin).min(len);
        Self {
            inside: instance(REACH)..instance(least.saturating_sub(REACH)),
            len,
            origin,
            axes,
        }
    }

    /// The end of the instances from `start` that are all inside or all outside, and which they are.
    #[inline(always)]
    pub(super) fn stretch(&self, start: usize) -> (usize, bool) {
        match start {
            _ if self.inside.contains(&start) => (self.inside.end, true),
            _ if start < self.inside.end => (self.inside.start, false),
            _ => (self.len, false),
        }
    }

    /// # Safety
    /// The instance is inside.
    #[inline(always)]
    pub(super) unsafe fn assume_neighbours(&self, instance: usize) {
        let position = self.origin + instance;
        // The compiler would delete a loop that only made assumptions.
        macro_rules! assume_in_range {
            ($($array:literal)*) => {$(
                if let Some(len) = self.axes[$array] {
                    assume_in_range!(len: -4 -3 -2 -1 0 1 2 3 4);
                }
            )*};
            ($len:ident: $($offset:literal)*) => {$(
                assert_unchecked(position.wrapping_add_signed($offset) < $len);
            )*};
        }
        // SAFETY: the caller's promise, and no offset is beyond the reach.
        unsafe {
            assume_in_range!(0 1 2 3);
        }
    }
}
