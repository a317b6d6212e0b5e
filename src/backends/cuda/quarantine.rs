//! Pooled blocks that are no longer wanted, but that work on other libraries' streams may still use.
//!
//! Freeing such a block in our stream would make that stream wait for the whole context. So it is
//! kept aside until an event says that it is free, and the stream waits only when too much is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUstream;

use super::driver::{self, Status};
use super::handle::Handle;
use super::lock::Lock;
use super::marker::Marker;
use crate::error::Result;

const MAX_BLOCKS: usize = 256;

struct Suspect {
    address: u64,
    bytes: usize,
    /// The end of all work that was queued when it came, or later. Old drivers have no such event.
    clear_at: Option<Arc<Marker>>,
}

pub(super) struct Quarantine {
    context: Handle,
    /// The oldest first, so those with no event are last.
    suspects: Lock<VecDeque<Suspect>>,
    bytes: AtomicUsize,
    limit: AtomicUsize,
}

impl Quarantine {
    pub(super) fn new(context: Handle) -> Self {
        Self {
            context,
            suspects: Lock::default(),
            bytes: AtomicUsize::new(0),
            limit: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// Takes over a block.
    ///
    /// # Safety
    /// It is stream-ordered memory that the caller may free, and all work on it is queued in this
    /// context, or is waited for there.
    pub(super) unsafe fn admit(&self, address: u64, bytes: usize) {
        if let Ok(mut suspects) = self.suspects.lock() {
            self.bytes.fetch_add(bytes, Relaxed);
            suspects.push_back(Suspect {
                address,
                bytes,
                clear_at: None,
            });
        }
    }

    /// Gives the newest blocks their event, if the driver can. It spoils any capture.
    pub(super) fn mark(&self) -> Result<()> {
        let mut suspects = self.suspects.lock()?;
        let marker = Arc::new(Marker::of_context(self.context)?);
        for suspect in suspects
            .iter_mut()
            .rev()
            .take_while(|suspect| suspect.clear_at.is_none())
        {
            suspect.clear_at = Some(Arc::clone(&marker));
        }
        Ok(())
    }

    /// Frees in `stream` the blocks that are clear, and any beyond the limits behind their events.
    /// It says whether what is left is within the limits, and never blocks.
    ///
    /// # Safety
    /// `stream` is a live stream of the context, which is current, and is not capturing.
    pub(super) unsafe fn free_in(&self, stream: CUstream) -> Result<bool> {
        let mut suspects = self.suspects.lock()?;
        loop {
            let has_room = suspects.len() <= MAX_BLOCKS && self.bytes() <= self.limit.load(Relaxed);
            let Some(Suspect {
                address,
                bytes,
                clear_at: Some(clear_at),
            }) = suspects.front()
            else {
                return Ok(has_room);
            };
            if !has_room {
                // SAFETY: the caller vouches for the stream.
                unsafe { clear_at.precede(stream) }?;
            } else if !clear_at.is_reached()? {
                return Ok(true);
            }
            // SAFETY: the block is ours, and the stream is behind all work on it.
            let _ = unsafe { driver::cuMemFreeAsync(*address, stream) };
            self.bytes.fetch_sub(*bytes, Relaxed);
            suspects.pop_front();
        }
    }

    /// Waits for the whole context, and gives the address of every block to `free`.
    pub(super) fn empty(&self, free: impl Fn(u64) -> Status) -> Result<()> {
        let _bound = self.context.bind()?;
        // Blocks that come during the wait are not covered by it.
        let taken = std::mem::take(&mut *self.suspects.lock()?);
        if let Err(error) = self.context.synchronize() {
            let unmarked = taken.into_iter().map(|suspect| Suspect {
                clear_at: None,
                ..suspect
            });
            self.suspects.lock()?.extend(unmarked);
            return Err(error);
        }
        for Suspect { address, bytes, .. } in taken {
            let _ = free(address);
            self.bytes.fetch_sub(bytes, Relaxed);
        }
        Ok(())
    }
}
