//! CPU buffers on a unified device, and back.

use std::thread;
use std::time::{Duration, Instant};

use devbuf::prelude::*;

use crate::support::*;

const EVENTUALLY: Duration = Duration::from_secs(20);

#[test]
fn the_pages_stay_the_same_there_and_back() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    for host in [
        counting(&Cpu::new(), 5)?,
        Buffer::from_vec(&Cpu::new(), vec![0, 1, 2, 3, 4])?,
    ] {
        let address = host.host()?.as_ptr();
        let mut adopted = device.adopt(host)?;
        assert_eq!(adopted.host()?.as_ptr(), address);
        adopted.host_mut()?[0] = 9;
        add(&mut adopted, 10)?;
        let host = adopted.into_cpu()?;
        assert_eq!(host.host()?.as_ptr(), address);
        assert_eq!(*host.host()?, [19, 11, 12, 13, 14]);
    }
    Ok(())
}

#[test]
fn shapes_and_strides_survive() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let host = counting(&Cpu::new(), 6)?
        .into_shape(&[2, 3])?
        .into_permuted(&[1, 0])?;
    let adopted = device.adopt(host)?;
    assert_eq!(adopted.to_vec()?, [0, 3, 1, 4, 2, 5]);
    assert_eq!(adopted.into_cpu()?.strides(), [1, 3]);
    for shape in [&[][..], &[2, 0]] {
        let adopted = device.adopt(Buffer::<u8, _>::zeros(&Cpu::new(), shape)?)?;
        assert_eq!(adopted.into_cpu()?.shape(), shape);
    }
    Ok(())
}

#[test]
fn a_buffer_with_gaps_is_handed_back() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let (host, _) = foreign_host(vec![1, 2, 3, 4], 2)?;
    let (host, error) = device.adopt(host).unwrap_err().into_parts();
    assert!(error.to_string().contains("gaps"));
    assert_eq!(host.to_vec()?, [1, 3]);
    Ok(())
}

#[test]
fn only_adopted_buffers_go_back() -> Result<()> {
    let buffer = counting(&require!(OpenCl::new(0)), 2)?;
    let (buffer, error) = buffer.into_cpu().unwrap_err().into_parts();
    assert!(error.to_string().contains("did not come from adopt"));
    assert_eq!(buffer.to_vec()?, [0, 1]);
    Ok(())
}

#[test]
fn a_producer_sees_queued_writes_when_its_tensor_is_deleted() -> Result<()> {
    let device = require!(unified(private()));
    let (host, deletions) = foreign_host(vec![1, 2], 1)?;
    let mut adopted = device.adopt(host)?;
    let gate = Gate::close(device.raw_context(), device.raw_queue());
    add(&mut adopted, 5)?;
    gate.open_during(|| drop(adopted));
    let deletion = deletions.try_recv().unwrap();
    assert_eq!(
        (deletion.values, deletion.thread),
        (vec![6, 7], thread::current().id())
    );
    Ok(())
}

#[test]
fn a_producer_sees_what_a_consumer_wrote() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let (host, deletions) = foreign_host(vec![1, 2], 1)?;
    add(
        &mut Buffer::from_dlpack(&device, device.adopt(host)?.into_dlpack()?)?,
        5,
    )?;
    assert_eq!(deletions.recv_timeout(EVENTUALLY).unwrap().values, [6, 7]);
    Ok(())
}

#[test]
fn a_producer_sees_the_writes_of_a_forgotten_guard() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let (host, deletions) = foreign_host(vec![1, 2], 1)?;
    let mut adopted = device.adopt(host)?;
    let (reader, mut writer) = adopted.view_mut().split_at(0, 1)?;
    std::mem::forget(reader.host()?);
    writer.host_mut()?[0] = 8;
    drop(adopted);
    assert_eq!(deletions.try_recv().unwrap().values, [1, 8]);
    Ok(())
}

#[test]
fn pages_outlive_a_retained_object_and_are_not_freed_in_its_callback() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    for goes_back in [false, true] {
        let (host, deletions) = foreign_host(vec![1, 2], 1)?;
        let adopted = device.adopt(host)?;
        let (mem, _) = adopted.raw_mem()?;
        let retained = retain::<u32>(mem);
        if goes_back {
            assert_eq!(*adopted.into_cpu()?.host()?, [1, 2]);
        } else {
            drop(adopted);
        }
        assert!(deletions.try_recv().is_err());
        assert_eq!(read_raw::<u32>(device.raw_queue(), mem, 2), [1, 2]);
        drop(retained);
        let deletion = deletions.recv_timeout(EVENTUALLY).unwrap();
        assert_eq!(deletion.thread_name.as_deref(), Some("devbuf-opencl"));
    }
    Ok(())
}

#[test]
fn ten_thousand_rounds_leak_nothing() -> Result<()> {
    let device = require!(unified(private()));
    // Each memory object and event holds a reference to its context.
    let references = || {
        let name = cl3::context::CL_CONTEXT_REFERENCE_COUNT;
        u32::from(cl3::context::get_context_info(device.raw_context(), name).unwrap())
    };
    let before = references();
    for round in 0..10_000 {
        let (host, deletions) = foreign_host(vec![0; 256], 1)?;
        let mut adopted = device.adopt(host)?;
        adopted.fill(round)?;
        if round % 2 == 0 {
            drop(adopted.into_cpu()?);
        } else {
            drop(adopted);
        }
        assert_eq!(
            deletions.recv_timeout(EVENTUALLY).unwrap().values,
            [round; 256]
        );
    }
    // A driver may keep a queue's last event.
    let start = Instant::now();
    while references() > before + 2 {
        assert!(
            start.elapsed() < EVENTUALLY,
            "{} references, from {before}",
            references()
        );
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
