//! DLPack device types 2, 3 and 13, in both directions.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::{CUmemorytype, CUpointer_attribute::*};
use parking_lot::Mutex;

use super::context::Context;
use super::device::Sealed;
use super::event::{Event, Timing};
use super::managed::Holder;
use super::queue::Queue;
use super::storage::{Kind, Release, Storage};
use super::{Cuda, CudaManaged, CudaPinned, driver};
use crate::device::{Access, Device, DeviceId, DeviceType};
use crate::dlpack::{
    DlpackExport, DlpackImport, ExportRequest, Exported, ForeignMemory, ManagedTensor, Pending,
    Stream,
};
use crate::error::{Error, Result};

/// One stream for each GPU, for tensors that arrive with no device value to go to.
static SHARED_QUEUES: Mutex<Vec<Arc<Queue>>> = Mutex::new(Vec::new());

fn shared_queue(label: DeviceId) -> Result<Arc<Queue>> {
    let ordinal = usize::try_from(label.ordinal())
        .map_err(|_| Error::unavailable(label, "the ordinal is negative"))?;
    let mut queues = SHARED_QUEUES.lock();
    if let Some(queue) = queues
        .iter()
        .find(|queue| queue.context.info.ordinal == ordinal)
    {
        return Ok(Arc::clone(queue));
    }
    let queue = Queue::new(Context::primary(ordinal)?)?;
    queues.push(Arc::clone(&queue));
    Ok(queue)
}

/// Whether memory of `kind` can carry `label`. PyTorch knows neither the pinned nor
/// the managed label, so those kinds also go by the plain ones.
fn suits(context: &Context, kind: Kind, label: DeviceId) -> bool {
    // DLPack gives pinned and managed memory the ordinal 0; CuPy sends the GPU's.
    let is = |own| label == context.label(own) || label == DeviceId::new(own, 0);
    match kind {
        Kind::Device => label == context.id(),
        Kind::Pinned => is(DeviceType::CUDA_PINNED) || label == DeviceId::CPU,
        Kind::Managed => is(DeviceType::CUDA_MANAGED) || label == context.id(),
    }
}

fn can_export_as(context: &Context, storage: &Storage, label: DeviceId) -> bool {
    suits(context, storage.kind, label) || (storage.kind == Kind::Managed && label == DeviceId::CPU)
}

fn holder(request: ExportRequest) -> Holder {
    match request.label {
        DeviceId::CPU => Holder::HostExport,
        _ => Holder::DeviceExport,
    }
}

fn export(queue: &Arc<Queue>, storage: &Storage, request: ExportRequest) -> Result<Exported> {
    let exported = Exported::new(storage.pointer());
    if request.label == DeviceId::CPU {
        storage.hold_on_host(request.access, Holder::HostExport)?;
        return Ok(exported);
    }
    let _bound = queue.bind()?;
    let mut usage = storage.tracker.lock();
    if request.stream.is_some() || storage.takes_turns() {
        usage.begin(queue, request.access)?;
    }
    let exported = match request.stream {
        None => usage.wait(request.access).map(|()| exported)?,
        Some(stream) => {
            let ready = queue.record(Timing::Untimed)?;
            if let Some(stream) = stream.as_raw() {
                // SAFETY: a `Stream` is alive when it is passed to us, and the context is current.
                unsafe { ready.precede(stream.cast()) }?;
            }
            exported.after(Arc::new(ready))
        }
    };
    if let Some(attachment) = &mut usage.attachment {
        attachment.hold(Holder::DeviceExport);
    }
    Ok(exported)
}

/// The consumer's work may still be running. The wait for it is put off until
/// something would conflict with it, which at the latest is the free.
fn end_export(storage: &Storage, request: ExportRequest) {
    // Any GPU can reach memory that the host can, even under the `cpu` label.
    let mut contexts = if storage.kind == Kind::Device {
        Vec::new()
    } else {
        Context::all_primary()
    };
    if !contexts.contains(&storage.home.context.handle) {
        contexts.push(storage.home.context.handle);
    }
    storage.tracker.lock().note_unseen(request.access, contexts);
    storage.let_go(holder(request));
}

/// What the driver knows of an address. All zeros if it knows nothing.
#[derive(Default)]
struct Whereabouts {
    memory_type: u32,
    is_managed: u32,
    ordinal: i32,
    /// Zero for pooled and virtual memory, which belong to a GPU and not to a context.
    context: usize,
    device_address: u64,
    start: u64,
    bytes: usize,
}

impl Whereabouts {
    fn of(context: &Context, address: u64) -> Result<Self> {
        let mut found = Self::default();
        let (mut attributes, mut values): (Vec<_>, Vec<*mut c_void>) = [
            (
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                (&raw mut found.memory_type).cast::<c_void>(),
            ),
            (
                CU_POINTER_ATTRIBUTE_IS_MANAGED,
                (&raw mut found.is_managed).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                (&raw mut found.ordinal).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_CONTEXT,
                (&raw mut found.context).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                (&raw mut found.device_address).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                (&raw mut found.start).cast(),
            ),
            (
                CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                (&raw mut found.bytes).cast(),
            ),
        ]
        .into_iter()
        .unzip();
        let _bound = context.handle.bind()?;
        // SAFETY: each value points to a field of the size of its attribute.
        unsafe {
            driver::cuPointerGetAttributes(
                values.len() as u32,
                attributes.as_mut_ptr(),
                values.as_mut_ptr(),
                address,
            )
        }
        .check("ask the driver about a pointer")?;
        Ok(found)
    }

    fn kind(&self) -> Option<Kind> {
        const HOST: u32 = CUmemorytype::CU_MEMORYTYPE_HOST as u32;
        const DEVICE: u32 = CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        match self.memory_type {
            _ if self.is_managed != 0 => Some(Kind::Managed),
            HOST => Some(Kind::Pinned),
            DEVICE => Some(Kind::Device),
            _ => None,
        }
    }
}

/// Checks `memory` with the driver, and says what kind it really is.
fn inspect(context: &Context, wanted: Kind, memory: ForeignMemory) -> Result<Kind> {
    let address = memory.data.addr() as u64;
    let found = Whereabouts::of(context, address)?;
    let refuse = |actual: &str| {
        let expected = match wanted {
            Kind::Device => format!("memory of {}", context.id()),
            Kind::Pinned => "pinned memory".to_owned(),
            Kind::Managed => "managed memory".to_owned(),
        };
        let operation = format_args!("import a tensor labelled {}", memory.label);
        Err(Error::mismatch(
            operation,
            format_args!("{address:#x} is {actual}"),
            expected,
        ))
    };
    let kind = match (found.kind(), wanted) {
        (None, _) => return refuse("unknown to the CUDA driver"),
        (Some(Kind::Managed), Kind::Managed | Kind::Device) => Kind::Managed,
        (Some(Kind::Managed), _) => return refuse("managed memory"),
        (Some(Kind::Pinned), Kind::Pinned) if found.device_address == address => Kind::Pinned,
        (Some(Kind::Pinned), Kind::Pinned) => {
            return refuse("not mapped at that address on the GPU");
        }
        (Some(Kind::Pinned), _) => return refuse("pinned memory"),
        (Some(Kind::Device), _)
            if wanted != Kind::Device || found.ordinal != context.id().ordinal() =>
        {
            return refuse(&format!("memory of cuda:{}", found.ordinal));
        }
        (Some(Kind::Device), _) if ![0, context.handle.0.addr()].contains(&found.context) => {
            return refuse("memory of another context");
        }
        (Some(Kind::Device), _) => Kind::Device,
    };
    let room = found
        .start
        .saturating_add(found.bytes as u64)
        .saturating_sub(address);
    if found.bytes != 0 && memory.bytes as u64 > room {
        let expected = format_args!("at most the {room} bytes that are left of its allocation");
        return Err(Error::descriptor(
            "shape",
            format_args!("a span of {} bytes", memory.bytes),
            expected,
        ));
    }
    Ok(kind)
}

fn order_after(queue: &Arc<Queue>, storage: &Storage, pending: &dyn Pending) -> Result<()> {
    match (pending as &dyn Any).downcast_ref::<Event>() {
        Some(event) => queue.submit(&[(&storage.tracker, Access::Write)], |_| {
            queue.wait_for(event)
        }),
        None => pending.wait(),
    }
}

fn wait_for_stream(queue: &Queue, stream: Stream) -> Result<()> {
    let raw = stream.as_raw().map(|raw| raw.cast());
    let Some(raw) = raw.filter(|&raw| raw != queue.raw()) else {
        return Ok(());
    };
    // SAFETY: a `Stream` is alive and of our context when it is passed to us.
    let reached = unsafe { Event::record(&queue.context, raw, Timing::Untimed) }?;
    queue.wait_for(&reached)
}

macro_rules! exchange {
    ($name:ident, $kind:ident, $plain:ident) => {
        // SAFETY: the address is fixed while the storage lives. `export` waits, or returns
        // an event that is behind all work that conflicts with the consumer's.
        unsafe impl DlpackExport for $name {
            fn can_export_as(&self, storage: &Storage, label: DeviceId) -> bool {
                label == self.id() || can_export_as(&self.queue().context, storage, label)
            }

            unsafe fn export(&self, storage: &Storage, request: ExportRequest) -> Result<Exported> {
                export(self.queue(), storage, request)
            }

            unsafe fn end_export(&self, storage: &Storage, request: ExportRequest) {
                end_export(storage, request);
            }
        }

        // SAFETY: an imported storage frees nothing, waits for its work when it is dropped,
        // and takes its alignment from its address.
        unsafe impl DlpackImport for $name {
            fn for_tensor(tensor: &ManagedTensor) -> Result<Self> {
                shared_queue(tensor.device()).map(Self::on)
            }

            fn accepts_type(label: DeviceId) -> bool {
                [Self::DEVICE_TYPE, DeviceType::$plain].contains(&label.device_type())
            }

            fn accepts(&self, label: DeviceId) -> bool {
                suits(&self.queue().context, Kind::$kind, label)
            }

            unsafe fn import(&self, memory: ForeignMemory) -> Result<Storage> {
                let kind = inspect(&self.queue().context, Kind::$kind, memory)?;
                let address = memory.data.expose_provenance() as u64;
                // SAFETY: the driver confirmed the kind, and the caller keeps the memory valid.
                Ok(unsafe { Storage::adopt(self.queue(), address, kind, Release::Never) })
            }

            unsafe fn consumer_stream(&self) -> Option<Stream> {
                // SAFETY: the stream lives as long as this device, and the caller uses it no longer.
                Some(unsafe { Stream::from_raw(self.raw_stream()) })
            }

            unsafe fn order_after(&self, storage: &Storage, pending: &dyn Pending) -> Result<()> {
                order_after(self.queue(), storage, pending)
            }

            fn wait_for_stream(&self, stream: Stream) -> Result<()> {
                wait_for_stream(self.queue(), stream)
            }
        }
    };
}

exchange!(Cuda, Device, CUDA);
exchange!(CudaPinned, Pinned, CPU);
exchange!(CudaManaged, Managed, CUDA);
