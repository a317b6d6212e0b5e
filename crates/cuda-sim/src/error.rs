//! The driver's status codes, and the violations that the stand-in adds to them.

use std::ffi::CStr;

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            pub const SUCCESS: Self = Self(0);
            $(pub const $name: Self = Self($code);)*

            /// The name and the description, if the code is known.
            pub fn describe(self) -> Option<(&'static CStr, &'static CStr)> {
                let (name, text) = match self {
                    Self::SUCCESS => ("CUDA_SUCCESS\0", c"no error"),
                    $(Self::$name => (concat!("CUDA_ERROR_", stringify!($name), "\0"), $text),)*
                    _ => return None,
                };
                Some((CStr::from_bytes_with_nul(name.as_bytes()).ok()?, text))
            }
        }
    };
}

statuses! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"initialization error";
    DEINITIALIZED = 4, c"driver shutting down";
    CALL_REQUIRES_NEWER_DRIVER = 36, c"the API call requires a newer driver";
    NO_DEVICE = 100, c"no CUDA-capable device is detected";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_IMAGE = 200, c"device kernel image is invalid";
    INVALID_CONTEXT = 201, c"invalid device context";
    NO_BINARY_FOR_GPU = 209, c"no kernel image is available for execution on the device";
    PEER_ACCESS_UNSUPPORTED = 217, c"peer access is not supported between these two devices";
    INVALID_PTX = 218, c"a PTX JIT compilation failed";
    UNSUPPORTED_PTX_VERSION = 222, c"the PTX was compiled with an unsupported toolchain";
    INVALID_HANDLE = 400, c"invalid resource handle";
    ILLEGAL_STATE = 401, c"the operation cannot be performed in the present state";
    NOT_FOUND = 500, c"named symbol not found";
    NOT_READY = 600, c"device not ready";
    ILLEGAL_ADDRESS = 700, c"an illegal memory access was encountered";
    LAUNCH_OUT_OF_RESOURCES = 701, c"too many resources requested for launch";
    PEER_ACCESS_ALREADY_ENABLED = 704, c"peer access is already enabled";
    PEER_ACCESS_NOT_ENABLED = 705, c"peer access has not been enabled";
    CONTEXT_IS_DESTROYED = 709, c"context is destroyed";
    ASSERT = 710, c"device-side assert triggered";
    HOST_MEMORY_ALREADY_REGISTERED = 712, c"part or all of the range is already mapped";
    HOST_MEMORY_NOT_REGISTERED = 713, c"pointer does not correspond to a registered region";
    HARDWARE_STACK_ERROR = 714, c"hardware stack error";
    ILLEGAL_INSTRUCTION = 715, c"an illegal instruction was encountered";
    MISALIGNED_ADDRESS = 716, c"misaligned address";
    LAUNCH_FAILED = 719, c"unspecified launch failure";
    NOT_PERMITTED = 800, c"operation not permitted";
    NOT_SUPPORTED = 801, c"operation not supported";
    STREAM_CAPTURE_UNSUPPORTED = 900, c"operation not permitted when stream is capturing";
    STREAM_CAPTURE_INVALIDATED = 901, c"an earlier error spoiled the capture";
    STREAM_CAPTURE_UNJOINED = 904, c"a stream did not rejoin the capture";
    STREAM_CAPTURE_ISOLATION = 905, c"a capturing stream would depend on work outside";
    CAPTURED_EVENT = 907, c"the event was recorded in a capturing stream";
    UNKNOWN = 999, c"unknown error";
}

impl Status {
    /// This status as the result of something that a correct program never does.
    #[cold]
    pub fn violation(self, message: impl Into<Box<str>>) -> Error {
        Error {
            status: self,
            violation: Some(message.into()),
        }
    }
}

#[derive(Debug)]
pub struct Error {
    pub status: Status,
    pub violation: Option<Box<str>>,
}

impl Error {
    /// Says where a violation happened.
    pub fn within(mut self, place: impl std::fmt::Display) -> Self {
        self.violation = self
            .violation
            .map(|message| format!("{place}: {message}").into());
        self
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self {
            status,
            violation: None,
        }
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

pub fn require(condition: bool, otherwise: Status) -> Result {
    if condition {
        Ok(())
    } else {
        Err(otherwise.into())
    }
}

/// Checks an argument.
pub fn valid(condition: bool) -> Result {
    require(condition, Status::INVALID_VALUE)
}

/// Refuses something that the real driver does and the stand-in does not.
pub fn unmodelled(what: impl std::fmt::Display) -> Error {
    Status::NOT_SUPPORTED.violation(format!("the stand-in does not model {what}"))
}
