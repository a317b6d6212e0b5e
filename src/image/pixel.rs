//! The element types that image hardware understands.

use std::fmt;

use half::f16;

use crate::element::Element;

/// An element of an [`Image`](super::Image): a [`Channel`] type, or an array of 1, 2 or 4 of them.
///
/// No device stores three channels, so RGB is padded to four:
///
/// ```compile_fail,E0277
/// # use devbuf::image::{Image, ImageDevice};
/// fn rgb(device: &impl ImageDevice) {
///     let _ = Image::<[u8; 3], _>::zeros(device, &[480, 640]);
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "an image cannot hold `{Self}`",
    label = "not a `Pixel`",
    note = "a pixel is 1, 2 or 4 channels of `f16`, `f32` or an integer of up to 32 bits"
)]
pub trait Pixel: Element + sealed::Sealed {
    /// The type of each channel.
    const CHANNEL: Channel;

    /// How many channels there are: 1, 2 or 4.
    const CHANNELS: usize;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! channels {
    ($($name:ident: $channel:ty),+) => {
        /// The type of one channel of a [`Pixel`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Channel {
            $(#[doc = concat!("`", stringify!($channel), "`")] $name,)+
        }

        impl Channel {
            /// The size in bytes.
            ///
            /// ```
            /// # use devbuf::prelude::*;
            /// assert_eq!(devbuf::image::Channel::F16.size(), 2);
            /// ```
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$name => size_of::<$channel>(),)+
                }
            }
        }

        impl fmt::Display for Channel {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$name => stringify!($channel),)+
                })
            }
        }

        $(pixels!($name: $channel = 1, [$channel; 1] = 1, [$channel; 2] = 2, [$channel; 4] = 4);)+
    };
}

macro_rules! pixels {
    ($name:ident: $($pixel:ty = $channels:literal),+) => {$(
        impl sealed::Sealed for $pixel {}

        impl Pixel for $pixel {
            const CHANNEL: Channel = Channel::$name;
            const CHANNELS: usize = $channels;
        }
    )+};
}

channels!(U8: u8, I8: i8, U16: u16, I16: i16, U32: u32, I32: i32, F16: f16, F32: f32);

impl Channel {
    /// Whether this is `f16` or `f32`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert!(devbuf::image::Channel::F16.is_float());
    /// ```
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }

    /// Whether a device can present it to kernels as a fraction of its range.
    pub(super) const fn can_be_normalized(self) -> bool {
        !self.is_float() && self.size() <= 2
    }
}
