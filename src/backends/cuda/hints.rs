//! Hints on where managed memory should be.

use cudarc::driver::sys::CUmem_advise;

use super::device::{CudaManaged, Sealed};
use super::{driver, info};
use crate::buffer::BufferRef;
use crate::device::{Access, DeviceId, DeviceType};
use crate::element::Element;
use crate::error::{Error, Result};

/// How managed memory will be used. A device here is `cpu` or a `cuda:N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// Let each reader keep a copy. Writes become slow.
    ReadMostly,
    /// Undo [`ReadMostly`](Self::ReadMostly).
    NotReadMostly,
    /// Keep the pages on this device where possible.
    PreferredLocation(DeviceId),
    /// Undo [`PreferredLocation`](Self::PreferredLocation).
    NoPreferredLocation,
    /// Keep the pages mapped on this device, wherever they are.
    AccessedBy(DeviceId),
    /// Undo [`AccessedBy`](Self::AccessedBy).
    NotAccessedBy(DeviceId),
}

impl<T: Element> BufferRef<T, CudaManaged> {
    /// Queues a move of the pages to `cpu` or a `cuda:N`, which is faster than faulting
    /// them in. It does nothing on a GPU without concurrent managed access.
    ///
    /// ```no_run
    /// # use devbuf::prelude::*;
    /// let managed = CudaManaged::new(0)?;
    /// let x = Buffer::from_slice(&managed, &[1.0f32; 1024])?;
    /// x.prefetch(managed.gpu().id())?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such device, or the driver fails.
    pub fn prefetch(&self, to: DeviceId) -> Result<()> {
        const OPERATION: &str = "prefetch managed memory";
        let device = driver_device(to, OPERATION)?;
        let Some((address, bytes)) = self.hinted_range() else {
            return Ok(());
        };
        let operands = [(&self.region().storage().usage, Access::Read)];
        self.device().queue().submit(&operands, |stream| {
            // SAFETY: the range is live managed memory, whose contents do not change.
            unsafe { driver::cuMemPrefetchAsync(address, bytes, device, stream) }.check(OPERATION)
        })
    }

    /// Tells the driver how the pages will be used. It does nothing on a GPU without
    /// concurrent managed access.
    ///
    /// ```no_run
    /// # use devbuf::{cuda::Advice, prelude::*};
    /// let table = Buffer::full(&CudaManaged::new(0)?, &[1024], 1.0f32)?;
    /// table.advise(Advice::ReadMostly)?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`prefetch`](Self::prefetch).
    pub fn advise(&self, advice: Advice) -> Result<()> {
        use CUmem_advise::*;
        const OPERATION: &str = "advise on managed memory";
        let (advice, device) = match advice {
            Advice::ReadMostly => (CU_MEM_ADVISE_SET_READ_MOSTLY, DeviceId::CPU),
            Advice::NotReadMostly => (CU_MEM_ADVISE_UNSET_READ_MOSTLY, DeviceId::CPU),
            Advice::PreferredLocation(device) => (CU_MEM_ADVISE_SET_PREFERRED_LOCATION, device),
            Advice::NoPreferredLocation => (CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, DeviceId::CPU),
            Advice::AccessedBy(device) => (CU_MEM_ADVISE_SET_ACCESSED_BY, device),
            Advice::NotAccessedBy(device) => (CU_MEM_ADVISE_UNSET_ACCESSED_BY, device),
        };
        let device = driver_device(device, OPERATION)?;
        let Some((address, bytes)) = self.hinted_range() else {
            return Ok(());
        };
        let _bound = self.device().queue().context.handle.bind()?;
        // SAFETY: the range is live managed memory, whose contents do not change.
        unsafe { driver::cuMemAdvise(address, bytes, advice, device) }.check(OPERATION)
    }

    fn hinted_range(&self) -> Option<(u64, usize)> {
        let (storage, span) = (self.region().storage(), self.region().layout().span());
        (!self.is_empty() && !storage.takes_turns())
            .then(|| (storage.address + span.start as u64, span.len()))
    }
}

fn driver_device(device: DeviceId, operation: &str) -> Result<i32> {
    const CU_DEVICE_CPU: i32 = -1;
    match (device.device_type(), usize::try_from(device.ordinal())) {
        (DeviceType::CPU, _) => Ok(CU_DEVICE_CPU),
        (DeviceType::CUDA | DeviceType::CUDA_MANAGED, Ok(ordinal)) => info::device_at(ordinal),
        _ => Err(Error::invalid(
            operation,
            format_args!("the device is {device}"),
            "cpu or cuda:N",
        )),
    }
}
