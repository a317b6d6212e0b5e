//! Status codes as errors that say what was being done.

use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, error_text};
use cl3::ext::{
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, cl_int,
};

use crate::error::{Error, Result};

/// The result of a `cl3` call.
pub(super) type Status<T> = std::result::Result<T, cl_int>;

#[cold]
pub(super) fn driver(operation: &str, code: cl_int) -> Error {
    let meaning = match code {
        DLOPEN_FUNCTION_NOT_AVAILABLE => {
            return Error::unsupported(operation, "the OpenCL library is too old to have the call");
        }
        CL_MEM_OBJECT_ALLOCATION_FAILURE => "the device is out of memory: ",
        CL_OUT_OF_HOST_MEMORY => "the host is out of memory: ",
        CL_OUT_OF_RESOURCES => "the device is out of resources, or a kernel faulted: ",
        _ => "",
    };
    Error::driver(
        operation,
        code,
        format_args!("{meaning}{}", error_text(code)),
    )
}

/// Names the operation that a status came from.
pub(super) trait Context<T> {
    /// `operation` completes "cannot …".
    fn doing(self, operation: &str) -> Result<T>;
}

impl<T> Context<T> for Status<T> {
    #[inline]
    fn doing(self, operation: &str) -> Result<T> {
        self.map_err(|code| driver(operation, code))
    }
}
