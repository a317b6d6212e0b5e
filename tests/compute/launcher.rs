//! A GPU backend from the public API alone. It calls OpenCL itself, and can understate its device.

#![cfg(feature = "opencl")]

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use devbuf::compute::kernel::trace;
use devbuf::conformance;
use devbuf::device::Region;
use devbuf::gpu::{self, Cache, Dialect, Dispatch, Launcher, Processor, Profile, ir};
use devbuf::opencl::opencl3::{command_queue, context, device, kernel, memory, program};
use devbuf::prelude::*;

use crate::common::or_skip;

/// As if every kernel needed too many registers for a larger group.
const KERNEL_GROUP_LIMIT: usize = 48;

#[derive(Clone, Debug)]
struct Outside(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    queue: command_queue::CommandQueue,
    context: context::Context,
    options: &'static str,
    profile: Profile,
    cache: Cache,
    launches: AtomicUsize,
    scratch_blocks: AtomicUsize,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::unsupported("call OpenCL", error.to_string())
}

impl Outside {
    /// The first device, as `adjust` describes it.
    fn open(adjust: impl FnOnce(&mut Profile)) -> Option<Self> {
        let found = device::Device::new(or_skip(OpenCl::new(0))?.raw_device());
        let context = context::Context::from_device(&found).unwrap();
        let processor = match found.dev_type().unwrap() {
            device::CL_DEVICE_TYPE_CPU => Processor::Cpu,
            _ => Processor::Gpu,
        };
        let mut profile = Profile::new(processor, 2, found.max_work_group_size().unwrap());
        let is_exact =
            found.single_fp_config().unwrap() & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        profile.has_f64 = found.double_fp_config().is_ok_and(|flags| flags != 0);
        adjust(&mut profile);
        Some(Self(Arc::new(Shared {
            queue: command_queue::CommandQueue::create_default(&context, 0).unwrap(),
            context,
            options: if is_exact {
                "-w -cl-fp32-correctly-rounded-divide-sqrt"
            } else {
                "-w"
            },
            profile,
            cache: Cache::default(),
            launches: AtomicUsize::new(0),
            scratch_blocks: AtomicUsize::new(0),
        })))
    }

    /// The launches and the blocks of scratch memory since the last call.
    fn take_counts(&self) -> [usize; 2] {
        [&self.0.launches, &self.0.scratch_blocks].map(|count| count.swap(0, Ordering::Relaxed))
    }
}

// SAFETY: one in-order queue takes all work, transfers block, and OpenCL keeps alive what is queued.
unsafe impl Device for Outside {
    type Storage = memory::Buffer<u8>;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Storage> {
        let flags = memory::CL_MEM_READ_WRITE;
        // SAFETY: no host memory is given.
        unsafe { memory::Buffer::create(&self.0.context, flags, bytes.max(1), ptr::null_mut()) }
            .map_err(|_| Error::out_of_memory(self.id(), bytes))
    }

    unsafe fn write(&self, storage: &Self::Storage, offset: usize, bytes: &[u8]) -> Result<()> {
        let mut alias =
            std::mem::ManuallyDrop::new(memory::Buffer::new(memory::ClMem::get(storage)));
        // SAFETY: the caller keeps the range within the storage, and the call blocks.
        unsafe {
            self.0
                .queue
                .enqueue_write_buffer(&mut alias, 1, offset, bytes, &[])
        }
        .map(drop)
        .map_err(failed)
    }

    unsafe fn read(
        &self,
        storage: &Self::Storage,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let mut staged = vec![0; bytes.len()];
        // SAFETY: the caller keeps the range within the storage, and the call blocks.
        unsafe {
            self.0
                .queue
                .enqueue_read_buffer(storage, 1, offset, &mut staged, &[])
        }
        .map_err(failed)?;
        for (byte, value) in bytes.iter_mut().zip(staged) {
            byte.write(value);
        }
        Ok(())
    }

    unsafe fn copy(&self, target: Region<'_, Self>, source: Region<'_, Self>) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { gpu::copy(self, target, source) }
    }

    unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { gpu::fill(self, target, pattern) }
    }

    fn synchronize(&self) -> Result<()> {
        self.0.queue.finish().map_err(failed)
    }
}

// SAFETY: the printer keeps the IR's meaning, and launches go to the one queue.
unsafe impl Launcher for Outside {
    type Compiled = Mutex<kernel::Kernel>;

    fn profile(&self) -> Profile {
        self.0.profile
    }

    fn cache(&self) -> Result<&Cache> {
        Ok(&self.0.cache)
    }

    fn compile_kernel(&self, kernel: &ir::Kernel) -> Result<Self::Compiled> {
        let source = Dialect::OpenCl.print(kernel);
        let program = program::Program::create_and_build_from_source(
            &self.0.context,
            &source,
            self.0.options,
        )
        .map_err(|log| Error::compile(self.id(), log))?;
        let entry = kernel::Kernel::create(&program, Dialect::ENTRY);
        entry.map(Mutex::new).map_err(failed)
    }

    unsafe fn dispatch(
        &self,
        kernel: &Self::Compiled,
        work: &Dispatch<'_, Self::Storage>,
    ) -> Result<()> {
        let (threads, kernel) = (work.groups * work.group_size, kernel.lock().unwrap());
        assert!(threads as u64 <= self.0.profile.max_threads);
        assert!(work.group_size <= self.0.profile.max_group_size.min(KERNEL_GROUP_LIMIT));
        self.0.launches.fetch_add(1, Ordering::Relaxed);
        // SAFETY: these are the parameters that were printed, and the caller vouches for the kernel.
        unsafe {
            for (index, (storage, _)) in (0..).zip(work.buffers) {
                kernel
                    .set_arg(index, &memory::ClMem::get(*storage))
                    .map_err(failed)?;
            }
            if !work.arguments.is_empty() {
                let (index, size) = (work.buffers.len() as u32, size_of_val(work.arguments));
                kernel::set_kernel_arg(kernel.get(), index, size, work.arguments.as_ptr().cast())
                    .map_err(failed)?;
            }
            let (queue, local) = (&self.0.queue, &work.group_size);
            let event =
                queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &threads, local, &[]);
            event.map(drop).map_err(failed)
        }
    }

    fn max_group_size(&self, _: &Self::Compiled) -> usize {
        KERNEL_GROUP_LIMIT
    }

    fn allocate_scratch(&self, bytes: usize) -> Result<Self::Storage> {
        self.0.scratch_blocks.fetch_add(1, Ordering::Relaxed);
        self.allocate(bytes)
    }
}

#[test]
fn a_launcher_passes_the_conformance_suite() {
    if let Some(device) = Outside::open(|_| {}) {
        conformance::buffers(&device);
        conformance::compute(&device);
        conformance::kernels(&device);
    }
}

#[test]
fn a_small_full_reduction_is_one_launch_with_no_scratch() -> Result<()> {
    for processor in [Processor::Gpu, Processor::Cpu] {
        let Some(device) = Outside::open(|profile| profile.processor = processor) else {
            return Ok(());
        };
        for (len, counts) in [(1, [1, 0]), (1 << 16, [1, 0]), (1 << 18, [2, 1])] {
            let ones = Buffer::from_slice(&device, &vec![1i32; len])?;
            assert_eq!((ones.sum()?, device.take_counts()), (len as i32, counts));
        }
    }
    Ok(())
}

#[test]
fn f64_on_a_device_without_it_is_an_error_that_writes_nothing() -> Result<()> {
    let Some(device) = Outside::open(|profile| profile.has_f64 = false) else {
        return Ok(());
    };
    let double = Buffer::from_slice(&device, &[1.0f64, 2.0])?;
    let mut single = Buffer::from_slice(&device, &[3.0f32, 4.0])?;
    let results = [
        double.map_into(&mut single, |x| x.cast::<f32>()),
        single.map_in_place(|x| x.cast::<f64>().sqrt().cast::<f32>()),
        single.cast::<f64>().map(drop),
        double.sum().map(drop),
    ];
    for result in results {
        let error = result.unwrap_err();
        assert!(
            matches!(error, Error::Unsupported { .. }) && error.to_string().contains("f64"),
            "{error}"
        );
    }
    assert_eq!(single.to_vec()?, [3.0, 4.0]);
    assert_eq!(double.view().reverse(0)?.to_vec()?, [2.0, 1.0]);
    assert_eq!(single.sum()?, 7.0);
    Ok(())
}

#[test]
fn kernels_are_right_in_small_groups_and_over_many_launches() -> Result<()> {
    let small =
        |profile: &mut Profile| (profile.processor, profile.max_threads) = (Processor::Gpu, 96);
    let Some(device) = Outside::open(small) else {
        return Ok(());
    };
    let values: Vec<i32> = (0..90_090).collect();
    let x = Buffer::from_slice(&device, &values)?;
    let (found, kernels) = trace(|| x.map(|x| x + 1));
    assert!(found?.to_vec()?.into_iter().eq(1..90_091));
    assert!(kernels.len() == 1 && kernels[0].source().contains("group_size: 32"));
    assert_eq!((x.max()?, x.argmax()?), (90_089, 90_089));

    let x = x.into_shape(&[9009, 10])?;
    let column = |first| values[first..].iter().step_by(10).copied();
    let sums = (0..10).map(|first| column(first).sum::<i32>());
    assert!(x.sum_axis(0)?.to_vec()?.into_iter().eq(sums));
    let firsts = x.view().index_axis(1, 0)?.map(|x| x / 10)?;
    assert!(firsts.to_vec()?.into_iter().eq(0..9009));
    let transposed = x.view().transpose().to_vec()?;
    assert!(transposed.into_iter().eq((0..10).flat_map(column)));
    Ok(())
}
