//! Devices and buffers, from the labels that text and tensors carry.

use std::str::FromStr;
use std::sync::Arc;

use super::buffer::Content;
use super::table::{Entry, Table};
use super::{AnyBuffer, AnyDevice};
use crate::device::DeviceId;
use crate::dlpack::{ManagedTensor, NamedDevice};
use crate::error::{Error, Rejected, Result};

type Imported = Result<AnyBuffer, Rejected<ManagedTensor>>;

pub(crate) static BACKENDS: Table<Backend> = Table::new();

#[derive(Clone, Copy)]
pub(crate) struct Backend {
    open: fn(usize) -> Result<AnyDevice>,
    import: fn(ManagedTensor) -> Imported,
}

impl Entry for Backend {
    fn of<D: NamedDevice>() -> Self {
        Self {
            open: |ordinal| D::open(ordinal).map(Into::into),
            import: |tensor| match D::for_tensor(&tensor) {
                Ok(device) => AnyBuffer::from_dlpack_on(&device, tensor),
                Err(error) => Err(Rejected::new(tensor, error)),
            },
        }
    }
}

impl AnyDevice {
    /// Opens the shipped or [registered](crate::register) device with this label. `opencl` means `OpenCl`.
    ///
    /// # Errors
    /// If this build lacks the feature, or this machine the driver or the device.
    pub fn open(id: DeviceId) -> Result<Self> {
        let Ok(ordinal) = usize::try_from(id.ordinal()) else {
            return Err(Error::unavailable(id, "an ordinal cannot be negative"));
        };
        (BACKENDS.find(id)?.open)(ordinal)
    }
}

impl FromStr for AnyDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::open(text.parse()?)
    }
}

impl AnyBuffer {
    /// Takes any tensor, in place, and keeps its device.
    ///
    /// A tensor of sub-byte elements, or on a device for which this build or machine
    /// has no backend, is only passing through: it can be described, shared and
    /// exported, but not copied or downcast.
    ///
    /// # Errors
    /// Hands the tensor back if its own backend finds fault with it.
    pub fn from_dlpack(tensor: ManagedTensor) -> Imported {
        let imported = match BACKENDS.find(tensor.device()) {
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
