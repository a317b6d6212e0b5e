//! The two device types, and how they move bytes.

use std::fmt;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use devbuf::device::{Access, AnyRegion, Device, DeviceId, DeviceType, HostAccess, Region};
use devbuf::{Error, Result};
use gpu_allocator::MemoryLocation;

use crate::context::Context;
use crate::features::Features;
use crate::storage::{Origin, Storage};
use crate::transfer::Place;

/// A Vulkan device's own memory, and its queue.
#[derive(Clone)]
pub struct Vulkan(pub(crate) Arc<Context>);

/// Memory that both the host and a Vulkan device address, so that buffers have `host` and `host_mut`.
///
/// On a discrete GPU it is the host's, and kernels reach it across the bus.
#[derive(Clone)]
pub struct VulkanHost(pub(crate) Arc<Context>);

impl Vulkan {
    /// The driver's name for the device.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// println!("{}", Vulkan::new(0)?.name());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn name(&self) -> &str {
        &self.0.gpu.facts.name
    }

    /// Whether the driver runs kernels on the CPU, as lavapipe does.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// let is_gpu = !Vulkan::new(0)?.is_software();
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_software(&self) -> bool {
        self.0.gpu.facts.is_software
    }

    /// The optional features that are in use.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::{Features, Vulkan, VulkanHost};
    /// let has_doubles = Vulkan::new(0)?.features().has_f64;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn features(&self) -> Features {
        self.0.gpu.facts.features
    }
}

fn start_of<D: Device<Storage = Storage>>(region: Region<'_, D>) -> Place<'_> {
    (region.storage().block(), region.layout().offset())
}

macro_rules! devices {
    ($($name:ident in $location:ident),+) => {$(
        // SAFETY: one queue orders all work of a context, and holds each block until that work is over.
        // Whatever shows bytes to the host waits first.
        unsafe impl Device for $name {
            type Storage = Storage;

            const DEVICE_TYPE: DeviceType = DeviceType::VULKAN;

            fn id(&self) -> DeviceId {
                self.0.gpu.id
            }

            fn same_context(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.0, &other.0)
            }

            fn allocate(&self, bytes: usize) -> Result<Storage> {
                let block = (bytes > 0).then(|| self.0.allocate(bytes, MemoryLocation::$location));
                Ok(Storage::new(&self.0, block.transpose()?, Origin::Allocated))
            }

            unsafe fn write(&self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { self.0.write((storage.block(), offset), bytes) }
            }

            unsafe fn read(&self, storage: &Storage, offset: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { self.0.read((storage.block(), offset), bytes) }
            }

            unsafe fn copy(&self, target: Region<'_, Self>, source: Region<'_, Self>) -> Result<()> {
                let (to, from) = (target.layout(), source.layout());
                // SAFETY: the caller keeps this method's contract, and contiguous regions are runs.
                unsafe {
                    match to.is_contiguous() && from.is_contiguous() {
                        true => self.0.copy(start_of(target), start_of(source), to.byte_len()),
                        false => devbuf::gpu::copy(self, target, source),
                    }
                }
            }

            unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { devbuf::gpu::fill(self, target, pattern) }
            }

            unsafe fn copy_direct(&self, target: Region<'_, Self>, source: AnyRegion<'_>) -> Result<bool> {
                let storage = (source.downcast::<Vulkan>().map(|source| source.storage()))
                    .or_else(|| source.downcast::<VulkanHost>().map(|source| source.storage()));
                let Some(storage) = storage.filter(|storage| Arc::ptr_eq(&storage.context, &self.0)) else {
                    return Ok(false);
                };
                let (from, bytes) = ((storage.block(), source.layout().offset()), source.layout().byte_len());
                // SAFETY: the caller keeps this method's contract, and both are in our context.
                unsafe { self.0.copy(start_of(target), from, bytes) }.map(|()| true)
            }

            fn synchronize(&self) -> Result<()> {
                self.0.finish(None)
            }

            fn alignment(&self, storage: &Storage) -> usize {
                storage.alignment()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut tuple = f.debug_tuple(stringify!($name));
                tuple.field(&self.id()).field(&self.0.gpu.facts.name).finish()
            }
        }
    )+};
}

devices!(Vulkan in GpuOnly, VulkanHost in GpuToCpu);

// SAFETY: the memory is coherent, and stays mapped for as long as the block lives.
unsafe impl HostAccess for VulkanHost {
    unsafe fn map(&self, storage: &Storage, _access: Access) -> Result<NonNull<u8>> {
        let block = storage.block();
        self.0.finish(Some(block))?;
        (block.host)
            .ok_or_else(|| Error::access("map a Vulkan buffer", "it is in the device's own memory"))
    }
}
