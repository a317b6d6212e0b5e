//! Continues a prompt with GPT-2, on the CPU, CUDA, OpenCL or Vulkan.

#![forbid(unsafe_code)]

mod attention;
mod checkpoint;
mod config;
mod generate;
mod kernels;
mod layers;
mod model;
mod options;
mod progress;
mod sampler;
mod source;
mod text;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use devbuf::dynamic::DeviceVisitor;
use devbuf::prelude::*;
use devbuf_vulkan::Vulkan;

use crate::generate::generate;
use crate::options::{Options, Precision};

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("gpt2: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A reader such as `head` closes the pipe once it has enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}

fn run(options: &Options) -> Result<()> {
    devbuf_vulkan::register()?;
    let device: AnyDevice = options.device.parse()?;
    device.visit_among::<(Cpu, Cuda, OpenCl, Vulkan), _>(options)?
}

impl DeviceVisitor for &Options {
    type Output = Result<()>;

    fn visit<D: Backend>(self, device: &D) -> Result<()> {
        match self.dtype {
            Precision::F32 => generate::<f32, D>(device, self),
            Precision::F16 => generate::<f16, D>(device, self),
            Precision::Bf16 => generate::<bf16, D>(device, self),
        }
    }
}
