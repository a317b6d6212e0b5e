//! Makes [`Cuda`] a device with images.

use std::ffi::c_void;
use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::{self, *};

use super::array::Array;
use super::copy::{Direction, Linear, Part};
use crate::buffer::Buffer;
use crate::cuda::device::{Cuda, Sealed as _};
use crate::device::{Access, Region};
use crate::error::Result;
use crate::image::{Image, ImageDescriptor, ImageDevice, Pitch, Pixel};

/// An array has no fill, so it is cleared from a buffer of zeros of at most this size.
const CLEARING_BYTES: usize = 4 << 20;

/// The CUDA array behind an [`Image`].
pub struct ImageStorage(pub(super) Arc<Array>);

impl fmt::Debug for ImageStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ImageStorage").field(&self.0.raw).finish()
    }
}

/// The limits on width, height and depth. They are a surface's, since any array can become one.
fn limits_of(rank: usize) -> &'static [CUdevice_attribute] {
    match rank {
        1 => &[CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH],
        2 => &[
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT,
        ],
        _ => &[
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_HEIGHT,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_DEPTH,
        ],
    }
}

// SAFETY: all work goes through the queue, which orders it by the array's and the buffer's
// usages. An array waits for its work before it is destroyed.
unsafe impl ImageDevice for Cuda {
    type ImageStorage = ImageStorage;

    fn max_image_extent(&self, rank: usize) -> Result<[usize; 3]> {
        let mut extent = [1; 3];
        for (limit, &attribute) in extent.iter_mut().rev().zip(limits_of(rank)) {
            *limit = self.queue().context.attribute(attribute)? as usize;
        }
        Ok(extent)
    }

    fn max_image_pitch(&self) -> usize {
        // Without an answer, strided buffers are packed first, which is always correct.
        self.queue()
            .context
            .attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH)
            .unwrap_or(0) as usize
    }

    fn allocate_image(&self, descriptor: &ImageDescriptor) -> Result<ImageStorage> {
        Ok(ImageStorage(Arc::new(Array::new(
            &self.queue().context,
            descriptor,
        )?)))
    }

    unsafe fn clear_image(&self, ImageStorage(array): &ImageStorage) -> Result<()> {
        let image = &array.descriptor;
        let row_bytes = Pitch::packed(image).row_bytes();
        let most_rows = (CLEARING_BYTES / row_bytes).max(1);
        let rows = most_rows.min(image.height());
        let slices = (most_rows / image.height()).clamp(1, image.depth());
        let zeros = Buffer::<u8, _>::zeros(self, &[slices, rows, row_bytes])?;
        let storage = zeros.region().storage();
        let operands = [
            (&array.usage, Access::Write),
            (&storage.usage, Access::Read),
        ];
        self.queue().submit(&operands, |stream| {
            for z in (0..image.depth()).step_by(slices) {
                for y in (0..image.height()).step_by(rows) {
                    let part = Part {
                        slices: z..image.depth().min(z + slices),
                        rows: y..image.height().min(y + rows),
                    };
                    let source = Linear::device(storage.address, Pitch::packed(image));
                    // SAFETY: the part is whole slices, or rows of one, and no larger than `zeros`.
                    unsafe { array.enqueue_copy(Direction::ToArray, part, source, stream) }?;
                }
            }
            Ok(())
        })
    }

    unsafe fn write_image(&self, ImageStorage(array): &ImageStorage, bytes: &[u8]) -> Result<()> {
        // SAFETY: `bytes` is as long as the image, and is only read.
        unsafe {
            array.copy_host(
                self.queue(),
                Direction::ToArray,
                bytes.as_ptr().cast_mut().cast(),
            )
        }
    }

    unsafe fn read_image(
        &self,
        ImageStorage(array): &ImageStorage,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        // SAFETY: `bytes` is as long as the image, and exclusive.
        unsafe {
            array.copy_host(
                self.queue(),
                Direction::FromArray,
                bytes.as_mut_ptr().cast(),
            )
        }
    }

    unsafe fn copy_to_image(
        &self,
        ImageStorage(array): &ImageStorage,
        source: Region<'_, Self>,
        pitch: Pitch,
    ) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { array.copy_buffer(self.queue(), Direction::ToArray, source.into(), pitch) }
    }

    unsafe fn copy_from_image(
        &self,
        ImageStorage(array): &ImageStorage,
        target: Region<'_, Self>,
        pitch: Pitch,
    ) -> Result<()> {
        // SAFETY: the same contract. The copy runs on the target's stream, where it is used next.
        unsafe {
            array.copy_buffer(
                target.device().queue(),
                Direction::FromArray,
                target.into(),
                pitch,
            )
        }
    }
}

impl<T: Pixel> Image<T, Cuda> {
    /// The `CUarray`, which is valid while the image lives. devbuf cannot see work that you
    /// queue on it: [synchronise](crate::device::Device::synchronize) before that work, and
    /// finish it before the image is next used or dropped.
    ///
    /// ```no_run
    /// # use devbuf::{image::Image, prelude::*};
    /// assert!(!Image::<f32, _>::zeros(&Cuda::new(0)?, &[2, 3])?.raw_array().is_null());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn raw_array(&self) -> *mut c_void {
        self.storage().0.raw.cast()
    }
}
