//! What consumers receive.

use std::sync::Arc;
use std::{ptr, slice, thread};

use devbuf::dlpack::{Flags, Stream, TensorBuilder, Version};
use devbuf::prelude::*;

use crate::producer::Producer;
use crate::{CPU, counting, message};

#[test]
fn a_tensor_always_has_strides_and_a_deleter() -> Result<()> {
    for shape in [&[][..], &[2, 3], &[0], &[1, 2, 1, 2, 1, 2]] {
        let strides: Vec<i64> = counting(shape)
            .strides()
            .iter()
            .map(|&s| s as i64)
            .collect();
        let raw = counting(shape).into_dlpack()?.into_raw();
        // SAFETY: we own the tensor, and delete it last.
        unsafe {
            let tensor = (*raw).dl_tensor;
            assert_eq!(
                ((*raw).version, (*raw).flags),
                (Version::new(1, 4), Flags::IS_COPIED)
            );
            assert!(!tensor.strides.is_null());
            assert_eq!(slice::from_raw_parts(tensor.strides, shape.len()), strides);
            assert_eq!(tensor.data.is_null(), shape == [0]);
            assert_eq!(tensor.data.addr() % 64, 0);
            (*raw).deleter.unwrap()(raw);
        }
    }
    Ok(())
}

#[test]
fn an_offset_is_folded_into_the_address() -> Result<()> {
    let all = counting(&[4]).into_shared();
    let tensor = all.reverse(0)?.to_dlpack()?;
    assert_eq!(tensor.data().addr(), all.host()?.as_ptr().addr() + 12);
    assert_eq!(
        (tensor.as_dl_tensor().byte_offset, tensor.strides()),
        (0, &[-1][..])
    );
    Ok(())
}

#[test]
fn an_axis_of_length_one_never_has_a_negative_stride() -> Result<()> {
    let row = counting(&[3, 4])
        .into_shared()
        .reverse(0)?
        .slice(0, ..1)?
        .step_by(1, 2)?;
    assert_eq!(row.to_dlpack()?.strides(), [1, 2]);
    Ok(())
}

#[test]
fn the_version_is_the_lower_of_both_sides() -> Result<()> {
    for (asked, given) in [
        ((1, 0), (1, 0)),
        ((1, 9), (1, 4)),
        ((7, 0), (1, 4)),
        ((0, 5), (0, 8)),
    ] {
        let options = ExportOptions::new().max_version(Version::new(asked.0, asked.1));
        assert_eq!(
            counting(&[1]).into_dlpack_with(options)?.version(),
            Version::new(given.0, given.1)
        );
    }
    Ok(())
}

#[test]
fn read_only_memory_becomes_legacy_only_by_a_copy() -> Result<()> {
    let shared = counting(&[2]).into_shared();
    let address = shared.host()?.as_ptr().addr();
    let legacy = ExportOptions::new().max_version(Version::LEGACY);
    assert!(message(shared.to_dlpack_with(legacy)).contains("read-only"));
    assert!(message(shared.to_dlpack()?.into_raw_legacy()).contains("read-only"));
    assert_ne!(
        shared
            .to_dlpack_with(legacy.copy(CopyPolicy::IfNeeded))?
            .data()
            .addr(),
        address
    );
    let unneeded = ExportOptions::new().copy(CopyPolicy::IfNeeded);
    assert_eq!(shared.to_dlpack_with(unneeded)?.data().addr(), address);
    assert_eq!(
        shared
            .try_into_buffer()?
            .into_dlpack_with(legacy)?
            .data()
            .addr(),
        address
    );
    Ok(())
}

#[test]
fn a_foreign_writable_tensor_can_go_on_as_legacy() -> Result<()> {
    let mut producer = Producer::new(&[2], &[-1], 3);
    // SAFETY: the pointer was just given up.
    let tensor = unsafe { ManagedTensor::from_raw_legacy(producer.send()?.into_raw_legacy()?) }?;
    assert_eq!(
        SharedBuffer::<f32, _>::from_dlpack(&CPU, tensor)?.to_vec()?,
        [3., 2.]
    );
    assert_eq!(producer.deletions.count(), 1);
    Ok(())
}

#[test]
fn what_cannot_be_served_hands_the_buffer_back() -> Result<()> {
    let cuda = ExportOptions::new().device("cuda:0".parse()?);
    for (options, cause) in [
        (cuda, "without a copy"),
        (cuda.copy(CopyPolicy::Always), "to_device"),
        (
            ExportOptions::new().stream(Stream::LEGACY_DEFAULT),
            "no stream",
        ),
    ] {
        let (buffer, error) = counting(&[2])
            .into_dlpack_with(options)
            .unwrap_err()
            .into_parts();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(buffer.to_vec()?, [0, 1]);
    }
    Ok(())
}

fn elsewhere(device_type: DeviceType, shape: &[usize]) -> TensorBuilder {
    TensorBuilder::new(
        ptr::without_provenance_mut(0x1000),
        DeviceId::new(device_type, 1),
        f32::DTYPE,
        shape,
    )
}

#[test]
fn the_builder_folds_an_offset_only_into_an_address() -> Result<()> {
    for (device_type, data, offset) in [
        (DeviceType::ROCM, 0x1008, 0),
        (DeviceType::OPENCL, 0x1000, 8),
        (DeviceType(99), 0x1000, 8),
    ] {
        // SAFETY: nothing imports the tensor.
        let tensor = unsafe { elsewhere(device_type, &[2]).byte_offset(8).build(()) }?;
        assert_eq!((tensor.data().addr(), tensor.byte_offset()), (data, offset));
    }
    Ok(())
}

#[test]
fn a_keep_alive_drops_once_on_any_thread_even_if_the_build_fails() -> Result<()> {
    let witness = Arc::new(());
    // SAFETY: nothing imports the tensors.
    let build = |builder: TensorBuilder| unsafe { builder.build(Arc::clone(&witness)) };
    let tensor = build(elsewhere(DeviceType::ROCM, &[2]))?;
    assert!(
        message(build(elsewhere(DeviceType::ROCM, &[2]).strides(&[1, 1]))).contains("`strides`")
    );
    assert!(message(build(elsewhere(DeviceType::ROCM, &[1; 65]))).contains("`ndim`"));
    assert!(message(build(elsewhere(DeviceType::ROCM, &[usize::MAX]))).contains("`shape`"));
    assert_eq!(Arc::strong_count(&witness), 2);
    thread::spawn(move || drop(tensor)).join().unwrap();
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

#[test]
fn a_panic_in_a_keep_alive_does_not_cross_the_deleter() -> Result<()> {
    struct Grenade;
    impl Drop for Grenade {
        fn drop(&mut self) {
            panic!("expected by this test");
        }
    }
    let witness = Arc::new(());
    // SAFETY: nothing imports the tensor.
    drop(unsafe { elsewhere(DeviceType::ROCM, &[2]).build((Grenade, Arc::clone(&witness))) }?);
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}
