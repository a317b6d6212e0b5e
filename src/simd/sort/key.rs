//! What can be sorted.

use crate::compute::Integer;

/// `i32` or `i64`.
pub(crate) trait Key: Integer {}

impl Key for i32 {}
impl Key for i64 {}
