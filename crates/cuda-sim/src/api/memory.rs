//! Device, pinned and managed allocations, and questions about pointers.

use std::ffi::c_void;

use super::device::context_handle;
use super::{In, Out, call, cleanup_call};
use crate::config::{CONFIG, PITCH_ALIGNMENT};
use crate::error::{Result, Status, require, unmodelled, valid};
use crate::model::Driver;
use crate::model::memory::{Allocation, Kind};
use crate::model::table::Handle;

/// `CU_DEVICE_CPU`.
const HOST: i32 = -1;
/// `CU_DEVICE_INVALID`.
const NOWHERE: i32 = -2;

/// A `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    kind: u32,
    id: i32,
}

impl Location {
    /// As a `CUdevice`.
    pub fn device(self) -> Result<i32> {
        match self.kind {
            1 if self.id >= 0 => Ok(self.id),
            2..=4 => Ok(HOST),
            _ => Err(Status::INVALID_VALUE.into()),
        }
    }
}

fn allocate(driver: &mut Driver, address: Out<u64>, kind: Kind, size: usize, flags: u32) -> Result {
    address.set_with(|| {
        let allocation = driver.allocate(kind, size)?;
        allocation.flags = flags;
        Ok(allocation.start)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    call("cuMemGetInfo_v2", |driver| {
        free.set_if_wanted(driver.free_memory(driver.current_context()?.device))?;
        total.set_if_wanted(CONFIG.memory)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> Status {
    call("cuMemAlloc_v2", |driver| {
        allocate(driver, address, Kind::Device, size, 0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocPitch_v2(
    address: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
    element_size: u32,
) -> Status {
    call("cuMemAllocPitch_v2", |driver| {
        valid(matches!(element_size, 4 | 8 | 16))?;
        let row = width
            .checked_next_multiple_of(PITCH_ALIGNMENT)
            .ok_or(Status::OUT_OF_MEMORY)?;
        pitch.set(row)?;
        allocate(driver, address, Kind::Device, row.saturating_mul(height), 0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    cleanup_call("cuMemFree_v2", |driver| match address {
        0 => Ok(()),
        _ => driver.free(address, |kind| {
            matches!(kind, Kind::Device | Kind::Pooled(_) | Kind::Managed)
        }),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: Out<u64>, size: usize, flags: u32) -> Status {
    call("cuMemHostAlloc", |driver| {
        valid(flags < 8)?;
        allocate(driver, address, Kind::Pinned, size, flags)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Out<u64>, size: usize) -> Status {
    call("cuMemAllocHost_v2", |driver| {
        allocate(driver, address, Kind::Pinned, size, 0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Status {
    cleanup_call("cuMemFreeHost", |driver| {
        driver.free(address, |kind| kind == Kind::Pinned)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostRegister_v2(address: u64, size: usize, flags: u32) -> Status {
    call("cuMemHostRegister_v2", |driver| {
        valid(flags < 16)?;
        driver
            .register(address, size)
            .map(|allocation| allocation.flags = flags)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostUnregister(address: u64) -> Status {
    cleanup_call("cuMemHostUnregister", |driver| {
        require(
            driver.memory.find_live(address).is_some(),
            Status::HOST_MEMORY_NOT_REGISTERED,
        )?;
        driver.free(address, |kind| kind == Kind::Registered)
    })
}

fn pinned(driver: &mut Driver, address: u64) -> Result<&mut Allocation> {
    driver.current_context()?;
    Ok(driver
        .memory
        .find_live(address)
        .filter(|found| found.kind.is_pinned())
        .ok_or(Status::INVALID_VALUE)?)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(
    on_device: Out<u64>,
    address: u64,
    flags: u32,
) -> Status {
    call("cuMemHostGetDevicePointer_v2", |driver| {
        valid(flags == 0)?;
        pinned(driver, address).and_then(|_| on_device.set(address))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetFlags(flags: Out<u32>, address: u64) -> Status {
    call("cuMemHostGetFlags", |driver| {
        flags.set(pinned(driver, address)?.flags)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocManaged(address: Out<u64>, size: usize, flags: u32) -> Status {
    call("cuMemAllocManaged", |driver| {
        valid(matches!(flags, 1 | 2))?;
        allocate(driver, address, Kind::Managed, size, flags)
    })
}

fn managed(driver: &mut Driver, address: u64, size: usize) -> Result<&mut Allocation> {
    driver.current_context()?;
    valid(
        size > 0
            && driver
                .memory
                .find_live(address)
                .is_some_and(|found| found.kind == Kind::Managed),
    )?;
    driver.memory.argument(address, size)
}

/// Managed memory can be sent to a device only if that device has concurrent access.
fn check_destination(driver: &Driver, device: i32) -> Result {
    if device == HOST {
        return Ok(());
    }
    driver.ordinal(device)?;
    require(CONFIG.concurrent_managed, Status::INVALID_DEVICE)
}

fn prefetch(driver: &mut Driver, address: u64, size: usize, device: i32, stream: Handle) -> Result {
    let stream = driver.current_stream(stream)?;
    require(CONFIG.concurrent_managed, Status::INVALID_DEVICE)?;
    check_destination(driver, device)?;
    managed(driver, address, size)?.last_prefetch_location = device;
    driver.enqueue(stream, &[], 0, |_, _| Ok(())).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPrefetchAsync(address: u64, size: usize, device: i32, stream: Handle) -> Status {
    call("cuMemPrefetchAsync", |driver| {
        prefetch(driver, address, size, device, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPrefetchAsync_v2(
    address: u64,
    size: usize,
    to: Location,
    flags: u32,
    stream: Handle,
) -> Status {
    call("cuMemPrefetchAsync_v2", |driver| {
        valid(flags == 0)?;
        prefetch(driver, address, size, to.device()?, stream)
    })
}

fn advise(
    driver: &mut Driver,
    address: u64,
    size: usize,
    advice: u32,
    device: Result<i32>,
) -> Result {
    const SET_READ_MOSTLY: u32 = 1;
    const UNSET_READ_MOSTLY: u32 = 2;
    const SET_PREFERRED_LOCATION: u32 = 3;
    const UNSET_PREFERRED_LOCATION: u32 = 4;
    const SET_ACCESSED_BY: u32 = 5;
    const UNSET_ACCESSED_BY: u32 = 6;
    let destination = device.and_then(|device| check_destination(driver, device).map(|()| device));
    let allocation = managed(driver, address, size)?;
    match advice {
        SET_READ_MOSTLY | UNSET_READ_MOSTLY => allocation.read_mostly = advice == SET_READ_MOSTLY,
        SET_PREFERRED_LOCATION => allocation.preferred_location = destination?,
        UNSET_PREFERRED_LOCATION => allocation.preferred_location = NOWHERE,
        SET_ACCESSED_BY | UNSET_ACCESSED_BY => _ = destination?,
        _ => return Err(Status::INVALID_VALUE.into()),
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAdvise(address: u64, size: usize, advice: u32, device: i32) -> Status {
    call("cuMemAdvise", |driver| {
        advise(driver, address, size, advice, Ok(device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAdvise_v2(address: u64, size: usize, advice: u32, location: Location) -> Status {
    call("cuMemAdvise_v2", |driver| {
        advise(driver, address, size, advice, location.device())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemRangeGetAttribute(
    value: Out<i32>,
    value_size: usize,
    attribute: u32,
    address: u64,
    size: usize,
) -> Status {
    call("cuMemRangeGetAttribute", |driver| {
        valid(value_size == size_of::<i32>())?;
        let allocation = managed(driver, address, size)?;
        value.set(match attribute {
            1 => allocation.read_mostly.into(),
            2 => allocation.preferred_location,
            4 => allocation.last_prefetch_location,
            _ => return Err(unmodelled(format_args!("range attribute {attribute}"))),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamAttachMemAsync(
    stream: Handle,
    address: u64,
    size: usize,
    flags: u32,
) -> Status {
    call("cuStreamAttachMemAsync", |driver| {
        const SINGLE: u32 = 4;
        valid(matches!(flags, 1 | 2) || (flags == SINGLE && stream > 1))?;
        let stream = driver.current_stream(stream)?;
        let allocation = managed(driver, address, 1)?;
        valid(allocation.start == address && (size == 0 || size == allocation.size))?;
        let attach = move |driver: &mut Driver, _: &_| {
            driver.memory.span(address, 1)?.flags = flags;
            Ok(())
        };
        driver.enqueue(stream, &[address], 0, attach).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(start: Out<u64>, size: Out<usize>, address: u64) -> Status {
    call("cuMemGetAddressRange_v2", |driver| {
        driver.current_context()?;
        let allocation = driver.memory.find_live(address).ok_or(Status::NOT_FOUND)?;
        start.set_if_wanted(allocation.start)?;
        size.set_if_wanted(allocation.size)
    })
}

/// Writes a `CUpointer_attribute`, or its empty value for memory that the driver does not know.
fn pointer_attribute(
    value: &Out<c_void>,
    attribute: u32,
    address: u64,
    found: Option<&Allocation>,
) -> Result {
    let wide = |get: &dyn Fn(&Allocation) -> u64| value.of().set(found.map_or(0, get));
    let narrow = |get: &dyn Fn(&Allocation) -> u32| value.of().set(found.map_or(0, get));
    let pool = |found: &Allocation| {
        if let Kind::Pooled(pool) = found.kind {
            pool
        } else {
            0
        }
    };
    match attribute {
        // Context: pooled memory has none.
        1 => wide(&|found| {
            if pool(found) == 0 {
                context_handle(found.origin.context.device)
            } else {
                0
            }
        }),
        // Memory type: host or device.
        2 => narrow(&|found| if found.kind.is_pinned() { 1 } else { 2 }),
        // Device pointer, then host pointer.
        3 => wide(&|_| address),
        4 => wide(&|found| {
            if found.kind.is_host_visible() {
                address
            } else {
                0
            }
        }),
        8 => narrow(&|found| (found.kind == Kind::Managed).into()),
        9 => value
            .of()
            .set(found.map_or(NOWHERE, |found| found.origin.context.device as i32)),
        11 => wide(&|found| found.start),
        12 => wide(&|found| found.size as u64),
        17 => wide(&pool),
        _ => Err(unmodelled(format_args!("pointer attribute {attribute}"))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttribute(value: Out<c_void>, attribute: u32, address: u64) -> Status {
    call("cuPointerGetAttribute", |driver| {
        const HOST_POINTER: u32 = 4;
        let found = driver
            .memory
            .find_live(address)
            .ok_or(Status::INVALID_VALUE)?;
        valid(attribute != HOST_POINTER || found.kind.is_host_visible())?;
        pointer_attribute(&value, attribute, address, Some(found))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttributes(
    count: u32,
    attributes: In<u32>,
    values: In<*mut c_void>,
    address: u64,
) -> Status {
    call("cuPointerGetAttributes", |driver| {
        let found = driver.memory.find_live(address).map(|found| &*found);
        (0..count as usize).try_for_each(|index| {
            pointer_attribute(
                &Out(values.at(index)?),
                attributes.at(index)?,
                address,
                found,
            )
        })
    })
}
