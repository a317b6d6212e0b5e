//! Sorting and selecting. Elements become integer keys, so a device has only to sort those.

mod bitonic;
mod cpu;
mod keys;
mod radix;
mod rows;
mod select;
mod sort;

pub use select::top_k;
pub use sort::{argsort, argsort_into, sort, sort_by_key, sort_into};
pub(super) use {rows::sort_rows, sort::check_positions};
