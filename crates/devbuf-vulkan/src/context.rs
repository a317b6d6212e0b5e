//! What the values of one device share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use devbuf::gpu::Cache;
use devbuf::{Error, Result};
use gpu_allocator::MemoryLocation;

use crate::block::Block;
use crate::error::lock;
use crate::gpu::Gpu;
use crate::queue::{self, Queue};

pub(crate) struct Context {
    pub(crate) gpu: Arc<Gpu>,
    pub(crate) kernels: Cache,
    pub(crate) queue: Mutex<Queue>,
}

impl Context {
    pub(crate) fn queue(&self) -> Result<MutexGuard<'_, Queue>> {
        lock(&self.queue)
    }

    /// Waits for the work on `block`, or with `None` for all. Other threads can queue work meanwhile.
    pub(crate) fn finish(&self, block: Option<&Block>) -> Result<()> {
        let mut queue = self.queue()?;
        let batch = block.map_or(u64::MAX, |block| block.stamps.last_batch.load(Relaxed));
        if batch > queue.submitted {
            queue.flush()
        } else {
            queue.check()
        }?;
        let (timeline, batch) = (queue.timeline, batch.min(queue.submitted));
        drop(queue);
        let outcome = queue::wait(&self.gpu, timeline, batch);
        self.queue()?.settle(outcome)
    }

    /// `bytes` is not 0.
    pub(crate) fn allocate(&self, bytes: usize, location: MemoryLocation) -> Result<Arc<Block>> {
        let allocate = || Block::allocate(&self.gpu, bytes, location).map(Arc::new);
        match allocate() {
            // Queued work may hold buffers that were dropped.
            Err(Error::OutOfMemory { .. }) => self.finish(None).and_then(|()| allocate()),
            outcome => outcome,
        }
    }
}
