//! A backend that knows nothing of kernels, and does not show its memory.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use devbuf::compute::kernel::trace;
use devbuf::compute::{Primitive, Reduction, Task};
use devbuf::prelude::*;

#[derive(Clone, Debug)]
pub struct Released;

// SAFETY: every call is synchronous, and touches only the bytes that it is given.
unsafe impl Device for Released {
    type Storage = Mutex<Vec<u8>>;

    const DEVICE_TYPE: DeviceType = DeviceType::EXTENSION;

    fn same_context(&self, _: &Self) -> bool {
        true
    }

    fn allocate(&self, size: usize) -> Result<Self::Storage> {
        Ok(Mutex::new(vec![0; size]))
    }

    unsafe fn write(&self, storage: &Self::Storage, offset: usize, bytes: &[u8]) -> Result<()> {
        storage.lock().unwrap()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    unsafe fn read(
        &self,
        storage: &Self::Storage,
        offset: usize,
        out: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        for (out, &byte) in out.iter_mut().zip(&storage.lock().unwrap()[offset..]) {
            out.write(byte);
        }
        Ok(())
    }
}

// SAFETY: it computes nothing, and says so.
unsafe impl Compute for Released {
    unsafe fn evaluate<T: Primitive, N: Node>(
        &self,
        _: &Expr<T, N>,
        _: &Task<'_, Self>,
    ) -> Result<()> {
        Err(Error::unsupported("map", "this device has no expressions"))
    }

    unsafe fn reduce<R: Reduction, T: Primitive, N: Node>(
        &self,
        _: &Expr<T, N>,
        _: &Task<'_, Self>,
    ) -> Result<()> {
        Err(Error::unsupported(
            "reduce",
            "this device has no expressions",
        ))
    }
}

#[test]
fn a_trace_shows_that_a_kernel_went_through_the_host() -> Result<()> {
    let mut counts = Buffer::zeros(&Released, &[3])?;
    let values = Buffer::from_slice(&Released, &[2, 0, 2])?;
    let (result, uses) = trace(|| crate::gallery::histogram(&mut counts, &values));
    result?;
    assert_eq!(counts.to_vec()?, [1, 0, 2]);
    assert!(uses.len() == 1 && uses[0].source().contains("staged through the host"));
    Ok(())
}
