//! Loads the driver, and lists its devices.

use std::sync::OnceLock;

use ash::{Entry, Instance, khr, vk};
use devbuf::{Error, Result};

use crate::error::{Doing, PROCESS};

/// It lasts as long as the process, since drivers are unreliable when they are unloaded.
pub(crate) fn instance() -> Result<&'static Instance> {
    static LOADED: OnceLock<Result<(Entry, Instance)>> = OnceLock::new();
    PROCESS.check()?;
    match LOADED.get_or_init(load) {
        Ok((_, instance)) => Ok(instance),
        Err(error) => Err(error.clone()),
    }
}

fn load() -> Result<(Entry, Instance)> {
    let unavailable = |reason: String| Error::unavailable("Vulkan", reason);
    // SAFETY: the system's loader is trusted, and the entry outlives all that comes from it.
    let entry = unsafe { Entry::load() }.map_err(|error| {
        unavailable(format!(
            "its loader is missing ({error}); install libvulkan"
        ))
    })?;
    // SAFETY: no layer is named.
    let offered = unsafe { entry.enumerate_instance_extension_properties(None) }
        .doing("list Vulkan's extensions")?;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);
    // Without this the loader hides drivers that translate to another API, such as MoltenVK.
    let portability = [khr::portability_enumeration::NAME.as_ptr()];
    if has_extension(&offered, khr::portability_enumeration::NAME) {
        info = (info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR))
            .enabled_extension_names(&portability);
    }
    // SAFETY: it asks only for what is offered.
    match unsafe { entry.create_instance(&info, None) } {
        Ok(instance) => Ok((entry, instance)),
        Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => {
            Err(unavailable("no driver is installed".into()))
        }
        Err(status) => Err(status).doing("start Vulkan"),
    }
}

pub(crate) fn has_extension(offered: &[vk::ExtensionProperties], name: &std::ffi::CStr) -> bool {
    (offered.iter()).any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

/// By ordinal: discrete GPUs first, and software last.
///
/// # Safety
/// `instance` is live.
pub(crate) unsafe fn physical_devices(instance: &Instance) -> Result<Vec<vk::PhysicalDevice>> {
    // SAFETY: the caller's promise, and the devices are the instance's own.
    unsafe {
        let mut devices = match instance.enumerate_physical_devices() {
            // The loader's answer when no driver finds a device.
            Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
            devices => devices.doing("list Vulkan's devices")?,
        };
        devices.sort_by_key(|&device| {
            match instance.get_physical_device_properties(device).device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => 0,
                vk::PhysicalDeviceType::CPU => 2,
                _ => 1,
            }
        });
        Ok(devices)
    }
}
