//! The checks that operations share. An `operation` completes "cannot …".

use std::fmt::Display;

use crate::buffer::BufferRef;
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::broadcast_shapes;

/// The length of `axis`, if there is one.
pub(super) fn axis_len(operation: &str, shape: &[usize], axis: usize) -> Result<usize> {
    shape.get(axis).copied().ok_or_else(|| {
        let expected = format_args!("less than the rank of shape {shape:?}");
        Error::invalid(operation, format_args!("the axis is {axis}"), expected)
    })
}

pub(super) fn same_context<D: Device>(operation: &str, first: &D, others: &[&D]) -> Result<()> {
    match others.iter().find(|other| !other.same_context(first)) {
        None => Ok(()),
        Some(other) => Err(Error::mismatch(
            operation,
            format_args!("an operand is in another context, on {}", other.id()),
            format_args!("all in one context on {}", first.id()),
        )),
    }
}

pub(super) fn output_shape(operation: &str, found: &[usize], expected: &[usize]) -> Result<()> {
    match found.iter().eq(expected) {
        true => Ok(()),
        false => Err(shape_error(
            operation,
            "out",
            found,
            format_args!("{expected:?}"),
        )),
    }
}

/// Checks the operands of an operation along `axis`, whose result has the shape of `x`.
pub(super) fn like<T: Element, U: Element, D: Device>(
    operation: &str,
    x: &BufferRef<T, D>,
    axis: usize,
    out: &BufferRef<U, D>,
) -> Result<()> {
    axis_len(operation, x.shape(), axis)?;
    output_shape(operation, out.shape(), x.shape())?;
    same_context(operation, out.device(), &[x.device()])
}

pub(super) fn broadcasts(operation: &str, name: &str, shape: &[usize], to: &[usize]) -> Result<()> {
    match broadcast_shapes(shape, to).is_some_and(|common| *common == *to) {
        true => Ok(()),
        false => Err(shape_error(
            operation,
            name,
            shape,
            format_args!("it to broadcast to {to:?}"),
        )),
    }
}

#[cold]
pub(super) fn shape_error(
    operation: &str,
    name: &str,
    shape: &[usize],
    expected: impl Display,
) -> Error {
    let found = format_args!("`{name}` has shape {shape:?}");
    Error::invalid(operation, found, expected)
}
