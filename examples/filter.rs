//! Swirls a picture on CUDA or OpenCL, and writes it beside the original as a PNG.
//!
//! ```sh
//! cargo run --example filter -- [auto|cuda|opencl [OUTPUT.png [INPUT.png]]]
//! ```

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::process::ExitCode;

use devbuf::cuda::{Filter, Sampler, Surface, Texture};
use devbuf::image::{Image, ImageDevice};
use devbuf::prelude::*;

type Rgba = [u8; 4];
type Failure = Box<dyn std::error::Error>;

/// How far the centre turns, in radians.
const TURN: f32 = 2.5;

/// A device that can turn a picture about its centre, less and less towards the edge.
trait Swirl: ImageDevice {
    fn swirl(picture: &Image<Rgba, Self>) -> Result<Image<Rgba, Self>>;
}

impl Swirl for Cuda {
    fn swirl(picture: &Image<Rgba, Self>) -> Result<Image<Rgba, Self>> {
        const SOURCE: &str = r#"
        extern "C" __global__ void swirl(
            cudaSurfaceObject_t out, cudaTextureObject_t in, int width, int height, float turn
        ) {
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
            if (x >= width || y >= height) return;
            float cx = 0.5f * width, cy = 0.5f * height, dx = x + 0.5f - cx, dy = y + 0.5f - cy;
            float nearness = fmaxf(0.0f, 1.0f - sqrtf(dx * dx + dy * dy) / fminf(cx, cy));
            float c = cosf(turn * nearness * nearness), s = sinf(turn * nearness * nearness);
            float4 p = tex2D<float4>(in, cx + c * dx - s * dy, cy + s * dx + c * dy);
            uchar4 pixel = make_uchar4(rintf(p.x * 255), rintf(p.y * 255), rintf(p.z * 255), rintf(p.w * 255));
            surf2Dwrite(pixel, out, x * sizeof(uchar4), y);
        }"#;
        let gpu = picture.device();
        let (width, height) = (picture.descriptor().width(), picture.descriptor().height());
        let kernel = gpu.compile(SOURCE)?.kernel("swirl")?;
        let input = Texture::new(picture, Sampler::new().filter(Filter::Linear))?;
        let mut output = Surface::new(Image::zeros(gpu, picture.shape())?)?;
        let launch = kernel.launch([width.div_ceil(16), height.div_ceil(16)], [16, 16]);
        let launch = launch
            .arg(&mut output)
            .arg(&input)
            .arg(width as i32)
            .arg(height as i32);
        // SAFETY: the arguments match the parameters, and each thread writes at most its own pixel.
        unsafe { launch.arg(TURN).run() }?;
        Ok(output.into_image())
    }
}

impl Swirl for OpenCl {
    fn swirl(picture: &Image<Rgba, Self>) -> Result<Image<Rgba, Self>> {
        const SOURCE: &str = "
        constant sampler_t linear =
            CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

        kernel void swirl(write_only image2d_t out, read_only image2d_t in, float turn) {
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            float2 centre = 0.5f * convert_float2(get_image_dim(in));
            float2 d = convert_float2(at) + 0.5f - centre;
            float nearness = fmax(0.0f, 1.0f - length(d) / fmin(centre.x, centre.y));
            float c = cos(turn * nearness * nearness), s = sin(turn * nearness * nearness);
            float2 from = centre + (float2)(c * d.x - s * d.y, s * d.x + c * d.y);
            write_imagef(out, at, read_imagef(in, linear, from));
        }";
        let device = picture.device();
        let (width, height) = (picture.descriptor().width(), picture.descriptor().height());
        let kernel = device.compile(SOURCE)?.kernel("swirl")?;
        let mut output = Image::zeros_normalized(device, picture.shape())?;
        // SAFETY: the arguments match the parameters, and each work-item writes its own pixel.
        unsafe {
            kernel
                .launch([width, height])
                .arg(&mut output)
                .arg(picture)
                .arg(TURN)
                .run()
        }?;
        Ok(output)
    }
}

/// The picture on the left, and its swirled copy on the right.
fn before_and_after<D: Swirl>(
    device: &D,
    picture: &Buffer<Rgba, Cpu>,
) -> Result<Buffer<Rgba, Cpu>> {
    let (height, width) = (picture.shape()[0], picture.shape()[1]);
    let mut before = Image::zeros_normalized(device, picture.shape())?;
    before.write_from(&picture.host()?)?;
    let after = D::swirl(&before)?;

    let mut both = Buffer::zeros(device, &[height, 2 * width])?;
    let (mut left, mut right) = both.view_mut().split_at(1, width)?;
    before.copy_to(&mut left)?;
    after.copy_to(&mut right)?;
    both.to_device(&Cpu::new())
}

/// A chessboard over a gradient.
fn test_card() -> Result<Buffer<Rgba, Cpu>> {
    let pixel = |x: u8, y: u8| match (x / 16 + y / 16) % 2 {
        0 => [x, y, 255 - x, 255],
        _ => [245, 245, 245, 255],
    };
    let pixels = (0..=255).flat_map(|y| (0..=255).map(move |x| pixel(x, y)));
    Ok(Buffer::from_vec(&Cpu::new(), pixels.collect())?.into_shape(&[256, 256])?)
}

fn read_png(path: &str) -> Result<Buffer<Rgba, Cpu>, Failure> {
    let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![
        0;
        reader
            .output_buffer_size()
            .ok_or("the picture is too large")?
    ];
    let frame = reader.next_frame(&mut bytes)?;
    let samples = bytes[..frame.buffer_size()].chunks_exact(frame.color_type.samples());
    let pixels = samples.map(|samples| match *samples {
        [grey] => [grey, grey, grey, 255],
        [grey, alpha] => [grey, grey, grey, alpha],
        [red, green, blue] => [red, green, blue, 255],
        _ => [samples[0], samples[1], samples[2], samples[3]],
    });
    let shape = [frame.height as usize, frame.width as usize];
    Ok(Buffer::from_vec(&Cpu::new(), pixels.collect())?.into_shape(&shape)?)
}

fn write_png(path: &str, picture: &Buffer<Rgba, Cpu>) -> Result<(), Failure> {
    let (height, width) = (
        picture.shape()[0].try_into()?,
        picture.shape()[1].try_into()?,
    );
    let mut encoder = png::Encoder::new(BufWriter::new(File::create(path)?), width, height);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(picture.host()?.as_flattened())?;
    Ok(writer.finish()?)
}

fn run() -> Result<(), Failure> {
    let mut arguments = std::env::args().skip(1);
    let backend = arguments.next().unwrap_or_else(|| "auto".into());
    let output = arguments.next().unwrap_or_else(|| "filtered.png".into());
    let picture = match arguments.next() {
        Some(input) => read_png(&input).map_err(|error| format!("cannot read {input}: {error}"))?,
        None => test_card()?,
    };
    // Each has a kernel of its own, so no one visitor could serve both.
    let device: AnyDevice = backend.parse()?;
    let both = match (
        device.downcast_ref::<Cuda>(),
        device.downcast_ref::<OpenCl>(),
    ) {
        (Some(cuda), _) => before_and_after(cuda, &picture)?,
        (_, Some(opencl)) => before_and_after(opencl, &picture)?,
        _ => return Err(format!("the device is {device}, expected cuda or opencl").into()),
    };
    write_png(&output, &both).map_err(|error| format!("cannot write {output}: {error}"))?;
    println!("wrote {output}");
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
