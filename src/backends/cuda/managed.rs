//! What only managed memory has: hints, a budget, and turns on GPUs that need them.

use cudarc::driver::sys::{CUmem_advise, CUmemAttach_flags};
use parking_lot::Mutex;

use super::context::Context;
use super::device::Sealed;
use super::queue::Queue;
use super::{CudaManaged, driver, info};
use crate::buffer::BufferRef;
use crate::device::{Access, DeviceId, DeviceType};
use crate::element::Element;
use crate::error::{Error, Result};

/// How managed memory will be used. A device here is `cpu` or a `cuda:N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// Let each reader keep a copy. Writes become slow.
    ReadMostly,
    /// Undo [`ReadMostly`](Self::ReadMostly).
    NotReadMostly,
    /// Keep the pages on this device where possible.
    PreferredLocation(DeviceId),
    /// Undo [`PreferredLocation`](Self::PreferredLocation).
    NoPreferredLocation,
    /// Keep the pages mapped on this device, wherever they are.
    AccessedBy(DeviceId),
    /// Undo [`AccessedBy`](Self::AccessedBy).
    NotAccessedBy(DeviceId),
}

impl<T: Element> BufferRef<T, CudaManaged> {
    /// Queues a move of the pages to `cpu` or a `cuda:N`, which is faster than faulting
    /// them in. It does nothing on a GPU without concurrent managed access.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let managed = CudaManaged::new(0)?;
    /// let x = Buffer::from_slice(&managed, &[1.0f32; 1024])?;
    /// x.prefetch(managed.gpu().id())?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such device, or the driver fails.
    pub fn prefetch(&self, to: DeviceId) -> Result<()> {
        const OPERATION: &str = "prefetch managed memory";
        let device = driver_device(to, OPERATION)?;
        let Some((address, bytes)) = self.hinted_range() else {
            return Ok(());
        };
        let operands = [(&self.region().storage().tracker, Access::Read)];
        self.device().queue().submit(&operands, |stream| {
            // SAFETY: the range is live managed memory, whose contents do not change.
            unsafe { driver::cuMemPrefetchAsync(address, bytes, device, stream) }.check(OPERATION)
        })
    }

    /// Tells the driver how the pages will be used. It does nothing on a GPU without
    /// concurrent managed access.
    ///
    /// # Errors
    /// As [`prefetch`](Self::prefetch).
    pub fn advise(&self, advice: Advice) -> Result<()> {
        use CUmem_advise::*;
        const OPERATION: &str = "advise on managed memory";
        let (advice, device) = match advice {
            Advice::ReadMostly => (CU_MEM_ADVISE_SET_READ_MOSTLY, DeviceId::CPU),
            Advice::NotReadMostly => (CU_MEM_ADVISE_UNSET_READ_MOSTLY, DeviceId::CPU),
            Advice::PreferredLocation(device) => (CU_MEM_ADVISE_SET_PREFERRED_LOCATION, device),
            Advice::NoPreferredLocation => (CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, DeviceId::CPU),
            Advice::AccessedBy(device) => (CU_MEM_ADVISE_SET_ACCESSED_BY, device),
            Advice::NotAccessedBy(device) => (CU_MEM_ADVISE_UNSET_ACCESSED_BY, device),
        };
        let device = driver_device(device, OPERATION)?;
        let Some((address, bytes)) = self.hinted_range() else {
            return Ok(());
        };
        let _bound = self.device().queue().context.handle.bind()?;
        // SAFETY: the range is live managed memory, whose contents do not change.
        unsafe { driver::cuMemAdvise(address, bytes, advice, device) }.check(OPERATION)
    }

    fn hinted_range(&self) -> Option<(u64, usize)> {
        let (storage, span) = (self.region().storage(), self.region().layout().span());
        (!self.is_empty() && !storage.takes_turns())
            .then(|| (storage.address + span.start as u64, span.len()))
    }
}

fn driver_device(device: DeviceId, operation: &str) -> Result<i32> {
    const CU_DEVICE_CPU: i32 = -1;
    match (device.device_type(), usize::try_from(device.ordinal())) {
        (DeviceType::CPU, _) => Ok(CU_DEVICE_CPU),
        (DeviceType::CUDA | DeviceType::CUDA_MANAGED, Ok(ordinal)) => info::device_at(ordinal),
        _ => Err(Error::invalid(
            operation,
            format_args!("the device is {device}"),
            "cpu or cuda:N",
        )),
    }
}

/// Keeps a context's managed memory within what its card has free, since going
/// beyond that can stall the GPU for every process on it.
#[derive(Default)]
pub(super) struct Budget(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    live: usize,
    /// The most that was seen free since `live` was zero. Managed pages take up the
    /// card only once touched, so the driver's figure alone would admit any number of blocks.
    ceiling: usize,
}

impl Ledger {
    fn admits(&mut self, bytes: usize, free: usize) -> bool {
        self.ceiling = if self.live == 0 {
            free
        } else {
            self.ceiling.max(free)
        };
        bytes <= free.min(self.ceiling.saturating_sub(self.live))
    }
}

impl Budget {
    pub(super) fn spend(
        &self,
        context: &Context,
        bytes: usize,
        oversubscribe: bool,
        allocate: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut ledger = self.0.lock();
        if !oversubscribe && !ledger.admits(bytes, context.free_memory()?) {
            context.trim()?;
            if !ledger.admits(bytes, context.free_memory()?) {
                return Err(Error::out_of_memory(
                    context.label(DeviceType::CUDA_MANAGED),
                    bytes,
                ));
            }
        }
        allocate()?;
        ledger.live += bytes;
        Ok(())
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.0.lock().live -= bytes;
    }
}

/// What keeps a block on one side.
#[derive(Clone, Copy)]
pub(super) enum Holder {
    Guard,
    HostExport,
    DeviceExport,
}

/// Whose turn it is with a managed block, on a GPU without concurrent access.
///
/// There the host faults on any block that a running kernel could reach, whether or
/// not it does. A block that is attached to the host is out of every kernel's reach.
pub(super) struct Attachment {
    address: u64,
    on_device: bool,
    /// Indexed by [`Holder`].
    holders: [usize; 3],
}

impl Attachment {
    pub(super) fn on_host(address: u64) -> Self {
        Self {
            address,
            on_device: false,
            holders: [0; 3],
        }
    }

    pub(super) fn is_held_on_host(&self) -> bool {
        self.holders[Holder::Guard as usize] > 0 || self.holders[Holder::HostExport as usize] > 0
    }

    pub(super) fn must_move_to_device(&self) -> Result<bool> {
        if self.is_held_on_host() {
            let reason = "a host guard or a cpu export holds it, and this GPU lacks concurrent managed access";
            return Err(Error::access("use managed memory on the GPU", reason));
        }
        Ok(!self.on_device)
    }

    pub(super) fn must_move_to_host(&self) -> Result<bool> {
        if self.holders[Holder::DeviceExport as usize] > 0 {
            let reason = "it is exported to the GPU, which lacks concurrent managed access";
            return Err(Error::access("show managed memory to the host", reason));
        }
        Ok(self.on_device)
    }

    pub(super) fn move_to_device(&mut self, queue: &Queue) -> Result<()> {
        self.attach(queue, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL)?;
        self.on_device = true;
        Ok(())
    }

    /// No work on the block may be left.
    pub(super) fn move_to_host(&mut self, queue: &Queue) -> Result<()> {
        if self.on_device {
            self.attach(queue, CUmemAttach_flags::CU_MEM_ATTACH_HOST)?;
            self.on_device = false;
            // A wait that fails twice means a dead context, in which nothing runs.
            queue
                .synchronize()
                .inspect_err(|_| drop(queue.synchronize()))?;
        }
        Ok(())
    }

    pub(super) fn hold(&mut self, holder: Holder) {
        self.holders[holder as usize] += 1;
    }

    pub(super) fn let_go(&mut self, holder: Holder) {
        self.holders[holder as usize] -= 1;
    }

    pub(super) fn forget_guards(&mut self) {
        self.holders[Holder::Guard as usize] = 0;
    }

    fn attach(&self, queue: &Queue, flags: CUmemAttach_flags) -> Result<()> {
        let _bound = queue.bind()?;
        // SAFETY: the address starts a live managed block, and a length of 0 means all of it.
        unsafe { driver::cuStreamAttachMemAsync(queue.raw(), self.address, 0, flags as u32) }
            .check("hand over managed memory")
    }
}

#[cfg(test)]
mod tests {
    use super::Ledger;

    #[test]
    fn untouched_blocks_count_against_free_memory() {
        let mut ledger = Ledger::default();
        assert!(ledger.admits(60, 100));
        ledger.live = 60;
        assert!(!ledger.admits(60, 100));
        assert!(ledger.admits(40, 100));
    }

    #[test]
    fn touched_blocks_are_not_counted_twice() {
        let mut ledger = Ledger::default();
        assert!(ledger.admits(60, 100));
        ledger.live = 60;
        assert!(ledger.admits(40, 40));
        assert!(!ledger.admits(41, 40));
    }
}
