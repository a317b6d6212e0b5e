//! Finds the machine's devices and what each can do.

use std::ptr;
use std::sync::OnceLock;

use cl3::device::{get_device_data, get_device_ids};
use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED};
use cl3::ext::{self as cl, cl_device_id};
use cl3::platform::{get_platform_data, get_platform_ids};

use super::error::{Context as _, Status, driver};
use super::fork;
use super::handle::{query, query_list, query_pointer, query_text};
use crate::device::{DeviceId, DeviceType};
use crate::error::{Error, Result};

const INSTALL_DRIVER: &str = "install your GPU vendor's OpenCL driver, or PoCL to run on the CPU \
                              (Debian and Ubuntu: pocl-opencl-icd)";

const INTEL: u32 = 0x8086;

/// What sort of processor a device is, in the order that devices are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor, discrete or integrated.
    Gpu,
    /// An FPGA, a DSP or the like.
    Accelerator,
    /// The host's processor.
    Cpu,
    /// Anything else.
    Other,
}

/// How closely the host and a device share virtual memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Granularity {
    /// They take turns with a whole buffer, which is mapped for the host.
    Coarse,
    /// They may use different parts of a buffer at once, with no mapping.
    Fine,
}

/// What a device is and can do, from [`OpenCl::devices`](super::OpenCl::devices).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The number to give to [`OpenCl::new`](super::OpenCl::new).
    pub ordinal: usize,
    /// The device's name.
    pub name: String,
    /// The name of its platform, which identifies the driver.
    pub platform: String,
    /// The OpenCL version that it implements, as the driver words it.
    pub version: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
    /// Whether it and the host use the same physical memory.
    pub is_unified: bool,
    /// The finest shared virtual memory that it has, if any.
    pub svm: Option<Granularity>,
    /// The size of its global memory.
    pub memory_bytes: usize,
    /// The size of the largest buffer that it can allocate.
    pub max_allocation_bytes: usize,
    /// The size of a work-group's local memory.
    pub local_memory_bytes: usize,
    /// How many work-groups it runs at once, at least.
    pub compute_units: usize,
    /// The most work-items in a one-dimensional work-group.
    pub max_work_group_size: usize,
    /// Whether kernels can compute with `half`.
    pub supports_f16: bool,
    /// Whether kernels can compute with `double`.
    pub supports_f64: bool,
    /// Whether it has images and samplers.
    pub supports_images: bool,
    pub(crate) exact_f32_divide: bool,
    pub(super) has_64_bit_atomics: bool,
    /// Whether it is known to work in place on pages that it is lent. Others, such as Mali,
    /// copy them, and share only what the driver allocates.
    pub(super) uses_host_pages: bool,

    handle: usize,
}

impl DeviceInfo {
    fn read(device: cl_device_id) -> Status<Self> {
        let data = |name| get_device_data(device, name);
        let size = |name| query::<u64>(data(name)).map(|n| n.try_into().unwrap_or(usize::MAX));
        // A device answers with an error for a property that its version lacks.
        let flag = |name| query::<u32>(data(name)).is_ok_and(|value| value != 0);
        let bits = |name| query::<u64>(data(name)).unwrap_or(0);

        let kinds = [
            (cl::CL_DEVICE_TYPE_GPU, DeviceKind::Gpu),
            (cl::CL_DEVICE_TYPE_ACCELERATOR, DeviceKind::Accelerator),
            (cl::CL_DEVICE_TYPE_CPU, DeviceKind::Cpu),
        ];
        let grains = [
            (cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER, Granularity::Fine),
            (cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, Granularity::Coarse),
        ];
        let platform = query_pointer(data(cl::CL_DEVICE_PLATFORM))?;
        let extensions = query_text(data(cl::CL_DEVICE_EXTENSIONS))?;
        let has = |extension| extensions.split_whitespace().any(|name| name == extension);
        let group_size = query::<usize>(data(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE))?;
        let item_sizes = query_list(data(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES))?;
        let single = bits(cl::CL_DEVICE_SINGLE_FP_CONFIG);
        let kind = first_set(bits(cl::CL_DEVICE_TYPE), &kinds).unwrap_or(DeviceKind::Other);
        let is_unified = flag(cl::CL_DEVICE_HOST_UNIFIED_MEMORY);
        let is_intel = query(data(cl::CL_DEVICE_VENDOR_ID)) == Ok(INTEL);
        Ok(Self {
            ordinal: 0,
            name: query_text(data(cl::CL_DEVICE_NAME))?,
            platform: query_text(get_platform_data(platform, cl::CL_PLATFORM_NAME))?,
            version: query_text(data(cl::CL_DEVICE_VERSION))?,
            kind,
            is_unified,
            svm: first_set(bits(cl::CL_DEVICE_SVM_CAPABILITIES), &grains),
            memory_bytes: size(cl::CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation_bytes: size(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            local_memory_bytes: size(cl::CL_DEVICE_LOCAL_MEM_SIZE)?,
            compute_units: query::<u32>(data(cl::CL_DEVICE_MAX_COMPUTE_UNITS))? as usize,
            max_work_group_size: group_size.min(item_sizes.first().copied().unwrap_or(1)),
            supports_f16: has("cl_khr_fp16"),
            supports_f64: has("cl_khr_fp64"),
            supports_images: flag(cl::CL_DEVICE_IMAGE_SUPPORT),
            has_64_bit_atomics: has("cl_khr_int64_base_atomics"),
            exact_f32_divide: single & cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            uses_host_pages: is_unified && (kind == DeviceKind::Cpu || is_intel),

            handle: device.expose_provenance(),
        })
    }

    /// Describes a device that a caller or a tensor named. A sub-device has the
    /// ordinal of the device that it is part of.
    pub(super) fn of(device: cl_device_id) -> Result<Self> {
        let parent = |&device: &cl_device_id| {
            let parent = query_pointer(get_device_data(device, cl::CL_DEVICE_PARENT_DEVICE));
            parent.ok().filter(|parent| !parent.is_null())
        };
        let listed = devices()?;
        let ordinal = std::iter::successors(Some(device), parent)
            .find_map(|device| listed.iter().position(|info| info.raw() == device))
            .ok_or_else(|| Error::unavailable("the OpenCL device", "no platform lists it"))?;
        let info = Self::read(device).doing("describe an OpenCL device")?;
        Ok(Self { ordinal, ..info })
    }

    pub(super) fn id(&self) -> DeviceId {
        DeviceId::new(DeviceType::OPENCL, self.ordinal as i32)
    }

    pub(super) fn raw(&self) -> cl_device_id {
        ptr::with_exposed_provenance_mut(self.handle)
    }
}

fn first_set<T: Copy>(bits: u64, choices: &[(u64, T)]) -> Option<T> {
    let found = choices.iter().find(|(bit, _)| bits & bit != 0);
    found.map(|&(_, choice)| choice)
}

/// Every device, found once: some drivers cannot start up on two threads at a time.
pub(super) fn devices() -> Result<&'static [DeviceInfo]> {
    static DEVICES: OnceLock<Result<Vec<DeviceInfo>>> = OnceLock::new();
    fork::check()?;
    DEVICES
        .get_or_init(discover)
        .as_deref()
        .map_err(Error::clone)
}

fn discover() -> Result<Vec<DeviceInfo>> {
    let missing =
        |reason: &str| Error::unavailable("OpenCL", format!("{reason}; {INSTALL_DRIVER}"));
    let platforms = match get_platform_ids() {
        Ok(platforms) if !platforms.is_empty() => platforms,
        Ok(_) | Err(cl::CL_PLATFORM_NOT_FOUND_KHR) => {
            return Err(missing("the loader found no platform"));
        }
        Err(DLOPEN_RUNTIME_LOAD_FAILED | DLOPEN_FUNCTION_NOT_AVAILABLE) => {
            return Err(missing(
                "there is no OpenCL loader library (Debian and Ubuntu: ocl-icd-libopencl1)",
            ));
        }
        Err(code) => return Err(driver("list OpenCL platforms", code)),
    };
    // One broken driver must not hide the devices of the others.
    let mut devices: Vec<_> = (platforms.into_iter())
        .flat_map(|platform| get_device_ids(platform, cl::CL_DEVICE_TYPE_ALL).unwrap_or_default())
        .filter_map(|device| DeviceInfo::read(device).ok())
        .collect();
    if devices.is_empty() {
        return Err(missing("no platform has a working device"));
    }
    devices.sort_by_key(|info| info.kind);
    for (ordinal, info) in devices.iter_mut().enumerate() {
        info.ordinal = ordinal;
    }
    Ok(devices)
}
