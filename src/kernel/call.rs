//! A kernel's arguments, once they are known to fit it and each other.

use std::fmt::Display;

use super::argument::Argument;
use super::fault::{Failure, Fault};
use super::signature::{Kind, MAX_PARAMETERS, Parameter, Signature};
use crate::buffer::RawBuffer;
use crate::device::{Device, Layout};
use crate::error::{Error, Result};
use crate::layout::{PerAxis, broadcast_shapes, per_axis};

/// Each argument has its parameter's format, rank and rights, and all are in one context.
/// Elements and rows broadcast to `shape`, and those that are written have exactly that.
pub(super) struct Call<'a, D: Device> {
    pub(super) signature: &'static Signature,
    pub(super) arguments: &'a [Argument<'a, D>],
    /// That of the first output.
    pub(super) device: &'a D,
    /// One instance runs for each index.
    pub(super) shape: PerAxis<usize>,
    /// The number of instances, which fits an `isize`.
    pub(super) len: usize,
}

impl<'a, D: Device> Call<'a, D> {
    /// The exclusive borrow keeps the outputs from any other launch.
    #[inline]
    pub(super) fn new(
        signature: &'static Signature,
        arguments: &'a mut [Argument<'_, D>],
    ) -> Result<Self> {
        let pairs = || signature.parameters.iter().zip(&*arguments);
        let fits = |(parameter, argument): (&Parameter, &Argument<'_, D>)| {
            parameter.format == argument.format
                && (parameter.kind == Kind::Scalar) == argument.view.is_none()
                && parameter.kind.is_written() == argument.is_writable
        };
        assert!(
            arguments.len() == signature.parameters.len()
                && arguments.len() <= MAX_PARAMETERS
                && pairs().all(fits),
            "the arguments are not those of the kernel's signature"
        );
        let output = arguments
            .iter()
            .filter(|argument| argument.is_writable)
            .find_map(|argument| argument.view.as_ref());
        let device = output.expect("a kernel has an output").device();
        let mut call = Self {
            signature,
            arguments,
            device,
            shape: PerAxis::new(),
            len: 0,
        };
        call.check_each()?;
        call.settle_shape()?;
        Ok(call)
    }

    /// The parameters that are no scalars, with their positions.
    #[inline]
    pub(super) fn views(
        &self,
    ) -> impl Iterator<Item = (usize, &'static Parameter, &'a RawBuffer<D>)> + use<'a, D> {
        let pairs = self
            .signature
            .parameters
            .iter()
            .zip(self.arguments)
            .enumerate();
        pairs.filter_map(|(slot, (parameter, argument))| {
            Some((slot, parameter, argument.view.as_ref()?))
        })
    }

    /// The length of an axis that an instance indexes.
    pub(super) fn own_len(&self, slot: usize, axis: usize) -> usize {
        let shape = self.arguments[slot]
            .view
            .as_ref()
            .map_or(&[][..], |view| view.layout.shape());
        shape[shape.len() - self.signature.parameters[slot].kind.own_rank() + axis]
    }

    #[inline]
    fn check_each(&self) -> Result<()> {
        for (_, &Parameter { name, kind, .. }, view) in self.views() {
            if !view.device().same_context(self.device) {
                return Err(Error::mismatch(
                    self.operation(),
                    format_args!("`{name}` is in another context, on {}", view.device().id()),
                    format_args!("all in one context on {}", self.device.id()),
                ));
            }
            let (shape, rank) = (view.layout.shape(), kind.own_rank());
            if !kind.is_divided() && shape.len() != rank {
                return Err(self.shape_error(name, shape, format_args!("rank {rank}")));
            }
            if shape.len() < rank {
                return Err(self.shape_error(name, shape, "a last axis for its rows"));
            }
        }
        Ok(())
    }

    /// An output sets the shape. With none, it is what the inputs broadcast to.
    #[inline]
    fn settle_shape(&mut self) -> Result<()> {
        let views = || self.views().filter(|view| view.1.kind.is_divided());
        let output = views().find(|view| view.1.kind.is_written());
        let mut shape =
            per_axis(output.map_or(&[][..], |(_, it, view)| outer_shape(it.kind, &view.layout)));
        for (_, &Parameter { name, kind, .. }, view) in views() {
            let own = outer_shape(kind, &view.layout);
            if own.iter().eq(&shape) {
                continue;
            }
            let common = broadcast_shapes(own, &shape);
            let but_last = if kind.is_element() {
                ""
            } else {
                ", but for its last axis,"
            };
            shape = match (output, common) {
                (None, Some(common)) => common,
                (None, None) => {
                    let expected = format_args!(
                        "it{but_last} to broadcast with {shape:?}, from the parameters before it"
                    );
                    return Err(self.shape_error(name, view.layout.shape(), expected));
                }
                (Some(_), Some(common)) if common == shape && !kind.is_written() => continue,
                (Some((_, output, _)), _) => {
                    let verb = if kind.is_written() {
                        "be"
                    } else {
                        "broadcast to"
                    };
                    let expected = format_args!(
                        "it{but_last} to {verb} {shape:?}, from the output `{}`",
                        output.name
                    );
                    return Err(self.shape_error(name, view.layout.shape(), expected));
                }
            };
        }
        let len = shape
            .iter()
            .try_fold(1isize, |product, &len| product.checked_mul(len as isize));
        self.len = match len {
            Some(len) => len as usize,
            None if shape.contains(&0) => 0,
            None => {
                let found = format_args!("the inputs broadcast to {shape:?}");
                return Err(Error::invalid(self.operation(), found, "fewer instances"));
            }
        };
        self.shape = shape;
        match self.signature.axes.checked_sub(1) {
            Some(axis) if axis >= self.shape.len() => {
                Err(self.error(Failure(Fault::Axis, axis as u64)))
            }
            _ => Ok(()),
        }
    }

    /// Completes "cannot …".
    fn operation(&self) -> String {
        format!("run the kernel `{}`", self.signature.name)
    }

    #[cold]
    fn shape_error(&self, name: &str, shape: &[usize], expected: impl Display) -> Error {
        Error::invalid(
            self.operation(),
            format_args!("`{name}` has shape {shape:?}"),
            expected,
        )
    }

    #[cold]
    pub(super) fn error(&self, Failure(fault, number): Failure) -> Error {
        let index = match number as i64 {
            signed @ ..0 => format!("{number} ({signed} as a signed number)"),
            _ => number.to_string(),
        };
        let (found, expected) = match fault {
            Fault::Index { slot, axis } => {
                let Parameter { name, kind, .. } = self.signature.parameters[slot];
                let along = if kind.own_rank() > 1 {
                    format!(" on axis {axis}")
                } else {
                    String::new()
                };
                (
                    format!("the index into `{name}`{along} is {index}"),
                    format!("less than its length, {}", self.own_len(slot, axis)),
                )
            }
            Fault::Local(len) => (
                format!("the index into a fixed array is {index}"),
                format!("less than its length, {len}"),
            ),
            Fault::Axis => (
                format!("the axis of `position` is {index}"),
                format!(
                    "less than the rank of the instances, whose shape is {:?}",
                    self.shape
                ),
            ),
            Fault::Step => ("the step of a range is 0".into(), "at least 1".into()),
        };
        Error::invalid(self.operation(), found, expected)
    }
}

/// The axes that are divided among the instances.
#[inline]
pub(super) fn outer_shape(kind: Kind, layout: &Layout) -> &[usize] {
    &layout.shape()[..layout.rank() - kind.own_rank()]
}

/// The elements from one instance's part to the next's, along `axis` of the instances' `rank`.
#[inline]
pub(super) fn outer_stride(kind: Kind, layout: &Layout, axis: usize, rank: usize) -> isize {
    let own = outer_shape(kind, layout);
    match (axis + own.len()).checked_sub(rank) {
        Some(axis) if own[axis] != 1 => layout.strides()[axis],
        _ => 0,
    }
}
