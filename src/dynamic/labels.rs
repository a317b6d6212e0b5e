//! Devices and buffers, from the labels that text and tensors carry.

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::buffer::Content;
use super::table::{Entry, Table};
use super::{AnyBuffer, AnyDevice};
use crate::backends::cpu::Cpu;
use crate::device::{DeviceId, DeviceType};
use crate::dlpack::{ManagedTensor, NamedDevice};
use crate::error::{Error, Rejected, Result};

type Imported = Result<AnyBuffer, Rejected<ManagedTensor>>;

pub(crate) static BACKENDS: Table<Backend> = Table::new();

pub(crate) struct Backend {
    open: fn(usize) -> Result<AnyDevice>,
    is_preferred: fn(&AnyDevice) -> bool,
    import: fn(ManagedTensor) -> Imported,
}

impl Entry for Backend {
    fn of<D: NamedDevice>() -> Self {
        Self {
            open: |ordinal| D::open(ordinal).map(Into::into),
            is_preferred: |device| device.downcast_ref().is_some_and(D::is_preferred),
            import: |tensor| match D::for_tensor(&tensor) {
                Ok(device) => AnyBuffer::from_dlpack_on(&device, tensor),
                Err(error) => Err(Rejected::new(tensor, error)),
            },
        }
    }
}

impl Backend {
    fn of_label(id: DeviceId) -> Result<Self> {
        BACKENDS.get(id.device_type()).ok_or_else(|| {
            let reason = match id.device_type() {
                DeviceType::CUDA | DeviceType::CUDA_PINNED | DeviceType::CUDA_MANAGED => {
                    "devbuf was built without its `cuda` feature"
                }
                DeviceType::OPENCL => "devbuf was built without its `opencl` feature",
                _ => "no backend is registered for it; call `register` of the crate that has one",
            };
            Error::unavailable(id, reason)
        })
    }

    /// Opens each ordinal in turn, up to the first that is not there.
    fn devices(&self) -> impl Iterator<Item = AnyDevice> + use<> {
        let open = self.open;
        (0..).map_while(move |n| {
            open(n)
                .ok()
                .filter(|device| device.id().ordinal() as usize == n)
        })
    }
}

impl AnyDevice {
    /// Opens the shipped or [registered](crate::register) device with this label. `opencl` means `OpenCl`.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(AnyDevice::open(DeviceId::CPU)?.id(), DeviceId::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If this build lacks the feature, or this machine the driver or the device.
    pub fn open(id: DeviceId) -> Result<Self> {
        let Ok(ordinal) = usize::try_from(id.ordinal()) else {
            return Err(Error::unavailable(id, "an ordinal cannot be negative"));
        };
        (Backend::of_label(id)?.open)(ordinal)
    }

    /// Opens every shipped and registered device that this machine has, once for each kind of memory.
    /// The CPU is first. Parse a name to learn why it is missing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(AnyDevice::available()[0].to_string(), "cpu");
    /// ```
    #[doc(alias = "devices", alias = "list", alias = "is_available")]
    pub fn available() -> Vec<Self> {
        BACKENDS
            .rows()
            .flat_map(|row| (row.entry)().devices())
            .collect()
    }

    fn auto() -> Self {
        let mut backends = BACKENDS.rows().map(|row| (row.entry)());
        let best = backends.find_map(|backend| backend.devices().find(backend.is_preferred));
        best.unwrap_or_else(|| Cpu::new().into())
    }
}

impl FromStr for AnyDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::auto());
        }
        let (name, ordinal) = text.split_once(':').unwrap_or((text, "0"));
        let named = BACKENDS
            .rows()
            .find(|row| row.name.is_some_and(|own| own.eq_ignore_ascii_case(name)));
        let outcome = match (named, ordinal.parse()) {
            (Some(row), Ok(ordinal)) => return ((row.entry)().open)(ordinal),
            _ => text.parse(),
        };
        Self::open(outcome.map_err(|_| {
            let names = BACKENDS
                .rows()
                .map(|row| row.name.map_or(row.device_type.to_string(), Into::into));
            let expected = format!(
                "auto, or one of {}; an ordinal may follow, as in cuda:1",
                Vec::from_iter(names).join(", ")
            );
            Error::invalid("parse a device", format_args!("got {text:?}"), expected)
        })?)
    }
}

/// The name that parses to this device.
impl fmt::Display for AnyDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = (&*self.0 as &dyn Any).type_id();
        match BACKENDS
            .rows()
            .find(|row| (row.type_id)() == own)
            .and_then(|row| row.name)
        {
            Some(name) => f.pad(&format!("{name}:{}", self.id().ordinal())),
            None => self.id().fmt(f),
        }
    }
}

impl AnyBuffer {
    /// Takes any tensor, in place, and keeps its device.
    ///
    /// A tensor of sub-byte elements, or on a device for which this build or machine
    /// has no backend, is only passing through: it can be described, shared and
    /// exported, but not copied or downcast.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let tensor = Buffer::from_slice(&Cpu::new(), &[1u8, 2])?.into_dlpack()?;
    /// assert_eq!(AnyBuffer::from_dlpack(tensor)?.to_string(), "[1 2]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the tensor back if its own backend finds fault with it.
    pub fn from_dlpack(tensor: ManagedTensor) -> Imported {
        let imported = match Backend::of_label(tensor.device()) {
            Ok(backend) => (backend.import)(tensor),
            Err(error) => Err(Rejected::new(tensor, error)),
        };
        imported.or_else(|rejected| match rejected.into_parts() {
            (mut tensor, why @ (Error::Unavailable { .. } | Error::Unsupported { .. })) => {
                Ok(Self {
                    dtype: tensor.dtype(),
                    content: Content::Foreign(
                        tensor.shared_from().unwrap_or_else(|| Arc::new(tensor)),
                        why,
                    ),
                })
            }
            (tensor, error) => Err(Rejected::new(tensor, error)),
        })
    }
}
