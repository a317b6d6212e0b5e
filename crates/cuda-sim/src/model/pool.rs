//! The books of stream-ordered pools, and of each device's free memory.

use std::collections::BTreeSet;

use super::Driver;
use super::memory::Kind;
use super::table::{Handle, Table};
use crate::config::CONFIG;
use crate::error::{Result, Status, require};

#[derive(Default)]
pub struct Pool {
    pub device: usize,
    /// The thread that made it. `None` for a device's default pool.
    pub creator: Option<u64>,
    /// Destroyed by its user, with allocations still to be freed.
    pub destroyed: bool,
    /// Zero for no limit.
    max_size: usize,
    pub release_threshold: usize,
    /// The three `CU_MEMPOOL_ATTR_REUSE_*` switches, which change nothing here.
    pub reuse: [i32; 3],
    /// Other devices whose kernels may touch its memory.
    pub peers: BTreeSet<usize>,
    pub used: usize,
    pub used_high: usize,
    pub reserved: usize,
    pub reserved_high: usize,
}

impl Pool {
    pub fn new(device: usize, creator: Option<u64>, max_size: usize) -> Self {
        Self {
            device,
            creator,
            max_size,
            reuse: [1; 3],
            ..Self::default()
        }
    }

    pub fn trim(&mut self, keep: usize) {
        self.reserved = self.reserved.min(keep).max(self.used);
    }
}

impl Driver {
    pub fn pool(&mut self, handle: Handle) -> Result<&mut Pool> {
        let pool = self.pools.get_mut(handle)?;
        if pool.destroyed {
            Err(Table::<Pool>::stale(handle))
        } else {
            Ok(pool)
        }
    }

    fn pools_on(&self, device: usize) -> impl Iterator<Item = &Pool> {
        self.pools
            .iter()
            .map(|(_, pool)| pool)
            .filter(move |pool| pool.device == device)
    }

    pub fn free_memory(&self, device: usize) -> usize {
        let reserved: usize = self.pools_on(device).map(|pool| pool.reserved).sum();
        CONFIG
            .memory
            .saturating_sub(self.devices[device].used + reserved)
    }

    pub fn idle_pool_memory(&self, device: usize) -> usize {
        self.pools_on(device)
            .map(|pool| pool.reserved - pool.used)
            .sum()
    }

    /// Takes back what pools hold idle if `size` bytes would not fit otherwise.
    pub fn make_room(&mut self, device: usize, size: usize) -> Result {
        if size > self.free_memory(device) {
            self.pools
                .values_mut()
                .filter(|pool| pool.device == device)
                .for_each(|pool| pool.trim(0));
        }
        require(size <= self.free_memory(device), Status::OUT_OF_MEMORY)
    }

    pub fn take_from_pool(&mut self, handle: Handle, size: usize) -> Result {
        let pool = self.pool(handle)?;
        let used = pool.used.saturating_add(size);
        require(
            pool.max_size == 0 || used <= pool.max_size,
            Status::OUT_OF_MEMORY,
        )?;
        if used > pool.reserved {
            pool.trim(0);
            let device = pool.device;
            self.make_room(device, size)?;
        }
        let pool = self.pool(handle)?;
        pool.used = used;
        pool.used_high = pool.used_high.max(used);
        pool.reserved = pool.reserved.max(used);
        pool.reserved_high = pool.reserved_high.max(pool.reserved);
        Ok(())
    }

    pub fn return_to_pool(&mut self, handle: Handle, size: usize) -> Result {
        self.pools.get_mut(handle)?.used -= size;
        self.drop_destroyed_pools();
        Ok(())
    }

    pub fn drop_destroyed_pools(&mut self) {
        self.pools
            .retain(|_, pool| !pool.destroyed || pool.used > 0);
    }

    pub fn allocate_in_stream(&mut self, pool: Handle, size: usize, stream: Handle) -> Result<u64> {
        require(CONFIG.pools, Status::NOT_SUPPORTED)?;
        if size == 0 {
            return Ok(0);
        }
        let stamp = self.enqueue(stream, &[], 0, |_, _| Ok(()))?;
        let allocation = self.allocate(Kind::Pooled(pool), size)?;
        allocation.allocated_by = Some(stamp);
        Ok(allocation.start)
    }
}
