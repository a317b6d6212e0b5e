//! The checked shape and format of an image.

use std::fmt;

use super::{Channel, Pixel};
use crate::error::{Error, Result};
use crate::layout::Layout;

/// A doc example that has an `image` to describe.
macro_rules! example {
    ($line:literal) => {
        concat!(
            "```no_run\n# use devbuf::{image::*, prelude::*};\n",
            "# fn example(gpu: impl ImageDevice) -> Result<()> {\n",
            "let image = Image::<[u8; 4], _>::zeros(&gpu, &[2, 3])?;\n",
            $line,
            "\n",
            "# Ok(()) }\n```"
        )
    };
}

pub(super) const CREATE: &str = "create an image";

/// The shape and pixel format of an image. It has 1, 2 or 3 axes, and none is empty.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ImageDescriptor {
    /// Depth, height and width, with 1 for an axis that the image lacks.
    extent: [usize; 3],
    rank: usize,
    channel: Channel,
    channels: usize,
    normalized: bool,
}

impl ImageDescriptor {
    pub(super) fn new<T: Pixel>(shape: &[usize], normalized: bool) -> Result<Self> {
        let invalid =
            |expected| Error::invalid(CREATE, format_args!("the shape is {shape:?}"), expected);
        if !(1..=3).contains(&shape.len()) {
            return Err(invalid("1, 2 or 3 axes"));
        }
        if shape.contains(&0) {
            return Err(invalid("at least one pixel along each axis"));
        }
        // Every image can be copied to a buffer, so its size in bytes never overflows.
        Layout::row_major::<T>(shape)?;
        let mut extent = [1; 3];
        extent[3 - shape.len()..].copy_from_slice(shape);
        Ok(Self {
            extent,
            rank: shape.len(),
            channel: T::CHANNEL,
            channels: T::CHANNELS,
            normalized,
        })
    }

    /// The length of each axis in a buffer's order: `[width]`, `[height, width]` or
    /// `[depth, height, width]`.
    ///
    #[doc = example!("assert_eq!(image.descriptor().shape(), [2, 3]);")]
    pub fn shape(&self) -> &[usize] {
        &self.extent[3 - self.rank..]
    }

    /// The number of axes: 1, 2 or 3.
    ///
    #[doc = example!("assert_eq!(image.descriptor().rank(), 2);")]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The pixels in a row: a kernel's `x` axis.
    ///
    #[doc = example!("assert_eq!(image.descriptor().width(), 3);")]
    pub fn width(&self) -> usize {
        self.extent[2]
    }

    /// The rows in a slice: a kernel's `y` axis. It is 1 at rank 1.
    ///
    #[doc = example!("assert_eq!(image.descriptor().height(), 2);")]
    pub fn height(&self) -> usize {
        self.extent[1]
    }

    /// The number of slices: a kernel's `z` axis. It is 1 below rank 3.
    ///
    #[doc = example!("assert_eq!(image.descriptor().depth(), 1);")]
    pub fn depth(&self) -> usize {
        self.extent[0]
    }

    /// The type of each channel.
    ///
    #[doc = example!("assert_eq!(image.descriptor().channel(), Channel::U8);")]
    pub fn channel(&self) -> Channel {
        self.channel
    }

    /// The channels in a pixel: 1, 2 or 4.
    ///
    #[doc = example!("assert_eq!(image.descriptor().channels(), 4);")]
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The bytes in a pixel.
    ///
    #[doc = example!("assert_eq!(image.descriptor().pixel_size(), 4);")]
    pub fn pixel_size(&self) -> usize {
        self.channel.size() * self.channels
    }

    /// The bytes in all the pixels, without the device's padding.
    ///
    #[doc = example!("assert_eq!(image.descriptor().byte_len(), 24);")]
    pub fn byte_len(&self) -> usize {
        self.pixel_count() * self.pixel_size()
    }

    /// Whether sampling gives integer channels as fractions of their range: see
    /// [`Image::zeros_normalized`](super::Image::zeros_normalized).
    ///
    #[doc = example!("assert!(!image.descriptor().is_normalized());")]
    pub fn is_normalized(&self) -> bool {
        self.normalized
    }

    pub(super) fn pixel_count(&self) -> usize {
        self.extent.iter().product()
    }
}

impl fmt::Debug for ImageDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageDescriptor")
            .field("shape", &format_args!("{:?}", self.shape()))
            .field("channel", &self.channel)
            .field("channels", &self.channels)
            .field("normalized", &self.normalized)
            .finish()
    }
}
