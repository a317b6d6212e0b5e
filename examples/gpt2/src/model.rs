//! GPT-2, for any float on any device.

use devbuf::compute::Computed;
use devbuf::ops;
use devbuf::prelude::*;

use crate::attention::Attention;
use crate::checkpoint::Checkpoint;
use crate::config::{Activation, Config};
use crate::layers::{Linear, Norm};

pub struct Gpt2<T: Float, D: Backend> {
    tokens: Buffer<T, D>,
    positions: Buffer<T, D>,
    blocks: Vec<Block<T, D>>,
    norm: Norm<T, D>,
    /// Absent if the tokens' embeddings serve.
    head: Option<Buffer<T, D>>,
    /// How many tokens have been read.
    past: usize,
}

impl<T: Float, D: Backend> Gpt2<T, D> {
    /// Loads the weights, and makes room for a text of `capacity` tokens.
    pub fn load(
        device: &D,
        checkpoint: &Checkpoint,
        config: &Config,
        capacity: usize,
    ) -> anyhow::Result<Self> {
        let table = |name, rows| checkpoint.load(device, name, &[rows, config.n_embd]);
        // Tied tables are stored once, under either name.
        let (tokens, head) = match (config.tie_word_embeddings, checkpoint.has("wte.weight")) {
            (true, false) if checkpoint.has("lm_head.weight") => ("lm_head.weight", None),
            (true, _) => ("wte.weight", None),
            (false, _) => ("wte.weight", Some("lm_head.weight")),
        };
        Ok(Self {
            tokens: table(tokens, config.vocab_size)?,
            positions: table("wpe.weight", config.n_positions)?,
            blocks: (0..config.n_layer)
                .map(|layer| Block::load(device, checkpoint, config, layer, capacity))
                .collect::<anyhow::Result<_>>()?,
            norm: Norm::load(device, checkpoint, "ln_f", config)?,
            head: head
                .map(|name| table(name, config.vocab_size))
                .transpose()?,
            past: 0,
        })
    }

    /// Reads the next tokens of the text, at least one, and gives the logits of what follows them.
    pub fn read(&mut self, tokens: &[u32]) -> Result<Buffer<f32, D>> {
        let (device, end) = (self.tokens.device(), self.past + tokens.len());
        let embedded = ops::take(&self.tokens, &Buffer::from_slice(device, tokens)?, 0)?;
        let positions = self.positions.view().slice(0, self.past..end)?;
        // Every layer adds to this, so it has at least 32 bits.
        let mut x = embedded.zip_map(&positions, |token, position| {
            token.cast::<Computed<T>>() + position.cast::<Computed<T>>()
        })?;
        for block in &mut self.blocks {
            block.apply(&mut x, self.past)?;
        }
        self.past = end;

        let last = self
            .norm
            .apply(&x.view().index_axis(0, tokens.len() - 1)?)?;
        let head = self.head.as_ref().unwrap_or(&self.tokens);
        // Not `matmul`, whose result is a `T`. Logits lie near -100, where `bf16` has steps of 0.5.
        head.zip_map_reduce_axis(&last, reduce::Sum, 1, |weight, x| {
            weight.cast::<f32>() * x.cast::<f32>()
        })
    }
}

struct Block<T: Float, D: Backend> {
    attention_norm: Norm<T, D>,
    attention_in: Linear<T, D>,
    attention: Attention<T, D>,
    attention_out: Linear<T, D>,
    mlp_norm: Norm<T, D>,
    mlp_in: Linear<T, D>,
    activation: Activation,
    mlp_out: Linear<T, D>,
}

impl<T: Float, D: Backend> Block<T, D> {
    fn load(
        device: &D,
        checkpoint: &Checkpoint,
        config: &Config,
        layer: usize,
        capacity: usize,
    ) -> anyhow::Result<Self> {
        let name = |part| format!("h.{layer}.{part}");
        let norm = |part| Norm::load(device, checkpoint, &name(part), config);
        let linear = |part, shape| Linear::load(device, checkpoint, &name(part), shape);
        let (width, inner) = (config.n_embd, config.inner_width());
        Ok(Self {
            attention_norm: norm("ln_1")?,
            attention_in: linear("attn.c_attn", [width, 3 * width])?,
            attention: Attention::new(device, config, layer, capacity)?,
            attention_out: linear("attn.c_proj", [width, width])?,
            mlp_norm: norm("ln_2")?,
            mlp_in: linear("mlp.c_fc", [width, inner])?,
            activation: config.activation_function,
            mlp_out: linear("mlp.c_proj", [inner, width])?,
        })
    }

    fn apply(&mut self, x: &mut Buffer<Computed<T>, D>, past: usize) -> Result<()> {
        let normed = self.attention_norm.apply(x)?;
        let attended = self
            .attention
            .attend(&self.attention_in.apply(&normed)?, past)?;
        self.attention_out.add_to(&attended, x)?;

        let normed = self.mlp_norm.apply(x)?;
        let inner = self.mlp_in.apply_with(&normed, self.activation)?;
        self.mlp_out.add_to(&inner, x)
    }
}
