//! Asking the driver what a foreign pointer is.

use std::ffi::c_void;

use cudarc::driver::sys::{CUmemorytype, CUpointer_attribute::*};

use super::context::Context;
use super::driver;
use super::storage::Kind;
use crate::dlpack::ForeignMemory;
use crate::error::{Error, Result};

/// What the driver knows of an address. All zeros if it knows nothing.
#[derive(Default)]
struct Whereabouts {
    memory_type: u32,
    is_managed: u32,
    ordinal: i32,
    /// Zero for pooled and virtual memory, which belong to a GPU and not to a context.
    context: usize,
    device_address: u64,
    start: u64,
    bytes: usize,
}

impl Whereabouts {
    fn of(context: &Context, address: u64) -> Result<Self> {
        let mut found = Self::default();
        let (mut attributes, mut values): (Vec<_>, Vec<*mut c_void>) = [
            (
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                (&raw mut found.memory_type).cast::<c_void>(),
            ),
            (
                CU_POINTER_ATTRIBUTE_IS_MANAGED,
                (&raw mut found.is_managed).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                (&raw mut found.ordinal).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_CONTEXT,
                (&raw mut found.context).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                (&raw mut found.device_address).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                (&raw mut found.start).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                (&raw mut found.bytes).cast(),
            ),
        ]
        .into_iter()
        .unzip();
        let _bound = context.handle.bind()?;
        // SAFETY: each value points to a field of the size of its attribute.
        unsafe {
            driver::cuPointerGetAttributes(
                values.len() as u32,
                attributes.as_mut_ptr(),
                values.as_mut_ptr(),
                address,
            )
        }
        .check("ask the driver about a pointer")?;
        Ok(found)
    }

    fn kind(&self) -> Option<Kind> {
        const HOST: u32 = CUmemorytype::CU_MEMORYTYPE_HOST as u32;
        const DEVICE: u32 = CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        match self.memory_type {
            _ if self.is_managed != 0 => Some(Kind::Managed),
            HOST => Some(Kind::Pinned),
            DEVICE => Some(Kind::Device),
            _ => None,
        }
    }
}

/// Checks `memory` with the driver, and says what kind it really is.
pub(super) fn inspect(context: &Context, wanted: Kind, memory: ForeignMemory) -> Result<Kind> {
    let address = memory.data.addr() as u64;
    let found = Whereabouts::of(context, address)?;
    let refuse = |actual: &str| {
        let expected = match wanted {
            Kind::Device => format!("memory of {}", context.id()),
            Kind::Pinned => "pinned memory".to_owned(),
            Kind::Managed => "managed memory".to_owned(),
        };
        let operation = format_args!("import a tensor labelled {}", memory.label);
        Err(Error::mismatch(
            operation,
            format_args!("{address:#x} is {actual}"),
            expected,
        ))
    };
    let kind = match (found.kind(), wanted) {
        (None, _) => return refuse("unknown to the CUDA driver"),
        (Some(Kind::Managed), Kind::Managed | Kind::Device) => Kind::Managed,
        (Some(Kind::Managed), _) => return refuse("managed memory"),
        (Some(Kind::Pinned), Kind::Pinned) if found.device_address == address => Kind::Pinned,
        (Some(Kind::Pinned), Kind::Pinned) => {
            return refuse("not mapped at that address on the GPU");
        }
        (Some(Kind::Pinned), _) => return refuse("pinned memory"),
        (Some(Kind::Device), _)
            if wanted != Kind::Device || found.ordinal != context.id().ordinal() =>
        {
            return refuse(&format!("memory of cuda:{}", found.ordinal));
        }
        (Some(Kind::Device), _) if ![0, context.handle.0.addr()].contains(&found.context) => {
            return refuse("memory of another context");
        }
        (Some(Kind::Device), _) => Kind::Device,
    };
    let room = found
        .start
        .saturating_add(found.bytes as u64)
        .saturating_sub(address);
    if found.bytes != 0 && memory.bytes as u64 > room {
        let expected = format_args!("at most the {room} bytes that are left of its allocation");
        return Err(Error::descriptor(
            "shape",
            format_args!("a span of {} bytes", memory.bytes),
            expected,
        ));
    }
    Ok(kind)
}
