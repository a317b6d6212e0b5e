//! Puts commands on a queue, in order with all others that use the same memory.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::command_queue::{enqueue_copy_buffer, enqueue_nd_range_kernel};
use cl3::ext::{cl_command_queue, cl_event, cl_kernel, cl_uint};
use cl3::kernel::{set_kernel_arg, set_kernel_arg_svm_pointer};

use super::binary::Entry;
use super::command::{Command, Operands, enqueue};
use super::error::{Context as _, Status, driver};
use super::fork;
use super::queue::Queue;
use super::storage::Storage;
use crate::device::Access;
use crate::device::tracker::in_lock_order;
use crate::error::{Error, Result};

const COPY: &str = "copy OpenCL memory";
const LAUNCH: &str = "launch a kernel";

impl Queue {
    /// Enqueues a command after the earlier ones that conflict with it, on any queue.
    /// A storage may be named more than once.
    ///
    /// # Safety
    /// The storages are of this context. The command touches only them, as declared,
    /// does not block, and returns an event that it owns.
    pub(super) unsafe fn submit(
        &self,
        operation: &str,
        uses: &[(&Storage, Access)],
        command: impl FnOnce(cl_command_queue, cl_uint, *const cl_event) -> Status<cl_event>,
    ) -> Result<Arc<Command>> {
        let objects = uses
            .iter()
            .map(|&(storage, access)| (storage.object(), access));
        let roots = objects
            .clone()
            .map(|(object, access)| (object.root(), access));
        let mut usages = Operands::new();
        for (root, widest) in in_lock_order(roots) {
            let mut usage = root.lock()?;
            for (object, access) in objects.clone().filter(|used| ptr::eq(used.0.root(), root)) {
                usage.admit(object.member(), operation, access)?;
            }
            usages.push((usage, widest));
        }
        let mut histories: Operands<_> = (usages.iter_mut())
            .map(|(usage, access)| (&mut usage.history, *access))
            .collect();
        // SAFETY: the caller's contract.
        unsafe { enqueue(&self.handle, &mut histories, command) }.doing(operation)
    }

    /// Copies `bytes` bytes, each side being a storage and an offset.
    ///
    /// # Safety
    /// The storages are of this context. The ranges are within them, allow it, and do not overlap.
    pub(super) unsafe fn copy(
        &self,
        (target, to): (&Storage, usize),
        (source, from): (&Storage, usize),
        bytes: usize,
    ) -> Result<()> {
        if target.object().is_alias_of(source.object()) {
            let stage = Storage::allocate(self, bytes, None)?;
            // SAFETY: the caller's contract, and the stage is new and this long.
            return unsafe {
                self.copy((&stage, 0), (source, from), bytes)?;
                self.copy((target, to), (&stage, 0), bytes)
            };
        }
        let uses = [(target, Access::Write), (source, Access::Read)];
        // SAFETY: the caller's contract.
        let command = unsafe {
            self.submit(COPY, &uses, |queue, n, waits| {
                enqueue_copy_buffer(queue, source.mem(), target.mem(), from, to, bytes, n, waits)
            })
        };
        command.map(drop)
    }

    /// Moves `bytes` bytes between `host` and a storage at an offset, and waits. `access` is
    /// what is done to the storage.
    ///
    /// # Safety
    /// The storage is of this context. Both ranges are valid for the transfer.
    pub(super) unsafe fn transfer(
        &self,
        (storage, offset): (&Storage, usize),
        access: Access,
        host: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract, and the stage is new and this long.
        unsafe {
            if storage.object().host_ban(access).is_none() {
                return (storage.object()).transfer(&self.handle, access, offset, host, bytes);
            }
            let stage = &Storage::allocate(self, bytes, None)?;
            if access == Access::Read {
                self.copy((stage, 0), (storage, offset), bytes)?;
                self.transfer((stage, 0), access, host, bytes)
            } else {
                self.transfer((stage, 0), access, host, bytes)?;
                self.copy((storage, offset), (stage, 0), bytes)
            }
        }
    }

    /// Enqueues a kernel. `global` has one to three sizes above zero, and `local` as many.
    ///
    /// # Safety
    /// The entry and the storages are of this context. The arguments suit the kernel,
    /// which touches only what they allow.
    pub(super) unsafe fn launch(
        &self,
        entry: &Entry,
        global: &[usize],
        local: Option<&[usize]>,
        args: &[Arg<'_>],
    ) -> Result<()> {
        assert!(local.is_none_or(|local| local.len() == global.len()));
        if let Some((index, storage, access)) = alias_of_a_target(args) {
            if access == Access::Write {
                let reason = "it would write both a cl_mem and a sub-buffer that overlaps it, \
                              which OpenCL leaves undefined; import both parts from one handle";
                return Err(Error::access(LAUNCH, reason));
            }
            let span = storage.object().span();
            let (stage, mut args) = (Storage::allocate(self, span.end, None)?, args.to_vec());
            args[index] = Arg::Memory(&stage, access);
            // SAFETY: the caller's contract, and the stage holds the same elements at the same offsets.
            return unsafe {
                self.copy((&stage, span.start), (storage, span.start), span.len())?;
                self.launch(entry, global, local, &args)
            };
        }
        // The arguments belong to the kernel object until it is enqueued.
        let handle = fork::lock(&entry.handle)?;
        let (kernel, mut uses) = (handle.raw(), Operands::new());
        for (index, arg) in args.iter().enumerate() {
            // SAFETY: the kernel is locked, and the caller vouches for the argument.
            unsafe { arg.set(kernel, index as cl_uint) }.map_err(|code| {
                driver(&format!("set argument {index} of `{}`", entry.name), code)
            })?;
            if let Arg::Memory(storage, access) | Arg::Address(storage, _, access) = *arg {
                uses.push((storage, access));
            }
        }
        let (rank, global) = (global.len() as cl_uint, global.as_ptr());
        let local = local.map_or(ptr::null(), <[_]>::as_ptr);
        // SAFETY: the sizes have `rank` entries, and the caller vouches for the kernel.
        let command = unsafe {
            self.submit(LAUNCH, &uses, |queue, n, waits| {
                enqueue_nd_range_kernel(queue, kernel, rank, ptr::null(), global, local, n, waits)
            })
        };
        command.map(drop)
    }
}

/// An argument that is a second handle to memory which the kernel writes.
fn alias_of_a_target<'a>(args: &[Arg<'a>]) -> Option<(usize, &'a Storage, Access)> {
    let handles = args
        .iter()
        .enumerate()
        .filter_map(|(index, arg)| match *arg {
            Arg::Memory(storage, access) => Some((index, storage, access)),
            _ => None,
        });
    let mut targets = handles.clone().filter(|arg| arg.2 == Access::Write);
    targets.find_map(|(_, target, _)| {
        (handles.clone()).find(|(_, other, _)| other.object().is_alias_of(target.object()))
    })
}

/// One parameter's value.
#[derive(Clone, Copy)]
pub(super) enum Arg<'a> {
    /// The `cl_mem`: a pointer to byte 0, or an image.
    Memory(&'a Storage, Access),
    /// A pointer to a byte of a storage in shared virtual memory.
    Address(&'a Storage, *mut c_void, Access),
    Value(&'a [u8]),
    /// This many bytes of local memory.
    Local(usize),
}

impl<'a> Arg<'a> {
    pub(super) fn value(value: &'a impl bytemuck::NoUninit) -> Self {
        Self::Value(bytemuck::bytes_of(value))
    }

    /// # Safety
    /// No other thread uses `kernel`, and the parameter is of this kind.
    unsafe fn set(&self, kernel: cl_kernel, index: cl_uint) -> Status<()> {
        // SAFETY: the caller's contract; each size is that of the value beside it.
        unsafe {
            match *self {
                Self::Memory(storage, _) => {
                    let mem = storage.mem();
                    set_kernel_arg(kernel, index, size_of_val(&mem), (&raw const mem).cast())
                }
                Self::Address(_, address, _) => set_kernel_arg_svm_pointer(kernel, index, address),
                Self::Value(bytes) => {
                    set_kernel_arg(kernel, index, bytes.len(), bytes.as_ptr().cast())
                }
                Self::Local(bytes) => set_kernel_arg(kernel, index, bytes, ptr::null()),
            }
        }
    }
}
