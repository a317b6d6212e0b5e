//! The command line.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

/// Continues a prompt with GPT-2.
#[derive(Parser)]
pub struct Options {
    pub prompt: String,
    /// A folder, or a name on the Hugging Face Hub
    #[arg(long, default_value = "openai-community/gpt2")]
    pub model: String,
    /// auto, or cpu, cuda, opencl or vulkan with an optional ordinal, as in cuda:1
    #[arg(long, default_value = "cpu")]
    pub device: String,
    /// The type of the weights in memory
    #[arg(long, default_value = "f32")]
    pub dtype: Precision,
    /// The most tokens to add
    #[arg(long, default_value_t = 20)]
    pub tokens: usize,
    /// Draw each token from this many of the likeliest; 1 is greedy
    #[arg(long, default_value = "1")]
    pub top_k: NonZero<usize>,
    /// Divides the logits before a draw
    #[arg(long, default_value_t = 1.0, value_parser = positive, requires = "top_k")]
    pub temperature: f32,
    /// Chooses the draws
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Write the logits of each step to this file, as raw f32
    #[arg(long, value_name = "FILE")]
    pub logits: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Precision {
    F32,
    F16,
    Bf16,
}

fn positive(text: &str) -> Result<f32> {
    let value: f32 = text.parse()?;
    ensure!(value > 0.0, "expected a number above 0");
    Ok(value)
}
