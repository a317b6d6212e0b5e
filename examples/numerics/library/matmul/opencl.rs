//! The matrix product in OpenCL C.

use devbuf::prelude::*;

use super::{Matmul, Product};

const SOURCE: &str = "
kernel void matmul(global const float *a, global const float *b, global float *c,
                   ulong k, ulong n) {
    ulong column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (ulong i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}";

macro_rules! implement {
    ($($device:ty),+) => {$(
        impl Matmul for $device {
            fn multiply(&self, Product { a, b, c, sizes }: Product<'_, Self>) -> Result<()> {
                let kernel = self.compile(SOURCE)?.kernel("matmul")?;
                let [m, k, n] = sizes;
                let launch = kernel.launch([n, m]).arg(a).arg(b).arg(c);
                // SAFETY: a `Product`'s buffers have these sizes, and each work-item writes one
                // element of `c`.
                unsafe { launch.arg(k as u64).arg(n as u64).run() }
            }
        }
    )+};
}

implement!(OpenCl, OpenClSvm);
