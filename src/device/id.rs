//! A device as a run-time label.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A kind of memory: DLPack's `DLDeviceType`.
///
/// An integer rather than an enum, because a producer may send a type that is
/// newer than this crate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct DeviceType(pub i32);

macro_rules! device_types {
    ($($(#[$doc:meta])* $name:ident = $value:literal, $text:literal;)+) => {
        impl DeviceType {
            $($(#[$doc])* pub const $name: Self = Self($value);)+
        }

        const NAMES: &[(DeviceType, &str)] = &[$((DeviceType::$name, $text)),+];
    };
}

device_types! {
    /// Ordinary host memory: `cpu`.
    CPU = 1, "cpu";
    /// The memory of an NVIDIA GPU: `cuda`.
    CUDA = 2, "cuda";
    /// Host memory pinned by CUDA: `cuda_pinned`.
    CUDA_PINNED = 3, "cuda_pinned";
    /// An OpenCL memory object: `opencl`.
    OPENCL = 4, "opencl";
    /// A Vulkan buffer: `vulkan`.
    VULKAN = 7, "vulkan";
    /// A Metal buffer: `metal`.
    METAL = 8, "metal";
    /// A Verilog simulator's buffer: `vpi`.
    VPI = 9, "vpi";
    /// The memory of an AMD GPU: `rocm`.
    ROCM = 10, "rocm";
    /// Host memory pinned by ROCm: `rocm_pinned`.
    ROCM_PINNED = 11, "rocm_pinned";
    /// Kept for devices that DLPack does not list: `ext`.
    EXTENSION = 12, "ext";
    /// CUDA managed memory: `cuda_managed`.
    CUDA_MANAGED = 13, "cuda_managed";
    /// oneAPI unified shared memory: `oneapi`.
    ONEAPI = 14, "oneapi";
    /// A WebGPU buffer: `webgpu`.
    WEBGPU = 15, "webgpu";
    /// A Qualcomm Hexagon DSP: `hexagon`.
    HEXAGON = 16, "hexagon";
    /// A Microsoft MAIA device: `maia`.
    MAIA = 17, "maia";
    /// An AWS Trainium device: `trainium`.
    TRAINIUM = 18, "trainium";
    /// A Google TPU: `tpu`.
    TPU = 19, "tpu";
    /// Host memory pinned for a TPU: `tpu_pinned`.
    TPU_PINNED = 20, "tpu_pinned";
    /// A Huawei Ascend device: `ascend`.
    ASCEND = 21, "ascend";
}

impl DeviceType {
    /// Whether a tensor's `data` is an opaque handle, to which no offset can be added.
    #[inline]
    pub(crate) const fn uses_handles(self) -> bool {
        matches!(
            self,
            Self::OPENCL | Self::VULKAN | Self::METAL | Self::WEBGPU
        )
    }

    /// Whether a tensor's `data` is known to be an address.
    #[inline]
    pub(crate) fn uses_addresses(self) -> bool {
        self.is_host()
            || matches!(
                self,
                Self::CUDA | Self::CUDA_MANAGED | Self::ROCM | Self::ONEAPI
            )
    }

    /// Whether the host may use the memory at any time, with no driver's help.
    #[inline]
    pub(crate) fn is_host(self) -> bool {
        matches!(
            self,
            Self::CPU | Self::CUDA_PINNED | Self::ROCM_PINNED | Self::TPU_PINNED
        )
    }
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|(known, _)| known == self) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "device({})", self.0),
        }
    }
}

impl fmt::Debug for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A kind of memory and an ordinal, laid out as DLPack's `DLDevice`.
///
/// It prints as `cpu` or `cuda:1`, and parses from those in any letter case.
///
/// ```
/// # use devbuf::prelude::*;
/// assert_eq!("OpenCL:1".parse::<DeviceId>()?, DeviceId::new(DeviceType::OPENCL, 1));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DeviceId {
    device_type: DeviceType,
    ordinal: i32,
}

impl DeviceId {
    /// Ordinary host memory.
    pub const CPU: Self = Self::new(DeviceType::CPU, 0);

    /// Names the `ordinal`th device of a type. It need not exist.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(DeviceId::new(DeviceType::CUDA, 1).to_string(), "cuda:1");
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub const fn new(device_type: DeviceType, ordinal: i32) -> Self {
        Self {
            device_type,
            ordinal,
        }
    }

    /// The label that an export carries unless another is asked for. DLPack gives
    /// pinned memory ordinal 0. It asks that of managed memory too, but CuPy reads the GPU from it.
    #[inline]
    pub(crate) fn export_label(self) -> Self {
        match self.device_type {
            DeviceType::CUDA_PINNED => Self { ordinal: 0, ..self },
            _ => self,
        }
    }

    /// The kind of memory.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(DeviceId::CPU.device_type(), DeviceType::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub const fn device_type(self) -> DeviceType {
        self.device_type
    }

    /// Which device of that kind.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!("cuda:1".parse::<DeviceId>()?.ordinal(), 1);
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub const fn ordinal(self) -> i32 {
        self.ordinal
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::CPU => f.pad("cpu"),
            _ => f.pad(&format!("{}:{}", self.device_type, self.ordinal)),
        }
    }
}

impl fmt::Debug for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for DeviceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, ordinal) = text.split_once(':').unwrap_or((text, "0"));
        let known = NAMES
            .iter()
            .find(|(_, known)| known.eq_ignore_ascii_case(name));
        let is_plain = ordinal.bytes().all(|byte| byte.is_ascii_digit());
        match (known, ordinal.parse()) {
            (Some(&(device_type, _)), Ok(ordinal)) if is_plain => {
                Ok(Self::new(device_type, ordinal))
            }
            _ => Err(Error::invalid(
                "parse a device",
                format_args!("got {text:?}"),
                "a name such as cpu, cuda:1, cuda_pinned, cuda_managed or opencl:0",
            )),
        }
    }
}
