//! Images on OpenCL, in copies and in kernels.

use devbuf::image::Image;
use devbuf::prelude::*;

use crate::common::{or_skip, skip};
use crate::copies::{self, assert_refused};

const SOURCE: &str = "
constant sampler_t linear = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

kernel void add_position(write_only image2d_t out, read_only image2d_t in) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imageui(out, at, read_imageui(in, at) + (uint4)(at.x, at.y, 0, 0));
}
kernel void interpolate(global float4 *out, read_only image2d_t in) {
    *out = read_imagef(in, linear, (float2)(1.0f, 0.5f));
}
kernel void pick(global int4 *out, read_only image3d_t in) {
    *out = read_imagei(in, (int4)(3, 1, 1, 0));
}";

fn device() -> Option<OpenCl> {
    let device = or_skip(OpenCl::new(0))?;
    if !device.info().supports_images {
        assert_refused(Image::<f32, _>::zeros(&device, &[1]), "has no images");
        skip("the OpenCL device has no images");
        return None;
    }
    Some(device)
}

copies::tests_for!(device());

#[test]
fn copies_are_ordered_across_queues() -> Result<()> {
    let Some(device) = device() else {
        return Ok(());
    };
    copies::copies_are_ordered_across_queues(&device, &device.new_queue()?)
}

#[test]
fn a_kernel_reads_one_image_and_writes_another() -> Result<()> {
    let Some(device) = device() else {
        return Ok(());
    };
    let kernel = device
        .new_queue()?
        .compile(SOURCE)?
        .kernel("add_position")?;
    let input = Image::from_buffer(&Buffer::full(&device, &[2, 3], [10u8, 20, 30, 40])?)?;
    let mut output = Image::<[u8; 4], _>::zeros(&device, &[2, 3])?;
    // SAFETY: each work-item writes its own pixel.
    unsafe { kernel.launch([3, 2]).arg(&mut output).arg(&input).run() }?;
    drop(input);
    let expected: Vec<_> = (0..6).map(|i| [10 + i % 3, 20 + i / 3, 30, 40]).collect();
    assert_eq!(output.to_vec()?, expected);
    Ok(())
}

#[test]
fn normalized_integers_are_interpolated_as_fractions() -> Result<()> {
    let Some(device) = device() else {
        return Ok(());
    };
    let kernel = device.compile(SOURCE)?.kernel("interpolate")?;
    let mut image = Image::zeros_normalized(&device, &[1, 2])?;
    image.write_from(&[[0u8, 255, 51, 0], [255, 255, 153, 0]])?;
    let mut out = Buffer::<[f32; 4], _>::zeros(&device, &[1])?;
    // SAFETY: one work-item writes the one element.
    unsafe { kernel.launch(1).arg(&mut out).arg(&image).run() }?;
    for (found, expected) in out.to_vec()?[0].into_iter().zip([0.5, 1.0, 0.4, 0.0]) {
        assert!(
            (found - expected).abs() < 0.005,
            "{found} is not {expected}"
        );
    }
    Ok(())
}

#[test]
fn a_kernels_x_is_the_last_axis() -> Result<()> {
    let Some(device) = device() else {
        return Ok(());
    };
    let kernel = device.compile(SOURCE)?.kernel("pick")?;
    let pixels: Vec<[i16; 4]> = (0..24).map(|i| [-i, i, 0, 1]).collect();
    let image = Image::from_slice(&device, &[2, 3, 4], &pixels)?;
    let mut out = Buffer::<[i32; 4], _>::zeros(&device, &[2])?;
    // SAFETY: one work-item writes the view's one element.
    unsafe {
        kernel
            .launch(1)
            .arg(&mut out.view_mut().slice(0, 1..)?)
            .arg(&image)
            .run()
    }?;
    assert_eq!(out.to_vec()?, [[0; 4], [-19, 19, 0, 1]]);
    Ok(())
}

#[test]
fn an_image_and_a_buffer_cannot_stand_for_each_other() -> Result<()> {
    let Some(device) = device() else {
        return Ok(());
    };
    let kernel = device.compile(SOURCE)?.kernel("interpolate")?;
    let mut image = Image::<[f32; 4], _>::zeros(&device, &[1, 2])?;
    let buffer = image.to_buffer()?;
    // SAFETY: the launch is refused.
    assert_refused(
        unsafe { kernel.launch(1).arg(&mut image).arg(&buffer).run() },
        "an image",
    );
    Ok(())
}

#[test]
fn a_copy_to_a_mapped_buffer_is_refused() -> Result<()> {
    let Some(device) = device() else {
        return Ok(());
    };
    if !device.is_unified() {
        skip("the OpenCL device has no unified memory");
        return Ok(());
    }
    let image = Image::from_slice(&device, &[2], &[[1u8; 4]; 2])?;
    let mut buffer = Buffer::<[u8; 4], _>::zeros(&device, &[4])?;
    let (mut head, tail) = buffer.view_mut().split_at(0, 2)?;
    let guard = tail.host()?;
    assert!(matches!(
        image.copy_to(&mut head),
        Err(Error::Access { .. })
    ));
    drop(guard);
    image.copy_to(&mut head)?;
    assert_eq!(head.to_vec()?, [[1; 4]; 2]);
    Ok(())
}
