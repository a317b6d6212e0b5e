//! Element-wise operations: one fused pass over one to four inputs.

use super::operands::operands;
use crate::buffer::{AsView, AsViewMut, Buffer, BufferRef};
use crate::compute::expr::Input;
use crate::compute::{Compute, Expr, Node, Primitive};
use crate::error::Result;

/// What a closure receives for input number `SLOT`, from 0. Name it to pass a closure on to `map`.
pub type Arg<T, const SLOT: usize> = Expr<T, Input<T, SLOT>>;

/// # Element-wise operations
///
/// Each takes a closure that builds an [`Expr`], and runs it as one pass with no temporaries.
/// Operands may have any strides and element types, and broadcast as in NumPy.
impl<T: Primitive, D: Compute> BufferRef<T, D> {
    /// Applies `f` to each element, into a new contiguous buffer.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1.0f32, 4.0, 9.0])?;
    /// assert_eq!(x.map(|x| x.sqrt() + 1.0)?.to_vec()?, [2.0, 3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out, or the device lacks a type that `f` uses or cannot compile it.
    pub fn map<U: Primitive, N: Node>(
        &self,
        f: impl FnOnce(Arg<T, 0>) -> Expr<U, N>,
    ) -> Result<Buffer<U, D>> {
        let expr = f(Arg::NEW);
        operands!("map a buffer"; self => T).map(expr)
    }

    /// Applies `f` to each element, into `out`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// # let mut out = Buffer::<i32, _>::zeros(x.device(), &[2])?;
    /// x.map_into(&mut out, |x| x * 10)?;
    /// assert_eq!(out.to_vec()?, [10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zip_map_into`](Self::zip_map_into).
    pub fn map_into<U: Primitive, N: Node>(
        &self,
        out: &mut (impl AsViewMut<U, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>) -> Expr<U, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW);
        operands!("map a buffer"; self => T).map_into(&mut out.as_view_mut(), expr)
    }

    /// Replaces each element by `f` of it.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// x.map_in_place(|x| x * 10)?;
    /// assert_eq!(x.to_vec()?, [10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`map`](Self::map).
    pub fn map_in_place<N: Node>(&mut self, f: impl FnOnce(Arg<T, 0>) -> Expr<T, N>) -> Result<()> {
        let expr = f(Arg::NEW);
        let operands = operands!("map a buffer"; self => T);
        // SAFETY: `self` is borrowed exclusively, and is the first input.
        unsafe { operands.evaluate(self.region(), true, expr) }
    }

    /// Applies `f` to each pair of elements, into a new contiguous buffer.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let cpu = Cpu::new();
    /// let pixels = Buffer::from_slice(&cpu, &[10u8, 20, 30, 40])?.into_shape(&[2, 2])?;
    /// let gains = Buffer::from_slice(&cpu, &[0.5f32, 2.0])?;
    /// let scaled = pixels.zip_map(&gains, |pixel, gain| pixel.cast::<f32>() * gain)?;
    /// assert_eq!(scaled.to_vec()?, [5.0, 40.0, 15.0, 80.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast or the operands are in different contexts, and as
    /// [`map`](Self::map).
    pub fn zip_map<B: Primitive, U: Primitive, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>) -> Expr<U, N>,
    ) -> Result<Buffer<U, D>> {
        let expr = f(Arg::NEW, Arg::NEW);
        let b = b.as_view();
        operands!("zip buffers"; self => T, b => B).map(expr)
    }

    /// Applies `f` to each pair of elements, into `out`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// # let mut out = Buffer::<i32, _>::zeros(x.device(), &[2])?;
    /// x.zip_map_into(&x, &mut out, |a, b| a * b)?;
    /// assert_eq!(out.to_vec()?, [1, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an input does not broadcast to the shape of `out`, the operands are in different
    /// contexts, or the device cannot run `f`. `out` is then untouched.
    pub fn zip_map_into<B: Primitive, U: Primitive, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        out: &mut (impl AsViewMut<U, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>) -> Expr<U, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW, Arg::NEW);
        let b = b.as_view();
        operands!("zip buffers"; self => T, b => B).map_into(&mut out.as_view_mut(), expr)
    }

    /// Replaces each element by `f` of it and the matching element of `b`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let cpu = Cpu::new();
    /// let mut x = Buffer::from_slice(&cpu, &[1.0f32, 3.0])?;
    /// let total = x.reduce(reduce::Sum)?; // stays on the device
    /// x.zip_map_in_place(&total, |x, total| x / total)?;
    /// assert_eq!(x.to_vec()?, [0.25, 0.75]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`zip_map_into`](Self::zip_map_into), with `self` as the output.
    pub fn zip_map_in_place<B: Primitive, N: Node>(
        &mut self,
        b: &(impl AsView<B, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>) -> Expr<T, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW, Arg::NEW);
        let b = b.as_view();
        let operands = operands!("zip buffers"; self => T, b => B);
        // SAFETY: `self` is borrowed exclusively, and is the first input.
        unsafe { operands.evaluate(self.region(), true, expr) }
    }

    /// [`zip_map`](Self::zip_map) for three inputs.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.zip_map3(&x, &x, |a, b, c| a * b + c)?.to_vec()?, [2, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `zip_map`.
    pub fn zip_map3<B: Primitive, C: Primitive, U: Primitive, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        c: &(impl AsView<C, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>, Arg<C, 2>) -> Expr<U, N>,
    ) -> Result<Buffer<U, D>> {
        let expr = f(Arg::NEW, Arg::NEW, Arg::NEW);
        let (b, c) = (b.as_view(), c.as_view());
        operands!("zip buffers"; self => T, b => B, c => C).map(expr)
    }

    /// [`zip_map_into`](Self::zip_map_into) for three inputs.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// # let mut out = Buffer::<i32, _>::zeros(x.device(), &[2])?;
    /// x.zip_map3_into(&x, &x, &mut out, |a, b, c| a * b + c)?;
    /// assert_eq!(out.to_vec()?, [2, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `zip_map_into`.
    pub fn zip_map3_into<B: Primitive, C: Primitive, U: Primitive, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        c: &(impl AsView<C, D> + ?Sized),
        out: &mut (impl AsViewMut<U, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>, Arg<C, 2>) -> Expr<U, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW, Arg::NEW, Arg::NEW);
        let (b, c) = (b.as_view(), c.as_view());
        operands!("zip buffers"; self => T, b => B, c => C).map_into(&mut out.as_view_mut(), expr)
    }

    /// [`zip_map_in_place`](Self::zip_map_in_place) for three inputs.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// let y = Buffer::from_slice(x.device(), &[3, 4])?;
    /// x.zip_map3_in_place(&y, &y, |a, b, c| a + b * c)?;
    /// assert_eq!(x.to_vec()?, [10, 18]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `zip_map_in_place`.
    pub fn zip_map3_in_place<B: Primitive, C: Primitive, N: Node>(
        &mut self,
        b: &(impl AsView<B, D> + ?Sized),
        c: &(impl AsView<C, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>, Arg<C, 2>) -> Expr<T, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW, Arg::NEW, Arg::NEW);
        let (b, c) = (b.as_view(), c.as_view());
        let operands = operands!("zip buffers"; self => T, b => B, c => C);
        // SAFETY: `self` is borrowed exclusively, and is the first input.
        unsafe { operands.evaluate(self.region(), true, expr) }
    }

    /// [`zip_map`](Self::zip_map) for four inputs.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.zip_map4(&x, &x, &x, |a, b, c, d| a * b + c * d)?.to_vec()?, [2, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `zip_map`.
    pub fn zip_map4<B: Primitive, C: Primitive, E: Primitive, U: Primitive, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        c: &(impl AsView<C, D> + ?Sized),
        d: &(impl AsView<E, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>, Arg<C, 2>, Arg<E, 3>) -> Expr<U, N>,
    ) -> Result<Buffer<U, D>> {
        let expr = f(Arg::NEW, Arg::NEW, Arg::NEW, Arg::NEW);
        let (b, c, d) = (b.as_view(), c.as_view(), d.as_view());
        operands!("zip buffers"; self => T, b => B, c => C, d => E).map(expr)
    }

    /// [`zip_map_into`](Self::zip_map_into) for four inputs.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// # let mut out = Buffer::<i32, _>::zeros(x.device(), &[2])?;
    /// x.zip_map4_into(&x, &x, &x, &mut out, |a, b, c, d| a * b + c * d)?;
    /// assert_eq!(out.to_vec()?, [2, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `zip_map_into`.
    pub fn zip_map4_into<B: Primitive, C: Primitive, E: Primitive, U: Primitive, N: Node>(
        &self,
        b: &(impl AsView<B, D> + ?Sized),
        c: &(impl AsView<C, D> + ?Sized),
        d: &(impl AsView<E, D> + ?Sized),
        out: &mut (impl AsViewMut<U, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>, Arg<C, 2>, Arg<E, 3>) -> Expr<U, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW, Arg::NEW, Arg::NEW, Arg::NEW);
        let (b, c, d) = (b.as_view(), c.as_view(), d.as_view());
        operands!("zip buffers"; self => T, b => B, c => C, d => E)
            .map_into(&mut out.as_view_mut(), expr)
    }

    /// [`zip_map_in_place`](Self::zip_map_in_place) for four inputs.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// let y = Buffer::from_slice(x.device(), &[3, 4])?;
    /// x.zip_map4_in_place(&y, &y, &y, |a, b, c, d| a * b + c * d)?;
    /// assert_eq!(x.to_vec()?, [12, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `zip_map_in_place`.
    pub fn zip_map4_in_place<B: Primitive, C: Primitive, E: Primitive, N: Node>(
        &mut self,
        b: &(impl AsView<B, D> + ?Sized),
        c: &(impl AsView<C, D> + ?Sized),
        d: &(impl AsView<E, D> + ?Sized),
        f: impl FnOnce(Arg<T, 0>, Arg<B, 1>, Arg<C, 2>, Arg<E, 3>) -> Expr<T, N>,
    ) -> Result<()> {
        let expr = f(Arg::NEW, Arg::NEW, Arg::NEW, Arg::NEW);
        let (b, c, d) = (b.as_view(), c.as_view(), d.as_view());
        let operands = operands!("zip buffers"; self => T, b => B, c => C, d => E);
        // SAFETY: `self` is borrowed exclusively, and is the first input.
        unsafe { operands.evaluate(self.region(), true, expr) }
    }

    /// Converts each element to `U`, as [`Expr::cast`] does, into a new contiguous buffer.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.cast::<f32>()?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`map`](Self::map).
    #[doc(alias = "astype", alias = "to")]
    pub fn cast<U: Primitive>(&self) -> Result<Buffer<U, D>> {
        operands!("cast a buffer"; self => T).map(Arg::<T, 0>::NEW.cast())
    }
}
