//! Shares buffers and the queue with other Vulkan code.

use std::sync::Arc;

use ash::vk;
use devbuf::device::Layout;
use devbuf::{Allocation, Buffer, BufferRef, Element, Error, Result};

use crate::block::Block;
use crate::device::Vulkan;
use crate::error::PROCESS;
use crate::storage::{Origin, Storage};

impl Vulkan {
    /// The logical device.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = devbuf_vulkan::Vulkan::new(0)?;
    /// // SAFETY: no other thread uses the device's queues.
    /// assert_eq!(unsafe { gpu.raw_device().device_wait_idle() }, Ok(()));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn raw_device(&self) -> &ash::Device {
        &self.0.gpu.device
    }

    /// Submits our recorded work, and calls `submit` while nothing else uses the queue.
    ///
    /// What you submit sees our earlier work, and our later work sees yours. Keep our buffers alive, and
    /// the host off them, until yours is over. `submit` must not use this context, or it waits for ever.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = devbuf_vulkan::Vulkan::new(0)?;
    /// // SAFETY: nothing else uses the queue during the call.
    /// let waited = gpu.with_queue(|queue| unsafe { gpu.raw_device().queue_wait_idle(queue) })?;
    /// assert_eq!(waited, Ok(()));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has failed.
    pub fn with_queue<R>(&self, submit: impl FnOnce(vk::Queue) -> R) -> Result<R> {
        let mut queue = self.0.queue()?;
        queue.flush()?;
        Ok(submit(queue.handle))
    }

    /// Submits our recorded work, and gives a timeline semaphore with the value that it has once that
    /// is over, for another queue of the same family to wait on.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = devbuf_vulkan::Vulkan::new(0)?;
    /// let (timeline, value) = gpu.flush()?;
    /// gpu.synchronize()?;
    /// // SAFETY: the semaphore is of this device.
    /// assert!(unsafe { gpu.raw_device().get_semaphore_counter_value(timeline) }.unwrap() >= value);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has failed.
    pub fn flush(&self) -> Result<(vk::Semaphore, u64)> {
        let mut queue = self.0.queue()?;
        queue.flush()?;
        Ok((queue.timeline, queue.submitted))
    }

    /// The `VkBuffer`, and the byte in it of the element `[0, 0, …]`. It is null if nothing is allocated.
    ///
    /// Ours can be storage, vertex, index and indirect buffers, and either end of a transfer.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::Vulkan;
    /// # let gpu = Vulkan::new(0)?;
    /// let x = Buffer::<f32, _>::zeros(&gpu, &[4])?;
    /// let (handle, start) = Vulkan::raw_buffer(&x);
    /// assert_eq!(Vulkan::raw_buffer(&x.view().slice(0, 1..)?), (handle, start + 4));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn raw_buffer<T: Element>(buffer: &BufferRef<T, Self>) -> (vk::Buffer, usize) {
        let region = buffer.region();
        let block = region.storage().block.as_ref();
        (
            block.map_or(vk::Buffer::null(), |block| block.data.buffer),
            region.layout().offset(),
        )
    }

    /// Makes a buffer of your `VkBuffer`, in place. `owner` is dropped after our last work on it.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # use devbuf_vulkan::Vulkan;
    /// # let gpu = Vulkan::new(0)?;
    /// # use devbuf::device::Layout;
    /// # let owner = Buffer::from_slice(&gpu, &[1u32, 2])?;
    /// # gpu.synchronize()?;
    /// # let (handle, start) = Vulkan::raw_buffer(&owner);
    /// let layout = Layout::row_major::<u32>(&[2])?.shifted(start)?;
    /// // SAFETY: `owner` keeps `handle`, which is idle and holds 1 and 2 from byte `start`.
    /// let x = unsafe { gpu.wrap::<u32>(handle, layout, owner) }?;
    /// assert_eq!(x.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `layout` is for elements of another size or overlaps itself, or they are not aligned.
    ///
    /// # Safety
    /// - `buffer` is of this device and queue family, is bound, and has the usages `SHADER_DEVICE_ADDRESS`,
    ///   `TRANSFER_SRC` and `TRANSFER_DST`. It stays valid until `owner` is dropped.
    /// - `layout` was made for `T`, and lies within it. The elements are initialised, and your own work
    ///   on them is ordered with ours, as by [`with_queue`](Self::with_queue).
    pub unsafe fn wrap<T: Element>(
        &self,
        buffer: vk::Buffer,
        layout: Layout,
        owner: impl Send + 'static,
    ) -> Result<Buffer<T, Self>> {
        PROCESS.check()?;
        // SAFETY: the caller vouches for the buffer, and the storage's drop waits before `owner` goes.
        let block = unsafe { Block::foreign(&self.0.gpu, buffer, layout.span().end) };
        let storage = Storage::new(&self.0, Some(Arc::new(block)), Origin::Borrowed);
        let obstacle = if layout.element_size() != size_of::<T>() {
            "the layout is for elements of another size"
        } else if layout.may_overlap_itself() {
            "the layout makes its elements overlap"
        } else if !(storage.alignment() | layout.offset()).is_multiple_of(align_of::<T>()) {
            "its elements are not aligned"
        } else {
            let allocation = Allocation::new(self, storage)
                .keep_alive(owner)
                .exclusive_if(false);
            // SAFETY: the caller vouches for what was not just checked.
            return Ok(unsafe { Buffer::from_parts(allocation, layout) });
        };
        Err(Error::access("wrap a VkBuffer", obstacle))
    }
}
