//! Atomics of each type, and their misuse.

use cudarc::driver::sys::CUresult::CUDA_ERROR_INVALID_PTX;
use cudarc::nvrtc::Ptx;

use crate::support::{Gpu, assert_caught, noise};

const SOURCE: &str = r#"
#define KERNEL(name, T) extern "C" __global__ void name(T *out, const T *in)
#define OWN in[blockIdx.x * blockDim.x + threadIdx.x]

template <typename T, typename Bits> __device__ void integers(T *out, T own) {
    Bits *bits = (Bits *)out;
    atomicAdd(bits, own);
    atomicMin(out + 1, own);
    atomicMax(out + 2, own);
    atomicMax(bits + 3, (Bits)own);
    atomicOr(bits + 4, own & (Bits)own >> 1 & 0x5555555555555555);
    atomicXor(bits + 5, own);
    atomicOr(bits + 6, own);
    atomicAnd(bits + 6, own);
    for (Bits guess = 0, seen; (seen = atomicCAS(bits + 7, guess, guess - own)) != guess;) guess = seen;
}
KERNEL(narrow, int) { integers<int, unsigned>(out, OWN); }
KERNEL(wide, long long) { integers<long long, unsigned long long>(out, OWN); }

template <typename T> __device__ void floats(T *out, T own) {
    __shared__ T total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, own);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(out, total);
}
KERNEL(singles, float) {
    floats(out, OWN);
    asm volatile("red.global.add.f32 [%0], %1;" :: "l"(out + 1), "f"(OWN) : "memory");
}
KERNEL(doubles, double) {
    floats(out, OWN);
    asm volatile("red.global.add.f64 [%0], %1;" :: "l"(out + 1), "d"(OWN) : "memory");
}

KERNEL(unordered, int) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    out[threadIdx.x] = atomicAdd(&count, 1);
}
KERNEL(misaligned, int) { atomicAdd((unsigned long long *)(out + in[0]), 1); }
KERNEL(local, int) {
    int own[8] = {};
    atomicAdd(in[0] ? own + in[0] : out, 1);
    out[1] = own[in[0]];
}
"#;

#[test]
fn integer_atomics_combine_every_thread() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    macro_rules! check {
        ($name:literal, $signed:ty, $unsigned:ty) => {
            let values: Vec<_> = noise().take(128).map(|bits| bits as $signed).collect();
            let fold = |f: fn($signed, $signed) -> $signed| values.iter().copied().fold(0, f);
            let expected = [
                fold(<$signed>::wrapping_add),
                fold(Ord::min),
                fold(Ord::max),
                fold(|a, b| (a as $unsigned).max(b as $unsigned) as $signed),
                fold(|a, b| {
                    a | b & (b as $unsigned >> 1) as $signed & 0x5555_5555_5555_5555u64 as $signed
                }),
                fold(|a, b| a ^ b),
                values[127],
                fold(<$signed>::wrapping_sub),
            ];
            let found = gpu.run::<_, $signed>(&module, $name, [2, 64], &values, 8);
            assert_eq!(found.unwrap(), expected);
        };
    }
    check!("narrow", i32, u32);
    check!("wide", i64, u64);
}

#[test]
fn floats_add_up_in_shared_and_global_memory() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let singles: Vec<_> = (0..128).map(|n| n as f32 / 4.0).collect();
    let found = gpu.run::<_, f32>(&module, "singles", [2, 64], &singles, 2);
    assert_eq!(found.unwrap(), [2032.0; 2]);
    let doubles: Vec<_> = singles.iter().map(|&x| f64::from(x) + 1e12).collect();
    let found = gpu.run::<_, f64>(&module, "doubles", [2, 64], &doubles, 2);
    assert_eq!(found.unwrap(), [128e12 + 2032.0; 2]);
}

#[test]
fn misused_atomics_are_caught() {
    let gpu = Gpu::take();
    let Some(module) = gpu.compile(SOURCE) else {
        return;
    };
    let run = |name, input| gpu.run::<i32, i32>(&module, name, [1, 2], &[input], 4);
    assert_eq!(run("misaligned", 2).unwrap(), [0, 0, 2, 0]);
    assert_caught("misaligned", || run("misaligned", 1));
    assert_caught("overrun", || run("misaligned", 4));
    assert_caught("shared-memory race", || run("unordered", 0));
    assert_eq!(run("local", 0).unwrap()[0], 2);
    assert_caught("atomic in a thread's local memory", || run("local", 1));
}

#[test]
fn atomics_that_ptx_lacks_are_refused() {
    let gpu = Gpu::take();
    let load = |kind: &str| {
        let text = format!(
            ".version 8.0 .target sm_75 .address_size 64
            .entry k() {{ .reg .b64 a; atom.global.{kind} a, [a], a; }}"
        );
        let module = gpu.context.load_module(Ptx::from_src(text));
        module.map(drop).map_err(|error| error.0)
    };
    for kind in ["add.u64", "add.s32", "min.s64", "and.b64", "add.f64"] {
        assert_eq!(load(kind), Ok(()), "{kind}");
    }
    for kind in ["add.s64", "add.u16", "and.s32", "inc.u64", "min.f32"] {
        assert_eq!(load(kind), Err(CUDA_ERROR_INVALID_PTX), "{kind}");
    }
}
