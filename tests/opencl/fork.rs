//! Children of a process that has used OpenCL. `strict` checks that they never call the driver.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use devbuf::dlpack::TensorBuilder;
use devbuf::image::Image;
use devbuf::opencl::OpenClDevice;
use devbuf::prelude::*;

use crate::process::{forked, is_alone_after, is_sanitized};
use crate::support::*;

#[track_caller]
fn assert_refused<T, E: Into<Error>>(result: Result<T, E>) {
    let error = assert_fails(result.map(drop).map_err(Into::<Error>::into), "forked");
    assert!(matches!(error, Error::Unavailable { .. }));
}

/// A lock that another test held would stay held in the child.
fn may_fork() -> bool {
    !is_sanitized() && is_alone_after("true")
}

fn refuses_everything<D>(device: D) -> Result<()>
where
    D: OpenClDevice + DlpackExport + DlpackImport + Compute,
{
    let program = device.compile("kernel void set(global uint *x) { *x = 1; }")?;
    let kernel = program.kernel("set")?;
    let (mut x, shared) = (counting(&device, 4)?, counting(&device, 4)?.into_shared());
    let (mapped, mem) = (counting(&device, 4)?, shared.raw_mem()?.0);
    // SAFETY: `shared` outlives the tensors, and nothing writes it.
    let foreign = || unsafe { TensorBuilder::new(mem, device.id(), u32::DTYPE, &[4]).build(()) };
    std::mem::forget(mapped.host()?);
    let imported = SharedBuffer::<u32, _>::from_dlpack(&device, foreign()?)?;
    let mut inherited = Some((foreign()?, shared.to_dlpack()?, mapped, imported));
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        // Holds the locks of the buffer, the kernel and the pool at many of the forks.
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                let mut copy = shared.to_contiguous().unwrap();
                // SAFETY: one work-item writes the first element.
                unsafe { kernel.launch(1).arg(&mut copy).run() }.unwrap();
                shared.host().unwrap();
                device.synchronize().unwrap();
            }
        });
        let _stop = Stop(is_over);
        for _ in 0..20 {
            forked(|| {
                assert_refused(Buffer::<u8, _>::zeros(&device, &[1]));
                assert_refused(device.synchronize());
                assert_refused(device.compile("kernel void other() {}"));
                assert_refused(program.kernel("set"));
                assert!(program.build_log().contains("forked"));
                // SAFETY: as above.
                assert_refused(unsafe { kernel.launch(1).arg(&mut x).run() });
                assert_refused(x.fill(1));
                assert_refused(x.view_mut().step_by(0, 2).unwrap().fill(1));
                assert_refused(x.copy_from(&shared));
                assert_refused(x.write_from(&[0; 4]));
                assert_refused(x.map_in_place(|x| x + 1));
                assert_refused(x.host_mut());
                assert_refused(x.raw_mem());
                assert_refused(shared.to_vec());
                assert_refused(shared.sum());
                assert_refused(shared.to_dlpack());
                let (tensor, ..) = inherited.take().unwrap();
                assert_refused(D::for_tensor(&tensor));
                assert_refused(SharedBuffer::<u32, _>::from_dlpack(&device, tensor));
            });
        }
    });
    assert_eq!(x.to_vec()?, [0, 1, 2, 3]);
    Ok(())
}

/// Sets a flag even if a check fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn work_on_buffers_is_refused_whatever_other_threads_were_doing() -> Result<()> {
    let device = require!(OpenCl::new(0));
    if may_fork() {
        refuses_everything(device)?;
        for device in [coarse(), fine()].into_iter().flatten() {
            refuses_everything(device)?;
        }
    }
    Ok(())
}

#[test]
fn devices_are_refused_and_everything_can_be_dropped_with_work_pending() -> Result<()> {
    let device = require!(unified(private()));
    if !may_fork() {
        return Ok(());
    }
    let retained = device.adopt(counting(&Cpu::new(), 4)?)?;
    let _retained = retain::<u32>(retained.raw_mem()?.0);
    let lingering = retained.into_cpu()?;
    let kernel = device.compile("kernel void idle() {}")?.kernel("idle")?;
    let image = Image::<[u8; 4], _>::zeros(&device, &[2, 2]).ok();
    let (host, deletions) = foreign_host(vec![1, 2], 1)?;
    let mut adopted = device.adopt(host)?;
    drop(counting(&device, 4)?);

    let gate = Gate::close(device.raw_context(), device.raw_queue());
    adopted.fill(7)?;
    let mut inherited = Some((device, adopted, lingering, kernel, image));
    forked(|| {
        let (device, adopted, lingering, _kernel, image) = inherited.take().unwrap();
        assert_refused(OpenCl::devices());
        assert_refused(OpenCl::new(0));
        assert_refused(OpenClSvm::new(0));
        assert_refused(device.new_queue());
        // SAFETY: the queue is live.
        assert_refused(unsafe { OpenCl::from_raw_queue(device.raw_queue()) });
        assert_refused(device.adopt(counting(&Cpu::new(), 4).unwrap()));
        assert_refused(Image::<[u8; 4], _>::zeros(&device, &[2, 2]));
        image.inspect(|image| assert_refused(image.to_vec()));
        assert_refused(adopted.into_cpu());
        assert!(deletions.try_recv().is_err());
        assert_eq!(lingering.to_vec().unwrap(), [0, 1, 2, 3]);
        device.clear_pool();
        assert_eq!(device.pool_stats().cached_blocks, 0);
    });
    drop((gate, inherited));
    let deletion = deletions.recv_timeout(std::time::Duration::from_secs(20));
    assert_eq!(deletion.unwrap().values, [7, 7]);
    Ok(())
}

#[test]
fn a_child_that_is_first_to_use_opencl_can() -> Result<()> {
    if !is_child() {
        require!(OpenCl::new(0));
    }
    if may_fork() {
        forked(|| {
            assert_eq!(
                counting(&OpenCl::new(0).unwrap(), 2)
                    .unwrap()
                    .to_vec()
                    .unwrap(),
                [0, 1]
            )
        });
    }
    Ok(())
}
