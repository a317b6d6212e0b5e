//! Loads the stand-in, and wraps the calls that most tests make.

use std::ffi::{CStr, CString, c_char};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{
    CudaContext, CudaModule, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig,
    PushKernelArg,
};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use libloading::Library;

/// Calls the driver.
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: tests pass host pointers that are valid for the call, and the stand-in checks
        // every handle and device address.
        unsafe { cudarc::driver::sys::$name($($argument),*) }
    };
}

/// Calls the driver, which must succeed.
macro_rules! ok {
    ($($call:tt)*) => {
        $crate::support::cu!($($call)*).result().unwrap()
    };
}

pub(crate) use {cu, ok};

/// Once it is loaded, cudarc finds it by its name.
static STAND_IN: LazyLock<Library> = LazyLock::new(|| {
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name("libcuda_sim.so");
    // SAFETY: the library has no initialisers.
    unsafe { Library::new(path) }.unwrap()
});

macro_rules! control {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: the README gives this signature, and the arguments outlive the call.
        unsafe {
            let function = STAND_IN.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name));
            function.unwrap()($($argument),*)
        }
    };
}

/// Makes a cuBLAS handle on the legacy stream, calls `work` with it, and destroys it.
pub fn with_blas(work: impl FnOnce(u64)) {
    let mut handle = 0;
    if control!(cublasCreate_v2(&mut handle => *mut u64) -> u32) != 0 {
        return crate::common::skip("BLAS is missing");
    }
    work(handle);
    assert_eq!(control!(cublasDestroy_v2(handle => u64) -> u32), 0);
}

/// Queues `c = aᵀ a` in `f32` sums, for an `a` of 3 × 2, and gives the status.
pub fn gram(handle: u64, data_type: u32, (a, lda): (u64, i32), c: u64) -> u32 {
    control!(cublasGemmEx(
        handle => u64, 1 => u32, 0 => u32, 2 => i32, 2 => i32, 3 => i32,
        &1.0 => &f32, a => u64, data_type => u32, lda => i32, a => u64, data_type => u32, lda => i32,
        &0.0 => &f32, c => u64, data_type => u32, 2 => i32,
        68 => u32, -1 => i32
    ) -> u32)
}

pub fn fail_call(nth: u64, status: u32) {
    control!(cuda_sim_fail_call(nth => u64, status => u32) -> ())
}

pub fn failed_call() -> Option<String> {
    let mut name = [0; 64];
    control!(cuda_sim_failed_call(name.as_mut_ptr() => *mut u8, name.len() => usize) -> bool)
        .then(|| text(&name))
}

pub fn calls(prefix: &str) -> u64 {
    let prefix = CString::new(prefix).unwrap();
    control!(cuda_sim_calls(prefix.as_ptr() => *const c_char) -> u64)
}

pub fn host_blocks() -> u64 {
    control!(cuda_sim_host_blocks() -> u64)
}

pub fn live(kind: &CStr) -> u64 {
    control!(cuda_sim_live(kind.as_ptr() => *const c_char, true => bool) -> u64)
}

fn violations() -> (u64, String) {
    let mut latest = [0; 512];
    let count =
        control!(cuda_sim_violations(latest.as_mut_ptr() => *mut u8, latest.len() => usize) -> u64);
    (count, text(&latest))
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .unwrap()
        .to_string_lossy()
        .into()
}

/// Checks that `fault` fails with one violation, which mentions `expected`.
#[track_caller]
pub fn assert_caught<T>(expected: &str, fault: impl FnOnce() -> Result<T, DriverError>) {
    let (before, _) = violations();
    control!(cuda_sim_tolerate_violations(true => bool) -> ());
    let failed = fault().is_err();
    control!(cuda_sim_tolerate_violations(false => bool) -> ());
    let (after, message) = violations();
    assert!(failed && after == before + 1, "{expected} went unnoticed");
    assert!(message.contains(expected), "{message}");
}

/// Device 0, for one test at a time: another test's waits would hide a planted fault.
pub struct Gpu {
    pub context: Arc<CudaContext>,
    pub stream: Arc<CudaStream>,
    _turn: MutexGuard<'static, ()>,
}

impl Gpu {
    pub fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        LazyLock::force(&STAND_IN);
        let context = CudaContext::new(0).unwrap();
        assert!(context.name().unwrap().starts_with("cuda-sim"));
        Self {
            stream: context.new_stream().unwrap(),
            context,
            _turn: turn,
        }
    }

    /// `None` if the test has to be skipped.
    pub fn compile(&self, source: &str) -> Option<Arc<CudaModule>> {
        // SAFETY: NVRTC is safe to load.
        if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
            crate::common::skip("NVRTC is missing");
            return None;
        }
        let options = CompileOptions {
            arch: Some("compute_80"),
            ..CompileOptions::default()
        };
        let ptx =
            compile_ptx_with_opts(source, options).unwrap_or_else(|error| panic!("{error:?}"));
        Some(self.context.load_module(ptx).unwrap())
    }

    /// Runs `name(Out *out, const In *in)` on `[blocks, threads]`, and returns `length` outputs.
    pub fn run<In: DeviceRepr, Out: DeviceRepr + Clone + Default>(
        &self,
        module: &Arc<CudaModule>,
        name: &str,
        [blocks, threads]: [usize; 2],
        input: &[In],
        length: usize,
    ) -> Result<Vec<Out>, DriverError> {
        let function = module.load_function(name)?;
        let input = self.stream.clone_htod(input)?;
        let mut output: CudaSlice<Out> = self.stream.clone_htod(&vec![Out::default(); length])?;
        let config = LaunchConfig {
            grid_dim: (blocks as u32, 1, 1),
            block_dim: (threads as u32, 1, 1),
            shared_mem_bytes: 1024,
        };
        // SAFETY: the kernel takes two pointers, and the stand-in checks its accesses.
        unsafe {
            self.stream
                .launch_builder(&function)
                .arg(&mut output)
                .arg(&input)
                .launch(config)
        }?;
        self.stream.clone_dtoh(&output)
    }

    /// The test frees it, or means not to.
    pub fn allocate(&self, size: usize) -> u64 {
        let mut address = 0;
        ok!(cuMemAlloc_v2(&mut address, size));
        address
    }
}

/// A repeatable sequence of well-mixed words.
pub fn noise() -> impl Iterator<Item = u64> {
    std::iter::successors(Some(0x9E37_79B9_7F4A_7C15u64), |&x| {
        let x = x ^ x << 13;
        let x = x ^ x >> 7;
        Some(x ^ x << 17)
    })
}
