//! The typed image, and every check that stands between it and a device.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{fmt, slice};

use super::descriptor::CREATE;
use super::{ImageDescriptor, ImageDevice, Pitch, Pixel};
use crate::buffer::{AsView, AsViewMut, Buffer};
use crate::device::Region;
use crate::device::staged::host_vec;
use crate::error::{Error, Result, short_name};

/// A doc example on any `gpu` that has images.
macro_rules! example {
    ($($line:literal),+) => {
        concat!(
            "```no_run\n# use devbuf::{image::*, prelude::*};\n",
            "# fn example(gpu: impl ImageDevice) -> Result<()> {\n",
            $($line, "\n",)+
            "# Ok(()) }\n```"
        )
    };
}

/// Pixels of type `T` in 1, 2 or 3 dimensions, in the image memory of a device `D`.
///
/// Its shape is in a buffer's order, with the width last. Work is queued on the device value
/// that it was made with, and dropping it is safe while that work is pending.
///
/// ```
/// use devbuf::image::{Image, ImageDevice};
/// use devbuf::prelude::*;
///
/// fn crop<D: ImageDevice>(frame: &Buffer<[u8; 4], D>) -> Result<Image<[u8; 4], D>> {
///     Image::from_buffer(&frame.view().slice(0, 16..80)?.slice(1, 32..160)?)
/// }
/// ```
pub struct Image<T, D: ImageDevice> {
    storage: D::ImageStorage,
    device: D,
    descriptor: ImageDescriptor,
    pixel: PhantomData<T>,
}

impl<T: Pixel, D: ImageDevice> Image<T, D> {
    /// Allocates an image whose channels are all zero.
    ///
    #[doc = example!("assert_eq!(Image::<u8, _>::zeros(&gpu, &[2, 2])?.to_vec()?, [0; 4]);")]
    ///
    /// # Errors
    /// If the shape has an empty axis, has more than three or none, or exceeds the device's
    /// limits; if the device lacks images or this format; if memory runs out.
    pub fn zeros(device: &D, shape: &[usize]) -> Result<Self> {
        Self::cleared(device, ImageDescriptor::new::<T>(shape, false)?)
    }

    /// Allocates a zeroed image whose integer channels are sampled as floats, from 0 to 1 or,
    /// if signed, from -1 to 1. Only then can integers be interpolated. Copies still move
    /// the integers themselves.
    ///
    /// Channels other than 8- and 16-bit integers fail the build.
    ///
    #[doc = example!("assert!(Image::<u8, _>::zeros_normalized(&gpu, &[2])?.descriptor().is_normalized());")]
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    pub fn zeros_normalized(device: &D, shape: &[usize]) -> Result<Self> {
        const {
            assert!(
                T::CHANNEL.can_be_normalized(),
                "only 8- and 16-bit integers can be normalized"
            );
        }
        Self::cleared(device, ImageDescriptor::new::<T>(shape, true)?)
    }

    /// Makes an image of `shape` from `pixels` in row-major order.
    ///
    #[doc = example!("assert_eq!(Image::from_slice(&gpu, &[2, 1], &[1u8, 2])?.shape(), [2, 1]);")]
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros), or if the number of pixels does not fit the shape.
    pub fn from_slice(device: &D, shape: &[usize], pixels: &[T]) -> Result<Self> {
        let descriptor = ImageDescriptor::new::<T>(shape, false)?;
        check_len(CREATE, &descriptor, pixels.len())?;
        // SAFETY: it is written whole before it is returned.
        let mut image = unsafe { Self::uninit(device, descriptor) }?;
        image.write_from(pixels)?;
        Ok(image)
    }

    /// Makes an image with the shape, pixels and device of a buffer or view.
    ///
    #[doc = example!(
        "let x = Buffer::from_slice(&gpu, &[1u8, 2])?;",
        "assert_eq!(Image::from_buffer(&x)?.to_vec()?, [1, 2]);"
    )]
    ///
    /// # Errors
    /// As [`zeros`](Self::zeros).
    pub fn from_buffer(source: &(impl AsView<T, D> + ?Sized)) -> Result<Self> {
        let source = source.as_view();
        let descriptor = ImageDescriptor::new::<T>(source.shape(), false)?;
        // SAFETY: it is written whole before it is returned.
        let mut image = unsafe { Self::uninit(source.device(), descriptor) }?;
        image.copy_from(&source)?;
        Ok(image)
    }

    fn cleared(device: &D, descriptor: ImageDescriptor) -> Result<Self> {
        // SAFETY: the image is new and this device's, and is cleared before it is returned.
        unsafe {
            let image = Self::uninit(device, descriptor)?;
            device.clear_image(&image.storage)?;
            Ok(image)
        }
    }

    /// # Safety
    /// Every pixel is written before any is read.
    unsafe fn uninit(device: &D, descriptor: ImageDescriptor) -> Result<Self> {
        let (shape, extent) = (
            descriptor.shape(),
            device.max_image_extent(descriptor.rank())?,
        );
        let limits = &extent[3 - shape.len()..];
        if shape
            .iter()
            .zip(limits)
            .any(|(length, limit)| length > limit)
        {
            let expected = format_args!("at most {limits:?} on {}", device.id());
            return Err(Error::invalid(
                CREATE,
                format_args!("the shape is {shape:?}"),
                expected,
            ));
        }
        let storage = device.allocate_image(&descriptor)?;
        Ok(Self {
            storage,
            device: device.clone(),
            descriptor,
            pixel: PhantomData,
        })
    }

    /// The device that holds the pixels.
    ///
    #[doc = example!("assert_eq!(Image::<u8, _>::zeros(&gpu, &[2])?.device().id(), gpu.id());")]
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The shape and pixel format.
    ///
    #[doc = example!("assert_eq!(Image::<u8, _>::zeros(&gpu, &[2, 3])?.descriptor().width(), 3);")]
    pub fn descriptor(&self) -> &ImageDescriptor {
        &self.descriptor
    }

    /// The length of each axis: `[width]`, `[height, width]` or `[depth, height, width]`.
    ///
    #[doc = example!("assert_eq!(Image::<u8, _>::zeros(&gpu, &[2, 3])?.shape(), [2, 3]);")]
    pub fn shape(&self) -> &[usize] {
        self.descriptor.shape()
    }

    /// The backend's own object, for calls into it.
    pub fn storage(&self) -> &D::ImageStorage {
        &self.storage
    }

    /// Copies the pixels to the host in row-major order, after queued work.
    ///
    #[doc = example!("assert_eq!(Image::from_slice(&gpu, &[2], &[1u8, 2])?.to_vec()?, [1, 2]);")]
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let len = self.descriptor.pixel_count();
        let mut pixels = host_vec::<T>(len)?;
        // SAFETY: the vector has room for `len` pixels, which `read` then initialises.
        unsafe {
            self.read(pixels.as_mut_ptr())?;
            pixels.set_len(len);
        }
        Ok(pixels)
    }

    /// Copies the pixels into `pixels` in row-major order, after queued work.
    ///
    #[doc = example!(
        "let mut pixels = [0; 2];",
        "Image::from_slice(&gpu, &[2], &[1u8, 2])?.read_into(&mut pixels)?;",
        "assert_eq!(pixels, [1, 2]);"
    )]
    ///
    /// # Errors
    /// If the lengths differ or the device fails.
    pub fn read_into(&self, pixels: &mut [T]) -> Result<()> {
        check_len("read an image into a slice", &self.descriptor, pixels.len())?;
        // SAFETY: the slice is exclusive and long enough, and any bytes are a valid `T`.
        unsafe { self.read(pixels.as_mut_ptr()) }
    }

    /// # Safety
    /// `pixels` is exclusive, and has room for the whole image.
    unsafe fn read(&self, pixels: *mut T) -> Result<()> {
        let start = pixels.cast::<MaybeUninit<u8>>();
        // SAFETY: the caller's contract.
        let bytes = unsafe { slice::from_raw_parts_mut(start, self.descriptor.byte_len()) };
        // SAFETY: the storage is this device's, is initialised, and is as long as `bytes`.
        unsafe { self.device.read_image(&self.storage, bytes) }
    }

    /// Sets the pixels from `pixels`, in row-major order.
    ///
    #[doc = example!(
        "let mut image = Image::<u8, _>::zeros(&gpu, &[2])?;",
        "image.write_from(&[1, 2])?;",
        "assert_eq!(image.to_vec()?, [1, 2]);"
    )]
    ///
    /// # Errors
    /// If the lengths differ or the device fails.
    pub fn write_from(&mut self, pixels: &[T]) -> Result<()> {
        check_len(
            "write an image from a slice",
            &self.descriptor,
            pixels.len(),
        )?;
        // SAFETY: `&mut self` is exclusive, and the length was checked.
        unsafe {
            self.device
                .write_image(&self.storage, bytemuck::cast_slice(pixels))
        }
    }

    /// Copies the pixels to a new row-major buffer on the same device, which can then be
    /// computed on or exported through DLPack.
    ///
    #[doc = example!(
        "let image = Image::from_slice(&gpu, &[2], &[1u8, 2])?;",
        "assert_eq!(image.to_buffer()?.to_vec()?, [1, 2]);"
    )]
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    pub fn to_buffer(&self) -> Result<Buffer<T, D>> {
        let pitch = Pitch::packed(&self.descriptor);
        // SAFETY: the buffer is new, aligned, packed and of this shape, and is written whole
        // before it is returned.
        unsafe {
            let buffer = Buffer::uninit(&self.device, self.shape())?;
            self.device
                .copy_from_image(&self.storage, buffer.region(), pitch)?;
            Ok(buffer)
        }
    }

    /// Copies from a buffer or view of the same shape, with any strides.
    ///
    /// A layout that the driver cannot take directly passes through a temporary buffer on
    /// the device.
    ///
    #[doc = example!(
        "let mut image = Image::<u8, _>::zeros(&gpu, &[2])?;",
        "image.copy_from(&Buffer::from_slice(&gpu, &[1, 2])?)?;",
        "assert_eq!(image.to_vec()?, [1, 2]);"
    )]
    ///
    /// # Errors
    /// If the shapes or the contexts differ, memory runs out or the device fails.
    pub fn copy_from(&mut self, source: &(impl AsView<T, D> + ?Sized)) -> Result<()> {
        let source = source.as_view();
        self.check_buffer("copy to an image", source.region())?;
        let packed;
        let (source, pitch) = match self.direct_pitch(source.region()) {
            Some(pitch) => (source.region(), pitch),
            None => {
                packed = source.to_contiguous()?;
                (packed.region(), Pitch::packed(&self.descriptor))
            }
        };
        // SAFETY: `&mut self` is exclusive. The source's shape and context were checked, and it
        // either has a pitch that the device takes or is a new, packed buffer.
        unsafe { self.device.copy_to_image(&self.storage, source, pitch) }
    }

    /// Copies to a buffer or view of the same shape, with any strides. The elements between
    /// the view's own are left alone.
    ///
    #[doc = example!(
        "let mut x = Buffer::zeros(&gpu, &[4])?;",
        "let image = Image::from_slice(&gpu, &[2], &[1u8, 2])?;",
        "image.copy_to(&mut x.view_mut().step_by(0, 2)?)?;",
        "assert_eq!(x.to_vec()?, [1, 0, 2, 0]);"
    )]
    ///
    /// # Errors
    /// As [`copy_from`](Self::copy_from).
    pub fn copy_to(&self, target: &mut (impl AsViewMut<T, D> + ?Sized)) -> Result<()> {
        let mut target = target.as_view_mut();
        self.check_buffer("copy from an image", target.region())?;
        match self.direct_pitch(target.region()) {
            // SAFETY: the view is exclusive, its shape and context were checked, and the
            // device takes its pitch.
            Some(pitch) => unsafe {
                self.device
                    .copy_from_image(&self.storage, target.region(), pitch)
            },
            None => target.copy_from(&self.to_buffer()?),
        }
    }

    fn check_buffer(&self, operation: &str, buffer: Region<'_, D>) -> Result<()> {
        let shape = buffer.layout().shape();
        if shape != self.shape() {
            let found = format_args!("the buffer has shape {shape:?}");
            return Err(Error::invalid(
                operation,
                found,
                format_args!("{:?}", self.shape()),
            ));
        }
        if !self.device.same_context(buffer.device()) {
            return Err(Error::mismatch(
                operation,
                format_args!(
                    "the buffer is in another context, on {}",
                    buffer.device().id()
                ),
                format_args!("the image's on {}", self.device.id()),
            ));
        }
        Ok(())
    }

    /// The pitch of `buffer`, if the device can copy it as it is.
    fn direct_pitch(&self, buffer: Region<'_, D>) -> Option<Pitch> {
        let layout = buffer.layout();
        // An array of channels is only as aligned as one channel, but drivers move whole pixels.
        let address_bits = buffer.device().alignment(buffer.storage()) | layout.offset();
        Pitch::of(layout, &self.descriptor).filter(|pitch| {
            address_bits.is_multiple_of(size_of::<T>())
                && (layout.is_contiguous() || pitch.row_bytes() <= self.device.max_image_pitch())
        })
    }
}

fn check_len(operation: &str, descriptor: &ImageDescriptor, len: usize) -> Result<()> {
    if len == descriptor.pixel_count() {
        return Ok(());
    }
    let expected = format_args!(
        "{} for shape {:?}",
        descriptor.pixel_count(),
        descriptor.shape()
    );
    Err(Error::invalid(
        operation,
        format_args!("the slice has {len} pixels"),
        expected,
    ))
}

impl<T: Pixel, D: ImageDevice> fmt::Debug for Image<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image<{}, {}>", T::DTYPE, short_name::<D>())?;
        f.debug_struct("")
            .field("shape", &format_args!("{:?}", self.shape()))
            .field("normalized", &self.descriptor.is_normalized())
            .field("device", &self.device.id())
            .finish()
    }
}
