//! Compiles source, and finds the kernels in it.

use std::ffi::CString;
use std::ptr;
use std::sync::{Arc, Mutex};

use cl3::ext::{self as cl, cl_device_id};
use cl3::kernel::{create_kernel, get_kernel_work_group_data};
use cl3::program::{
    build_program, create_program_with_source, get_program_build_data, get_program_data,
};

use super::error::{Context as _, driver};
use super::fork;
use super::handle::{ContextHandle, KernelHandle, ProgramHandle, query, query_text};
use super::platform::DeviceInfo;
use crate::error::{Error, Result};

/// A program that was built for one device.
pub(super) struct Binary {
    entries: Mutex<Vec<Arc<Entry>>>,
    handle: ProgramHandle,
    device: usize,
    max_work_group_size: usize,
}

impl Binary {
    pub(super) fn build(
        context: &ContextHandle,
        info: &DeviceInfo,
        source: &str,
        options: &str,
    ) -> Result<Self> {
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
        let raw = create_program_with_source(context.raw(), &[source]).doing(operation)?;
        // SAFETY: the new program is ours.
        let handle = unsafe { ProgramHandle::from_raw(raw) };
        let (device, max_work_group_size) = (info.raw(), info.max_work_group_size);
        let binary = Self {
            entries: Mutex::default(),
            handle,
            device: device.expose_provenance(),
            max_work_group_size,
        };
        match build_program(raw, &[device], &flags, None, ptr::null_mut()) {
            Ok(()) => Ok(binary),
            Err(cl::CL_BUILD_PROGRAM_FAILURE) => Err(Error::compile(info.id(), binary.log())),
            Err(cl::CL_INVALID_BUILD_OPTIONS) => {
                let log = format!("invalid options `{options}`\n{}", binary.log());
                Err(Error::compile(info.id(), log))
            }
            Err(code) => Err(driver(operation, code)),
        }
    }

    fn device(&self) -> cl_device_id {
        ptr::with_exposed_provenance_mut(self.device)
    }

    pub(super) fn log(&self) -> String {
        if let Err(error) = fork::check() {
            return error.to_string();
        }
        let log =
            get_program_build_data(self.handle.raw(), self.device(), cl::CL_PROGRAM_BUILD_LOG);
        query_text(log).unwrap_or_default()
    }

    /// The kernel called `name`.
    pub(super) fn entry(&self, name: &str) -> Result<Arc<Entry>> {
        let mut entries = fork::lock(&self.entries)?;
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
