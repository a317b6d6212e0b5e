//! The C structs of `dlpack.h`. Nothing here is validated.

use std::ffi::c_void;
use std::fmt;
use std::ops::BitOr;

use static_assertions::assert_eq_size;

use crate::device::DeviceId;
use crate::element::DType;

/// A DLPack version, laid out as `DLPackVersion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Version {
    /// Changes when the layout of [`DLManagedTensorVersioned`] does.
    pub major: u32,
    /// Changes when codes or flags are added.
    pub minor: u32,
}

impl Version {
    /// The version that this crate implements.
    pub const CURRENT: Self = Self::new(1, 4);
    /// The last version before tensors carried a version and flags.
    pub const LEGACY: Self = Self::new(0, 8);

    /// Makes a version.
    ///
    /// ```
    /// # use devbuf::dlpack::Version;
    /// assert_eq!(Version::new(1, 2).minor, 2);
    /// ```
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The flag bits of a versioned tensor. Unknown bits are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Flags(pub u64);

impl Flags {
    /// No flag: writable, and perhaps shared with the producer.
    pub const NONE: Self = Self(0);
    /// The consumer must not write.
    pub const READ_ONLY: Self = Self(1);
    /// The consumer is the only owner until it calls the deleter.
    pub const IS_COPIED: Self = Self(1 << 1);
    /// Each sub-byte element is padded to a byte, not packed.
    pub const IS_SUBBYTE_TYPE_PADDED: Self = Self(1 << 2);

    /// Whether all of `other`'s bits are set.
    ///
    /// ```
    /// # use devbuf::dlpack::Flags;
    /// assert!((Flags::READ_ONLY | Flags::IS_COPIED).contains(Flags::READ_ONLY));
    /// ```
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A description of memory that does not own it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DLTensor {
    /// An address, or a handle such as a `cl_mem`.
    pub data: *mut c_void,
    /// Where the memory is.
    pub device: DeviceId,
    /// The rank.
    pub ndim: i32,
    /// The element type.
    pub dtype: DType,
    /// `ndim` lengths.
    pub shape: *mut i64,
    /// `ndim` steps in elements, or null for row-major.
    pub strides: *mut i64,
    /// Bytes from `data` to the first element.
    pub byte_offset: u64,
}

/// An owned tensor from before version 1.0.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensor {
    /// The memory.
    pub dl_tensor: DLTensor,
    /// The producer's own data.
    pub manager_ctx: *mut c_void,
    /// Called once by the consumer, to release the memory and this struct.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// An owned tensor with a version and flags.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensorVersioned {
    /// With another major version, only the fields up to `deleter` can be read.
    pub version: Version,
    /// The producer's own data.
    pub manager_ctx: *mut c_void,
    /// Called once by the consumer, to release the memory and this struct.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// What the consumer may do.
    pub flags: Flags,
    /// The memory.
    pub dl_tensor: DLTensor,
}

assert_eq_size!(DType, u32);
assert_eq_size!(DeviceId, [i32; 2]);
assert_eq_size!(Version, [u32; 2]);

#[cfg(target_pointer_width = "64")]
mod pinned_offsets {
    use std::mem::offset_of;

    use static_assertions::const_assert_eq;

    use super::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};

    const_assert_eq!(size_of::<DLTensor>(), 48);
    const_assert_eq!(offset_of!(DLTensor, dtype), 20);
    const_assert_eq!(offset_of!(DLTensor, byte_offset), 40);
    const_assert_eq!(size_of::<DLManagedTensor>(), 64);
    const_assert_eq!(offset_of!(DLManagedTensor, deleter), 56);
    const_assert_eq!(size_of::<DLManagedTensorVersioned>(), 80);
    const_assert_eq!(offset_of!(DLManagedTensorVersioned, deleter), 16);
    const_assert_eq!(offset_of!(DLManagedTensorVersioned, dl_tensor), 32);
}
