//! An operation that expressions do not cover: a trait, with a kernel for each device.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "opencl")]
mod opencl;

use devbuf::prelude::*;

/// A device that can multiply matrices.
pub trait Matmul: Backend {
    /// Overwrites `product.c`.
    fn multiply(&self, product: Product<'_, Self>) -> Result<()>;
}

/// Row-major operands of `c = a b`, none of them empty. Only [`matmul`] makes one, so a kernel
/// can trust the sizes.
pub struct Product<'a, D: Device> {
    a: &'a Buffer<f32, D>,
    b: &'a Buffer<f32, D>,
    c: &'a mut Buffer<f32, D>,
    /// `a` is m × k, `b` is k × n and `c` is m × n.
    sizes: [usize; 3],
}

/// The product of two matrices, which may have any strides.
pub fn matmul<D: Matmul>(
    a: &impl AsView<f32, D>,
    b: &impl AsView<f32, D>,
) -> Result<Buffer<f32, D>> {
    let (a, b) = (a.as_view(), b.as_view());
    let sizes @ [m, _, n] = match (a.shape(), b.shape()) {
        (&[m, k], &[rows, n]) if k == rows => [m, k, n],
        (a, b) => {
            let found = format!("the shapes are {a:?} and {b:?}");
            return Err(Error::invalid(
                "multiply matrices",
                found,
                "[m, k] and [k, n]",
            ));
        }
    };
    let mut c = Buffer::zeros(a.device(), &[m, n])?;
    if !sizes.contains(&0) {
        let (a, b) = (&a.to_contiguous()?, &b.to_contiguous()?);
        a.device().multiply(Product {
            a,
            b,
            c: &mut c,
            sizes,
        })?;
    }
    Ok(c)
}
