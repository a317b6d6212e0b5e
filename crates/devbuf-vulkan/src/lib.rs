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

/// Lets `vulkan` and `vulkan_host` parse as devices, `auto` choose a Vulkan GPU, and an `AnyBuffer` import
/// Vulkan tensors, from Python too. It opens no driver.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// devbuf_vulkan::register()?;
/// let device: AnyDevice = "vulkan:0".parse()?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If another crate has registered those names.
pub fn register() -> devbuf::Result<()> {
    devbuf::register::<Vulkan>().and(devbuf::register::<VulkanHost>())
}
