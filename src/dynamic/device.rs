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

/// A device chosen at run time, on which an [`AnyBuffer`](super::AnyBuffer) can be made.
///
/// Parse one from text such as `cpu`, `cuda:1` or `OpenCL:0`, or wrap a typed
/// device, an outside backend's included, with `From`.
#[derive(Clone)]
pub struct AnyDevice(pub(super) Arc<dyn Allocator>);

impl AnyDevice {
    /// The device's label.
    pub fn id(&self) -> DeviceId {
        self.0.label()
    }

    /// The typed device, if it is a `D`.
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
}
