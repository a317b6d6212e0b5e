//! DLPack device types 2, 3 and 13, in both directions.

use std::any::Any;
use std::sync::Arc;

use super::attachment::Holder;
use super::context::Context;
use super::device::{Cuda, CudaManaged, CudaPinned, Sealed};
use super::event::Event;
use super::lock::Lock;
use super::marker::{Marker, Timing, refuse_capturing};
use super::pointer::inspect;
use super::queue::Queue;
use super::storage::{Kind, Release, Storage};
use crate::device::{Access, Device, DeviceId, DeviceType};
use crate::dlpack::custody::Keeper;
use crate::dlpack::{
    DlpackExport, DlpackImport, ExportRequest, Exported, ForeignMemory, ManagedTensor, Pending,
    Purpose, Stream,
};
use crate::error::{Error, Result};

/// One stream for each GPU, for tensors that arrive with no device value to go to.
static SHARED_QUEUES: Lock<Vec<Arc<Queue>>> = Lock::new(Vec::new());

fn shared_queue(label: DeviceId) -> Result<Arc<Queue>> {
    let ordinal = usize::try_from(label.ordinal())
        .map_err(|_| Error::unavailable(label, "the ordinal is negative"))?;
    let mut queues = SHARED_QUEUES.lock()?;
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

/// Whether the export has to be served in full. Memory that the host reads is published
/// only by a wait.
fn is_handed_over(storage: &Storage, request: ExportRequest) -> bool {
    match request.purpose {
        Purpose::Consume | Purpose::Recalled => true,
        Purpose::Publish => storage.kind != Kind::Device,
        Purpose::Locate => false,
    }
}

fn export(queue: &Arc<Queue>, storage: &Storage, request: ExportRequest) -> Result<Exported> {
    let exported = Exported::new(storage.pointer());
    if request.purpose == Purpose::Publish {
        let mut uses = storage.usage.lock()?;
        match storage.kind {
            Kind::Device => uses.publish(&storage.home),
            _ => uses.wait_for_ours(),
        }?;
    }
    if !is_handed_over(storage, request) {
        return Ok(exported);
    }
    if request.label == DeviceId::CPU {
        storage.hold_on_host(request.access, Holder::HostExport)?;
        return Ok(exported);
    }
    let _bound = queue.bind()?;
    let consumer = request
        .stream
        .and_then(Stream::as_raw)
        .map(|raw| raw.cast());
    if let Some(consumer) = consumer {
        // SAFETY: a `Stream` is alive when it is passed to us, and the context is current.
        unsafe { refuse_capturing(consumer) }?;
    }
    let mut uses = storage.usage.lock()?;
    if request.stream.is_some() || storage.takes_turns() {
        uses.begin(queue, request.access)?;
    }
    let mut exported = match request.stream {
        None => uses.wait(request.access).map(|()| exported)?,
        Some(_) => {
            let ready = queue.record(Timing::Untimed)?;
            if let Some(consumer) = consumer {
                // SAFETY: as above.
                unsafe { ready.precede(consumer) }?;
            }
            exported.after(Arc::new(Event::new(ready, &queue.context)))
        }
    };
    if let Some(attachment) = &mut uses.attachment {
        attachment.hold(Holder::DeviceExport);
        exported.holds_a_turn = true;
    }
    Ok(exported)
}

/// The consumer's work may still be running. The wait for it is put off until
/// something would conflict with it, which at the latest is the free.
fn end_export(storage: &Storage, request: ExportRequest) {
    if !is_handed_over(storage, request) {
        return;
    }
    if request.purpose == Purpose::Recalled {
        return storage.let_go(holder(request));
    }
    // Any GPU can reach memory that the host can, even under the `cpu` label.
    let mut contexts = if storage.kind == Kind::Device {
        Vec::new()
    } else {
        Context::all_primary().unwrap_or_default()
    };
    if !contexts.contains(&storage.home.context.handle) {
        contexts.push(storage.home.context.handle);
    }
    if let Ok(mut uses) = storage.usage.lock() {
        uses.note_unseen(request.access, contexts);
    }
    storage.let_go(holder(request));
}

fn order_after(queue: &Arc<Queue>, storage: &Storage, pending: &dyn Pending) -> Result<()> {
    match (pending as &dyn Any).downcast_ref::<Event>() {
        Some(event) => queue.submit(&[(&storage.usage, Access::Write)], |_| {
            queue.wait_for(&event.marker)
        }),
        None => pending.wait(),
    }
}

fn wait_for_stream(queue: &Queue, stream: Stream) -> Result<()> {
    let raw = stream.as_raw().map(|raw| raw.cast());
    let Some(raw) = raw.filter(|&raw| raw != queue.raw()) else {
        return Ok(());
    };
    let _bound = queue.bind()?;
    // SAFETY: a `Stream` is alive and of our context when it is passed to us.
    let reached = unsafe {
        refuse_capturing(raw)?;
        Marker::of_stream(queue.context.handle, raw, Timing::Untimed)
    }?;
    queue.wait_for(&reached)
}

macro_rules! exchange {
    ($name:ident, $kind:ident, $other:ident, [$($taken:ident),+]) => {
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
                [Self::DEVICE_TYPE, DeviceType::$other].contains(&label.device_type())
            }

            fn accepts(&self, label: DeviceId) -> bool {
                [$(Kind::$taken),+].into_iter().any(|kind| suits(&self.queue().context, kind, label))
            }

            unsafe fn import(&self, memory: ForeignMemory) -> Result<Storage> {
                let kind = inspect(&self.queue().context, Kind::$kind, memory)?;
                let address = memory.data.expose_provenance() as u64;
                // SAFETY: the driver confirmed the kind, and the caller keeps the memory valid.
                Ok(unsafe { Storage::adopt(self.queue(), (address, memory.bytes), kind, Release::Never) })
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

            #[inline(always)]
            unsafe fn devbuf_keeper_in(storage: &mut Storage) -> Option<&mut Option<Keeper>> {
                Some(&mut storage.keeper)
            }
        }
    };
}

// A GPU works on managed memory as on its own, and CuPy offers that under no other label.
exchange!(Cuda, Device, CUDA_MANAGED, [Device, Managed]);
exchange!(CudaPinned, Pinned, CPU, [Pinned]);
exchange!(CudaManaged, Managed, CUDA, [Managed]);
