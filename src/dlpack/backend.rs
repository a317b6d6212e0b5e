//! What a backend implements to take part in the exchange.

use std::ffi::c_void;
use std::sync::Arc;

use super::custody::Keeper;
use super::{ManagedTensor, Pending, Purpose, Stream};
use crate::device::{Access, Device, DeviceId};
use crate::error::{Error, Result};

/// One export, as a backend sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ExportRequest {
    /// The label that the tensor will carry.
    pub label: DeviceId,
    /// The consumer's stream. Always `None` under the `cpu` label.
    pub stream: Option<Stream>,
    /// Whether the consumer may write.
    pub access: Access,
    pub(crate) purpose: Purpose,
}

impl ExportRequest {
    /// False if the tensor only says where the memory is, so that the export need not wait for queued work.
    pub fn needs_data(&self) -> bool {
        self.purpose != Purpose::Locate
    }
}

/// A backend's answer to an [`ExportRequest`].
#[derive(Debug)]
pub struct Exported {
    pub(super) data: *mut c_void,
    pub(super) pending: Option<Arc<dyn Pending>>,
    /// The export keeps the host from the memory, so our own import must not end it early.
    pub(crate) holds_a_turn: bool,
}

impl Exported {
    /// `data` is the address of the storage's byte 0, or its handle under the
    /// OpenCL, Vulkan, Metal and WebGPU labels.
    #[inline]
    pub fn new(data: *mut c_void) -> Self {
        Self {
            data,
            pending: None,
            holds_a_turn: false,
        }
    }

    /// Says that the data is complete only after `pending`.
    #[must_use]
    pub fn after(mut self, pending: Arc<dyn Pending>) -> Self {
        self.pending = Some(pending);
        self
    }
}

/// A device whose buffers can become DLPack tensors.
///
/// # Safety
/// What [`export`](Self::export) returns is valid under the request's label and
/// access until the matching [`end_export`](Self::end_export), which a leaked
/// tensor never brings. The data is complete on return, unless a stream was given
/// and [`Exported::after`] names what is left. A tensor with no [`Pending`] is read
/// at once by safe code, so returning early without one is a data race.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot export DLPack tensors")]
pub unsafe trait DlpackExport: Device {
    /// Whether `storage` can go under `label` without a copy.
    #[inline]
    fn can_export_as(&self, storage: &Self::Storage, label: DeviceId) -> bool {
        let _ = storage;
        label == self.id() || label == self.id().export_label()
    }

    /// Makes `storage` ready for a consumer. It may be empty.
    ///
    /// # Errors
    /// If the request cannot be served, as with a stream on a device that has none.
    ///
    /// # Safety
    /// `storage` belongs to this device's context and allows the access, and
    /// [`can_export_as`](Self::can_export_as) accepts the label.
    unsafe fn export(&self, storage: &Self::Storage, request: ExportRequest) -> Result<Exported>;

    /// Runs when the consumer lets go, on any thread. Work that the consumer has
    /// queued may still be running.
    ///
    /// # Safety
    /// It pairs with one successful [`export`](Self::export) with the same arguments.
    #[inline]
    unsafe fn end_export(&self, storage: &Self::Storage, request: ExportRequest) {
        let _ = (storage, request);
    }
}

/// The memory of a validated tensor that is not empty.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ForeignMemory {
    /// The tensor's label.
    pub label: DeviceId,
    /// The lowest address in use, or the handle under the OpenCL, Vulkan, Metal and
    /// WebGPU labels. It becomes byte 0 of the storage, and is never null.
    pub data: *mut c_void,
    /// Bytes from there to the end of the highest element.
    pub bytes: usize,
    /// Where the lowest element starts: 0, except within a handle.
    pub start: usize,
    /// Whether bytes between the elements may be someone else's, as those before `start` may.
    pub has_gaps: bool,
    /// Whether the buffer will be writable.
    pub access: Access,
}

/// A device whose buffers can be made from DLPack tensors.
///
/// # Safety
/// The storage from [`import`](Self::import) refers to the tensor's own memory and
/// never frees it. The tensor's deleter runs right after that storage is dropped,
/// so its drop must first wait for queued work that touches it.
/// [`Device::alignment`] is true of such a storage too. If a device from
/// [`for_tensor`](Self::for_tensor) has a [`consumer_stream`](Self::consumer_stream), that
/// stream lasts as long as the process.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot import DLPack tensors")]
pub unsafe trait DlpackImport: Device {
    /// A device that can import `tensor`, whose label [`accepts_type`](Self::accepts_type).
    ///
    /// # Errors
    /// If there is none.
    fn for_tensor(tensor: &ManagedTensor) -> Result<Self>;

    /// Whether some device of this type can import tensors with this label's type.
    #[inline]
    fn accepts_type(label: DeviceId) -> bool {
        label.device_type() == Self::DEVICE_TYPE
    }

    /// Whether this device can import tensors with this label.
    #[inline]
    fn accepts(&self, label: DeviceId) -> bool {
        label == self.id()
    }

    /// Wraps foreign memory, after whatever checks the driver makes possible.
    ///
    /// # Errors
    /// If the memory is of another context, too small, or otherwise unusable.
    ///
    /// # Safety
    /// [`accepts`](Self::accepts) holds for the label. The memory stays valid, for the
    /// access given, until the storage is dropped.
    unsafe fn import(&self, memory: ForeignMemory) -> Result<Self::Storage>;

    /// The stream that a producer should order its work before, if there are streams.
    ///
    /// # Safety
    /// The result is used only while this device value, or a clone of it, lives, unless
    /// the device came from [`for_tensor`](Self::for_tensor).
    unsafe fn consumer_stream(&self) -> Option<Stream> {
        None
    }

    /// Makes every later use of `storage` wait for `pending`. The default blocks.
    ///
    /// # Errors
    /// If the device fails.
    ///
    /// # Safety
    /// `storage` came from this device's [`import`](Self::import).
    unsafe fn order_after(&self, storage: &Self::Storage, pending: &dyn Pending) -> Result<()> {
        let _ = storage;
        pending.wait()
    }

    /// Makes this device's later work wait for what is queued on `stream` now.
    ///
    /// # Errors
    /// If the device fails, or has no streams.
    fn wait_for_stream(&self, stream: Stream) -> Result<()> {
        let _ = stream;
        Err(Error::unsupported(
            "wait for a stream",
            format_args!("{} has none", self.id()),
        ))
    }

    /// Where a storage holds its import's keeper, if it can. The prefix keeps it from users' names.
    ///
    /// # Safety
    /// What is put there keeps the storage's memory valid, since its drop then need not wait.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn devbuf_keeper_in(_storage: &mut Self::Storage) -> Option<&mut Option<Keeper>> {
        None
    }
}
