//! One stretch of host memory, ours or borrowed.

use std::alloc::Layout;
use std::ptr::{self, NonNull};

use super::block::Block;
use super::pool;
use crate::element::MAX_ALIGN;

/// The memory of a buffer on [`Cpu`](super::Cpu).
pub struct Storage {
    start: NonNull<u8>,
    bytes: usize,
    /// `None` if the memory is someone else's, or empty.
    block: Option<Block>,
}

// SAFETY: it is plain memory, and buffers decide who may read and write it.
unsafe impl Send for Storage {}
// SAFETY: a shared reference gives out only the address.
unsafe impl Sync for Storage {}

impl Storage {
    #[inline]
    pub(super) fn allocate(request: Layout) -> Option<Self> {
        if request.size() == 0 {
            return NonNull::new(ptr::without_provenance_mut(MAX_ALIGN))
                .map(|start| Self::borrowed(start, 0));
        }
        let block = pool::take(request)?;
        Some(Self {
            start: block.start(),
            bytes: request.size(),
            block: Some(block),
        })
    }

    #[inline]
    pub(super) fn borrowed(start: NonNull<u8>, bytes: usize) -> Self {
        Self {
            start,
            bytes,
            block: None,
        }
    }

    /// The address of byte 0.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline]
    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Moves our own memory into a vector, after some padding.
    ///
    /// # Safety
    /// All of it is initialised. On success the storage is only dropped.
    #[cfg_attr(not(feature = "ndarray"), expect(dead_code))]
    pub(crate) unsafe fn take_vec<T: bytemuck::Pod>(&mut self) -> Option<Vec<T>> {
        // SAFETY: the caller's contract.
        let converted = unsafe { self.block.take()?.into_vec(self.bytes) };
        converted.map_err(|block| self.block = Some(block)).ok()
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            pool::put(block);
        }
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Storage({} bytes at {:p})", self.bytes, self.start)
    }
}
