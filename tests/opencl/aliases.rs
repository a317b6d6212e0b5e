//! Several buffers over one `cl_mem`. `strict` repeats these on a driver that keeps the rules.

use std::ops::Range;

use cl3::ext as cl;
use devbuf::prelude::*;
use opencl3::memory::{Buffer as NativeBuffer, ClMem};

use crate::support::*;

/// Long enough for the second half to be a sub-buffer on any device.
const HALF: usize = 1024;

fn root(device: &OpenCl) -> NativeBuffer<u32> {
    native(
        device.raw_context(),
        0,
        &(0..2 * HALF as u32).collect::<Vec<_>>(),
    )
}

fn second_half(root: &NativeBuffer<u32>) -> NativeBuffer<u32> {
    // SAFETY: the driver checks the range.
    unsafe { root.create_sub_buffer(cl::CL_MEM_READ_WRITE, HALF, HALF) }.unwrap()
}

fn import(device: &OpenCl, mem: &impl ClMem, part: Range<usize>) -> Result<Buffer<u32, OpenCl>> {
    let builder = describe(mem, &[part.len()]).byte_offset(4 * part.start);
    // SAFETY: the tensor retains the object, and no test uses an element through two buffers at once.
    Ok(unsafe { Buffer::from_dlpack_unique(device, builder.build(retain::<u32>(mem.get()))?) }?)
}

#[test]
fn a_command_may_write_a_buffer_and_read_its_sub_buffer_or_the_reverse() -> Result<()> {
    type Command = fn(&mut Buffer<u32, OpenCl>, &Buffer<u32, OpenCl>) -> Result<()>;
    let commands: [(Command, [usize; 2]); 3] = [
        (|to, from| to.copy_from(from), [0, 1]),
        (|to, from| to.copy_from(&from.view().reverse(0)?), [1, 0]),
        (|to, from| from.map_into(to, |x| x + 0), [0, 1]),
    ];
    let device = require!(OpenCl::new(0));
    for (command, order) in commands {
        for writes_the_root in [true, false] {
            let root = root(&device);
            let mut to = import(&device, &root, 3..5)?;
            let mut from = import(&device, &second_half(&root), 1..3)?;
            if !writes_the_root {
                (to, from) = (from, to);
            }
            let values = from.to_vec()?;
            command(&mut to, &from)?;
            assert_eq!(to.to_vec()?, order.map(|index| values[index]));
        }
    }
    Ok(())
}

#[test]
fn a_kernel_cannot_write_both_a_buffer_and_its_sub_buffer() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let source = "kernel void both(global uint *a, global uint *b) { *a = 7; *b = 8; }";
    let (both, root) = (device.compile(source)?.kernel("both")?, root(&device));
    let mut first = import(&device, &root, 0..1)?;
    // SAFETY: one work-item writes the one element of each.
    let mut run = |mut second: Buffer<u32, OpenCl>| unsafe {
        both.launch(1).arg(&mut first).arg(&mut second).run()
    };
    assert_fails(
        run(import(&device, &second_half(&root), 0..1)?),
        "from one handle",
    );
    run(import(&device, &root, 1..2)?)?;
    assert_eq!(import(&device, &root, 0..2)?.to_vec()?, [7, 8]);
    Ok(())
}

#[test]
fn commands_on_a_buffer_and_its_sub_buffer_keep_their_order_across_queues() -> Result<()> {
    let slow = require!(private());
    let (fast, root) = (slow.new_queue()?, root(&slow));
    let mut whole = import(&slow, &root, 0..2 * HALF)?;
    let part = import(&fast, &second_half(&root), 0..2)?;
    let gate = Gate::close(slow.raw_context(), slow.raw_queue());
    whole.fill(9)?;
    assert_eq!(gate.open_during(|| part.to_vec())?, [9, 9]);
    Ok(())
}

#[test]
fn two_imports_see_each_others_guards() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let root = root(&device);
    let mut whole = import(&device, &root, 0..2 * HALF)?;
    for mem in [&root, &second_half(&root)] {
        let mut other = import(&device, mem, 0..2)?;
        let reader = whole.host()?;
        assert_eq!(*other.host()?, other.to_contiguous()?.to_vec()?);
        let words = "another buffer over the same cl_mem is mapped to the host for reading";
        assert_fails(other.fill(1), words);
        assert_fails(other.host_mut(), words);
        assert_fails(other.write_from(&[1, 1]), words);
        drop(reader);
        let writer = whole.host_mut()?;
        assert_fails(other.sum(), "for writing");
        assert_fails(other.to_vec(), "for writing");
        drop(writer);
        other.fill(1)?;
    }
    Ok(())
}

#[test]
fn an_import_sees_the_guards_of_the_buffer_that_made_the_object() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let ours = counting(&device, 4)?;
    let mut other = import(&device, &retain::<u32>(ours.raw_mem()?.0), 0..2)?;
    let guard = ours.host()?;
    assert_fails(other.fill(7), "another buffer over the same cl_mem");
    drop(guard);
    other.fill(7)?;
    assert_eq!(ours.to_vec()?, [7, 7, 2, 3]);
    Ok(())
}

#[test]
fn a_guard_on_part_of_an_object_leaves_the_device_the_rest() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let root = root(&device);
    let mut first = import(&device, &root, 0..2)?;
    let mut guard = first.host_mut()?;
    let mut second = import(&device, &second_half(&root), 0..2)?;
    second.fill(5)?;
    guard[1] = 6;
    let other_guard = second.host()?;
    drop(guard);
    assert_eq!((first.to_vec()?, &*other_guard), (vec![0, 6], &[5, 5][..]));
    Ok(())
}

#[test]
fn parts_of_host_memory_are_mapped_in_place_side_by_side() -> Result<()> {
    let device = require!(unified(OpenCl::new(0)));
    let adopted = device.adopt(counting(&Cpu::new(), 4)?)?;
    let (address, mem) = (
        adopted.host()?.as_ptr(),
        retain::<u32>(adopted.raw_mem()?.0),
    );
    let (mut left, mut right) = (import(&device, &mem, 0..2)?, import(&device, &mem, 2..4)?);
    let mut guard = left.host_mut()?;
    assert_eq!(guard.as_ptr(), address);
    assert_fails(right.fill(9), "another buffer over the same cl_mem");
    right.write_from(&[8, 9])?;
    guard[0] = right.host()?[0];
    drop(guard);
    assert_eq!(adopted.to_vec()?, [8, 1, 8, 9]);
    Ok(())
}
