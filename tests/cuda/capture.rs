//! Another library captures a graph while we work.

use devbuf::cuda::Cuda;
use devbuf::image::Image;
use devbuf::prelude::*;

use crate::framework::Framework;
use crate::support::sim_with;

#[track_caller]
fn assert_refused(errors: impl IntoIterator<Item = Option<Error>>) {
    for error in errors {
        assert!(error.unwrap().to_string().contains("capturing a graph"));
    }
}

#[test]
fn a_stream_that_is_capturing_takes_no_work_and_its_buffers_are_freed_later() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let framework = Framework::new();
    let other = Cuda::new(0)?;
    // SAFETY: the primary context and the framework's stream outlive the device.
    let gpu = unsafe { Cuda::from_raw(other.raw_context(), framework.raw_stream()) }?;
    let (mut x, spare) = (
        Buffer::full(&gpu, &[2], 1u8)?,
        Buffer::full(&gpu, &[2], 1u8)?,
    );
    let (errors, is_whole) = framework.capturing(|| {
        drop(spare);
        [
            x.fill(2).err(),
            x.to_device(&other).err(),
            Buffer::<u8, _>::zeros(&gpu, &[2]).err(),
        ]
    });
    assert_refused(errors);
    gpu.clear_pool()?;
    assert_eq!(
        (is_whole, x.to_vec()?, sim.live(c"device")),
        (true, vec![1, 1], 1)
    );
    Ok(())
}

#[test]
fn an_exchange_with_a_capturing_stream_is_refused_and_spoils_nothing() -> Result<()> {
    let Some(_) = sim_with(&[]) else {
        return Ok(());
    };
    let (gpu, framework) = (Cuda::new(0)?, Framework::new());
    let x = Buffer::full(&gpu, &[2], 1u8)?.into_shared();
    let (errors, is_whole) = framework.capturing(|| {
        [
            x.to_dlpack_with(framework.options()).err(),
            gpu.wait_for_stream(framework.stream()).err(),
        ]
    });
    assert_refused(errors);
    assert_eq!((is_whole, x.to_vec()?), (true, vec![1, 1]));
    Ok(())
}

#[test]
fn a_stream_of_ours_that_a_producer_drew_into_its_capture_takes_no_work() -> Result<()> {
    let Some(_) = sim_with(&[]) else {
        return Ok(());
    };
    let (gpu, framework) = (Cuda::new(0)?, Framework::new());
    let mut x = Buffer::full(&gpu, &[2], 1u8)?;
    let (error, is_whole) = framework.capturing(|| {
        framework.precede(gpu.raw_stream());
        x.fill(2).err()
    });
    assert_refused([error]);
    assert_eq!((is_whole, x.to_vec()?), (false, vec![1, 1]));
    Ok(())
}

fn work_beside_a_capture() -> Result<()> {
    let (gpu, framework) = (Cuda::new(0)?, Framework::new());
    let (values, is_whole) = framework.capturing(|| {
        let x = Buffer::full(&gpu, &[2], 1u8)?.map(|x| x + 1)?;
        gpu.record_event()?.is_complete()?;
        Image::<u8, _>::zeros(&gpu, &[2, 2])?;
        x.to_device(&gpu.pinned())?
            .to_device(&gpu.managed())?
            .to_vec()
    });
    assert_eq!((values?, is_whole), (vec![2, 2], true));
    // The stand-in does notice an allocation that takes no such care.
    let careless = std::panic::AssertUnwindSafe(|| framework.array(4));
    assert!(!framework.capturing(|| std::panic::catch_unwind(careless)).1);
    Ok(())
}

#[test]
fn allocations_frees_and_waits_leave_a_capture_beside_them_whole() -> Result<()> {
    sim_with(&[]).map_or(Ok(()), |_| work_beside_a_capture())
}

#[test]
fn so_do_those_of_a_gpu_without_pools() -> Result<()> {
    sim_with(&[("CUDA_SIM_POOLS", "0")]).map_or(Ok(()), |_| work_beside_a_capture())
}

#[test]
fn what_cannot_be_waited_for_during_a_capture_is_not_freed() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    let held = (
        Buffer::full(&gpu, &[2], 1u8)?.into_dlpack()?,
        Buffer::full(&gpu.pinned(), &[2], 1u8)?.into_dlpack()?,
        gpu.load_ptx(".version 7.0\n.target sm_52\n.address_size 64\n")?,
    );
    let ((), is_whole) = Framework::new().capturing(|| drop(held));
    let live = || [c"device", c"pinned", c"module"].map(|kind| sim.live(kind));
    assert_eq!((is_whole, live()), (false, [1; 3]));
    gpu.clear_pool()?;
    assert_eq!(live(), [0, 1, 1]);
    Ok(())
}
