//! A caller's streams, raw addresses, and cudarc's slices.

use std::ptr;

use devbuf::cuda::Cuda;
use devbuf::cuda::cudarc::driver::{CudaContext, DevicePtr, DriverError, result, sys};
use devbuf::prelude::*;

use crate::support::{gpu, gpu_alone, sim_with, two_gpus};

pub fn round_trip_a_slice(gpu: &Cuda) -> Result<()> {
    let context = CudaContext::new(0).unwrap();
    let [first, second, third] = [(); 3].map(|()| context.new_stream().unwrap());
    let mut slice = first.clone_htod(&[1u32, 2, 3]).unwrap();
    second.memset_zeros(&mut slice.slice_mut(..1)).unwrap();
    let address = slice.device_ptr(&first).0;

    let mut buffer = Buffer::from_cudarc(gpu, slice)?;
    assert_eq!(
        (buffer.cuda_ptr()? as u64, buffer.to_vec()?),
        (address, vec![0, 2, 3])
    );
    buffer.view_mut().slice(0, 2..)?.fill(9)?;

    let slice = buffer.into_cudarc(&second)?;
    assert_eq!(third.clone_dtoh(&slice).unwrap(), [0, 2, 9]);
    assert_eq!(slice.device_ptr(&second).0, address);
    Ok(())
}

#[test]
fn slices_move_both_ways_in_place_and_in_order() -> Result<()> {
    gpu_alone().map_or(Ok(()), |gpu| round_trip_a_slice(&gpu))
}

#[test]
fn our_own_buffers_become_slices_and_others_are_handed_back() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let stream = CudaContext::new(0).unwrap().default_stream();
    let matrix = || Ok::<_, Error>(Buffer::from_slice(&gpu, &[1, 2, 3, 4])?.into_shape(&[2, 2])?);
    assert_eq!(
        stream.clone_dtoh(&matrix()?.into_cudarc(&stream)?).unwrap(),
        [1, 2, 3, 4]
    );
    let empty = Buffer::<i32, _>::zeros(&gpu, &[0])?.into_cudarc(&stream)?;
    assert!(Buffer::from_cudarc(&gpu, empty)?.is_empty());

    let transposed = matrix()?
        .into_permuted(&[1, 0])?
        .into_cudarc(&stream)
        .unwrap_err();
    assert_eq!(transposed.into_inner().to_vec()?, [1, 3, 2, 4]);
    let imported = Buffer::<i32, _>::from_dlpack(&gpu, matrix()?.into_dlpack()?)?;
    assert_eq!(
        imported
            .into_cudarc(&stream)
            .unwrap_err()
            .into_inner()
            .to_vec()?,
        [1, 2, 3, 4]
    );
    Ok(())
}

#[test]
fn slices_and_streams_of_another_gpu_are_refused() -> Result<()> {
    let Some((first, second)) = two_gpus() else {
        return Ok(());
    };
    let far = CudaContext::new(1).unwrap().new_stream().unwrap();
    let refused = Buffer::from_cudarc(&first, far.clone_htod(&[1u8]).unwrap()).unwrap_err();
    assert_eq!(far.clone_dtoh(&refused.into_inner()).unwrap(), [1]);
    let refused = Buffer::full(&first, &[1], 1u8)?
        .into_cudarc(&far)
        .unwrap_err();
    assert!(matches!(refused.error(), Error::Mismatch { .. }));
    // SAFETY: both handles outlive the call, which makes nothing.
    let mixed = unsafe { Cuda::from_raw(first.raw_context(), second.raw_stream()) };
    assert!(matches!(mixed, Err(Error::Mismatch { .. })));
    Ok(())
}

#[test]
fn a_device_runs_on_a_callers_stream_and_leaves_it_alive() -> Result<()> {
    let Some(_) = gpu() else { return Ok(()) };
    let context = CudaContext::new(0).unwrap();
    let stream = context.new_stream().unwrap();
    // SAFETY: the context and the stream outlive the devices and their buffers.
    let [raw, legacy] = [stream.cu_stream().cast(), ptr::null_mut()]
        .map(|stream| unsafe { Cuda::from_raw(context.cu_ctx().cast(), stream) }.unwrap());
    assert_eq!(raw.raw_stream(), stream.cu_stream().cast());
    for device in [raw, legacy, Cuda::from_cudarc(&stream)?] {
        assert!(device.same_context(&Cuda::new(0)?));
        assert_eq!(Buffer::full(&device, &[2], 1u64)?.to_vec()?, [1, 1]);
    }
    stream.synchronize().unwrap();
    assert!(matches!(
        Cuda::from_cudarc(&context.per_thread_stream()),
        Err(Error::Invalid { .. })
    ));
    Ok(())
}

#[test]
fn work_on_a_raw_address_is_ordered_like_our_own() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let (_current, other) = (CudaContext::new(0).unwrap(), gpu.new_stream()?);
    let mut x = Buffer::full(&gpu, &[4], 1u8)?;
    let before = x.to_device(&other)?;
    // SAFETY: the address has four bytes, and the stream is the buffer's.
    unsafe { result::memset_d8_async(x.cuda_ptr_mut()? as u64, 2, 4, gpu.raw_stream().cast()) }
        .unwrap();
    assert_eq!(
        (x.to_device(&other)?.to_vec()?, before.to_vec()?),
        (vec![2; 4], vec![1; 4])
    );
    Ok(())
}

#[test]
fn into_cudarc_hands_the_buffer_back_whichever_call_fails() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let (gpu, context) = (Cuda::new(0)?, CudaContext::new(0).unwrap());
    let stream = context.new_stream().unwrap();
    for nth in 1.. {
        let buffer = Buffer::full(&gpu, &[2], 7u8)?;
        sim.fail_call(nth, 999);
        let outcome = buffer.into_cudarc(&stream);
        let failed = sim.failed_call();
        sim.fail_call(0, 0);
        let values = match outcome {
            Ok(slice) => context.new_stream().unwrap().clone_dtoh(&slice).unwrap(),
            Err(rejected) => rejected.into_inner().to_vec()?,
        };
        assert_eq!((values, sim.live(c"device")), (vec![7; 2], 0), "{failed:?}");
        if failed.is_none() {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_context_that_has_failed_never_reaches_cudarcs_panic() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let stream = CudaContext::new(0).unwrap().default_stream();
    let fault = DriverError(sys::CUresult::CUDA_ERROR_ILLEGAL_ADDRESS);
    stream.context().record_err::<()>(Err(fault));
    let rejected = Buffer::full(&gpu, &[2], 7u8)?
        .into_cudarc(&stream)
        .unwrap_err();
    // A panic that was caught would have lost the cause.
    assert!(
        rejected.to_string().contains("ILLEGAL_ADDRESS"),
        "{rejected}"
    );
    assert_eq!(rejected.into_inner().to_vec()?, [7; 2]);
    Ok(())
}

#[test]
fn letting_go_of_a_cudarc_stream_leaves_the_current_context() -> Result<()> {
    let Some(_) = two_gpus() else { return Ok(()) };
    let far = Cuda::from_cudarc(&CudaContext::new(1).unwrap().new_stream().unwrap())?;
    let near = CudaContext::new(0).unwrap();
    drop(far);
    assert_eq!(result::ctx::get_current().unwrap(), Some(near.cu_ctx()));
    Ok(())
}
