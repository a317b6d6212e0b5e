//! One typed buffer for the CPU, CUDA and OpenCL.

mod backends;
pub mod compute;
pub mod device;
mod element;
mod error;
mod layout;

pub use element::{Bool, DType, DTypeCode, Element};
pub use error::{Error, Rejected, Result};
pub use layout::MAX_RANK;
