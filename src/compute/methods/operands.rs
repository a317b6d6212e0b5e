//! Checks the operands of an expression and hands them to the device as a [`Task`].
//!
//! Only the thin methods at the top are compiled for each expression.

use std::ptr::NonNull;

use smallvec::SmallVec;

use crate::buffer::{Buffer, BufferRef, Scalar};
use crate::compute::expr::{MAX_INPUTS, Reads};
use crate::compute::ir::{ReduceOp, Type};
use crate::compute::{Compute, Expr, Node, Number, Primitive, Reduction, Task};
use crate::device::{Device, Layout, Region};
use crate::error::{Error, Result};
use crate::layout::{PerAxis, broadcast_shapes, per_axis};

type Run<'a, D> = &'a dyn Fn(&D, &Task<'_, D>) -> Result<()>;

/// The inputs of one call, each with the type of its elements.
pub(super) struct Operands<'a, D: Device> {
    /// Completes "cannot …" in errors.
    pub(super) operation: &'static str,
    pub(super) regions: &'a [Region<'a, D>],
    pub(super) types: &'a [Type],
}

/// Makes [`Operands`] of some [`BufferRef`]s and their element types.
macro_rules! operands {
    ($operation:expr; $($input:expr => $ty:ty),+) => {
        $crate::compute::methods::operands::Operands {
            operation: $operation,
            regions: &[$($input.region()),+],
            types: &[$($crate::compute::ir::Type::of::<$ty>()),+],
        }
    };
}

pub(super) use operands;

impl<D: Compute> Operands<'_, D> {
    #[inline]
    pub(super) fn map<U: Primitive, N: Node>(&self, expr: Expr<U, N>) -> Result<Buffer<U, D>> {
        let shape = self.common_shape()?;
        // SAFETY: `map_into` writes every element, and the buffer is dropped if it fails.
        let mut out = unsafe { Buffer::uninit(self.regions[0].device(), &shape) }?;
        self.map_into(&mut out, expr)?;
        Ok(out)
    }

    #[inline]
    pub(super) fn map_into<U: Primitive, N: Node>(
        &self,
        out: &mut BufferRef<U, D>,
        expr: Expr<U, N>,
    ) -> Result<()> {
        // SAFETY: `out` is borrowed exclusively, so it is writable and apart from the inputs.
        unsafe { self.evaluate(out.region(), false, expr) }
    }

    /// # Safety
    /// `out` holds `U`s and is exclusive to the caller. It shares no element with an input,
    /// except that it is the first one if `in_place`.
    #[inline]
    pub(super) unsafe fn evaluate<U: Primitive, N: Node>(
        &self,
        out: Region<'_, D>,
        in_place: bool,
        expr: Expr<U, N>,
    ) -> Result<()> {
        self.check(N::READS, out.device())?;
        // SAFETY: `submit` makes the task for this output, and `check` matched it to `expr`.
        let run: Run<'_, D> = &|device, task| unsafe { device.evaluate(&expr, task) };
        self.submit(out.layout().shape(), out, None, in_place, run)
    }

    pub(super) fn reduce<R: Reduction, U: Number, N: Node>(
        &self,
        axis: Option<usize>,
        expr: Expr<U, N>,
    ) -> Result<Buffer<R::Output<U>, D>> {
        // SAFETY: `reduce_with` makes the task for this reduction, and matches it to `expr`.
        let run: Run<'_, D> = &|device, task| unsafe { device.reduce::<R, U, N>(&expr, task) };
        self.reduce_with(R::OP, axis, N::READS, run)
    }

    /// Reduces everything, and waits for the result. The inputs have one shape.
    #[inline]
    pub(super) fn reduce_now<R: Reduction, U: Number, N: Node>(
        &self,
        expr: Expr<U, N>,
    ) -> Result<R::Output<U>> {
        #[repr(align(64))]
        struct Aligned<T>(T);

        let (first, mut result) = (self.regions[0], Aligned(<R::Output<U>>::default()));
        let address = NonNull::from(&mut result.0).cast();
        // SAFETY: `result` outlives the storage, and is read only after that is dropped.
        let storage = unsafe { first.device().wrap_host(address, size_of::<R::Output<U>>()) };
        // A device that works on host memory can do without allocating its result.
        let Some(storage) = storage.filter(|_| !first.layout().is_empty()) else {
            return Scalar::from_buffer(self.reduce::<R, U, N>(None, expr)?)?.get();
        };
        self.check(N::READS, first.device())?;
        let layout = Layout::single::<R::Output<U>>();
        // SAFETY: the storage is this one element, and the task is made for this reduction.
        unsafe {
            let output = Region::new(first.device(), &storage, &layout);
            first
                .device()
                .reduce::<R, U, N>(&expr, &self.task(self.regions, output, None, false))?;
        }
        drop(storage);
        Ok(result.0)
    }

    #[inline]
    fn task<'t>(
        &'t self,
        inputs: &'t [Region<'t, D>],
        output: Region<'t, D>,
        axis: Option<usize>,
        in_place: bool,
    ) -> Task<'t, D> {
        Task {
            inputs,
            input_types: self.types,
            output,
            axis,
            in_place,
        }
    }

    fn reduce_with<Out: Number>(
        &self,
        op: ReduceOp,
        axis: Option<usize>,
        reads: Reads,
        run: Run<'_, D>,
    ) -> Result<Buffer<Out, D>> {
        let device = self.regions[0].device();
        self.check(reads, device)?;
        let shape = self.common_shape()?;
        let (kept, is_empty) = reduced_shape(self.operation, &shape, axis)?;
        let identity = match op {
            _ if !is_empty => None,
            ReduceOp::Sum => Some(Out::zero()),
            ReduceOp::Product => Some(Out::one()),
            _ => return Err(nothing_to_choose(self.operation, &shape, axis)),
        };
        // SAFETY: either arm writes every element, and the buffer is dropped if it fails.
        let mut out = unsafe { Buffer::uninit(device, &kept) }?;
        match identity {
            Some(identity) => out.fill(identity)?,
            None => self.submit(&shape, out.region(), axis, false, run)?,
        }
        Ok(out)
    }

    #[inline]
    fn check(&self, reads: Reads, device: &D) -> Result<()> {
        let mut offered = Reads::INDEX;
        for (slot, (region, &ty)) in self.regions.iter().zip(self.types).enumerate() {
            offered = offered.and(Reads::input(slot, ty));
            if !region.device().same_context(device) {
                return Err(Error::mismatch(
                    self.operation,
                    format_args!(
                        "an operand is in another context, on {}",
                        region.device().id()
                    ),
                    format_args!("all in one context on {}", device.id()),
                ));
            }
        }
        // Running it would read an input that is missing, or has another type.
        if !reads.is_within(offered) {
            return Err(Error::invalid(
                self.operation,
                "the expression uses an argument of another closure",
                "only its own arguments",
            ));
        }
        Ok(())
    }

    /// The shape that all the inputs broadcast to, by NumPy's rules.
    fn common_shape(&self) -> Result<PerAxis<usize>> {
        let mut common = per_axis(self.regions[0].layout().shape());
        for region in &self.regions[1..] {
            common = broadcast_shapes(&common, region.layout().shape())
                .ok_or_else(|| self.shape_error("trailing axes that are equal or 1"))?;
        }
        Ok(common)
    }

    /// Broadcasts the inputs to `shape` and runs the task, unless there is nothing to write.
    #[inline]
    fn submit(
        &self,
        shape: &[usize],
        output: Region<'_, D>,
        axis: Option<usize>,
        in_place: bool,
        run: Run<'_, D>,
    ) -> Result<()> {
        let run = |inputs: &[Region<'_, D>]| {
            if output.layout().is_empty() {
                return Ok(());
            }
            run(output.device(), &self.task(inputs, output, axis, in_place))
        };
        // Element by element, since `==` on slices is a call to `memcmp`.
        if self
            .regions
            .iter()
            .all(|region| region.layout().shape().iter().eq(shape))
        {
            run(self.regions)
        } else {
            self.with_broadcast(shape, &run)
        }
    }

    fn with_broadcast(
        &self,
        shape: &[usize],
        run: &dyn Fn(&[Region<'_, D>]) -> Result<()>,
    ) -> Result<()> {
        let mut layouts = SmallVec::<[Layout; MAX_INPUTS]>::new();
        for region in self.regions {
            let fits = |(&own, &len): (&usize, &usize)| own == len || own == 1;
            let own = region.layout().shape();
            if own.len() > shape.len() || !own.iter().rev().zip(shape.iter().rev()).all(fits) {
                return Err(
                    self.shape_error(&format!("each to broadcast to the output's, {shape:?}"))
                );
            }
            layouts.push(region.layout().broadcast(shape)?);
        }
        let regions = self.regions.iter().zip(&layouts).map(|(region, layout)| {
            // SAFETY: broadcasting reaches no element that the region did not.
            unsafe { Region::new(region.device(), region.storage(), layout) }
        });
        run(&regions.collect::<SmallVec<[_; MAX_INPUTS]>>())
    }

    #[cold]
    pub(super) fn shape_error(&self, expected: &str) -> Error {
        let shapes = self
            .regions
            .iter()
            .map(|region| format!("{:?}", region.layout().shape()));
        let shapes = shapes.collect::<Vec<_>>();
        let found = match shapes.split_last() {
            Some((last, rest @ [_, ..])) => {
                format!("the shapes are {} and {last}", rest.join(", "))
            }
            _ => format!("the shape is {}", shapes.concat()),
        };
        Error::invalid(self.operation, found, expected)
    }
}

/// The shape of a reduction's result, and whether each of its elements combines nothing.
fn reduced_shape(
    operation: &str,
    shape: &[usize],
    axis: Option<usize>,
) -> Result<(PerAxis<usize>, bool)> {
    match axis {
        None => Ok((PerAxis::new(), shape.contains(&0))),
        Some(axis) if axis < shape.len() => {
            let mut kept = per_axis(shape);
            let len = kept.remove(axis);
            Ok((kept, len == 0))
        }
        Some(axis) => Err(Error::invalid(
            operation,
            format_args!("the axis is {axis}"),
            format_args!("less than the rank, {}", shape.len()),
        )),
    }
}

#[cold]
fn nothing_to_choose(operation: &str, shape: &[usize], axis: Option<usize>) -> Error {
    let found = match axis {
        Some(axis) => format!("axis {axis} of shape {shape:?} is empty"),
        None => format!("shape {shape:?} is empty"),
    };
    Error::invalid(operation, found, "at least one element")
}
