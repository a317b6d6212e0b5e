//! Host guards and exports as `cpu`. `strict` repeats these on a driver that copies.

use std::thread;

use devbuf::prelude::*;
use opencl3::memory::ClMem;

use crate::support::*;

on_mapped_devices! {
    fn guards_and_kernels_take_turns(device: &D) {
        let mut x = counting(device, 3)?;
        for round in 1..=3 {
            x.host_mut()?[0] += 100;
            add(&mut x, 1)?;
            assert_eq!(*x.host()?, [101 * round, 1 + round, 2 + round]);
        }
        Ok(())
    }

    fn a_reading_guard_lets_the_device_read_but_not_write(device: &D) {
        let mut x = counting(device, 4)?;
        let (left, mut right) = x.view_mut().split_at(0, 2)?;
        let guard = left.host()?;
        assert_eq!(right.to_contiguous()?.to_vec()?, [2, 3]);
        assert_fails(right.fill(9), "mapped to the host for reading; first drop its host guards");
        assert_fails(add(&mut right, 1), "mapped to the host for reading");
        drop(guard);
        right.fill(9)?;
        assert_eq!(x.to_vec()?, [0, 1, 9, 9]);
        Ok(())
    }

    fn a_writing_guard_keeps_the_device_out_but_not_the_host(device: &D) {
        let mut x = counting(device, 4)?;
        let (mut left, mut right) = x.view_mut().split_at(0, 2)?;
        let mut guard = left.host_mut()?;
        assert_fails(right.to_contiguous(), "mapped to the host for writing");
        assert_fails(right.raw_mem(), "mapped to the host for writing");
        right.write_from(&[7, 8])?;
        assert_eq!(right.to_vec()?, [7, 8]);
        guard[1] = 6;
        drop(guard);
        add(&mut x, 1)?;
        assert_eq!(x.to_vec()?, [1, 7, 8, 9]);
        Ok(())
    }

    fn a_writer_can_join_a_reader(device: &D) {
        let mut x = counting(device, 4)?;
        let (left, mut right) = x.view_mut().split_at(0, 2)?;
        let reader = left.host()?;
        right.host_mut()?[1] = reader[1] + 40;
        assert_eq!(*right.host()?, [2, 41]);
        assert_fails(right.to_contiguous(), "mapped to the host for writing");
        drop(reader);
        add(&mut x, 1)?;
        assert_eq!(x.to_vec()?, [1, 2, 3, 42]);
        Ok(())
    }

    fn a_forgotten_guard_holds_until_the_whole_buffer_is_borrowed(device: &D) {
        let mut x = counting(device, 2)?;
        let mut guard = x.host_mut()?;
        guard[0] = 5;
        std::mem::forget(guard);
        assert_eq!(x.to_vec()?, [5, 1]);
        assert_fails(x.to_contiguous(), "mapped to the host");
        add(&mut x, 1)?;
        assert_eq!(x.to_contiguous()?.to_vec()?, [6, 2]);
        Ok(())
    }

    fn two_threads_use_guards_on_two_halves(device: &D) {
        let mut x = Buffer::<u32, D>::zeros(device, &[64])?;
        let (left, right) = x.view_mut().split_at(0, 32)?;
        let count = |mut half: ViewMut<'_, u32, D>| -> Result<()> {
            for round in 0..300 {
                assert_eq!(*half.host()?, [2 * round; 32]);
                half.host_mut()?.iter_mut().for_each(|value| *value += 1);
                assert_eq!(half.to_vec()?, [2 * round + 1; 32]);
                match half.fill(2 * round + 2) {
                    Err(Error::Access { .. }) => half.write_from(&[2 * round + 2; 32])?,
                    filled => filled?,
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            let other = scope.spawn(|| count(left));
            count(right).and(other.join().unwrap())
        })?;
        assert_eq!(x.to_contiguous()?.to_vec()?, [600; 64]);
        Ok(())
    }

    fn a_cpu_export_is_the_mapping_and_holds_it(device: &D) {
        let as_cpu = ExportOptions::new().device(DeviceId::CPU);
        let mut x = counting(device, 3)?;
        add(&mut x, 1)?;
        let shared = x.into_shared();
        if !device.can_export_as(shared.region().storage(), DeviceId::CPU) {
            assert!(!OpenCl::new(0)?.is_unified());
            assert_fails(shared.to_dlpack_with(as_cpu), "without a copy");
            return Ok(());
        }
        let tensor = shared.to_dlpack_with(as_cpu)?;
        assert_eq!(tensor.data().cast_const().cast(), shared.host()?.as_ptr());
        assert_eq!(shared.to_contiguous()?.to_vec()?, [1, 2, 3]);
        assert_eq!(*SharedBuffer::<u32, _>::from_dlpack(&Cpu::new(), tensor)?.host()?, [1, 2, 3]);

        let mut x = shared.try_into_buffer()?;
        add(&mut x, 1)?;
        let mut host = Buffer::<u32, _>::from_dlpack(&Cpu::new(), x.into_dlpack_with(as_cpu)?)?;
        host.host_mut()?[0] = 9;
        assert_eq!(host.to_vec()?, [9, 3, 4]);
        Ok(())
    }
}

#[test]
fn guards_share_one_mapping_that_ends_with_the_last() -> Result<()> {
    let device = require!(private());
    let x = counting(&device, 3)?;
    let mem = retain::<u32>(x.raw_mem()?.0);
    let mappings = || device.synchronize().map(|()| mem.map_count().unwrap());
    let (first, second) = (x.host()?, x.host()?);
    let while_held = mappings()?;
    assert!(while_held <= 1);
    drop(first);
    assert_eq!((mappings()?, &*second), (while_held, &[0, 1, 2][..]));
    drop(second);
    assert_eq!(mappings()?, 0);
    std::mem::forget(x.host()?);
    drop(x);
    assert_eq!(mappings()?, 0);
    Ok(())
}

#[test]
fn a_guard_on_an_import_leaves_its_neighbours_bytes_alone() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let mem = native(device.raw_context(), 0, &[0u32, 1, 2, 3, 4]);
    let import = |offset, stride| -> Result<Buffer<u32, OpenCl>> {
        let builder = describe(&mem, &[2]).byte_offset(offset).strides(&[stride]);
        // SAFETY: the tensor retains the object, and no two imports share an element.
        Ok(unsafe {
            Buffer::from_dlpack_unique(&device, builder.build(retain::<u32>(mem.get()))?)
        }?)
    };
    let mut tail = import(12, 1)?;
    let (reader, mut writer) = tail.view_mut().split_at(0, 1)?;
    let guard = reader.host()?;
    writer.host_mut()?[0] = guard[0] + 10;
    let mut head = import(0, 2)?;
    add(&mut head.view_mut().slice(0, ..1)?, 5)?;
    drop(guard);
    tail.host_mut()?[0] = 9;
    assert_eq!(*tail.host()?, [9, 13]);

    assert_fails(head.view_mut().slice(0, ..1)?.host_mut(), "has gaps");
    assert_eq!(*head.view().slice(0, 1..)?.host()?, [2]);
    assert_eq!(
        read_raw::<u32>(device.raw_queue(), mem.get(), 5),
        [5, 1, 2, 9, 13]
    );
    Ok(())
}
