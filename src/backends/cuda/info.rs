//! Which GPUs there are, and what each can do.

use std::ffi::CStr;

use cudarc::driver::sys::CUdevice_attribute::{self, *};

use super::driver;
use crate::error::{Error, Result};

/// The properties of one GPU, from [`Cuda::devices`](super::Cuda::devices).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// What to pass to [`Cuda::new`](super::Cuda::new).
    pub ordinal: usize,
    /// The product name.
    pub name: String,
    /// The major and minor compute capability: `(8, 0)` for `sm_80`.
    pub compute_capability: (u32, u32),
    /// The size of its memory in bytes.
    pub memory_bytes: usize,
    /// The number of streaming multiprocessors.
    pub multiprocessors: usize,
    /// The most threads in one block.
    pub max_threads_per_block: usize,
    /// Whether it has stream-ordered allocation. Without it, dropping a buffer
    /// waits for the work on that buffer.
    pub supports_pools: bool,
    /// Whether it has managed memory.
    pub supports_managed: bool,
    /// Whether the host may use managed memory while the GPU does.
    pub supports_concurrent_managed: bool,
}

pub(super) fn list() -> Result<Vec<DeviceInfo>> {
    (0..count()?).map(describe).collect()
}

fn count() -> Result<usize> {
    driver::initialise()?;
    let mut count = 0;
    // SAFETY: `count` is writable.
    unsafe { driver::cuDeviceGetCount(&mut count) }.check("count the CUDA devices")?;
    Ok(count as usize)
}

/// The `CUdevice` of an ordinal.
pub(super) fn device_at(ordinal: usize) -> Result<i32> {
    let count = count()?;
    if ordinal >= count {
        let reason = format_args!("the number of CUDA devices is {count}");
        return Err(Error::unavailable(format_args!("cuda:{ordinal}"), reason));
    }
    let mut device = 0;
    // SAFETY: `device` is writable.
    unsafe { driver::cuDeviceGet(&mut device, ordinal as i32) }.check("find a CUDA device")?;
    Ok(device)
}

pub(super) fn attribute(device: i32, attribute: CUdevice_attribute) -> Result<i32> {
    let mut value = 0;
    // SAFETY: `value` is writable.
    unsafe { driver::cuDeviceGetAttribute(&mut value, attribute, device) }
        .check("describe a CUDA device")?;
    Ok(value)
}

pub(super) fn describe(ordinal: usize) -> Result<DeviceInfo> {
    let device = device_at(ordinal)?;
    let (mut name, mut memory_bytes) = ([0u8; 256], 0);
    // SAFETY: both are writable, and the length leaves the name's last byte zero.
    unsafe {
        driver::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)
            .check("describe a CUDA device")?;
        driver::cuDeviceTotalMem_v2(&mut memory_bytes, device).check("describe a CUDA device")?;
    }
    let get = |which| attribute(device, which);
    Ok(DeviceInfo {
        ordinal,
        name: CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        compute_capability: (
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
        ),
        memory_bytes,
        multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        max_threads_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as usize,
        supports_pools: get(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
        supports_managed: get(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)? != 0,
        supports_concurrent_managed: get(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0,
    })
}
