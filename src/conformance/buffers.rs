//! What `Device` alone must give.

use std::thread;

use num_complex::Complex;

use super::layouts::strided_work_touches_exactly_its_elements;
use super::report::run;
use crate::prelude::*;

/// Checks allocation, copies, views, scalars and transfers.
///
/// # Panics
/// If the device misbehaves.
pub fn buffers<D: Device>(device: &D) {
    run!(device;
        new_buffers_hold_what_was_asked,
        reused_memory_is_zeroed,
        empty_and_rank_zero_buffers_work,
        a_deep_copy_is_independent,
        broadcasts_repeat_elements,
        reinterpretation_keeps_the_bytes,
        scalars_get_and_set,
        bad_requests_are_errors_and_change_nothing,
        halves_are_written_from_two_threads,
        one_half_is_copied_to_the_other,
        a_large_transfer_round_trips,
        strided_work_touches_exactly_its_elements::<u8, D>,
        strided_work_touches_exactly_its_elements::<f16, D>,
        strided_work_touches_exactly_its_elements::<[u8; 3], D>,
        strided_work_touches_exactly_its_elements::<f32, D>,
        strided_work_touches_exactly_its_elements::<i64, D>,
        strided_work_touches_exactly_its_elements::<[f32; 3], D>,
        strided_work_touches_exactly_its_elements::<Complex<f64>, D>,
    );
}

pub(super) fn counting<D: Device>(device: &D, shape: &[usize]) -> Result<Buffer<i32, D>> {
    let values: Vec<i32> = (0..).take(shape.iter().product()).collect();
    Ok(Buffer::from_vec(device, values)?.into_shape(shape)?)
}

fn new_buffers_hold_what_was_asked<D: Device>(device: &D) -> Result<()> {
    let full = Buffer::full(device, &[3, 5], -1.5f32)?;
    assert_eq!((full.shape(), full.strides()), (&[3, 5][..], &[5, 1][..]));
    assert_eq!(full.to_vec()?, [-1.5; 15]);
    assert_eq!(full.device().id().device_type(), D::DEVICE_TYPE);
    assert_eq!(
        Buffer::from_slice(device, &[Bool::TRUE, Bool::FALSE])?.to_vec()?,
        [true, false]
    );
    let mut values = [9; 4];
    counting(device, &[2, 2])?.read_into(&mut values)?;
    assert_eq!(values, [0, 1, 2, 3]);
    device.synchronize()
}

fn reused_memory_is_zeroed<D: Device>(device: &D) -> Result<()> {
    for len in [1, 1001, 300_000] {
        drop(Buffer::full(device, &[len], 0xffu8)?);
        assert!(
            Buffer::<u8, D>::zeros(device, &[len])?
                .to_vec()?
                .iter()
                .all(|&byte| byte == 0)
        );
    }
    Ok(())
}

fn empty_and_rank_zero_buffers_work<D: Device>(device: &D) -> Result<()> {
    for (shape, len) in [(&[0][..], 0), (&[3, 0, 2], 0), (&[], 1)] {
        let mut buffer = Buffer::<i32, D>::zeros(device, shape)?;
        buffer.fill(4)?;
        assert_eq!(
            buffer.view().transpose().to_contiguous()?.to_vec()?,
            vec![4; len]
        );
        buffer.copy_from(&counting(device, shape)?)?;
        let moved = buffer.to_device(&Cpu::new())?.to_device(device)?;
        assert_eq!((moved.shape(), moved.to_vec()?), (shape, vec![0; len]));
    }
    assert!(
        counting(device, &[2, 3])?
            .view()
            .slice(1, 3..)?
            .to_vec()?
            .is_empty()
    );
    Ok(())
}

fn a_deep_copy_is_independent<D: Device>(device: &D) -> Result<()> {
    let mut original = counting(device, &[3])?;
    let (copy, moved) = (original.to_contiguous()?, original.to_device(device)?);
    original.fill(7)?;
    drop(original);
    assert_eq!(
        (copy.to_vec()?, moved.to_vec()?),
        (vec![0, 1, 2], vec![0, 1, 2])
    );
    Ok(())
}

fn broadcasts_repeat_elements<D: Device>(device: &D) -> Result<()> {
    let source = counting(device, &[2, 1])?;
    let mut target = Buffer::zeros(device, &[2, 2, 2])?;
    target.copy_from(&source.view().broadcast(&[2, 2, 2])?)?;
    assert_eq!(target.to_vec()?, [0, 0, 1, 1, 0, 0, 1, 1]);
    Ok(())
}

fn reinterpretation_keeps_the_bytes<D: Device>(device: &D) -> Result<()> {
    let values: Vec<u8> = (0..16).collect();
    let bytes = Buffer::from_slice(device, &values)?;
    let word = |at: usize| bytemuck::pod_read_unaligned::<u32>(&values[at..at + 4]);
    let words = bytes.view().slice(0, 4..)?.reinterpret::<u32>()?;
    assert_eq!(words.reverse(0)?.to_vec()?, [word(12), word(8), word(4)]);
    let unaligned = bytes.view().slice(0, 1..9)?;
    assert!(matches!(
        unaligned.reinterpret::<u32>(),
        Err(Error::Access { .. })
    ));
    let lanes = unaligned.reinterpret::<[u8; 4]>()?.reverse(0)?;
    assert_eq!(lanes.to_vec()?, [[5, 6, 7, 8], [1, 2, 3, 4]]);
    Ok(())
}

fn scalars_get_and_set<D: Device>(device: &D) -> Result<()> {
    let mut scalar = Scalar::new(device, 3)?;
    assert_eq!(scalar.get()?, 3);
    scalar.set(-8)?;
    let mut grid = counting(device, &[2, 2])?;
    grid.scalar_at_mut(&[0, 1])?.copy_from(&scalar)?;
    grid.scalar_at_mut(&[1, 0])?.set(5)?;
    assert_eq!(grid.to_vec()?, [0, -8, 5, 3]);
    assert_eq!(grid.scalar_at(&[1, 1])?.get()?, 3);
    Ok(())
}

fn bad_requests_are_errors_and_change_nothing<D: Device>(device: &D) -> Result<()> {
    let mut buffer = counting(device, &[2, 2])?;
    assert!(matches!(
        buffer.write_from(&[1]),
        Err(Error::Invalid { .. })
    ));
    assert!(matches!(
        buffer.copy_from(&counting(device, &[4])?),
        Err(Error::Invalid { .. })
    ));
    assert!(matches!(
        Buffer::<f32, D>::zeros(device, &[usize::MAX, 2]),
        Err(Error::Invalid { .. })
    ));
    if usize::BITS == 64 {
        let petabytes = Buffer::<u8, D>::zeros(device, &[isize::MAX as usize / 512]);
        assert!(
            matches!(petabytes, Err(Error::OutOfMemory { .. })),
            "{petabytes:?}"
        );
    }
    assert_eq!(buffer.to_vec()?, [0, 1, 2, 3]);
    Ok(())
}

fn halves_are_written_from_two_threads<D: Device>(device: &D) -> Result<()> {
    let mut buffer = Buffer::<u8, D>::zeros(device, &[50, 2])?;
    let (mut left, mut right) = buffer.view_mut().split_at(1, 1)?;
    thread::scope(|scope| {
        let other = scope.spawn(move || (1..=20).try_for_each(|value| left.fill(value)));
        (21..=40).try_for_each(|value| right.fill(value))?;
        other.join().expect("the other thread panicked")
    })?;
    let values = thread::spawn(move || buffer.to_vec())
        .join()
        .expect("the reader panicked")?;
    assert_eq!(values, [20, 40].repeat(50));
    Ok(())
}

fn one_half_is_copied_to_the_other<D: Device>(device: &D) -> Result<()> {
    for (axis, expected) in [(0, [2, 3, 2, 3]), (1, [1, 1, 3, 3])] {
        let mut buffer = counting(device, &[2, 2])?;
        let (mut first, second) = buffer.view_mut().split_at(axis, 1)?;
        first.copy_from(&second)?;
        assert_eq!(buffer.to_vec()?, expected);
    }
    Ok(())
}

/// Larger than the host's staging buffer, and not a multiple of it.
fn a_large_transfer_round_trips<D: Device>(device: &D) -> Result<()> {
    let values = (0..=250).collect::<Vec<u8>>().repeat(36_000);
    let there = Buffer::from_slice(&Cpu::new(), &values)?.to_device(device)?;
    assert!(there.to_contiguous()?.to_device(&Cpu::new())?.to_vec()? == values);
    Ok(())
}
