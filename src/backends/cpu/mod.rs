//! The host processor.

mod block;
mod compute;
mod copy;
mod device;
mod dlpack;
mod engine;
mod pool;
mod reduction;
mod slice;
mod storage;
mod threads;

pub use device::Cpu;
pub use storage::Storage;
