//! OpenCL image objects as images, and as kernel arguments.

use std::mem::MaybeUninit;
use std::ptr;

use cl3::command_queue::{
    enqueue_copy_buffer_to_image, enqueue_copy_image_to_buffer, enqueue_fill_image,
    enqueue_read_image, enqueue_write_image,
};
use cl3::device::get_device_data;
use cl3::ext::{self as cl, cl_image_desc, cl_image_format, cl_mem};
use cl3::memory::{create_image, get_supported_image_formats};

use super::argument::{Bind, Bound, KernelArg};
use super::device::{OpenCl, Sealed as _};
use super::error::{Context as _, driver};
use super::fork;
use super::handle::{Mem, query};
use super::storage::{Storage, persistently};
use crate::device::{Access, Device, Region};
use crate::error::{Error, Result};
use crate::image::{Channel, Image, ImageDescriptor, ImageDevice, Pitch, Pixel};

const CREATE: &str = "create an image";
const ORIGIN: &[usize; 3] = &[0; 3];

/// The image object behind an [`Image`].
#[derive(Debug)]
pub struct ImageStorage {
    object: Storage,
    /// Width, height and depth, as commands take them.
    extent: [usize; 3],
}

fn format_of(image: &ImageDescriptor) -> cl_image_format {
    cl_image_format {
        image_channel_order: match image.channels() {
            1 => cl::CL_R,
            2 => cl::CL_RG,
            _ => cl::CL_RGBA,
        },
        image_channel_data_type: match (image.channel(), image.is_normalized()) {
            (Channel::U8, true) => cl::CL_UNORM_INT8,
            (Channel::U16, true) => cl::CL_UNORM_INT16,
            (Channel::I8, true) => cl::CL_SNORM_INT8,
            (Channel::I16, true) => cl::CL_SNORM_INT16,
            (Channel::U8, false) => cl::CL_UNSIGNED_INT8,
            (Channel::U16, false) => cl::CL_UNSIGNED_INT16,
            (Channel::I8, false) => cl::CL_SIGNED_INT8,
            (Channel::I16, false) => cl::CL_SIGNED_INT16,
            (Channel::U32, _) => cl::CL_UNSIGNED_INT32,
            (Channel::I32, _) => cl::CL_SIGNED_INT32,
            (Channel::F16, _) => cl::CL_HALF_FLOAT,
            (Channel::F32, _) => cl::CL_FLOAT,
        },
    }
}

fn geometry_of(image: &ImageDescriptor) -> cl_image_desc {
    cl_image_desc {
        image_type: match image.rank() {
            1 => cl::CL_MEM_OBJECT_IMAGE1D,
            2 => cl::CL_MEM_OBJECT_IMAGE2D,
            _ => cl::CL_MEM_OBJECT_IMAGE3D,
        },
        image_width: image.width(),
        image_height: image.height(),
        image_depth: image.depth(),
        image_array_size: 1,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: ptr::null_mut(),
    }
}

impl OpenCl {
    fn require_images(&self) -> Result<()> {
        fork::check()?;
        if self.info().supports_images {
            return Ok(());
        }
        Err(Error::unsupported(
            CREATE,
            format_args!("{} ({}) has no images", self.id(), self.info().name),
        ))
    }

    /// Asked beforehand, because drivers disagree on the code for a format that they lack.
    fn require_format(&self, image: &ImageDescriptor) -> Result<()> {
        let key =
            |format: &cl_image_format| (format.image_channel_order, format.image_channel_data_type);
        let formats = get_supported_image_formats(
            self.raw_context(),
            cl::CL_MEM_READ_WRITE,
            geometry_of(image).image_type,
        );
        if formats
            .doing(CREATE)?
            .iter()
            .any(|format| key(format) == key(&format_of(image)))
        {
            return Ok(());
        }
        let (name, normalized) = (
            &self.info().name,
            if image.is_normalized() {
                "normalized "
            } else {
                ""
            },
        );
        let (rank, channels, channel) = (image.rank(), image.channels(), image.channel());
        let reason = format_args!(
            "{} ({name}) has no {rank}D format with {channels} {normalized}channels of {channel}",
            self.id()
        );
        Err(Error::unsupported(CREATE, reason))
    }
}

// SAFETY: every command is ordered by the histories of the image and the buffer that it uses,
// host transfers wait, and the driver keeps a released object until its commands are over.
unsafe impl ImageDevice for OpenCl {
    type ImageStorage = ImageStorage;

    fn max_image_extent(&self, rank: usize) -> Result<[usize; 3]> {
        self.require_images()?;
        let limit = |name| query::<usize>(get_device_data(self.raw_device(), name)).doing(CREATE);
        Ok(match rank {
            1 => [1, 1, limit(cl::CL_DEVICE_IMAGE2D_MAX_WIDTH)?],
            2 => [
                1,
                limit(cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT)?,
                limit(cl::CL_DEVICE_IMAGE2D_MAX_WIDTH)?,
            ],
            _ => [
                limit(cl::CL_DEVICE_IMAGE3D_MAX_DEPTH)?,
                limit(cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT)?,
                limit(cl::CL_DEVICE_IMAGE3D_MAX_WIDTH)?,
            ],
        })
    }

    fn allocate_image(&self, image: &ImageDescriptor) -> Result<ImageStorage> {
        self.require_images()?;
        self.require_format(image)?;
        let out_of_memory = || Error::out_of_memory(self.id(), image.byte_len());
        if image.byte_len() > self.info().max_allocation_bytes {
            return Err(out_of_memory());
        }
        let (format, geometry) = (format_of(image), geometry_of(image));
        // SAFETY: no host memory is involved, and the new object is ours.
        let create = || unsafe {
            create_image(
                self.raw_context(),
                cl::CL_MEM_READ_WRITE,
                &format,
                &geometry,
                ptr::null_mut(),
            )
            .map(|raw| Mem::from_raw(raw))
        };
        let mem = persistently(self.queue(), create).map_err(|code| match code {
            cl::CL_MEM_OBJECT_ALLOCATION_FAILURE
            | cl::CL_OUT_OF_HOST_MEMORY
            | cl::CL_OUT_OF_RESOURCES => out_of_memory(),
            _ => driver(CREATE, code),
        })?;
        Ok(ImageStorage {
            object: mem.into(),
            extent: [image.width(), image.height(), image.depth()],
        })
    }

    unsafe fn clear_image(&self, ImageStorage { object, extent }: &ImageStorage) -> Result<()> {
        // Zero as floats and as integers alike. Some drivers load it as one aligned vector.
        let colour = 0u128;
        let (mem, colour) = (object.mem(), ptr::from_ref(&colour).cast());
        // SAFETY: the command writes only the image, and the driver copies the colour now.
        unsafe {
            self.queue().submit(
                "clear an image",
                &[(object, Access::Write)],
                |queue, count, waits| {
                    enqueue_fill_image(
                        queue,
                        mem,
                        colour,
                        ORIGIN.as_ptr(),
                        extent.as_ptr(),
                        count,
                        waits,
                    )
                },
            )
        }
        .map(drop)
    }

    unsafe fn write_image(
        &self,
        ImageStorage { object, extent }: &ImageStorage,
        bytes: &[u8],
    ) -> Result<()> {
        let (mem, host) = (object.mem(), bytes.as_ptr().cast_mut().cast());
        // SAFETY: `bytes` is as long as the image, is only read, and outlasts the wait.
        unsafe {
            self.queue().submit(
                "write an image",
                &[(object, Access::Write)],
                |queue, count, waits| {
                    enqueue_write_image(
                        queue,
                        mem,
                        cl::CL_FALSE,
                        ORIGIN.as_ptr(),
                        extent.as_ptr(),
                        0,
                        0,
                        host,
                        count,
                        waits,
                    )
                },
            )
        }?
        .wait()
    }

    unsafe fn read_image(
        &self,
        ImageStorage { object, extent }: &ImageStorage,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let (mem, host) = (object.mem(), bytes.as_mut_ptr().cast());
        let write = object.object().usage()?.history.last_write().cloned();
        // SAFETY: `bytes` is as long as the image, is exclusive, and outlasts the wait.
        unsafe {
            self.queue().submit(
                "read an image",
                &[(object, Access::Read)],
                |queue, count, waits| {
                    enqueue_read_image(
                        queue,
                        mem,
                        cl::CL_FALSE,
                        ORIGIN.as_ptr(),
                        extent.as_ptr(),
                        0,
                        0,
                        host,
                        count,
                        waits,
                    )
                },
            )
        }?
        .wait_after(write)
    }

    unsafe fn copy_to_image(
        &self,
        ImageStorage { object, extent }: &ImageStorage,
        source: Region<'_, Self>,
        _: Pitch,
    ) -> Result<()> {
        let uses = [(object, Access::Write), (source.storage(), Access::Read)];
        let (image, buffer, offset) = (
            object.mem(),
            source.storage().mem(),
            source.layout().offset(),
        );
        // SAFETY: this device takes no pitch, so the source is one run as long as the image.
        unsafe {
            self.queue()
                .submit("copy to an image", &uses, |queue, count, waits| {
                    enqueue_copy_buffer_to_image(
                        queue,
                        buffer,
                        image,
                        offset,
                        ORIGIN.as_ptr(),
                        extent.as_ptr(),
                        count,
                        waits,
                    )
                })
        }
        .map(drop)
    }

    unsafe fn copy_from_image(
        &self,
        ImageStorage { object, extent }: &ImageStorage,
        target: Region<'_, Self>,
        _: Pitch,
    ) -> Result<()> {
        let uses = [(object, Access::Read), (target.storage(), Access::Write)];
        let (image, buffer, offset) = (
            object.mem(),
            target.storage().mem(),
            target.layout().offset(),
        );
        // SAFETY: this device takes no pitch, so the target is one run as long as the image.
        unsafe {
            self.queue()
                .submit("copy from an image", &uses, |queue, count, waits| {
                    enqueue_copy_image_to_buffer(
                        queue,
                        image,
                        buffer,
                        ORIGIN.as_ptr(),
                        extent.as_ptr(),
                        offset,
                        count,
                        waits,
                    )
                })
        }
        .map(drop)
    }
}

impl<T: Pixel> Image<T, OpenCl> {
    /// The `cl_mem`, which is valid while the image lives. devbuf cannot see commands that you
    /// enqueue on it: [synchronise](Device::synchronize) before them, and finish them before
    /// the image is next used.
    ///
    /// ```no_run
    /// # use devbuf::{image::Image, prelude::*};
    /// assert!(!Image::<f32, _>::zeros(&OpenCl::new(0)?, &[2, 3])?.raw_mem().is_null());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn raw_mem(&self) -> cl_mem {
        self.storage().object.mem()
    }

    fn bound(&self, access: Access) -> Bound<'_> {
        Bound::object(self.device().queue(), &self.storage().object, access)
    }
}

impl<'a, T: Pixel> KernelArg<'a, OpenCl> for &'a Image<T, OpenCl> {}

impl<'a, T: Pixel> Bind<'a, OpenCl> for &'a Image<T, OpenCl> {
    fn bind(self) -> Bound<'a> {
        self.bound(Access::Read)
    }
}

impl<'a, T: Pixel> KernelArg<'a, OpenCl> for &'a mut Image<T, OpenCl> {}

impl<'a, T: Pixel> Bind<'a, OpenCl> for &'a mut Image<T, OpenCl> {
    fn bind(self) -> Bound<'a> {
        self.bound(Access::Write)
    }
}
