//! NVIDIA's BLAS, found when a context first multiplies matrices.
//!
//! cudarc's bindings would panic on a missing symbol, never look in a wheel, and under
//! `dynamic-linking` make every program link the library. So it is loaded as NVRTC is.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use cudarc::driver::sys::CUstream;

use super::driver::{self, beside_captures};
use super::handle::Handle;
use super::lock::Lock;
use super::storage::Storage;
use super::toolkit;
use crate::compute::ir::Type;
use crate::error::{Error, Result};
use crate::gpu::Gemm;

/// The library's names, newest first, with the major version of CUDA that each is from.
const LIBRARIES: [(i32, &str); 3] = if cfg!(windows) {
    [
        (13, "cublas64_13.dll"),
        (12, "cublas64_12.dll"),
        (11, "cublas64_11.dll"),
    ]
} else {
    [
        (13, "libcublas.so.13"),
        (12, "libcublas.so.12"),
        (11, "libcublas.so.11"),
    ]
};

// From `cublas_api.h`.
const SUCCESS: i32 = 0;
const ALLOC_FAILED: i32 = 3;
const ARCH_MISMATCH: i32 = 8;
const NOT_SUPPORTED: i32 = 15;
const DISALLOW_REDUCED_PRECISION_REDUCTION: u32 = 16;
const COMPUTE_32F: u32 = 68;
const COMPUTE_64F: u32 = 70;
const COMPUTE_32F_FAST_TF32: u32 = 77;
const GEMM_DEFAULT: i32 = -1;

type Raw = *mut c_void;
type Factor = *const c_void;

/// The handle, two transposes and three sizes come first. Each matrix is an address, a type and a
/// leading dimension. The compute type and the algorithm come last.
#[rustfmt::skip]
type GemmEx = unsafe extern "system" fn(
    Raw, u32, u32, i32, i32, i32,
    Factor, u64, u32, i32, u64, u32, i32,
    Factor, u64, u32, i32,
    u32, i32,
) -> i32;

/// The same, with a stride after each matrix, and then their number.
#[rustfmt::skip]
type GemmStridedBatchedEx = unsafe extern "system" fn(
    Raw, u32, u32, i32, i32, i32,
    Factor, u64, u32, i32, i64, u64, u32, i32, i64,
    Factor, u64, u32, i32, i64,
    i32, u32, i32,
) -> i32;

/// A context's use of the library. Its streams share one handle, since destroying one waits for the
/// whole device.
#[derive(Default)]
pub(super) struct Cublas(Lock<State>);

#[derive(Default)]
enum State {
    #[default]
    Untried,
    Missing,
    Ready(Session),
}

impl Cublas {
    /// Queues the products in `stream`, and says whether the library could.
    ///
    /// # Safety
    /// `context` is the one that holds this, and is current. `stream` is its own, and is ordered with
    /// other work on the operands, which are as [`Launcher::gemm`](crate::gpu::Launcher::gemm) asks.
    pub(super) unsafe fn gemm(
        &self,
        context: Handle,
        stream: CUstream,
        gemm: &Gemm<'_, Storage>,
        allows_tf32: bool,
    ) -> Result<bool> {
        // The stream is a setting of the handle, so the lock is held until the work is queued.
        let mut state = self.0.lock()?;
        if let State::Untried = *state {
            *state = Session::open(context)?.map_or(State::Missing, State::Ready);
        }
        let State::Ready(session) = &*state else {
            return Ok(false);
        };
        // SAFETY: the caller's promise. The library may allocate, and the stream is in no capture.
        match beside_captures(|| unsafe { session.gemm(stream, gemm, allows_tf32) }) {
            NOT_SUPPORTED | ARCH_MISMATCH => Ok(false),
            status => check(status).map(|()| true),
        }
    }
}

/// A `cublasHandle_t`, and the functions of the library that made it. Its context outlives it.
struct Session {
    raw: Raw,
    context: Handle,
    destroy: unsafe extern "system" fn(Raw) -> i32,
    set_stream: unsafe extern "system" fn(Raw, CUstream) -> i32,
    single: GemmEx,
    batched: GemmStridedBatchedEx,
}

// SAFETY: any thread may use a handle, while its context is current.
unsafe impl Send for Session {}

impl Session {
    /// From the newest library that works with the driver. `context` must be current.
    fn open(context: Handle) -> Result<Option<Self>> {
        let newest = driver::version().map_or(i32::MAX, |version| version / 1000);
        let mut names = LIBRARIES.into_iter().filter(|&(major, _)| major <= newest);
        (names.find_map(|(_, name)| Self::from_library(name, context))).transpose()
    }

    fn from_library(name: &str, context: Handle) -> Option<Result<Self>> {
        // SAFETY: a library of one of these names is NVIDIA's. It stays, as it has exit handlers.
        let library = ManuallyDrop::new(unsafe { toolkit::load(name) }?);
        macro_rules! symbol {
            ($name:literal) => {
                // SAFETY: each use has the signature that `cublas_api.h` gives the symbol.
                *unsafe { library.get($name) }.ok()?
            };
        }
        let create: unsafe extern "system" fn(*mut Raw) -> i32 = symbol!("cublasCreate_v2");
        let set_math: unsafe extern "system" fn(Raw, u32) -> i32 = symbol!("cublasSetMathMode");
        let (destroy, set_stream) = (symbol!("cublasDestroy_v2"), symbol!("cublasSetStream_v2"));
        let (single, batched) = (
            symbol!("cublasGemmEx"),
            symbol!("cublasGemmStridedBatchedEx"),
        );
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is writable.
        match beside_captures(|| unsafe { create(&mut raw) }) {
            SUCCESS => {}
            // There may be room next time.
            ALLOC_FAILED => return check(ALLOC_FAILED).err().map(Err),
            _ => return None,
        }
        let session = Self {
            raw,
            context,
            destroy,
            set_stream,
            single,
            batched,
        };
        // SAFETY: the handle is alive. Without this, partial sums may be rounded to 16 bits.
        let status = unsafe { set_math(raw, DISALLOW_REDUCED_PRECISION_REDUCTION) };
        Some(check(status).map(|()| session))
    }

    /// Gives the library's status.
    ///
    /// # Safety
    /// As for [`Cublas::gemm`], and no other thread is using the session.
    unsafe fn gemm(&self, stream: CUstream, gemm: &Gemm<'_, Storage>, allows_tf32: bool) -> i32 {
        // The first of each pair is a `cudaDataType`.
        let (ty, compute) = match gemm.element {
            Type::F32 if allows_tf32 => (0, COMPUTE_32F_FAST_TF32),
            Type::F32 => (0, COMPUTE_32F),
            Type::F64 => (1, COMPUTE_64F),
            Type::F16 => (2, COMPUTE_32F),
            Type::BF16 => (14, COMPUTE_32F),
            _ => return NOT_SUPPORTED,
        };
        let operands = [&gemm.a, &gemm.b, &gemm.c];
        let sizes = [gemm.m, gemm.n, gemm.k, gemm.batch];
        let leading = operands.map(|operand| operand.leading_dimension);
        if sizes
            .iter()
            .chain(&leading)
            .any(|&size| i32::try_from(size).is_err())
        {
            return NOT_SUPPORTED;
        }
        let ([m, n, k, batch], [lda, ldb, ldc]) =
            (sizes.map(|n| n as i32), leading.map(|n| n as i32));
        let [a, b, c] = operands.map(|operand| operand.storage.address + operand.start as u64);
        let [a_step, b_step, c_step] = operands.map(|operand| operand.batch_stride as i64);
        let [op_a, op_b, _] = operands.map(|operand| u32::from(operand.is_transposed));
        let doubles = [gemm.alpha, gemm.beta];
        let singles = doubles.map(|factor| factor as f32);
        let [alpha, beta]: [Factor; 2] = match compute {
            COMPUTE_64F => doubles
                .each_ref()
                .map(|factor| ptr::from_ref(factor).cast()),
            _ => singles
                .each_ref()
                .map(|factor| ptr::from_ref(factor).cast()),
        };
        #[rustfmt::skip]
        // SAFETY: the caller's promise. The factors have the compute type, and are read at once.
        let status = unsafe {
            match (self.set_stream)(self.raw, stream) {
                SUCCESS if batch == 1 => (self.single)(
                    self.raw, op_a, op_b, m, n, k,
                    alpha, a, ty, lda, b, ty, ldb,
                    beta, c, ty, ldc,
                    compute, GEMM_DEFAULT,
                ),
                SUCCESS => (self.batched)(
                    self.raw, op_a, op_b, m, n, k,
                    alpha, a, ty, lda, a_step, b, ty, ldb, b_step,
                    beta, c, ty, ldc, c_step,
                    batch, compute, GEMM_DEFAULT,
                ),
                failure => failure,
            }
        };
        status
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the library waits for its work.
        let destroy = || unsafe { (self.destroy)(self.raw) };
        self.context.release(|| beside_captures(destroy));
    }
}

fn check(status: i32) -> Result<()> {
    let reason = match status {
        SUCCESS => return Ok(()),
        ALLOC_FAILED => "it could not allocate its workspace",
        _ => "it failed",
    };
    Err(Error::driver("multiply matrices in cuBLAS", status, reason))
}
