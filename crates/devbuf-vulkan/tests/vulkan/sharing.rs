//! A renderer's buffers in our kernels, and ours in its commands.

use std::sync::Arc;

use devbuf::device::Layout;
use devbuf::dlpack::Flags;
use devbuf::prelude::*;
use devbuf_vulkan::Vulkan;
use devbuf_vulkan::ash::vk;

use crate::renderer::Renderer;
use crate::{assert_fails, on_device};

/// A buffer of 64 bytes that the renderer made.
struct Theirs(Arc<Renderer>, vk::Buffer, vk::DeviceMemory);

impl Theirs {
    fn new(renderer: &Arc<Renderer>) -> Arc<Self> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::SHADER_DEVICE_ADDRESS | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let device = &renderer.device;
        // SAFETY: the memory is made to the buffer's requirements.
        unsafe {
            let buffer = device
                .create_buffer(&vk::BufferCreateInfo::default().size(64).usage(usage), None)
                .unwrap();
            let needs = device.get_buffer_memory_requirements(buffer);
            let info = (vk::MemoryAllocateInfo::default().allocation_size(needs.size))
                .memory_type_index(needs.memory_type_bits.trailing_zeros())
                .push_next(&mut flags);
            let memory = device.allocate_memory(&info, None).unwrap();
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            Arc::new(Self(renderer.clone(), buffer, memory))
        }
    }
}

impl Drop for Theirs {
    fn drop(&mut self) {
        // SAFETY: its holders have waited for their work.
        unsafe {
            self.0.device.destroy_buffer(self.1, None);
            self.0.device.free_memory(self.2, None);
        }
    }
}

/// Copies on the shared queue with no barrier of its own, and calls `then` before it waits.
fn copy(
    gpu: &Vulkan,
    from: (vk::Buffer, usize),
    to: vk::Buffer,
    then: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let device = gpu.raw_device();
    let run = vk::BufferCopy::default().src_offset(from.1 as u64).size(64);
    // SAFETY: both buffers have those bytes, and live until the queue is idle.
    unsafe {
        let pool = device
            .create_command_pool(&Default::default(), None)
            .unwrap();
        let one = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool)
            .command_buffer_count(1);
        let commands = device.allocate_command_buffers(&one).unwrap();
        device
            .begin_command_buffer(commands[0], &Default::default())
            .unwrap();
        device.cmd_copy_buffer(commands[0], from.0, to, &[run]);
        device.end_command_buffer(commands[0]).unwrap();
        let submission = [vk::SubmitInfo::default().command_buffers(&commands)];
        gpu.with_queue(|queue| {
            device
                .queue_submit(queue, &submission, vk::Fence::null())
                .unwrap()
        })?;
        then()?;
        gpu.with_queue(|queue| device.queue_wait_idle(queue).unwrap())?;
        device.destroy_command_pool(pool, None);
    }
    Ok(())
}

#[test]
fn work_passes_both_ways_on_a_renderers_queue() -> Result<()> {
    on_device(|_| {
        let renderer = Renderer::new();
        let (gpu, theirs) = (renderer.lend()?, Theirs::new(&renderer));
        let ours = Buffer::from_slice(&gpu, &Vec::from_iter(0..20i32))?;
        copy(
            &gpu,
            Vulkan::raw_buffer(&ours.view().slice(0, 4..)?),
            theirs.1,
            || {
                // SAFETY: the copy before it initialises all 64 bytes.
                let wrap = |layout| unsafe { gpu.wrap::<i32>(theirs.1, layout, theirs.clone()) };
                assert_fails(wrap(Layout::row_major::<u8>(&[4])?), "another size");
                assert_fails(wrap(Layout::strided::<i32>(&[4], &[0])?), "overlap");
                assert_fails(
                    wrap(Layout::row_major::<i32>(&[4])?.shifted(2)?),
                    "not aligned",
                );
                let mut wrapped = wrap(Layout::row_major::<i32>(&[4, 4])?)?;
                assert_eq!(wrapped.to_vec()?, Vec::from_iter(4..20));
                wrapped.map_in_place(|x| x * 2)?;
                assert_eq!(wrapped.sum_axis(1)?.to_vec()?, [44, 76, 108, 140]);
                wrapped.fill(0)?;
                assert!(!wrapped.into_dlpack()?.flags().contains(Flags::IS_COPIED));
                Ok(())
            },
        )?;
        assert_eq!(Arc::strong_count(&theirs), 1);
        drop((gpu, ours, theirs));
        assert_eq!(Arc::strong_count(&renderer), 1);
        Ok(())
    })
}

#[test]
fn the_timeline_reaches_its_value_without_another_call() -> Result<()> {
    on_device(|gpu| {
        let mut x = Buffer::full(&gpu.host_visible()?, &[1], 1i32)?;
        let address = x.host()?.as_ptr();
        x.map_in_place(|x| x + 1)?;
        let (semaphore, value) = gpu.flush()?;
        let (semaphores, values) = ([semaphore], [value]);
        let info = vk::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(&values);
        // SAFETY: the memory stays mapped, and its work is over after the wait.
        unsafe {
            gpu.raw_device()
                .wait_semaphores(&info, 60_000_000_000)
                .unwrap();
            assert_eq!(address.read(), 2);
        }
        Ok(())
    })
}
