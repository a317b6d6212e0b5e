//! The crate's one error type, and a wrapper that hands a consumed value back.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong.
///
/// Match on a variant to react to a kind of failure; print the error to tell a
/// person what to change. A backend makes errors with the constructors.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape, axis, index or other argument does not fit.
    #[error("cannot {operation}: {found}, expected {expected}")]
    #[non_exhaustive]
    Invalid {
        /// What was attempted.
        operation: String,
        /// What was given.
        found: String,
        /// What would have worked.
        expected: String,
    },
    /// The element type, device or context is not the one required.
    #[error("cannot {operation}: {found}, expected {expected}")]
    #[non_exhaustive]
    Mismatch {
        /// What was attempted.
        operation: String,
        /// What was given.
        found: String,
        /// What would have worked.
        expected: String,
    },
    /// A DLPack descriptor is malformed.
    #[error("invalid DLPack tensor: `{field}` is {found}, expected {expected}")]
    #[non_exhaustive]
    Descriptor {
        /// The field at fault, as the C header names it.
        field: &'static str,
        /// Its value.
        found: String,
        /// What would have been valid.
        expected: String,
    },
    /// The memory cannot be used that way: it is read-only, shared, mapped,
    /// misaligned or not contiguous.
    #[error("cannot {operation}: {reason}")]
    #[non_exhaustive]
    Access {
        /// What was attempted.
        operation: String,
        /// What stands in the way.
        reason: String,
    },
    /// The device or the protocol cannot do this.
    #[error("cannot {operation}: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// What was attempted.
        operation: String,
        /// What is lacking.
        reason: String,
    },
    /// A device, driver, library or Cargo feature is missing.
    #[error("{what} is not available: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// What was looked for.
        what: String,
        /// Why it is missing, and what to install.
        reason: String,
    },
    /// An allocation failed.
    #[error("cannot allocate {bytes} bytes on {device}: out of memory")]
    #[non_exhaustive]
    OutOfMemory {
        /// Where the memory was asked for.
        device: String,
        /// The size of the request.
        bytes: usize,
    },
    /// A kernel did not compile.
    #[error("cannot compile a kernel for {device}:\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The device it was compiled for.
        device: String,
        /// The compiler's log.
        log: String,
    },
    /// A driver call failed.
    #[error("cannot {operation}: {message} (driver code {code})")]
    #[non_exhaustive]
    Driver {
        /// What was attempted.
        operation: String,
        /// The driver's own status code.
        code: i32,
        /// The code in words.
        message: String,
    },
    /// A file cannot be read or written, or is malformed.
    #[error("cannot {operation} {}: {reason}", path.display())]
    #[non_exhaustive]
    File {
        /// What was attempted.
        operation: String,
        /// The file.
        path: PathBuf,
        /// The kind of failure.
        kind: io::ErrorKind,
        /// The failure in words.
        reason: String,
    },
}

/// The kind and the message, since this is what `main` prints of an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Invalid { .. } => "Invalid",
            Self::Mismatch { .. } => "Mismatch",
            Self::Descriptor { .. } => "Descriptor",
            Self::Access { .. } => "Access",
            Self::Unsupported { .. } => "Unsupported",
            Self::Unavailable { .. } => "Unavailable",
            Self::OutOfMemory { .. } => "OutOfMemory",
            Self::Compile { .. } => "Compile",
            Self::Driver { .. } => "Driver",
            Self::File { .. } => "File",
        };
        write!(f, "{kind}({self})")
    }
}

impl Error {
    /// Makes an [`Error::Invalid`]. `operation` completes "cannot …".
    #[cold]
    pub fn invalid(operation: impl Display, found: impl Display, expected: impl Display) -> Self {
        Self::Invalid {
            operation: operation.to_string(),
            found: found.to_string(),
            expected: expected.to_string(),
        }
    }

    /// Makes an [`Error::Mismatch`]. `operation` completes "cannot …".
    #[cold]
    pub fn mismatch(operation: impl Display, found: impl Display, expected: impl Display) -> Self {
        Self::Mismatch {
            operation: operation.to_string(),
            found: found.to_string(),
            expected: expected.to_string(),
        }
    }

    /// Makes an [`Error::Descriptor`].
    #[cold]
    pub fn descriptor(field: &'static str, found: impl Display, expected: impl Display) -> Self {
        Self::Descriptor {
            field,
            found: found.to_string(),
            expected: expected.to_string(),
        }
    }

    /// Makes an [`Error::Access`]. `operation` completes "cannot …".
    #[cold]
    pub fn access(operation: impl Display, reason: impl Display) -> Self {
        Self::Access {
            operation: operation.to_string(),
            reason: reason.to_string(),
        }
    }

    /// Makes an [`Error::Unsupported`]. `operation` completes "cannot …".
    #[cold]
    pub fn unsupported(operation: impl Display, reason: impl Display) -> Self {
        Self::Unsupported {
            operation: operation.to_string(),
            reason: reason.to_string(),
        }
    }

    /// Makes an [`Error::Unavailable`].
    #[cold]
    pub fn unavailable(what: impl Display, reason: impl Display) -> Self {
        Self::Unavailable {
            what: what.to_string(),
            reason: reason.to_string(),
        }
    }

    /// Makes an [`Error::OutOfMemory`].
    #[cold]
    pub fn out_of_memory(device: impl Display, bytes: usize) -> Self {
        Self::OutOfMemory {
            device: device.to_string(),
            bytes,
        }
    }

    /// Makes an [`Error::Compile`].
    #[cold]
    pub fn compile(device: impl Display, log: impl Display) -> Self {
        Self::Compile {
            device: device.to_string(),
            log: log.to_string(),
        }
    }

    /// Makes an [`Error::Driver`]. `operation` completes "cannot …".
    #[cold]
    pub fn driver(operation: impl Display, code: i32, message: impl Display) -> Self {
        Self::Driver {
            operation: operation.to_string(),
            code,
            message: message.to_string(),
        }
    }

    /// Makes an [`Error::File`]. `operation` completes "cannot …", and the path follows it.
    #[cold]
    pub fn file(operation: impl Display, path: &Path, error: &io::Error) -> Self {
        Self::File {
            operation: operation.to_string(),
            path: path.into(),
            kind: error.kind(),
            reason: error.to_string(),
        }
    }
}

/// The error of a call that consumes a value: it holds that value, unchanged.
///
/// `?` converts it to [`Error`], which drops the value. To reach an error type of your
/// own that has `From<Error>`, add `.map_err(Error::from)` first.
///
/// ```
/// # use devbuf::prelude::*;
/// let buffer = Buffer::from_slice(&Cpu::new(), &[1, 2, 3])?;
/// let buffer = buffer.into_shape(&[2, 2]).unwrap_err().into_inner();
/// assert_eq!(buffer.to_vec()?, [1, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
pub struct Rejected<V>(Box<(V, Error)>);

impl<V> Rejected<V> {
    /// Pairs a value with the reason it was refused.
    #[cold]
    pub fn new(value: V, error: Error) -> Self {
        Self(Box::new((value, error)))
    }

    /// Why the value was refused.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let rejected = Buffer::from_slice(&Cpu::new(), &[1])?.into_shape(&[2]).unwrap_err();
    /// assert!(matches!(rejected.error(), Error::Invalid { .. }));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn error(&self) -> &Error {
        &self.0.1
    }

    /// Takes the value back.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let rejected = Buffer::from_slice(&Cpu::new(), &[1])?.into_shape(&[2]).unwrap_err();
    /// assert_eq!(rejected.into_inner().shape(), [1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn into_inner(self) -> V {
        self.0.0
    }

    /// Takes the value and the reason.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let rejected = Buffer::from_slice(&Cpu::new(), &[1])?.into_shape(&[2]).unwrap_err();
    /// let (buffer, error) = rejected.into_parts();
    /// assert!(buffer.len() == 1 && error.to_string().contains("shape"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn into_parts(self) -> (V, Error) {
        *self.0
    }

    /// Converts the value, and keeps the reason.
    #[cold]
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> Rejected<W> {
        let (value, error) = self.into_parts();
        Rejected::new(convert(value), error)
    }
}

impl<V> From<Rejected<V>> for Error {
    fn from(rejected: Rejected<V>) -> Self {
        rejected.into_parts().1
    }
}

impl<V> fmt::Debug for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rejected").field(self.error()).finish()
    }
}

impl<V> Display for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl<V> std::error::Error for Rejected<V> {}

/// A type's name without its module path, for messages.
pub(crate) fn short_name<T>() -> &'static str {
    let name = std::any::type_name::<T>();
    let path = name.split('<').next().unwrap_or(name);
    &name[path.rfind(':').map_or(0, |colon| colon + 1)..]
}
