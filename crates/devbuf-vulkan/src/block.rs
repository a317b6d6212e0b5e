//! A `VkBuffer` and its memory.

use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ash::vk;
use devbuf::{Error, Result};
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};
use gpu_allocator::{AllocationError, MemoryLocation};

use crate::error::{Doing, PROCESS, lock};
use crate::gpu::Gpu;

/// What devbuf promises of an address.
const ALIGNMENT: u64 = 64;
const HOST_PAGES: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

/// What the `data` of an exported tensor points to. Its `byte_offset` counts from the buffer's start.
#[derive(Debug)]
#[repr(C)]
#[non_exhaustive]
pub struct TensorData {
    /// The device that owns the buffer.
    pub device: vk::Device,
    /// The buffer.
    pub buffer: vk::Buffer,
    /// Its device address.
    pub address: vk::DeviceAddress,
    /// Its size.
    pub bytes: vk::DeviceSize,
}

/// Whatever is queued on it holds a count, so it is idle when it is dropped.
pub(crate) struct Block {
    gpu: Arc<Gpu>,
    pub(crate) data: TensorData,
    /// Where the host sees byte 0, if it was meant to. The memory is coherent.
    pub(crate) host: Option<NonNull<u8>>,
    memory: Memory,
    pub(crate) stamps: Stamps,
}

// SAFETY: the pointer is to plain memory, and buffers decide who may read and write it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

enum Memory {
    Allocated(Allocation),
    Imported(vk::DeviceMemory),
    /// The buffer is someone else's too.
    Foreign,
}

/// The queue's notes on a block, which change only under its lock.
#[derive(Default)]
pub(crate) struct Stamps {
    pub(crate) last_batch: AtomicU64,
    /// The phases in which it was last used, and last written.
    pub(crate) used: AtomicU64,
    pub(crate) written: AtomicU64,
}

impl Block {
    /// `bytes` is not 0.
    pub(crate) fn allocate(gpu: &Arc<Gpu>, bytes: usize, location: MemoryLocation) -> Result<Self> {
        let (mut block, mut requirements) = Self::unbound(gpu, bytes, false)?;
        requirements.alignment = requirements.alignment.max(ALIGNMENT);
        let allocation = lock(&gpu.allocator)?.allocate(&AllocationCreateDesc {
            name: "",
            requirements,
            location,
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        });
        let allocation = allocation.map_err(|error| match error {
            // The second is how it reports the driver's other ways of running out.
            AllocationError::OutOfMemory | AllocationError::Internal(_) => {
                Error::out_of_memory(gpu.id, bytes)
            }
            other => {
                Error::unsupported(format_args!("allocate {bytes} bytes on {}", gpu.id), other)
            }
        })?;
        if location != MemoryLocation::GpuOnly {
            block.host = allocation.mapped_ptr().map(NonNull::cast);
        }
        // SAFETY: only the allocation's own range of the memory is used, and it suits the buffer.
        unsafe {
            let (memory, offset) = (allocation.memory(), allocation.offset());
            block.memory = Memory::Allocated(allocation);
            block.bound(memory, offset)
        }
    }

    /// # Safety
    /// The device imports host memory. The range is aligned for that, and mapped while the block lives.
    pub(crate) unsafe fn import(gpu: &Arc<Gpu>, start: NonNull<u8>, bytes: usize) -> Result<Self> {
        const OPERATION: &str = "import host memory into Vulkan";
        let (mut block, requirements) = Self::unbound(gpu, bytes, true)?;
        let (pointer, mut pages) = (start.as_ptr().cast(), Default::default());
        let query = gpu.host_import.fp().get_memory_host_pointer_properties_ext;
        // SAFETY: the caller's promise.
        unsafe { query(gpu.device.handle(), HOST_PAGES, pointer, &mut pages) }
            .result()
            .doing(OPERATION)?;
        let allowed = requirements.memory_type_bits & pages.memory_type_bits;
        let coherent = vk::MemoryPropertyFlags::HOST_COHERENT;
        let index = (0..).zip(&gpu.memory_types).position(|(bit, kind)| {
            allowed >> bit & 1 != 0 && kind.property_flags.contains(coherent)
        });
        let index = index
            .filter(|_| requirements.size <= bytes as u64)
            .ok_or_else(|| {
                Error::unsupported(OPERATION, "no coherent type of memory suits these pages")
            })?;

        let mut import = (vk::ImportMemoryHostPointerInfoEXT::default().handle_type(HOST_PAGES))
            .host_pointer(pointer);
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = (vk::MemoryAllocateInfo::default().allocation_size(bytes as u64))
            .memory_type_index(index as u32)
            .push_next(&mut import)
            .push_next(&mut flags);
        // SAFETY: the caller's promise, and the type and size suit the buffer.
        unsafe {
            let memory = gpu.device.allocate_memory(&info, None).doing(OPERATION)?;
            (block.memory, block.host) = (Memory::Imported(memory), Some(start));
            block.bound(memory, 0)
        }
    }

    /// # Safety
    /// `buffer` is the device's, bound, of that size at least, and has an address. It outlives the block.
    pub(crate) unsafe fn foreign(gpu: &Arc<Gpu>, buffer: vk::Buffer, bytes: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(gpu, buffer, bytes, Memory::Foreign).addressed() }
    }

    pub(crate) fn is_foreign(&self) -> bool {
        matches!(self.memory, Memory::Foreign)
    }

    fn new(gpu: &Arc<Gpu>, buffer: vk::Buffer, bytes: usize, memory: Memory) -> Self {
        Self {
            gpu: gpu.clone(),
            data: TensorData {
                device: gpu.device.handle(),
                buffer,
                address: 0,
                bytes: bytes as u64,
            },
            host: None,
            memory,
            stamps: Stamps::default(),
        }
    }

    fn unbound(
        gpu: &Arc<Gpu>,
        bytes: usize,
        is_import: bool,
    ) -> Result<(Self, vk::MemoryRequirements)> {
        use vk::BufferUsageFlags as Usage;
        PROCESS.check()?;
        if bytes as u64 > gpu.facts.max_buffer_bytes {
            return Err(Error::out_of_memory(gpu.id, bytes));
        }
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(HOST_PAGES);
        let ours = Usage::SHADER_DEVICE_ADDRESS
            | Usage::STORAGE_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(bytes as u64);
        let info = match is_import {
            true => info.usage(ours).push_next(&mut external),
            false => info
                .usage(ours | Usage::VERTEX_BUFFER | Usage::INDEX_BUFFER | Usage::INDIRECT_BUFFER),
        };
        // SAFETY: the size is within the limit, and the buffer is this device's.
        unsafe {
            let buffer = gpu
                .device
                .create_buffer(&info, None)
                .doing("create a Vulkan buffer")?;
            let block = Self::new(
                gpu,
                buffer,
                bytes,
                Memory::Imported(vk::DeviceMemory::null()),
            );
            Ok((block, gpu.device.get_buffer_memory_requirements(buffer)))
        }
    }

    /// # Safety
    /// The buffer is unbound, and the memory at `offset` meets its requirements.
    unsafe fn bound(self, memory: vk::DeviceMemory, offset: u64) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let bound = self
                .gpu
                .device
                .bind_buffer_memory(self.data.buffer, memory, offset);
            bound
                .doing("bind a Vulkan buffer")
                .map(|()| self.addressed())
        }
    }

    /// # Safety
    /// The buffer is bound, and has an address.
    unsafe fn addressed(mut self) -> Self {
        let info = vk::BufferDeviceAddressInfo::default().buffer(self.data.buffer);
        // SAFETY: the caller's promise.
        self.data.address = unsafe { self.gpu.device.get_buffer_device_address(&info) };
        self
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (Ok(mut allocator), false) = (lock(&self.gpu.allocator), self.is_foreign()) else {
            return;
        };
        // SAFETY: both are ours, and no work uses them. Freeing null does nothing.
        unsafe {
            self.gpu.device.destroy_buffer(self.data.buffer, None);
            match mem::replace(&mut self.memory, Memory::Foreign) {
                // It fails only for another allocator's memory.
                Memory::Allocated(allocation) => drop(allocator.free(allocation)),
                Memory::Imported(memory) => self.gpu.device.free_memory(memory, None),
                Memory::Foreign => {}
            }
        }
    }
}
