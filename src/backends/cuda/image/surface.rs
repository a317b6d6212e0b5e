//! An array that kernels can write.

use std::fmt;
use std::ops::Deref;

use super::binding::Binding;
use crate::buffer::AsView;
use crate::cuda::device::Cuda;
use crate::cuda::driver;
use crate::cuda::launch::{Argument, Launch};
use crate::device::Access;
use crate::error::{Rejected, Result};
use crate::image::{Image, Pixel};

/// An [`Image`] together with its surface object, through which kernels read and write pixels.
///
/// Pass `&surface` to a kernel that reads it and `&mut surface` to one that writes it: either
/// arrives as a `cudaSurfaceObject_t`. It dereferences to the image, for the
/// [descriptor](Image::descriptor) and for copies out. Dropping it waits for the work on the
/// image, then releases the object and the array.
///
/// ```no_run
/// use devbuf::cuda::Surface;
/// use devbuf::image::Image;
/// use devbuf::prelude::*;
///
/// let gpu = Cuda::new(0)?;
/// let source = r#"extern "C" __global__ void ramp(cudaSurfaceObject_t out) {
///     surf2Dwrite(float(threadIdx.x), out, threadIdx.x * sizeof(float), blockIdx.x);
/// }"#;
/// let ramp = gpu.compile(source)?.kernel("ramp")?;
/// let mut surface = Surface::new(Image::<f32, _>::zeros(&gpu, &[2, 3])?)?;
/// // SAFETY: each thread writes its own pixel.
/// unsafe { ramp.launch(2, 3).arg(&mut surface).run() }?;
/// assert_eq!(surface.into_image().to_vec()?, [0., 1., 2., 0., 1., 2.]);
/// # Ok::<(), Error>(())
/// ```
pub struct Surface<T> {
    binding: Binding,
    image: Image<T, Cuda>,
}

impl<T: Pixel> Surface<T> {
    /// Makes a surface object for `image`.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Surface, image::Image, prelude::*};
    /// # let gpu = Cuda::new(0)?;
    /// let surface = Surface::new(Image::<u8, _>::zeros(&gpu, &[2, 3])?)?;
    /// assert_eq!(surface.into_image().shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the image back if the driver fails.
    pub fn new(image: Image<T, Cuda>) -> Result<Self, Rejected<Image<T, Cuda>>> {
        let create = |handle: &mut u64, resource: &_| {
            // SAFETY: the resource is a live array of the current context, made for surfaces.
            unsafe { driver::cuSurfObjectCreate(handle, resource) }.check("create a surface")
        };
        // SAFETY: these two calls are a pair.
        match unsafe { Binding::new(&image.storage().0, create, driver::cuSurfObjectDestroy) } {
            Ok(binding) => Ok(Self { binding, image }),
            Err(error) => Err(Rejected::new(image, error)),
        }
    }

    /// The `cudaSurfaceObject_t`, which is valid while this value lives. A kernel that gets it
    /// as a plain number is not tracked: finish that kernel before the surface is next used
    /// or dropped.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Surface, image::Image, prelude::*};
    /// # let gpu = Cuda::new(0)?;
    /// assert_ne!(Surface::new(Image::<u8, _>::zeros(&gpu, &[2])?)?.handle(), 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn handle(&self) -> u64 {
        self.binding.handle
    }

    /// Waits for the work on the image, releases the surface object and gives the image back.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Surface, image::Image, prelude::*};
    /// # let gpu = Cuda::new(0)?;
    /// let surface = Surface::new(Image::from_slice(&gpu, &[2], &[1u8, 2])?)?;
    /// assert_eq!(surface.into_image().to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn into_image(self) -> Image<T, Cuda> {
        self.image
    }

    /// As [`Image::write_from`].
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Surface, image::Image, prelude::*};
    /// # let gpu = Cuda::new(0)?;
    /// # let mut surface = Surface::new(Image::<u8, _>::zeros(&gpu, &[2])?)?;
    /// surface.write_from(&[1, 2])?;
    /// assert_eq!(surface.into_image().to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ or the device fails.
    pub fn write_from(&mut self, pixels: &[T]) -> Result<()> {
        self.image.write_from(pixels)
    }

    /// As [`Image::copy_from`].
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Surface, image::Image, prelude::*};
    /// # let gpu = Cuda::new(0)?;
    /// # let mut surface = Surface::new(Image::<u8, _>::zeros(&gpu, &[2])?)?;
    /// surface.copy_from(&Buffer::from_slice(&gpu, &[1, 2])?)?;
    /// assert_eq!(surface.into_image().to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes or the contexts differ, memory runs out or the device fails.
    pub fn copy_from(&mut self, source: &(impl AsView<T, Cuda> + ?Sized)) -> Result<()> {
        self.image.copy_from(source)
    }
}

// There is no `DerefMut`, through which another image could be swapped in under the handle.
impl<T> Deref for Surface<T> {
    type Target = Image<T, Cuda>;

    fn deref(&self) -> &Self::Target {
        &self.image
    }
}

impl<T: Pixel> fmt::Debug for Surface<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Surface")
            .field("handle", &self.handle())
            .field("image", &self.image)
            .finish()
    }
}

impl<'a, T> Argument<'a> for &'a Surface<T> {
    fn push(self, launch: &mut Launch<'a>) {
        self.binding.push(launch, Access::Read);
    }
}

impl<'a, T> Argument<'a> for &'a mut Surface<T> {
    fn push(self, launch: &mut Launch<'a>) {
        self.binding.push(launch, Access::Write);
    }
}
