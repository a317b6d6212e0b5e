//! The trait that gives a device images.

use std::mem::MaybeUninit;

use super::{ImageDescriptor, Pitch};
use crate::device::{Device, Region};
use crate::error::Result;

/// A device that can hold an [`Image`](super::Image).
///
/// The image checks every shape, context and stride before it calls these methods.
///
/// # Safety
/// [`Device`]'s contract extends to image storages and to these methods: each touches only the
/// bytes that it is given, work takes effect in call order on each image and buffer, and
/// nothing is freed while queued work can touch it. A pitched copy that rewrote the gaps
/// between rows, for example, would race with their owner.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no images",
    note = "the shipped devices with images are `Cuda` and `OpenCl`"
)]
pub unsafe trait ImageDevice: Device {
    /// One image, released on drop.
    type ImageStorage: Send + Sync + 'static;

    /// The greatest depth, height and width of an image with `rank` axes, which is 1, 2 or 3.
    /// The limit for an axis that such an image lacks is ignored.
    ///
    /// # Errors
    /// If this particular device has no images, or fails.
    fn max_image_extent(&self, rank: usize) -> Result<[usize; 3]>;

    /// The greatest [`Pitch::row_bytes`] that copies accept for a buffer with gaps. With the
    /// default of 0, they are given only contiguous buffers.
    fn max_image_pitch(&self) -> usize {
        0
    }

    /// Allocates an image whose pixels are uninitialised.
    ///
    /// # Errors
    /// If the device lacks the format or the memory.
    fn allocate_image(&self, descriptor: &ImageDescriptor) -> Result<Self::ImageStorage>;

    /// Sets every byte of `image` to zero.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// This device value allocated `image`, which is exclusive to the caller.
    unsafe fn clear_image(&self, image: &Self::ImageStorage) -> Result<()>;

    /// Sets all of `image` from row-major `bytes`.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// As for [`clear_image`](Self::clear_image), and `bytes` is as long as the image.
    unsafe fn write_image(&self, image: &Self::ImageStorage, bytes: &[u8]) -> Result<()>;

    /// Fills all of `bytes` from `image` in row-major order, after queued work.
    ///
    /// Even on failure it stores no uninitialised byte in `bytes`.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// This device value allocated `image`, which is initialised and as long as `bytes`.
    unsafe fn read_image(
        &self,
        image: &Self::ImageStorage,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()>;

    /// Sets all of `image` from `source`.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// As for [`clear_image`](Self::clear_image). `source` is in this device's context, is
    /// initialised and is not being written. It has the image's shape and pixel size, and starts
    /// at a multiple of that size. `pitch` describes it, and is packed or within
    /// [`max_image_pitch`](Self::max_image_pitch).
    unsafe fn copy_to_image(
        &self,
        image: &Self::ImageStorage,
        source: Region<'_, Self>,
        pitch: Pitch,
    ) -> Result<()>;

    /// Sets all of `target` from `image`.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// This device value allocated `image`, which is initialised. `target` is writable and
    /// exclusive to the caller, and is placed as [`copy_to_image`](Self::copy_to_image)'s source is.
    unsafe fn copy_from_image(
        &self,
        image: &Self::ImageStorage,
        target: Region<'_, Self>,
        pitch: Pitch,
    ) -> Result<()>;
}
