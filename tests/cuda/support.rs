//! Devices for tests, the stand-in's controls, and tests that need a process of their own.

use std::ffi::{CStr, c_char, c_void};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, thread};

use devbuf::cuda::{Compiler, Cuda, Kernel};
use libloading::Library;

use crate::common::{or_skip, skip_on_hardware};

const IN_CHILD: &str = "DEVBUF_ISOLATED_TEST";

pub fn gpu() -> Option<Cuda> {
    or_skip(Cuda::new(0))
}

pub fn gpu_with_compiler() -> Option<Cuda> {
    or_skip(Compiler::new()).and_then(|_| gpu())
}

pub fn two_gpus() -> Option<(Cuda, Cuda)> {
    let first = gpu()?;
    if Cuda::devices().unwrap().len() < 2 {
        skip_on_hardware("it needs two GPUs");
        return None;
    }
    Some((first, Cuda::new(1).unwrap()))
}

/// `y[i] += a * x[i]`, for one thread each.
pub fn axpy(gpu: &Cuda) -> Kernel {
    let source = r#"extern "C" __global__ void axpy(const float *x, float *y, float a) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        y[i] += a * x[i];
    }"#;
    gpu.compile(source).unwrap().kernel("axpy").unwrap()
}

/// The control functions of `crates/cuda-sim`.
pub struct Sim(Library);

static SIM: LazyLock<Option<Sim>> = LazyLock::new(|| {
    // SAFETY: it is the driver or its stand-in, and the symbol is only looked for.
    unsafe {
        let library = Library::new("libcuda.so.1").ok()?;
        library.get::<*const ()>("cuda_sim_live").ok()?;
        Some(Sim(library))
    }
});

/// The stand-in, or `None` after saying that the test skipped.
pub fn sim() -> Option<&'static Sim> {
    if SIM.is_none() {
        skip_on_hardware("it needs the stand-in driver");
    }
    SIM.as_ref()
}

macro_rules! control {
    ($sim:expr, $name:ident($($argument:expr => $type:ty),*) -> $output:ty) => {
        // SAFETY: the signature is the one in the stand-in's README, and pointers are valid.
        unsafe { $sim.0.get::<unsafe extern "C" fn($($type),*) -> $output>(stringify!($name)).unwrap()($($argument),*) }
    };
}

impl Sim {
    pub fn calls(&self, prefix: &CStr) -> u64 {
        control!(self, cuda_sim_calls(prefix.as_ptr() => *const c_char) -> u64)
    }

    pub fn host_blocks(&self) -> u64 {
        control!(self, cuda_sim_host_blocks() -> u64)
    }

    /// Objects of a kind that this thread made, or contexts that the process holds.
    pub fn live(&self, kind: &CStr) -> u64 {
        control!(self, cuda_sim_live(kind.as_ptr() => *const c_char, kind != c"context" => bool) -> u64)
    }

    pub fn fail_call(&self, nth: u64, status: i32) {
        control!(self, cuda_sim_fail_call(nth => u64, status => i32) -> ());
    }

    pub fn failed_call(&self) -> Option<String> {
        let mut name = [0u8; 64];
        let failed = control!(self, cuda_sim_failed_call(name.as_mut_ptr() => *mut u8, name.len() => usize) -> bool);
        failed.then(|| {
            CStr::from_bytes_until_nul(&name)
                .unwrap()
                .to_string_lossy()
                .into()
        })
    }

    pub fn is_attached_to_host<T>(&self, address: *const T) -> bool {
        control!(self, cuda_sim_attached_to_host(address.cast() => *const c_void) -> bool)
    }

    /// Copies, fills and kernels that have not run.
    pub fn pending(&self) -> u64 {
        control!(self, cuda_sim_pending() -> u64)
    }

    /// From now on only a wait makes work run, as if the GPU were far behind.
    pub fn hold(&self) {
        control!(self, cuda_sim_hold(true => bool) -> ());
    }

    /// Runs `work`, and asserts that it made no call that can block.
    #[track_caller]
    pub fn never_blocks<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = self.host_blocks();
        let output = work();
        assert_eq!(self.host_blocks(), before, "the host blocked");
        output
    }
}

pub fn in_child() -> bool {
    env::var_os(IN_CHILD).is_some()
}

/// Runs the calling test again in a new process with these variables.
pub fn run_in_child(variables: &[(&str, &str)]) {
    let thread = thread::current();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread.name().unwrap(), "--nocapture"])
        .envs(variables.iter().copied())
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let report = [output.stdout, output.stderr].concat();
    let report = String::from_utf8_lossy(&report);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{}\n{report}",
        output.status
    );
}

/// The stand-in with these settings, in a process of its own. The first process gets
/// `None` once the second has passed.
pub fn sim_with(settings: &[(&str, &str)]) -> Option<&'static Sim> {
    let sim = sim()?;
    if !in_child() {
        run_in_child(settings);
    }
    in_child().then_some(sim)
}

/// A GPU for a test of ordering. On the stand-in the test moves to its own process, where
/// no other test's wait can cover for a missing one.
pub fn gpu_alone() -> Option<Cuda> {
    if SIM.is_some() {
        sim_with(&[])?;
    }
    gpu()
}
