//! The types that the three CUDA labels stand for.

use super::context::return_all_imports;
use super::device::{Cuda, CudaManaged, CudaPinned};
use crate::device::{DeviceId, DeviceType};
use crate::dlpack::NamedDevice;
use crate::error::Result;

// SAFETY: its memory goes under no handle.
unsafe impl NamedDevice for Cuda {
    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }

    fn release_imports() {
        return_all_imports();
    }
}

// SAFETY: as for `Cuda`.
unsafe impl NamedDevice for CudaPinned {
    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }

    fn is_preferred(&self) -> bool {
        false
    }

    fn wider_label(_own: DeviceId) -> DeviceId {
        DeviceId::CPU
    }
}

// SAFETY: as for `Cuda`.
unsafe impl NamedDevice for CudaManaged {
    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }

    fn is_preferred(&self) -> bool {
        false
    }

    fn wider_label(own: DeviceId) -> DeviceId {
        DeviceId::new(DeviceType::CUDA, own.ordinal())
    }
}
