//! A stream-ordered memory pool.

use std::ptr;

use cudarc::driver::sys::{CUmemPool_attribute::*, CUmemoryPool};

use super::driver::{self, Grant, PoolProperties};
use super::handle::Handle;
use super::quarantine::Quarantine;
use crate::error::{Error, Result};

/// A pool keeps idle memory while it holds less than this part of the card.
const KEPT_FRACTION: usize = 4;
/// This part of that may be in quarantine.
const QUARANTINED_FRACTION: usize = 4;

/// A pool of our own, so that the settings of the device's default pool, which
/// other libraries use, stay as they are.
pub(super) struct Pool {
    pub(super) raw: CUmemoryPool,
    pub(super) quarantine: Quarantine,
    context: Handle,
}

// SAFETY: the driver lets any number of threads use a pool.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    pub(super) fn new(context: Handle, device: i32, memory_bytes: usize) -> Result<Self> {
        let _bound = context.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable, and the properties are read during the call.
        unsafe { driver::cuMemPoolCreate(&mut raw, &PoolProperties::on(device)) }
            .check("create a memory pool")?;
        let pool = Self {
            raw,
            quarantine: Quarantine::new(context),
            context,
        };
        pool.set_limit(memory_bytes / KEPT_FRACTION)?;
        Ok(pool)
    }

    pub(super) fn set_limit(&self, bytes: usize) -> Result<()> {
        let _bound = self.context.bind()?;
        self.quarantine.set_limit(bytes / QUARANTINED_FRACTION);
        let mut bytes = bytes as u64;
        // SAFETY: the pool is alive, and this attribute is a `u64`.
        unsafe {
            driver::cuMemPoolSetAttribute(
                self.raw,
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut bytes).cast(),
            )
        }
        .check("limit a memory pool")
    }

    pub(super) fn idle_bytes(&self) -> Result<usize> {
        let _bound = self.context.bind()?;
        if driver::version().is_some_and(|version| version < 11030) {
            let reason = "a driver for CUDA 11.3 or later is needed to measure it";
            return Err(Error::unavailable(
                "the size of the CUDA memory pool",
                reason,
            ));
        }
        let get = |attribute| {
            let mut bytes = 0u64;
            // SAFETY: the pool is alive, and both attributes are a `u64`.
            unsafe { driver::cuMemPoolGetAttribute(self.raw, attribute, (&raw mut bytes).cast()) }
                .check("measure a memory pool")
                .map(|()| bytes as usize)
        };
        let (reserved, used) = (
            get(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
            get(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
        );
        Ok(reserved.saturating_sub(used) + self.quarantine.bytes())
    }

    /// Waits for the context, since a block is idle only once the host has seen its free happen.
    pub(super) fn trim(&self) -> Result<()> {
        let _bound = self.context.bind()?;
        // SAFETY: the blocks are ours, and no work on them is left.
        let free = |address| unsafe { driver::cuMemFree_v2(address) };
        self.quarantine.empty(free)?;
        // SAFETY: the pool is alive.
        unsafe { driver::cuMemPoolTrimTo(self.raw, 0) }.check("trim a memory pool")
    }

    /// Peer access between contexts does not cover pooled memory.
    pub(super) fn share_with(&self, device: i32) -> Result<()> {
        let _bound = self.context.bind()?;
        // SAFETY: the pool is alive, and one grant is read during the call.
        unsafe { driver::cuMemPoolSetAccess(self.raw, &Grant::to(device), 1) }
            .check("enable peer access")
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours. The driver keeps it until its last block is freed.
        self.context
            .release(|| unsafe { driver::cuMemPoolDestroy(self.raw) });
    }
}
