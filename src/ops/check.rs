//! The checks that operations share. An `operation` completes "cannot …".

use std::fmt::Display;

use crate::device::Device;
use crate::error::{Error, Result};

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
