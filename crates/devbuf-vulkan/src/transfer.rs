//! Moves runs of bytes to, from and within a device.

use std::mem::MaybeUninit;
use std::sync::Arc;

use ash::vk;
use devbuf::Result;
use devbuf::device::Access;
use gpu_allocator::MemoryLocation;

use crate::block::Block;
use crate::context::Context;

/// The most that one block of staging memory holds.
const STAGE_BYTES: usize = 4 << 20;

/// A block, and a byte of it.
pub(crate) type Place<'a> = (&'a Arc<Block>, usize);

impl Context {
    /// # Safety
    /// Both are this context's, and have so many bytes, at least one. The runs do not overlap, and the
    /// caller may write the one and read the other.
    pub(crate) unsafe fn copy(&self, to: Place<'_>, from: Place<'_>, bytes: usize) -> Result<()> {
        let run = (vk::BufferCopy::default().size(bytes as u64))
            .src_offset(from.1 as u64)
            .dst_offset(to.1 as u64);
        let blocks = [(to.0, Access::Write), (from.0, Access::Read)];
        // SAFETY: the caller's promise, and the batch is being recorded.
        self.queue()?
            .record(blocks.into_iter(), bytes / 4, |device, batch| unsafe {
                device.cmd_copy_buffer(
                    batch.commands,
                    from.0.data.buffer,
                    to.0.data.buffer,
                    &[run],
                );
            })
    }

    /// A new block that the device can read, which holds `bytes`. There is at least one.
    pub(crate) fn stage(&self, bytes: &[u8]) -> Result<Arc<Block>> {
        let stage = self.allocate(bytes.len(), MemoryLocation::CpuToGpu)?;
        let host = stage.host.expect("such memory is mapped");
        // SAFETY: the block is new, and as long as `bytes`.
        unsafe {
            host.as_ptr()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        Ok(stage)
    }

    /// # Safety
    /// As for `Device::write`.
    pub(crate) unsafe fn write(&self, (block, offset): Place<'_>, bytes: &[u8]) -> Result<()> {
        if let Some(host) = block.host {
            self.finish(Some(block))?;
            // SAFETY: the caller may write the range, and no work touches it now.
            unsafe {
                host.as_ptr()
                    .add(offset)
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
            return Ok(());
        }
        for (piece, offset) in bytes
            .chunks(STAGE_BYTES)
            .zip((offset..).step_by(STAGE_BYTES))
        {
            // SAFETY: this is a part of the caller's range, and all of the stage.
            unsafe { self.copy((block, offset), (&self.stage(piece)?, 0), piece.len()) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for `Device::read`.
    pub(crate) unsafe fn read(
        &self,
        (block, offset): Place<'_>,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        if let Some(host) = block.host {
            self.finish(Some(block))?;
            // SAFETY: the caller may read the range, and no work writes it now.
            unsafe {
                host.as_ptr()
                    .add(offset)
                    .copy_to_nonoverlapping(bytes.as_mut_ptr().cast(), bytes.len())
            };
            return Ok(());
        }
        let stage = self.allocate(bytes.len().min(STAGE_BYTES), MemoryLocation::GpuToCpu)?;
        for (piece, offset) in bytes
            .chunks_mut(STAGE_BYTES)
            .zip((offset..).step_by(STAGE_BYTES))
        {
            // SAFETY: this is a part of the caller's range, and the stage is ours and long enough.
            unsafe {
                self.copy((&stage, 0), (block, offset), piece.len())?;
                self.read((&stage, 0), piece)?;
            }
        }
        Ok(())
    }
}
