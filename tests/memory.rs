//! Host memory under a cap, in bulk, and across a fork. Each check has a process to itself.

#![cfg(target_os = "linux")]

mod common;
#[path = "common/process.rs"]
mod process;

use std::thread;

use devbuf::prelude::*;
use process::{forked, is_alone_after, is_sanitized, status_bytes};

const CPU: Cpu = Cpu::new();
const MIB: usize = 1 << 20;

/// Runs `work` with only `spare` more bytes of address space than are in use.
fn with_room<R>(spare: usize, work: impl FnOnce() -> R) -> R {
    let cap = |bytes| {
        let limit = libc::rlimit {
            rlim_cur: bytes,
            rlim_max: libc::RLIM_INFINITY,
        };
        // SAFETY: the limit is read during the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    };
    cap((status_bytes("VmSize") + spare) as _);
    let result = work();
    cap(libc::RLIM_INFINITY);
    result
}

/// Checks that `work` succeeds when the memory that it needs is in `device`'s pool.
#[track_caller]
fn takes_from_the_pool<D: Device, R>(
    device: &D,
    cached_bytes: impl Fn(&D) -> usize,
    work: impl FnOnce() -> Result<R>,
) {
    drop(Buffer::<u8, _>::zeros(device, &[100 * MIB]).unwrap());
    device.synchronize().unwrap();
    assert!(cached_bytes(device) >= 100 * MIB);
    with_room(4 * MIB, work).unwrap();
    assert!(cached_bytes(device) < 100 * MIB);
}

/// A sanitizer has an allocator of its own, and needs all the address space.
fn is_measurable() -> bool {
    !is_sanitized() && is_alone_after("export MALLOC_ARENA_MAX=1")
}

#[test]
fn every_large_host_allocation_empties_the_pool_before_it_fails() -> Result<()> {
    if is_measurable() {
        let cpu = CPU.with_threads(1);
        let x = Buffer::full(&cpu, &[40 * MIB], 1u8)?.into_shared();
        let cached = |cpu: &Cpu| cpu.pool_stats().cached_bytes;
        takes_from_the_pool(&cpu, cached, || x.to_vec());
        takes_from_the_pool(&cpu, cached, || x.to_contiguous());
        cpu.clear_pool();
        let copying = ExportOptions::new().copy(CopyPolicy::Always);
        takes_from_the_pool(&cpu, cached, || x.to_dlpack_with(copying));
    }
    Ok(())
}

#[cfg(feature = "opencl")]
#[test]
fn the_pools_of_the_cpu_and_opencl_give_way_to_each_other() -> Result<()> {
    let unified = common::or_skip(OpenCl::new(0)).filter(OpenCl::is_unified);
    if let Some(device) = unified.filter(|_| is_measurable()) {
        let cpu = CPU.with_threads(1);
        let on_cpu = |cpu: &Cpu| cpu.pool_stats().cached_bytes;
        let on_device = |device: &OpenCl| device.pool_stats().cached_bytes;
        let x = Buffer::full(&cpu, &[40 * MIB], 1u8)?;
        takes_from_the_pool(&device, on_device, || x.to_vec());
        takes_from_the_pool(&cpu, on_cpu, || x.to_device(&device));
    }
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
fn the_pool_gives_way_to_pinned_memory() {
    if let Some(gpu) = common::or_skip(Cuda::new(0)).filter(|_| is_measurable()) {
        let cached = |cpu: &Cpu| cpu.pool_stats().cached_bytes;
        takes_from_the_pool(&CPU.with_threads(1), cached, || {
            gpu.pinned().allocate(40 * MIB)
        });
    }
}

#[test]
fn many_short_buffers_take_little_more_than_their_size() {
    if !is_measurable() {
        return;
    }
    for (count, bytes) in [
        (100_000, 4096),
        (40_000, 4000),
        (40_000, 4097),
        (20_000, 6000),
        (10_000, 8192),
        (2500, 32 << 10),
    ] {
        forked(|| {
            let before = status_bytes("RssAnon");
            let make = |_| Buffer::full(&CPU, &[bytes], 1u8).unwrap();
            let buffers: Vec<_> = (0..count).map(make).collect();
            let ratio = (status_bytes("RssAnon") - before) as f64 / (count * bytes) as f64;
            assert!((1.0..1.15).contains(&ratio), "{bytes} bytes: {ratio}");
            let address = |x: &Buffer<u8, Cpu>| x.host().unwrap().as_ptr().addr();
            assert!(buffers.iter().all(|x| address(x).is_multiple_of(64)));
            drop(buffers);
            assert!(bytes < 4096 || address(&make(0)).is_multiple_of(4096));
        });
    }
}

#[test]
fn only_a_block_of_nearly_the_right_size_is_reused() -> Result<()> {
    if is_alone_after("true") {
        drop(Buffer::<u8, _>::zeros(&CPU, &[MIB])?);
        let hits = |len| Buffer::<u8, _>::zeros(&CPU, &[len]).map(|_| CPU.pool_stats().hits);
        assert_eq!([hits(MIB / 2)?, hits(2 * MIB)?, hits(MIB - 9)?], [0, 0, 1]);
        // This one is large enough for the pool only once it is rounded up.
        assert_eq!([hits(MIB / 4 - 4)?, hits(MIB / 4 - 4)?], [1, 2]);
    }
    Ok(())
}

#[test]
fn a_child_has_a_pool_of_its_own_with_its_parents_limit() {
    if is_sanitized() || !is_alone_after("true") {
        return;
    }
    CPU.set_pool_limit(3 * MIB);
    thread::scope(|scope| {
        let forks = scope.spawn(|| {
            (0..50).for_each(|_| {
                forked(|| {
                    drop(Buffer::<u8, _>::zeros(&CPU.with_threads(1), &[MIB]).unwrap());
                    let stats = CPU.pool_stats();
                    assert_eq!((stats.cached_bytes, stats.limit_bytes), (MIB, 3 * MIB));
                });
            });
        });
        // Holds the pool's lock for much of the time.
        while !forks.is_finished() {
            CPU.pool_stats();
        }
    });
}
