//! Finds or makes the queue for an ordinal, a foreign context or a foreign queue.

use std::collections::VecDeque;
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use cl3::command_queue::{get_command_queue_data, retain_command_queue};
use cl3::context::{create_context, get_context_data, retain_context};
use cl3::device::get_device_data;
use cl3::ext::{self as cl, cl_command_queue, cl_context, cl_device_id};

use super::context::Context;
use super::error::{Context as _, driver};
use super::fork;
use super::handle::{ContextHandle, QueueHandle, query, query_list, query_pointer};
use super::platform::{self, DeviceInfo};
use super::queue::Queue;
use crate::error::{Error, Result};

/// How many contexts that only tensors named are kept, with their compiled programs.
const REMEMBERED_CONTEXTS: usize = 4;

/// Lets two requests for one context share its pool and its programs.
struct Registry {
    /// The queue that `OpenCl::new` gives for each ordinal used so far.
    defaults: Vec<Queue>,
    /// Queues made for tensors of contexts that nothing else here used, oldest first.
    for_tensors: VecDeque<Queue>,
    foreign: Vec<(Weak<Context>, Weak<QueueHandle>)>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    defaults: Vec::new(),
    for_tensors: VecDeque::new(),
    foreign: Vec::new(),
});

impl Registry {
    fn queues(&self) -> impl Iterator<Item = Queue> {
        let foreign = self.foreign.iter().filter_map(|(context, handle)| {
            Some(Queue {
                context: context.upgrade()?,
                handle: handle.upgrade()?,
            })
        });
        self.defaults.iter().cloned().chain(foreign)
    }

    /// # Safety
    /// `raw` is a live context, and `device` is one of its devices.
    unsafe fn context(&self, raw: cl_context, device: cl_device_id) -> Result<Arc<Context>> {
        let mut known = self.queues().map(|queue| queue.context);
        if let Some(known) = known.find(|known| known.raw() == raw && known.info.raw() == device) {
            return Ok(known);
        }
        let info = DeviceInfo::of(device)?;
        // SAFETY: the context is live, and the handle takes the reference made here.
        let handle = unsafe {
            retain_context(raw).doing("retain an OpenCL context")?;
            ContextHandle::from_raw(raw)
        };
        Ok(Arc::new(Context::new(handle, info)))
    }

    fn note(&mut self, queue: &Queue) {
        self.foreign
            .retain(|(context, handle)| context.strong_count().min(handle.strong_count()) > 0);
        self.foreign.push((
            Arc::downgrade(&queue.context),
            Arc::downgrade(&queue.handle),
        ));
    }
}

/// The process-wide queue of the `ordinal`th device.
pub(super) fn default_queue(ordinal: usize) -> Result<Queue> {
    let devices = platform::devices()?;
    let info = devices.get(ordinal).ok_or_else(|| {
        let names: Vec<_> = devices
            .iter()
            .map(|d| format!("opencl:{} ({})", d.ordinal, d.name))
            .collect();
        Error::unavailable(
            format!("opencl:{ordinal}"),
            format!("there is only {}", names.join(", ")),
        )
    })?;
    let mut registry = fork::lock(&REGISTRY)?;
    if let Some(queue) = registry
        .defaults
        .iter()
        .find(|queue| queue.info().ordinal == ordinal)
    {
        return Ok(queue.clone());
    }
    let operation = "create an OpenCL context";
    let platform =
        query::<isize>(get_device_data(info.raw(), cl::CL_DEVICE_PLATFORM)).doing(operation)?;
    let properties = [cl::CL_CONTEXT_PLATFORM, platform, 0];
    let raw = create_context(&[info.raw()], properties.as_ptr(), None, ptr::null_mut());
    // SAFETY: the new context is ours.
    let handle = unsafe { ContextHandle::from_raw(raw.doing(operation)?) };
    let queue = Queue::new(&Arc::new(Context::new(handle, info.clone())))?;
    registry.defaults.push(queue.clone());
    Ok(queue)
}

/// A queue in `raw`: one that is in use here already, or else a new one on its first device.
///
/// # Safety
/// `raw` is a live context.
pub(super) unsafe fn queue_in(raw: cl_context) -> Result<Queue> {
    let mut registry = fork::lock(&REGISTRY)?;
    if let Some(queue) = registry.queues().find(|queue| queue.context.raw() == raw) {
        return Ok(queue);
    }
    let operation = "find an OpenCL context's device";
    let devices = query_list(get_context_data(raw, cl::CL_CONTEXT_DEVICES)).doing(operation)?;
    let &device = devices
        .first()
        .ok_or_else(|| driver(operation, cl::CL_INVALID_CONTEXT))?;
    // SAFETY: the caller keeps the context live, and it named this device.
    let context = unsafe { registry.context(raw, ptr::with_exposed_provenance_mut(device)) }?;
    let queue = Queue::new(&context)?;
    registry.note(&queue);
    if registry.for_tensors.len() == REMEMBERED_CONTEXTS {
        registry.for_tensors.pop_front();
    }
    registry.for_tensors.push_back(queue.clone());
    Ok(queue)
}

/// # Safety
/// `raw` is a live host queue.
pub(super) unsafe fn wrap_queue(raw: cl_command_queue) -> Result<Queue> {
    fork::check()?;
    let operation = "use an existing OpenCL queue";
    let data = |name| get_command_queue_data(raw, name);
    let properties = query::<u64>(data(cl::CL_QUEUE_PROPERTIES)).doing(operation)?;
    if properties & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
        return Err(Error::unsupported(
            operation,
            "it runs commands out of order",
        ));
    }
    let context = query_pointer(data(cl::CL_QUEUE_CONTEXT)).doing(operation)?;
    let device = query_pointer(data(cl::CL_QUEUE_DEVICE)).doing(operation)?;
    let mut registry = fork::lock(&REGISTRY)?;
    // SAFETY: the queue keeps its context live, and the handle takes the reference made here.
    let queue = unsafe {
        let context = registry.context(context, device)?;
        retain_command_queue(raw).doing(operation)?;
        Queue {
            handle: Arc::new(QueueHandle::from_raw(raw)),
            context,
        }
    };
    registry.note(&queue);
    Ok(queue)
}
