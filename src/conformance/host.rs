//! What `HostAccess` must give.

use super::buffers::counting;
use super::report::run;
use crate::prelude::*;

/// Checks host guards, including nested and forgotten ones.
///
/// # Panics
/// If the device misbehaves.
pub fn host_access<D: HostAccess>(device: &D) {
    run!(device;
        host_and_device_see_each_others_writes,
        a_guard_outlives_a_nested_one,
        guards_on_two_halves_coexist,
        work_beside_a_guard_is_right_or_refused,
        a_forgotten_guard_does_no_harm,
        only_contiguous_elements_make_a_slice,
    );
}

fn host_and_device_see_each_others_writes<D: HostAccess>(device: &D) -> Result<()> {
    let mut buffer = Buffer::<i32, D>::zeros(device, &[1000])?;
    buffer.fill(6)?;
    assert_eq!(*buffer.host()?, [6; 1000]);
    assert_eq!(buffer.host()?.as_ptr().addr() % 64, 0);
    buffer.view_mut().slice(0, 998..)?.host_mut()?[1] = 7;
    assert_eq!(buffer.view().reverse(0)?.slice(0, ..2)?.to_vec()?, [7, 6]);
    Ok(())
}

fn a_guard_outlives_a_nested_one<D: HostAccess>(device: &D) -> Result<()> {
    let buffer = counting(device, &[3])?;
    let outer = buffer.host()?;
    assert_eq!(buffer.host()?.as_ptr(), outer.as_ptr());
    assert_eq!(buffer.to_vec()?, [0, 1, 2]);
    assert_eq!(*outer, [0, 1, 2]);
    Ok(())
}

fn guards_on_two_halves_coexist<D: HostAccess>(device: &D) -> Result<()> {
    let mut buffer = counting(device, &[4])?;
    let (left, mut right) = buffer.view_mut().split_at(0, 2)?;
    let reader = left.host()?;
    right.host_mut()?.copy_from_slice(&reader);
    assert_eq!(*reader, [0, 1]);
    drop(reader);
    assert_eq!(buffer.to_contiguous()?.to_vec()?, [0, 1, 0, 1]);
    Ok(())
}

fn work_beside_a_guard_is_right_or_refused<D: HostAccess>(device: &D) -> Result<()> {
    let mut buffer = counting(device, &[4])?;
    let (mut left, mut right) = buffer.view_mut().split_at(0, 2)?;
    let mut guard = left.host_mut()?;
    let filled = right.fill(9);
    guard[0] = 5;
    drop(guard);
    assert_eq!(
        buffer.to_vec()?,
        if filled.is_ok() {
            [5, 1, 9, 9]
        } else {
            [5, 1, 2, 3]
        }
    );
    Ok(())
}

fn a_forgotten_guard_does_no_harm<D: HostAccess>(device: &D) -> Result<()> {
    let mut buffer = counting(device, &[3])?;
    let mut guard = buffer.host_mut()?;
    guard[0] = 8;
    std::mem::forget(guard);
    assert_eq!(buffer.to_vec()?, [8, 1, 2]);
    buffer.scalar_at_mut(&[2])?.set(4)?;
    assert_eq!(buffer.to_contiguous()?.to_vec()?, [8, 1, 4]);
    std::mem::forget(buffer.host()?);
    drop(buffer);
    assert_eq!(Buffer::full(device, &[3], 1)?.to_vec()?, [1; 3]);
    Ok(())
}

fn only_contiguous_elements_make_a_slice<D: HostAccess>(device: &D) -> Result<()> {
    let buffer = counting(device, &[2, 2])?;
    assert!(matches!(
        buffer.view().transpose().host(),
        Err(Error::Access { .. })
    ));
    assert_eq!(*buffer.view().index_axis(0, 1)?.host()?, [2, 3]);
    assert!(counting(device, &[0, 2])?.host_mut()?.is_empty());
    Ok(())
}
