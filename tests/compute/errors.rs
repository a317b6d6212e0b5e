//! Bad operands give errors that name the cause, and change nothing.

use std::fmt::Debug;

use devbuf::prelude::*;

use crate::cases::shaped;

#[track_caller]
fn assert_invalid(result: Result<impl Debug>, message: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Invalid { .. }), "{error:?}");
    assert_eq!(error.to_string(), message);
}

pub fn shapes_that_do_not_broadcast_leave_the_output_untouched<D: Backend>(
    device: &D,
) -> Result<()> {
    let wide = Buffer::<f32, D>::zeros(device, &[2, 3])?;
    let mut pair = shaped(device, &[7.0f32, 8.0], &[2])?;
    assert_invalid(
        wide.zip_map(&pair, |a, b| a + b),
        "cannot zip buffers: the shapes are [2, 3] and [2], expected trailing axes that are equal or 1",
    );
    assert_invalid(
        wide.map_into(&mut pair, |a| a),
        "cannot map a buffer: the shape is [2, 3], expected each to broadcast to the output's, [2]",
    );
    assert_invalid(
        pair.zip_map_in_place(&Buffer::<f32, D>::zeros(device, &[2, 2])?, |a, b| a + b),
        "cannot zip buffers: the shapes are [2] and [2, 2], expected each to broadcast to the output's, [2]",
    );
    assert_invalid(
        pair.dot(&Buffer::zeros(device, &[1])?),
        "cannot take a dot product: the shapes are [2] and [1], expected equal shapes",
    );
    assert!(
        wide.map_into(&mut Buffer::zeros(device, &[0])?, |a| a)
            .is_err()
    );
    assert_eq!(pair.to_vec()?, [7.0, 8.0]);

    // Each operand is small enough, but not their product.
    let one = shaped(device, &[1.0f32], &[1])?;
    let (column, row) = (
        one.view().broadcast(&[1 << 40, 1])?,
        one.view().broadcast(&[1 << 40])?,
    );
    assert!(column.zip_map(&row, |a, b| a + b).is_err());
    assert!(
        column
            .zip_map_reduce(&row, reduce::Sum, |a, b| a + b)
            .is_err()
    );
    Ok(())
}

pub fn reductions_refuse_missing_axes_and_empty_extremes<D: Backend>(device: &D) -> Result<()> {
    let empty = Buffer::<i32, D>::zeros(device, &[2, 0])?;
    assert_invalid(
        empty.sum_axis(2),
        "cannot take a sum: the axis is 2, expected less than the rank, 2",
    );
    assert_invalid(
        empty.min(),
        "cannot take a min: shape [2, 0] is empty, expected at least one element",
    );
    assert_invalid(
        empty.argmax_axis(1),
        "cannot take an argmax: axis 1 of shape [2, 0] is empty, expected at least one element",
    );
    Ok(())
}

pub fn an_argument_of_another_closure_is_refused<D: Backend>(device: &D) -> Result<()> {
    let (wide, narrow) = (
        Buffer::<i64, D>::zeros(device, &[0])?,
        Buffer::<u8, D>::zeros(device, &[64])?,
    );
    let mut kept = None;
    wide.zip_map(&wide, |a, b| {
        kept = Some((a, b));
        a
    })?;
    let (first, second) = kept.unwrap();
    let reason =
        "the expression uses an argument of another closure, expected only its own arguments";
    assert_invalid(
        narrow.map(|_| first),
        &format!("cannot map a buffer: {reason}"),
    );
    assert_invalid(
        narrow.map_reduce(reduce::Sum, |_| second),
        &format!("cannot take a sum: {reason}"),
    );
    Ok(())
}
