//! CUDA arrays as images, and the surfaces and textures through which kernels reach them.

mod array;
mod binding;
mod copy;
mod device;
mod surface;
mod texture;

pub use device::ImageStorage;
pub use surface::Surface;
pub use texture::{AddressMode, Filter, Sampler, Texture};

static_assertions::assert_impl_all!(Surface<f32>: Send, Sync);
static_assertions::assert_impl_all!(Texture: Send, Sync);
