//! Runs tests behind `strict_driver.c`, where host and device share no memory and any call can fail.

use std::ffi::c_long;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use devbuf::conformance;
use devbuf::prelude::*;

use crate::support::*;

fn strict_driver() -> Result<&'static Path> {
    static LIBRARY: OnceLock<Result<PathBuf>> = OnceLock::new();
    let build = || {
        unified(OpenCl::new(0))?;
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libstrict_opencl.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opencl/strict_driver.c");
        let output = (Command::new("cc")
            .args(["-shared", "-fPIC", "-Wall", "-o"])
            .arg(&library))
        .args([source, "-ldl", "-Wl,--no-as-needed", "-l:libOpenCL.so.1"])
        .output()
        .map_err(|error| Error::unavailable("a C compiler", error))?;
        match output.status.success() {
            true => Ok(library),
            false => Err(Error::unavailable(
                "the strict driver",
                String::from_utf8_lossy(&output.stderr),
            )),
        }
    };
    LIBRARY.get_or_init(build).as_deref().map_err(Error::clone)
}

/// Runs tests behind the driver. `mode` is one of the variables that it reads.
fn rerun_strictly(filters: &[&str], mode: Option<&str>) -> Result<()> {
    let library = require!(strict_driver());
    let mut variables = vec![("OPENCL_DYLIB_PATH", library.as_os_str())];
    variables.extend(mode.map(|name| (name, "1".as_ref())));
    rerun(filters, &variables);
    Ok(())
}

/// One of the strict driver's own functions, in a process that runs behind it.
///
/// # Safety
/// `F` is its type.
unsafe fn control<F: Copy>(name: &str) -> F {
    let path = std::env::var("OPENCL_DYLIB_PATH").unwrap();
    // SAFETY: this is the library built above, and it is never unloaded.
    unsafe {
        *ManuallyDrop::new(libloading::Library::new(path).unwrap())
            .get(name)
            .unwrap()
    }
}

fn assert_conforms(device: &OpenCl) {
    conformance::buffers(device);
    conformance::host_access(device);
    conformance::dlpack(device);
}

#[test]
fn a_discrete_device_works_and_says_what_it_lacks() -> Result<()> {
    if !is_child() {
        return rerun_strictly(
            &[
                "a_discrete_device_works",
                "mapping::",
                "aliases::a_",
                "kernels::views",
                "pool::a_",
            ],
            Some("STRICT_DISCRETE"),
        );
    }
    let device = OpenCl::new(0)?;
    assert!(!device.is_unified());
    assert_conforms(&device);
    assert_fails(OpenClSvm::new(0), "has none; use OpenCl");
    let too_large = Buffer::<u8, _>::zeros(&device, &[65 << 20]);
    assert!(matches!(too_large, Err(Error::OutOfMemory { .. })));

    let (host, error) = device
        .adopt(counting(&Cpu::new(), 2)?)
        .unwrap_err()
        .into_parts();
    assert!(
        error
            .to_string()
            .contains("does not share the host's memory")
    );
    let as_cpu = ExportOptions::new().device(DeviceId::CPU);
    let x = host
        .to_device(&device)?
        .into_dlpack_with(as_cpu)
        .unwrap_err()
        .into_inner();
    let copy = x.into_dlpack_with(as_cpu.copy(CopyPolicy::IfNeeded))?;
    assert_eq!(
        Buffer::<u32, _>::from_dlpack(&Cpu::new(), copy)?.to_vec()?,
        [0, 1]
    );
    Ok(())
}

#[test]
fn a_unified_device_may_cache_host_memory() -> Result<()> {
    if !is_child() {
        let filters = [
            "a_unified_device_may_cache",
            "mapping::",
            "aliases::",
            "adopt::",
            "--skip",
            "ten_thousand",
        ];
        return rerun_strictly(&filters, None);
    }
    let device = OpenCl::new(0)?;
    assert!(device.is_unified() && device.info().svm.is_none());
    assert_conforms(&device);
    Ok(())
}

/// One of the strict driver's counters.
fn count(name: &str) -> c_long {
    // SAFETY: they all have this type.
    unsafe { control::<extern "C" fn() -> c_long>(name)() }
}

#[test]
fn a_gpu_that_copies_lent_pages_allocates_its_own_and_copies_only_to_adopt() -> Result<()> {
    if !is_child() {
        rerun_strictly(&["mapping::", "adopt::the_pages"], Some("STRICT_MALI"))?;
        return rerun_strictly(&["a_gpu_that_copies_lent_pages"], Some("STRICT_MALI"));
    }
    let device = OpenCl::new(0)?;
    let mut x = counting(&device, 2048)?;
    add(&mut x, 1)?;
    x.host_mut()?[0] += 1;
    let tensor = x.into_dlpack_with(ExportOptions::new().device(DeviceId::CPU))?;
    assert_eq!(
        Buffer::<u32, _>::from_dlpack(&Cpu::new(), tensor)?.host()?[..2],
        [2, 2]
    );
    let counts = || ["strict_shared_buffers", "strict_copied_bytes"].map(count);
    assert_eq!(counts(), [1, 0]);
    device.adopt(counting(&Cpu::new(), 1024)?)?.into_cpu()?;
    assert_eq!(counts(), [1, 2 * 4096]);
    assert_conforms(&device);
    Ok(())
}

#[test]
fn queued_work_is_handed_to_the_device_at_once() -> Result<()> {
    if !is_child() {
        return rerun_strictly(&["queued_work_is_handed"], None);
    }
    let mut x = Buffer::<u32, _>::zeros(&OpenCl::new(0)?, &[4])?;
    type Step = fn(&mut Buffer<u32, OpenCl>) -> Result<()>;
    let steps: [Step; 5] = [
        |x| x.fill(1),
        |x| add(x, 1),
        |x| x.map_in_place(|x| x + 1),
        |x| x.to_contiguous().map(drop),
        |x| x.host_mut().map(drop),
    ];
    for (index, step) in steps.iter().enumerate() {
        step(&mut x)?;
        assert_eq!(count("strict_unflushed_commands"), 0, "step {index}");
    }
    Ok(())
}

#[test]
fn drops_do_not_keep_waiting_for_a_driver_that_destroys_objects_late() -> Result<()> {
    if !is_child() {
        return rerun_strictly(&["drops_do_not_keep_waiting"], None);
    }
    let device = OpenCl::new(0)?;
    // SAFETY: this is the function's type.
    unsafe { control::<extern "C" fn()>("strict_hoard_buffers")() };
    let mut quickest = Duration::MAX;
    for _ in 0..200 {
        let (host, deletions) = foreign_host(vec![1, 2], 1)?;
        let (adopted, start) = (device.adopt(host)?, Instant::now());
        drop(adopted);
        quickest = quickest.min(start.elapsed());
        assert!(deletions.try_recv().is_err());
    }
    // No measure of speed: a drop that waits its full time for the driver takes this long.
    assert!(quickest < Duration::from_millis(20), "{quickest:?}");
    Ok(())
}

#[test]
fn a_forked_child_never_calls_the_driver() -> Result<()> {
    rerun_strictly(&["fork::work_on_buffers"], None)?;
    rerun_strictly(&["fork::devices_are_refused"], None)
}

/// Uses every call that the driver can fail, and changes nothing in `kept`.
fn errand(device: &OpenCl, kept: &mut Buffer<u32, OpenCl>) -> Result<()> {
    let mut x = device.adopt(counting(&Cpu::new(), 4)?)?;
    x.copy_from(&kept.view().reverse(0)?)?;
    x.host_mut()?[0] += 10;
    add(&mut x, 1)?;
    let mut y = x.to_contiguous()?;
    y.view_mut().step_by(0, 2)?.fill(7)?;
    assert_eq!(y.to_vec()?, [7, 3, 7, 1]);
    assert_eq!(*x.into_cpu()?.host()?, [14, 3, 2, 1]);

    let (left, mut right) = y.view_mut().split_at(0, 2)?;
    let reader = left.host()?;
    right.host_mut()?.copy_from_slice(&reader);
    drop(reader);
    assert_eq!(y.to_contiguous()?.to_vec()?, [7, 3, 7, 3]);
    assert_eq!(*kept.host_mut()?, [0, 1, 2, 3]);
    assert_eq!(Buffer::<u32, _>::zeros(device, &[2])?.to_vec()?, [0; 2]);
    Ok(())
}

#[test]
fn each_failed_call_is_an_error_that_loses_nothing() -> Result<()> {
    if !is_child() {
        return rerun_strictly(&["each_failed_call_is_an_error"], None);
    }
    // SAFETY: this is the function's type.
    let fail_call: extern "C" fn(c_long) -> c_long = unsafe { control("strict_fail_call") };
    let device = OpenCl::new(0)?;
    let mut kept = counting(&device, 4)?;
    let mut errors = 0;
    for call in 1.. {
        fail_call(call);
        let outcome = errand(&device, &mut kept);
        if fail_call(0) > 0 {
            outcome?;
            break;
        }
        // An allocation or an unmap is tried again, so not every failure comes out.
        if let Err(error) = outcome {
            assert!(
                matches!(error, Error::Driver { .. } | Error::OutOfMemory { .. }),
                "call {call}: {error}"
            );
            errors += 1;
        }
        assert_eq!(kept.to_contiguous()?.to_vec()?, [0, 1, 2, 3], "call {call}");
        device.synchronize()?;
        device.clear_pool();
        let start = Instant::now();
        while count("strict_live_buffers") != 1 {
            assert!(
                start.elapsed() < Duration::from_secs(10),
                "call {call} leaked a buffer"
            );
            std::thread::yield_now();
        }
    }
    assert!(errors >= 15, "only {errors} failures came out");
    Ok(())
}

#[test]
fn memory_whose_write_failed_is_neither_shown_nor_reused() -> Result<()> {
    if !is_child() {
        return rerun_strictly(&["memory_whose_write_failed"], None);
    }
    let device = OpenCl::new(0)?;
    // SAFETY: this is the function's type.
    let spoil_fill: extern "C" fn() = unsafe { control("strict_spoil_fill") };
    spoil_fill();
    let x = Buffer::<u32, _>::zeros(&device, &[4])?;
    assert_fails(x.to_vec(), "CL_OUT_OF_RESOURCES");
    assert_fails(x.host(), "CL_OUT_OF_RESOURCES");
    drop(x);
    assert_eq!(device.pool_stats().cached_blocks, 0);
    Ok(())
}
