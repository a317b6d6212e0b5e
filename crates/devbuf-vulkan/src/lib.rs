#![doc = include_str!("../README.md")]
#![warn(missing_docs, missing_debug_implementations)]

mod adopt;
mod block;
mod context;
mod device;
mod dlpack;
mod error;
mod exports;
mod features;
mod gpu;
mod instance;
mod launcher;
mod native;
mod open;
mod pipeline;
mod queue;
mod spirv;
mod storage;
mod transfer;

/// The version of ash whose handles this crate exchanges.
pub use ash;
pub use block::TensorData;
pub use device::{Vulkan, VulkanHost};
pub use features::Features;
pub use storage::Storage;
