//! Reuse of freed blocks.

use devbuf::prelude::*;

use crate::support::*;

#[test]
fn a_freed_block_goes_to_one_new_owner() -> Result<()> {
    let device = require!(private());
    drop(counting(&device, 100)?);
    let stats = device.pool_stats();
    assert_eq!(
        (stats.cached_blocks, stats.cached_bytes, stats.misses),
        (1, 400, 1)
    );

    let (first, second) = (
        Buffer::<u32, _>::zeros(&device, &[100])?,
        Buffer::full(&device, &[100], 1u32)?,
    );
    assert_eq!(
        (first.to_vec()?, second.to_vec()?),
        (vec![0; 100], vec![1; 100])
    );
    let stats = device.pool_stats();
    assert_eq!((stats.cached_bytes, stats.hits, stats.misses), (0, 1, 2));
    Ok(())
}

#[test]
fn the_pool_keeps_to_its_bounds() -> Result<()> {
    let device = require!(private());
    (1..=100).try_for_each(|len| counting(&device, len).map(drop))?;
    assert_eq!(device.pool_stats().cached_blocks, 64);
    device.set_pool_limit(1000);
    assert_eq!(device.pool_stats().cached_bytes, (99 + 100) * 4);
    drop(counting(&device, 251)?);
    assert_eq!(device.pool_stats().cached_bytes, (99 + 100) * 4);
    device.clear_pool();
    assert_eq!(
        (
            device.pool_stats().cached_blocks,
            device.pool_stats().cached_bytes
        ),
        (0, 0)
    );
    Ok(())
}

#[test]
fn a_handle_that_others_have_seen_is_never_reused() -> Result<()> {
    let device = require!(private());
    let tensor = counting(&device, 4)?.into_dlpack()?;
    let (mem, _retained) = (tensor.data(), retain::<u32>(tensor.data()));
    drop(tensor);
    counting(&device, 4)?.raw_mem()?;
    drop(counting(&device, 4)?.into_opencl3()?);
    assert_eq!(device.pool_stats().cached_blocks, 0);
    assert_eq!(Buffer::full(&device, &[4], 9u32)?.to_vec()?, [9; 4]);
    assert_eq!(read_raw::<u32>(device.raw_queue(), mem, 4), [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn kinds_of_memory_do_not_mix() -> Result<()> {
    let device = require!(private());
    // SAFETY: the queue is live.
    let svm = require!(unsafe { OpenClSvm::from_raw_queue(device.raw_queue()) });
    drop(counting(&device, 4)?);
    assert!(!counting(&svm, 4)?.as_svm_ptr().is_null());
    assert_eq!(
        (svm.pool_stats().hits, svm.pool_stats().cached_blocks),
        (0, 2)
    );
    Ok(())
}
