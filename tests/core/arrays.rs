//! ndarray conversions keep addresses and strides.

use std::sync::Arc;
use std::thread;

use devbuf::array::RwLock;
use devbuf::dlpack::Flags;
use devbuf::prelude::*;
use ndarray::{Array, Array2, ArrayD, IxDyn, array, s};

use crate::{CPU, counting, message};

fn grid() -> Array2<i32> {
    Array::from_iter(0..15)
        .into_shape_with_order((3, 5))
        .unwrap()
}

#[test]
fn an_owned_array_of_any_strides_round_trips_in_place() -> Result<()> {
    for array in [
        grid(),
        grid().reversed_axes(),
        grid().slice_move(s![1.., ..;-2]),
        grid().slice_move(s![..;-2, 1..]),
    ] {
        let (expected, address, strides) =
            (array.clone(), array.as_ptr(), array.strides().to_vec());
        let buffer = Buffer::from_array(array)?;
        assert_eq!(buffer.strides(), strides);
        assert!(buffer.to_vec()?.iter().eq(&expected));
        assert_eq!(buffer.host_array()?.as_ptr(), address);
        let back = buffer.into_array()?;
        assert_eq!((back.as_ptr(), back.strides()), (address, &strides[..]));
        assert_eq!(back, expected.into_dyn());
    }
    Ok(())
}

#[test]
fn a_buffer_of_our_own_becomes_an_array_in_place() -> Result<()> {
    let flipped = counting(&[4, 3]).into_shared().slice(0, 1..)?.reverse(1)?;
    for buffer in [
        counting(&[]),
        counting(&[2, 3, 4]).into_permuted(&[2, 0, 1])?,
        counting(&[700_000]),
        flipped.try_into_buffer()?,
        Buffer::from_vec(&CPU, vec![1, 2, 3, 4])?.into_shape(&[2, 2])?,
        Buffer::from_array(grid())?.into_shape(&[5, 3])?,
    ] {
        let (address, strides) = (buffer.host_array()?.as_ptr(), buffer.strides().to_vec());
        let values = buffer.to_vec()?;
        let array = buffer.into_array()?;
        assert_eq!((array.as_ptr(), array.strides()), (address, &strides[..]));
        assert!(array.iter().eq(&values));
    }
    assert_eq!(counting(&[2, 0]).into_array()?.shape(), [2, 0]);
    Ok(())
}

#[test]
fn memory_that_an_array_cannot_own_is_handed_back() -> Result<()> {
    let imported = Buffer::<i32, _>::from_dlpack(&CPU, counting(&[2]).into_dlpack()?)?;
    assert_eq!(
        imported.into_array().unwrap_err().into_inner().to_vec()?,
        [0, 1]
    );
    assert_eq!(
        counting(&[2])
            .into_reinterpreted::<u8>()?
            .into_array()
            .unwrap_err()
            .into_inner()
            .len(),
        8
    );
    let (allocation, layout) = counting(&[2]).into_parts();
    // SAFETY: these are a buffer's own parts.
    let decorated =
        unsafe { Buffer::<i32, _>::from_parts(allocation.keep_alive(vec![9i32]), layout) };
    assert_eq!(
        decorated.into_array().unwrap_err().into_inner().to_vec()?,
        [0, 1]
    );
    let too_deep = ArrayD::<u8>::zeros(IxDyn(&[1; 65]));
    assert!(message(View::from_array(&too_deep)).contains("the rank is 65"));
    assert_eq!(
        Buffer::from_array(too_deep)
            .unwrap_err()
            .into_inner()
            .ndim(),
        65
    );
    Ok(())
}

#[test]
fn array_views_show_strided_and_broadcast_buffers() -> Result<()> {
    let mut buffer = counting(&[2, 3]);
    buffer
        .view_mut()
        .reverse(1)?
        .step_by(1, 2)?
        .host_array_mut()?
        .assign(&array![[10, 20], [30, 40]]);
    assert_eq!(buffer.to_vec()?, [20, 1, 10, 40, 4, 30]);
    let repeated = buffer.view().index_axis(1, 1)?.broadcast(&[2, 2])?;
    assert_eq!(
        repeated.host_array()?.to_owned(),
        array![[1, 4], [1, 4]].into_dyn()
    );
    assert_eq!(counting(&[0, 3]).host_array_mut()?.shape(), [0, 3]);
    Ok(())
}

#[test]
fn array_views_are_operands_and_outputs() -> Result<()> {
    let (input, mut output) = (grid(), Array2::<i32>::zeros((3, 2)));
    let (column, mut target) = (input.slice(s![..;-1, 4]), output.column_mut(1));
    counting(&[3]).zip_map_into(
        &View::from_array(&column)?,
        &mut ViewMut::from_array(&mut target)?,
        |a, b| a * b,
    )?;
    assert_eq!(output, array![[0, 0], [0, 9], [0, 8]]);
    Ok(())
}

#[test]
fn owned_and_shared_arrays_export_in_place() -> Result<()> {
    let array = grid().reversed_axes();
    let address = array.as_ptr().addr();
    let tensor = ManagedTensor::from_array(array)?;
    assert_eq!(
        (tensor.data().addr(), tensor.strides(), tensor.flags()),
        (address, &[1, 5][..], Flags::IS_COPIED)
    );

    let mut shared = grid().into_shared().slice_move(s![..;-1, 0]);
    let tensor = ManagedTensor::from_arc_array(&shared)?;
    assert_eq!(
        (tensor.data().addr(), tensor.flags()),
        (shared.as_ptr().addr(), Flags::READ_ONLY)
    );
    shared.fill(-1);
    assert_eq!(
        SharedBuffer::<i32, _>::from_dlpack(&CPU, tensor)?.to_vec()?,
        [10, 5, 0]
    );
    Ok(())
}

#[test]
fn a_locked_array_stays_locked_until_the_deleter_runs_on_any_thread() -> Result<()> {
    let lock = Arc::new(RwLock::new(grid().into_dyn()));
    let readers = [
        ManagedTensor::from_read_lock(&lock)?,
        ManagedTensor::from_read_lock(&lock)?,
    ];
    assert!(readers[0].is_read_only() && readers[0].data().addr() == lock.read().as_ptr().addr());
    assert!(message(ManagedTensor::from_write_lock(&lock)).contains("busy"));
    thread::spawn(move || drop(readers)).join().unwrap();

    let writer = ManagedTensor::from_write_lock(&lock)?;
    assert!(message(ManagedTensor::from_read_lock(&lock)).contains("busy"));
    // SAFETY: the write lock keeps everyone else out.
    let mut buffer = unsafe { Buffer::<i32, _>::from_dlpack_unique(&CPU, writer) }?;
    thread::spawn(move || buffer.fill(2)).join().unwrap()?;
    assert_eq!(lock.try_read().unwrap().sum(), 30);
    Ok(())
}
