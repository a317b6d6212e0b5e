//! Work on several queues. A gate holds one up, so a missing wait shows every time.

use std::thread;

use devbuf::prelude::*;

use crate::support::*;

fn two_queues() -> Result<(OpenCl, OpenCl, Gate)> {
    let slow = private()?;
    let (fast, gate) = (
        slow.new_queue()?,
        Gate::close(slow.raw_context(), slow.raw_queue()),
    );
    Ok((slow, fast, gate))
}

#[test]
fn a_read_waits_for_a_write_on_another_queue() -> Result<()> {
    let (slow, fast, gate) = require!(two_queues());
    let mut target = counting(&fast, 3)?;
    target.copy_from(&Buffer::full(&slow, &[3], 7)?)?;
    assert_eq!(gate.open_during(|| target.to_vec())?, [7; 3]);
    Ok(())
}

#[test]
fn a_write_waits_for_a_read_on_another_queue() -> Result<()> {
    let (slow, fast, gate) = require!(two_queues());
    let (mut source, mut target) = (counting(&fast, 3)?, Buffer::zeros(&slow, &[3])?);
    target.copy_from(&source)?;
    gate.open_during(|| source.host_mut().map(|mut guard| guard.fill(9)))?;
    assert_eq!(target.to_vec()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn a_reused_block_waits_for_its_last_owner() -> Result<()> {
    let (slow, fast, gate) = require!(two_queues());
    let mut target = Buffer::zeros(&slow, &[3])?;
    target.copy_from(&counting(&fast, 3)?)?;
    let reused = Buffer::full(&fast, &[3], 9u32)?;
    assert_eq!(fast.pool_stats().hits, 1);
    assert_eq!(gate.open_during(|| reused.to_vec())?, [9; 3]);
    assert_eq!(target.to_vec()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn an_export_waits_for_queued_work() -> Result<()> {
    let (slow, fast, gate) = require!(two_queues());
    let x = Buffer::full(&slow, &[3], 0x0102_0304u32)?;
    let seen = gate.open_during(|| -> Result<Vec<u32>> {
        let tensor = x.into_dlpack()?;
        Ok(read_raw(fast.raw_queue(), tensor.data(), 3))
    })?;
    assert_eq!(seen, [0x0102_0304; 3]);
    Ok(())
}

#[test]
fn a_raw_handle_is_ordered_on_its_own_queue() -> Result<()> {
    let (slow, fast, gate) = require!(two_queues());
    let mut x = counting(&fast, 3)?;
    let kernel = slow
        .compile("kernel void mark(global uint *x) { *x = 5; }")?
        .kernel("mark")?;
    // SAFETY: one work-item writes the first element.
    unsafe { kernel.launch(1).arg(&mut x).run() }?;
    let (mem, _) = x.raw_mem()?;
    assert_eq!(
        gate.open_during(|| read_raw::<u32>(fast.raw_queue(), mem, 3)),
        [5, 1, 2]
    );
    Ok(())
}

#[test]
fn fine_svm_waits_for_the_device_and_then_shares_with_it() -> Result<()> {
    let device = require!(fine()).new_queue()?;
    let mut x = counting(&device, 4)?;
    let gate = Gate::close(device.raw_context(), device.raw_queue());
    add(&mut x, 1)?;
    let (mut left, mut right) = x.view_mut().split_at(0, 2)?;
    let mut guard = gate.open_during(|| left.host_mut())?;
    assert_eq!(*guard, [1, 2]);
    add(&mut right, 10)?;
    guard[0] = 7;
    drop(guard);
    assert_eq!(x.to_vec()?, [7, 2, 13, 14]);
    Ok(())
}

#[test]
fn threads_share_a_buffer_a_kernel_and_a_pool() -> Result<()> {
    let device = require!(private());
    let shared = counting(&device, 16)?.into_shared();
    let work = |seed: u32| -> Result<()> {
        let own = device.new_queue()?;
        for round in 0..200 {
            let mut x = Buffer::zeros(&own, &[16])?;
            x.copy_from(&shared)?;
            add(&mut x, seed + round)?;
            assert!(
                x.host()?
                    .iter()
                    .copied()
                    .eq(shared.host()?.iter().map(|value| value + seed + round))
            );
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [0, 1000, 2000, 3000].map(|seed| scope.spawn(move || work(seed)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}
