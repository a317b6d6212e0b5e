//! Records commands in batches, puts barriers between them, and keeps what they use until they end.
//!
//! Batch `n` sets a timeline semaphore to `n`. A *phase* is a run of commands with no barrier, and so
//! with no block that one writes and another uses.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags, PipelineStageFlags};
use devbuf::device::Access;
use devbuf::{Error, Result};

use crate::block::Block;
use crate::error::{Doing, PROCESS};
use crate::gpu::Gpu;

/// A batch starts once it has so many commands, or so much work that a submission costs little beside it.
const BATCH_COMMANDS: usize = 64;
const BATCH_ELEMENTS: usize = 1 << 18;
/// How far the host may run ahead. This bounds staging memory, and buffers that wait to be freed.
const BATCHES_IN_FLIGHT: usize = 4;

pub(crate) struct Queue {
    gpu: Arc<Gpu>,
    pub(crate) handle: vk::Queue,
    pub(crate) timeline: vk::Semaphore,
    pool: vk::CommandPool,
    spare: Vec<vk::CommandBuffer>,
    open: Option<Batch>,
    in_flight: VecDeque<Batch>,
    /// The number of the last batch that was submitted.
    pub(crate) submitted: u64,
    phase: u64,
    /// Once work has been lost, no later result can be trusted.
    failure: Option<Error>,
}

pub(crate) struct Batch {
    pub(crate) commands: vk::CommandBuffer,
    pub(crate) held: Vec<Arc<dyn Send + Sync>>,
    count: usize,
    elements: usize,
}

impl Queue {
    /// # Safety
    /// `handle` is the device's, of a `family` that computes, and is used only under this queue's lock.
    pub(crate) unsafe fn new(gpu: &Arc<Gpu>, family: u32, handle: vk::Queue) -> Result<Self> {
        let mut queue = Self {
            gpu: gpu.clone(),
            handle,
            timeline: vk::Semaphore::null(),
            pool: vk::CommandPool::null(),
            spare: Vec::new(),
            open: None,
            in_flight: VecDeque::new(),
            submitted: 0,
            phase: 1,
            failure: None,
        };
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let timeline = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        let pool = (vk::CommandPoolCreateInfo::default().queue_family_index(family))
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        // SAFETY: the caller vouches for the family, and timelines are required.
        unsafe {
            queue.timeline = gpu
                .device
                .create_semaphore(&timeline, None)
                .doing("create a Vulkan semaphore")?;
            queue.pool = gpu
                .device
                .create_command_pool(&pool, None)
                .doing("create a Vulkan command pool")?;
        }
        Ok(queue)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Has `write` record one command, which uses `blocks` and works on about so many elements.
    pub(crate) fn record<'a>(
        &mut self,
        blocks: impl Iterator<Item = (&'a Arc<Block>, Access)> + Clone,
        elements: usize,
        write: impl FnOnce(&ash::Device, &mut Batch),
    ) -> Result<()> {
        self.check()?;
        let mut batch = match self.open.take() {
            Some(batch) => batch,
            None => self.begin().doing("record Vulkan commands")?,
        };
        let (mut conflicts, mut is_foreign) = (false, false);
        for (block, access) in blocks.clone() {
            let stamp = match access {
                Access::Read => &block.stamps.written,
                Access::Write => &block.stamps.used,
            };
            conflicts |= stamp.load(Relaxed) == self.phase;
            is_foreign |= block.is_foreign();
        }
        // A foreign buffer may lie over any other, so its command has a phase to itself.
        if conflicts || is_foreign {
            self.barrier(&batch, OURS, OURS);
        }
        for (block, access) in blocks {
            block.stamps.used.store(self.phase, Relaxed);
            if access == Access::Write {
                block.stamps.written.store(self.phase, Relaxed);
            }
            if block.stamps.last_batch.swap(self.submitted + 1, Relaxed) <= self.submitted {
                batch.held.push(block.clone());
            }
        }
        write(&self.gpu.device, &mut batch);
        if is_foreign {
            self.barrier(&batch, OURS, OURS);
        }
        (batch.count, batch.elements) = (batch.count + 1, batch.elements.saturating_add(elements));
        let is_full = batch.count == BATCH_COMMANDS || batch.elements >= BATCH_ELEMENTS;
        self.open = Some(batch);
        if is_full { self.flush() } else { Ok(()) }
    }

    fn begin(&mut self) -> VkResult<Batch> {
        let device = &self.gpu.device;
        let one = (vk::CommandBufferAllocateInfo::default().command_pool(self.pool))
            .command_buffer_count(1);
        let once = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: `&mut self` has the pool to itself, and a spare buffer's work is over.
        let commands = unsafe {
            let commands = match self.spare.pop() {
                Some(commands) => commands,
                None => device.allocate_command_buffers(&one)?[0],
            };
            device
                .begin_command_buffer(commands, &once)
                .map(|()| commands)?
        };
        let batch = Batch {
            commands,
            held: Vec::new(),
            count: 0,
            elements: 0,
        };
        // A renderer may have used the queue meanwhile.
        self.barrier(&batch, PipelineStageFlags::ALL_COMMANDS, OURS);
        Ok(batch)
    }

    fn barrier(&mut self, batch: &Batch, before: PipelineStageFlags, after: PipelineStageFlags) {
        let memory = (vk::MemoryBarrier::default().src_access_mask(AccessFlags::MEMORY_WRITE))
            .dst_access_mask(AccessFlags::MEMORY_READ | AccessFlags::MEMORY_WRITE);
        let (device, flags) = (&self.gpu.device, vk::DependencyFlags::empty());
        // SAFETY: the batch is being recorded, under the lock.
        unsafe {
            device.cmd_pipeline_barrier(batch.commands, before, after, flags, &[memory], &[], &[])
        };
        self.phase += 1;
    }

    /// Submits what has been recorded.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let Some(batch) = self.open.take() else {
            return self.check();
        };
        self.barrier(
            &batch,
            OURS,
            PipelineStageFlags::ALL_COMMANDS | PipelineStageFlags::HOST,
        );
        let (commands, timeline, number) =
            ([batch.commands], [self.timeline], [self.submitted + 1]);
        let mut values =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&number);
        let submission = (vk::SubmitInfo::default().command_buffers(&commands))
            .signal_semaphores(&timeline)
            .push_next(&mut values);
        self.submitted += 1;
        self.in_flight.push_back(batch);
        let device = &self.gpu.device;
        // SAFETY: the queue is used only under the lock, and the batch holds all that it names.
        let outcome = unsafe {
            (device.end_command_buffer(commands[0]))
                .and_then(|()| device.queue_submit(self.handle, &[submission], vk::Fence::null()))
        };
        let excess = self.submitted.saturating_sub(BATCHES_IN_FLIGHT as u64);
        self.settle(outcome.and_then(|()| wait(&self.gpu, self.timeline, excess)))
    }

    /// Takes the outcome of a submission or a wait, and lets go of the batches that are over.
    pub(crate) fn settle(&mut self, outcome: VkResult<()>) -> Result<()> {
        let device = &self.gpu.device;
        // SAFETY: the semaphore is ours.
        let reached =
            outcome.and_then(|()| unsafe { device.get_semaphore_counter_value(self.timeline) });
        // After a reset, some drivers say only that every value has been reached.
        let is_possible = |&reached: &u64| reached <= self.submitted;
        let reached = reached.and_then(|n| {
            Some(n)
                .filter(is_possible)
                .ok_or(vk::Result::ERROR_DEVICE_LOST)
        });
        match reached.doing("run work on Vulkan") {
            Ok(reached) => {
                let left = (self.submitted - reached) as usize;
                let over = self
                    .in_flight
                    .drain(..self.in_flight.len().saturating_sub(left));
                self.spare.extend(over.map(|batch| batch.commands));
            }
            Err(error) => {
                self.failure.get_or_insert(error);
                self.abandon();
            }
        }
        self.check()
    }

    /// Drops all work, once none of it can be running.
    fn abandon(&mut self) {
        // SAFETY: the queue is used only under the lock.
        let wait = || unsafe { self.gpu.device.queue_wait_idle(self.handle) };
        // Only these say that nothing runs. Any other status is a lack of memory, which can pass.
        while !matches!(wait(), Ok(()) | Err(vk::Result::ERROR_DEVICE_LOST)) {
            std::thread::yield_now();
        }
        self.open = None;
        self.in_flight.clear();
    }
}

const OURS: PipelineStageFlags = PipelineStageFlags::from_raw(
    PipelineStageFlags::COMPUTE_SHADER.as_raw() | PipelineStageFlags::TRANSFER.as_raw(),
);

/// Blocks until a batch that was submitted is over.
pub(crate) fn wait(gpu: &Gpu, timeline: vk::Semaphore, batch: u64) -> VkResult<()> {
    let (timeline, batch) = ([timeline], [batch]);
    let info = vk::SemaphoreWaitInfo::default()
        .semaphores(&timeline)
        .values(&batch);
    // SAFETY: callers hold the queue that owns the semaphore.
    unsafe { gpu.device.wait_semaphores(&info, u64::MAX) }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if PROCESS.check().is_err() {
            return mem::forget((self.open.take(), mem::take(&mut self.in_flight)));
        }
        // A renderer may still have the queue, so only our own work is waited for.
        if self.flush().is_ok() && self.submitted > 0 {
            drop(self.settle(wait(&self.gpu, self.timeline, self.submitted)));
        }
        // SAFETY: all work is over or abandoned. Destroying null does nothing.
        unsafe {
            self.gpu.device.destroy_command_pool(self.pool, None);
            self.gpu.device.destroy_semaphore(self.timeline, None);
        }
    }
}
