//! Points in a stream, to wait for and to time.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::driver;
use super::marker::Marker;
use crate::dlpack::Pending;
use crate::error::{Error, Result};

/// The work that a stream held when [`record_event`](super::Cuda::record_event)
/// was called.
///
/// ```no_run
/// # use devbuf::prelude::*;
/// let gpu = Cuda::new(0)?;
/// let start = gpu.record_event()?;
/// let zeros = Buffer::<f32, _>::zeros(&gpu, &[1 << 24])?;
/// println!("filled in {:?}", gpu.record_event()?.elapsed_since(&start)?);
/// # Ok::<(), Error>(())
/// ```
pub struct Event {
    // Dropped before the context.
    pub(super) marker: Marker,
    context: Arc<Context>,
}

impl Event {
    pub(super) fn new(marker: Marker, context: &Arc<Context>) -> Self {
        Self {
            marker,
            context: Arc::clone(context),
        }
    }

    /// Blocks until the work is done.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// let event = gpu.record_event()?;
    /// event.synchronize()?;
    /// assert!(event.is_complete()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the work failed.
    pub fn synchronize(&self) -> Result<()> {
        self.marker.wait()
    }

    /// Whether the work is done. It does not block.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// let event = gpu.record_event()?;
    /// gpu.synchronize()?;
    /// assert!(event.is_complete()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the work failed.
    #[doc(alias = "query")]
    pub fn is_complete(&self) -> Result<bool> {
        self.marker.is_reached()
    }

    /// Waits for both events, and gives the time on the GPU from `earlier` to this one.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// # let mut x = Buffer::<f32, _>::zeros(&gpu, &[1 << 16])?;
    /// let start = gpu.record_event()?;
    /// x.fill(1.0)?;
    /// assert!(!gpu.record_event()?.elapsed_since(&start)?.is_zero());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If they are of different contexts, `earlier` came later, or the work failed.
    #[doc(alias = "elapsed_time")]
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        const OPERATION: &str = "time from an event";
        self.context.check_same(&earlier.context, OPERATION)?;
        let _bound = self.context.handle.bind()?;
        earlier.synchronize()?;
        self.synchronize()?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the output is writable.
        unsafe {
            driver::cuEventElapsedTime(&mut milliseconds, earlier.marker.raw, self.marker.raw)
        }
        .check(OPERATION)?;
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).map_err(|_| {
            let found = format!("it came {} ms later", -milliseconds);
            Error::invalid(OPERATION, found, "an earlier one")
        })
    }

    /// The `CUevent`, which this value still owns.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// # let gpu = Cuda::new(0)?;
    /// assert!(!gpu.record_event()?.as_raw().is_null());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_raw(&self) -> *mut c_void {
        self.marker.raw.cast()
    }
}

impl Pending for Event {
    fn wait(&self) -> Result<()> {
        self.synchronize()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("device", &self.context.id())
            .finish_non_exhaustive()
    }
}
