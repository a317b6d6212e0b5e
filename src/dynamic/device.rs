//! A device of any type.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::erased::{Erased, erase};
use crate::buffer::{RawBuffer, Source};
use crate::device::{Device, DeviceId};
use crate::dlpack::DlpackExport;
use crate::element::Footprint;
use crate::error::Result;

/// A device chosen at run time. [`visit`](Self::visit) runs generic code on it.
///
/// Parse one from text, in any letter case, or wrap a typed device with `From`.
///
/// | text | opens |
/// | --- | --- |
/// | `auto` | The first GPU: CUDA's, then OpenCL's, then a [registered](crate::register) backend's. With none, the CPU. |
/// | `cpu` | `Cpu` |
/// | `cuda`, `cuda_pinned`, `cuda_managed` | `Cuda`, `CudaPinned`, `CudaManaged` |
/// | `opencl`, `opencl_svm` | `OpenCl`, `OpenClSvm` |
/// | a registered name, such as `vulkan` | that backend |
///
/// A name may have an ordinal, as in `cuda:1`.
#[derive(Clone)]
pub struct AnyDevice(pub(super) Arc<dyn Allocator>);

impl AnyDevice {
    /// The device's label.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(AnyDevice::from(Cpu::new()).id(), DeviceId::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn id(&self) -> DeviceId {
        self.0.label()
    }

    /// The typed device, if it is a `D`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert!("cpu".parse::<AnyDevice>()?.downcast_ref::<Cpu>().is_some());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn downcast_ref<D: Device>(&self) -> Option<&D> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl<D: DlpackExport> From<D> for AnyDevice {
    fn from(device: D) -> Self {
        Self(Arc::new(device))
    }
}

impl fmt::Debug for AnyDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyDevice").field(&self.id()).finish()
    }
}

pub(super) trait Allocator: Any + Send + Sync {
    fn label(&self) -> DeviceId;
    fn zeros(&self, element: Footprint, shape: &[usize]) -> Result<Box<dyn Erased>>;
    fn receive(&self, source: &dyn Source) -> Result<Box<dyn Erased>>;
    #[cfg(feature = "safetensors")]
    fn load(
        &self,
        layout: crate::layout::Layout,
        read: crate::buffer::ReadPiece<'_>,
    ) -> Result<Box<dyn Erased>>;
}

impl<D: DlpackExport> Allocator for D {
    fn label(&self) -> DeviceId {
        self.id()
    }

    fn zeros(&self, element: Footprint, shape: &[usize]) -> Result<Box<dyn Erased>> {
        RawBuffer::zeros(self, element, shape).map(erase)
    }

    fn receive(&self, source: &dyn Source) -> Result<Box<dyn Erased>> {
        RawBuffer::transferred(self, source).map(erase)
    }

    #[cfg(feature = "safetensors")]
    fn load(
        &self,
        layout: crate::layout::Layout,
        read: crate::buffer::ReadPiece<'_>,
    ) -> Result<Box<dyn Erased>> {
        RawBuffer::from_pieces(self, layout, read).map(erase)
    }
}
