//! The memory behind a buffer.

use std::fmt;
use std::sync::Arc;

use devbuf::Allocation;
use devbuf::cpu::Cpu;

use crate::block::Block;
use crate::context::Context;

/// The memory of a buffer on [`Vulkan`](crate::Vulkan) or [`VulkanHost`](crate::VulkanHost).
pub struct Storage {
    /// `None` if it has no bytes. It is dropped before the pages that it may lie over.
    pub(crate) block: Option<Arc<Block>>,
    pub(crate) origin: Origin,
    pub(crate) context: Arc<Context>,
}

pub(crate) enum Origin {
    /// Queued work keeps the block, so a drop need not wait.
    Allocated,
    /// Its owner may reuse the memory as soon as the storage is gone.
    Borrowed,
    Adopted(Allocation<Cpu>),
}

impl Storage {
    pub(crate) fn new(context: &Arc<Context>, block: Option<Arc<Block>>, origin: Origin) -> Self {
        let context = context.clone();
        Self {
            block,
            origin,
            context,
        }
    }

    /// # Panics
    /// If it has no bytes, when devbuf asks for no work on it.
    pub(crate) fn block(&self) -> &Arc<Block> {
        self.block.as_ref().expect("the storage is not empty")
    }

    pub(crate) fn alignment(&self) -> usize {
        let host = |block: &Block| block.host.map_or(0, |host| host.addr().get());
        let bits =
            (self.block.as_deref()).map_or(0, |block| block.data.address as usize | host(block));
        1 << bits.trailing_zeros().min(12)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.block.is_some() && !matches!(self.origin, Origin::Allocated) {
            // After an error no work is left.
            drop(self.context.finish(self.block.as_deref()));
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data = self.block.as_ref().map(|block| &block.data);
        f.debug_tuple("Storage").field(&data).finish()
    }
}
