//! When cuBLAS runs, and how it fits in with streams, threads and failures.

use std::path::Path;
use std::{env, thread};

use devbuf::compute::kernel::trace;
use devbuf::ops;
use devbuf::prelude::*;

use crate::cases::shaped;
use crate::common::skip_on_hardware;
use crate::reference::Order::{Columns, Rows, Spaced};
use crate::reference::check;
use crate::support::{
    gpu_alone, gpu_with_compiler, in_child, run_in_child, sim, sim_with, two_gpus,
};

/// How many calls of cuBLAS `work` made, if it used no kernel of ours, and else `None`.
fn calls<R>(work: impl FnOnce() -> Result<R>) -> Result<Option<usize>> {
    let (result, uses) = trace(work);
    result?;
    let is_all_cublas = uses
        .iter()
        .all(|used| used.source().contains("ran in cuBLAS"));
    Ok(is_all_cublas.then_some(uses.len()))
}

fn small<T: Number, D: Compute>(device: &D) -> Result<Option<usize>> {
    calls(|| check::<T, D>(device, [1, 2, 3, 4], [Rows; 3], 0.0))
}

fn gpu_with_cublas() -> Result<Option<Cuda>> {
    let gpu = gpu_with_compiler();
    if let Some(gpu) = &gpu
        && small::<f32, _>(gpu)?.is_none()
    {
        skip_on_hardware("it needs cuBLAS");
        return Ok(None);
    }
    Ok(gpu)
}

#[test]
fn it_takes_every_transpose_of_every_float_in_one_call() -> Result<()> {
    let Some(gpu) = gpu_with_cublas()? else {
        return Ok(());
    };
    for sizes in [
        [1, 3, 4, 5],
        [2, 5, 4, 3],
        [2, 1, 4, 5],
        [1, 3, 1, 5],
        [2, 3, 4, 1],
        [1, 1, 4, 1],
    ] {
        for bits in 0..8 {
            let orders = [1, 2, 4].map(|bit| if bits & bit == 0 { Rows } else { Columns });
            assert_eq!(
                calls(|| check::<f32, _>(&gpu, sizes, orders, 2.0))?,
                Some(1)
            );
        }
    }
    // The gaps of a vector are its leading dimension.
    let spaced = calls(|| check::<f32, _>(&gpu, [1, 3, 4, 1], [Rows, Spaced, Spaced], 2.0))?;
    let others = [
        small::<f16, _>(&gpu)?,
        small::<f64, _>(&gpu.managed())?,
        spaced,
    ];
    assert_eq!(others, [Some(1); 3]);
    Ok(())
}

#[test]
fn a_second_batch_axis_takes_a_call_for_each_position() -> Result<()> {
    let Some(gpu) = gpu_with_cublas()? else {
        return Ok(());
    };
    let values: Vec<f32> = (0..60).map(|at| (at % 7) as f32).collect();
    let x = shaped(&gpu, &values, &[2, 2, 3, 5])?;
    let on_cpu = x.to_device(&Cpu::new())?;
    fn scores<D: Compute>(x: &Buffer<f32, D>) -> Result<Vec<f32>> {
        let heads = x.view().permute(&[0, 2, 1, 3])?;
        ops::matmul(&heads, &heads.permute(&[0, 1, 3, 2])?)?.to_vec()
    }
    assert_eq!(calls(|| scores(&x))?, Some(2));
    assert_eq!(scores(&x)?, scores(&on_cpu)?);
    Ok(())
}

#[test]
fn our_kernels_do_what_it_cannot_or_may_not() -> Result<()> {
    let Some(gpu) = gpu_with_cublas()? else {
        return Ok(());
    };
    let spaced = calls(|| check::<f32, _>(&gpu, [1, 2, 3, 4], [Rows, Spaced, Rows], 0.0))?;
    let own = gpu.clone().without_cublas().new_stream()?.pinned().gpu();
    assert_eq!(
        [spaced, small::<i32, _>(&gpu)?, small::<f32, _>(&own)?],
        [None; 3]
    );
    Ok(())
}

#[test]
fn tf32_is_used_only_when_asked_for() -> Result<()> {
    let Some(gpu) = gpu_with_cublas()? else {
        return Ok(());
    };
    let first = |gpu: &Cuda| {
        let a = Buffer::full(gpu, &[128, 128], 4097.0f32)?;
        let b = Buffer::full(gpu, &[128, 128], 1.0 / 128.0)?;
        Ok::<_, Error>(ops::matmul(&a, &b)?.to_vec()?[0])
    };
    let rough = first(&gpu.clone().allow_tf32())?;
    // A card is only allowed to round.
    assert!(rough == 4096.0 || rough == 4097.0 && sim().is_none());
    assert_eq!(first(&gpu)?, 4097.0);
    Ok(())
}

#[test]
fn threads_share_the_handle_and_each_keeps_its_stream_in_order() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let step = shaped(&gpu, &[1.0f32, 1.0, 0.0, 1.0], &[2, 2])?;
    let power = |stream: Cuda| {
        let mut x = step.to_device(&stream)?;
        for _ in 0..100 {
            x = ops::matmul(&x, &step)?;
        }
        // This one is on the first stream, and must wait for the other.
        ops::matmul(&step, &x)?.to_vec()
    };
    thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| power(gpu.new_stream()?)));
        threads.into_iter().try_for_each(|thread| {
            assert_eq!(thread.join().unwrap()?, [1.0, 102.0, 0.0, 1.0]);
            Ok(())
        })
    })
}

#[test]
fn each_context_has_its_own_handle_and_keeps_to_its_operands() -> Result<()> {
    let Some((first, second)) = two_gpus() else {
        return Ok(());
    };
    assert_eq!(small::<f32, _>(&first)?, small::<f32, _>(&second)?);
    let [x, y] = [first, second].map(|gpu| Buffer::full(&gpu, &[2], 1.0f32));
    let error = ops::matmul(&x?, &y?).unwrap_err().to_string();
    assert!(error.starts_with("cannot multiply matrices") && error.contains("cuda:1"));
    Ok(())
}

#[test]
fn a_product_never_blocks_and_any_failed_call_is_survived() -> Result<()> {
    const OUT_OF_MEMORY: i32 = 2;
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    let x = Buffer::full(&Cuda::new(0)?, &[2], 3.0f32)?;
    let (mut out, mut failed) = (Buffer::zeros(x.device(), &[])?, Vec::new());
    // The fourth and fifth calls make the handle, until they have once succeeded.
    for nth in [4, 5].into_iter().chain(1..10) {
        sim.fail_call(nth, OUT_OF_MEMORY);
        let outcome = ops::matmul_into(&x, &x, &mut out);
        failed.extend(sim.failed_call().filter(|_| outcome.is_err()));
        sim.fail_call(0, 0);
    }
    for name in [
        "cublasCreate_v2",
        "cublasSetMathMode",
        "cublasSetStream_v2",
        "cublasGemmEx",
    ] {
        assert!(failed.iter().any(|call| call == name), "{failed:?}");
    }
    let made = sim.never_blocks(|| calls(|| ops::matmul_into(&x, &x, &mut out)))?;
    assert_eq!((made, out.to_vec()?), (Some(1), vec![18.0]));
    Ok(())
}

#[test]
fn a_forked_child_gets_an_error() -> Result<()> {
    let Some(gpu) = gpu_alone() else {
        return Ok(());
    };
    let x = Buffer::full(&gpu, &[2], 1.0f32)?;
    let mut out = ops::matmul(&x, &x)?;
    crate::process::forked(|| {
        let error = ops::matmul_into(&x, &x, &mut out).unwrap_err();
        assert!(error.to_string().contains("forked"), "{error}");
    });
    Ok(())
}

#[test]
fn a_type_that_an_older_card_lacks_goes_to_our_kernels() -> Result<()> {
    if sim_with(&[("CUDA_SIM_ARCHITECTURE", "75")]).is_some() {
        let gpu = Cuda::new(0)?;
        assert_eq!(
            [small::<bf16, _>(&gpu)?, small::<f16, _>(&gpu)?],
            [None, Some(1)]
        );
    }
    Ok(())
}

#[test]
fn a_library_that_cannot_start_is_tried_once() -> Result<()> {
    if let Some(sim) = sim_with(&[("CUDA_SIM_BLAS", "libabsent.so")]) {
        let gpu = Cuda::new(0)?;
        assert_eq!([small::<f32, _>(&gpu)?, small::<f32, _>(&gpu)?], [None; 2]);
        assert_eq!(sim.calls(c"cublas"), 1);
    }
    Ok(())
}

/// The stand-in for the driver is put on the library path alone, and as cuBLAS in a wheel or nowhere.
#[test]
fn it_is_found_in_a_wheel_and_not_missed_otherwise() -> Result<()> {
    if sim().is_none() {
        return Ok(());
    }
    if in_child() {
        let is_in_wheel = env::var_os("PYTHONPATH").is_some_and(|path| !path.is_empty());
        assert_eq!(small::<f32, _>(&Cuda::new(0)?)?, is_in_wheel.then_some(1));
        return Ok(());
    }
    let path = env::var_os("LD_LIBRARY_PATH").unwrap();
    let (drivers, others): (Vec<_>, Vec<_>) =
        env::split_paths(&path).partition(|folder| folder.join("libcuda.so.1").exists());
    let root = env::temp_dir().join(format!("devbuf-cublas-{}", std::process::id()));
    let link = |place: &Path| {
        std::fs::create_dir_all(place.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(drivers[0].join("libcuda.so.1"), place).unwrap();
    };
    link(&root.join("libcuda.so.1"));
    link(&root.join("nvidia/cublas/lib/libcublas.so.13"));
    let path = env::join_paths([&root].into_iter().chain(&others)).unwrap();
    for packages in [root.to_str().unwrap(), ""] {
        run_in_child(&[
            ("LD_LIBRARY_PATH", path.to_str().unwrap()),
            ("PYTHONPATH", packages),
        ]);
    }
    std::fs::remove_dir_all(root).unwrap();
    Ok(())
}
