//! A caller's own kernels.

use devbuf::opencl::{Kernel, LocalMemory, OpenClDevice};
use devbuf::prelude::*;

use crate::support::*;

const SOURCE: &str = "
typedef struct { uint scale, shift; } Affine;

kernel void scale(global const uint *x, global uint *y, constant uint *factor, uint2 pair, Affine affine) {
    size_t i = get_global_id(0);
    y[i] = x[i] * *factor * affine.scale + affine.shift + pair.y;
}

kernel void place(global uint *x) {
    x[get_global_id(1) * get_global_size(0) + get_global_id(0)] = 10 * get_group_id(1) + get_local_id(0);
}

__attribute__((reqd_work_group_size(2, 1, 1)))
kernel void swap_through(global uint *x, local uint *pair) {
    pair[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = pair[1 - get_local_id(0)];
}

kernel void swap_within(global uint *x, ulong first) {
    local uint pair[2];
    pair[get_local_id(0)] = x[first + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[first + get_global_id(0)] = pair[1 - get_local_id(0)];
}
";

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Affine {
    scale: u32,
    shift: u32,
}

fn kernel<D: OpenClDevice>(device: &D, name: &str) -> Result<Kernel<D>> {
    device.compile(SOURCE)?.kernel(name)
}

on_mapped_devices! {
    fn buffers_scalars_and_values_are_arguments(device: &D) {
        let (x, mut y) = (counting(device, 3)?.into_shared(), Buffer::<u32, D>::zeros(device, &[3])?);
        let (scale, factor) = (kernel(device, "scale")?, Scalar::new(device, 5u32)?);
        let launch = scale.launch(3).arg(&x).arg(&mut y).arg(&factor).arg([0u32, 100]);
        // SAFETY: there is one work-item for each element.
        unsafe { launch.value(Affine { scale: 2, shift: 1 }).run() }?;
        assert_eq!(y.to_vec()?, [101, 111, 121]);
        Ok(())
    }

    fn views_of_one_buffer_arrive_at_their_offsets(device: &D) {
        let (mut all, scale) = (counting(device, 8)?, kernel(device, "scale")?);
        let (left, right) = all.view_mut().split_at(0, 5)?;
        let (x, factor, mut y) = (left.view().slice(0, 1..3)?, left.scalar_at(&[3])?, right.slice(0, ..2)?);
        let launch = scale.launch(2).arg(&x).arg(&mut y).arg(&factor).arg([0u32, 100]);
        // SAFETY: there is one work-item for each element.
        unsafe { launch.value(Affine { scale: 2, shift: 1 }).run() }?;
        assert_eq!(all.to_vec()?, [0, 1, 2, 3, 4, 107, 113, 7]);
        Ok(())
    }

    fn local_memory_and_a_required_size_work_with_an_offset(device: &D) {
        let (mut x, swap) = (counting(device, 5)?, kernel(device, "swap_through")?);
        let mut tail = x.view_mut().slice(0, 1..)?;
        // SAFETY: each group of two swaps its own elements.
        unsafe { swap.launch(4).arg(&mut tail).arg(LocalMemory::of::<u32>(2)).run() }?;
        assert_eq!(x.to_vec()?, [0, 2, 1, 4, 3]);
        Ok(())
    }

    fn an_offset_can_be_passed_as_an_index(device: &D) {
        let (mut x, swap) = (counting(device, 5)?, kernel(device, "swap_within")?);
        let mut tail = x.view_mut().slice(0, 1..)?;
        // SAFETY: each group of two swaps its own elements.
        unsafe { swap.launch(4).local(2).arg_with_offset(&mut tail).run() }?;
        assert_eq!(x.to_vec()?, [0, 2, 1, 4, 3]);
        Ok(())
    }

    fn a_launch_has_up_to_three_dimensions_and_may_be_empty(device: &D) {
        let (mut x, place) = (Buffer::<u32, D>::zeros(device, &[2, 4])?, kernel(device, "place")?);
        // SAFETY: there is one work-item for each element.
        unsafe {
            place.launch([4, 2]).local([2, 1]).arg(&mut x).run()?;
            place.launch([4, 0, 1]).arg(&mut counting(device, 0)?).run()?;
        }
        assert_eq!(x.to_vec()?, [0, 1, 0, 1, 10, 11, 10, 11]);
        Ok(())
    }
}

#[test]
fn a_kernel_with_local_variables_asks_for_the_offset_as_an_index() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let (mut x, swap) = (counting(&device, 3)?, kernel(&device, "swap_within")?);
    let mut tail = x.view_mut().slice(0, 1..)?;
    // SAFETY: the group swaps the view's two elements.
    assert_fails(
        unsafe { swap.launch(2).local(2).arg(&mut tail).arg(0u64).run() },
        "arg_with_offset",
    );
    assert_eq!(x.to_vec()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn a_launch_that_does_not_fit_is_refused() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let (place, swap) = (kernel(&device, "place")?, kernel(&device, "swap_through")?);
    let (mut x, mut elsewhere) = (counting(&device, 4)?, counting(&private()?, 4)?);
    let (too_many, too_much) = (
        place.max_work_group_size() * 2,
        LocalMemory::of::<u64>(usize::MAX),
    );
    // SAFETY: none of these is queued.
    unsafe {
        assert_fails(
            place.launch(4).run(),
            "cannot launch `place`: got 0 arguments, expected 1",
        );
        assert_fails(
            place.launch(4).arg(8u64).run(),
            "argument 0 is a plain value, expected a buffer",
        );
        assert_fails(
            place.launch(4).arg_with_offset(8u64).run(),
            "argument 0 has no offset",
        );
        assert_fails(
            place.launch(4).arg(&mut elsewhere).run(),
            "argument 0 is of another context",
        );
        assert_fails(
            place.launch(4).local(3).arg(&mut x).run(),
            "divide the global size [4]",
        );
        assert_fails(
            place.launch(4).local(0).arg(&mut x).run(),
            "the local size is [0]",
        );
        assert_fails(
            place.launch(4).local([2, 1]).arg(&mut x).run(),
            "the local size is [2, 1]",
        );
        assert_fails(
            place.launch(too_many).local(too_many).arg(&mut x).run(),
            "at most",
        );
        assert_fails(
            place.launch([usize::MAX, 2]).arg(&mut x).run(),
            "fits in usize",
        );
        assert_fails(
            swap.launch(4).arg(&mut x).arg(too_much).run(),
            "bytes of local memory",
        );
    }
    assert_eq!(x.to_vec()?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn errors_carry_the_log_or_the_names() -> Result<()> {
    let device = require!(OpenCl::new(0));
    let error = assert_fails(
        device.compile("kernel void f(global int *x) { *x = no_such_name; }"),
        "no_such_name",
    );
    assert!(matches!(error, Error::Compile { .. }));
    assert_fails(
        device.compile_with(SOURCE, "-no-such-option"),
        "no-such-option",
    );
    assert_fails(device.compile(""), "empty");
    assert_fails(kernel(&device, "absent"), "swap_within");
    assert_fails(kernel(&device, "pla\0ce"), "swap_within");
    Ok(())
}

#[test]
fn a_program_is_built_once_for_its_source_and_options() -> Result<()> {
    let device = require!(private());
    let mut x = Scalar::new(&device, 0u32)?;
    for value in [1, 2, 1, 2] {
        let program = device.compile_with(
            "kernel void set(global uint *x) { *x = N; }",
            &format!("-D N={value}"),
        )?;
        // SAFETY: one work-item writes the one element.
        unsafe { program.kernel("set")?.launch(1).arg(&mut x).run() }?;
        assert_eq!(x.get()?, value);
    }
    let stats = device.program_stats();
    assert_eq!((stats.builds, stats.hits, stats.cached), (2, 2, 2));
    Ok(())
}

#[test]
fn svm_pointers_inside_a_buffer_work_in_a_kernel() -> Result<()> {
    let device = require!(OpenClSvm::new(0));
    let mut chain = Buffer::from_slice(&device, &[0, 0, 42u64])?;
    let target = chain.view().slice(0, 2..)?.as_svm_ptr();
    chain.host_mut()?[0] = target.expose_provenance() as u64;
    let source = "kernel void follow(global ulong *x) { x[1] = *(global ulong *)x[0]; }";
    // SAFETY: the address is that of an element of the argument.
    unsafe {
        device
            .compile(source)?
            .kernel("follow")?
            .launch(1)
            .arg(&mut chain)
            .run()
    }?;
    assert_eq!(chain.host()?[1], 42);
    Ok(())
}
