//! Working beside opencl3.

use cl3::ext as cl;
use devbuf::prelude::*;
use opencl3::command_queue::CommandQueue;
use opencl3::memory::{Buffer as NativeBuffer, ClMem};

use crate::support::*;

#[test]
fn a_device_works_on_a_callers_queue_and_outlives_it() -> Result<()> {
    let context = require!(native_context());
    let queue = CommandQueue::create_default(&context, 0).unwrap();
    // SAFETY: the queue is live.
    let device = unsafe { OpenCl::from_raw_queue(queue.get()) }?;
    assert_eq!(
        (device.raw_context(), device.raw_queue()),
        (context.get(), queue.get())
    );
    assert_eq!(device.info(), OpenCl::new(0)?.info());
    let mut x = counting(&device, 2)?;
    drop((queue, context, device));
    add(&mut x, 1)?;
    assert_eq!(x.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn an_out_of_order_queue_is_refused() -> Result<()> {
    let context = require!(native_context());
    let queue = CommandQueue::create_default(&context, cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    let queue = require!(queue.map_err(|code| Error::unavailable("an out-of-order queue", code)));
    // SAFETY: the queue is live.
    assert_fails(
        unsafe { OpenCl::from_raw_queue(queue.get()) },
        "out of order",
    );
    Ok(())
}

#[test]
fn one_object_moves_in_and_out() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let theirs = native(device.raw_context(), cl::CL_MEM_READ_WRITE, &[1u32, 2, 3]);
    let mem = theirs.get();
    // SAFETY: it is initialised, idle and only ours.
    let mut ours = unsafe { Buffer::from_opencl3(&device, theirs) }?;
    assert_eq!(ours.view().slice(0, 1..)?.raw_mem()?, (mem, 4));
    add(&mut ours, 1)?;
    let theirs = ours.into_opencl3()?;
    assert_eq!(theirs.get(), mem);
    assert_eq!(read_raw::<u32>(device.raw_queue(), mem, 3), [2, 3, 4]);
    Ok(())
}

#[test]
fn our_memory_lives_on_as_an_opencl3_buffer() -> Result<()> {
    let device = require!(unified(private()));
    for ours in [
        counting(&device, 3)?,
        device.adopt(counting(&Cpu::new(), 3)?)?,
    ] {
        let theirs = ours.into_opencl3()?;
        device.clear_pool();
        assert_eq!(theirs.size().unwrap(), 12);
        assert_eq!(
            read_raw::<u32>(device.raw_queue(), theirs.get(), 3),
            [0, 1, 2]
        );
    }
    Ok(())
}

#[test]
fn padding_for_integrated_gpus_stays_hidden() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let ours = counting(&device, 1025)?;
    assert_eq!(ours.host()?.as_ptr().addr() % 4096, 0);
    assert_eq!(retain::<u32>(ours.raw_mem()?.0).size().unwrap() % 64, 0);
    let theirs = ours.into_opencl3()?;
    assert_eq!(theirs.size().unwrap(), 4100);
    assert_eq!(
        read_raw::<u32>(device.raw_queue(), theirs.get(), 1025)[1024],
        1024
    );
    Ok(())
}

#[test]
fn buffers_that_do_not_fit_are_handed_back() -> Result<()> {
    let (device, other) = (require!(OpenCl::new(0)), private()?);
    let cases: [(NativeBuffer<u32>, _); 3] = [
        (native(other.raw_context(), 0, &[1]), "belongs to context"),
        (
            native(device.raw_context(), cl::CL_MEM_READ_ONLY, &[1]),
            "CL_MEM_READ_ONLY",
        ),
        (
            retain(native(device.raw_context(), 0, &[1u8; 6]).get()),
            "it has 6 bytes",
        ),
    ];
    for (theirs, words) in cases {
        let mem = theirs.get();
        // SAFETY: it is initialised, idle and only ours.
        let (theirs, error) = unsafe { Buffer::from_opencl3(&device, theirs) }
            .unwrap_err()
            .into_parts();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!((theirs.get(), theirs.reference_count().unwrap()), (mem, 1));
    }

    let permuted = counting(&device, 4)?
        .into_shape(&[2, 2])?
        .into_permuted(&[1, 0])?;
    assert_eq!(
        permuted.into_opencl3().unwrap_err().into_inner().to_vec()?,
        [0, 2, 1, 3]
    );
    assert_fails(counting(&device, 0)?.into_opencl3(), "do not fill a cl_mem");
    let imported = Buffer::<u32, _>::from_dlpack(&device, counting(&device, 2)?.into_dlpack()?)?;
    assert_fails(imported.into_opencl3(), "producer");
    Ok(())
}
