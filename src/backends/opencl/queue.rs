//! An in-order queue in a context.

use std::fmt;
use std::sync::Arc;

use cl3::command_queue::create_command_queue;
use cl3::ext::cl_command_queue;

use super::binary::Binary;
use super::context::Context;
use super::error::Context as _;
use super::fork;
use super::handle::QueueHandle;
use super::platform::DeviceInfo;
use crate::error::Result;

/// An in-order queue and its context: all that a device value holds.
#[derive(Clone)]
pub struct Queue {
    pub(super) handle: Arc<QueueHandle>,
    pub(super) context: Arc<Context>,
}

impl Queue {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        fork::check()?;
        // SAFETY: the device is one of the context's, and the new queue is ours.
        let handle = unsafe {
            let raw = create_command_queue(context.raw(), context.info.raw(), 0);
            QueueHandle::from_raw(raw.doing("create an OpenCL queue")?)
        };
        Ok(Self {
            handle: Arc::new(handle),
            context: context.clone(),
        })
    }

    pub(super) fn raw(&self) -> cl_command_queue {
        self.handle.raw()
    }

    pub(super) fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    pub(super) fn same_context(&self, other: &Self) -> bool {
        self.context.raw() == other.context.raw()
    }

    /// A caller's source, which is built only if it is not cached.
    pub(super) fn program(&self, source: &str, options: &str) -> Result<Arc<Binary>> {
        fork::check()?;
        let build =
            || Binary::build(&self.context.handle, self.info(), source, options).map(Arc::new);
        self.context.programs.get_or_build(source, options, build)
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.context.id(), self.info().name)
    }
}
