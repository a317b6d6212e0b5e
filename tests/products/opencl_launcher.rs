//! A launcher from the public API alone, which wraps an OpenCL device and calls it a GPU.

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};

use devbuf::compute::kernel::trace;
use devbuf::device::Region;
use devbuf::gpu::{self, Cache, Dispatch, Gemm, Launcher, Processor, Profile, ir};
use devbuf::ops;
use devbuf::prelude::*;

use crate::common::or_skip;
use crate::reference::Order::{Columns, Rows};
use crate::reference::check;

#[derive(Clone, Debug)]
struct Outside {
    inner: OpenCl,
    max_group_size: usize,
    cache: Arc<Cache>,
    /// What its BLAS was asked to do, and declined.
    offers: Arc<Mutex<Vec<String>>>,
}

impl Outside {
    fn open(max_group_size: usize) -> Option<Self> {
        Some(Self {
            inner: or_skip(OpenCl::new(0))?,
            max_group_size,
            cache: Arc::default(),
            offers: Arc::default(),
        })
    }
}

// SAFETY: the inner device does all the work.
unsafe impl Device for Outside {
    type Storage = <OpenCl as Device>::Storage;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, other: &Self) -> bool {
        self.inner.same_context(&other.inner)
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Storage> {
        self.inner.allocate(bytes)
    }

    unsafe fn write(&self, storage: &Self::Storage, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { self.inner.write(storage, offset, bytes) }
    }

    unsafe fn read(
        &self,
        storage: &Self::Storage,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { self.inner.read(storage, offset, bytes) }
    }

    unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { gpu::fill(self, target, pattern) }
    }

    fn synchronize(&self) -> Result<()> {
        self.inner.synchronize()
    }
}

// SAFETY: the inner device runs every kernel, and this one claims no more than that has.
unsafe impl Launcher for Outside {
    type Compiled = <OpenCl as Launcher>::Compiled;

    fn profile(&self) -> Profile {
        let mut profile = self.inner.profile();
        (profile.processor, profile.compute_units) = (Processor::Gpu, 1);
        profile.max_group_size = profile.max_group_size.min(self.max_group_size);
        profile
    }

    fn cache(&self) -> Result<&Cache> {
        Ok(&self.cache)
    }

    fn compile_kernel(&self, kernel: &ir::Kernel) -> Result<Self::Compiled> {
        self.inner.compile_kernel(kernel)
    }

    unsafe fn dispatch(
        &self,
        kernel: &Self::Compiled,
        work: &Dispatch<'_, Self::Storage>,
    ) -> Result<()> {
        // SAFETY: the caller keeps this method's contract.
        unsafe { self.inner.dispatch(kernel, work) }
    }

    fn max_group_size(&self, kernel: &Self::Compiled) -> usize {
        self.inner.max_group_size(kernel)
    }

    unsafe fn gemm(&self, gemm: &Gemm<'_, Self::Storage>) -> Result<Option<&'static str>> {
        let forms = [&gemm.a, &gemm.b, &gemm.c]
            .map(|x| (x.is_transposed, x.leading_dimension, x.batch_stride));
        let offer = format!(
            "{} of {:?}: {forms:?}",
            gemm.batch,
            [gemm.m, gemm.n, gemm.k]
        );
        self.offers.lock().unwrap().push(offer);
        Ok(None)
    }
}

#[test]
fn the_kernel_for_gpus_is_right_in_groups_of_any_size() -> Result<()> {
    for (threads, sizes, order) in [
        (256, [1, 130, 11, 129], Rows),
        (256, [2, 13, 27, 70], Columns),
        (48, [1, 37, 17, 19], Rows),
        (2, [1, 13, 5, 14], Rows),
    ] {
        if let Some(device) = Outside::open(threads) {
            check::<f32, _>(&device, sizes, [order, order, Rows], 2.0)?;
        }
    }
    Ok(())
}

#[test]
fn its_blas_is_offered_floats_and_a_kernel_does_what_it_declines() -> Result<()> {
    let Some(device) = Outside::open(64) else {
        return Ok(());
    };
    check::<f32, _>(&device, [2, 3, 4, 5], [Columns, Rows, Rows], 0.0)?;
    let x = Buffer::full(&device, &[3], 2)?;
    let (product, uses) = trace(|| ops::matmul(&x, &x));
    assert!(product?.to_vec()? == [12] && uses[0].was_compiled());
    assert_eq!(
        *device.offers.lock().unwrap(),
        ["2 of [5, 3, 4]: [(false, 5, 20), (true, 3, 12), (false, 5, 15)]"]
    );
    Ok(())
}
