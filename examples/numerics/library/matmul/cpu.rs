//! The matrix product on the host.

use devbuf::prelude::*;

use super::{Matmul, Product};

impl Matmul for Cpu {
    fn multiply(&self, product: Product<'_, Self>) -> Result<()> {
        let [_, k, n] = product.sizes;
        let (a, b, mut c) = (product.a.host()?, product.b.host()?, product.c.host_mut()?);
        // Adding up scaled rows of `b` keeps the inner loop on adjacent elements.
        for (a_row, c_row) in a.chunks(k).zip(c.chunks_mut(n)) {
            c_row.fill(0.0);
            for (scale, b_row) in a_row.iter().zip(b.chunks(n)) {
                for (c, b) in c_row.iter_mut().zip(b_row) {
                    *c += scale * b;
                }
            }
        }
        Ok(())
    }
}
