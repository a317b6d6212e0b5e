//! Trains a two-layer network to tell a disc from what lies around it.
//!
//! `cargo run --release -p autograd -- [DEVICE [FILE]]` trains on each device, or on the one named.
//! The file gets the data, the first weights and their gradients.

#![forbid(unsafe_code)]

mod tape;

use std::process::ExitCode;

use devbuf::dynamic::{DeviceVisitor, Devices};
use devbuf::ops::{self, Random};
use devbuf::prelude::*;
use devbuf::safetensors::Writer;
use devbuf_vulkan::{Vulkan, VulkanHost};

use tape::Tape;

const POINTS: usize = 64;
const HIDDEN: usize = 12;
const STEPS: usize = 100;
const RATE: f32 = 1.0;

struct Training<'a> {
    file: Option<&'a str>,
}

impl DeviceVisitor for Training<'_> {
    type Output = Result<()>;

    fn visit<D: Backend>(self, device: &D) -> Result<()> {
        let mut random = Random::new(7);
        let mut normal = |shape: &[usize]| {
            random
                .normal::<f32, D>(device, shape)
                .map(Buffer::into_shared)
        };
        let points = normal(&[POINTS, 2])?;
        let labels = points
            .dot_axis(&points, 1)?
            .map(|square| square.gt(1.4).cast::<i64>())?
            .into_shared();
        let mut weights = [
            normal(&[2, HIDDEN])?,
            normal(&[HIDDEN])?,
            normal(&[HIDDEN, 2])?,
            normal(&[1, 2])?,
        ];

        for step in 0..=STEPS {
            let mut tape = Tape::new();
            let (x, inputs) = (
                tape.input(&points),
                weights.each_ref().map(|weight| tape.input(weight)),
            );
            let hidden = tape.matmul(&x, &inputs[0])?;
            let hidden = tape.add(&hidden, &inputs[1])?;
            let hidden = tape.tanh(&hidden)?;
            let logits = tape.matmul(&hidden, &inputs[2])?;
            let logits = tape.add(&logits, &inputs[3])?;
            let loss = tape.cross_entropy(&logits, &labels)?;
            let gradients = tape.gradients(&loss, &inputs)?;

            if step % 50 == 0 {
                let is_right = logits
                    .value
                    .argmax_axis(1)?
                    .zip_map(&labels, |a, b| a.eq(b).cast::<f32>())?;
                println!(
                    "  step {step:>3}: loss {:.4}, accuracy {:.2}",
                    loss.value,
                    ops::mean(&is_right, &[0])?
                );
            }
            if let (0, Some(path)) = (step, self.file) {
                let mut file = Writer::new()
                    .tensor("points", &points)
                    .tensor("labels", &labels);
                for (n, (weight, gradient)) in weights.iter().zip(&gradients).enumerate() {
                    file = file
                        .tensor(format!("weight.{n}"), weight)
                        .tensor(format!("gradient.{n}"), gradient);
                }
                file.save(path)?;
            }
            for (weight, gradient) in weights.iter_mut().zip(gradients) {
                *weight = ((gradient * -RATE)? + &*weight)?.into();
            }
        }
        Ok(())
    }
}

fn run(arguments: &[String]) -> Result<()> {
    devbuf_vulkan::register()?;
    let devices = match arguments.first() {
        Some(name) => vec![name.parse()?],
        None => AnyDevice::available(),
    };
    for device in devices {
        println!("on {device}:");
        let file = arguments.get(1).map(String::as_str);
        device.visit_among::<(Devices, Vulkan, VulkanHost), _>(Training { file })??;
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = run(&Vec::from_iter(std::env::args().skip(1)));
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
