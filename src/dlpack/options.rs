//! What a consumer can ask of an export.

use std::ffi::c_void;
use std::ptr;

use super::Version;
use crate::device::DeviceId;

/// Whether an export may copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyPolicy {
    /// Fail rather than copy.
    #[default]
    Never,
    /// Copy only if the request cannot be served otherwise.
    IfNeeded,
    /// Give the consumer a row-major copy of its own.
    Always,
}

/// A CUDA-style stream on which a consumer will use a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(isize);

impl Stream {
    /// The legacy default stream.
    pub const LEGACY_DEFAULT: Self = Self(1);
    /// The calling thread's default stream.
    pub const PER_THREAD_DEFAULT: Self = Self(2);
    /// No stream: the consumer orders its own work after the producer's.
    pub const UNORDERED: Self = Self(-1);

    /// Wraps a `CUstream` or the like. Null means the legacy default stream.
    ///
    /// ```
    /// # use devbuf::dlpack::Stream;
    /// // SAFETY: null stands for the legacy default stream, which is always live.
    /// assert_eq!(unsafe { Stream::from_raw(std::ptr::null_mut()) }, Stream::LEGACY_DEFAULT);
    /// ```
    ///
    /// # Safety
    /// `handle` is a live stream, of the context of the memory it is used with,
    /// whenever this value or a copy of it is passed to this crate.
    pub unsafe fn from_raw(handle: *mut c_void) -> Self {
        match handle.expose_provenance() as isize {
            0 => Self::LEGACY_DEFAULT,
            value => Self(value),
        }
    }

    /// The driver's handle, or `None` for [`UNORDERED`](Self::UNORDERED).
    ///
    /// ```
    /// # use devbuf::dlpack::Stream;
    /// assert_eq!(Stream::UNORDERED.as_raw(), None);
    /// ```
    pub fn as_raw(self) -> Option<*mut c_void> {
        (self != Self::UNORDERED).then(|| ptr::with_exposed_provenance_mut(self.0 as usize))
    }
}

/// What an export is for. A backend may treat them all as [`Consume`](Self::Consume).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub(crate) enum Purpose {
    Consume,
    /// The tensor only tells this crate where the memory is, so nothing has to be ordered.
    Locate,
    /// The tensor is not used either, but others have the memory already, and their later work
    /// has to follow ours, reads included.
    Publish,
    /// It was made for a consumer, but came back to this crate before any had its address.
    Recalled,
}

/// A consumer's wishes. The default asks for the buffer's own device, the current
/// version, no copy, and data that is complete when the export returns.
///
/// ```
/// use devbuf::dlpack::Version;
/// use devbuf::prelude::*;
///
/// let shared = Buffer::from_slice(&Cpu::new(), &[1u8, 2])?.into_shared();
/// let legacy = ExportOptions::new().max_version(Version::LEGACY);
///
/// // A legacy tensor cannot say that it is read-only, so it has to be a copy.
/// assert!(shared.to_dlpack_with(legacy).is_err());
/// assert!(shared.to_dlpack_with(legacy.copy(CopyPolicy::IfNeeded))?.is_legacy());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ExportOptions {
    pub(crate) device: Option<DeviceId>,
    pub(crate) stream: Option<Stream>,
    pub(crate) max_version: Version,
    pub(crate) copy: CopyPolicy,
    pub(crate) purpose: Purpose,
}

impl ExportOptions {
    /// The default wishes.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert!(!x.into_dlpack_with(ExportOptions::new())?.is_legacy());
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub const fn new() -> Self {
        Self {
            device: None,
            stream: None,
            max_version: Version::CURRENT,
            copy: CopyPolicy::Never,
            purpose: Purpose::Consume,
        }
    }

    /// Asks for a device. Host-visible memory can be labelled `cpu` without a
    /// copy, and any memory can be copied there.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// let options = ExportOptions::new().device(DeviceId::CPU);
    /// assert_eq!(x.into_dlpack_with(options)?.device(), DeviceId::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    pub const fn device(mut self, device: DeviceId) -> Self {
        self.device = Some(device);
        self
    }

    /// Makes `stream` wait for the data, so that the host need not.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # #[cfg(feature = "cuda")] {
    /// # use devbuf::dlpack::Stream;
    /// # let gpu = Cuda::new(0)?;
    /// let options = ExportOptions::new().stream(Stream::LEGACY_DEFAULT);
    /// assert_eq!(Buffer::full(&gpu, &[2], 7)?.into_dlpack_with(options)?.device(), gpu.id());
    /// # }
    /// # Ok::<(), Error>(())
    /// ```
    pub const fn stream(mut self, stream: Stream) -> Self {
        self.stream = Some(stream);
        self
    }

    /// Sets the newest version the consumer knows. Below 1.0 it gets a legacy tensor.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// # use devbuf::dlpack::Version;
    /// let options = ExportOptions::new().max_version(Version::LEGACY);
    /// assert!(x.into_dlpack_with(options)?.is_legacy());
    /// # Ok::<(), Error>(())
    /// ```
    pub const fn max_version(mut self, version: Version) -> Self {
        self.max_version = version;
        self
    }

    /// Says whether the export may copy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// # let shared = x.into_shared();
    /// let copy = shared.to_dlpack_with(ExportOptions::new().copy(CopyPolicy::Always))?;
    /// assert_ne!(copy.data(), shared.to_dlpack()?.data());
    /// # Ok::<(), Error>(())
    /// ```
    pub const fn copy(mut self, policy: CopyPolicy) -> Self {
        self.copy = policy;
        self
    }
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self::new()
    }
}
