//! What makes the three device types backends.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::attachment::Holder;
use super::device::{Cuda, CudaManaged, CudaPinned, Sealed};
use super::storage::{Kind, Storage};
use super::{strided, transfer};
use crate::device::{Access, AnyRegion, Device, DeviceId, DeviceType, HostAccess, Region};
use crate::error::Result;

macro_rules! backend {
    ($name:ident, $kind:ident, $device_type:ident) => {
        // SAFETY: all work goes through `Queue::submit`, which orders it by the storage's
        // usage. A storage holds its context, and is freed behind that work.
        unsafe impl Device for $name {
            type Storage = Storage;

            const DEVICE_TYPE: DeviceType = DeviceType::$device_type;

            #[inline]
            fn id(&self) -> DeviceId {
                self.queue().context.label(Self::DEVICE_TYPE)
            }

            #[inline]
            fn same_context(&self, other: &Self) -> bool {
                self.queue().context.handle == other.queue().context.handle
            }

            fn allocate(&self, bytes: usize) -> Result<Storage> {
                match bytes {
                    0 => Storage::empty(self.queue(), Kind::$kind),
                    bytes => self.allocate_bytes(bytes),
                }
            }

            unsafe fn write(&self, storage: &Storage, offset: usize, bytes: &[u8]) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { transfer::write(self.queue(), storage, offset, bytes) }
            }

            unsafe fn read(
                &self,
                storage: &Storage,
                offset: usize,
                bytes: &mut [MaybeUninit<u8>],
            ) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { transfer::read(self.queue(), storage, offset, bytes) }
            }

            unsafe fn copy(
                &self,
                target: Region<'_, Self>,
                source: Region<'_, Self>,
            ) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { strided::copy(self, target, source) }
            }

            unsafe fn fill(&self, target: Region<'_, Self>, pattern: &[u8]) -> Result<()> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { strided::fill(self, target, pattern) }
            }

            unsafe fn copy_direct(
                &self,
                target: Region<'_, Self>,
                source: AnyRegion<'_>,
            ) -> Result<bool> {
                // SAFETY: the caller keeps this method's contract.
                unsafe { transfer::copy_direct(self.queue(), target.into(), source) }
            }

            fn synchronize(&self) -> Result<()> {
                self.queue().synchronize()?;
                self.queue().context.returns.run_due();
                self.queue().free_quarantined();
                Ok(())
            }

            #[inline]
            fn alignment(&self, storage: &Storage) -> usize {
                storage.alignment()
            }

            #[inline]
            fn reset_mappings(&self, storage: &mut Storage) {
                if let Some(attachment) = &mut storage.usage.get_mut().attachment {
                    attachment.forget_guards();
                }
            }
        }
    };
}

macro_rules! host_access {
    ($name:ident) => {
        // SAFETY: the address is fixed, and `map` waits for conflicting work. Later work is
        // on other elements or only reads, by the borrow rules; where even that would
        // fault, the storage counts its guards and refuses the work.
        unsafe impl HostAccess for $name {
            unsafe fn map(&self, storage: &Storage, access: Access) -> Result<NonNull<u8>> {
                storage.map(access)
            }

            #[inline]
            unsafe fn unmap(&self, storage: &Storage, _: Access) {
                storage.let_go(Holder::Guard);
            }
        }
    };
}

backend!(Cuda, Device, CUDA);
backend!(CudaPinned, Pinned, CUDA_PINNED);
backend!(CudaManaged, Managed, CUDA_MANAGED);
host_access!(CudaPinned);
host_access!(CudaManaged);
