//! What an inner loop sees of an operand.

/// An inner loop reads at most this many neighbours together.
pub(crate) const MAX_GROUP: usize = 64;

/// Rows in host memory, each of which is dense or repeats one element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strip {
    pub(crate) first: *mut u8,
    /// The bytes from one row to the next.
    pub(crate) pitch: isize,
    /// All ones, or 0 if a row is copies of the element that stands for all its columns: as many as
    /// the inner loop reads together.
    pub(crate) mask: usize,
}

impl Strip {
    pub(crate) const UNUSED: Self = Self::dense(std::ptr::null_mut(), 0);

    #[inline(always)]
    pub(crate) const fn dense(first: *mut u8, pitch: isize) -> Self {
        Self {
            first,
            pitch,
            mask: usize::MAX,
        }
    }

    /// The address of a group of elements of `size` bytes.
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize, size: usize) -> *mut u8 {
        let row = self
            .first
            .wrapping_offset((row as isize).wrapping_mul(self.pitch));
        row.wrapping_add((column & self.mask) * size)
    }
}

/// A strip for each of `N` operands, and how much of them there is: at least one element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile<const N: usize> {
    pub(crate) strips: [Strip; N],
    pub(crate) height: usize,
    pub(crate) len: usize,
    /// Whether the work overflows the cache, so that inputs are better asked for early, and outputs
    /// written past it. The caller finishes the streaming.
    pub(crate) streams: bool,
}
