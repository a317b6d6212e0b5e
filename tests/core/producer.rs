//! A foreign producer that sends any descriptor, and counts its deletions.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use devbuf::dlpack::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use devbuf::dlpack::{Flags, Version};
use devbuf::prelude::*;

#[derive(Clone, Default)]
pub struct Deletions(Arc<AtomicUsize>);

impl Deletions {
    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// Owns a tensor's struct, its arrays and its data, which is 0.0, 1.0, 2.0, … as `f32`.
pub struct Producer {
    pub versioned: DLManagedTensorVersioned,
    legacy: Option<DLManagedTensor>,
    pub shape: Vec<i64>,
    pub strides: Vec<i64>,
    pub memory: Buffer<f32, Cpu>,
    pub deletions: Deletions,
}

unsafe extern "C" fn count_versioned(tensor: *mut DLManagedTensorVersioned) {
    // SAFETY: the context is the producer's counter, which outlives its tensors.
    unsafe { &*(*tensor).manager_ctx.cast::<AtomicUsize>() }.fetch_add(1, Ordering::SeqCst);
}

unsafe extern "C" fn count_legacy(tensor: *mut DLManagedTensor) {
    // SAFETY: as above.
    unsafe { &*(*tensor).manager_ctx.cast::<AtomicUsize>() }.fetch_add(1, Ordering::SeqCst);
}

impl Producer {
    /// `data` starts at the element whose value is `first`.
    pub fn new(shape: &[i64], strides: &[i64], first: usize) -> Self {
        let values: Vec<f32> = (0..2048).map(|value| value as f32).collect();
        let memory = Buffer::from_slice(&crate::CPU, &values).unwrap();
        let (mut shape, mut strides) = (shape.to_vec(), strides.to_vec());
        let deletions = Deletions::default();
        let versioned = DLManagedTensorVersioned {
            version: Version::new(1, 0),
            manager_ctx: Arc::as_ptr(&deletions.0).cast_mut().cast(),
            deleter: Some(count_versioned),
            flags: Flags::NONE,
            dl_tensor: DLTensor {
                data: memory
                    .region()
                    .storage()
                    .as_ptr()
                    .wrapping_add(4 * first)
                    .cast(),
                device: DeviceId::CPU,
                ndim: shape.len() as i32,
                dtype: f32::DTYPE,
                shape: if shape.is_empty() {
                    ptr::null_mut()
                } else {
                    shape.as_mut_ptr()
                },
                strides: if strides.is_empty() {
                    ptr::null_mut()
                } else {
                    strides.as_mut_ptr()
                },
                byte_offset: 0,
            },
        };
        Self {
            versioned,
            legacy: None,
            shape,
            strides,
            memory,
            deletions,
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut DLTensor)) -> Self {
        change(&mut self.versioned.dl_tensor);
        self
    }

    pub fn flagged(mut self, flags: Flags) -> Self {
        self.versioned.flags = flags;
        self
    }

    /// Tests drop the tensor before the producer, and read only what it really holds.
    pub fn send(&mut self) -> Result<ManagedTensor> {
        // SAFETY: as documented above.
        unsafe { ManagedTensor::from_raw(&raw mut self.versioned) }
    }

    pub fn send_legacy(&mut self) -> Result<ManagedTensor> {
        let legacy = self.legacy.insert(DLManagedTensor {
            dl_tensor: self.versioned.dl_tensor,
            manager_ctx: self.versioned.manager_ctx,
            deleter: self.versioned.deleter.and(Some(count_legacy)),
        });
        // SAFETY: as for `send`.
        unsafe { ManagedTensor::from_raw_legacy(legacy) }
    }

    pub fn shared(&mut self) -> Result<SharedBuffer<f32, Cpu>> {
        Ok(SharedBuffer::from_dlpack(&crate::CPU, self.send()?)?)
    }

    pub fn owned(&mut self) -> Result<Buffer<f32, Cpu>> {
        Ok(Buffer::from_dlpack(&crate::CPU, self.send()?)?)
    }
}
