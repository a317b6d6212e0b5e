//! Copies and fills that pass through a bounded host buffer.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::pool::reclaiming;
use super::{Device, DeviceId, Region};
use crate::error::{Error, Result};

const STAGE_BYTES: usize = 8 << 20;

/// An empty vector with room for `len` values, or an error where `Vec` would abort.
pub(crate) fn host_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::new();
    match reclaiming(|| vec.try_reserve_exact(len)) {
        Ok(()) => Ok(vec),
        Err(_) => Err(Error::out_of_memory(
            DeviceId::CPU,
            len.saturating_mul(size_of::<T>()),
        )),
    }
}

/// Moves the bytes of `source`'s runs into `target`'s elements, in order.
///
/// # Safety
/// `target` is exclusive to the caller. The runs total its size, and `read`
/// initialises the whole slice that it is given from the offset that it is given.
pub(crate) unsafe fn relay<D: Device>(
    target: Region<'_, D>,
    source: impl Iterator<Item = Range<usize>>,
    read: impl Fn(usize, &mut [MaybeUninit<u8>]) -> Result<()>,
) -> Result<()> {
    let mut left = target.layout().byte_len();
    let mut stage = host_vec::<u8>(left.min(STAGE_BYTES))?;
    let (mut from, mut to) = (Cursor::new(source), Cursor::new(target.layout().runs()));
    while left > 0 {
        let batch = left.min(STAGE_BYTES);
        stage.clear();
        from.advance(batch, |offset, part| {
            read(offset, &mut stage.spare_capacity_mut()[part])
        })?;
        // SAFETY: `read` initialised the first `batch` bytes.
        unsafe { stage.set_len(batch) };
        to.advance(batch, |offset, part| {
            // SAFETY: the range is part of `target`, which the caller may write.
            unsafe {
                target
                    .device()
                    .write(target.storage(), offset, &stage[part])
            }
        })?;
        left -= batch;
    }
    Ok(())
}

/// # Safety
/// As [`Device::fill`].
pub(super) unsafe fn fill<D: Device>(target: Region<'_, D>, pattern: &[u8]) -> Result<()> {
    let repeats = (STAGE_BYTES / pattern.len()).min(target.layout().len());
    let mut stage = host_vec(repeats * pattern.len())?;
    stage.extend(pattern.iter().cycle().take(repeats * pattern.len()));
    for run in target.layout().runs() {
        for start in run.clone().step_by(stage.len()) {
            let bytes = &stage[..stage.len().min(run.end - start)];
            // SAFETY: the range is part of `target`, which the caller may write.
            unsafe { target.device().write(target.storage(), start, bytes) }?;
        }
    }
    Ok(())
}

/// A position within a sequence of byte ranges.
struct Cursor<I> {
    runs: I,
    current: Range<usize>,
}

impl<I: Iterator<Item = Range<usize>>> Cursor<I> {
    fn new(runs: I) -> Self {
        Self {
            runs,
            current: 0..0,
        }
    }

    /// Visits the next `bytes` bytes, as storage offsets with their place in the batch.
    fn advance(
        &mut self,
        bytes: usize,
        mut visit: impl FnMut(usize, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        while done < bytes {
            if self.current.is_empty() {
                self.current = self.runs.next().expect("both sides hold the same bytes");
            }
            let step = self.current.len().min(bytes - done);
            visit(self.current.start, done..done + step)?;
            self.current.start += step;
            done += step;
        }
        Ok(())
    }
}
