//! Matrix products.

mod cpu;
mod gpu;
mod plan;

use super::check::{same_context, shape_error};
use super::host::on_host;
use super::output::fresh;
use crate::buffer::{AsView, AsViewMut, Buffer, BufferRef};
use crate::compute::{Compute, Number};
use crate::error::{Error, Result};
use crate::layout::{PerAxis, broadcast_shapes};
use plan::{OPERATION, Scale, split_a, split_b};

/// The matrix product of `a` and `b`, as NumPy's `a @ b`.
///
/// The last two axes of an operand are a matrix, and any before them broadcast. An operand of one
/// axis is a row on the left or a column on the right, and the result lacks that axis. 16-bit floats
/// are summed in `f32` and rounded once, and integers wrap. A sum of no terms is 0.
///
/// ```
/// use devbuf::ops;
/// use devbuf::prelude::*;
///
/// let a = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
/// assert_eq!(ops::matmul(&a, &a.view().transpose())?.to_vec()?, [14, 32, 32, 77]);
///
/// let x = Buffer::from_slice(a.device(), &[1, 0, -1])?;
/// assert_eq!(ops::matmul(&a, &x)?.shape(), [2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an operand has no axes, the rows of `a` are not as long as the columns of `b`, the leading axes
/// do not broadcast, or the contexts differ. Also if the device lacks `T` or fails.
#[doc(alias("dot", "mm", "bmm", "mv", "matvec", "vecmat"))]
pub fn matmul<T: Number, D: Compute>(
    a: &(impl AsView<T, D> + ?Sized),
    b: &(impl AsView<T, D> + ?Sized),
) -> Result<Buffer<T, D>> {
    let (a, b) = (a.as_view(), b.as_view());
    let shape = result_shape(a.shape(), b.shape())?;
    let write = |c: &mut Buffer<T, D>| multiply(&a, &b, c, Scale::plain());
    // SAFETY: with no `beta`, every element is written and none is read.
    unsafe { fresh(a.device(), &shape, write) }
}

/// As [`matmul`], into `out`.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let a = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
/// let mut wide = Buffer::zeros(a.device(), &[2, 3])?;
/// ops::matmul_into(&a, &a, &mut wide.view_mut().slice(1, 1..)?)?;
/// assert_eq!(wide.to_vec()?, [0, 7, 10, 0, 15, 22]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `out` does not have the product's shape, and as [`matmul`].
pub fn matmul_into<T: Number, D: Compute>(
    a: &(impl AsView<T, D> + ?Sized),
    b: &(impl AsView<T, D> + ?Sized),
    out: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    let (a, b, mut out) = (a.as_view(), b.as_view(), out.as_view_mut());
    check_output("out", out.shape(), a.shape(), b.shape())?;
    multiply(&a, &b, &mut out, Scale::plain())
}

/// Sets `c` to `alpha` times the [`matmul`] of `a` and `b`, plus `beta` times `c`.
///
/// As in BLAS, a factor of 0 leaves its term out, so that no NaN in it spreads.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let a = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2.0, 3.0, 4.0])?.into_shape(&[2, 2])?;
/// let mut c = Buffer::from_slice(a.device(), &[100.0; 4])?.into_shape(&[2, 2])?;
/// ops::matmul_add(-1.0, &a, &a, 0.5, &mut c)?;
/// assert_eq!(c.to_vec()?, [43.0, 40.0, 35.0, 28.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `c` does not have the product's shape, and as [`matmul`].
#[doc(alias("gemm", "gemv", "addmm", "addmv", "baddbmm"))]
pub fn matmul_add<T: Number, D: Compute>(
    alpha: T,
    a: &(impl AsView<T, D> + ?Sized),
    b: &(impl AsView<T, D> + ?Sized),
    beta: T,
    c: &mut (impl AsViewMut<T, D> + ?Sized),
) -> Result<()> {
    let (a, b, mut c) = (a.as_view(), b.as_view(), c.as_view_mut());
    check_output("c", c.shape(), a.shape(), b.shape())?;
    multiply(&a, &b, &mut c, Scale::new(alpha, beta))
}

/// `c` has the [`result_shape`].
fn multiply<T: Number, D: Compute>(
    a: &BufferRef<T, D>,
    b: &BufferRef<T, D>,
    c: &mut BufferRef<T, D>,
    scale: Scale<T>,
) -> Result<()> {
    same_context(OPERATION, a.device(), &[b.device(), c.device()])?;
    if c.is_empty() || a.is_empty() || scale.alpha.is_zero() {
        return match scale.beta {
            Some(beta) => c.map_in_place(|c| c * beta),
            None => c.fill(T::zero()),
        };
    }
    let (inputs, c) = ([a.raw(), b.raw()], c.raw());
    // SAFETY: the shapes agree, none is empty, all are in one context, and `c` is borrowed exclusively.
    unsafe {
        match c.device().devbuf_gpu() {
            Some(device) => gpu::multiply(&device, inputs, c, scale),
            None => on_host("matmul", c, inputs, |cpu, c, inputs| {
                cpu::multiply(cpu, inputs, c, scale)
            }),
        }
    }
}

fn result_shape(a: &[usize], b: &[usize]) -> Result<PerAxis<usize>> {
    let error = |expected: &str| {
        let found = format_args!("the shapes are {a:?} and {b:?}");
        Error::invalid(OPERATION, found, expected)
    };
    if a.is_empty() || b.is_empty() {
        return Err(error("at least one axis in each"));
    }
    let ((stack_a, rows, depth_a), (stack_b, columns, depth_b)) = (split_a(a), split_b(b));
    if depth_a != depth_b {
        return Err(error(&format!(
            "as many columns in the first as rows in the second, not {depth_a} and {depth_b}"
        )));
    }
    let mut shape = broadcast_shapes(stack_a, stack_b)
        .ok_or_else(|| error("leading axes that broadcast together"))?;
    shape.extend(rows.into_iter().chain(columns));
    Ok(shape)
}

fn check_output(name: &str, found: &[usize], a: &[usize], b: &[usize]) -> Result<()> {
    let shape = result_shape(a, b)?;
    if found.iter().eq(&shape) {
        return Ok(());
    }
    let expected = format_args!("{shape:?}, as the product of {a:?} and {b:?} has");
    Err(shape_error(OPERATION, name, found, expected))
}
