//! Opens a device of our own, or takes a renderer's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ash::{Instance, ext, khr, vk};
use devbuf::device::Device;
use devbuf::kernel::kernel;
use devbuf::{Buffer, Error, Result};

use crate::context::Context;
use crate::device::{Vulkan, VulkanHost};
use crate::error::{Doing, PROCESS, lock};
use crate::features::{Facts, Features, Switches};
use crate::gpu::Gpu;
use crate::instance::{instance, physical_devices};
use crate::queue::Queue;

impl Vulkan {
    /// The device with this ordinal. Discrete GPUs come first, and software last.
    ///
    /// Every call gives the same context, which lasts as long as the process unless the device is lost.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// assert_eq!(Buffer::full(&Vulkan::new(0)?, &[3], 2)?.sum()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no loader or no such device, or it lacks a required feature.
    pub fn new(ordinal: usize) -> Result<Self> {
        static OPENED: Mutex<BTreeMap<usize, Vulkan>> = Mutex::new(BTreeMap::new());
        // Not both locks at once, since a caller within `with_queue` takes them the other way round.
        let known = lock(&OPENED)?.get(&ordinal).cloned();
        if let Some(device) = known
            .as_ref()
            .filter(|device| device.0.queue().is_ok_and(|queue| queue.check().is_ok()))
        {
            return Ok(device.clone());
        }
        let mut opened = lock(&OPENED)?;
        let is_newer =
            |device: &&Self| !known.as_ref().is_some_and(|lost| lost.same_context(device));
        if let Some(device) = opened.get(&ordinal).filter(is_newer) {
            return Ok(device.clone());
        }
        let device = Self::with_features(ordinal, Features::ALL)?;
        opened.insert(ordinal, device.clone());
        Ok(device)
    }

    /// A new context on that device, with those of `features` that it has. It ends with its last buffer.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// assert!(!Vulkan::with_features(0, Features::default())?.features().has_f64);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn with_features(ordinal: usize, features: Features) -> Result<Self> {
        let instance = instance()?;
        // SAFETY: the instance is never destroyed. The device gets what `query` found, and nobody else has it.
        unsafe {
            let devices = physical_devices(instance)?;
            let &physical = devices.get(ordinal).ok_or_else(|| {
                let reason = format!("the number of Vulkan devices here is {}", devices.len());
                Error::unavailable(format_args!("vulkan:{ordinal}"), reason)
            })?;
            let facts = Facts::query(instance, physical, features)?;
            let families = instance.get_physical_device_queue_family_properties(physical);
            let family = (families.iter())
                .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
                .ok_or_else(|| Error::unavailable(&facts.name, "it lacks a queue that computes"))?
                as u32;

            let extensions = [
                facts
                    .features
                    .has_host_import
                    .then_some(ext::external_memory_host::NAME),
                facts
                    .is_portability_subset
                    .then_some(khr::portability_subset::NAME),
            ];
            let extensions =
                Vec::from_iter(extensions.into_iter().flatten().map(|name| name.as_ptr()));
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let mut switches = Switches::enabling(facts.features);
            let mut switches = switches.chain();
            let info = (vk::DeviceCreateInfo::default().queue_create_infos(&queues))
                .enabled_extension_names(&extensions)
                .push_next(&mut switches);
            let device = instance
                .create_device(physical, &info, None)
                .doing("open a Vulkan device")?;
            let (queue, owner) = (
                device.get_device_queue(family, 0),
                Destroyer(device.clone()),
            );
            Self::from_raw(
                instance,
                physical,
                &device,
                family,
                queue,
                facts.features,
                owner,
            )
        }
    }

    /// A context on a device that you made, such as a renderer's. `owner` is dropped when the last
    /// buffer is, or on an error.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, ash::{self, vk}};
    /// # fn share(instance: &ash::Instance, physical: vk::PhysicalDevice, device: &ash::Device, queue: vk::Queue) -> Result<()> {
    /// // SAFETY: the renderer enabled the required features, and outlives every buffer.
    /// let gpu = unsafe { Vulkan::from_raw(instance, physical, device, 0, queue, Features::default(), ()) }?;
    /// # Ok(()) }
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device lacks a required feature, or fails.
    ///
    /// # Safety
    /// - `instance` was made for Vulkan 1.3 or later, and `device` from its `physical`. They stay valid
    ///   until `owner` is dropped.
    /// - The device has the [required features](crate#what-a-device-needs) enabled, and `enabled` too.
    /// - `queue` is its own, of a `family` that computes. Until `owner` is dropped, you use it only
    ///   within [`with_queue`](Self::with_queue).
    pub unsafe fn from_raw(
        instance: &Instance,
        physical: vk::PhysicalDevice,
        device: &ash::Device,
        family: u32,
        queue: vk::Queue,
        enabled: Features,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        PROCESS.check()?;
        // SAFETY: the caller's promises.
        let (gpu, queue) = unsafe {
            let ordinal = physical_devices(instance)?
                .iter()
                .position(|&other| other == physical);
            let facts = Facts::query(instance, physical, enabled)?;
            let place = (instance, physical, ordinal.unwrap_or_default());
            let gpu = Arc::new(Gpu::new(place, facts, device.clone(), Box::new(owner))?);
            (gpu.clone(), Mutex::new(Queue::new(&gpu, family, queue)?))
        };
        let kernels = Default::default();
        let device = Self(Arc::new(Context {
            gpu,
            kernels,
            queue,
        }));
        if device.is_software() {
            device.check_long_loops()?;
        }
        Ok(device)
    }

    /// Older releases of lavapipe leave any loop after 65,535 turns, and say nothing.
    fn check_long_loops(&self) -> Result<()> {
        #[kernel]
        fn count(turns: &mut u32) {
            let mut done = 0u32;
            while done < *turns {
                done += 1;
            }
            *turns = done;
        }

        const TURNS: u32 = 70_000;
        let mut turns = Buffer::from_slice(self, &[TURNS])?;
        count(&mut turns)?;
        match turns.to_vec()?[0] {
            TURNS => Ok(()),
            done => Err(Error::unavailable(
                self.name(),
                format_args!("it ends every loop after {done} turns; install a newer Mesa"),
            )),
        }
    }

    /// Host-visible memory of the same context, and so on the same queue.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// let x = Buffer::full(&Vulkan::new(0)?.host_visible()?, &[2], 1u8)?;
    /// assert_eq!(*x.host()?, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If another crate has [registered](devbuf::register) Vulkan's label. This registers ours, since
    /// Python's borrows must know when a handle and an address are one memory.
    pub fn host_visible(&self) -> Result<VulkanHost> {
        devbuf::register::<Self>().map(|()| VulkanHost(self.0.clone()))
    }
}

impl VulkanHost {
    /// Host-visible memory of [`Vulkan::new`]'s context.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// assert_eq!(*Buffer::full(&VulkanHost::new(0)?, &[2], 1u8)?.host()?, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As that function and [`Vulkan::host_visible`].
    pub fn new(ordinal: usize) -> Result<Self> {
        Vulkan::new(ordinal)?.host_visible()
    }

    /// The device's own memory in the same context.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// assert!(VulkanHost::new(0)?.device_local().same_context(&Vulkan::new(0)?));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn device_local(&self) -> Vulkan {
        Vulkan(self.0.clone())
    }
}

struct Destroyer(ash::Device);

impl Drop for Destroyer {
    fn drop(&mut self) {
        // SAFETY: an owner is dropped after all that was made on its device.
        unsafe { self.0.destroy_device(None) }
    }
}
