//! Host memory as DLPack tensors, and back.

use std::ptr::NonNull;

use super::{Cpu, Storage};
use crate::device::DeviceId;
use crate::dlpack::{
    DlpackExport, DlpackImport, ExportRequest, Exported, ForeignMemory, ManagedTensor, NamedDevice,
};
use crate::error::{Error, Result};

// SAFETY: the address is valid while the storage lives, and no work is ever queued.
unsafe impl DlpackExport for Cpu {
    #[inline]
    unsafe fn export(&self, storage: &Storage, _request: ExportRequest) -> Result<Exported> {
        Ok(Exported::new(storage.as_ptr().cast()))
    }
}

// SAFETY: a borrowed storage frees nothing, and no work outlives its call.
unsafe impl DlpackImport for Cpu {
    fn for_tensor(_tensor: &ManagedTensor) -> Result<Self> {
        Ok(Self::new())
    }

    /// Pinned memory is ordinary memory to the host. Managed memory is not: on some
    /// systems touching it while a kernel runs is a fault.
    #[inline]
    fn accepts_type(label: DeviceId) -> bool {
        label.device_type().is_host()
    }

    #[inline]
    fn accepts(&self, label: DeviceId) -> bool {
        Self::accepts_type(label)
    }

    #[inline]
    unsafe fn import(&self, memory: ForeignMemory) -> Result<Storage> {
        let start = NonNull::new(memory.data.cast());
        let start = start.ok_or_else(|| Error::descriptor("data", "null", "an address"))?;
        Ok(Storage::borrowed(start, memory.bytes))
    }
}

// SAFETY: its memory goes under no handle.
unsafe impl NamedDevice for Cpu {
    fn is_preferred(&self) -> bool {
        false
    }

    fn open(ordinal: usize) -> Result<Self> {
        match ordinal {
            0 => Ok(Self::new()),
            _ => Err(Error::unavailable(
                format_args!("cpu:{ordinal}"),
                "the only CPU ordinal is 0",
            )),
        }
    }
}
