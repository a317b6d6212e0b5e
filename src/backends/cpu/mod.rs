//! The host processor.

mod block;
mod compute;
pub(crate) mod copy;
mod device;
mod dlpack;
pub(crate) mod engine;
mod pool;
mod reduction;
mod slice;
mod storage;
pub(crate) mod threads;

pub use device::Cpu;
pub use storage::Storage;
