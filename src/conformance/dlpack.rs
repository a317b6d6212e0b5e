//! What `DlpackExport` and `DlpackImport` must give together.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::buffers::counting;
use super::report::run;
use crate::dlpack::{Flags, TensorBuilder, Version};
use crate::prelude::*;

/// Checks that tensors leave the device and come back, without copies or leaks.
///
/// # Panics
/// If the device misbehaves.
pub fn dlpack<D: DlpackExport + DlpackImport>(device: &D) {
    run!(device;
        an_owned_buffer_round_trips_writable,
        shared_views_round_trip_read_only,
        empty_and_rank_zero_tensors_round_trip,
        a_legacy_tensor_round_trips,
        an_asked_copy_is_independent,
        any_memory_reaches_the_cpu,
        the_deleter_runs_once_after_the_last_use,
        a_borrowed_tensor_goes_both_ways,
        a_refused_import_hands_the_tensor_back,
        a_misaligned_tensor_is_imported_only_by_copy,
        an_import_knows_its_alignment,
    );
}

fn through_c(tensor: ManagedTensor) -> Result<ManagedTensor> {
    // SAFETY: the pointer was just given up by a valid tensor.
    unsafe { ManagedTensor::from_raw(tensor.into_raw()) }
}

fn an_owned_buffer_round_trips_writable<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let tensor = through_c(
        counting(device, &[2, 3])?
            .into_permuted(&[1, 0])?
            .into_dlpack()?,
    )?;
    assert_eq!(
        (tensor.device(), tensor.dtype()),
        (device.id().export_label(), i32::DTYPE)
    );
    assert_eq!(
        (tensor.shape(), tensor.strides()),
        (&[3, 2][..], &[1, 3][..])
    );
    let data = tensor.data();
    let mut back = Buffer::<i32, D>::from_dlpack(&D::for_tensor(&tensor)?, tensor)?;
    back.scalar_at_mut(&[0, 1])?.set(9)?;
    assert_eq!(back.to_vec()?, [0, 9, 1, 4, 2, 5]);
    assert_eq!(back.into_dlpack()?.data(), data);
    Ok(())
}

fn shared_views_round_trip_read_only<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let all = counting(device, &[3, 4])?.into_shared();
    for part in [
        all.slice(0, 1..)?,
        all.slice(1, 1..)?.reverse(0)?.step_by(1, 2)?,
        all.index_axis(0, 2)?.broadcast(&[2, 4])?,
    ] {
        let tensor = through_c(part.to_dlpack()?)?;
        assert_eq!(tensor.flags(), Flags::READ_ONLY);
        let back = SharedBuffer::<i32, D>::from_dlpack(device, tensor)?;
        assert_eq!(
            (back.strides(), back.to_vec()?),
            (part.strides(), part.to_vec()?)
        );
        assert!(back.try_into_buffer().is_err());
    }
    assert!(all.try_into_buffer().is_ok(), "an export was not released");
    Ok(())
}

fn empty_and_rank_zero_tensors_round_trip<D: DlpackExport + DlpackImport>(
    device: &D,
) -> Result<()> {
    let empty = through_c(counting(device, &[2, 0])?.into_dlpack()?)?;
    assert!(empty.data().is_null());
    assert_eq!(
        Buffer::<i32, D>::from_dlpack(device, empty)?.shape(),
        [2, 0]
    );
    let single = through_c(Scalar::new(device, 2.5f32)?.into_dlpack()?)?;
    assert!(single.shape().is_empty());
    assert_eq!(
        Scalar::<f32, D>::from_buffer(Buffer::from_dlpack(device, single)?)?.get()?,
        2.5
    );
    Ok(())
}

fn a_legacy_tensor_round_trips<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let options = ExportOptions::new().max_version(Version::LEGACY);
    let raw = counting(device, &[3])?
        .into_dlpack_with(options)?
        .into_raw_legacy()?;
    // SAFETY: the pointer was just given up by a valid tensor.
    let tensor = unsafe { ManagedTensor::from_raw_legacy(raw) }?;
    assert_eq!(
        SharedBuffer::<i32, D>::from_dlpack(device, tensor)?.to_vec()?,
        [0, 1, 2]
    );
    Ok(())
}

fn an_asked_copy_is_independent<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let original = counting(device, &[3])?.into_shared().reverse(0)?;
    let tensor = original.to_dlpack_with(ExportOptions::new().copy(CopyPolicy::Always))?;
    let mut copy = Buffer::<i32, D>::from_dlpack(device, tensor)?;
    copy.scalar_at_mut(&[1])?.set(7)?;
    assert_eq!(
        (copy.to_vec()?, original.to_vec()?),
        (vec![2, 7, 0], vec![2, 1, 0])
    );
    Ok(())
}

fn any_memory_reaches_the_cpu<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let shared = counting(device, &[2, 2])?.into_shared().transpose();
    let options = ExportOptions::new().copy(CopyPolicy::IfNeeded);
    let tensor = shared.to_dlpack_with(options.device(DeviceId::CPU))?;
    assert_eq!(tensor.device(), DeviceId::CPU);
    assert_eq!(
        SharedBuffer::<i32, _>::from_dlpack(&Cpu::new(), tensor)?.to_vec()?,
        [0, 2, 1, 3]
    );
    let elsewhere = shared.to_dlpack_with(options.device(DeviceId::new(DeviceType(999), 0)));
    assert!(matches!(elsewhere, Err(Error::Unsupported { .. })));
    Ok(())
}

/// `len` `i32`s at a byte offset into `tensor`, in a tensor that also holds `witness`.
fn rewrapped(
    tensor: ManagedTensor,
    offset: usize,
    len: usize,
    witness: Arc<()>,
) -> Result<ManagedTensor> {
    let builder = TensorBuilder::new(tensor.data(), tensor.device(), i32::DTYPE, &[len])
        .byte_offset(tensor.byte_offset() + offset)
        .flags(Flags::READ_ONLY);
    // SAFETY: callers stay within `tensor`, which the result keeps alive.
    unsafe { builder.build((tensor, witness)) }
}

fn the_deleter_runs_once_after_the_last_use<D: DlpackExport + DlpackImport>(
    device: &D,
) -> Result<()> {
    let witness = Arc::new(());
    let tensor = rewrapped(
        counting(device, &[4])?.into_dlpack()?,
        4,
        3,
        witness.clone(),
    )?;
    let imported = SharedBuffer::<i32, D>::from_dlpack(device, tensor)?;
    let (queued, again) = (imported.reverse(0)?.to_contiguous()?, imported.to_dlpack()?);
    drop(imported);
    assert_eq!(Arc::strong_count(&witness), 2);
    thread::spawn(move || drop(again))
        .join()
        .expect("the deleter panicked");
    // A device may put the deleter off until its work is over, and leave it to another thread.
    let start = Instant::now();
    while Arc::strong_count(&witness) > 1 && start.elapsed() < Duration::from_secs(10) {
        device.synchronize()?;
        thread::yield_now();
    }
    assert_eq!(Arc::strong_count(&witness), 1);
    assert_eq!(queued.to_vec()?, [3, 2, 1]);
    Ok(())
}

fn a_borrowed_tensor_goes_both_ways<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let mut buffer = counting(device, &[2, 2])?;
    {
        let mut column = buffer.view_mut().index_axis(1, 1)?;
        let lent = column.as_dl_tensor_mut()?;
        // SAFETY: `lent` is an exclusive borrow that outlives the view.
        unsafe { ViewMut::<i32, D>::from_dl_tensor(device, &lent) }?.fill(8)?;
    }
    let lent = buffer.as_dl_tensor()?;
    // SAFETY: `lent` is a shared borrow that outlives both views.
    unsafe {
        assert_eq!(
            View::<i32, D>::from_dl_tensor(device, &lent)?.to_vec()?,
            [0, 8, 2, 8]
        );
        assert_eq!(
            ScalarView::<i32, D>::from_address(device, lent.data)?.get()?,
            0
        );
    }
    Ok(())
}

fn a_refused_import_hands_the_tensor_back<D: DlpackExport + DlpackImport>(
    device: &D,
) -> Result<()> {
    let tensor = counting(device, &[2])?.into_dlpack()?;
    let (tensor, error) = SharedBuffer::<f32, D>::from_dlpack(device, tensor)
        .unwrap_err()
        .into_parts();
    assert!(matches!(error, Error::Mismatch { .. }));
    assert_eq!(
        Buffer::<i32, D>::from_dlpack(device, tensor)?.to_vec()?,
        [0, 1]
    );
    Ok(())
}

fn a_misaligned_tensor_is_imported_only_by_copy<D: DlpackExport + DlpackImport>(
    device: &D,
) -> Result<()> {
    let bytes = [&[0][..], &5i32.to_ne_bytes(), &(-6i32).to_ne_bytes()].concat();
    let tensor = rewrapped(
        Buffer::from_slice(device, &bytes)?.into_dlpack()?,
        1,
        2,
        Arc::new(()),
    )?;
    let (tensor, error) = SharedBuffer::<i32, D>::from_dlpack(device, tensor)
        .unwrap_err()
        .into_parts();
    assert!(error.to_string().contains("not aligned"), "{error}");
    assert_eq!(
        Buffer::<i32, D>::copy_from_dlpack(device, &tensor)?.to_vec()?,
        [5, -6]
    );
    Ok(())
}

fn an_import_knows_its_alignment<D: DlpackExport + DlpackImport>(device: &D) -> Result<()> {
    let tensor = rewrapped(counting(device, &[3])?.into_dlpack()?, 4, 2, Arc::new(()))?;
    let odd = SharedBuffer::<i32, D>::from_dlpack(device, tensor)?;
    assert_eq!(odd.reinterpret::<u64>().is_ok(), align_of::<u64>() <= 4);
    Ok(())
}
