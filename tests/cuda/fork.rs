//! A child that is forked after CUDA was used. The stand-in aborts if one calls it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use devbuf::cuda::cudarc::driver::CudaContext;
use devbuf::cuda::{Compiler, Cuda, Sampler, Surface, Texture};
use devbuf::image::Image;
use devbuf::prelude::*;

use crate::framework::Framework;
use crate::support::{axpy, gpu_alone, sim_with};

/// Runs `work` in a forked child, which must neither panic, crash nor hang.
fn in_fork(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child runs only `work` and then ends, without returning to the harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child failed");
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>) {
    let error = outcome.map(drop).unwrap_err();
    assert!(
        matches!(error, Error::Unavailable { .. }) && error.to_string().contains("forked"),
        "{error}"
    );
}

#[test]
fn every_call_says_why_and_no_drop_reaches_the_driver() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let (framework, compiler, kernel) = (Framework::new(), Compiler::new()?, axpy(&gpu));
    let cudarc = Cuda::from_cudarc(&CudaContext::new(0).unwrap().new_stream().unwrap())?;
    let mut x = Buffer::full(&gpu, &[4], 1.0f32)?;
    let pinned = x.to_device(&gpu.pinned())?.into_shared();
    let managed = x.to_device(&gpu.managed())?;
    let image = Image::<f32, _>::zeros(&gpu, &[2, 2])?;
    let bound = (
        Texture::new(&image, Sampler::new())?,
        Surface::new(Image::<f32, _>::zeros(&gpu, &[2, 2])?)?,
    );
    let exports = (x.to_contiguous()?.into_dlpack()?, pinned.to_dlpack()?);
    let imported = framework.import(framework.array(4), &gpu)?;
    let (event, module) = (gpu.record_event()?, gpu.compile("")?);
    let mut inherited = Some((
        bound, exports, imported, cudarc, module, event, kernel, image, pinned, managed,
    ));
    in_fork(|| {
        let inherited = inherited.take().unwrap();
        let (_, exports, .., module, event, kernel, image, pinned, managed) = &inherited;
        assert_refused(Cuda::new(0));
        assert_refused(Cuda::devices());
        assert_refused(Cuda::for_tensor(&exports.0));
        assert_refused(Compiler::new());
        assert_refused(compiler.ptx("", (8, 0)));
        assert_refused(gpu.new_stream());
        assert_refused(gpu.synchronize());
        assert_refused(gpu.compile(""));
        assert_refused(gpu.clear_pool());
        assert_refused(gpu.pool_cached_bytes());
        assert_refused(gpu.enable_peer_access(&gpu));
        assert_refused(Buffer::<u8, _>::zeros(&gpu, &[0]));
        assert_refused(Buffer::<u8, _>::zeros(&gpu.managed(), &[1]));
        assert_refused(x.to_vec());
        assert_refused(x.map_in_place(|x| x + 1.0));
        assert_refused(x.cuda_ptr());
        assert_refused(pinned.host());
        assert_refused(pinned.to_dlpack_with(ExportOptions::new().device(DeviceId::CPU)));
        assert_refused(managed.prefetch(DeviceId::CPU));
        assert_refused(image.to_vec());
        assert_refused(event.is_complete());
        assert_refused(module.kernel("any"));
        // SAFETY: four threads, for four elements of each.
        assert_refused(unsafe {
            kernel
                .launch(1, 4)
                .arg(pinned)
                .arg(&mut x)
                .arg(1.0f32)
                .run()
        });
        drop(inherited);
        assert_eq!(framework.lent(), 1, "a deleter could reach the driver");
    });
    assert_eq!(x.to_vec()?, [1.0; 4]);
    Ok(())
}

#[test]
fn no_lock_that_another_thread_held_hangs_the_child() -> Result<()> {
    let Some(_) = sim_with(&[]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    let x = Buffer::full(&gpu.managed(), &[1 << 10], 1u8)?.into_shared();
    let tensor = x.to_dlpack()?;
    let calls: [&(dyn Fn() -> Result<()> + Sync); 4] = [
        &|| Cuda::new(0).map(drop),
        &|| Cuda::for_tensor(&tensor).map(drop),
        &|| x.map(|x| x + 1)?.host().map(drop),
        &|| x.to_dlpack().map(drop),
    ];
    calls.iter().try_for_each(|call| call())?;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for call in calls {
            let is_over = &is_over;
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    call().unwrap();
                }
            });
        }
        let forks = catch_unwind(AssertUnwindSafe(|| {
            (0..20).for_each(|_| in_fork(|| calls.iter().for_each(|call| assert_refused(call()))));
        }));
        is_over.store(true, Ordering::Relaxed);
        forks.unwrap();
    });
    Ok(())
}
