//! Buffers as DLPack tensors, and back.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use devbuf::dlpack::{ExportRequest, Exported, ForeignMemory, Location, NamedDevice};
use devbuf::prelude::*;

use crate::context::Context;
use crate::device::{Vulkan, VulkanHost};
use crate::exports;
use crate::storage::{Origin, Storage};

const IMPORT: &str = "import a Vulkan tensor";

fn export(storage: &Storage, request: ExportRequest) -> Result<Exported> {
    if request.stream.is_some() {
        return Err(Error::unsupported("export for a stream", "Vulkan has none"));
    }
    let Some(block) = &storage.block else {
        return Ok(Exported::new(ptr::null_mut()));
    };
    if request.needs_data() {
        storage.context.finish(Some(block))?;
    }
    match block.host.filter(|_| request.label == DeviceId::CPU) {
        Some(host) => Ok(Exported::new(host.as_ptr().cast())),
        None => exports::begin(storage).map(Exported::new),
    }
}

fn device_for(tensor: &ManagedTensor) -> Result<Vulkan> {
    match tensor.shape().contains(&0) {
        true => Vulkan::new(tensor.device().ordinal() as usize),
        false => exports::find(tensor.data()).map(|(context, _)| Vulkan(context)),
    }
}

fn import(context: &Arc<Context>, memory: ForeignMemory, needs_host: bool) -> Result<Storage> {
    let (theirs, block) = exports::find(memory.data)?;
    if !Arc::ptr_eq(context, &theirs) {
        return Err(Error::mismatch(
            IMPORT,
            "it is of another context",
            "this device's; for_tensor makes a device that fits",
        ));
    }
    if memory.bytes as u64 > block.data.bytes {
        let found = format_args!("it ends at byte {}", memory.bytes);
        return Err(Error::invalid(
            IMPORT,
            found,
            format_args!("at most {}", block.data.bytes),
        ));
    }
    if needs_host && block.host.is_none() {
        return Err(Error::mismatch(
            IMPORT,
            "it is in the device's own memory",
            "host-visible memory",
        ));
    }
    Ok(Storage::new(context, Some(block), Origin::Borrowed))
}

macro_rules! exchange {
    ($($name:ident, $is_host:literal, $from_device:expr;)+) => {$(
        // SAFETY: an export waits for the block's work, and its address or handle lasts as the block does.
        unsafe impl DlpackExport for $name {
            fn can_export_as(&self, storage: &Storage, label: DeviceId) -> bool {
                let is_mapped = storage.block.as_ref().map_or($is_host, |block| block.host.is_some());
                label == self.id() || label == DeviceId::CPU && is_mapped
            }

            unsafe fn export(&self, storage: &Storage, request: ExportRequest) -> Result<Exported> {
                export(storage, request)
            }

            unsafe fn end_export(&self, storage: &Storage, request: ExportRequest) {
                if storage.block.is_some() && request.label != DeviceId::CPU {
                    exports::end(storage);
                }
            }
        }

        // SAFETY: an import shares the exporter's block, and its drop waits for the work on that.
        unsafe impl DlpackImport for $name {
            fn for_tensor(tensor: &ManagedTensor) -> Result<Self> {
                device_for(tensor).and_then($from_device)
            }

            unsafe fn import(&self, memory: ForeignMemory) -> Result<Storage> {
                import(&self.0, memory, $is_host)
            }
        }
    )+};
}

exchange! {
    Vulkan, false, Ok;
    VulkanHost, true, |device| device.host_visible();
}

// SAFETY: a block that can go under the `cpu` label has one fixed address, which `locate` gives.
unsafe impl NamedDevice for Vulkan {
    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }

    fn is_preferred(&self) -> bool {
        !self.is_software()
    }

    fn wider_label(_own: DeviceId) -> DeviceId {
        DeviceId::CPU
    }

    unsafe fn locate(handle: *mut c_void) -> Option<Location> {
        let (_, block) = exports::find(handle).ok()?;
        Some(Location::Host(block.host?.addr().get()))
    }
}

// SAFETY: `Vulkan` owns the label, and is registered before any of this memory exists.
unsafe impl NamedDevice for VulkanHost {
    const NAME: Option<&'static str> = Some("vulkan_host");

    fn open(ordinal: usize) -> Result<Self> {
        Self::new(ordinal)
    }
}
