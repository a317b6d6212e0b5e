//! The matrix product in CUDA C++.

use devbuf::prelude::*;

use super::{Matmul, Product};

const BLOCK: usize = 128;

const SOURCE: &str = r#"
extern "C" __global__ void matmul(const float *a, const float *b, float *c,
                                  size_t m, size_t k, size_t n) {
    size_t at = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= m * n) return;
    float sum = 0;
    for (size_t i = 0; i < k; i++) sum += a[at / n * k + i] * b[i * n + at % n];
    c[at] = sum;
}"#;

macro_rules! implement {
    ($($device:ty),+) => {$(
        impl Matmul for $device {
            fn multiply(&self, Product { a, b, c, sizes }: Product<'_, Self>) -> Result<()> {
                let kernel = self.compile(SOURCE)?.kernel("matmul")?;
                let [m, k, n] = sizes;
                let launch = kernel.launch(c.len().div_ceil(BLOCK), BLOCK).arg(a).arg(b).arg(c);
                // SAFETY: a `Product`'s buffers have these sizes, and each thread writes one
                // element of `c`.
                unsafe { launch.value(m).value(k).value(n).run() }
            }
        }
    )+};
}

implement!(Cuda, CudaPinned, CudaManaged);
