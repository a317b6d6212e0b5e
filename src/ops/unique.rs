//! The distinct values.

use super::fibres::reshaped;
use super::indexing::extract;
use super::order::sort;
use crate::buffer::{AsView, Buffer};
use crate::compute::{Compute, Number};
use crate::element::Bool;
use crate::error::Result;

/// The distinct elements of `x`, in ascending order. The two zeros count as one, as do all NaNs.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[7, 2, 7, 2])?;
/// assert_eq!(ops::unique(&x)?.to_vec()?, [2, 7]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Only as [every operation](super). It waits for the count.
#[doc(alias = "unique_values")]
pub fn unique<T: Number, D: Compute>(x: &(impl AsView<T, D> + ?Sized)) -> Result<Buffer<T, D>> {
    let x = x.as_view();
    let sorted = sort(&reshaped(&x, &[x.len()], &mut None)?, 0)?;
    let mut is_first = Buffer::full(x.device(), sorted.shape(), Bool::from(true))?;
    if let Some(last) = sorted.len().checked_sub(1) {
        sorted.view().slice(0, 1..)?.zip_map_into(
            &sorted.view().slice(0, ..last)?,
            &mut is_first.view_mut().slice(0, 1..)?,
            |value, before| value.ne(before) & before.eq(before),
        )?;
    }
    extract(&sorted, &is_first)
}
