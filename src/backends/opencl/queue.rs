//! In-order queues, and the events that order one block's commands across several.

use std::sync::Arc;
use std::{fmt, ptr};

use cl3::command_queue::{finish, flush};
use cl3::event::{get_event_data, wait_for_events};
use cl3::ext::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_command_queue, cl_event, cl_uint,
};
use smallvec::SmallVec;

use super::context::Context;
use super::error::{Context as _, Status, driver};
use super::handle::{Event, QueueHandle, query};
use super::storage::Block;
use super::{DeviceInfo, Storage};
use crate::device::Access;
use crate::error::Result;

/// A short list with one entry for each operand of a command.
pub(super) type Operands<T> = SmallVec<[T; 8]>;

/// An in-order queue and its context: all that a device value holds.
#[derive(Clone)]
pub struct Queue {
    pub(super) handle: Arc<QueueHandle>,
    pub(super) context: Arc<Context>,
}

impl Queue {
    pub(super) fn raw(&self) -> cl_command_queue {
        self.handle.raw()
    }

    pub(super) fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    pub(super) fn same_context(&self, other: &Self) -> bool {
        self.context.raw() == other.context.raw()
    }

    /// Enqueues a command after the earlier ones that conflict with it, on any queue.
    /// A storage may be named more than once.
    ///
    /// # Safety
    /// The storages are of this context. The command touches only them, as declared,
    /// does not block, and returns an event that it owns.
    pub(super) unsafe fn submit(
        &self,
        operation: &str,
        uses: &[(&Storage, Access)],
        command: impl FnOnce(cl_command_queue, cl_uint, *const cl_event) -> Status<cl_event>,
    ) -> Result<Arc<Step>> {
        let mut blocks: Operands<(&Block, Access)> = uses
            .iter()
            .map(|&(storage, access)| (storage.block(), access))
            .collect();
        // One order for all threads rules out deadlock; a write stands for a read too.
        blocks.sort_unstable_by_key(|&(block, access)| {
            (ptr::from_ref(block), access == Access::Read)
        });
        blocks.dedup_by_key(|(block, _)| ptr::from_ref(*block));

        let mut states = Operands::new();
        for (block, access) in blocks {
            let mut state = block.state.lock();
            state.admit(block, operation, access)?;
            states.push((state, access));
        }
        let mut histories: Operands<_> = states
            .iter_mut()
            .map(|(state, access)| (&mut state.history, *access))
            .collect();
        // SAFETY: the caller's contract.
        unsafe { enqueue(&self.handle, &mut histories, command) }.doing(operation)
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.context.id(), self.info().name)
    }
}

/// As [`Queue::submit`], for a caller that holds the locks and has seen to the mappings.
///
/// # Safety
/// The command returns an event that it owns.
pub(super) unsafe fn enqueue(
    queue: &Arc<QueueHandle>,
    histories: &mut [(&mut History, Access)],
    command: impl FnOnce(cl_command_queue, cl_uint, *const cl_event) -> Status<cl_event>,
) -> Status<Arc<Step>> {
    let mut waits = Operands::new();
    for (history, access) in histories.iter() {
        for step in history
            .before(*access)
            .filter(|step| step.queue.raw() != queue.raw())
        {
            // Another queue's event may never complete unless that queue is flushed.
            flush(step.queue.raw())?;
            waits.push(step.event.raw());
        }
    }
    let list = if waits.is_empty() {
        ptr::null()
    } else {
        waits.as_ptr()
    };
    // SAFETY: the command gives up its event.
    let event = unsafe { Event::from_raw(command(queue.raw(), waits.len() as cl_uint, list)?) };
    let step = Arc::new(Step {
        event,
        queue: queue.clone(),
    });
    for (history, access) in histories {
        history.record(&step, *access);
    }
    Ok(step)
}

/// A command that was enqueued.
pub(super) struct Step {
    event: Event,
    queue: Arc<QueueHandle>,
}

impl Step {
    /// Blocks until the command is over. Even on failure it no longer runs.
    pub(super) fn wait(&self) -> Result<()> {
        // The wait itself may be what failed, with the command still using host memory.
        let waited =
            wait_for_events(&[self.event.raw()]).inspect_err(|_| _ = finish(self.queue.raw()));
        waited.doing("finish queued OpenCL work")
    }

    fn status(&self) -> Status<i32> {
        query(get_event_data(
            self.event.raw(),
            CL_EVENT_COMMAND_EXECUTION_STATUS,
        ))
    }

    /// As [`wait`](Self::wait), and fails too if the write that this command followed did.
    pub(super) fn wait_after(&self, write: Option<Arc<Self>>) -> Result<()> {
        self.wait()?;
        match write.map(|write| write.status()) {
            Some(Ok(code @ ..CL_COMPLETE) | Err(code)) => {
                Err(driver("finish queued OpenCL work", code))
            }
            _ => Ok(()),
        }
    }
}

/// The commands that may still be using a block.
#[derive(Clone, Default)]
pub(super) struct History {
    write: Option<Arc<Step>>,
    /// The latest read on each queue since that write.
    reads: SmallVec<[Arc<Step>; 1]>,
}

impl History {
    /// The commands that must be over before `access` starts.
    fn before(&self, access: Access) -> impl Iterator<Item = &Arc<Step>> {
        let reads = if access == Access::Write {
            &self.reads[..]
        } else {
            &[]
        };
        self.write.iter().chain(reads)
    }

    fn record(&mut self, step: &Arc<Step>, access: Access) {
        if access == Access::Write {
            self.reads.clear();
            self.write = Some(step.clone());
        } else {
            // Dropping finished reads keeps short-lived queues from piling up here.
            self.reads.retain(|read| {
                read.queue.raw() != step.queue.raw() && read.status() != Ok(CL_COMPLETE)
            });
            self.reads.push(step.clone());
        }
    }

    /// Blocks until `access` may start. It waits for every command even if one failed.
    pub(super) fn wait(&self, access: Access) -> Result<()> {
        let mut outcome = Ok(());
        for step in self.before(access) {
            outcome = outcome.and(step.wait());
        }
        outcome
    }

    /// The command that produced the contents. Its queue may go on even if it fails,
    /// so whoever shows the contents to the host asks it too.
    pub(super) fn last_write(&self) -> Option<Arc<Step>> {
        self.write.clone()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.write
            .as_ref()
            .is_some_and(|write| !write.status().is_ok_and(|status| status >= CL_COMPLETE))
    }
}
