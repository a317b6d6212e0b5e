//! The peer: GLSL on bound buffers, recorded and submitted with ash. It shares our device and queue.

use std::io::Cursor;
use std::path::Path;
use std::process::Command;

use devbuf::prelude::*;
use devbuf_vulkan::Vulkan;
use devbuf_vulkan::ash::{self, vk};

const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// Its objects last until the benchmark ends.
pub struct ByHand {
    gpu: Vulkan,
    bindings: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    sets: vk::DescriptorPool,
    commands: vk::CommandBuffer,
    done: vk::Fence,
}

pub struct Launch {
    pub pipeline: vk::Pipeline,
    pub set: vk::DescriptorSet,
    pub groups: usize,
    /// The vectors of four, and then the bits of two factors.
    pub arguments: [u32; 4],
    pub addresses: [u64; 3],
}

impl ByHand {
    pub fn new(gpu: &Vulkan) -> ash::prelude::VkResult<Self> {
        let (device, kind) = (gpu.raw_device(), vk::DescriptorType::STORAGE_BUFFER);
        let binding = vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(kind)
            .descriptor_count(1);
        let bindings = [0, 1, 2].map(|n| binding.stage_flags(COMPUTE).binding(n));
        let pushed = [vk::PushConstantRange::default()
            .stage_flags(COMPUTE)
            .size(40)];
        let sizes = [vk::DescriptorPoolSize::default()
            .ty(kind)
            .descriptor_count(96)];
        let pool = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        // SAFETY: each description is complete, and the first family of a desktop driver computes.
        unsafe {
            let bindings = device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?;
            let layouts = [bindings];
            let layout = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&layouts)
                .push_constant_ranges(&pushed);
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(device.create_command_pool(&pool, None)?)
                .command_buffer_count(1);
            Ok(Self {
                gpu: gpu.clone(),
                bindings,
                layout: device.create_pipeline_layout(&layout, None)?,
                sets: device.create_descriptor_pool(
                    &vk::DescriptorPoolCreateInfo::default()
                        .max_sets(32)
                        .pool_sizes(&sizes),
                    None,
                )?,
                commands: device.allocate_command_buffers(&one)?[0],
                done: device.create_fence(&Default::default(), None)?,
            })
        }
    }

    /// Compiles a file of this folder, with the glslang that `scripts/with-tools` installs.
    pub fn compile(&self, name: &str) -> vk::Pipeline {
        let tools = std::env::var("DEVBUF_TOOLS").expect("run it with scripts/bench");
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("src/bin/vulkan")
            .join(name);
        let output = std::env::temp_dir().join(format!("devbuf-{}-{name}.spv", std::process::id()));
        let mut glslang = Command::new(format!("{tools}/vulkan/bin/glslang"));
        glslang
            .args(["--quiet", "--target-env", "vulkan1.2", "-o"])
            .args([&output, &source]);
        assert!(glslang.status().expect("glslang starts").success());
        let code = ash::util::read_spv(&mut Cursor::new(
            std::fs::read(&output).expect("it was written"),
        ));
        std::fs::remove_file(output).expect("it was written");
        let device = self.gpu.raw_device();
        // SAFETY: the module is valid, and matches the layout.
        unsafe {
            let module = device.create_shader_module(
                &vk::ShaderModuleCreateInfo::default().code(&code.expect("it is SPIR-V")),
                None,
            );
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(COMPUTE)
                .name(c"main")
                .module(module.expect("it is valid"));
            let info = vk::ComputePipelineCreateInfo::default()
                .stage(stage)
                .layout(self.layout);
            device
                .create_compute_pipelines(vk::PipelineCache::null(), &[info], None)
                .expect("it compiles")[0]
        }
    }

    pub fn address(&self, x: &Buffer<f32, Vulkan>) -> u64 {
        let info = vk::BufferDeviceAddressInfo::default().buffer(Vulkan::raw_buffer(x).0);
        // SAFETY: our buffers have addresses.
        unsafe { self.gpu.raw_device().get_buffer_device_address(&info) }
    }

    pub fn bind(&self, buffers: [&Buffer<f32, Vulkan>; 3]) -> vk::DescriptorSet {
        let (device, layouts) = (self.gpu.raw_device(), [self.bindings]);
        let whole = |x: &Buffer<_, _>| {
            vk::DescriptorBufferInfo::default()
                .buffer(Vulkan::raw_buffer(x).0)
                .range(vk::WHOLE_SIZE)
        };
        let (buffers, one) = (
            buffers.map(whole),
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.sets),
        );
        // SAFETY: the three bindings are alike, so one write fills them in turn.
        unsafe {
            let set = device
                .allocate_descriptor_sets(&one.set_layouts(&layouts))
                .expect("the pool has room")[0];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(set)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
            device.update_descriptor_sets(&[write.buffer_info(&buffers)], &[]);
            set
        }
    }

    /// Records the launches so many times, with a barrier after each, and waits for them.
    ///
    /// # Safety
    /// Their buffers are alive, and as long as their arguments say.
    pub unsafe fn run(&self, launches: &[Launch], times: usize) -> ash::prelude::VkResult<()> {
        let (device, commands, point) = (
            self.gpu.raw_device(),
            self.commands,
            vk::PipelineBindPoint::COMPUTE,
        );
        let (shader, access) = (
            vk::PipelineStageFlags::COMPUTE_SHADER,
            vk::AccessFlags::SHADER_WRITE,
        );
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(access)
            .dst_access_mask(access | vk::AccessFlags::SHADER_READ)];
        // SAFETY: the caller's promise, and the last submission is over.
        unsafe {
            device.begin_command_buffer(commands, &Default::default())?;
            for (n, launch) in launches
                .iter()
                .cycle()
                .take(times * launches.len())
                .enumerate()
            {
                if n == 0 || launches.len() > 1 {
                    device.cmd_bind_pipeline(commands, point, launch.pipeline);
                    device.cmd_bind_descriptor_sets(
                        commands,
                        point,
                        self.layout,
                        0,
                        &[launch.set],
                        &[],
                    );
                }
                let mut pushed = [0; 40];
                pushed[..16].copy_from_slice(bytemuck::bytes_of(&launch.arguments));
                pushed[16..].copy_from_slice(bytemuck::bytes_of(&launch.addresses));
                device.cmd_push_constants(commands, self.layout, COMPUTE, 0, &pushed);
                device.cmd_dispatch(commands, launch.groups as u32, 1, 1);
                device.cmd_pipeline_barrier(
                    commands,
                    shader,
                    shader,
                    Default::default(),
                    &barrier,
                    &[],
                    &[],
                );
            }
            device.end_command_buffer(commands)?;
            let commands = [commands];
            let submission = [vk::SubmitInfo::default().command_buffers(&commands)];
            let submit = |queue| device.queue_submit(queue, &submission, self.done);
            self.gpu.with_queue(submit).expect("the device works")?;
            device.wait_for_fences(&[self.done], true, u64::MAX)?;
            device.reset_fences(&[self.done])
        }
    }
}
