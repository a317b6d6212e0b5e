//! Runs expressions as generated OpenCL kernels.

use std::sync::Arc;

use smallvec::SmallVec;

use super::binary::Entry;
use super::device::{OpenCl, OpenClSvm, Sealed};
use super::platform::DeviceKind;
use super::storage::Storage;
use super::submit::Arg;
use crate::compute::kernel::{
    Dialect, ENTRY, Key, Launcher, Processor, Profile, Work, implement_compute,
};
use crate::error::Result;

implement_compute!(OpenCl, OpenClSvm => on_same_queue);

fn on_same_queue(device: &impl Sealed) -> Result<OpenCl> {
    OpenCl::on(device.queue().clone())
}

pub(crate) struct Generated(Arc<Entry>);

impl Launcher for OpenCl {
    type Kernel = Generated;

    fn profile(&self) -> Profile {
        let info = self.info();
        Profile {
            dialect: Dialect::OpenCl,
            processor: match info.kind {
                DeviceKind::Cpu => Processor::Cpu,
                _ => Processor::Gpu,
            },
            compute_units: info.compute_units,
            max_group_size: info.max_work_group_size,
            max_threads: Profile::PORTABLE_THREADS,
            has_f64: info.supports_f64,
        }
    }

    fn kernel(&self, key: &Key, source: impl FnOnce() -> String) -> Result<Generated> {
        // Some runtimes print warnings, which are about text that the user did not write.
        let options = match self.info().exact_f32_divide {
            true => "-w -cl-fp32-correctly-rounded-divide-sqrt",
            false => "-w",
        };
        self.queue()
            .program(key, options, source)?
            .entry(ENTRY)
            .map(Generated)
    }

    fn max_group_size(&self, kernel: &Generated) -> usize {
        kernel.0.max_work_group_size()
    }

    unsafe fn launch(&self, kernel: &Generated, work: &Work<'_, Storage>) -> Result<()> {
        let memory = work
            .memory
            .iter()
            .map(|&(storage, access)| Arg::Memory(storage, access));
        let args: SmallVec<[_; 8]> = memory.chain(work.params.map(Arg::Value)).collect();
        let (global, local) = ([work.groups * work.group_size], [work.group_size]);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { self.queue().launch(&kernel.0, &global, Some(&local), &args) }
    }
}

/// What the installed device cannot show by itself: a lack of `f64`, and other limits.
#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;

    use super::*;
    use crate::prelude::*;

    /// As if every kernel needed too many registers for a larger group.
    const KERNEL_GROUP_LIMIT: usize = 48;

    /// A real device, which describes itself differently to the generator.
    #[derive(Clone, Debug)]
    struct Limited(OpenCl, Profile);

    fn limited(limit: impl FnOnce(&mut Profile)) -> Option<Limited> {
        let device = OpenCl::new(0).inspect_err(|error| {
            assert!(
                std::env::var_os("DEVBUF_NO_SKIP").is_none(),
                "may not skip: {error}"
            );
            eprintln!("skipped: {error}");
        });
        let device = device.ok()?;
        let mut profile = device.profile();
        limit(&mut profile);
        Some(Limited(device, profile))
    }

    // SAFETY: every call goes to the real device.
    unsafe impl Device for Limited {
        type Storage = Storage;

        const DEVICE_TYPE: DeviceType = OpenCl::DEVICE_TYPE;

        fn same_context(&self, other: &Self) -> bool {
            self.0.same_context(&other.0)
        }

        fn allocate(&self, bytes: usize) -> Result<Storage> {
            self.0.allocate(bytes)
        }

        unsafe fn write(&self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
            // SAFETY: the same contract.
            unsafe { self.0.write(storage, offset, bytes) }
        }

        unsafe fn read(
            &self,
            storage: &Storage,
            offset: usize,
            bytes: &mut [MaybeUninit<u8>],
        ) -> Result<()> {
            // SAFETY: the same contract.
            unsafe { self.0.read(storage, offset, bytes) }
        }
    }

    impl Launcher for Limited {
        type Kernel = Generated;

        fn profile(&self) -> Profile {
            self.1
        }

        fn kernel(&self, key: &Key, source: impl FnOnce() -> String) -> Result<Generated> {
            self.0.kernel(key, source)
        }

        fn max_group_size(&self, kernel: &Generated) -> usize {
            self.0.max_group_size(kernel).min(KERNEL_GROUP_LIMIT)
        }

        unsafe fn launch(&self, kernel: &Generated, work: &Work<'_, Storage>) -> Result<()> {
            assert!((work.groups * work.group_size) as u64 <= self.1.max_threads);
            assert!(work.group_size <= self.1.max_group_size.min(KERNEL_GROUP_LIMIT));
            // SAFETY: the same contract.
            unsafe { self.0.launch(kernel, work) }
        }
    }

    // SAFETY: every call goes to the real device.
    unsafe impl crate::gpu::Launcher for Limited {
        type Compiled = super::super::launcher::Generated;

        fn profile(&self) -> crate::gpu::Profile {
            crate::gpu::Launcher::profile(&self.0)
        }

        fn cache(&self) -> Result<&crate::gpu::Cache> {
            crate::gpu::Launcher::cache(&self.0)
        }

        fn compile_kernel(&self, kernel: &crate::gpu::ir::Kernel) -> Result<Self::Compiled> {
            crate::gpu::Launcher::compile_kernel(&self.0, kernel)
        }

        unsafe fn dispatch(
            &self,
            kernel: &Self::Compiled,
            work: &crate::gpu::Dispatch<'_, Storage>,
        ) -> Result<()> {
            // SAFETY: the caller keeps this method's contract.
            unsafe { crate::gpu::Launcher::dispatch(&self.0, kernel, work) }
        }
    }

    implement_compute!(Limited => |device: &Limited| Ok::<_, Error>(device.clone()));

    #[test]
    fn f64_on_a_device_without_it_is_an_error_that_writes_nothing() -> Result<()> {
        let Some(device) = limited(|profile| profile.has_f64 = false) else {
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
        assert_eq!(single.sum()?, 7.0);
        Ok(())
    }

    #[test]
    fn gpu_kernels_are_right_in_small_groups_and_over_many_launches() -> Result<()> {
        let small = |profile: &mut Profile| {
            profile.processor = Processor::Gpu;
            profile.max_group_size = profile.max_group_size.min(100);
            profile.max_threads = 96;
        };
        let Some(device) = limited(small) else {
            return Ok(());
        };
        let values: Vec<i32> = (0..30_030).collect();
        let x = Buffer::from_slice(&device, &values)?;
        assert!(x.map(|x| x + 1)?.to_vec()?.into_iter().eq(1..30_031));
        assert_eq!((x.sum()?, x.argmax()?), (values.iter().sum(), 30_029));

        let x = x.into_shape(&[3003, 10])?;
        let column = |first| values[first..].iter().step_by(10).sum::<i32>();
        assert!(x.sum_axis(0)?.to_vec()?.into_iter().eq((0..10).map(column)));
        let firsts = x.view().index_axis(1, 0)?.map(|x| x / 10)?;
        assert!(firsts.to_vec()?.into_iter().eq(0..3003));
        Ok(())
    }
}
