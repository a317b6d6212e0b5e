//! A new device, from the public API alone: host memory between two fences, which
//! finds the kernel or the foreign library that wrote out of bounds. It interprets the device IR.
//!
//! `cargo run --example backend --features conformance`

#[path = "backend/interpreter.rs"]
mod interpreter;

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use devbuf::conformance;
use devbuf::device::Access;
use devbuf::dlpack::{ExportRequest, Exported, ForeignMemory};
use devbuf::gpu::ir::Kernel;
use devbuf::gpu::{self, Cache, Dispatch, Launcher, Processor, Profile};
use devbuf::prelude::*;

const FENCE: [u8; 64] = [0xfe; 64];

/// The device. Its clones share one count of broken fences.
#[derive(Clone, Debug, Default)]
pub struct Fenced {
    breaches: Arc<AtomicUsize>,
    kernels: Arc<Cache>,
}

pub struct Memory {
    start: NonNull<u8>,
    /// `None` for imported memory, which is not ours to check or free.
    ours: Option<(Layout, Fenced)>,
}

// SAFETY: it is plain memory, and buffers decide who may read and write it.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

fn fences(base: NonNull<u8>, layout: Layout) -> [*mut [u8; 64]; 2] {
    [0, layout.size() - FENCE.len()].map(|offset| base.as_ptr().wrapping_add(offset).cast())
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Some((layout, device)) = &self.ours else {
            return;
        };
        // SAFETY: `allocate` put a fence at each end of a block with this layout.
        unsafe {
            let base = self.start.sub(FENCE.len());
            let broken = fences(base, *layout)
                .iter()
                .filter(|fence| fence.read() != FENCE)
                .count();
            device.breaches.fetch_add(broken, Ordering::Relaxed);
            alloc::dealloc(base.as_ptr(), *layout);
        }
    }
}

// SAFETY: every call finishes before it returns, and touches only the bytes it is given.
unsafe impl Device for Fenced {
    type Storage = Memory;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, _other: &Self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let no_memory = || Error::out_of_memory(self.id(), bytes);
        let layout = Layout::from_size_align(bytes.saturating_add(2 * FENCE.len()), 64)
            .map_err(|_| no_memory())?;
        // SAFETY: the size is not zero, and has room for both fences.
        unsafe {
            let base = NonNull::new(alloc::alloc(layout)).ok_or_else(no_memory)?;
            fences(base, layout)
                .iter()
                .for_each(|fence| fence.write(FENCE));
            Ok(Memory {
                start: base.add(FENCE.len()),
                ours: Some((layout, self.clone())),
            })
        }
    }

    unsafe fn write(&self, memory: &Memory, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller keeps the range within the storage.
        unsafe {
            memory
                .start
                .as_ptr()
                .add(offset)
                .copy_from(bytes.as_ptr(), bytes.len())
        };
        Ok(())
    }

    unsafe fn read(
        &self,
        memory: &Memory,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        // SAFETY: the caller keeps the range within the storage.
        unsafe {
            memory
                .start
                .as_ptr()
                .add(offset)
                .copy_to(bytes.as_mut_ptr().cast(), bytes.len())
        };
        Ok(())
    }

    fn alignment(&self, memory: &Memory) -> usize {
        1 << memory.start.addr().trailing_zeros()
    }
}

// SAFETY: the memory is always addressable, and no work is ever queued.
unsafe impl HostAccess for Fenced {
    unsafe fn map(&self, memory: &Memory, _access: Access) -> Result<NonNull<u8>> {
        Ok(memory.start)
    }
}

// SAFETY: the address is valid while the storage lives, and the data is always complete.
unsafe impl DlpackExport for Fenced {
    fn can_export_as(&self, _memory: &Memory, label: DeviceId) -> bool {
        label == self.id() || label == DeviceId::CPU
    }

    unsafe fn export(&self, memory: &Memory, _request: ExportRequest) -> Result<Exported> {
        Ok(Exported::new(memory.start.as_ptr().cast()))
    }
}

// SAFETY: imported memory is never freed, and no work outlives its call. In this program
// the `ext` label means host memory.
unsafe impl DlpackImport for Fenced {
    fn for_tensor(_tensor: &ManagedTensor) -> Result<Self> {
        Ok(Self::default())
    }

    unsafe fn import(&self, memory: ForeignMemory) -> Result<Memory> {
        let start = NonNull::new(memory.data.cast()).expect("imports are never null");
        Ok(Memory { start, ours: None })
    }
}

// SAFETY: the interpreter keeps the IR's meaning, and finishes before it returns.
unsafe impl Launcher for Fenced {
    type Compiled = Kernel;

    fn profile(&self) -> Profile {
        let mut profile = Profile::new(Processor::Cpu, 1, 1);
        (profile.has_f64, profile.has_64_bit_atomics) = (true, true);
        profile.max_argument_bytes = usize::MAX;
        profile
    }

    fn cache(&self) -> Result<&Cache> {
        Ok(&self.kernels)
    }

    fn compile_kernel(&self, kernel: &Kernel) -> Result<Kernel> {
        Ok(gpu::simplify(kernel, &self.profile()))
    }

    unsafe fn dispatch(&self, kernel: &Kernel, work: &Dispatch<'_, Memory>) -> Result<()> {
        let buffers = Vec::from_iter(work.buffers.iter().map(|(memory, _)| memory.start.as_ptr()));
        // SAFETY: the caller keeps this method's contract.
        unsafe { interpreter::run(kernel, work.groups, &buffers, work.arguments) };
        Ok(())
    }
}

pub fn main() -> Result<()> {
    let device = Fenced::default();
    conformance::buffers(&device);
    conformance::host_access(&device);
    conformance::dlpack(&device);
    conformance::compute(&device);
    conformance::maths(&device);
    conformance::numbers(&device);
    conformance::kernels(&device);
    #[cfg(feature = "ops")]
    conformance::ops(&device);
    assert_eq!(device.breaches.load(Ordering::Relaxed), 0);
    println!("Fenced passes the conformance suite");

    let tensor = AnyBuffer::zeros(&device.clone().into(), u8::DTYPE, &[10])?.into_dlpack()?;
    // SAFETY: one past the end is the fence, which is part of the same allocation.
    unsafe { tensor.data().cast::<u8>().add(10).write(0) };
    drop(tensor);
    assert_eq!(device.breaches.load(Ordering::Relaxed), 1);
    println!("and it caught a consumer that wrote one byte too far");
    Ok(())
}
