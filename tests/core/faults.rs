//! A minimal outside device, on which each allocation can be made to fail.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex};

use devbuf::prelude::*;

use crate::{CPU, counting, message};

/// Implements only the required methods, so it also tests all the defaults.
#[derive(Clone, Debug)]
pub struct Frugal {
    allowance: Arc<AtomicIsize>,
    live: Arc<()>,
}

pub struct Bytes(Mutex<Vec<u8>>, #[expect(dead_code)] Arc<()>);

impl Frugal {
    pub fn new() -> Self {
        Self {
            allowance: Arc::new(AtomicIsize::new(isize::MAX)),
            live: Arc::new(()),
        }
    }

    /// Makes the allocation after so many more fail.
    pub fn allow(&self, allocations: isize) {
        self.allowance.store(allocations, Ordering::SeqCst);
    }
}

// SAFETY: every call is synchronous, bounds-checked and under a lock.
unsafe impl Device for Frugal {
    type Storage = Bytes;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.live, &other.live)
    }

    fn allocate(&self, bytes: usize) -> Result<Bytes> {
        if self.allowance.fetch_sub(1, Ordering::SeqCst) == 0 || bytes > 1 << 30 {
            return Err(Error::out_of_memory(self.id(), bytes));
        }
        Ok(Bytes(Mutex::new(vec![0xcd; bytes]), Arc::clone(&self.live)))
    }

    unsafe fn write(&self, storage: &Bytes, offset: usize, bytes: &[u8]) -> Result<()> {
        storage.0.lock().unwrap()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    unsafe fn read(
        &self,
        storage: &Bytes,
        offset: usize,
        bytes: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let source = &storage.0.lock().unwrap()[offset..][..bytes.len()];
        // SAFETY: the lengths are equal, and the two do not overlap.
        unsafe {
            source
                .as_ptr()
                .copy_to_nonoverlapping(bytes.as_mut_ptr().cast(), bytes.len())
        };
        Ok(())
    }
}

#[test]
fn the_default_methods_pass_the_conformance_suite() {
    devbuf::conformance::buffers(&Frugal::new());
}

#[test]
fn other_contexts_need_a_transfer() -> Result<()> {
    let source = counting(&[2, 2]).to_device(&Frugal::new())?;
    let mut target = Buffer::zeros(&Frugal::new(), &[2, 2])?;
    assert!(message(target.copy_from(&source)).contains("another context"));
    target
        .view_mut()
        .reverse(0)?
        .transfer_from(&source.view().transpose())?;
    assert_eq!(target.to_vec()?, [1, 3, 0, 2]);
    Ok(())
}

#[test]
fn each_failed_allocation_is_an_error_that_leaks_and_changes_nothing() -> Result<()> {
    let device = Frugal::new();
    let mut kept = counting(&[2, 2]).to_device(&device)?;
    let baseline = Arc::strong_count(&device.live);
    for allowed in 0.. {
        device.allow(allowed);
        let outcome = (|| {
            Buffer::<u8, _>::zeros(&device, &[3])?;
            Buffer::full(&device, &[3], 1.0f32)?;
            Scalar::new(&device, 1u8)?;
            let transposed = kept.view().transpose().to_vec()?;
            kept.view().reverse(1)?.to_device(&CPU)?;
            AnyBuffer::without_dlpack(kept.to_contiguous()?.into_shared()).deep_copy()?;
            kept.view_mut().transpose().write_from(&transposed)?;
            kept.view_mut()
                .transpose()
                .transfer_from(&counting(&[2, 2]).view().transpose())?;
            Buffer::from_vec(&device, transposed)
                .map(drop)
                .map_err(|rejected| {
                    let (values, error) = rejected.into_parts();
                    assert_eq!(values, [0, 2, 1, 3]);
                    error
                })
        })();
        assert_eq!(
            (kept.to_vec()?, Arc::strong_count(&device.live)),
            (vec![0, 1, 2, 3], baseline)
        );
        match outcome {
            Err(error) => assert!(matches!(error, Error::OutOfMemory { .. }), "{error}"),
            Ok(()) => {
                assert_eq!(allowed, 10);
                break;
            }
        }
    }
    Ok(())
}
