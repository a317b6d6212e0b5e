//! Planted faults, each of which the stand-in must catch.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::ptr::null_mut;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUresult::*;
use cudarc::nvrtc::Ptx;

use crate::support::{Gpu, assert_caught, cu, fail_call, failed_call, live, ok};

#[test]
fn a_host_that_does_not_wait_reads_poison() {
    let gpu = Gpu::take();
    let (stream, mut pinned) = (gpu.stream.cu_stream(), null_mut());
    ok!(cuMemHostAlloc(&mut pinned, 4, 0));
    // SAFETY: four bytes were allocated, and are freed after the last read.
    let read = move || unsafe { pinned.cast::<u32>().read_volatile() };
    ok!(cuMemsetD32Async(pinned as u64, 7, 1, stream));
    assert_eq!(cu!(cuStreamQuery(stream)), CUDA_ERROR_NOT_READY);
    assert_eq!(read(), 0xF7F7_F7F7);
    ok!(cuStreamSynchronize(stream));
    assert_eq!(read(), 7);
    ok!(cuMemFreeHost(pinned));
}

#[test]
fn a_missing_wait_between_streams_is_caught_even_when_the_values_are_right() {
    let gpu = Gpu::take();
    let other = gpu.context.new_stream().unwrap();
    let (first, second) = (gpu.stream.cu_stream(), other.cu_stream());
    let (a, b) = (gpu.allocate(64), gpu.allocate(64));
    let produce_and_consume = |wait: bool| {
        ok!(cuMemsetD8Async(a, 1, 64, first));
        if wait {
            other.join(&gpu.stream)?;
        }
        ok!(cuMemcpyDtoDAsync_v2(b, a, 64, second));
        gpu.stream.synchronize()?;
        other.synchronize()
    };
    produce_and_consume(true).unwrap();
    assert_caught("missing wait", || produce_and_consume(false));
}

#[test]
fn a_free_that_does_not_wait_for_a_user_is_caught() {
    let gpu = Gpu::take();
    let other = gpu.context.new_stream().unwrap();
    let (a, b) = (gpu.allocate(64), gpu.allocate(64));
    ok!(cuMemsetD8Async(a, 1, 64, other.cu_stream()));
    ok!(cuMemsetD8Async(b, 1, 64, other.cu_stream()));
    assert_caught("freed while in use", || cu!(cuMemFree_v2(a)).result());
    assert_caught("freed while in use", || {
        ok!(cuMemFreeAsync(b, gpu.stream.cu_stream()));
        gpu.stream.synchronize()
    });
    assert_caught("no live allocation", || cu!(cuMemFree_v2(a)).result());
}

#[test]
fn pooled_memory_cannot_be_used_before_its_stream_reaches_the_allocation() {
    let gpu = Gpu::take();
    let (other, mut address) = (gpu.context.new_stream().unwrap(), 0);
    ok!(cuMemAllocAsync(&mut address, 64, gpu.stream.cu_stream()));
    assert_caught("after its allocation", || {
        ok!(cuMemsetD8Async(address, 1, 64, other.cu_stream()));
        other.synchronize()
    });
    ok!(cuMemFreeAsync(address, gpu.stream.cu_stream()));
}

#[test]
fn a_copy_that_overruns_is_caught() {
    let gpu = Gpu::take();
    let address = gpu.allocate(10);
    assert_caught("overrun", || {
        cu!(cuMemcpyHtoD_v2(address, [0u8; 11].as_ptr().cast(), 11)).result()
    });
}

#[test]
fn faults_in_kernels_are_caught() {
    let gpu = Gpu::take();
    let source = r#"
        #define KERNEL(name) extern "C" __global__ void name(int *out, const int *in)
        KERNEL(overrun) { out[threadIdx.x + 1] = 1; }
        KERNEL(misaligned) { *(int *)((char *)out + in[0]) = 1; }
        KERNEL(reverse) {
            __shared__ int tile[64];
            tile[threadIdx.x] = threadIdx.x;
            if (in[0] == 1) __syncthreads();
            if (in[0] == 2) __syncwarp();
            out[threadIdx.x] = tile[threadIdx.x ^ in[1]];
        }"#;
    let Some(module) = gpu.compile(source) else {
        return;
    };
    let run = |name, input: [i32; 2]| gpu.run::<i32, i32>(&module, name, [1, 64], &input, 64);
    assert_caught("overrun: 4 bytes at offset 256", || run("overrun", [0, 0]));
    assert_caught("misaligned", || run("misaligned", [2, 0]));
    assert_eq!(run("reverse", [1, 63]).unwrap()[0], 63);
    assert_eq!(run("reverse", [2, 31]).unwrap()[0], 31);
    assert_caught("shared-memory race", || run("reverse", [0, 31]));
    assert_caught("shared-memory race", || run("reverse", [2, 63]));
    assert_caught("bytes of shared memory", || run("reverse", [1, 4096]));
}

#[test]
fn a_wrong_or_missing_context_is_caught() {
    let gpu = Gpu::take();
    let address = gpu.allocate(4);
    let fill = || cu!(cuMemsetD8Async(address, 0, 4, gpu.stream.cu_stream())).result();
    let _second = CudaContext::new(1).unwrap();
    assert_caught("wrong context", fill);
    ok!(cuCtxSetCurrent(null_mut()));
    assert_caught("no context is current", fill);
    gpu.context.bind_to_thread().unwrap();
    fill().unwrap();
}

#[test]
fn a_leak_shows_in_the_counts() {
    let gpu = Gpu::take();
    let before = live(c"all");
    drop(gpu.stream.alloc_zeros::<u8>(8).unwrap());
    assert_eq!(live(c"all"), before);
    let before = live(c"device");
    gpu.allocate(8);
    assert_eq!(live(c"device"), before + 1);
}

#[test]
fn only_the_planned_call_fails() {
    let _gpu = Gpu::take();
    fail_call(2, CUDA_ERROR_OUT_OF_MEMORY as u32);
    std::thread::spawn(|| drop(CudaContext::new(0).unwrap()))
        .join()
        .unwrap();
    let (mut address, before) = (0, live(c"device"));
    let results = [(); 3].map(|()| cu!(cuMemAlloc_v2(&mut address, 8)));
    assert_eq!(
        results,
        [CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS]
    );
    assert_eq!(failed_call().as_deref(), Some("cuMemAlloc_v2"));
    assert_eq!(live(c"device"), before + 2);
}

#[test]
fn unknown_instructions_and_cubins_are_refused() {
    let gpu = Gpu::take();
    let load = |body: &str| {
        let text = format!(
            ".version 8.0 .target sm_75 .address_size 64 .entry k() {{ .reg .b32 a; {body}; }}"
        );
        gpu.context
            .load_module(Ptx::from_src(text))
            .map(drop)
            .map_err(|error| error.0)
    };
    assert_eq!(load("add.s32 a, a, 1"), Ok(()));
    assert_eq!(load("sad.s32 a, a, a, a"), Err(CUDA_ERROR_INVALID_PTX));
    assert_eq!(load("add.odd.s32 a, a, 1"), Err(CUDA_ERROR_INVALID_PTX));
    let mut module = null_mut();
    assert_eq!(
        cu!(cuModuleLoadData(&mut module, c"\x7fELF".as_ptr().cast())),
        CUDA_ERROR_NO_BINARY_FOR_GPU
    );
}

/// Runs `fault` in a second process, which runs only the calling test.
fn in_child(test: &str, fault: impl FnOnce(Gpu)) -> Output {
    if std::env::var_os("PLANT_FATAL_FAULT").is_some() {
        fault(Gpu::take());
        std::process::exit(0);
    }
    Command::new(std::env::current_exe().unwrap())
        .arg(test)
        .env("PLANT_FATAL_FAULT", "1")
        .output()
        .unwrap()
}

#[test]
fn a_host_read_of_device_memory_faults() {
    let output = in_child("a_host_read_of_device_memory_faults", |gpu| {
        // SAFETY: the address is outside every Rust allocation, and the read ends the process.
        unsafe { (gpu.allocate(8) as *const u8).read_volatile() };
    });
    let sanitizer_saw_it = String::from_utf8_lossy(&output.stderr).contains("SEGV");
    assert!(
        output.status.signal() == Some(11) || sanitizer_saw_it,
        "{output:?}"
    );
}

#[test]
fn an_unexpected_violation_aborts() {
    let output = in_child("an_unexpected_violation_aborts", |gpu| {
        _ = cu!(cuMemFree_v2(gpu.allocate(8) + 1))
    });
    assert_eq!(output.status.signal(), Some(6));
    assert!(String::from_utf8_lossy(&output.stderr).contains("violation: cuMemFree_v2"));
}
