//! Initialisation, errors, devices, contexts and peer access.

use std::ffi::c_char;

use super::{Out, call, cleanup_call};
use crate::caller;
use crate::config::{CONFIG, device_attribute};
use crate::error::{Result, Status, require, unmodelled, valid};
use crate::model::table::Handle;
use crate::model::{Context, Driver};

const FIRST_CONTEXT: Handle = 0xC0_0000_0000;

pub fn context_handle(device: usize) -> Handle {
    FIRST_CONTEXT + device as Handle
}

fn device_of(driver: &Driver, handle: Handle) -> Result<usize> {
    let device = handle.wrapping_sub(FIRST_CONTEXT) as usize;
    if device >= driver.devices.len() {
        return Err(Status::INVALID_CONTEXT.violation(format!("{handle:#x} is not a context")));
    }
    Ok(device)
}

pub fn context_of(driver: &Driver, handle: Handle) -> Result<Context> {
    driver.primary_context(device_of(driver, handle)?)
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    call("cuInit", |driver| {
        valid(flags == 0)?;
        require(CONFIG.devices > 0, Status::NO_DEVICE)?;
        driver.initialised = true;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Status {
    call("cuDriverGetVersion", |_| {
        version.set(CONFIG.driver_version as i32)
    })
}

/// NVRTC asks a loaded driver for its private compile cache, and crashes if it cannot ask.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: usize, _id: usize) -> Status {
    Status::NOT_SUPPORTED
}

/// Describing an error is neither counted nor made to fail.
fn give_text(out: Out<*const c_char>, text: Option<&'static std::ffi::CStr>) -> Status {
    match (
        out.set(text.map_or(std::ptr::null(), |text| text.as_ptr())),
        text,
    ) {
        (Ok(()), Some(_)) => Status::SUCCESS,
        _ => Status::INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, out: Out<*const c_char>) -> Status {
    give_text(out, status.describe().map(|(name, _)| name))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, out: Out<*const c_char>) -> Status {
    give_text(out, status.describe().map(|(_, text)| text))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    call("cuDeviceGetCount", |driver| {
        count.set(driver.devices.len() as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    call("cuDeviceGet", |driver| {
        device.set(driver.ordinal(ordinal)? as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(name: Out<u8>, capacity: i32, device: i32) -> Status {
    call("cuDeviceGetName", |driver| {
        name.set_text(
            &format!("cuda-sim stand-in {}", driver.ordinal(device)?),
            capacity.max(0) as usize,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) -> Status {
    call("cuDeviceGetUuid_v2", |driver| {
        uuid.set([driver.ordinal(device)? as u8 + 1; 16])
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Status {
    call("cuDeviceTotalMem_v2", |driver| {
        driver
            .ordinal(device)
            .and_then(|_| bytes.set(CONFIG.memory))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32) -> Status {
    call("cuDeviceGetAttribute", |driver| {
        match device_attribute(attribute, driver.ordinal(device)?) {
            Some(found) => value.set(found as i32),
            None => Err(unmodelled(format_args!("device attribute {attribute}"))),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Status {
    call("cuDevicePrimaryCtxRetain", |driver| {
        let device = driver.ordinal(device)?;
        context.set(context_handle(device))?;
        driver.devices[device].retains += 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    cleanup_call("cuDevicePrimaryCtxRelease_v2", |driver| {
        driver.release_context(driver.ordinal(device)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) -> Status {
    call("cuDevicePrimaryCtxGetState", |driver| {
        active.set((driver.devices[driver.ordinal(device)?].retains > 0).into())?;
        flags.set(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    call("cuCtxGetCurrent", |_| {
        context.set(caller::with(|thread| thread.current_device()).map_or(0, context_handle))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    call("cuCtxSetCurrent", |driver| {
        let device = (context != 0)
            .then(|| device_of(driver, context))
            .transpose()?;
        caller::with(|thread| {
            thread.pop_context();
            device
                .into_iter()
                .for_each(|device| thread.push_context(device));
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    call("cuCtxPushCurrent_v2", |driver| {
        device_of(driver, context).map(|device| caller::with(|thread| thread.push_context(device)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    cleanup_call("cuCtxPopCurrent_v2", |_| {
        let device = caller::with(|thread| thread.pop_context()).ok_or(Status::INVALID_CONTEXT)?;
        context.set_if_wanted(context_handle(device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Status {
    call("cuCtxGetDevice", |_| {
        device.set(
            caller::with(|thread| thread.current_device()).ok_or(Status::INVALID_CONTEXT)? as i32,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    cleanup_call("cuCtxSynchronize", |driver| {
        let context = driver.current_context()?;
        driver.captures.check_context(context)?;
        driver.synchronize_context(context)
    })
}

/// A driver before CUDA 12.5 has no events of a whole context.
fn context_with_events(driver: &Driver, handle: Handle) -> Result<Context> {
    require(
        CONFIG.driver_version >= 12050,
        Status::CALL_REQUIRES_NEWER_DRIVER,
    )?;
    context_of(driver, handle)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxRecordEvent(context: Handle, event: Handle) -> Status {
    call("cuCtxRecordEvent", |driver| {
        driver.record_context(event, context_with_events(driver, context)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxWaitEvent(context: Handle, event: Handle) -> Status {
    call("cuCtxWaitEvent", |driver| {
        driver.make_context_wait(context_with_events(driver, context)?, event)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) -> Status {
    call("cuDeviceCanAccessPeer", |driver| {
        can.set((driver.ordinal(device)? != driver.ordinal(peer)? && CONFIG.peer_access).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) -> Status {
    call("cuCtxEnablePeerAccess", |driver| {
        let (device, peer) = (
            driver.current_context()?.device,
            context_of(driver, peer)?.device,
        );
        valid(flags == 0)?;
        require(
            device != peer && CONFIG.peer_access,
            Status::PEER_ACCESS_UNSUPPORTED,
        )?;
        require(
            driver.devices[device].peers.insert(peer),
            Status::PEER_ACCESS_ALREADY_ENABLED,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDisablePeerAccess(peer: Handle) -> Status {
    cleanup_call("cuCtxDisablePeerAccess", |driver| {
        let (device, peer) = (
            driver.current_context()?.device,
            context_of(driver, peer)?.device,
        );
        require(
            driver.devices[device].peers.remove(&peer),
            Status::PEER_ACCESS_NOT_ENABLED,
        )
    })
}
