//! A kernel that the driver has compiled.

use std::sync::Arc;

use ash::vk;
use devbuf::compute::ir::Type;
use devbuf::gpu::ir::{Array, Kernel, Space};
use devbuf::{Error, Result};
use rspirv::binary::Assemble;

use crate::error::{Doing, PROCESS};
use crate::gpu::Gpu;
use crate::spirv::{self, ENTRY};

/// Each batch that runs it holds a count, so it is idle when it is dropped.
pub(crate) struct Pipeline {
    gpu: Arc<Gpu>,
    pub(crate) handle: vk::Pipeline,
    pub(crate) layout: vk::PipelineLayout,
    /// Whether the push constants are the words themselves, and not their address.
    pub(crate) pushes_words: bool,
}

impl Pipeline {
    pub(crate) fn compile(gpu: &Arc<Gpu>, kernel: &Kernel) -> Result<Self> {
        const OPERATION: &str = "compile a Vulkan kernel";
        PROCESS.check()?;
        let shader = spirv::print(kernel, &gpu.facts);
        check_group_memory(gpu, &shader.arrays)?;
        let mut pipeline = Self {
            gpu: gpu.clone(),
            handle: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            pushes_words: shader.pushes_words,
        };
        let pushed = [(vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE))
        .size(8 * gpu.facts.max_pushed_words as u32)];
        let (code, device) = (shader.module.assemble(), &gpu.device);
        let mut subgroups = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(gpu.facts.profile.subgroup_size as u32);
        // SAFETY: the module is valid, and uses only what the device has enabled.
        unsafe {
            let layout = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&pushed);
            pipeline.layout = device
                .create_pipeline_layout(&layout, None)
                .doing(OPERATION)?;
            let module = vk::ShaderModuleCreateInfo::default().code(&code);
            let module = device
                .create_shader_module(&module, None)
                .doing(OPERATION)?;
            let mut stage = (vk::PipelineShaderStageCreateInfo::default()
                .module(module)
                .name(ENTRY))
            .stage(vk::ShaderStageFlags::COMPUTE);
            if shader.uses_subgroups {
                stage = (stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS))
                    .push_next(&mut subgroups);
            }
            let info = vk::ComputePipelineCreateInfo::default()
                .stage(stage)
                .layout(pipeline.layout);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            pipeline.handle = made.map_err(|(_, status)| status).doing(OPERATION)?[0];
        }
        Ok(pipeline)
    }
}

fn check_group_memory(gpu: &Gpu, arrays: &[Array]) -> Result<()> {
    let bytes = |array: &Array| match array.space {
        // A `Bool` takes a word there.
        Space::Group(len) if array.element == Type::Bool => (len * 4).next_multiple_of(8),
        Space::Group(len) => (len * array.element.size()).next_multiple_of(8),
        _ => 0,
    };
    let (needed, most) = (
        arrays.iter().map(bytes).sum::<usize>(),
        gpu.facts.max_group_bytes,
    );
    if needed <= most {
        return Ok(());
    }
    let reason = format_args!(
        "it needs {needed} bytes for a group, and maxComputeSharedMemorySize is {most}"
    );
    Err(Error::unsupported(
        format_args!("run a kernel on {}", gpu.facts.name),
        reason,
    ))
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if PROCESS.check().is_ok() {
            // SAFETY: both are ours, and no work uses them. Destroying null does nothing.
            unsafe {
                self.gpu.device.destroy_pipeline(self.handle, None);
                self.gpu.device.destroy_pipeline_layout(self.layout, None);
            }
        }
    }
}
