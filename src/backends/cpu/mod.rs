//! The host processor.

mod block;
mod compute;
mod copy;
mod device;
mod dlpack;
mod pool;
mod prefetch;
mod slice;
mod storage;
mod threads;

pub use device::Cpu;
pub use storage::Storage;
