//! The few calls of cuBLAS that multiply matrices.

use std::ffi::c_void;

use super::{In, Out, call, cleanup_call};
use crate::error::{Result, Status, unmodelled};
use crate::model::blas::{COMPUTE_64F, DISALLOW_REDUCED_PRECISION_REDUCTION, Gemm, Operand};
use crate::model::table::Handle;

/// A `cublasStatus_t`.
#[repr(transparent)]
struct BlasStatus(u32);

impl From<Status> for BlasStatus {
    fn from(status: Status) -> Self {
        Self(match status {
            Status::SUCCESS => 0,
            Status::NOT_INITIALIZED => 1,
            Status::OUT_OF_MEMORY => 3,
            Status::INVALID_VALUE => 7,
            Status::NOT_SUPPORTED => 15,
            _ => 13, // execution failed
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(handle: Out<Handle>) -> BlasStatus {
    call("cublasCreate_v2", |driver| {
        handle.set_with(|| driver.open_blas())
    })
    .into()
}

#[unsafe(no_mangle)]
extern "C" fn cublasDestroy_v2(handle: Handle) -> BlasStatus {
    cleanup_call("cublasDestroy_v2", |driver| {
        let context = driver.blas_session(handle)?.origin.context;
        driver.blas.remove(handle)?;
        driver.synchronize_context(context)
    })
    .into()
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetStream_v2(handle: Handle, stream: Handle) -> BlasStatus {
    call("cublasSetStream_v2", |driver| {
        driver.blas_session(handle)?.stream = stream;
        Ok(())
    })
    .into()
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetMathMode(handle: Handle, mode: u32) -> BlasStatus {
    call("cublasSetMathMode", |driver| {
        if mode & !DISALLOW_REDUCED_PRECISION_REDUCTION != 0 {
            return Err(unmodelled(format_args!("the math mode {mode}")));
        }
        driver.blas_session(handle)?.math_mode = mode;
        Ok(())
    })
    .into()
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
extern "C" fn cublasGemmEx(
    handle: Handle, op_a: u32, op_b: u32, m: i32, n: i32, k: i32,
    alpha: In<c_void>, a: u64, a_type: u32, lda: i32,
    b: u64, b_type: u32, ldb: i32,
    beta: In<c_void>, c: u64, c_type: u32, ldc: i32,
    compute_type: u32, algorithm: i32,
) -> BlasStatus {
    let operands = [(a, a_type, lda, 0), (b, b_type, ldb, 0), (c, c_type, ldc, 0)].map(operand);
    let gemm = Gemm { operations: [op_a, op_b], sizes: [m, n, k], operands, batch: 1, compute_type };
    multiply("cublasGemmEx", handle, gemm, [alpha, beta], algorithm)
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
extern "C" fn cublasGemmStridedBatchedEx(
    handle: Handle, op_a: u32, op_b: u32, m: i32, n: i32, k: i32,
    alpha: In<c_void>, a: u64, a_type: u32, lda: i32, a_stride: i64,
    b: u64, b_type: u32, ldb: i32, b_stride: i64,
    beta: In<c_void>, c: u64, c_type: u32, ldc: i32, c_stride: i64,
    batch: i32, compute_type: u32, algorithm: i32,
) -> BlasStatus {
    let operands = [(a, a_type, lda, a_stride), (b, b_type, ldb, b_stride), (c, c_type, ldc, c_stride)]
        .map(operand);
    let gemm = Gemm { operations: [op_a, op_b], sizes: [m, n, k], operands, batch, compute_type };
    multiply("cublasGemmStridedBatchedEx", handle, gemm, [alpha, beta], algorithm)
}

fn operand((address, data_type, leading_dimension, stride): (u64, u32, i32, i64)) -> Operand {
    Operand {
        address,
        data_type,
        leading_dimension,
        stride,
    }
}

fn multiply(
    name: &'static str,
    handle: Handle,
    gemm: Gemm,
    [alpha, beta]: [In<c_void>; 2],
    algorithm: i32,
) -> BlasStatus {
    let read = |factor: In<c_void>| -> Result<f64> {
        match gemm.compute_type {
            COMPUTE_64F => In(factor.0.cast::<f64>()).get(),
            _ => In(factor.0.cast::<f32>()).get().map(f64::from),
        }
    };
    call(name, |driver| match algorithm {
        -1 => driver.gemm(handle, gemm, [read(alpha)?, read(beta)?]),
        _ => Err(unmodelled("any algorithm but the default")),
    })
    .into()
}
