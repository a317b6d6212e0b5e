//! Images: pixels in a layout that only the device knows, which kernels address by
//! coordinate and can sample with filtering.
//!
//! An [`Image`] is a CUDA array or an OpenCL image object. It has no address, so it has
//! no views and no DLPack form: copy it to a [`Buffer`](crate::Buffer) for those.

mod descriptor;
mod device;
mod owned;
mod pitch;
mod pixel;

pub use descriptor::ImageDescriptor;
pub use device::ImageDevice;
pub use owned::Image;
pub use pitch::Pitch;
pub use pixel::{Channel, Pixel};
