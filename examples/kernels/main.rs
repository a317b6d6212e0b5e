//! Checks a gallery of kernels on each device that this machine has, and draws the Mandelbrot set.
//!
//! `cargo run --release --example kernels [OUTPUT.png]`

#![forbid(unsafe_code)]

mod checks;
mod gallery;

use std::fs::File;
use std::io::BufWriter;

use devbuf::dynamic::DeviceVisitor;
use devbuf::prelude::*;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    for device in AnyDevice::available() {
        // The other kinds of memory run the same code, and would double the build.
        match device.visit_among::<(Cpu, Cuda, OpenCl), _>(Checks) {
            Ok(outcome) => outcome?,
            Err(_) => println!("skipped {device}"),
        }
    }
    draw(
        &std::env::args()
            .nth(1)
            .unwrap_or_else(|| "mandelbrot.png".into()),
    )
}

struct Checks;

impl DeviceVisitor for Checks {
    type Output = Result<()>;

    fn visit<D: Backend>(self, device: &D) -> Result<()> {
        println!("on {}:", device.id());
        for (kernel, check) in checks::all() {
            check(device)?;
            println!("  {kernel} matches a plain loop");
        }
        Ok(())
    }
}

fn draw(path: &str) -> Outcome {
    const SIDE: u32 = 300;
    let (steps, _) = checks::mandelbrot(&Cpu::new(), SIDE as usize, 255)?;
    let shades = steps.map(|n| (255.0 - (n.cast::<f32>() * 255.0).sqrt()).cast::<u8>())?;
    let file = File::create(path).map_err(|error| format!("cannot write {path}: {error}"))?;
    let mut writer = png::Encoder::new(BufWriter::new(file), 3 * SIDE, 2 * SIDE).write_header()?;
    writer.write_image_data(&shades.host()?)?;
    writer.finish()?;
    println!("wrote {path}");
    Ok(())
}
