//! Stream-ordered allocation and its pools.

use std::ffi::c_void;

use super::memory::Location;
use super::{In, Out, call, cleanup_call};
use crate::caller;
use crate::config::CONFIG;
use crate::error::{Result, Status, require, valid};
use crate::model::Driver;
use crate::model::pool::Pool;
use crate::model::table::Handle;

const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

/// The start of a `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    security_attributes: usize,
    max_size: usize,
}

/// A `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Grant {
    location: Location,
    flags: u32,
}

fn device_with_pools(driver: &Driver, device: i32) -> Result<usize> {
    require(CONFIG.pools, Status::NOT_SUPPORTED)?;
    driver.ordinal(device)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: Out<u64>, size: usize, stream: Handle) -> Status {
    call("cuMemAllocAsync", |driver| {
        let stream = driver.current_stream(stream)?;
        let pool = driver.devices[driver.current_context()?.device].current_pool;
        address.set_with(|| driver.allocate_in_stream(pool, size, stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocFromPoolAsync(
    address: Out<u64>,
    size: usize,
    pool: Handle,
    stream: Handle,
) -> Status {
    call("cuMemAllocFromPoolAsync", |driver| {
        let stream = driver.current_stream(stream)?;
        address.set_with(|| driver.allocate_in_stream(pool, size, stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    cleanup_call("cuMemFreeAsync", |driver| {
        require(CONFIG.pools, Status::NOT_SUPPORTED)?;
        let stream = driver.current_stream(stream)?;
        // A capturing stream can free only what a graph has allocated.
        valid(driver.captures.status(stream) == 0)?;
        if address == 0 {
            Ok(())
        } else {
            driver.free_in_stream(address, stream)
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) -> Status {
    call("cuDeviceGetDefaultMemPool", |driver| {
        pool.set(driver.devices[device_with_pools(driver, device)?].default_pool)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) -> Status {
    call("cuDeviceGetMemPool", |driver| {
        pool.set(driver.devices[device_with_pools(driver, device)?].current_pool)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceSetMemPool(device: i32, pool: Handle) -> Status {
    call("cuDeviceSetMemPool", |driver| {
        let device = device_with_pools(driver, device)?;
        valid(driver.pool(pool)?.device == device)?;
        driver.devices[device].current_pool = pool;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolCreate(pool: Out<Handle>, properties: In<Properties>) -> Status {
    call("cuMemPoolCreate", |driver| {
        const PINNED: u32 = 1;
        let properties = properties.get()?;
        valid(
            properties.allocation_type == PINNED
                && properties.handle_types == 0
                && properties.security_attributes == 0,
        )?;
        let device = device_with_pools(driver, properties.location.device()?)?;
        pool.set_with(|| {
            Ok(driver.pools.insert(Pool::new(
                device,
                Some(caller::current().id),
                properties.max_size,
            )))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolDestroy(handle: Handle) -> Status {
    cleanup_call("cuMemPoolDestroy", |driver| {
        let pool = driver.pool(handle)?;
        valid(pool.creator.is_some())?;
        pool.destroyed = true;
        for device in driver
            .devices
            .iter_mut()
            .filter(|device| device.current_pool == handle)
        {
            device.current_pool = device.default_pool;
        }
        driver.drop_destroyed_pools();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(pool: Handle, keep: usize) -> Status {
    call("cuMemPoolTrimTo", |driver| {
        driver.pool(pool).map(|pool| pool.trim(keep))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: Out<c_void>) -> Status {
    call("cuMemPoolGetAttribute", |driver| {
        // The measurements came with CUDA 11.3.
        valid(attribute < RESERVED || CONFIG.driver_version >= 11030)?;
        let pool = driver.pool(pool)?;
        let bytes = match attribute {
            1..=3 => return value.of().set(pool.reuse[attribute as usize - 1]),
            RELEASE_THRESHOLD => pool.release_threshold,
            RESERVED => pool.reserved,
            RESERVED_HIGH => pool.reserved_high,
            USED => pool.used,
            USED_HIGH => pool.used_high,
            _ => return Err(Status::INVALID_VALUE.into()),
        };
        value.of().set(bytes as u64)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: In<u64>) -> Status {
    call("cuMemPoolSetAttribute", |driver| {
        let pool = driver.pool(pool)?;
        match attribute {
            1..=3 => pool.reuse[attribute as usize - 1] = In(value.0.cast()).get()?,
            RELEASE_THRESHOLD => pool.release_threshold = value.get()? as usize,
            RESERVED_HIGH if value.get()? == 0 => pool.reserved_high = pool.reserved,
            USED_HIGH if value.get()? == 0 => pool.used_high = pool.used,
            _ => return Err(Status::INVALID_VALUE.into()),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAccess(pool: Handle, grants: In<Grant>, count: usize) -> Status {
    call("cuMemPoolSetAccess", |driver| {
        const NONE: u32 = 0;
        const READ_WRITE: u32 = 3;
        for index in 0..count {
            let grant = grants.at(index)?;
            let device = driver.ordinal(grant.location.device()?)?;
            let pool = driver.pool(pool)?;
            require(
                device == pool.device || CONFIG.peer_access,
                Status::INVALID_DEVICE,
            )?;
            match grant.flags {
                NONE if device != pool.device => pool.peers.remove(&device),
                READ_WRITE => pool.peers.insert(device),
                _ => return Err(Status::INVALID_VALUE.into()),
            };
        }
        Ok(())
    })
}
