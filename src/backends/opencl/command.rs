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
use crate::device::tracker::{Queued, Tracker};
use crate::error::Result;

/// A short list with one entry for each operand of a command.
pub(super) type Operands<T> = SmallVec<[T; 8]>;

/// The commands that may still be using a memory object.
pub(super) type History = Tracker<Arc<Command>>;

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
        for earlier in history.awaited_by(queue.raw().addr(), *access) {
            // Its own flush may have failed, and then its event might never complete.
            flush(earlier.queue.raw())?;
            waits.push(earlier.event.raw());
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
    let command = Arc::new(Command {
        event,
        queue: queue.clone(),
    });
    for (history, access) in histories {
        history.record(command.clone(), *access);
        // Dropping finished reads keeps short-lived queues from piling up here.
        history
            .forget_reads(|read| !Arc::ptr_eq(read, &command) && read.status() == Ok(CL_COMPLETE));
    }
    Ok(command)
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

    /// Fails if the command did. One that is not over yet has not.
    pub(super) fn outcome(&self) -> Result<()> {
        match self.status() {
            Ok(code @ ..CL_COMPLETE) | Err(code) => Err(driver("finish queued OpenCL work", code)),
            Ok(_) => Ok(()),
        }
    }

    /// As [`wait`](Self::wait), and fails too if the write that this command followed did:
    /// a queue may go on after a failure, and the contents must not be shown.
    pub(super) fn wait_after(&self, write: Option<Arc<Self>>) -> Result<()> {
        self.wait()?;
        write.map_or(Ok(()), |write| write.outcome())
    }
}

impl Queued for Arc<Command> {
    fn queue_id(&self) -> usize {
        self.queue.raw().addr()
    }
}
