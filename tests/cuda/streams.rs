//! Order within and between streams, and what it costs.

use std::thread;
use std::time::Duration;

use devbuf::cuda::Cuda;
use devbuf::prelude::*;

use crate::support::{axpy, gpu, gpu_alone, sim, sim_with};

#[test]
fn on_one_stream_nothing_makes_an_event_or_blocks() -> Result<()> {
    let Some(sim) = sim() else { return Ok(()) };
    let gpu = Cuda::new(0)?;
    let kernel = axpy(&gpu);
    let mut total = Buffer::<f32, _>::zeros(&gpu, &[8])?;
    sim.never_blocks(|| {
        (0..10).try_for_each(|_| {
            let x = Buffer::full(&gpu.clone(), &[16], 1.0f32)?
                .view()
                .step_by(0, 2)?
                .to_contiguous()?;
            // SAFETY: eight threads, for eight elements of each.
            unsafe {
                kernel
                    .launch(1, 8)
                    .arg(&x)
                    .arg(&mut total)
                    .arg(2.0f32)
                    .run()
            }
        })
    })?;
    assert_eq!(
        (sim.calls(c"cuEvent"), sim.calls(c"cuStreamWaitEvent")),
        (0, 0)
    );
    assert_eq!(
        (sim.calls(c"cuMemAlloc"), sim.calls(c"cuMemFreeAsync")),
        (21, 20)
    );
    assert_eq!(total.to_vec()?, [20.0; 8]);
    Ok(())
}

#[test]
fn two_streams_keep_the_order_of_reads_writes_and_frees() -> Result<()> {
    let Some(first) = gpu_alone() else {
        return Ok(());
    };
    let second = first.new_stream()?;
    let mut x = Buffer::<u32, _>::zeros(&first, &[1 << 16])?;
    let mut copies = Vec::new();
    for round in 1..4 {
        x.fill(round)?;
        copies.push(x.to_device(&second)?);
    }
    drop(x);
    first.synchronize()?;
    for (copy, round) in copies.iter().zip(1..) {
        assert_eq!(copy.to_vec()?, [round; 1 << 16]);
    }
    Ok(())
}

#[test]
fn streams_are_ordered_without_blocking_the_host() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let (first, second) = (Cuda::new(0)?, Cuda::new(0)?);
    let kernel = axpy(&first.new_stream()?);
    let y = sim.never_blocks(|| {
        let x = Buffer::full(&first, &[4], 1.0f32)?;
        let mut y = Buffer::full(&second, &[4], 10.0f32)?;
        // SAFETY: four threads, for four elements of each.
        unsafe { kernel.launch(1, 4).arg(&x).arg(&mut y).arg(2.0f32).run() }.map(|()| y)
    })?;
    assert_eq!(y.to_vec()?, [12.0; 4]);
    Ok(())
}

#[test]
fn a_buffer_read_by_many_streams_keeps_few_alive() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    let mut x = Buffer::full(&gpu, &[4], 1u8)?;
    let copies = (0..30)
        .map(|_| x.to_device(&gpu.new_stream()?))
        .collect::<Result<Vec<_>>>()?;
    x.fill(2)?;
    assert_eq!(x.to_vec()?, [2; 4]);
    for copy in copies {
        assert_eq!(copy.to_vec()?, [1; 4]);
    }
    for _ in 0..30 {
        x.to_device(&gpu.new_stream()?)?;
    }
    assert!(sim.live(c"stream") <= 9 && sim.live(c"event") <= 9);
    Ok(())
}

#[test]
fn pinned_transfers_return_at_once_and_guards_wait_for_them() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    let mut staging = Buffer::from_slice(&gpu.pinned(), &[1, 2, 3])?;
    let on_gpu = sim.never_blocks(|| staging.to_device(&gpu))?;
    staging.host_mut()?.fill(9);
    sim.never_blocks(|| staging.transfer_from(&on_gpu))?;
    assert_eq!(*staging.host()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn a_guard_does_not_wait_for_later_work_on_other_buffers() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    let early = Buffer::full(&gpu.pinned(), &[4], 1u8)?;
    let late = gpu.record_event()?;
    assert_eq!(*early.host()?, [1; 4]);
    assert!(!late.is_complete()?);
    sim.never_blocks(|| early.host().map(drop))
}

#[test]
fn pinned_memory_in_flight_is_not_freed() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let on_gpu = Buffer::from_slice(&gpu.pinned(), &[5u8; 4096])?.to_device(&gpu.new_stream()?)?;
    drop(on_gpu.to_device(&gpu.pinned())?);
    assert_eq!(on_gpu.to_vec()?, [5; 4096]);
    Ok(())
}

#[test]
fn a_slice_that_happens_to_be_pinned_is_finished_with_on_return() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let mut staging = Buffer::from_slice(&gpu.pinned(), &[1, 2])?;
    let mut slice = staging.host_mut()?;
    let on_gpu = Buffer::from_slice(&gpu, &slice)?;
    slice.fill(0);
    on_gpu.read_into(&mut slice)?;
    assert_eq!(*slice, [1, 2]);
    Ok(())
}

#[test]
fn events_time_a_stream_and_order_another() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let other = gpu.new_stream()?;
    let start = gpu.record_event()?;
    let _zeros = Buffer::<u8, _>::zeros(&gpu, &[8 << 20])?;
    let end = gpu.record_event()?;
    other.wait_for_event(&end)?;
    other.synchronize()?;
    assert!(end.is_complete()?);
    assert!(end.elapsed_since(&start)? > Duration::ZERO);
    assert!(matches!(
        start.elapsed_since(&end),
        Err(Error::Invalid { .. })
    ));
    Ok(())
}

#[test]
fn threads_on_their_own_streams_share_inputs_and_halves_of_an_output() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let shared = Buffer::full(&gpu, &[64], 7u32)?;
    let mut output = Buffer::<u32, _>::zeros(&gpu.pinned(), &[2, 64])?;
    let (top, bottom) = output.view_mut().split_at(0, 1)?;
    thread::scope(|scope| {
        let workers = [top, bottom].map(|half| {
            let (gpu, shared) = (&gpu, &shared);
            scope.spawn(move || {
                let (stream, mut half) = (gpu.new_stream()?, half.index_axis(0, 0)?);
                (0..200).try_for_each(|_| {
                    half.host_mut()?.fill(0);
                    half.transfer_from(&shared.to_device(&stream)?)
                })
            })
        });
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap())
    })?;
    assert_eq!(*output.host()?, [7; 128]);
    Ok(())
}
