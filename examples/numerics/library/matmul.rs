//! The matrix product.

use devbuf::kernel::{Array, kernel, position};
use devbuf::prelude::*;

/// The product of two matrices, which may have any strides.
pub fn matmul<T: Number, D: Backend>(
    a: &impl AsView<T, D>,
    b: &impl AsView<T, D>,
) -> Result<Buffer<T, D>> {
    let (a, b) = (a.as_view(), b.as_view());
    let mut c = match (a.shape(), b.shape()) {
        (&[m, k], &[rows, n]) if k == rows => Buffer::zeros(a.device(), &[m, n])?,
        (a, b) => {
            let found = format!("the shapes are {a:?} and {b:?}");
            return Err(Error::invalid(
                "multiply matrices",
                found,
                "[m, k] and [k, n]",
            ));
        }
    };
    multiply(&mut c, &a, &b)?;
    Ok(c)
}

#[kernel]
fn multiply<T: Number>(c: &mut T, a: Array<T, 2>, b: Array<T, 2>) {
    let (row, column) = (position(0), position(1));
    for k in 0..a.shape()[1] {
        *c += a[[row, k]] * b[[k, column]];
    }
}
