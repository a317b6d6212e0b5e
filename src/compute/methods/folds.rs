//! Reductions of buffers: over everything or along an axis, alone or fused with a map.

use super::maps::Arg;
use super::operands::operands;
use crate::buffer::{AsView, Buffer, BufferRef, Scalar};
use crate::compute::ir::ReduceOp;
use crate::compute::reduce::{ArgMax, ArgMin, Max, Min, Product, Sum};
use crate::compute::{Compute, Expr, Node, Number, Primitive, Reduction};
use crate::error::Result;

/// # Fused reductions
///
/// These combine the values of an expression without storing them. They do not wait for the
/// device: a [`Scalar`] is an operand like any other, so it can feed the next expression.
impl<T: Primitive, D: Compute> BufferRef<T, D> {
    /// Combines `f` of every element.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[200u8, 100, 7])?;
    /// let total = x.map_reduce(reduce::Sum, |x| x.cast::<u32>())?;
    /// assert_eq!(total.get()?, 307);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no elements and the reduction is not a sum or product, and as
    /// [`map`](Self::map).
    pub fn map_reduce<R: Reduction, U: Number, N: Node>(
        &self,
        _reduction: R,
        f: impl FnOnce(Arg<T, 0>) -> Expr<U, N>,
    ) -> Result<Scalar<R::Output<U>, D>> {
        let expr = f(Arg::NEW);
        scalar(operands!(verb(R::OP); self => T).reduce::<R, U, N>(None, expr)?)
    }

    /// Combines `f` of the elements along `axis`, which the result lacks.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.map_reduce_axis(reduce::Sum, 1, |x| x * x)?.to_vec()?, [10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, if it is empty and the reduction is not a sum or product, and as
    /// [`map`](Self::map).
    pub fn map_reduce_axis<R: Reduction, U: Number, N: Node>(
        &self,
        _reduction: R,
        axis: usize,
        f: impl FnOnce(Arg<T, 0>) -> Expr<U, N>,
    ) -> Result<Buffer<R::Output<U>, D>> {
        let expr = f(Arg::NEW);
        operands!(verb(R::OP); self => T).reduce::<R, U, N>(Some(axis), expr)
    }

    /// Combines `f` of every pair of elements, after broadcasting.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?;
    /// let y = Buffer::from_slice(x.device(), &[2, 7, 4])?;
    /// assert_eq!(x.zip_map_reduce(&y, reduce::Max, |x, y| (x - y).abs())?.get()?, 6);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zip_map`](Self::zip_map) and [`map_reduce`](Self::map_reduce).
    pub fn zip_map_reduce<B: Primitive, R: Reduction, U: Number, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        _reduction: R,
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>) -> Expr<U, N>,
    ) -> Result<Scalar<R::Output<U>, D>> {
        let (b, expr) = (b.as_view(), f(Arg::NEW, Arg::NEW));
        scalar(operands!(verb(R::OP); self => T, b => B).reduce::<R, U, N>(None, expr)?)
    }

    /// Combines `f` of the pairs of elements along `axis` of the shape that they broadcast to.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let cpu = Cpu::new();
    /// let centres = Buffer::from_slice(&cpu, &[0.0f32, 0.0, 3.0, 4.0])?.into_shape(&[2, 2])?;
    /// let point = Buffer::from_slice(&cpu, &[3.0f32, 3.0])?;
    /// let distances = centres.zip_map_reduce_axis(&point, reduce::Sum, 1, |c, p| (c - p).abs())?;
    /// assert_eq!(distances.to_vec()?, [6.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zip_map`](Self::zip_map) and [`map_reduce_axis`](Self::map_reduce_axis).
    pub fn zip_map_reduce_axis<B: Primitive, R: Reduction, U: Number, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        _reduction: R,
        axis: usize,
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>) -> Expr<U, N>,
    ) -> Result<Buffer<R::Output<U>, D>> {
        let (b, expr) = (b.as_view(), f(Arg::NEW, Arg::NEW));
        operands!(verb(R::OP); self => T, b => B).reduce::<R, U, N>(Some(axis), expr)
    }
}

/// # Reductions
///
/// Those that return a plain number wait for the device. The `_axis` forms remove that axis;
/// `insert_axis` puts it back for broadcasting.
impl<T: Number, D: Compute> BufferRef<T, D> {
    /// Combines every element, and leaves the result on the device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?;
    /// assert_eq!(x.reduce(reduce::Max)?.get()?, 4);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`map_reduce`](Self::map_reduce).
    pub fn reduce<R: Reduction>(&self, reduction: R) -> Result<Scalar<R::Output<T>, D>> {
        self.map_reduce(reduction, |x| x)
    }

    #[inline]
    fn reduce_now<R: Reduction>(&self, _reduction: R) -> Result<R::Output<T>> {
        operands!(verb(R::OP); self => T).reduce_now::<R, T, _>(Arg::<T, 0>::NEW)
    }

    /// The sum of the elements, or 0 if there are none. Integers wrap.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4, 5, 6])?.into_shape(&[2, 3])?;
    /// assert_eq!(x.sum()?, 21);
    /// assert_eq!(x.sum_axis(0)?.to_vec()?, [5, 7, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device lacks `T` or fails.
    pub fn sum(&self) -> Result<T> {
        self.reduce_now(Sum)
    }

    /// The sums along `axis`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.sum_axis(1)?.to_vec()?, [4, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, or the device lacks `T` or fails.
    pub fn sum_axis(&self, axis: usize) -> Result<Buffer<T, D>> {
        self.map_reduce_axis(Sum, axis, |x| x)
    }

    /// The product of the elements, or 1 if there are none. Integers wrap.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?.product()?, 12);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device lacks `T` or fails.
    #[doc(alias = "prod")]
    pub fn product(&self) -> Result<T> {
        self.reduce_now(Product)
    }

    /// The products along `axis`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.product_axis(1)?.to_vec()?, [3, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, or the device lacks `T` or fails.
    #[doc(alias = "prod")]
    pub fn product_axis(&self, axis: usize) -> Result<Buffer<T, D>> {
        self.map_reduce_axis(Product, axis, |x| x)
    }

    /// The least element, or NaN if any is.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?.min()?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no elements, or the device lacks `T` or fails.
    #[doc(alias = "amin")]
    pub fn min(&self) -> Result<T> {
        self.reduce_now(Min)
    }

    /// The least elements along `axis`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.min_axis(1)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, it is empty, or the device lacks `T` or fails.
    #[doc(alias = "amin")]
    pub fn min_axis(&self, axis: usize) -> Result<Buffer<T, D>> {
        self.map_reduce_axis(Min, axis, |x| x)
    }

    /// The greatest element, or NaN if any is.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?.max()?, 4);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no elements, or the device lacks `T` or fails.
    #[doc(alias = "amax")]
    pub fn max(&self) -> Result<T> {
        self.reduce_now(Max)
    }

    /// The greatest elements along `axis`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.max_axis(1)?.to_vec()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, it is empty, or the device lacks `T` or fails.
    #[doc(alias = "amax")]
    pub fn max_axis(&self, axis: usize) -> Result<Buffer<T, D>> {
        self.map_reduce_axis(Max, axis, |x| x)
    }

    /// The row-major position of the first NaN, or else of the first least element.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?.argmin()?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no elements, or the device lacks `T` or fails.
    pub fn argmin(&self) -> Result<usize> {
        Ok(self.reduce_now(ArgMin)? as usize)
    }

    /// The positions of the least elements along `axis`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.argmin_axis(1)?.to_vec()?, [1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, it is empty, or the device lacks `T` or fails.
    pub fn argmin_axis(&self, axis: usize) -> Result<Buffer<i64, D>> {
        self.map_reduce_axis(ArgMin, axis, |x| x)
    }

    /// The row-major position of the first NaN, or else of the first greatest element.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?.argmax()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no elements, or the device lacks `T` or fails.
    pub fn argmax(&self) -> Result<usize> {
        Ok(self.reduce_now(ArgMax)? as usize)
    }

    /// The positions of the greatest elements along `axis`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.argmax_axis(1)?.to_vec()?, [0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, it is empty, or the device lacks `T` or fails.
    pub fn argmax_axis(&self, axis: usize) -> Result<Buffer<i64, D>> {
        self.map_reduce_axis(ArgMax, axis, |x| x)
    }

    /// The sum of the products of matching elements.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 4])?;
    /// assert_eq!(x.dot(&x)?, 26);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes are not equal or the contexts differ, or the device lacks `T` or fails.
    #[doc(alias = "inner")]
    pub fn dot(&self, b: &(impl AsView<T, D> + ?Sized)) -> Result<T> {
        let b = b.as_view();
        let operands = operands!("take a dot product"; self => T, b => T);
        if !self.shape().iter().eq(b.shape()) {
            return Err(operands.shape_error("equal shapes"));
        }
        operands.reduce_now::<Sum, T, _>(Arg::<T, 0>::NEW * Arg::<T, 1>::NEW)
    }

    /// The dot products along `axis`, after broadcasting. Along axis 1 of a matrix, with a vector,
    /// this is their product.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.dot_axis(&x, 1)?.to_vec()?, [10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zip_map_reduce_axis`](Self::zip_map_reduce_axis).
    #[doc(alias = "vecdot")]
    pub fn dot_axis(&self, b: &(impl AsView<T, D> + ?Sized), axis: usize) -> Result<Buffer<T, D>> {
        self.zip_map_reduce_axis(b, Sum, axis, |a, b| a * b)
    }
}

fn scalar<T: Number, D: Compute>(result: Buffer<T, D>) -> Result<Scalar<T, D>> {
    Ok(Scalar::from_buffer(result)?)
}

/// Completes "cannot …".
#[inline]
const fn verb(op: ReduceOp) -> &'static str {
    match op {
        ReduceOp::Sum => "take a sum",
        ReduceOp::Product => "take a product",
        ReduceOp::Min => "take a min",
        ReduceOp::Max => "take a max",
        ReduceOp::ArgMin => "take an argmin",
        ReduceOp::ArgMax => "take an argmax",
    }
}
