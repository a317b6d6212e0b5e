//! Copies and fills.

use super::device::context_of;
use super::{In, call};
use crate::config::MAX_PITCH;
use crate::error::{Result, Status, valid};
use crate::model::Driver;
use crate::model::copy::Claim::{self, Device, Either, Host};
use crate::model::copy::{Extent, Region, Timing};
use crate::model::table::Handle;

/// Exports a call and its `Async` twin, which takes a stream as well.
macro_rules! with_async_twin {
    ($($sync:ident, $async:ident ($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $sync($($argument: $type),*) -> Status {
            call(stringify!($sync), |driver| $body(driver, Timing::Synchronous))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $async($($argument: $type,)* stream: Handle) -> Status {
            call(stringify!($async), |driver| $body(driver, Timing::InStream(stream)))
        }
    )*};
}

with_async_twin! {
    cuMemcpy, cuMemcpyAsync(to: u64, from: u64, size: usize)
        => flat((Either, to), (Either, from), size);
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2(to: u64, from: u64, size: usize)
        => flat((Device, to), (Host, from), size);
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2(to: u64, from: u64, size: usize)
        => flat((Host, to), (Device, from), size);
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize)
        => flat((Device, to), (Device, from), size);
    cuMemcpyPeer, cuMemcpyPeerAsync(to: u64, target: Handle, from: u64, source: Handle, size: usize)
        => peer((target, to), (source, from), size);
    cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2(to: Handle, offset: usize, from: u64, size: usize)
        => shaped(Ok((End::array(to, offset), End::host(from), [size, 1, 1])));
    cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2(to: u64, from: Handle, offset: usize, size: usize)
        => shaped(Ok((End::host(to), End::array(from, offset), [size, 1, 1])));
    cuMemcpy2D_v2, cuMemcpy2DAsync_v2(copy: In<Copy2D>)
        => shaped(copy.get().map(Copy2D::parts));
    cuMemcpy3D_v2, cuMemcpy3DAsync_v2(copy: In<Copy3D>)
        => shaped(copy.get().map(|copy| (copy.to, copy.from, copy.extent)));
    cuMemsetD8_v2, cuMemsetD8Async(to: u64, value: u8, count: usize)
        => fill(to, 0, [value], [count, 1]);
    cuMemsetD16_v2, cuMemsetD16Async(to: u64, value: u16, count: usize)
        => fill(to, 0, value.to_le_bytes(), [count, 1]);
    cuMemsetD32_v2, cuMemsetD32Async(to: u64, value: u32, count: usize)
        => fill(to, 0, value.to_le_bytes(), [count, 1]);
    cuMemsetD2D8_v2, cuMemsetD2D8Async(to: u64, pitch: usize, value: u8, width: usize, rows: usize)
        => fill(to, pitch, [value], [width, rows]);
    cuMemsetD2D16_v2, cuMemsetD2D16Async(to: u64, pitch: usize, value: u16, width: usize, rows: usize)
        => fill(to, pitch, value.to_le_bytes(), [width, rows]);
    cuMemsetD2D32_v2, cuMemsetD2D32Async(to: u64, pitch: usize, value: u32, width: usize, rows: usize)
        => fill(to, pitch, value.to_le_bytes(), [width, rows]);
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpy2DUnaligned_v2(copy: In<Copy2D>) -> Status {
    call("cuMemcpy2DUnaligned_v2", |driver| {
        shaped(copy.get().map(Copy2D::parts))(driver, Timing::Synchronous)
    })
}

fn flat(
    to: (Claim, u64),
    from: (Claim, u64),
    size: usize,
) -> impl FnOnce(&mut Driver, Timing) -> Result {
    let (to, from) = (Region::flat(to.0, to.1), Region::flat(from.0, from.1));
    // SAFETY: the foreign caller vouches for its own memory.
    move |driver, timing| unsafe { driver.copy(to, from, [size, 1, 1], timing) }
}

fn peer(
    to: (Handle, u64),
    from: (Handle, u64),
    size: usize,
) -> impl FnOnce(&mut Driver, Timing) -> Result {
    move |driver, timing| {
        for (context, address) in [to, from] {
            let context = context_of(driver, context)?;
            let found = driver
                .memory
                .find_live(address)
                .filter(|found| !found.kind.is_host_visible());
            if let Some(found) = found.filter(|found| found.origin.context != context) {
                return Err(Status::INVALID_VALUE.violation(format!(
                    "wrong context: {found} are not on device {}",
                    context.device
                )));
            }
        }
        flat((Device, to.1), (Device, from.1), size)(driver, timing)
    }
}

fn shaped(parts: Result<(End, End, Extent)>) -> impl FnOnce(&mut Driver, Timing) -> Result {
    move |driver, timing| {
        let (to, from, extent) = parts?;
        let (to, from) = (to.region(driver, extent)?, from.region(driver, extent)?);
        // SAFETY: the foreign caller vouches for its own memory.
        unsafe { driver.copy(to, from, extent, timing) }
    }
}

fn fill<const N: usize>(
    to: u64,
    row_pitch: usize,
    value: [u8; N],
    shape: [usize; 2],
) -> impl FnOnce(&mut Driver, Timing) -> Result {
    move |driver, timing| {
        driver.fill(
            Region {
                row_pitch,
                ..Region::flat(Device, to)
            },
            value,
            shape,
            timing,
        )
    }
}

const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// The fields that 2D and 3D copies share.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Storage {
    memory_type: u32,
    host: u64,
    device: u64,
    array: Handle,
}

/// Half of a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct End {
    /// The first is in bytes.
    offset: [usize; 3],
    level: usize,
    storage: Storage,
    reserved: usize,
    pitch: usize,
    height: usize,
}

impl End {
    fn host(host: u64) -> Self {
        Self {
            storage: Storage {
                memory_type: HOST,
                host,
                ..Storage::default()
            },
            ..Self::default()
        }
    }

    fn array(array: Handle, offset: usize) -> Self {
        let storage = Storage {
            memory_type: ARRAY,
            array,
            ..Storage::default()
        };
        Self {
            offset: [offset, 0, 0],
            storage,
            ..Self::default()
        }
    }

    fn region(&self, driver: &Driver, extent: Extent) -> Result<Region> {
        valid(self.level == 0 && self.reserved == 0)?;
        let far: Extent =
            std::array::from_fn(|axis| self.offset[axis].saturating_add(extent[axis]));
        let (claim, start, [pitch, height]) = match self.storage.memory_type {
            HOST => (Host, self.storage.host, [self.pitch, self.height]),
            DEVICE => (Device, self.storage.device, [self.pitch, self.height]),
            UNIFIED => (Either, self.storage.device, [self.pitch, self.height]),
            ARRAY => {
                let array = driver.arrays.get(self.storage.array)?;
                let (size, texel) = (array.extent(), array.texel_size());
                valid((0..3).all(|axis| far[axis] <= size[axis]))?;
                valid(self.offset[0].is_multiple_of(texel) && extent[0].is_multiple_of(texel))?;
                (Device, array.address, [size[0], size[1]])
            }
            _ => return Err(Status::INVALID_VALUE.into()),
        };
        let single_row = far[1] <= 1 && far[2] <= 1;
        valid(pitch <= MAX_PITCH && (far[0] <= pitch || (single_row && pitch == 0)))?;
        valid(far[2] <= 1 || far[1] <= height)?;
        let [x, y, z] = self.offset;
        let offset = z
            .saturating_mul(height)
            .saturating_add(y)
            .saturating_mul(pitch)
            .saturating_add(x);
        let address = start
            .checked_add(offset as u64)
            .ok_or(Status::INVALID_VALUE)?;
        Ok(Region {
            claim,
            address,
            row_pitch: pitch,
            slice_pitch: pitch.saturating_mul(height),
        })
    }
}

/// A `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Copy3D {
    from: End,
    to: End,
    extent: Extent,
}

/// Half of a `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct End2D {
    x: usize,
    y: usize,
    storage: Storage,
    pitch: usize,
}

/// A `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Copy2D {
    from: End2D,
    to: End2D,
    width: usize,
    height: usize,
}

impl Copy2D {
    fn parts(self) -> (End, End, Extent) {
        let end = |End2D {
                       x,
                       y,
                       storage,
                       pitch,
                   }| End {
            offset: [x, y, 0],
            storage,
            pitch,
            ..End::default()
        };
        (end(self.to), end(self.from), [self.width, self.height, 1])
    }
}
