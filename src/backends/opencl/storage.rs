//! Blocks of memory: how they are made, and how each kind is let go.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, mem};

use cl3::command_queue::{enqueue_migrate_mem_object, finish};
use cl3::ext::{self as cl, cl_mem, cl_mem_flags};
use cl3::memory::create_buffer;
use parking_lot::Mutex;

use super::Granularity;
use super::backing::{Loan, Pages, SvmPages};
use super::context::Context;
use super::error::{Status, driver};
use super::handle::{Mem, QueueHandle};
use super::mapping::State;
use super::queue::{Queue, enqueue};
use crate::buffer::Allocation;
use crate::cpu::Cpu;
use crate::device::Access;
use crate::device::pool::{Pooled, reclaiming};
use crate::element::MAX_ALIGN;
use crate::error::{Error, Result};

/// How long a drop waits for an idle object's destructor callback, before it leaves
/// the memory to another thread. A driver's own threads may still be tidying up.
const PATIENCE: Duration = Duration::from_millis(250);
/// The same for an object that others may have retained.
const BRIEF_PATIENCE: Duration = Duration::from_millis(20);

/// The memory of a buffer on [`OpenCl`](super::OpenCl) or [`OpenClSvm`](super::OpenClSvm).
pub struct Storage {
    block: Block,
    /// The context whose pool the block returns to, if it came from one.
    home: Option<Arc<Context>>,
}

/// A `cl_mem`, with what is known of its memory and its use. An empty one is null.
#[derive(Default)]
pub(super) struct Block {
    pub(super) mem: Mem,
    pub(super) bytes: usize,
    /// Bytes before this one are someone else's, and are not mapped.
    pub(super) start: usize,
    /// Whether some later bytes may be someone else's too.
    pub(super) has_gaps: bool,
    /// The host memory or SVM that the object lies over.
    pub(super) address: Option<NonNull<u8>>,
    /// `None` unless that is SVM.
    pub(super) svm: Option<Granularity>,
    pub(super) state: Mutex<State>,
    owner: Owner,
    /// Whether foreign code has seen the handle, and so may have retained it.
    escaped: AtomicBool,
}

// SAFETY: `address` is only a number here; the mappings that expose it are under `state`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

#[derive(Default)]
pub(super) enum Owner {
    /// The memory goes when the `cl_mem` does, which the driver defers as needed.
    #[default]
    Driver,
    /// A DLPack producer, whose deleter runs right after the block is dropped.
    Producer,
    Svm(Loan, SvmPages),
    /// With the queue on which the pages are brought up to date.
    Cpu(Loan, Box<Allocation<Cpu>>, Arc<QueueHandle>),
}

impl Storage {
    /// Takes a block from the pool, or makes one.
    pub(super) fn allocate(queue: &Queue, bytes: usize, svm: Option<Granularity>) -> Result<Self> {
        let context = &queue.context;
        if bytes == 0 {
            return Ok(Block::default().into());
        }
        if bytes > context.info.max_allocation_bytes {
            return Err(Error::out_of_memory(context.id(), bytes));
        }
        let fits = |block: &Block| block.bytes == bytes && block.svm == svm;
        let block = match context.pool.take(fits) {
            Some(block) => block,
            None => reclaiming(|| Block::allocate(queue, bytes, svm))
                .or_else(|_| {
                    // Freed blocks go only when their commands are over.
                    let _ = finish(queue.raw());
                    Block::allocate(queue, bytes, svm)
                })
                .map_err(|code| allocation_error(context, bytes, code))?,
        };
        Ok(Self {
            block,
            home: Some(context.clone()),
        })
    }

    pub(super) fn block(&self) -> &Block {
        &self.block
    }

    pub(super) fn block_mut(&mut self) -> &mut Block {
        &mut self.block
    }

    pub(super) fn mem(&self) -> cl_mem {
        self.block.mem.raw()
    }

    /// The handle, for code that may retain it. The block will never be reused.
    pub(super) fn escape(&self) -> cl_mem {
        // The count of the buffer's `Arc`, or a borrow's end, orders this before the drop.
        self.block.escaped.store(true, Ordering::Relaxed);
        self.mem()
    }

    /// A power of two that divides the address at which kernels see byte 0.
    pub(super) fn alignment(&self) -> usize {
        let address = self.block.address.map_or(0, |address| address.addr().get());
        1 << (address | MAX_ALIGN).trailing_zeros()
    }
}

/// Orders the commands on an object that is never mapped through this value.
impl From<Mem> for Storage {
    fn from(mem: Mem) -> Self {
        Block::new(mem, 0, None, None, Owner::Driver).into()
    }
}

impl From<Block> for Storage {
    fn from(block: Block) -> Self {
        Self { block, home: None }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(home) = &self.home
            && !*self.block.escaped.get_mut()
            && self.block.unmap_for_good()
            && !self.block.state.get_mut().history.has_failed()
        {
            home.pool.put(mem::take(&mut self.block));
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage")
            .field("mem", &self.mem())
            .field("bytes", &self.block.bytes)
            .finish_non_exhaustive()
    }
}

impl Block {
    pub(super) fn new(
        mem: Mem,
        bytes: usize,
        address: Option<NonNull<u8>>,
        svm: Option<Granularity>,
        owner: Owner,
    ) -> Self {
        Self {
            mem,
            bytes,
            address,
            svm,
            owner,
            start: 0,
            has_gaps: false,
            state: Mutex::default(),
            escaped: false.into(),
        }
    }

    fn allocate(queue: &Queue, bytes: usize, svm: Option<Granularity>) -> Status<Self> {
        let context = &*queue.context;
        if let Some(grain) = svm {
            let pages = SvmPages::new(&context.handle, bytes, grain)?;
            // SAFETY: the block frees the pages only after the loan.
            let mem = unsafe { over_host(context, pages.start(), bytes) }?;
            let loan = Loan::watch(&mem)?;
            Ok(Self::new(
                mem,
                bytes,
                Some(pages.start()),
                svm,
                Owner::Svm(loan, pages),
            ))
        } else if context.info.is_unified {
            let pages = Pages::new(bytes)?;
            let (address, padded) = (
                pages.start(),
                pages.len().min(context.info.max_allocation_bytes),
            );
            // SAFETY: the pages are freed by the object's destructor.
            let mem = unsafe { over_host(context, address, padded) }?;
            Ok(Self::new(
                pages.attach(mem)?,
                bytes,
                Some(address),
                None,
                Owner::Driver,
            ))
        } else {
            // SAFETY: no host memory is involved.
            let mem = unsafe { create(context, cl::CL_MEM_READ_WRITE, bytes, ptr::null_mut()) }?;
            let mut block = Self::new(mem, bytes, None, None, Owner::Driver);
            // Drivers put off finding the memory until its first use, so use it now.
            let (mem, flags) = (block.mem.raw(), cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
            let histories = &mut [(&mut block.state.get_mut().history, Access::Write)];
            // SAFETY: the object is of this queue's context, and has no contents yet.
            unsafe {
                enqueue(&queue.handle, histories, |queue, n, waits| {
                    enqueue_migrate_mem_object(queue, 1, &mem, flags, n, waits)
                })
            }?;
            Ok(block)
        }
    }

    /// The queue of the device that adopted the block, if one did.
    pub(super) fn adopter(&self) -> Option<&Arc<QueueHandle>> {
        match &self.owner {
            Owner::Cpu(.., queue) => Some(queue),
            _ => None,
        }
    }

    /// Releases the object, whose commands are over, and gives up what was behind it.
    /// The flag says whether the driver has destroyed the object.
    pub(super) fn dissolve(&mut self) -> (Owner, bool) {
        *self.state.get_mut() = State::default();
        self.mem = Mem::default();
        // A lender counts on having its memory back when the drop returns.
        let is_lent = matches!(&self.owner, Owner::Cpu(_, host, _) if !host.is_exclusive());
        let patience = if *self.escaped.get_mut() && !is_lent {
            BRIEF_PATIENCE
        } else {
            PATIENCE
        };
        let owner = mem::take(&mut self.owner);
        let is_destroyed = match &owner {
            Owner::Svm(loan, _) | Owner::Cpu(loan, ..) => loan.ends_within(patience),
            Owner::Driver | Owner::Producer => false,
        };
        (owner, is_destroyed)
    }
}

impl Pooled for Block {
    fn capacity(&self) -> usize {
        self.bytes
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.unmap_for_good();
        match self.owner {
            Owner::Driver => return,
            // Whoever lent the pages may look at them again.
            Owner::Cpu(..) => _ = self.write_back(),
            Owner::Producer | Owner::Svm(..) => {}
        }
        let _ = self.state.get_mut().history.wait(Access::Write);
        match self.dissolve().0 {
            Owner::Svm(loan, pages) => loan.then_drop(pages),
            Owner::Cpu(loan, allocation, _) => loan.then_drop(allocation),
            Owner::Driver | Owner::Producer => {}
        }
    }
}

/// # Safety
/// `host` suits `flags`, as `clCreateBuffer` requires.
pub(super) unsafe fn create(
    context: &Context,
    flags: cl_mem_flags,
    bytes: usize,
    host: *mut u8,
) -> Status<Mem> {
    // SAFETY: the caller's contract, and the new object is ours.
    unsafe {
        Ok(Mem::from_raw(create_buffer(
            context.raw(),
            flags,
            bytes,
            host.cast(),
        )?))
    }
}

/// # Safety
/// The `bytes` bytes at `address` are writable and unused until the object is destroyed.
pub(super) unsafe fn over_host(
    context: &Context,
    address: NonNull<u8>,
    bytes: usize,
) -> Status<Mem> {
    let flags = cl::CL_MEM_READ_WRITE | cl::CL_MEM_USE_HOST_PTR;
    // SAFETY: the caller's contract.
    unsafe { create(context, flags, bytes, address.as_ptr()) }
}

pub(super) fn allocation_error(context: &Context, bytes: usize, code: i32) -> Error {
    match code {
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE
        | cl::CL_OUT_OF_HOST_MEMORY
        | cl::CL_OUT_OF_RESOURCES
        | cl::CL_INVALID_BUFFER_SIZE => Error::out_of_memory(context.id(), bytes),
        _ => driver("create an OpenCL buffer", code),
    }
}
