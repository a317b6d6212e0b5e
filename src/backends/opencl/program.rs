//! Compiles source once, and enqueues the kernels in it.

use std::ffi::CString;
use std::hash::Hash;
use std::ptr;
use std::sync::Arc;

use cl3::command_queue::enqueue_nd_range_kernel;
use cl3::ext::{self as cl, cl_device_id, cl_kernel, cl_uint};
use cl3::kernel::{
    create_kernel, get_kernel_work_group_data, set_kernel_arg, set_kernel_arg_svm_pointer,
};
use cl3::program::{
    build_program, create_program_with_source, get_program_build_data, get_program_data,
};
use parking_lot::Mutex;

use super::Storage;
use super::error::{Context as _, Status, driver};
use super::handle::{KernelHandle, ProgramHandle, query, query_text};
use super::queue::{Operands, Queue};
use crate::device::Access;
use crate::error::{Error, Result};

impl Queue {
    /// The program that `key` stands for, built from `source` if it is not cached.
    pub(super) fn program<K>(
        &self,
        key: &K,
        options: &str,
        source: impl FnOnce() -> String,
    ) -> Result<Arc<Binary>>
    where
        K: Hash + Eq + ToOwned<Owned: Send + 'static> + ?Sized,
    {
        let build = || Binary::build(self, &source(), options).map(Arc::new);
        self.context.programs.get_or_build(key, options, build)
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
        // The arguments belong to the kernel object until it is enqueued.
        let handle = entry.handle.lock();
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
        let (rank, local) = (
            global.len() as cl_uint,
            local.map_or(ptr::null(), <[_]>::as_ptr),
        );
        // SAFETY: the sizes have `rank` entries, and the caller vouches for the kernel.
        unsafe {
            self.submit("launch a kernel", &uses, |queue, n, waits| {
                enqueue_nd_range_kernel(
                    queue,
                    kernel,
                    rank,
                    ptr::null(),
                    global.as_ptr(),
                    local,
                    n,
                    waits,
                )
            })
        }?;
        Ok(())
    }
}

/// A program that was built for one device.
pub(super) struct Binary {
    entries: Mutex<Vec<Arc<Entry>>>,
    handle: ProgramHandle,
    device: usize,
    max_work_group_size: usize,
}

impl Binary {
    fn build(queue: &Queue, source: &str, options: &str) -> Result<Self> {
        let operation = "compile an OpenCL program";
        if source.is_empty() || source.contains('\0') {
            return Err(Error::invalid(
                operation,
                "the source is empty or has a NUL",
                "OpenCL C",
            ));
        }
        let flags = CString::new(options)
            .map_err(|_| Error::invalid(operation, "the options have a NUL", "plain text"))?;
        let raw = create_program_with_source(queue.context.raw(), &[source]).doing(operation)?;
        // SAFETY: the new program is ours.
        let handle = unsafe { ProgramHandle::from_raw(raw) };
        let (device, max_work_group_size) = (queue.info().raw(), queue.info().max_work_group_size);
        let binary = Self {
            entries: Mutex::default(),
            handle,
            device: device.expose_provenance(),
            max_work_group_size,
        };
        match build_program(raw, &[device], &flags, None, ptr::null_mut()) {
            Ok(()) => Ok(binary),
            Err(cl::CL_BUILD_PROGRAM_FAILURE) => {
                Err(Error::compile(queue.context.id(), binary.log()))
            }
            Err(cl::CL_INVALID_BUILD_OPTIONS) => {
                let log = format!("invalid options `{options}`\n{}", binary.log());
                Err(Error::compile(queue.context.id(), log))
            }
            Err(code) => Err(driver(operation, code)),
        }
    }

    fn device(&self) -> cl_device_id {
        ptr::with_exposed_provenance_mut(self.device)
    }

    pub(super) fn log(&self) -> String {
        let log =
            get_program_build_data(self.handle.raw(), self.device(), cl::CL_PROGRAM_BUILD_LOG);
        query_text(log).unwrap_or_default()
    }

    /// The kernel called `name`.
    pub(super) fn entry(&self, name: &str) -> Result<Arc<Entry>> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.iter().find(|entry| entry.name == name) {
            return Ok(entry.clone());
        }
        let operation = "find a kernel";
        let created = CString::new(name)
            .map_err(|_| cl::CL_INVALID_KERNEL_NAME)
            .and_then(|name| create_kernel(self.handle.raw(), &name));
        if created == Err(cl::CL_INVALID_KERNEL_NAME) {
            let names = query_text(get_program_data(
                self.handle.raw(),
                cl::CL_PROGRAM_KERNEL_NAMES,
            ));
            let expected = format!("one of [{}]", names.unwrap_or_default().replace(';', ", "));
            return Err(Error::invalid(
                operation,
                format_args!("got `{name}`"),
                expected,
            ));
        }
        // SAFETY: the new kernel is ours.
        let handle = unsafe { KernelHandle::from_raw(created.doing(operation)?) };
        let data = |name| get_kernel_work_group_data(handle.raw(), self.device(), name);
        let group_size: usize = query(data(cl::CL_KERNEL_WORK_GROUP_SIZE)).doing(operation)?;
        let entry = Arc::new(Entry {
            name: name.into(),
            max_work_group_size: group_size.min(self.max_work_group_size),
            required_group: query(data(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)).doing(operation)?,
            // Read now, because arguments in local memory count too once they are set.
            own_local_bytes: query(data(cl::CL_KERNEL_LOCAL_MEM_SIZE)).doing(operation)?,
            handle: Mutex::new(handle),
        });
        entries.push(entry.clone());
        Ok(entry)
    }
}

/// One kernel of a [`Binary`].
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) handle: Mutex<KernelHandle>,
    /// Its `reqd_work_group_size`, or zeros.
    pub(super) required_group: [usize; 3],
    pub(super) own_local_bytes: u64,
    max_work_group_size: usize,
}

impl Entry {
    pub(super) fn max_work_group_size(&self) -> usize {
        self.max_work_group_size
    }
}

/// One parameter's value.
#[derive(Clone, Copy)]
pub(super) enum Arg<'a> {
    /// The `cl_mem`: a pointer to byte 0, or an image.
    Memory(&'a Storage, Access),
    /// A pointer to a byte of a storage in shared virtual memory.
    Address(&'a Storage, *mut std::ffi::c_void, Access),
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
