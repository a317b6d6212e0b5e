//! A `cl_mem` with what is known of it: how the host reaches it, and how it is let go.

use std::ffi::c_void;
use std::mem;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, MutexGuard};

use cl3::command_queue::{enqueue_read_buffer, enqueue_write_buffer};
use cl3::ext::{self as cl, CL_FALSE, cl_mem, cl_mem_flags};

use super::command::enqueue;
use super::error::Context as _;
use super::fork;
use super::handle::{Mem, QueueHandle};
use super::loan::Loan;
use super::location::Location;
use super::mapping::{MAP, Mapping, Window};
use super::pages::SvmPages;
use super::platform::Granularity;
use super::usage::{Holder, Member, Root, Usage, overlap};
use crate::buffer::Allocation;
use crate::cpu::Cpu;
use crate::device::Access;
use crate::device::pool::Pooled;
use crate::element::MAX_ALIGN;
use crate::error::{Error, Result};

/// An empty one has a null handle.
#[derive(Default)]
pub(super) struct MemObject {
    /// Before `mem`, which must outlive it.
    root: Arc<Root>,
    mem: Mem,
    pub(super) bytes: usize,
    /// The host memory or SVM that the object lies over.
    pub(super) address: Option<NonNull<u8>>,
    /// `None` unless that is SVM.
    pub(super) svm: Option<Granularity>,
    owner: Owner,
    import: Import,
    /// Whether foreign code has seen the handle, and so may have retained it.
    escaped: AtomicBool,
    /// Whether a guard was taken since [`forget_guards`](Self::forget_guards).
    was_guarded: AtomicBool,
}

// SAFETY: `address` is only a number here; the mappings that expose it are under the root's lock.
unsafe impl Send for MemObject {}
// SAFETY: as above.
unsafe impl Sync for MemObject {}

#[derive(Default)]
pub(super) enum Owner {
    /// The memory goes when the `cl_mem` does, which the driver defers as needed.
    #[default]
    Driver,
    /// A DLPack producer, whose deleter runs right after the object is dropped.
    Producer,
    Svm(Loan, SvmPages),
    /// With the queue on which the pages are brought up to date.
    Cpu(Loan, Box<Allocation<Cpu>>, Arc<QueueHandle>),
}

/// What sets a foreign object apart. The default describes one of our own.
#[derive(Default)]
pub(super) struct Import {
    pub(super) member: Member,
    pub(super) location: Location,
    pub(super) flags: cl_mem_flags,
    /// Bytes before this one are someone else's, and are not mapped.
    pub(super) start: usize,
    /// Whether some later bytes may be someone else's too.
    pub(super) has_gaps: bool,
    /// Whether any byte of the root may be someone else's.
    pub(super) is_partial: bool,
}

impl MemObject {
    pub(super) fn new(
        mem: Mem,
        bytes: usize,
        address: Option<NonNull<u8>>,
        svm: Option<Granularity>,
        owner: Owner,
    ) -> Self {
        Self {
            root: Arc::default(),
            mem,
            bytes,
            address,
            svm,
            owner,
            import: Import::default(),
            escaped: false.into(),
            was_guarded: false.into(),
        }
    }

    /// Makes a new value one of those that stand for a foreign root.
    pub(super) fn imported(mut self, import: Import) -> Result<Self> {
        self.root = self.root.publish(import.location.root)?;
        (self.import, self.escaped) = (import, true.into());
        Ok(self)
    }

    pub(super) fn raw(&self) -> cl_mem {
        self.mem.raw()
    }

    /// The handle, for code that may retain or import it. The object will never be reused.
    pub(super) fn escape(&self) -> Result<cl_mem> {
        if !self.escaped.load(Acquire) && !self.raw().is_null() {
            self.root.publish(self.raw().addr())?;
            self.escaped.store(true, Release);
        }
        Ok(self.raw())
    }

    /// A power of two that divides the address at which kernels see byte 0.
    pub(super) fn alignment(&self) -> usize {
        let address = self.address.map_or(0, |address| address.addr().get());
        1 << (address | self.import.location.offset | MAX_ALIGN).trailing_zeros()
    }

    pub(super) fn svm_pointer(&self) -> Option<*mut c_void> {
        (self.svm.and(self.address)).map(|address| address.as_ptr().cast())
    }

    /// The bytes from the first that is ours to the last.
    pub(super) fn span(&self) -> Range<usize> {
        self.import.start..self.bytes
    }

    #[inline]
    pub(super) fn root(&self) -> &Root {
        &self.root
    }

    /// Whether these are two handles to some of the same memory. OpenCL lets one command only
    /// read such a pair, whichever bytes it touches.
    pub(super) fn is_alias_of(&self, other: &Self) -> bool {
        let within_root = |object: &Self| {
            let Location { offset, size, .. } = object.import.location;
            offset..offset + size.max(object.bytes)
        };
        Arc::ptr_eq(&self.root, &other.root)
            && self.raw() != other.raw()
            && overlap(&within_root(self), &within_root(other))
    }

    #[inline]
    pub(super) fn usage(&self) -> Result<MutexGuard<'_, Usage>> {
        self.root.lock()
    }

    #[inline]
    pub(super) fn member(&self) -> Member {
        self.import.member
    }

    /// The root's usage, locked, if a command may use the object for `access` now.
    pub(super) fn admit(&self, operation: &str, access: Access) -> Result<MutexGuard<'_, Usage>> {
        let mut usage = self.usage()?;
        usage.admit(self.member(), operation, access)?;
        Ok(usage)
    }

    /// Blocks until no queued command conflicts with `access`.
    pub(super) fn wait(&self, access: Access) -> Result<()> {
        let history = self.usage()?.history.clone();
        history.wait(access, |command| command.wait())
    }

    /// The flag that keeps the host from mapping the object for `access`, if it has one.
    pub(super) fn host_ban(&self, access: Access) -> Option<&'static str> {
        let has = |flag| self.import.flags & flag != 0;
        if has(cl::CL_MEM_HOST_NO_ACCESS) {
            Some("CL_MEM_HOST_NO_ACCESS")
        } else if has(cl::CL_MEM_HOST_WRITE_ONLY) {
            Some("CL_MEM_HOST_WRITE_ONLY")
        } else if has(cl::CL_MEM_HOST_READ_ONLY) && access == Access::Write {
            Some("CL_MEM_HOST_READ_ONLY")
        } else {
            None
        }
    }

    /// The address of memory that host and device may use at once, with no mapping.
    fn fine_address(&self) -> Option<NonNull<u8>> {
        self.address.filter(|_| self.svm == Some(Granularity::Fine))
    }

    /// Shows the object, which is not empty and is of `queue`'s context, to the host.
    pub(super) fn hold(
        &self,
        queue: &Arc<QueueHandle>,
        access: Access,
        holder: Holder,
    ) -> Result<NonNull<u8>> {
        if let Some(address) = self.fine_address() {
            return self.wait(access).map(|()| address);
        }
        let (mut usage, import) = (self.usage()?, &self.import);
        if let Some(flag) = self.host_ban(access) {
            let reason = format_args!("the cl_mem is {flag}; copy it first");
            return Err(Error::access(MAP, reason));
        }
        if access == Access::Write && import.has_gaps {
            let reason =
                "the imported tensor has gaps, which unmapping could overwrite; copy it first";
            return Err(Error::access("map OpenCL memory for writing", reason));
        }
        let window = Window {
            mem: self.raw(),
            svm: self.svm_pointer(),
            bytes: self.span(),
        };
        // A mapping would bar the device from all of the root, which others may be using.
        let detached = import.is_partial && self.address.is_none() && holder == Holder::Guard;
        let origin = import.location.offset;
        let start = usage.hold(
            (import.member, origin + import.start..origin + self.bytes),
            (holder, access),
            Mapping::new(window, queue),
            detached,
        )?;
        self.was_guarded.fetch_or(holder == Holder::Guard, Relaxed);
        drop(usage);
        NonNull::new(start.as_ptr().wrapping_sub(import.start)).ok_or_else(|| {
            let _ = self.release(holder);
            Error::access(MAP, "the tensor's offset equals the mapping's address")
        })
    }

    /// Ends one [`hold`](Self::hold).
    pub(super) fn release(&self, holder: Holder) -> Result<()> {
        let mut usage = self.usage()?;
        if let Some(hold) = usage.hold_of(self.member()) {
            *hold.count(holder) -= 1;
        }
        usage.settle()
    }

    #[inline]
    pub(super) fn forget_guards(&mut self) {
        if mem::take(self.was_guarded.get_mut())
            && let Ok(mut usage) = self.usage()
            && let Some(hold) = usage.hold_of(self.member())
        {
            *hold.count(Holder::Guard) = 0;
            let _ = usage.settle();
        }
    }

    /// Moves `bytes` bytes between `host` and the object at `offset`, through a mapping
    /// if one is in the way. `access` is what is done to the object.
    ///
    /// # Safety
    /// The object is of `queue`'s context. Both ranges are valid for the transfer.
    pub(super) unsafe fn transfer(
        &self,
        queue: &Arc<QueueHandle>,
        access: Access,
        offset: usize,
        host: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let (mut usage, member) = (self.usage()?, self.member());
        if usage.hold_of(member).is_some() || usage.obstacle(member, access).is_some() {
            drop(usage);
            let start = self.hold(queue, access, Holder::Guard)?;
            // SAFETY: the object is held for `access`, and the caller vouches for the ranges.
            unsafe {
                let mapped = start.as_ptr().wrapping_add(offset);
                match access {
                    Access::Read => host.copy_from_nonoverlapping(mapped, bytes),
                    Access::Write => host.copy_to_nonoverlapping(mapped, bytes),
                }
            }
            return self.release(Holder::Guard);
        }
        let (mem, host, write) = (self.raw(), host.cast(), usage.history.last_write().cloned());
        let histories = &mut [(&mut usage.history, access)];
        // SAFETY: the caller vouches for the ranges, and `host` outlives the wait.
        let command = unsafe {
            enqueue(queue, histories, |queue, n, waits| match access {
                Access::Read => {
                    enqueue_read_buffer(queue, mem, CL_FALSE, offset, bytes, host, n, waits)
                }
                Access::Write => {
                    enqueue_write_buffer(queue, mem, CL_FALSE, offset, bytes, host, n, waits)
                }
            })
        };
        drop(usage);
        let command = command.doing("copy between the host and OpenCL memory")?;
        command.wait_after(write)
    }

    /// Unmaps the object, and says whether another buffer can have it.
    pub(super) fn recycle(&mut self) -> bool {
        !*self.escaped.get_mut()
            && self.usage().is_ok_and(|mut usage| {
                usage.evict(self.member()).is_ok()
                    && (usage.history.last_write()).is_none_or(|write| write.outcome().is_ok())
            })
    }

    pub(super) fn is_adopted(&self) -> bool {
        matches!(self.owner, Owner::Cpu(..))
    }

    /// Unmaps the object, and waits until it is idle. Adopted pages are brought up to date,
    /// since a device may work on a cache of them.
    pub(super) fn write_back(&mut self) -> Result<()> {
        self.usage()?.evict(self.member())?;
        if let Owner::Cpu(.., queue) = &self.owner {
            self.hold(queue, Access::Read, Holder::Guard)?;
            self.release(Holder::Guard)?;
        }
        self.wait(Access::Write)
    }

    /// Releases the object, whose commands are over, and gives up what was behind it.
    pub(super) fn dissolve(&mut self) -> Owner {
        (self.root, self.mem) = Default::default();
        let owner = mem::take(&mut self.owner);
        if let Owner::Svm(loan, _) | Owner::Cpu(loan, ..) = &owner {
            loan.wait_briefly(*self.escaped.get_mut());
        }
        owner
    }
}

impl Pooled for MemObject {
    fn capacity(&self) -> usize {
        self.bytes
    }
}

impl Drop for MemObject {
    fn drop(&mut self) {
        if fork::is_child() {
            return mem::forget(mem::take(&mut self.owner));
        }
        // Whoever lent the pages may look at them again.
        if self.is_adopted() {
            let _ = self.write_back();
        }
        if let Ok(mut usage) = self.usage() {
            let _ = usage.evict(self.member());
            usage.abandon(self.member());
        }
        if matches!(self.owner, Owner::Driver) {
            return;
        }
        let _ = self.wait(Access::Write);
        match self.dissolve() {
            Owner::Svm(loan, pages) => loan.then_drop(pages),
            Owner::Cpu(loan, allocation, _) => loan.then_drop(allocation),
            Owner::Driver | Owner::Producer => {}
        }
    }
}
