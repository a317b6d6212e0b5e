//! A buffer behind a trait object.

use std::any::Any;
use std::fmt;

use crate::buffer::{RawBuffer, Rights, Source};
use crate::device::{Device, DeviceId};
use crate::dlpack::export::export;
use crate::dlpack::{DlpackExport, ExportOptions, Flags, ManagedTensor};
use crate::element::DType;
use crate::error::{Error, Result, short_name};
use crate::layout::Layout;

/// What can be done with a counted buffer without knowing its device type.
pub(super) trait Erased: Any + Send + Sync {
    fn layout(&self) -> &Layout;
    fn label(&self) -> DeviceId;
    fn device_name(&self) -> &'static str;
    fn source(&self) -> &dyn Source;
    #[cfg(feature = "safetensors")]
    fn shared_source(&self) -> Box<dyn Source>;
    fn show(&self, dtype: DType, f: &mut fmt::Formatter<'_>) -> fmt::Result;
    fn share(&self) -> Box<dyn Erased>;
    fn deep_copy(&self) -> Result<Box<dyn Erased>>;

    /// The rights to the memory, if this is its only holder and could write it.
    fn rights_if_unique(&mut self) -> Option<Rights>;

    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    fn can_export_as(&self, label: DeviceId) -> bool;

    #[cfg(feature = "python")]
    fn is_seen_by_others(&self) -> bool;

    /// # Safety
    /// As [`export`].
    unsafe fn export(
        &self,
        dtype: DType,
        flags: Flags,
        options: ExportOptions,
    ) -> Result<ManagedTensor>;
}

/// The one implementation of [`Erased`].
#[derive(Clone)]
pub(super) struct Held<D: Device> {
    pub(super) raw: RawBuffer<D>,
    /// A value rather than a bound, so that a device need not have one.
    exporter: Option<Exporter<D>>,
}

#[derive(Clone)]
struct Exporter<D: Device> {
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    can_export_as: fn(&RawBuffer<D>, DeviceId) -> bool,
    export: ExportFn<D>,
}

type ExportFn<D> = unsafe fn(&RawBuffer<D>, DType, Flags, ExportOptions) -> Result<ManagedTensor>;

pub(super) fn erase<D: DlpackExport>(raw: RawBuffer<D>) -> Box<dyn Erased> {
    let exporter = Some(Exporter {
        can_export_as: |raw: &RawBuffer<D>, label| {
            raw.device().can_export_as(raw.handle.storage(), label)
        },
        export,
    });
    Box::new(Held { raw, exporter })
}

pub(super) fn erase_without_export<D: Device>(raw: RawBuffer<D>) -> Box<dyn Erased> {
    Box::new(Held {
        raw,
        exporter: None,
    })
}

impl<D: Device> Erased for Held<D> {
    fn layout(&self) -> &Layout {
        &self.raw.layout
    }

    fn label(&self) -> DeviceId {
        self.raw.device().id()
    }

    fn device_name(&self) -> &'static str {
        short_name::<D>()
    }

    fn source(&self) -> &dyn Source {
        &self.raw
    }

    #[cfg(feature = "safetensors")]
    fn shared_source(&self) -> Box<dyn Source> {
        Box::new(self.raw.clone())
    }

    fn show(&self, dtype: DType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::display::show(&self.raw, dtype, f)
    }

    fn share(&self) -> Box<dyn Erased> {
        Box::new(self.clone())
    }

    fn deep_copy(&self) -> Result<Box<dyn Erased>> {
        Ok(Box::new(Self {
            raw: self.raw.to_contiguous()?,
            exporter: self.exporter.clone(),
        }))
    }

    fn rights_if_unique(&mut self) -> Option<Rights> {
        self.raw
            .obstacle_to_writing()
            .is_none()
            .then(|| self.raw.handle.rights)
    }

    fn can_export_as(&self, label: DeviceId) -> bool {
        self.exporter
            .as_ref()
            .is_some_and(|exporter| (exporter.can_export_as)(&self.raw, label))
    }

    #[cfg(feature = "python")]
    fn is_seen_by_others(&self) -> bool {
        self.raw.handle.is_seen_by_others()
    }

    unsafe fn export(
        &self,
        dtype: DType,
        flags: Flags,
        options: ExportOptions,
    ) -> Result<ManagedTensor> {
        let exporter = self.exporter.as_ref().ok_or_else(|| {
            let reason = format!(
                "this buffer on {} was erased without DLPack",
                short_name::<D>()
            );
            Error::unsupported("export", reason)
        })?;
        // SAFETY: `raw` holds a count, and the caller vouches for the flags.
        unsafe { (exporter.export)(&self.raw, dtype, flags, options) }
    }
}
