//! An array that kernels sample.

use std::{fmt, ptr};

use cudarc::driver::sys::{
    CU_TRSF_NORMALIZED_COORDINATES, CU_TRSF_READ_AS_INTEGER, CUDA_TEXTURE_DESC, CUaddress_mode,
    CUfilter_mode,
};

use super::binding::Binding;
use crate::cuda::device::Cuda;
use crate::cuda::driver;
use crate::cuda::launch::{Argument, Launch};
use crate::device::Access;
use crate::error::{Error, Result};
use crate::image::{Image, ImageDescriptor, Pixel};

const CREATE: &str = "create a texture";

/// What a [`Texture`] gives between the centres of pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The pixel that holds the point.
    #[default]
    Nearest,
    /// The neighbours, weighted in steps of 1/256. It needs float channels, or
    /// [normalized](Image::zeros_normalized) integers.
    Linear,
}

/// What a [`Texture`] gives outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressMode {
    /// The nearest pixel on the edge.
    #[default]
    Clamp,
    /// Zero.
    Border,
    /// The image again. It needs normalized coordinates.
    Wrap,
    /// The image, reflected at each edge. It needs normalized coordinates.
    Mirror,
}

/// How a [`Texture`] turns coordinates into values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Sampler {
    filter: Filter,
    address_modes: [AddressMode; 3],
    normalized_coordinates: bool,
}

impl Sampler {
    /// Takes the nearest pixel, clamps at the edges, and counts coordinates in pixels.
    ///
    /// ```
    /// # use devbuf::cuda::*;
    /// assert_eq!(Sampler::new(), Sampler::new().address_mode(AddressMode::Clamp));
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the filter.
    ///
    /// ```
    /// # use devbuf::cuda::*;
    /// assert_ne!(Sampler::new().filter(Filter::Linear), Sampler::new());
    /// ```
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Sets the address mode of every axis.
    ///
    /// ```
    /// # use devbuf::cuda::*;
    /// let sampler = Sampler::new().address_mode(AddressMode::Border);
    /// assert_eq!(sampler, Sampler::new().address_modes([AddressMode::Border; 3]));
    /// ```
    pub fn address_mode(self, mode: AddressMode) -> Self {
        self.address_modes([mode; 3])
    }

    /// Sets the address modes of a kernel's `x`, `y` and `z`.
    ///
    /// ```
    /// # use devbuf::cuda::*;
    /// use AddressMode::{Border, Clamp};
    /// assert_ne!(Sampler::new().address_modes([Border, Clamp, Clamp]), Sampler::new());
    /// ```
    pub fn address_modes(self, address_modes: [AddressMode; 3]) -> Self {
        Self {
            address_modes,
            ..self
        }
    }

    /// Sets whether coordinates run from 0 to 1 across the image, instead of counting pixels.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::*, image::Image, prelude::*};
    /// let image = Image::<f32, _>::zeros(&Cuda::new(0)?, &[2, 3])?;
    /// let tiled = Sampler::new().address_mode(AddressMode::Wrap);
    /// assert!(Texture::new(&image, tiled).is_err());
    /// assert!(Texture::new(&image, tiled.normalized_coordinates(true)).is_ok());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn normalized_coordinates(self, normalized_coordinates: bool) -> Self {
        Self {
            normalized_coordinates,
            ..self
        }
    }

    fn to_raw(self, image: &ImageDescriptor) -> Result<CUDA_TEXTURE_DESC> {
        let gives_integers = !image.channel().is_float() && !image.is_normalized();
        if gives_integers && self.filter == Filter::Linear {
            let found = format!(
                "the filter is linear and the channels are plain {}",
                image.channel()
            );
            return Err(Error::invalid(
                CREATE,
                found,
                "floats, or an image from `zeros_normalized`",
            ));
        }
        // The driver would clamp instead, without a word.
        let repeats = |mode: &&AddressMode| matches!(mode, AddressMode::Wrap | AddressMode::Mirror);
        if let Some(mode) = self.address_modes[..image.rank()].iter().find(repeats)
            && !self.normalized_coordinates
        {
            let found = format_args!("{mode:?} is used with coordinates in pixels");
            return Err(Error::invalid(CREATE, found, "normalized coordinates"));
        }
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        Ok(CUDA_TEXTURE_DESC {
            addressMode: self.address_modes.map(|mode| match mode {
                AddressMode::Clamp => CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP,
                AddressMode::Border => CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER,
                AddressMode::Wrap => CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP,
                AddressMode::Mirror => CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR,
            }),
            filterMode: match self.filter {
                Filter::Nearest => CUfilter_mode::CU_TR_FILTER_MODE_POINT,
                Filter::Linear => CUfilter_mode::CU_TR_FILTER_MODE_LINEAR,
            },
            flags: flag(gives_integers, CU_TRSF_READ_AS_INTEGER)
                | flag(self.normalized_coordinates, CU_TRSF_NORMALIZED_COORDINATES),
            maxAnisotropy: 0,
            mipmapFilterMode: CUfilter_mode::CU_TR_FILTER_MODE_POINT,
            mipmapLevelBias: 0.0,
            minMipmapLevelClamp: 0.0,
            maxMipmapLevelClamp: 0.0,
            borderColor: [0.0; 4],
            reserved: [0; 12],
        })
    }
}

/// A texture object over an [`Image`] or a [`Surface`](super::Surface), which kernels sample.
///
/// Pass `&texture` to a kernel: it arrives as a `cudaTextureObject_t`. It shares the image's
/// array and keeps it alive, so each launch sees what was written before it. One launch must not
/// both sample an array and write it. Dropping the texture waits for the work on the array.
///
/// ```no_run
/// use devbuf::cuda::{Filter, Sampler, Texture};
/// use devbuf::image::Image;
/// use devbuf::prelude::*;
///
/// let gpu = Cuda::new(0)?;
/// let source = r#"extern "C" __global__ void probe(float *out, cudaTextureObject_t in) {
///     *out = tex1D<float>(in, 1.0f);
/// }"#;
/// let probe = gpu.compile(source)?.kernel("probe")?;
/// let image = Image::from_slice(&gpu, &[2], &[10.0f32, 20.0])?;
/// let texture = Texture::new(&image, Sampler::new().filter(Filter::Linear))?;
/// let mut out = Buffer::<f32, _>::zeros(&gpu, &[1])?;
/// // SAFETY: one thread writes the one element.
/// unsafe { probe.launch(1, 1).arg(&mut out).arg(&texture).run() }?;
/// assert_eq!(out.to_vec()?, [15.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Texture {
    binding: Binding,
    sampler: Sampler,
}

impl Texture {
    /// Makes a texture object over `image`.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::*, image::Image, prelude::*};
    /// let image = Image::<f32, _>::zeros(&Cuda::new(0)?, &[2, 3])?;
    /// let texture = Texture::new(&image, Sampler::new().filter(Filter::Linear))?;
    /// assert_eq!(texture.descriptor(), image.descriptor());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the sampler interpolates plain integers, or wraps or mirrors without normalized
    /// coordinates; or if the driver fails.
    pub fn new<T: Pixel>(image: &Image<T, Cuda>, sampler: Sampler) -> Result<Self> {
        let sampling = sampler.to_raw(image.descriptor())?;
        let create = |handle: &mut u64, resource: &_| {
            // SAFETY: the resource is a live array of the current context, and a view is optional.
            unsafe { driver::cuTexObjectCreate(handle, resource, &sampling, ptr::null()) }
                .check(CREATE)
        };
        // SAFETY: these two calls are a pair.
        let binding =
            unsafe { Binding::new(&image.storage().0, create, driver::cuTexObjectDestroy) }?;
        Ok(Self { binding, sampler })
    }

    /// The `cudaTextureObject_t`, on the terms of [`Surface::handle`](super::Surface::handle).
    ///
    /// ```no_run
    /// # use devbuf::{cuda::*, image::Image, prelude::*};
    /// let image = Image::<f32, _>::zeros(&Cuda::new(0)?, &[2, 3])?;
    /// assert_ne!(Texture::new(&image, Sampler::new())?.handle(), 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn handle(&self) -> u64 {
        self.binding.handle
    }

    /// The shape and pixel format of the image.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::*, image::Image, prelude::*};
    /// let image = Image::<f32, _>::zeros(&Cuda::new(0)?, &[2, 3])?;
    /// assert_eq!(Texture::new(&image, Sampler::new())?.descriptor().width(), 3);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn descriptor(&self) -> &ImageDescriptor {
        &self.binding.array.descriptor
    }

    /// The sampler that it was made with.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::*, image::Image, prelude::*};
    /// let image = Image::<f32, _>::zeros(&Cuda::new(0)?, &[2, 3])?;
    /// assert_eq!(Texture::new(&image, Sampler::new())?.sampler(), Sampler::new());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sampler(&self) -> Sampler {
        self.sampler
    }
}

impl fmt::Debug for Texture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Texture")
            .field("handle", &self.handle())
            .field("image", self.descriptor())
            .field("sampler", &self.sampler)
            .finish()
    }
}

impl<'a> Argument<'a> for &'a Texture {
    fn push(self, launch: &mut Launch<'a>) {
        self.binding.push(launch, Access::Read);
    }
}
