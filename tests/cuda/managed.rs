//! Managed memory: hints, the limit, and GPUs without concurrent access.

use devbuf::conformance;
use devbuf::cuda::{Advice, CudaManaged};
use devbuf::prelude::*;

use crate::support::{Sim, gpu, sim, sim_with};

const EVERY_ADVICE: [Advice; 6] = [
    Advice::ReadMostly,
    Advice::NotReadMostly,
    Advice::PreferredLocation(DeviceId::new(DeviceType::CUDA, 0)),
    Advice::NoPreferredLocation,
    Advice::AccessedBy(DeviceId::CPU),
    Advice::NotAccessedBy(DeviceId::CPU),
];

fn give_every_hint(managed: &CudaManaged) -> Result<()> {
    let x = Buffer::from_slice(managed, &[1, 2, 3])?;
    for view in [x.view(), x.view().reverse(0)?, x.view().slice(0, 1..1)?] {
        EVERY_ADVICE
            .into_iter()
            .try_for_each(|advice| view.advise(advice))?;
        view.prefetch(managed.gpu().id())?;
        view.prefetch(DeviceId::CPU)?;
    }
    assert_eq!(*x.host()?, [1, 2, 3]);
    assert!(matches!(
        x.prefetch("opencl:0".parse()?),
        Err(Error::Invalid { .. })
    ));
    assert!(matches!(
        x.prefetch("cuda:99".parse()?),
        Err(Error::Unavailable { .. })
    ));
    Ok(())
}

#[test]
fn hints_keep_the_contents() -> Result<()> {
    gpu().map_or(Ok(()), |gpu| give_every_hint(&gpu.managed()))
}

#[test]
fn hints_reach_the_driver() -> Result<()> {
    let Some(sim) = sim() else { return Ok(()) };
    give_every_hint(&CudaManaged::new(0)?)?;
    assert_eq!(
        (sim.calls(c"cuMemAdvise"), sim.calls(c"cuMemPrefetch")),
        (12, 4)
    );
    Ok(())
}

#[test]
fn more_than_is_free_is_refused_before_the_driver_is_asked() -> Result<()> {
    let Some(sim) = sim_with(&[("CUDA_SIM_MEMORY_MIB", "16")]) else {
        return Ok(());
    };
    let managed = CudaManaged::new(0)?;
    let _taken = Buffer::<u8, _>::zeros(&managed.gpu(), &[12 << 20])?;
    let refused = Buffer::<u8, _>::zeros(&managed, &[5 << 20]).unwrap_err();
    assert_eq!(
        refused.to_string(),
        Error::out_of_memory("cuda_managed:0", 5 << 20).to_string()
    );
    assert_eq!(sim.calls(c"cuMemAllocManaged"), 0);
    Ok(())
}

fn without_concurrent_access() -> Option<(&'static Sim, CudaManaged)> {
    Some((
        sim_with(&[("CUDA_SIM_CONCURRENT_MANAGED", "0")])?,
        CudaManaged::new(0).unwrap(),
    ))
}

#[test]
fn a_gpu_without_concurrent_access_passes_the_same_checks() -> Result<()> {
    let Some((_, managed)) = without_concurrent_access() else {
        return Ok(());
    };
    conformance::buffers(&managed);
    conformance::host_access(&managed);
    conformance::dlpack(&managed);
    give_every_hint(&managed)
}

#[test]
fn without_concurrent_access_the_host_and_the_gpu_take_turns() -> Result<()> {
    let Some((sim, managed)) = without_concurrent_access() else {
        return Ok(());
    };
    let mut x = Buffer::full(&managed, &[4], 1u64)?;
    let (mut left, mut right) = x.view_mut().split_at(0, 2)?;
    let guard = left.host_mut()?;
    assert!(sim.is_attached_to_host(guard.as_ptr()));
    assert!(matches!(right.fill(2), Err(Error::Access { .. })));
    right.write_from(&[3, 3])?;
    assert_eq!(right.to_device(&managed.gpu())?.to_vec()?, [3, 3]);
    drop(guard);
    left.fill(4)?;
    assert_eq!(*x.host()?, [4, 4, 3, 3]);
    Ok(())
}

#[test]
fn a_forgotten_guard_holds_the_turn_until_the_buffer_is_borrowed_mutably() -> Result<()> {
    let Some((_, managed)) = without_concurrent_access() else {
        return Ok(());
    };
    let mut x = Buffer::full(&managed, &[2], 1u64)?;
    std::mem::forget(x.host()?);
    assert!(matches!(x.to_contiguous(), Err(Error::Access { .. })));
    x.fill(2)?;
    assert_eq!(x.to_vec()?, [2, 2]);
    Ok(())
}

#[test]
fn an_export_holds_the_turn_for_its_side() -> Result<()> {
    let Some((sim, managed)) = without_concurrent_access() else {
        return Ok(());
    };
    let x = Buffer::from_slice(&managed, &[1, 2])?.into_shared();

    let on_gpu = x.to_dlpack()?;
    assert!(!sim.is_attached_to_host(on_gpu.data()));
    assert!(matches!(x.host(), Err(Error::Access { .. })));
    assert_eq!(x.to_vec()?, [1, 2]);
    let imported = SharedBuffer::<i32, _>::from_dlpack(&managed, on_gpu)?;
    assert!(matches!(imported.host(), Err(Error::Access { .. })));
    drop(imported);

    let on_host = x.to_dlpack_with(ExportOptions::new().device(DeviceId::CPU))?;
    assert!(sim.is_attached_to_host(on_host.data()));
    assert!(matches!(x.to_contiguous(), Err(Error::Access { .. })));
    drop(on_host);
    assert_eq!(x.to_contiguous()?.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn copying_to_the_host_on_one_thread_does_not_fail_gpu_work_on_another() -> Result<()> {
    let Some((_, managed)) = without_concurrent_access() else {
        return Ok(());
    };
    let x = Buffer::full(&managed, &[1 << 20], 1u8)?;
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| (0..300).try_for_each(|_| x.to_vec().map(drop)));
        while !reader.is_finished() {
            assert_eq!(x.view().slice(0, ..1)?.to_contiguous()?.to_vec()?, [1]);
        }
        reader.join().unwrap()
    })
}
