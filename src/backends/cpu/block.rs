//! Aligned host memory from the global allocator.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::device::pool::Pooled;
use crate::element::MAX_ALIGN;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// From this size, a page of padding adds at most an eighth.
const EIGHT_PAGES: usize = 8 * PAGE;

/// An allocation with an aligned part of at least `capacity` bytes.
///
/// It is over-allocated at the element's own alignment rather than allocated at the
/// larger one, which lets a `Vec` take it over.
pub(super) struct Block {
    base: NonNull<u8>,
    layout: Layout,
    padding: usize,
    capacity: usize,
    spare_page: Option<SparePage>,
}

// SAFETY: it is plain memory with one owner.
unsafe impl Send for Block {}
// SAFETY: a shared reference gives out only the address.
unsafe impl Sync for Block {}

impl Block {
    /// Uninitialised memory, or `None` if the system has not that much.
    pub(super) fn new(request: Layout) -> Option<Self> {
        let capacity = request.size().next_multiple_of(MAX_ALIGN);
        // OpenCL drivers share host memory without a copy only if it starts a page.
        let (boundary, spare_page) = match capacity {
            HUGE_PAGE.. => (HUGE_PAGE, None),
            EIGHT_PAGES.. => (PAGE, None),
            PAGE.. => SparePage::claim().map_or((MAX_ALIGN, None), |page| (PAGE, Some(page))),
            _ => (MAX_ALIGN, None),
        };
        let layout = Layout::from_size_align(capacity + boundary, request.align()).ok()?;
        // SAFETY: the size is at least `boundary`, so not zero.
        let base = NonNull::new(unsafe { alloc::alloc(layout) })?;
        let padding = base.addr().get().wrapping_neg() % boundary;
        let block = Self {
            base,
            layout,
            padding,
            capacity,
            spare_page,
        };
        if boundary == HUGE_PAGE {
            huge_pages::request(block.start(), capacity - capacity % HUGE_PAGE);
        }
        Some(block)
    }

    #[inline]
    pub(super) fn start(&self) -> NonNull<u8> {
        // SAFETY: the padding is less than the boundary that was added to the size.
        unsafe { self.base.add(self.padding) }
    }

    pub(super) fn element_align(&self) -> usize {
        self.layout.align()
    }

    /// The block as a vector of padding followed by `bytes` of data.
    /// Handed back if a `Vec<T>` could not free it.
    ///
    /// # Safety
    /// The first `bytes` bytes from `start` are initialised.
    pub(super) unsafe fn into_vec<T: bytemuck::Pod>(
        mut self,
        bytes: usize,
    ) -> Result<Vec<T>, Self> {
        let size = size_of::<T>();
        let is_whole = self.layout.size().is_multiple_of(size) && self.padding.is_multiple_of(size);
        if self.layout.align() != align_of::<T>() || !is_whole {
            return Err(self);
        }
        self.spare_page = None;
        let block = ManuallyDrop::new(self);
        let (len, capacity) = ((block.padding + bytes) / size, block.layout.size() / size);
        // SAFETY: the global allocator made it with the layout of `capacity` `T`s, and once
        // the padding is zeroed the first `len` are initialised.
        unsafe {
            block.base.write_bytes(0, block.padding);
            Ok(Vec::from_raw_parts(
                block.base.cast().as_ptr(),
                len,
                capacity,
            ))
        }
    }
}

impl Pooled for Block {
    #[inline]
    fn capacity(&self) -> usize {
        self.capacity
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
    }
}

/// The right to pad a short block by a page, which can double its size. Only so many are
/// out at once, so that a program with a great many such blocks packs the rest tightly.
struct SparePage;

static SPARE_PAGES: AtomicUsize = AtomicUsize::new(1024);

impl SparePage {
    fn claim() -> Option<Self> {
        let claimed = SPARE_PAGES.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        claimed.ok().map(|_| Self)
    }
}

impl Drop for SparePage {
    fn drop(&mut self) {
        SPARE_PAGES.fetch_add(1, Relaxed);
    }
}

#[cfg(target_os = "linux")]
mod huge_pages {
    /// Page faults dominate the first use of a large block; huge pages cut them 512-fold.
    pub(super) fn request(start: std::ptr::NonNull<u8>, bytes: usize) {
        // SAFETY: this advice changes no contents, and a refusal costs only speed.
        unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
mod huge_pages {
    pub(super) fn request(_start: std::ptr::NonNull<u8>, _bytes: usize) {}
}
