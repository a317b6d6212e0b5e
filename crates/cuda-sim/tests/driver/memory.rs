//! Allocation, copies, streams and events, used correctly.

use std::ptr::null_mut;

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{self, CUmemPool_attribute, CUpointer_attribute};
use cudarc::driver::{CudaContext, DevicePtr};

use crate::support::{Gpu, calls, cu, host_blocks, live, ok};

#[test]
fn slices_cross_streams_and_devices() {
    let gpu = Gpu::take();
    let first = gpu.stream.clone_htod(&[1u32, 2, 3]).unwrap();
    let copy = gpu
        .context
        .new_stream()
        .unwrap()
        .clone_dtod(&first)
        .unwrap();
    assert_eq!(
        gpu.context.default_stream().clone_dtoh(&copy).unwrap(),
        [1, 2, 3]
    );

    let (source, _guard) = first.device_ptr(&gpu.stream);
    gpu.stream.synchronize().unwrap();
    let second = CudaContext::new(1).unwrap();
    let (target, mut values) = (gpu.allocate(12), [0u32; 3]);
    ok!(cuMemcpyPeer(
        target,
        second.cu_ctx(),
        source,
        gpu.context.cu_ctx(),
        12
    ));
    ok!(cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), target, 12));
    assert_eq!(values, [1, 2, 3]);
    ok!(cuMemFree_v2(target));
}

#[test]
fn the_legacy_stream_is_ordered_with_blocking_streams() {
    let gpu = Gpu::take();
    let (address, per_thread) = (gpu.allocate(4), 2 as sys::CUstream);
    let (mut blocking, mut bytes) = (null_mut(), [0u8; 4]);
    ok!(cuStreamCreate(&mut blocking, 0));
    ok!(cuMemsetD8Async(address, 1, 4, blocking));
    ok!(cuMemsetD8_v2(address, 2, 3));
    ok!(cuMemsetD16Async(address, 0x0403, 1, per_thread));
    ok!(cuStreamDestroy_v2(blocking));
    ok!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, 4));
    assert_eq!(bytes, [3, 4, 2, 1]);
}

#[test]
fn a_pageable_source_is_staged_at_the_call() {
    let gpu = Gpu::take();
    let (address, stream, mut bytes) = (gpu.allocate(2), gpu.stream.cu_stream(), [5u8, 6]);
    ok!(cuMemcpyHtoDAsync_v2(
        address,
        bytes.as_ptr().cast(),
        2,
        stream
    ));
    bytes.fill(0);
    ok!(cuMemcpyDtoHAsync_v2(
        bytes.as_mut_ptr().cast(),
        address,
        2,
        stream
    ));
    assert_eq!(bytes, [5, 6]);
}

#[test]
fn pooled_allocation_never_blocks_and_keeps_its_books() {
    let gpu = Gpu::take();
    let (stream, mut pool, mut address) = (gpu.stream.cu_stream(), null_mut(), 0);
    ok!(cuDeviceGetDefaultMemPool(&mut pool, 0));
    let reserved = || {
        let mut bytes = 0u64;
        ok!(cuMemPoolGetAttribute(
            pool,
            CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
            (&raw mut bytes).cast()
        ));
        bytes
    };
    ok!(cuMemPoolTrimTo(pool, 0));
    let (blocks, allocations) = (host_blocks(), calls("cuMemAllocAsync"));
    for _ in 0..5000 {
        ok!(cuMemAllocAsync(&mut address, 4096, stream));
        ok!(cuMemsetD8Async(address, 0, 4096, stream));
        ok!(cuMemFreeAsync(address, stream));
    }
    assert_eq!(
        (host_blocks(), calls("cuMemAllocAsync")),
        (blocks, allocations + 5000)
    );
    assert_eq!(reserved(), 4096);
    ok!(cuStreamSynchronize(stream));
    assert_eq!((host_blocks(), reserved()), (blocks + 1, 0));
    assert_eq!(
        cu!(cuMemAllocAsync(&mut address, usize::MAX, stream)),
        CUDA_ERROR_OUT_OF_MEMORY
    );
}

#[test]
fn pointers_tell_their_kind_and_range() {
    let gpu = Gpu::take();
    let (device, mut managed, on_host) = (gpu.allocate(100), 0, 0u8);
    ok!(cuMemAllocManaged(&mut managed, 8, 1));
    let is_managed = |address| {
        let mut flag = 9u32;
        cu!(cuPointerGetAttribute(
            (&raw mut flag).cast(),
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            address
        ))
        .result()
        .ok()
        .map(|()| flag)
    };
    assert_eq!(
        [device, managed, &raw const on_host as u64].map(is_managed),
        [Some(0), Some(1), None]
    );
    let (mut start, mut size) = (0, 0);
    ok!(cuMemGetAddressRange_v2(&mut start, &mut size, device + 99));
    assert_eq!((start, size), (device, 100));
    ok!(cuMemFree_v2(managed));
}

#[test]
fn threads_share_slices_without_false_alarms() {
    let gpu = Gpu::take();
    let shared = gpu.stream.clone_htod(&[7u64; 16]).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..500 {
                    let stream = gpu.context.new_stream().unwrap();
                    let copy = stream.clone_dtod(&shared).unwrap();
                    assert_eq!(stream.clone_dtoh(&copy).unwrap(), [7; 16]);
                }
                assert_eq!(live(c"all"), 0);
            });
        }
    });
}
