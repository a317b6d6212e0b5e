//! Turns with managed memory, on GPUs that need them.

use cudarc::driver::sys::CUmemAttach_flags;

use super::driver;
use super::queue::Queue;
use crate::error::{Error, Result};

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
