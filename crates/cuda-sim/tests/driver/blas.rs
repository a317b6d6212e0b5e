//! The stand-in for cuBLAS.

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult::CUDA_ERROR_UNKNOWN;

use crate::support::{Gpu, assert_caught, gram, ok, with_blas};

#[test]
fn matrices_are_column_major_and_wrong_arguments_are_caught() {
    const F32: u32 = 0;
    const F16: u32 = 2;
    let gpu = Gpu::take();
    with_blas(|handle| {
        let (a, c) = (gpu.allocate(28), gpu.allocate(16));
        let multiply = |data_type, lda| match gram(handle, data_type, (a, lda), c) {
            0 => gpu.context.synchronize(),
            _ => Err(DriverError(CUDA_ERROR_UNKNOWN)),
        };
        let (columns, mut found) = ([1.0, 2.0, 3.0, f32::NAN, 4.0, 5.0, 6.0], [0.0f32; 4]);
        ok!(cuMemcpyHtoD_v2(a, columns.as_ptr().cast(), 28));
        multiply(F32, 4).unwrap();
        ok!(cuMemcpyDtoH_v2(found.as_mut_ptr().cast(), c, 16));
        assert_eq!(found, [14.0, 32.0, 32.0, 77.0]);

        assert_caught("a leading dimension of 2", || multiply(F32, 2));
        assert_caught("overrun", || multiply(F32, 5));
        assert_caught("reduced precision", || multiply(F16, 4));
        ok!(cuMemFree_v2(a));
        ok!(cuMemFree_v2(c));
    });
}
