//! The device traits, which are the same for both types.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use cl3::command_queue::finish;

use super::device::{OpenCl, OpenClDevice, OpenClSvm, Sealed};
use super::error::Context as _;
use super::queue::Queue;
use super::storage::Storage;
use super::usage::Holder;
use super::{dlpack, fork, strided};
use crate::device::{Access, AnyRegion, Device, DeviceId, DeviceType, HostAccess, Layout, Region};
use crate::dlpack::{
    DlpackExport, DlpackImport, ExportRequest, Exported, ForeignMemory, ManagedTensor,
};
use crate::error::Result;

/// The parts of `region`, if it is on a `D` in `queue`'s context.
fn reachable<'a, D: OpenClDevice>(
    queue: &Queue,
    region: AnyRegion<'a>,
) -> Option<(&'a Storage, &'a Layout)> {
    let region = region.downcast::<D>()?;
    queue
        .same_context(region.device().queue())
        .then(|| (region.storage(), region.layout()))
}

macro_rules! backend {
    ($($device:ident),+) => {$(
        // SAFETY: every command is ordered by the histories of the objects that it uses,
        // transfers wait, and an object outlives its commands and its device values.
        unsafe impl Device for $device {
            type Storage = Storage;

            const DEVICE_TYPE: DeviceType = DeviceType::OPENCL;

            fn id(&self) -> DeviceId {
                self.queue().context.id()
            }

            fn same_context(&self, other: &Self) -> bool {
                self.queue().same_context(other.queue())
            }

            fn allocate(&self, bytes: usize) -> Result<Storage> {
                Storage::allocate(self.queue(), bytes, self.svm())
            }

            unsafe fn write(&self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
                let host = bytes.as_ptr().cast_mut();
                // SAFETY: the caller vouches for the range, and `host` is only read.
                unsafe { self.queue().transfer((storage, offset), Access::Write, host, bytes.len()) }
            }

            unsafe fn read(&self, storage: &Storage, offset: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
                let (len, host) = (bytes.len(), bytes.as_mut_ptr().cast());
                // SAFETY: the caller vouches for the range.
                unsafe { self.queue().transfer((storage, offset), Access::Read, host, len) }
            }

            unsafe fn copy(&self, target: Region<'_, Self>, source: Region<'_, Self>) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { strided::copy(self, target, source) }
            }

            unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { strided::fill(self, target, pattern) }
            }

            unsafe fn copy_direct(&self, target: Region<'_, Self>, source: AnyRegion<'_>) -> Result<bool> {
                let queue = self.queue();
                match reachable::<OpenCl>(queue, source).or_else(|| reachable::<OpenClSvm>(queue, source)) {
                    // SAFETY: the caller's contract, and the source is in this context.
                    Some((storage, layout)) => unsafe {
                        strided::copy(self, target, Region::new(self, storage, layout)).map(|()| true)
                    },
                    None => Ok(false),
                }
            }

            fn synchronize(&self) -> Result<()> {
                fork::check()?;
                finish(self.raw_queue()).doing("finish queued OpenCL work")
            }

            fn alignment(&self, storage: &Storage) -> usize {
                storage.alignment()
            }

            #[inline]
            fn reset_mappings(&self, storage: &mut Storage) {
                storage.object_mut().forget_guards();
            }
        }

        // SAFETY: an object counts its holders, and refuses commands that conflict with them.
        unsafe impl HostAccess for $device {
            unsafe fn map(&self, storage: &Storage, access: Access) -> Result<NonNull<u8>> {
                storage.object().hold(&self.queue().handle, access, Holder::Guard)
            }

            unsafe fn unmap(&self, storage: &Storage, _access: Access) {
                // The object's next use tries again, and can report a failure.
                let _ = storage.object().release(Holder::Guard);
            }
        }

        // SAFETY: an export waits for the object's commands, and under `cpu` holds its mapping.
        unsafe impl DlpackExport for $device {
            fn can_export_as(&self, storage: &Storage, label: DeviceId) -> bool {
                let is_shared = self.is_unified() || self.svm().is_some();
                let is_mappable = storage.object().host_ban(Access::Read).is_none();
                label == self.id() || label == DeviceId::CPU && is_shared && is_mappable
            }

            unsafe fn export(&self, storage: &Storage, request: ExportRequest) -> Result<Exported> {
                dlpack::export(self.queue(), storage, request).map(Exported::new)
            }

            unsafe fn end_export(&self, storage: &Storage, request: ExportRequest) {
                dlpack::end_export(storage, request);
            }
        }

        // SAFETY: an imported storage retains the producer's object, and its drop waits.
        unsafe impl DlpackImport for $device {
            fn for_tensor(tensor: &ManagedTensor) -> Result<Self> {
                Self::on(dlpack::queue_for(tensor)?)
            }

            /// Any ordinal, since producers number devices in their own ways. The
            /// import checks the `cl_mem`'s context.
            fn accepts(&self, label: DeviceId) -> bool {
                Self::accepts_type(label)
            }

            unsafe fn import(&self, memory: ForeignMemory) -> Result<Storage> {
                // SAFETY: under the OpenCL label, `data` is a live `cl_mem`.
                unsafe { dlpack::import(self.queue(), memory, self.svm().is_some()) }
            }
        }
    )+};
}

backend!(OpenCl, OpenClSvm);
