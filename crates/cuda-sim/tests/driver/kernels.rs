//! Control flow, memory spaces and cooperation between threads.

use cudarc::driver::sys::{CUevent_flags, CUresult};

use crate::support::{Gpu, assert_caught};

const SOURCE: &str = r#"
#define KERNEL(name) extern "C" __global__ void name(int *out, const int *__restrict__ in)

KERNEL(sum) {
    extern __shared__ int partial[];
    int4 four = ((const int4 *)in)[blockIdx.x * blockDim.x + threadIdx.x];
    int sum = four.x + four.y + four.z + four.w;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32) atomicAdd(out, partial[blockDim.x / 32 - 1 - threadIdx.x]);
}

KERNEL(warp) {
    int lane = threadIdx.x, *row = out + 8 * lane;
    row[0] = __shfl_up_sync(~0u, lane, 3, 8);
    row[1] = __shfl_xor_sync(~0u, lane, 5);
    row[2] = __shfl_sync(~0u, lane, 2, 16);
    row[3] = __ballot_sync(~0u, lane % 4 == 0);
    row[4] = __syncthreads_count(lane < 5);
    row[5] = __reduce_max_sync(~0u, -lane - 1);
    row[6] = __all_sync(~0u, lane > 0) + 2 * __any_sync(~0u, lane > 0);
    row[7] = atomicCAS(row + 6, 2, 9);
}

struct Shape { long long extents[6]; char rank; };
__constant__ int weights[3] = {10, -20, 30};
__device__ int table[2] = {100, 200};
__device__ int *second = table + 1;
__device__ __noinline__ Shape bump(Shape shape, int axis) { shape.extents[axis] += shape.rank; return shape; }
__device__ __noinline__ void add_to(int *target, int value) { *target += value; }
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(calls) {
    __shared__ int cell;
    int local = 1;
    cell = 2;
    add_to(&local, 10); add_to(&cell, 20); add_to(out, 30);
    out[1] = local; out[2] = cell;
    out[3] = bump(Shape{{1, 2, 3, 4, 5, 6}, 7}, in[0]).extents[in[1]];
    out[4] = weights[in[0]] + *second;
    out[5] = fibonacci(10 * in[0]);
}

KERNEL(wide) {
    long long own = (long long)threadIdx.x << 40 | threadIdx.x;
    long long other = __shfl_sync(0xffu, own, 7 - threadIdx.x);
    double half = __shfl_sync(0xffu, 0.5 * threadIdx.x, 3);
    out[threadIdx.x] = (other >> 40) + 10 * (int)other + (int)(100 * half) + 1000 * __ballot_sync(0xffu, own & 1);
}

KERNEL(tally) {
    int counts[40] = {};
    for (int k = 0; k < in[0]; ++k) counts[(k * k + threadIdx.x) % 40] += 1;
    out[threadIdx.x] = counts[in[1]];
}

KERNEL(slow) {
    for (long long start = clock64(); clock64() - start < 200000000;) __nanosleep(100);
    out[0] = 1;
}

KERNEL(stop) { __trap(); }
"#;

#[test]
fn a_staged_reduction_adds_up() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let input: Vec<i32> = (0..1 << 20).map(|index| index % 1000 - 400).collect();
    let sum = gpu
        .run::<i32, i32>(&module, "sum", [1024, 256], &input, 1)
        .unwrap();
    assert_eq!(sum, [input.iter().sum()]);
}

#[test]
fn lanes_shuffle_and_vote() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let expected = (0..32).flat_map(|lane| {
        let up = if lane % 8 < 3 { lane } else { lane - 3 };
        [up, lane ^ 5, lane / 16 * 16 + 2, 0x1111_1111, 5, -1, 9, 2]
    });
    assert_eq!(
        gpu.run::<i32, i32>(&module, "warp", [1, 32], &[0], 256)
            .unwrap(),
        expected.collect::<Vec<_>>()
    );
}

#[test]
fn part_of_a_warp_shuffles_wide_values() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let expected = (0..8).map(|lane| 11 * (7 - lane) + 150 + 1000 * 0xaa);
    let found = gpu.run::<i32, i32>(&module, "wide", [1, 8], &[0], 8);
    assert_eq!(found.unwrap(), expected.collect::<Vec<_>>());
}

#[test]
fn each_thread_has_its_own_bounded_array() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let tally = |index| gpu.run::<i32, i32>(&module, "tally", [1, 40], &[100, index], 40);
    let expected = (0..40).map(|own| (0..100).filter(|k| (k * k + own) % 40 == 9).count() as i32);
    assert_eq!(tally(9).unwrap(), expected.collect::<Vec<_>>());
    assert_caught("local memory", || tally(40));
    assert_caught("local memory", || tally(-1));
}

#[test]
fn functions_reach_every_memory_space() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    assert_eq!(
        gpu.run::<i32, i32>(&module, "calls", [1, 1], &[1, 1], 6)
            .unwrap(),
        [30, 11, 22, 9, 180, 55]
    );
}

#[test]
fn events_time_a_slow_kernel() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let record = || {
        gpu.stream
            .record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))
            .unwrap()
    };
    let start = record();
    assert_eq!(
        gpu.run::<i32, i32>(&module, "slow", [1, 1], &[0], 1)
            .unwrap(),
        [1]
    );
    assert!(start.elapsed_ms(&record()).unwrap() >= 200.0);
}

#[test]
fn bad_launches_and_traps_are_errors() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let status = |name, shape| {
        gpu.run::<i32, i32>(&module, name, shape, &[0], 1)
            .unwrap_err()
            .0
    };
    assert_eq!(
        status("slow", [1, 1025]),
        CUresult::CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(status("slow", [0, 1]), CUresult::CUDA_ERROR_INVALID_VALUE);
    assert_eq!(status("absent", [1, 1]), CUresult::CUDA_ERROR_NOT_FOUND);
    assert_eq!(status("stop", [1, 1]), CUresult::CUDA_ERROR_LAUNCH_FAILED);
}
