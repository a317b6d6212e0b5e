//! Continues a prompt with GPT-2, on the CPU, OpenCL or CUDA.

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

use anyhow::{Result, bail};
use clap::Parser;
use devbuf::prelude::*;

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
    let device: AnyDevice = options.device.parse()?;
    if let Some(cpu) = device.downcast_ref::<Cpu>() {
        run_on(cpu, options)
    } else if let Some(opencl) = device.downcast_ref::<OpenCl>() {
        run_on(opencl, options)
    } else if let Some(cuda) = device.downcast_ref::<Cuda>() {
        run_on(cuda, options)
    } else {
        bail!(
            "the device is {}, expected cpu, opencl or cuda",
            device.id()
        )
    }
}

fn run_on<D: Backend>(device: &D, options: &Options) -> Result<()> {
    match options.dtype {
        Precision::F32 => generate::<f32, D>(device, options),
        Precision::F16 => generate::<f16, D>(device, options),
        Precision::Bf16 => generate::<bf16, D>(device, options),
    }
}
