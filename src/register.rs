//! Makes an outside backend known to every layer that picks a device by its label.

use crate::dlpack::NamedDevice;
use crate::error::Result;

/// Lets `D` be found by its label, for the rest of the process.
///
/// Its name then parses as an [`AnyDevice`](crate::dynamic::AnyDevice), and an
/// [`AnyBuffer`](crate::dynamic::AnyBuffer) imports its tensors, from Python too. The shipped devices
/// need no call, and a second call does nothing.
///
/// ```
/// # use devbuf::prelude::*;
/// devbuf::register::<Cpu>()?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If another type has that label or name.
pub fn register<D: NamedDevice>() -> Result<()> {
    crate::dynamic::BACKENDS.add::<D>()?;
    #[cfg(feature = "python")]
    crate::interop::python::add_backend::<D>()?;
    Ok(())
}
