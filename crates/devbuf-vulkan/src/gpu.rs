//! A logical device and its memory, which every other object keeps alive.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use ash::{Instance, ext, vk};
use devbuf::device::{DeviceId, DeviceType};
use devbuf::{Error, Result};
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};

use crate::error::PROCESS;
use crate::features::Facts;

/// Keeps a device valid, and may destroy it on drop.
pub(crate) type Owner = Box<dyn Send + Sync>;

pub(crate) struct Gpu {
    pub(crate) id: DeviceId,
    pub(crate) facts: Facts,
    pub(crate) device: ash::Device,
    pub(crate) host_import: ext::external_memory_host::Device,
    pub(crate) memory_types: Vec<vk::MemoryType>,
    pub(crate) allocator: ManuallyDrop<Mutex<Allocator>>,
    owner: ManuallyDrop<Owner>,
}

impl Gpu {
    /// # Safety
    /// `device` was made from `physical`, with the features in `facts`, and `owner` keeps it valid.
    pub(crate) unsafe fn new(
        (instance, physical, ordinal): (&Instance, vk::PhysicalDevice, usize),
        facts: Facts,
        device: ash::Device,
        owner: Owner,
    ) -> Result<Self> {
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.clone(),
            device: device.clone(),
            physical_device: physical,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: Default::default(),
        })
        .map_err(|error| Error::unavailable(&facts.name, error))?;
        // SAFETY: the caller's promise.
        let memory = unsafe { instance.get_physical_device_memory_properties(physical) };
        Ok(Self {
            id: DeviceId::new(DeviceType::VULKAN, ordinal as i32),
            facts,
            host_import: ext::external_memory_host::Device::new(instance, &device),
            device,
            memory_types: memory.memory_types_as_slice().to_vec(),
            allocator: ManuallyDrop::new(Mutex::new(allocator)),
            owner: ManuallyDrop::new(owner),
        })
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if PROCESS.check().is_ok() {
            // SAFETY: neither is used again, and the memory goes before its device.
            unsafe {
                ManuallyDrop::drop(&mut self.allocator);
                ManuallyDrop::drop(&mut self.owner);
            }
        }
    }
}
