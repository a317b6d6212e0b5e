//! Launches the device IR.

use std::sync::Arc;

use ash::vk;
use devbuf::Result;
use devbuf::bytemuck::cast_slice;
use devbuf::device::{Access, Device};
use devbuf::gpu::ir::Kernel;
use devbuf::gpu::{Cache, Dispatch, Launcher, Profile};
use rspirv::binary::Disassemble;

use crate::context::Context;
use crate::device::{Vulkan, VulkanHost};
use crate::error::PROCESS;
use crate::pipeline::Pipeline;
use crate::spirv;
use crate::storage::Storage;

#[allow(missing_debug_implementations, reason = "it cannot be named")]
pub struct Compiled(Arc<Pipeline>);

/// # Safety
/// As for [`Launcher::dispatch`].
unsafe fn dispatch(
    context: &Context,
    pipeline: &Arc<Pipeline>,
    work: &Dispatch<'_, Storage>,
) -> Result<()> {
    let address = |storage: &Storage| storage.block.as_ref().map_or(0, |block| block.data.address);
    let addresses = work.buffers.iter().map(|(storage, _)| address(storage));
    let mut words = Vec::from_iter(work.arguments.iter().copied().chain(addresses));
    let mut staged = None;
    if !pipeline.pushes_words {
        words = vec![
            staged
                .insert(context.stage(cast_slice(&words))?)
                .data
                .address,
        ];
    }
    let blocks = (work.buffers.iter())
        .filter_map(|&(storage, access)| Some((storage.block.as_ref()?, access)))
        .chain(staged.iter().map(|block| (block, Access::Read)));
    context
        .queue()?
        .record(blocks, work.groups * work.group_size, |device, batch| {
            batch.held.push(pipeline.clone());
            let (commands, stage) = (batch.commands, vk::ShaderStageFlags::COMPUTE);
            // SAFETY: the caller vouches for the kernel, these are the words that were printed, and the
            // profile bounds the groups.
            unsafe {
                device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline.handle);
                device.cmd_push_constants(commands, pipeline.layout, stage, 0, cast_slice(&words));
                device.cmd_dispatch(commands, work.groups as u32, 1, 1);
            }
        })
}

macro_rules! launchers {
    ($($name:ident),+) => {$(
        // SAFETY: the printer keeps the IR's meaning. The queue orders a launch, and holds its blocks
        // and its pipeline until it is over.
        unsafe impl Launcher for $name {
            type Compiled = Compiled;

            fn profile(&self) -> Profile {
                self.0.gpu.facts.profile
            }

            fn cache(&self) -> Result<&Cache> {
                PROCESS.check().map(|()| &self.0.kernels)
            }

            fn compile_kernel(&self, kernel: &Kernel) -> Result<Compiled> {
                Pipeline::compile(&self.0.gpu, kernel).map(Arc::new).map(Compiled)
            }

            unsafe fn dispatch(&self, kernel: &Compiled, work: &Dispatch<'_, Storage>) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { dispatch(&self.0, &kernel.0, work) }
            }

            fn source(&self, kernel: &Kernel) -> String {
                spirv::print(kernel, &self.0.gpu.facts).module.disassemble()
            }

            fn allocate_scratch(&self, bytes: usize) -> Result<Storage> {
                Vulkan(self.0.clone()).allocate(bytes)
            }
        }
    )+};
}

launchers!(Vulkan, VulkanHost);
