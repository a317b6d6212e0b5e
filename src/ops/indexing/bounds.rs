//! Finds an index that is out of range.

use crate::buffer::BufferRef;
use crate::compute::reduce::Max;
use crate::compute::{Compute, Integer};
use crate::error::{Error, Result};

/// One more than the greatest index, or 0. A negative index counts as greater than any length.
pub(super) fn reach<I: Integer, D: Compute>(indices: &BufferRef<I, D>) -> Result<u128> {
    if indices.is_empty() {
        return Ok(0);
    }
    let greatest = indices.map_reduce(Max, |index| index.cast::<u64>())?;
    Ok(u128::from(greatest.get()?) + 1)
}

/// The index that gave this [`reach`].
pub(super) fn furthest<I: Integer>(reach: u128) -> i128 {
    match I::min_value() < I::zero() {
        true => ((reach - 1) as i64).into(),
        false => reach as i128 - 1,
    }
}

/// Waits for the indices, and fails unless all are within `axis` of `shape`.
pub(super) fn check_indices<I: Integer, D: Compute>(
    operation: &str,
    indices: &BufferRef<I, D>,
    shape: &[usize],
    axis: usize,
) -> Result<()> {
    let (reach, len) = (reach(indices)?, shape[axis]);
    if reach <= len as u128 {
        return Ok(());
    }
    Err(Error::invalid(
        operation,
        format_args!("an index is {}", furthest::<I>(reach)),
        format_args!("one in 0..{len}, for axis {axis} of shape {shape:?}"),
    ))
}
