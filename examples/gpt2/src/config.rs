//! The settings in `config.json`.

use std::num::NonZero;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::source::Source;

/// A missing setting has the value that transformers gives it.
#[derive(Deserialize)]
#[serde(default)]
pub struct Config {
    model_type: String,
    pub vocab_size: usize,
    pub n_positions: usize,
    pub n_embd: usize,
    pub n_layer: usize,
    pub n_head: usize,
    n_inner: Option<NonZero<usize>>,
    pub activation_function: Activation,
    pub layer_norm_epsilon: f64,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    pub tie_word_embeddings: bool,
    eos_token_id: Option<Tokens>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Gelu,
    #[serde(alias = "gelu_fast", alias = "gelu_pytorch_tanh")]
    GeluNew,
    Relu,
    #[serde(alias = "swish")]
    Silu,
    Tanh,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token or a list of tokens")]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "gpt2".into(),
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            activation_function: Activation::GeluNew,
            layer_norm_epsilon: 1e-5,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
            eos_token_id: Some(Tokens::One(50256)),
        }
    }
}

impl Config {
    pub fn read(source: &Source) -> Result<Self> {
        let config: Self = source.json("config.json")?;
        let (kind, width, heads) = (&config.model_type, config.n_embd, config.n_head);
        ensure!(kind == "gpt2", "the model_type is {kind}, expected gpt2");
        ensure!(
            width > 0 && width.is_multiple_of(heads),
            "n_embd is {width}, expected a positive multiple of n_head, {heads}"
        );
        Ok(config)
    }

    pub fn head_width(&self) -> usize {
        self.n_embd / self.n_head
    }

    pub fn inner_width(&self) -> usize {
        self.n_inner.map_or(4 * self.n_embd, NonZero::get)
    }

    /// The factor for the product of a query and a key.
    pub fn attention_scale(&self, layer: usize) -> f64 {
        let mut scale = 1.0;
        if self.scale_attn_weights {
            scale /= (self.head_width() as f64).sqrt();
        }
        if self.scale_attn_by_inverse_layer_idx {
            scale /= (layer + 1) as f64;
        }
        scale
    }

    /// How many positions it takes to add `more` tokens to `prompt`, if the model can.
    pub fn positions_for(&self, prompt: &[u32], more: usize) -> Result<usize> {
        let (length, limit, known) = (prompt.len(), self.n_positions, self.vocab_size);
        let highest = *prompt.iter().max().context("the prompt is empty")?;
        ensure!(
            (highest as usize) < known,
            "the prompt has the token {highest}, expected less than vocab_size, {known}"
        );
        // The model never reads the last token that it chooses.
        let positions = length.saturating_add(more.saturating_sub(1));
        ensure!(
            positions <= limit,
            "the prompt is too long: it has {length} tokens, and {more} are to follow, \
             but the model has {limit} positions"
        );
        Ok(positions)
    }

    pub fn ends_text(&self, token: u32) -> bool {
        match &self.eos_token_id {
            Some(Tokens::One(end)) => token == *end,
            Some(Tokens::Several(ends)) => ends.contains(&token),
            None => false,
        }
    }
}
