//! Operations that go by indices, masks or bins.

mod bins;
mod bounds;
mod mask;
mod scatter;
mod scatter_cpu;
mod search_cpu;
mod take;

pub use bins::{Side, bincount, searchsorted, searchsorted_into};
pub use mask::{extract, nonzero};
pub use scatter::{scatter, scatter_add};
pub use take::{take, take_along_axis, take_along_axis_into, take_into, take_or, take_or_into};
