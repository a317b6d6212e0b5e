//! The memory that a thread stages its tiles in.

use std::cell::Cell;

use crate::device::staged::host_vec;
use crate::error::Result;
use crate::simd::{CACHE_LINE, Line};

thread_local! {
    /// Kept between calls, since fresh pages would cost more than a small operation.
    static SPARE: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// Places are reserved first, and then allocated together.
pub(crate) struct Scratch {
    bytes: usize,
    memory: Vec<Line>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self {
            bytes: 0,
            memory: Vec::new(),
        }
    }

    /// The offset of a new place, which starts a cache line.
    pub(crate) fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(CACHE_LINE);
        offset
    }

    /// The address of offset 0. The places are uninitialised, and last until `self` is dropped.
    pub(crate) fn allocate(&mut self) -> Result<*mut u8> {
        // An exiting thread may have no spare left.
        self.memory = SPARE.try_with(Cell::take).unwrap_or_default();
        if self.memory.capacity() < self.bytes / CACHE_LINE {
            self.memory = Vec::new();
            self.memory = host_vec(self.bytes / CACHE_LINE)?;
        }
        Ok(self.memory.as_mut_ptr().cast())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.memory)));
    }
}
