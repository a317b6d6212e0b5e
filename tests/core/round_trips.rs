//! Importing our own exports, again and again.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread;

use devbuf::dlpack::{Flags, TensorBuilder, Version};
use devbuf::prelude::*;

use crate::allocations::live_blocks;
use crate::producer::Producer;
use crate::{CPU, counting, message};

type Shared = SharedBuffer<i32, Cpu>;

fn through_c(tensor: ManagedTensor) -> Result<ManagedTensor> {
    // SAFETY: each pointer was just given up by a valid tensor.
    unsafe {
        match tensor.is_legacy() {
            true => ManagedTensor::from_raw_legacy(tensor.into_raw_legacy()?),
            false => ManagedTensor::from_raw(tensor.into_raw()),
        }
    }
}

/// The value after many steps, which must hold no more of the heap than after the first few.
#[track_caller]
fn looped<X>(x: X, step: impl Fn(X) -> Result<X>) -> Result<X> {
    let x = (0..4).try_fold(x, |x, _| step(x))?;
    let before = live_blocks();
    let x = (0..100).try_fold(x, |x, _| step(x))?;
    assert_eq!(live_blocks(), before);
    Ok(x)
}

#[test]
fn a_loop_of_round_trips_keeps_nothing() -> Result<()> {
    for shape in [&[2, 3][..], &[2, 0], &[2, 1, 1, 1, 1, 3]] {
        let expected = counting(shape).to_vec()?;
        let owned = looped(counting(shape), |x| {
            Ok(Buffer::from_dlpack(&CPU, through_c(x.into_dlpack()?)?)?)
        })?;
        let unique = looped(AnyBuffer::from(owned), |x| {
            Ok(AnyBuffer::from_dlpack(through_c(x.into_dlpack()?)?)?)
        })?;
        let legacy = ExportOptions::new().max_version(Version::LEGACY);
        let tensor = through_c(unique.into_dlpack_with(legacy)?)?;
        let shared = looped(Shared::from_dlpack(&CPU, tensor)?, |x| {
            Ok(Shared::from_dlpack(&CPU, x.reverse(0)?.to_dlpack()?)?)
        })?;
        let any = looped(AnyBuffer::from(shared), |x| {
            Ok(AnyBuffer::from_dlpack(through_c(x.to_dlpack()?)?)?)
        })?;
        assert_eq!(any.downcast::<i32, Cpu>()?.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn a_tensor_that_passes_through_again_and_again_keeps_nothing() -> Result<()> {
    let rocm = "rocm:0".parse()?;
    let mut producer = Producer::new(&[2], &[1], 0).with(|t| t.device = rocm);
    let any = looped(AnyBuffer::from_dlpack(producer.send()?)?, |x| {
        Ok(AnyBuffer::from_dlpack(x.to_dlpack()?)?)
    })?;
    assert!(any.into_dlpack()?.is_read_only());
    assert_eq!(producer.deletions.count(), 1);
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn an_array_comes_back_from_its_own_tensor() -> Result<()> {
    let array = ndarray::array![[1, 2, 3], [4, 5, 6]].reversed_axes();
    let (address, expected) = (array.as_ptr(), array.clone().into_dyn());
    let back = looped(array.into_dyn(), |array| {
        let tensor = ManagedTensor::from_array(array)?;
        Ok(Buffer::<i32, _>::from_dlpack(&CPU, tensor)?.into_array()?)
    })?;
    assert_eq!((back.as_ptr(), back), (address, expected));
    Ok(())
}

#[test]
fn a_shared_import_stays_read_only_and_keeps_its_source_so() -> Result<()> {
    let alone = Shared::from_dlpack(&CPU, counting(&[2]).into_dlpack()?)?;
    assert!(message(alone.try_into_buffer()).contains("imported read-only"));

    let source = counting(&[4]).into_shared();
    let first = Shared::from_dlpack(&CPU, source.slice(0, 1..)?.to_dlpack()?)?;
    let second = Shared::from_dlpack(&CPU, first.reverse(0)?.to_dlpack()?)?;
    drop(first);
    let source = source.try_into_buffer().unwrap_err().into_inner();
    assert_eq!(second.to_vec()?, [3, 2, 1]);
    drop(second);
    assert!(source.try_into_buffer().is_ok());
    Ok(())
}

#[test]
fn a_description_that_c_code_has_changed_is_believed() -> Result<()> {
    static ELSEWHERE: [i32; 2] = [7, 8];
    let changed = |data: &dyn Fn(*mut i32) -> *mut i32| -> Result<_> {
        let raw = counting(&[4]).into_shared().to_dlpack()?.into_raw();
        // SAFETY: we own the tensor, and each caller leaves it describing two live elements.
        let tensor = unsafe {
            let tensor = &mut (*raw).dl_tensor;
            (tensor.data, *tensor.shape) = (data(tensor.data.cast()).cast(), 2);
            ManagedTensor::from_raw(raw)
        }?;
        Shared::from_dlpack(&CPU, tensor)?.to_vec()
    };
    assert_eq!(changed(&|first| first.wrapping_add(2))?, [2, 3]);
    assert_eq!(changed(&|_| ELSEWHERE.as_ptr().cast_mut())?, [7, 8]);
    Ok(())
}

/// Another producer's tensor over the same memory.
fn wrapped(tensor: ManagedTensor) -> Result<ManagedTensor> {
    let builder = TensorBuilder::new(tensor.data(), tensor.device(), tensor.dtype(), &[2]);
    // SAFETY: the new tensor holds the old one, which has two elements.
    unsafe { builder.flags(Flags::READ_ONLY).build(tensor) }
}

#[test]
fn a_chain_that_cannot_be_shortened_is_released_at_thread_exit_on_a_small_stack() {
    thread_local!(static KEPT: RefCell<Option<ManagedTensor>> = const { RefCell::new(None) });
    let imported = |tensor| Shared::from_dlpack(&CPU, wrapped(tensor)?)?.to_dlpack();
    for step in [wrapped, imported] {
        let witness = Arc::new([1, 2]);
        let first = Arc::clone(&witness);
        let run = move || {
            // Touched first, so that its destructor runs after any that the crate registers.
            KEPT.set(None);
            let data = first.as_ptr().cast_mut().cast();
            let builder = TensorBuilder::new(data, DeviceId::CPU, i32::DTYPE, &[2]);
            // SAFETY: the tensor holds the elements, which nothing writes.
            let first = unsafe { builder.flags(Flags::READ_ONLY).build(first) }?;
            let chain = |first, links| (0..links).try_fold(first, |tensor, _| step(tensor));
            drop(chain(counting(&[2]).into_dlpack()?, 100)?);
            KEPT.set(Some(chain(first, 100_000)?));
            Ok::<_, Error>(())
        };
        let thread = thread::Builder::new().stack_size(256 << 10).spawn(run);
        thread.unwrap().join().unwrap().unwrap();
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}
