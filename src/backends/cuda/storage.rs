//! One block of CUDA memory: how it is obtained and shown to the host.

use std::ffi::c_void;
use std::fmt;
use std::ptr::{self, NonNull};
use std::sync::{Arc, MutexGuard};

use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUmemAttach_flags};

use super::attachment::{Attachment, Holder};
use super::driver::{self, PROCESS};
use super::queue::Queue;
use super::usage::{Usage, Uses};
use crate::device::{Access, DeviceType};
use crate::dlpack::custody::Keeper;
use crate::element::MAX_ALIGN;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Device,
    Pinned,
    Managed,
}

/// How a block is given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Release {
    /// It is empty, or another library's.
    Never,
    InStream,
    Device,
    Pinned,
    Managed,
}

/// The memory behind a buffer on [`Cuda`](super::Cuda), [`CudaPinned`](super::CudaPinned)
/// or [`CudaManaged`](super::CudaManaged).
pub struct Storage {
    /// The same on the host and on every GPU. Zero for an empty block.
    pub(super) address: u64,
    pub(super) bytes: usize,
    pub(super) kind: Kind,
    pub(super) release: Release,
    pub(super) usage: Usage,
    /// A stream of the context that the block belongs to.
    pub(super) home: Arc<Queue>,
    /// What keeps an import valid, if its drop need not wait.
    pub(super) keeper: Option<Keeper>,
}

impl Storage {
    fn new(
        queue: &Arc<Queue>,
        (address, bytes): (u64, usize),
        kind: Kind,
        release: Release,
        uses: Uses,
    ) -> Self {
        Self {
            address,
            bytes,
            kind,
            release,
            usage: Usage::new(uses),
            home: Arc::clone(queue),
            keeper: None,
        }
    }

    pub(super) fn empty(queue: &Arc<Queue>, kind: Kind) -> Result<Self> {
        PROCESS.check()?;
        Ok(Self::new(
            queue,
            (0, 0),
            kind,
            Release::Never,
            Uses::default(),
        ))
    }

    /// Memory from elsewhere, which is ready after what `queue` holds.
    ///
    /// # Safety
    /// `address` is memory of that kind, which `queue`'s context can use while the
    /// result lives and may then release that way.
    pub(super) unsafe fn adopt(
        queue: &Arc<Queue>,
        (address, bytes): (u64, usize),
        kind: Kind,
        release: Release,
    ) -> Self {
        Self::new(queue, (address, bytes), kind, release, Uses::after(queue))
    }

    pub(super) fn device(queue: &Arc<Queue>, bytes: usize) -> Result<Self> {
        let context = &queue.context;
        if bytes > context.info.memory_bytes {
            return Err(Error::out_of_memory(context.id(), bytes));
        }
        let _bound = queue.bind()?;
        let mut address = 0;
        let Some(pool) = &context.pool else {
            // SAFETY: `address` is writable, and a context is current.
            unsafe { driver::cuMemAlloc_v2(&mut address, bytes) }
                .check_allocation(context.id(), bytes)?;
            return Ok(Self::new(
                queue,
                (address, bytes),
                Kind::Device,
                Release::Device,
                Uses::default(),
            ));
        };
        queue.free_quarantined();
        let mut allocate = || {
            // SAFETY: `address` is writable, and the pool and the stream are alive.
            unsafe { driver::cuMemAllocFromPoolAsync(&mut address, bytes, pool.raw, queue.raw()) }
                .check_allocation(context.id(), bytes)
        };
        allocate().or_else(|error| match error {
            // Frees that are still queued on other streams may make room.
            Error::OutOfMemory { .. } => context.trim().and_then(|()| allocate()),
            _ => Err(error),
        })?;
        Ok(Self::new(
            queue,
            (address, bytes),
            Kind::Device,
            Release::InStream,
            Uses::after(queue),
        ))
    }

    pub(super) fn pinned(queue: &Arc<Queue>, bytes: usize) -> Result<Self> {
        let context = &queue.context;
        let _bound = context.handle.bind()?;
        let mut pointer = ptr::null_mut();
        let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        let mut allocate = || {
            // SAFETY: `pointer` is writable, and a context is current.
            let mut status = unsafe { driver::cuMemHostAlloc(&mut pointer, bytes, flags) };
            if status.code == driver::Status::INVALID_VALUE {
                // The size is the only argument that can be at fault.
                status.code = driver::Status::OUT_OF_MEMORY;
            }
            status.check_allocation(context.label(DeviceType::CUDA_PINNED), bytes)
        };
        // Only a large block can fail for want of what the pools hold.
        match bytes >= 256 << 10 {
            true => crate::device::pool::reclaiming(allocate)?,
            false => allocate()?,
        }
        let address = pointer.expose_provenance() as u64;
        Ok(Self::new(
            queue,
            (address, bytes),
            Kind::Pinned,
            Release::Pinned,
            Uses::for_host(None),
        ))
    }

    pub(super) fn managed(queue: &Arc<Queue>, bytes: usize, oversubscribe: bool) -> Result<Self> {
        let context = &queue.context;
        let label = context.label(DeviceType::CUDA_MANAGED);
        if !context.info.supports_managed {
            let reason = format_args!("{} has none", context.info.name);
            return Err(Error::unsupported("allocate managed memory", reason));
        }
        let concurrent = context.info.supports_concurrent_managed;
        let flags = match concurrent {
            true => CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL,
            false => CUmemAttach_flags::CU_MEM_ATTACH_HOST,
        };
        let _bound = context.handle.bind()?;
        let spend = || {
            let free = (!oversubscribe).then(|| context.handle.free_memory());
            context.managed.spend(bytes, free.transpose()?)
        };
        if !spend()? && !context.trim().and_then(|()| spend())? {
            return Err(Error::out_of_memory(label, bytes));
        }
        let mut address = 0;
        // SAFETY: `address` is writable, and a context is current.
        unsafe { driver::cuMemAllocManaged(&mut address, bytes, flags as u32) }
            .check_allocation(label, bytes)
            .inspect_err(|_| context.managed.refund(bytes))?;
        let uses = Uses::for_host((!concurrent).then(|| Attachment::on_host(address)));
        Ok(Self::new(
            queue,
            (address, bytes),
            Kind::Managed,
            Release::Managed,
            uses,
        ))
    }

    #[inline]
    pub(super) fn pointer(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.address as usize)
    }

    #[inline]
    pub(super) fn alignment(&self) -> usize {
        1 << (self.address | MAX_ALIGN as u64).trailing_zeros()
    }

    /// Whether the host and the GPU must take turns with this block.
    #[inline]
    pub(super) fn takes_turns(&self) -> bool {
        self.kind == Kind::Managed && !self.home.context.info.supports_concurrent_managed
    }

    /// Whether the host has its turn, and will not give it up.
    pub(super) fn is_held_on_host(&self) -> bool {
        let is_held = |uses: &Uses| {
            uses.attachment
                .as_ref()
                .is_some_and(Attachment::is_held_on_host)
        };
        self.takes_turns() && self.usage.lock().is_ok_and(|uses| is_held(&uses))
    }

    /// Waits until the host may access the block. If it takes turns, the turn lasts
    /// while the lock that is returned is held.
    pub(super) fn turn_for_host(&self, access: Access) -> Result<Option<MutexGuard<'_, Uses>>> {
        const OPERATION: &str = "show CUDA memory to the host";
        if self.kind == Kind::Device {
            return Err(Error::access(OPERATION, "it is device memory"));
        }
        let mut uses = self.usage.lock()?;
        if !self.takes_turns() || self.address == 0 {
            return uses.wait(access).map(|()| None);
        }
        if let Some(attachment) = &uses.attachment
            && attachment.must_move_to_host()?
        {
            uses.wait(Access::Write)?;
        }
        let Some(attachment) = &mut uses.attachment else {
            let reason = "this GPU lacks concurrent managed access and the memory is imported, \
                          so any running kernel would make the host fault; copy it";
            return Err(Error::access(OPERATION, reason));
        };
        attachment.move_to_host(&self.home)?;
        Ok(Some(uses))
    }

    /// Waits until the host may access the block, and keeps it so until [`let_go`](Self::let_go).
    pub(super) fn hold_on_host(&self, access: Access, holder: Holder) -> Result<()> {
        if let Some(mut uses) = self.turn_for_host(access)?
            && let Some(attachment) = &mut uses.attachment
        {
            attachment.hold(holder);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn let_go(&self, holder: Holder) {
        if self.takes_turns()
            && let Ok(mut uses) = self.usage.lock()
            && let Some(attachment) = &mut uses.attachment
        {
            attachment.let_go(holder);
        }
    }

    /// As [`hold_on_host`](Self::hold_on_host), for a guard over a block that is not empty.
    pub(super) fn map(&self, access: Access) -> Result<NonNull<u8>> {
        self.hold_on_host(access, Holder::Guard)?;
        Ok(NonNull::new(self.pointer().cast()).unwrap_or(NonNull::dangling()))
    }

    /// Gives up the block without freeing it or waiting for it.
    pub(super) fn leak(mut self) {
        self.address = 0;
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage")
            .field("kind", &self.kind)
            .field("address", &self.pointer())
            .finish_non_exhaustive()
    }
}
