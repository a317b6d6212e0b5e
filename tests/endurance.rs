//! Limits that are measured on the whole process, so each check runs in a child of its own.

#![cfg(target_os = "linux")]

#[path = "devices/churn.rs"]
mod churn;
mod common;
#[path = "common/process.rs"]
mod process;

use devbuf::prelude::*;
use process::{is_alone_after, is_sanitized, status_bytes};

fn churns_in_flat_memory<D: Backend>(device: Result<D>) -> Result<()> {
    // Allocate, compute, export, import, read and drop.
    const OPERATIONS_PER_ROUND: usize = 6;
    let Some(device) = common::or_skip(device) else {
        return Ok(());
    };
    let rounds = 1_000_000usize.div_ceil(churn::THREADS * OPERATIONS_PER_ROUND);
    if is_sanitized() {
        return churn::churn(&device, rounds / 50);
    }
    if is_alone_after("true") {
        churn::churn(&device, rounds / 20)?;
        let before = status_bytes("VmRSS");
        churn::churn(&device, rounds)?;
        let growth = status_bytes("VmRSS").saturating_sub(before);
        // One leaked 32-byte block a round would be 5 MB.
        assert!(growth < 4 << 20, "grew by {growth} bytes");
    }
    Ok(())
}

#[test]
fn a_million_operations_on_the_cpu_keep_memory_flat() -> Result<()> {
    churns_in_flat_memory(Ok(Cpu::new()))
}

#[cfg(feature = "opencl")]
#[test]
fn a_million_operations_on_opencl_keep_memory_flat() -> Result<()> {
    churns_in_flat_memory(OpenCl::new(0))
}

#[cfg(feature = "cuda")]
#[test]
fn a_million_operations_on_cuda_keep_memory_flat() -> Result<()> {
    churns_in_flat_memory(Cuda::new(0))
}

#[test]
fn under_a_memory_cap_an_oversized_request_is_an_error_and_the_pool_gives_way() -> Result<()> {
    const MIB: usize = 1 << 20;
    // A sanitizer's shadow memory rules out a cap on addresses, but it has a cap of its own.
    let cap = match is_sanitized() {
        true => {
            "o=max_allocation_size_mb=640:allocator_may_return_null=1 \
                 && export ASAN_OPTIONS=$o TSAN_OPTIONS=$o"
        }
        false => "ulimit -v 921600",
    };
    if is_alone_after(cap) {
        let cpu = Cpu::new().with_threads(1);
        let kept = Buffer::full(&cpu, &[1], 7u8)?;
        assert!(matches!(
            Buffer::<u8, _>::zeros(&cpu, &[1024 * MIB]),
            Err(Error::OutOfMemory { .. })
        ));
        assert!(matches!(
            kept.view().broadcast(&[1024 * MIB])?.to_vec(),
            Err(Error::OutOfMemory { .. })
        ));

        drop(Buffer::<u8, _>::zeros(&cpu, &[400 * MIB])?);
        assert_eq!(cpu.pool_stats().cached_bytes, 400 * MIB);
        assert_eq!(Buffer::<u8, _>::zeros(&cpu, &[600 * MIB])?.len(), 600 * MIB);
        assert_eq!(kept.to_vec()?, [7]);
    }
    Ok(())
}
