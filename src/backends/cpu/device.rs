//! The `Cpu` value and its memory operations.

use std::alloc;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use super::{Storage, copy, pool};
use crate::device::pool::Clear;
use crate::device::{Access, Device, DeviceType, HostAccess, PoolStats, Region};
use crate::error::{Error, Result};

/// The host processor and its ordinary memory.
///
/// A value holds only settings, and all values share one pool, so buffers from any
/// two can be used together. An operation follows the settings of the buffer that
/// it writes, and a new one takes those of the first input.
/// Every call is complete when it returns.
///
/// ```
/// # use devbuf::prelude::*;
/// let x = Buffer::<f32, _>::zeros(&Cpu::new().with_threads(1), &[100])?;
/// assert_eq!(x.host()?.as_ptr().addr() % 64, 0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu {
    threads: u32,
    portable: bool,
}

impl Cpu {
    /// Uses every core for large work, and the widest vector code that the processor has.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::full(&Cpu::new(), &[2], 7)?.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub const fn new() -> Self {
        Self {
            threads: 0,
            portable: false,
        }
    }

    /// Uses at most `threads` threads for one operation; 0 means one for each core.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Cpu::new().with_threads(2).threads(), 2);
    /// ```
    #[doc(alias = "set_num_threads")]
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads.try_into().unwrap_or(u32::MAX);
        self
    }

    /// Evaluates expressions with only the instructions that the build's target
    /// guarantees, as a processor with no vector extensions would.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert!(Cpu::new().portable().is_portable());
    /// ```
    #[must_use]
    pub const fn portable(mut self) -> Self {
        self.portable = true;
        self
    }

    /// The limit from [`with_threads`](Self::with_threads).
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Cpu::new().threads(), 0);
    /// ```
    #[inline]
    pub const fn threads(&self) -> usize {
        self.threads as usize
    }

    /// Whether [`portable`](Self::portable) was chosen.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert!(!Cpu::new().is_portable());
    /// ```
    #[inline]
    pub const fn is_portable(&self) -> bool {
        self.portable
    }

    /// The state of the process-wide pool, which keeps up to 64 freed blocks of
    /// 256 KiB or more.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// drop(Buffer::full(&Cpu::new(), &[1 << 20], 7u8)?);
    /// assert_eq!(Cpu::new().pool_stats().cached_blocks, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn pool_stats(&self) -> PoolStats {
        pool::shared().stats()
    }

    /// Returns the pool's blocks to the system.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # drop(Buffer::full(&Cpu::new(), &[1 << 20], 7u8)?);
    /// Cpu::new().clear_pool();
    /// assert_eq!(Cpu::new().pool_stats().cached_bytes, 0);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "empty_cache")]
    pub fn clear_pool(&self) {
        pool::shared().clear();
    }

    /// Sets how much the pool may keep. It starts at 512 MiB, and 0 turns it off.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// Cpu::new().set_pool_limit(64 << 20);
    /// assert_eq!(Cpu::new().pool_stats().limit_bytes, 64 << 20);
    /// ```
    pub fn set_pool_limit(&self, bytes: usize) {
        pool::set_limit(bytes);
    }
}

#[inline]
fn first_element(region: Region<'_, Cpu>) -> *mut u8 {
    region
        .storage()
        .as_ptr()
        .wrapping_add(region.layout().offset())
}

// SAFETY: every call finishes before it returns, and touches only the bytes it is given.
unsafe impl Device for Cpu {
    type Storage = Storage;

    const DEVICE_TYPE: DeviceType = DeviceType::CPU;

    #[inline]
    fn same_context(&self, _other: &Self) -> bool {
        true
    }

    #[inline]
    fn allocate(&self, bytes: usize) -> Result<Storage> {
        self.allocate_for(bytes, 1)
    }

    #[inline]
    fn allocate_for(&self, bytes: usize, element_align: usize) -> Result<Storage> {
        let request = alloc::Layout::from_size_align(bytes, element_align).ok();
        request
            .and_then(Storage::allocate)
            .ok_or_else(|| Error::out_of_memory(self.id(), bytes))
    }

    #[inline]
    unsafe fn write(&self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the range is within the storage and exclusive, so `bytes` is elsewhere.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), storage.as_ptr().add(offset), bytes.len())
        };
        Ok(())
    }

    #[inline]
    unsafe fn read(
        &self,
        storage: &Storage,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let target = bytes.as_mut_ptr().cast();
        // SAFETY: the range is within the storage, and `bytes` is exclusive, so elsewhere.
        unsafe { ptr::copy_nonoverlapping(storage.as_ptr().add(offset), target, bytes.len()) };
        Ok(())
    }

    unsafe fn copy(&self, target: Region<'_, Self>, source: Region<'_, Self>) -> Result<()> {
        let from = (first_element(source).cast_const(), Some(source.layout()));
        // SAFETY: the trait's contract is that of `copy`.
        unsafe {
            copy::copy(
                self.threads(),
                (first_element(target), target.layout()),
                from,
            )
        };
        Ok(())
    }

    unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
        assert_eq!(pattern.len(), target.layout().element_size());
        let to = (first_element(target), target.layout());
        // SAFETY: the trait's contract is that of `copy`, with `pattern` as the one element.
        unsafe { copy::copy(self.threads(), to, (pattern.as_ptr(), None)) };
        Ok(())
    }

    #[inline]
    fn alignment(&self, storage: &Storage) -> usize {
        1 << storage.start().addr().trailing_zeros()
    }

    #[inline]
    unsafe fn wrap_host(&self, address: NonNull<u8>, bytes: usize) -> Option<Storage> {
        Some(Storage::borrowed(address, bytes))
    }

    #[inline]
    fn host_address(&self, storage: &Storage) -> Option<NonNull<u8>> {
        Some(storage.start())
    }
}

// SAFETY: the memory is always addressable, and no work is ever queued.
unsafe impl HostAccess for Cpu {
    #[inline]
    unsafe fn map(&self, storage: &Storage, _access: Access) -> Result<NonNull<u8>> {
        Ok(storage.start())
    }
}
