//! A program that has a Vulkan device of its own, whose calls a test can make fail.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::{Arc, OnceLock};

use devbuf::Result;
use devbuf_vulkan::ash::{self, vk};
use devbuf_vulkan::{Features, Vulkan};

thread_local! {
    /// How many more calls succeed, and the status of the one after.
    pub static FAULT: Cell<Option<(usize, vk::Result)>> = const { Cell::new(None) };
    /// Whether the device seems to lack 64-bit integers.
    pub static HIDES_INT64: Cell<bool> = const { Cell::new(false) };
}

pub struct Renderer {
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub device: ash::Device,
    _entry: ash::Entry,
}

/// The loader's functions pick a driver by their first argument, so one address serves every device.
macro_rules! faulty {
    ($real:ident, $name:ident; $($function:literal($($argument:ident)+))+) => {
        match $name.to_bytes() {
            $($function => {
                static REAL: OnceLock<usize> = OnceLock::new();
                unsafe extern "system" fn call($($argument: usize),+) -> vk::Result {
                    match FAULT.take() {
                        Some((0, status)) => return status,
                        later => FAULT.set(later.map(|(calls, status)| (calls - 1, status))),
                    }
                    // SAFETY: each of the function's arguments is a word.
                    unsafe { transmute::<usize, extern "system" fn($($argument: usize),+) -> vk::Result>(REAL.get().copied().unwrap())($($argument),+) }
                }
                REAL.get_or_init(|| $real as usize);
                call as *const c_void
            })+
            _ => $real,
        }
    };
}

impl Renderer {
    /// The validation layer reports what is left when this is dropped.
    pub fn new() -> Arc<Self> {
        static FEATURES: OnceLock<vk::PFN_vkGetPhysicalDeviceFeatures2> = OnceLock::new();
        unsafe extern "system" fn features(
            physical: vk::PhysicalDevice,
            out: *mut vk::PhysicalDeviceFeatures2<'_>,
        ) {
            // SAFETY: these are the arguments of the function that this one stands for.
            unsafe {
                FEATURES.get().unwrap()(physical, out);
                (*out).features.shader_int64 &= u32::from(!HIDES_INT64.get());
            }
        }

        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let basic = vk::PhysicalDeviceFeatures::default()
            .shader_int16(true)
            .shader_int64(true);
        let mut v11 =
            vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(true);
        let mut v12 = vk::PhysicalDeviceVulkan12Features::default()
            .shader_int8(true)
            .storage_buffer8_bit_access(true)
            .buffer_device_address(true)
            .timeline_semaphore(true)
            .vulkan_memory_model(true);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let info = (vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&basic))
        .push_next(&mut v11)
        .push_next(&mut v12);
        // SAFETY: the tests have opened a device already, which shows that these features are there.
        unsafe {
            let entry = ash::Entry::load().unwrap();
            let real = (entry.create_instance(
                &vk::InstanceCreateInfo::default().application_info(&application),
                None,
            ))
            .unwrap();
            let find = |name: &CStr| {
                transmute::<_, *const c_void>(
                    entry.get_instance_proc_addr(real.handle(), name.as_ptr()),
                )
            };
            let mut v11 = real.fp_v1_1().clone();
            FEATURES.get_or_init(|| v11.get_physical_device_features2);
            v11.get_physical_device_features2 = features;
            let instance = ash::Instance::from_parts_1_3(
                real.handle(),
                real.fp_v1_0().clone(),
                v11,
                real.fp_v1_3().clone(),
            );
            let physical = instance.enumerate_physical_devices().unwrap()[0];
            let load = |name: &CStr| {
                let real = find(name);
                faulty! { real, name;
                    b"vkCreateBuffer"(a b c d) b"vkAllocateMemory"(a b c d) b"vkBindBufferMemory"(a b c d)
                    b"vkMapMemory"(a b c d e f) b"vkCreateSemaphore"(a b c d) b"vkCreateCommandPool"(a b c d)
                    b"vkAllocateCommandBuffers"(a b c) b"vkBeginCommandBuffer"(a b) b"vkEndCommandBuffer"(a)
                    b"vkCreatePipelineLayout"(a b c d) b"vkCreateShaderModule"(a b c d)
                    b"vkCreateComputePipelines"(a b c d e f) b"vkQueueSubmit"(a b c d)
                    b"vkWaitSemaphores"(a b c) b"vkGetSemaphoreCounterValue"(a b c)
                }
            };
            let device = ash::Device::load_with(
                load,
                instance
                    .create_device(physical, &info, None)
                    .unwrap()
                    .handle(),
            );
            Arc::new(Self {
                instance,
                physical,
                device,
                _entry: entry,
            })
        }
    }

    pub fn lend(self: &Arc<Self>) -> Result<Vulkan> {
        let Self {
            instance,
            physical,
            device,
            ..
        } = &**self;
        // SAFETY: `new` enabled what is required, and the tests use the queue only through `with_queue`.
        unsafe {
            let queue = device.get_device_queue(0, 0);
            Vulkan::from_raw(
                instance,
                *physical,
                device,
                0,
                queue,
                Features::default(),
                self.clone(),
            )
        }
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        // SAFETY: this is the last holder of both.
        unsafe {
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
