//! Finding the driver and its GPUs, and the memory on them.

use devbuf::conformance;
use devbuf::cuda::cudarc::driver::{CudaContext, result};
use devbuf::cuda::{Compiler, Cuda, CudaManaged, CudaPinned};
use devbuf::prelude::*;

use crate::support::{gpu, in_child, run_in_child, sim, sim_with, two_gpus};

/// Asserts that every way in says `cause`. A panic aborts, as it does under `panic=abort`.
fn assert_unavailable(cause: &str) {
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    let errors = [
        Cuda::new(0).err(),
        CudaPinned::new(0).err(),
        CudaManaged::new(0).err(),
        Cuda::devices().err(),
    ];
    drop(std::panic::take_hook());
    for error in errors.map(Option::unwrap) {
        assert!(matches!(error, Error::Unavailable { .. }), "{error}");
        let text = error.to_string();
        assert!(
            text.starts_with("the CUDA driver is not available") && text.contains(cause),
            "{text}"
        );
    }
}

#[cfg(target_os = "linux")]
mod without_libraries {
    use std::os::unix::fs::symlink;
    use std::{env, fs};

    use super::*;

    fn loaded_library(name: &str) -> Option<String> {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines()
            .find(|line| line.contains(name))
            .map(|line| line[line.find('/').unwrap()..].to_owned())
    }

    /// Runs the test again with `target` in the place of the driver.
    fn run_with_driver(target: &str, label: &str) {
        let folder = env::temp_dir().join(format!("devbuf-{label}-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        symlink(target, folder.join("libcuda.so.1")).unwrap();
        run_in_child(&[("LD_LIBRARY_PATH", folder.to_str().unwrap())]);
        fs::remove_dir_all(folder).unwrap();
    }

    #[test]
    fn a_missing_driver_is_an_error_that_says_so() {
        match in_child() {
            true => assert_unavailable("libcuda.so.1 is missing"),
            // A file that is no library hides any real driver further down the search path.
            false => run_with_driver("/dev/null", "no-driver"),
        }
    }

    #[test]
    fn a_driver_without_a_function_is_an_error_that_names_it() {
        match in_child() {
            true => assert_unavailable("has no cuInit"),
            false => run_with_driver(
                &loaded_library("/libc.so")
                    .or(loaded_library("/libc-"))
                    .unwrap(),
                "no-symbols",
            ),
        }
    }

    #[test]
    fn nvrtc_is_found_in_a_wheel_that_is_installed_after_the_first_look() {
        let Some(_) = sim() else { return };
        if !in_child() {
            Compiler::new().unwrap();
            let library = loaded_library("/libnvrtc.so").unwrap();
            let folder = env::temp_dir().join(format!("devbuf-wheel-{}", std::process::id()));
            fs::create_dir_all(folder.join("lib/python3.99/site-packages/nvidia/cu13")).unwrap();
            symlink(
                loaded_library("/libcuda").unwrap(),
                folder.join("libcuda.so.1"),
            )
            .unwrap();
            let name = folder.to_str().unwrap();
            let wheel = library.rsplit_once('/').unwrap().0;
            run_in_child(&[
                ("LD_LIBRARY_PATH", name),
                ("VIRTUAL_ENV", name),
                ("WHEEL", wheel),
            ]);
            return fs::remove_dir_all(folder).unwrap();
        }
        let x = Buffer::full(&Cuda::new(0).unwrap(), &[2], 1.0f32).unwrap();
        // A toolkit may be installed for the whole system, and then this one succeeds.
        let _ = x.map(|x| x + 1.0);
        let [environment, wheel] = ["VIRTUAL_ENV", "WHEEL"].map(|name| env::var(name).unwrap());
        symlink(
            wheel,
            environment + "/lib/python3.99/site-packages/nvidia/cu13/lib",
        )
        .unwrap();
        assert_eq!(x.map(|x| x + 1.0).unwrap().to_vec().unwrap(), [2.0; 2]);
    }

    #[test]
    fn memory_and_dlpack_need_no_nvrtc() {
        if !in_child() {
            let Some(_) = sim() else { return };
            return run_with_driver(&loaded_library("/libcuda").unwrap(), "no-nvrtc");
        }
        let gpu = Cuda::new(0).unwrap();
        conformance::buffers(&gpu);
        conformance::dlpack(&gpu);
        assert_eq!(loaded_library("nvrtc"), None);
        // A toolkit may be installed for the whole system.
        if let Err(missing) = Compiler::new() {
            assert!(missing.to_string().starts_with("NVRTC"), "{missing}");
            assert_eq!(
                gpu.compile("").unwrap_err().to_string(),
                missing.to_string()
            );
        }
    }
}

#[test]
fn a_driver_with_no_gpu_is_an_error() {
    let Some(_) = sim_with(&[("CUDA_SIM_DEVICES", "0")]) else {
        return;
    };
    assert_unavailable("cuInit failed");
}

#[test]
fn every_listed_gpu_opens_and_the_next_does_not() {
    let Some(_) = gpu() else { return };
    let listed = Cuda::devices().unwrap();
    for (ordinal, info) in listed.iter().enumerate() {
        let gpu = Cuda::new(ordinal).unwrap();
        assert_eq!((gpu.info(), info.ordinal), (info, ordinal));
        assert_eq!(gpu.id().to_string(), format!("cuda:{ordinal}"));
        assert!(!info.name.is_empty() && info.multiprocessors > 0);
        assert!((1..=info.memory_bytes).contains(&gpu.free_memory().unwrap()));
    }
    for ordinal in [listed.len(), usize::MAX] {
        let expected = format!(
            "cuda:{ordinal} is not available: the number of CUDA devices is {}",
            listed.len()
        );
        assert_eq!(Cuda::new(ordinal).unwrap_err().to_string(), expected);
    }
}

fn copy_between_every_kind(first: &Cuda, second: &Cuda) -> Result<()> {
    fn spread<D: Device>(source: &Buffer<i32, D>, to: &Cuda) -> Result<()> {
        let odd = source.view().step_by(0, 2)?;
        assert_eq!(odd.to_device(to)?.to_vec()?, [1, 3]);
        assert_eq!(*source.to_device(&to.pinned())?.host()?, [1, 2, 3]);
        assert_eq!(*source.to_device(&to.managed())?.host()?, [1, 2, 3]);
        Ok(())
    }
    let source = Buffer::from_slice(first, &[1, 2, 3])?;
    spread(&source.to_contiguous()?, second)?;
    spread(&source.to_device(&first.pinned())?, second)?;
    spread(&source.to_device(&first.managed())?, second)
}

#[test]
fn every_kind_of_memory_copies_to_every_other() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    copy_between_every_kind(&gpu, &gpu.new_stream()?)
}

#[test]
fn two_gpus_copy_with_and_without_peer_access() -> Result<()> {
    let Some((first, second)) = two_gpus() else {
        return Ok(());
    };
    copy_between_every_kind(&first, &second)?;
    assert_eq!(
        first.enable_peer_access(&second)?,
        first.enable_peer_access(&second)?
    );
    copy_between_every_kind(&second, &first)
}

#[test]
fn a_peer_copy_is_one_call_that_does_not_block() -> Result<()> {
    let Some(sim) = sim_with(&[("CUDA_SIM_PEER_ACCESS", "0")]) else {
        return Ok(());
    };
    let (first, second) = (Cuda::new(0)?, Cuda::new(1)?);
    assert!(!first.enable_peer_access(&second)?);
    let copy = sim.never_blocks(|| Buffer::full(&first, &[5], 3u8)?.to_device(&second))?;
    assert_eq!((sim.calls(c"cuMemcpy"), sim.calls(c"cuMemcpyPeer")), (1, 1));
    assert_eq!(copy.to_vec()?, [3; 5]);
    Ok(())
}

#[test]
fn the_threads_current_context_is_left_as_it_was() -> Result<()> {
    let Some((first, _)) = two_gpus() else {
        return Ok(());
    };
    let other = CudaContext::new(1).unwrap();
    assert_eq!(Buffer::full(&first, &[2], 1u8)?.to_vec()?, [1, 1]);
    assert_eq!(result::ctx::get_current().unwrap(), Some(other.cu_ctx()));
    Ok(())
}

#[test]
fn a_gpu_without_pools_passes_the_same_checks() -> Result<()> {
    let Some(sim) = sim_with(&[("CUDA_SIM_POOLS", "0")]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    conformance::buffers(&gpu);
    conformance::dlpack(&gpu);
    copy_between_every_kind(&gpu, &Cuda::new(1)?)?;
    crate::native::round_trip_a_slice(&gpu)?;
    assert_eq!(
        (
            sim.calls(c"cuMemPool"),
            sim.live(c"device"),
            gpu.pool_cached_bytes()?
        ),
        (0, 0, 0)
    );
    Ok(())
}

#[test]
fn the_pool_keeps_a_bounded_amount() -> Result<()> {
    let Some(_) = sim_with(&[("CUDA_SIM_MEMORY_MIB", "16")]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    let cached_after = |bytes| {
        drop(Buffer::<u8, _>::zeros(&gpu, &[bytes])?);
        gpu.synchronize()?;
        gpu.pool_cached_bytes()
    };
    assert_eq!(cached_after(1 << 20)?, 1 << 20);
    assert_eq!(cached_after(12 << 20)?, 4 << 20);
    gpu.clear_pool()?;
    assert_eq!(gpu.free_memory()?, 16 << 20);
    gpu.set_pool_limit(0)?;
    assert_eq!(cached_after(1 << 20)?, 0);
    Ok(())
}

#[test]
fn a_driver_that_cannot_measure_its_pool_says_so() -> Result<()> {
    let Some(_) = sim_with(&[("CUDA_SIM_DRIVER_VERSION", "11020")]) else {
        return Ok(());
    };
    let gpu = Cuda::new(0)?;
    assert_eq!(Buffer::full(&gpu, &[2], 1u8)?.to_vec()?, [1, 1]);
    let error = gpu.pool_cached_bytes().unwrap_err();
    assert!(matches!(error, Error::Unavailable { .. }) && error.to_string().contains("11.3"));
    gpu.clear_pool()
}

#[test]
fn running_out_of_memory_is_an_error_that_can_be_recovered_from() -> Result<()> {
    let Some(_) = sim_with(&[("CUDA_SIM_MEMORY_MIB", "16"), ("CUDA_SIM_PINNED_MIB", "16")]) else {
        return Ok(());
    };
    fn check<D: Device>(device: &D) -> Result<()> {
        let allocate = || Buffer::<u8, _>::zeros(device, &[10 << 20]);
        let first = allocate()?;
        assert_eq!(
            allocate().unwrap_err().to_string(),
            Error::out_of_memory(device.id(), 10 << 20).to_string()
        );
        drop(first);
        allocate().map(drop)
    }
    let gpu = Cuda::new(0)?;
    check(&gpu)?;
    check(&gpu.pinned())?;
    check(&gpu.managed())
}
