//! What an inner loop sees of an operand.

/// An inner loop reads at most this many neighbours together.
pub(crate) const MAX_GROUP: usize = 64;

/// Rows in host memory, each of which is dense or repeats one element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strip {
    pub(crate) first: *mut u8,
    /// The bytes from one row to the next.
    pub(crate) pitch: isize,
    /// Whether each row has only its first element, which stands for all its columns.
    pub(crate) repeats: bool,
    /// The bytes from an element to one that is worth asking for then, or 0 if none is.
    pub(crate) ahead: isize,
}

impl Strip {
    pub(crate) const UNUSED: Self = Self::dense(std::ptr::null_mut(), 0);

    #[inline(always)]
    pub(crate) const fn dense(first: *mut u8, pitch: isize) -> Self {
        Self {
            first,
            pitch,
            repeats: false,
            ahead: 0,
        }
    }

    /// The address of a row's first element.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> *mut u8 {
        self.first
            .wrapping_offset((row as isize).wrapping_mul(self.pitch))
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

impl<const N: usize> Tile<N> {
    /// One dense row of each operand.
    #[inline(always)]
    pub(crate) fn of_row(firsts: &[*mut u8; N], len: usize) -> Self {
        Self {
            strips: std::array::from_fn(|track| Strip::dense(firsts[track], 0)),
            height: 1,
            len,
            streams: false,
        }
    }
}
