//! Enqueues one command, after the earlier ones on other queues that conflict with it.

use std::ptr;
use std::sync::Arc;

use cl3::command_queue::{finish, flush};
use cl3::event::{get_event_data, wait_for_events};
use cl3::ext::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_command_queue, cl_event, cl_uint,
};
use smallvec::SmallVec;

use super::error::{Context as _, Status, driver};
use super::handle::{Event, QueueHandle, query};
use crate::device::Access;
use crate::error::Result;

/// A short list with one entry for each operand of a command.
pub(super) type Operands<T> = SmallVec<[T; 8]>;

/// For a caller that holds the locks of the histories, and has seen to the mappings.
///
/// # Safety
/// The command returns an event that it owns.
pub(super) unsafe fn enqueue(
    queue: &Arc<QueueHandle>,
    histories: &mut [(&mut History, Access)],
    command: impl FnOnce(cl_command_queue, cl_uint, *const cl_event) -> Status<cl_event>,
) -> Status<Arc<Command>> {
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
    // A driver may otherwise start nothing until the host waits, which flushes too if this fails.
    let _ = flush(queue.raw());
    let step = Arc::new(Command {
        event,
        queue: queue.clone(),
    });
    for (history, access) in histories {
        history.record(&step, *access);
    }
    Ok(step)
}

/// A command that was enqueued.
pub(super) struct Command {
    event: Event,
    queue: Arc<QueueHandle>,
}

impl Command {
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

/// The commands that may still be using a memory object.
#[derive(Clone, Default)]
pub(super) struct History {
    write: Option<Arc<Command>>,
    /// The latest read on each queue since that write.
    reads: SmallVec<[Arc<Command>; 1]>,
}

impl History {
    /// The commands that must be over before `access` starts.
    fn before(&self, access: Access) -> impl Iterator<Item = &Arc<Command>> {
        let reads = if access == Access::Write {
            &self.reads[..]
        } else {
            &[]
        };
        self.write.iter().chain(reads)
    }

    fn record(&mut self, step: &Arc<Command>, access: Access) {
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
    pub(super) fn last_write(&self) -> Option<Arc<Command>> {
        self.write.clone()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.write
            .as_ref()
            .is_some_and(|write| !write.status().is_ok_and(|status| status >= CL_COMPLETE))
    }
}
