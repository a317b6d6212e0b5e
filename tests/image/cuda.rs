//! Images on CUDA, and the surfaces and textures over them.

use devbuf::cuda::{AddressMode, Compiler, Filter, Kernel, Sampler, Surface, Texture};
use devbuf::image::Image;
use devbuf::prelude::*;

use crate::common::or_skip;
use crate::copies::{self, assert_refused};

const SOURCE: &str = r#"
#define KERNEL extern "C" __global__ void

KERNEL negate_1d(cudaSurfaceObject_t image) {
    int x = threadIdx.x * sizeof(float);
    surf1Dwrite(-surf1Dread<float>(image, x), image, x);
}
KERNEL add_position_2d(cudaSurfaceObject_t out, cudaSurfaceObject_t in) {
    int x = threadIdx.x, y = threadIdx.y;
    uchar4 pixel = surf2Dread<uchar4>(in, x * sizeof(uchar4), y);
    pixel.x += x, pixel.y += y;
    surf2Dwrite(pixel, out, x * sizeof(uchar4), y);
}
KERNEL number_3d(cudaSurfaceObject_t out) {
    int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    surf3Dwrite(make_short2(100 * z + 10 * y + x, -1), out, x * sizeof(short2), y, z);
}
KERNEL sample_1d(float *out, cudaTextureObject_t in, const float *at) {
    out[threadIdx.x] = tex1D<float>(in, at[threadIdx.x]);
}
KERNEL sample_2d(float *out, cudaTextureObject_t in, const float *at) {
    out[threadIdx.x] = tex2D<float>(in, at[2 * threadIdx.x], at[2 * threadIdx.x + 1]);
}
KERNEL sample_integer_3d(int *out, cudaTextureObject_t in) {
    *out = tex3D<short2>(in, 3.5f, 2.5f, 1.5f).x;
}"#;

pub fn device() -> Option<Cuda> {
    or_skip(Cuda::new(0))
}

pub fn device_with_compiler() -> Option<Cuda> {
    device().filter(|_| or_skip(Compiler::new()).is_some())
}

pub fn kernel(gpu: &Cuda, name: &str) -> Result<Kernel> {
    gpu.compile(SOURCE)?.kernel(name)
}

/// Queues the sampling of a texture of floats at `points`, which have one coordinate for each axis.
pub fn sample(gpu: &Cuda, texture: &Texture, points: &[f32]) -> Result<Buffer<f32, Cuda>> {
    let rank = texture.descriptor().rank();
    let (kernel, count) = (
        kernel(gpu, &format!("sample_{rank}d"))?,
        points.len() / rank,
    );
    let (mut out, points) = (
        Buffer::zeros(gpu, &[count])?,
        Buffer::from_slice(gpu, points)?,
    );
    // SAFETY: each thread reads its own point and writes its own element.
    unsafe {
        kernel
            .launch(1, count)
            .arg(&mut out)
            .arg(texture)
            .arg(&points)
            .run()
    }?;
    Ok(out)
}

pub fn negate(gpu: &Cuda, surface: &mut Surface<f32>) -> Result<()> {
    let (kernel, width) = (kernel(gpu, "negate_1d")?, surface.descriptor().width());
    // SAFETY: each thread reads and writes its own pixel.
    unsafe { kernel.launch(1, width).arg(surface).run() }
}

copies::tests_for!(device());

#[test]
fn copies_are_ordered_across_streams() -> Result<()> {
    let Some(gpu) = device() else { return Ok(()) };
    copies::copies_are_ordered_across_queues(&gpu, &gpu.new_stream()?)
}

#[test]
fn another_gpus_buffers_and_kernels_are_refused() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let Ok(other) = Cuda::new(1) else {
        crate::common::skip_on_hardware("there is no second GPU");
        return Ok(());
    };
    copies::a_buffer_of_another_context_is_refused(&gpu, &other)?;
    let mut surface = Surface::new(Image::from_slice(&gpu, &[1], &[1.0])?)?;
    assert!(matches!(
        negate(&other, &mut surface),
        Err(Error::Mismatch { .. })
    ));
    let texture = Texture::new(&surface, Sampler::new())?;
    assert!(matches!(
        sample(&other, &texture, &[0.5]),
        Err(Error::Mismatch { .. })
    ));
    Ok(())
}

#[test]
fn a_surface_gives_its_image_back_with_what_kernels_wrote() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let image = Image::from_slice(&gpu, &[3], &[1.0, 2.0, 3.0])?;
    let (array, descriptor) = (image.raw_array(), *image.descriptor());
    let mut surface = Surface::new(image)?;
    assert_eq!(*surface.descriptor(), descriptor);
    negate(&gpu, &mut surface)?;
    let image = surface.into_image();
    assert_eq!(
        (image.raw_array(), image.to_vec()?),
        (array, vec![-1.0, -2.0, -3.0])
    );
    Ok(())
}

#[test]
fn a_surfaces_handle_is_what_kernels_take() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let surface = Surface::new(Image::from_slice(&gpu, &[2], &[1.0f32, 2.0])?)?;
    // SAFETY: each thread has its own pixel, and the kernel ends before the surface is used.
    unsafe {
        kernel(&gpu, "negate_1d")?
            .launch(1, 2)
            .arg(surface.handle())
            .run()
    }?;
    gpu.synchronize()?;
    assert_eq!(surface.to_vec()?, [-1.0, -2.0]);
    Ok(())
}

#[test]
fn a_kernel_reads_one_surface_and_writes_another() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let kernel = kernel(&gpu.new_stream()?, "add_position_2d")?;
    let blank = || Ok::<_, Error>(Surface::new(Image::<[u8; 4], _>::zeros(&gpu, &[2, 3])?)?);
    let (mut input, mut output) = (blank()?, blank()?);
    input.copy_from(&Buffer::full(&gpu, &[2, 3], [10, 20, 30, 40])?)?;
    // SAFETY: each thread writes its own pixel.
    unsafe { kernel.launch(1, [3, 2]).arg(&mut output).arg(&input).run() }?;
    input.write_from(&[[0; 4]; 6])?;
    let expected: Vec<_> = (0..6).map(|i| [10 + i % 3, 20 + i / 3, 30, 40]).collect();
    assert_eq!(output.to_vec()?, expected);
    Ok(())
}

#[test]
fn a_kernels_x_is_the_last_axis() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let mut surface = Surface::new(Image::<[i16; 2], _>::zeros(&gpu, &[2, 3, 4])?)?;
    let texture = Texture::new(&surface, Sampler::new())?;
    let mut last = Buffer::<i32, _>::zeros(&gpu, &[1])?;
    // SAFETY: each thread writes its own pixel, and then one writes the one element.
    unsafe {
        kernel(&gpu, "number_3d")?
            .launch(1, [4, 3, 2])
            .arg(&mut surface)
            .run()?;
        kernel(&gpu, "sample_integer_3d")?
            .launch(1, 1)
            .arg(&mut last)
            .arg(&texture)
            .run()?;
    }
    let expected: Vec<_> = (0..24)
        .map(|i| [i / 12 * 100 + i / 4 % 3 * 10 + i % 4, -1])
        .collect();
    assert_eq!(surface.to_vec()?, expected);
    assert_eq!(last.to_vec()?, [123]);
    Ok(())
}

#[test]
fn a_texture_follows_its_filter_and_address_mode() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let image = Image::from_slice(&gpu, &[4], &[10.0f32, 20.0, 30.0, 40.0])?;
    let in_pixels = [-1.5, 0.5, 1.25, 4.5];
    let unit = Sampler::new().normalized_coordinates(true);
    for (sampler, scale, expected) in [
        (Sampler::new(), 1.0, [10.0, 10.0, 20.0, 40.0]),
        (
            Sampler::new().filter(Filter::Linear),
            1.0,
            [10.0, 10.0, 17.5, 40.0],
        ),
        (
            Sampler::new().address_mode(AddressMode::Border),
            1.0,
            [0.0, 10.0, 20.0, 0.0],
        ),
        (
            unit.address_mode(AddressMode::Wrap),
            0.25,
            [30.0, 10.0, 20.0, 10.0],
        ),
        (
            unit.address_mode(AddressMode::Mirror),
            0.25,
            [20.0, 10.0, 20.0, 40.0],
        ),
    ] {
        let texture = Texture::new(&image, sampler)?;
        let values = sample(&gpu, &texture, &in_pixels.map(|x| x * scale))?;
        assert_eq!(values.to_vec()?, expected, "{texture:?}");
    }
    Ok(())
}

#[test]
fn each_axis_has_its_own_address_mode() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let image = Image::from_slice(&gpu, &[2, 2], &[1.0, 2.0, 3.0, 4.0].map(f16::from_f32))?;
    let modes = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Clamp];
    let texture = Texture::new(
        &image,
        Sampler::new()
            .normalized_coordinates(true)
            .address_modes(modes),
    )?;
    assert_eq!(
        sample(&gpu, &texture, &[1.25, 0.25, 0.75, 1.25])?.to_vec()?,
        [1.0, 4.0]
    );
    Ok(())
}

#[test]
fn normalized_integers_are_interpolated_as_fractions() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let mut image = Image::zeros_normalized(&gpu, &[2])?;
    image.write_from(&[51u8, 255])?;
    let texture = Texture::new(&image, Sampler::new().filter(Filter::Linear))?;
    let values = sample(&gpu, &texture, &[0.5, 1.0, 1.5])?.to_vec()?;
    for (found, expected) in values.into_iter().zip([0.2, 0.6, 1.0]) {
        assert!(
            (found - expected).abs() < 0.005,
            "{found} is not {expected}"
        );
    }
    Ok(())
}

#[test]
fn a_sampler_that_the_hardware_would_ignore_is_refused() -> Result<()> {
    let Some(gpu) = device() else { return Ok(()) };
    let image = Image::<u8, _>::zeros(&gpu, &[4])?;
    assert_refused(
        Texture::new(&image, Sampler::new().filter(Filter::Linear)),
        "the channels are plain u8",
    );
    for mode in [AddressMode::Wrap, AddressMode::Mirror] {
        assert_refused(
            Texture::new(&image, Sampler::new().address_mode(mode)),
            "expected normalized coordinates",
        );
    }
    Ok(())
}

#[test]
fn a_texture_sees_each_write_from_another_stream_and_outlives_its_image() -> Result<()> {
    let Some(gpu) = device_with_compiler() else {
        return Ok(());
    };
    let (writer, reader) = (gpu.new_stream()?, gpu.new_stream()?);
    let mut surface = Surface::new(Image::from_slice(&gpu, &[1], &[5.0])?)?;
    let texture = Texture::new(&surface, Sampler::new())?;
    let mut samples = Vec::new();
    for _ in 0..3 {
        negate(&writer, &mut surface)?;
        samples.push(sample(&reader, &texture, &[0.5])?);
    }
    drop(surface);
    samples.push(sample(&reader, &texture, &[0.5])?);
    drop(texture);
    let values = samples
        .iter()
        .map(|sample| sample.to_vec())
        .collect::<Result<Vec<_>>>()?;
    assert_eq!(values.concat(), [-5.0, 5.0, -5.0, -5.0]);
    Ok(())
}
