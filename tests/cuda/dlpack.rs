//! Labels, streams and pointer checks in the exchange.

use std::ffi::c_void;

use devbuf::cuda::cudarc::driver::{CudaContext, result, sys};
use devbuf::cuda::{Cuda, CudaManaged, CudaPinned};
use devbuf::dlpack::{Stream, TensorBuilder};
use devbuf::prelude::*;

use crate::support::{gpu, gpu_alone, sim_with, two_gpus};

fn labelled(label: DeviceId) -> ExportOptions {
    ExportOptions::new().device(label)
}

/// Queues a copy of a tensor's bytes as another library would, unknown to the crate.
fn copy_behind_our_back(to: *mut c_void, from: *mut c_void, bytes: usize, stream: *mut c_void) {
    // SAFETY: each test keeps both ranges alive, or relies on the crate to, until the copy is done.
    unsafe { result::memcpy_dtod_async(to as u64, from as u64, bytes, stream.cast()) }.unwrap();
}

#[test]
fn pinned_and_managed_memory_take_the_plain_labels_without_a_copy() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let pinned = Buffer::full(&gpu.pinned(), &[2], 3)?.into_shared();
    let managed = Buffer::full(&gpu.managed(), &[2], 4)?.into_shared();
    let on_cpu = |tensor| {
        SharedBuffer::<i32, _>::from_dlpack(&Cpu::new(), tensor)
            .unwrap()
            .to_vec()
    };
    assert_eq!(
        on_cpu(pinned.to_dlpack_with(labelled(DeviceId::CPU))?)?,
        [3, 3]
    );
    assert_eq!(
        on_cpu(managed.to_dlpack_with(labelled(DeviceId::CPU))?)?,
        [4, 4]
    );

    let as_cuda = || managed.to_dlpack_with(labelled(gpu.id()));
    assert_eq!(
        (as_cuda()?.device(), as_cuda()?.data()),
        (gpu.id(), managed.to_dlpack()?.data())
    );
    assert_eq!(
        SharedBuffer::<i32, _>::from_dlpack(&gpu, as_cuda()?)?.to_vec()?,
        [4, 4]
    );
    assert_eq!(
        SharedBuffer::<i32, _>::from_dlpack(&gpu.managed(), as_cuda()?)?.to_vec()?,
        [4, 4]
    );
    assert!(CudaManaged::accepts_type(gpu.id()) && CudaPinned::accepts_type(DeviceId::CPU));
    assert!(!Cuda::accepts_type(DeviceId::CPU));
    let as_cpu = pinned.to_dlpack_with(labelled(DeviceId::CPU))?;
    assert_eq!(
        *SharedBuffer::<i32, _>::from_dlpack(&gpu.pinned(), as_cpu)?.host()?,
        [3, 3]
    );

    let on_gpu = pinned.to_device(&gpu)?.into_shared();
    assert!(matches!(
        on_gpu.to_dlpack_with(labelled(DeviceId::CPU)),
        Err(Error::Unsupported { .. })
    ));
    assert!(matches!(
        pinned.to_dlpack_with(labelled(gpu.id())),
        Err(Error::Unsupported { .. })
    ));
    Ok(())
}

#[test]
fn the_gpu_takes_managed_memory_under_its_own_label() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let tensor = Buffer::full(&gpu.managed(), &[2], 4)?.into_dlpack()?;
    assert!(tensor.device() == gpu.managed().id() && Cuda::accepts_type(tensor.device()));
    let imported = SharedBuffer::<i32, _>::from_dlpack(&Cuda::for_tensor(&tensor)?, tensor)?;
    assert_eq!(imported.to_contiguous()?.to_vec()?, [4, 4]);
    Ok(())
}

#[test]
fn with_no_stream_the_data_is_complete_on_return() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let tensor = Buffer::full(&gpu.pinned(), &[2], 6u8)?.into_dlpack()?;
    // SAFETY: it is two bytes of pinned memory.
    assert_eq!(unsafe { tensor.data().cast::<[u8; 2]>().read() }, [6, 6]);
    Ok(())
}

#[test]
fn a_consumers_stream_waits_and_the_host_does_not() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let (gpu, context) = (Cuda::new(0)?, CudaContext::new(0).unwrap());
    let own = context.new_stream().unwrap();
    // SAFETY: the stream outlives the loop.
    let own = unsafe { Stream::from_raw(own.cu_stream().cast()) };
    let seen = Buffer::<u8, _>::zeros(&gpu.pinned(), &[4])?.into_dlpack()?;
    for (stream, value) in [own, Stream::LEGACY_DEFAULT, Stream::PER_THREAD_DEFAULT]
        .into_iter()
        .zip(1u8..)
    {
        let options = ExportOptions::new().stream(stream);
        let tensor = sim.never_blocks(|| {
            Ok::<_, Error>(Buffer::full(&gpu, &[4], value)?.into_dlpack_with(options)?)
        })?;
        assert!(sim.pending() > 0);
        let stream = stream.as_raw().unwrap();
        copy_behind_our_back(seen.data(), tensor.data(), 4, stream);
        sim.never_blocks(|| drop(tensor));
        // SAFETY: the stream is alive.
        unsafe { result::stream::synchronize(stream.cast()) }.unwrap();
        // SAFETY: it is four bytes of pinned memory.
        assert_eq!(unsafe { seen.data().cast::<[u8; 4]>().read() }, [value; 4]);
    }
    Ok(())
}

#[test]
fn an_import_follows_our_own_unordered_export() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let (gpu, options) = (
        Cuda::new(0)?,
        ExportOptions::new().stream(Stream::UNORDERED),
    );
    let other = gpu.new_stream()?;
    let imported = sim.never_blocks(|| {
        let tensor = Buffer::full(&gpu, &[2], 1u8)?.into_dlpack_with(options)?;
        Ok::<_, Error>(SharedBuffer::<u8, _>::from_dlpack(&other, tensor)?)
    })?;
    assert_eq!(imported.to_vec()?, [1, 1]);
    let tensor = Buffer::full(&gpu.pinned(), &[2], 2u8)?.into_dlpack_with(options)?;
    assert_eq!(
        *SharedBuffer::<u8, _>::from_dlpack(&other.pinned(), tensor)?.host()?,
        [2, 2]
    );
    Ok(())
}

#[test]
fn a_write_waits_for_a_consumer_that_has_let_go() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let consumer = CudaContext::new(0).unwrap().new_stream().unwrap();
    let seen = Buffer::<u8, _>::zeros(&gpu, &[4])?.into_dlpack()?;
    let shared = Buffer::full(&gpu, &[4], 1u8)?.into_shared();
    copy_behind_our_back(
        seen.data(),
        shared.to_dlpack()?.data(),
        4,
        consumer.cu_stream().cast(),
    );
    let mut again = shared.try_into_buffer()?;
    again.fill(2)?;
    assert_eq!(again.to_vec()?, [2; 4]);
    consumer.synchronize().unwrap();
    assert_eq!(
        SharedBuffer::<u8, _>::from_dlpack(&gpu, seen)?.to_vec()?,
        [1; 4]
    );
    Ok(())
}

#[test]
fn foreign_memory_is_read_after_its_producer_and_released_after_our_work() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let producer = CudaContext::new(0).unwrap().new_stream().unwrap();
    // SAFETY: the block is four bytes, is filled before it is read, and is freed with the tensor.
    let (tensor, stream) = unsafe {
        struct Allocated(sys::CUdeviceptr);
        impl Drop for Allocated {
            fn drop(&mut self) {
                // SAFETY: the block is ours, and a context is current on the test's thread.
                unsafe { result::free_sync(self.0) }.unwrap();
            }
        }
        let address = result::malloc_sync(4).unwrap();
        result::memset_d8_async(address, 9, 4, producer.cu_stream()).unwrap();
        let tensor = TensorBuilder::new(address as _, gpu.id(), u8::DTYPE, &[4])
            .build(Allocated(address))?;
        (tensor, Stream::from_raw(producer.cu_stream().cast()))
    };
    // SAFETY: `gpu` outlives the stream's use.
    let ours = unsafe { gpu.consumer_stream() };
    assert_eq!(ours.and_then(Stream::as_raw), Some(gpu.raw_stream()));
    gpu.wait_for_stream(stream)?;
    let copy = SharedBuffer::<u8, _>::from_dlpack(&gpu, tensor)?.to_device(&gpu.new_stream()?)?;
    assert_eq!(copy.to_vec()?, [9; 4]);
    Ok(())
}

/// Why `device` refuses `len` bytes at `data`.
fn refusal<D: DlpackImport>(device: &D, data: *const u8, len: usize) -> String {
    // SAFETY: the description is false, which the import must find before anything is read.
    let tensor = unsafe {
        TensorBuilder::new(data.cast_mut().cast(), device.id(), u8::DTYPE, &[len]).build(())
    };
    SharedBuffer::<u8, _>::from_dlpack(device, tensor.unwrap())
        .unwrap_err()
        .to_string()
}

#[test]
fn an_import_checks_the_pointer_and_the_span_with_the_driver() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let on_gpu = Buffer::<u8, _>::zeros(&gpu, &[64])?;
    let pinned = Buffer::<u8, _>::zeros(&gpu.pinned(), &[64])?;
    let pageable = [0u8; 64];
    for (reason, expected) in [
        (
            refusal(&gpu, pageable.as_ptr(), 64),
            "unknown to the CUDA driver",
        ),
        (
            refusal(&gpu.pinned(), pageable.as_ptr(), 64),
            "unknown to the CUDA driver",
        ),
        (
            refusal(&gpu, pinned.cuda_ptr()?, 64),
            "is pinned memory, expected memory of cuda:0",
        ),
        (
            refusal(&gpu.managed(), on_gpu.cuda_ptr()?, 64),
            "is memory of cuda:0, expected managed memory",
        ),
        (
            refusal(&gpu.pinned(), on_gpu.cuda_ptr()?, 64),
            "is memory of cuda:0, expected pinned memory",
        ),
        // A real driver rounds allocations up, and may report a pool's whole address range.
        (
            refusal(&gpu, on_gpu.cuda_ptr()?, 1 << 45),
            "left of its allocation",
        ),
    ] {
        assert!(reason.contains(expected), "{reason}");
    }
    Ok(())
}

#[test]
fn a_pointer_of_another_gpu_is_refused_whatever_its_label() -> Result<()> {
    let Some((first, second)) = two_gpus() else {
        return Ok(());
    };
    let far = Buffer::<u8, _>::zeros(&second, &[64])?;
    assert!(
        refusal(&first, far.cuda_ptr()?, 64)
            .contains("is memory of cuda:1, expected memory of cuda:0")
    );
    Ok(())
}

#[test]
fn tensors_of_one_gpu_share_one_device_value() -> Result<()> {
    let Some((_, second)) = two_gpus() else {
        return Ok(());
    };
    let tensor = Buffer::<u8, _>::zeros(&second, &[1])?.into_dlpack()?;
    let found = Cuda::for_tensor(&tensor)?;
    assert_eq!(
        (found.id(), found.raw_stream()),
        (second.id(), Cuda::for_tensor(&tensor)?.raw_stream())
    );
    let tensor = Buffer::<u8, _>::zeros(&second.managed(), &[1])?.into_dlpack()?;
    assert_eq!(
        CudaManaged::for_tensor(&tensor)?.id(),
        second.managed().id()
    );
    let tensor = Buffer::<u8, _>::zeros(&second.pinned(), &[1])?.into_dlpack()?;
    assert_eq!(
        CudaPinned::for_tensor(&tensor)?.id(),
        "cuda_pinned:0".parse()?
    );
    Ok(())
}
