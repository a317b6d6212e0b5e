//! Copies and fills, and when each makes the host wait.

use super::Driver;
use super::clock::Position;
use super::memory::{Access, DEVICE_ADDRESSES};
use super::table::Handle;
use crate::error::{Result, Status, valid};

/// What the caller says that an address is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Host,
    Device,
    Either,
}

/// Bytes in a row, rows in a slice, and slices.
pub type Extent = [usize; 3];

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct Region {
    pub claim: Claim,
    pub address: u64,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Region {
    pub fn flat(claim: Claim, address: u64) -> Self {
        Self {
            claim,
            address,
            row_pitch: 0,
            slice_pitch: 0,
        }
    }

    fn packed(bytes: *const u8, [width, height, _]: Extent) -> Self {
        Self {
            claim: Claim::Host,
            address: bytes as u64,
            row_pitch: width,
            slice_pitch: width * height,
        }
    }

    /// The distance from the first byte to just past the last.
    fn span(&self, [width, height, depth]: Extent) -> usize {
        let slices = self.slice_pitch.saturating_mul(depth - 1);
        slices
            .saturating_add(self.row_pitch.saturating_mul(height - 1))
            .saturating_add(width)
    }

    fn row(&self, y: usize, z: usize) -> *mut u8 {
        (self.address as *mut u8).wrapping_add(z * self.slice_pitch + y * self.row_pitch)
    }
}

/// When a call queues its work.
#[derive(Clone, Copy)]
pub enum Timing {
    /// A call with no `Async` in its name. It uses the legacy stream, and may still return early.
    Synchronous,
    InStream(Handle),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Pageable,
    Pinned,
    Managed,
    Device,
}

/// # Safety
///
/// Both regions are host memory that is valid for `extent`.
unsafe fn copy_rows(to: Region, from: Region, [width, height, depth]: Extent) {
    for z in 0..depth {
        for y in 0..height {
            // SAFETY: the caller vouches for each row.
            unsafe { std::ptr::copy(from.row(y, z), to.row(y, z), width) };
        }
    }
}

impl Driver {
    fn place(&mut self, region: Region, extent: Extent) -> Result<Place> {
        valid(region.address != 0)?;
        let known = DEVICE_ADDRESSES.contains(&region.address)
            || self.memory.find(region.address).is_some();
        if !known && region.claim != Claim::Device {
            return Ok(Place::Pageable);
        }
        let allocation = self.memory.argument(region.address, region.span(extent))?;
        let (kind, context) = (allocation.kind, allocation.origin.context);
        if region.claim == Claim::Host && !kind.is_host_visible() {
            return Err(
                Status::INVALID_VALUE.violation(format!("{allocation} are passed as host memory"))
            );
        }
        self.check_alive(context)?;
        Ok(match (kind.is_pinned(), kind.is_host_visible()) {
            (true, _) => Place::Pinned,
            (_, true) => Place::Managed,
            _ => Place::Device,
        })
    }

    fn stream_for(&mut self, timing: Timing) -> Result<Handle> {
        self.current_stream(match timing {
            Timing::Synchronous => 0,
            Timing::InStream(stream) => stream,
        })
    }

    /// The same region, at its place on the host.
    fn locate(
        &mut self,
        region: Region,
        extent: Extent,
        access: Access,
        by: &Position,
    ) -> Result<Region> {
        let bytes = self.touch(region.address, region.span(extent), access, by);
        Ok(Region {
            address: bytes.map_err(|error| error.within("copy or fill"))? as u64,
            ..region
        })
    }

    /// # Safety
    ///
    /// A region that is not the driver's own memory is valid for `extent` during the call.
    pub unsafe fn copy(
        &mut self,
        to: Region,
        from: Region,
        extent: Extent,
        timing: Timing,
    ) -> Result {
        let stream = self.stream_for(timing)?;
        if extent.contains(&0) {
            return Ok(());
        }
        let (target, source) = (self.place(to, extent)?, self.place(from, extent)?);
        if extent[1..] == [1, 1] && to.address.abs_diff(from.address) < extent[0] as u64 {
            return Err(Status::INVALID_VALUE.violation("the source and the target overlap"));
        }
        let on_host = |place| matches!(place, Place::Pageable | Place::Pinned);
        let synchronous = matches!(timing, Timing::Synchronous);
        let blocks = target == Place::Pageable
            || (on_host(target) && on_host(source))
            || (synchronous
                && (target != Place::Device || matches!(source, Place::Pinned | Place::Managed)));

        // A pageable source is staged, and the call may return before the bytes arrive.
        let mut staged = Vec::new();
        if source == Place::Pageable && !blocks {
            if synchronous {
                self.synchronize_stream(stream)?;
            }
            staged = vec![std::mem::MaybeUninit::<u8>::uninit(); extent.iter().product()];
            // SAFETY: the caller vouches for the source, and `staged` has room for the extent.
            unsafe {
                copy_rows(
                    Region::packed(staged.as_mut_ptr().cast(), extent),
                    from,
                    extent,
                )
            };
        }
        self.enqueue(
            stream,
            &[to.address, from.address],
            staged.len(),
            move |driver, position| {
                let from = match source {
                    Place::Pageable if blocks => from,
                    Place::Pageable => Region::packed(staged.as_ptr().cast(), extent),
                    _ => driver.locate(from, extent, Access::Read, position)?,
                };
                let to = match target {
                    Place::Pageable => to,
                    _ => driver.locate(to, extent, Access::Write, position)?,
                };
                // SAFETY: `locate` checked the driver's memory. The caller's is used only by a call
                // that blocks until this has run.
                unsafe { copy_rows(to, from, extent) };
                Ok(())
            },
        )?;
        if blocks {
            self.synchronize_stream(stream)
        } else {
            Ok(())
        }
    }

    /// Fills `height` rows of `count` copies of `value`.
    pub fn fill<const N: usize>(
        &mut self,
        to: Region,
        value: [u8; N],
        [count, height]: [usize; 2],
        timing: Timing,
    ) -> Result {
        let stream = self.stream_for(timing)?;
        if count == 0 || height == 0 {
            return Ok(());
        }
        let extent = [count.saturating_mul(N), height, 1];
        valid(to.address.is_multiple_of(N as u64) && to.row_pitch.is_multiple_of(N))?;
        valid(height == 1 || to.row_pitch >= extent[0])?;
        let place = self.place(to, extent)?;
        self.enqueue(stream, &[to.address], 0, move |driver, position| {
            let to = driver.locate(to, extent, Access::Write, position)?;
            for y in 0..height {
                // SAFETY: `locate` checked every row, and the lock keeps other work out.
                unsafe { std::slice::from_raw_parts_mut(to.row(y, 0).cast(), count) }.fill(value);
            }
            Ok(())
        })?;
        match (timing, place) {
            (Timing::Synchronous, Place::Pinned) => self.synchronize_stream(stream),
            _ => Ok(()),
        }
    }
}
