//! GPT-2 small on candle, which ships none, as a peer for `benches/python/gpt2.py`.
//!
//! `candle-gpt2 WEIGHTS COUNT TOKEN…` prints a line for each greedy step: its token and its seconds.

use std::error::Error;
use std::time::Instant;

use candle_core::{DType, Device, IndexOp, Result, Tensor};
use candle_nn::kv_cache::KvCache;
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, ops};

const LAYERS: usize = 12;
const HEADS: usize = 12;
const WIDTH: usize = 768;
const HEAD_WIDTH: usize = WIDTH / HEADS;

struct Block {
    attention_norm: LayerNorm,
    attention_in: Linear,
    cache: KvCache,
    attention_out: Linear,
    mlp_norm: LayerNorm,
    mlp_in: Linear,
    mlp_out: Linear,
}

impl Block {
    fn load(weights: VarBuilder, capacity: usize) -> Result<Self> {
        let linear = |name: &str, inputs: usize, outputs: usize| -> Result<Linear> {
            let part = weights.pp(name);
            // Stored the other way round from candle's own layers.
            let weight = part.get((inputs, outputs), "weight")?.t()?.contiguous()?;
            Ok(Linear::new(weight, Some(part.get(outputs, "bias")?)))
        };
        Ok(Self {
            attention_norm: layer_norm(WIDTH, 1e-5, weights.pp("ln_1"))?,
            attention_in: linear("attn.c_attn", WIDTH, 3 * WIDTH)?,
            cache: KvCache::new(1, capacity),
            attention_out: linear("attn.c_proj", WIDTH, WIDTH)?,
            mlp_norm: layer_norm(WIDTH, 1e-5, weights.pp("ln_2"))?,
            mlp_in: linear("mlp.c_fc", WIDTH, 4 * WIDTH)?,
            mlp_out: linear("mlp.c_proj", 4 * WIDTH, WIDTH)?,
        })
    }

    fn forward(&mut self, x: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let count = x.dim(0)?;
        let parts = x.apply(&self.attention_norm)?.apply(&self.attention_in)?;
        let parts = parts.reshape((count, 3, HEADS, HEAD_WIDTH))?;
        let part = |index: usize| parts.i((.., index))?.transpose(0, 1)?.contiguous();
        let (keys, values) = self.cache.append(&part(1)?, &part(2)?)?;
        let mut scores = (part(0)? / (HEAD_WIDTH as f64).sqrt())?.matmul(&keys.t()?)?;
        if let Some(mask) = mask {
            scores = scores.broadcast_add(mask)?;
        }
        let attended = ops::softmax_last_dim(&scores)?.matmul(&values)?;
        let attended = attended.transpose(0, 1)?.reshape((count, WIDTH))?;
        let x = (x + attended.apply(&self.attention_out)?)?;
        let inner = x.apply(&self.mlp_norm)?.apply(&self.mlp_in)?.gelu()?;
        x + inner.apply(&self.mlp_out)?
    }
}

struct Gpt2 {
    tokens: Embedding,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: LayerNorm,
}

impl Gpt2 {
    fn load(weights: VarBuilder, capacity: usize) -> Result<Self> {
        Ok(Self {
            tokens: embedding(50257, WIDTH, weights.pp("wte"))?,
            positions: weights.get((1024, WIDTH), "wpe.weight")?,
            blocks: (0..LAYERS)
                .map(|layer| Block::load(weights.pp("h").pp(layer), capacity))
                .collect::<Result<_>>()?,
            norm: layer_norm(WIDTH, 1e-5, weights.pp("ln_f"))?,
        })
    }

    /// Reads the whole prompt, or after that one token, and gives the likeliest to follow.
    fn next(&mut self, tokens: &[u32]) -> Result<u32> {
        let (past, count) = (self.blocks[0].cache.current_seq_len(), tokens.len());
        let embedded = Tensor::new(tokens, &Device::Cpu)?.apply(&self.tokens)?;
        let mut x = (embedded + self.positions.narrow(0, past, count)?)?;
        let mask = Tensor::tril2(count, DType::F32, &Device::Cpu)?.log()?;
        for block in &mut self.blocks {
            x = block.forward(&x, (count > 1).then_some(&mask))?;
        }
        let last = x.narrow(0, count - 1, 1)?.apply(&self.norm)?;
        let logits = last.matmul(&self.tokens.embeddings().t()?)?;
        logits.squeeze(0)?.argmax(0)?.to_scalar()
    }
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, count, prompt @ ..] = &arguments[..] else {
        return Err("usage: candle-gpt2 WEIGHTS COUNT TOKEN…".into());
    };
    let count: usize = count.parse()?;
    let mut unread = Vec::new();
    for token in prompt {
        unread.push(token.parse()?);
    }
    let weights =
        VarBuilder::from_buffered_safetensors(std::fs::read(path)?, DType::F32, &Device::Cpu)?;
    let mut model = Gpt2::load(weights, unread.len() + count)?;
    // Inside candle's pool, which saves a hand-over for each operation.
    Device::Cpu.with_context(|| -> Result<()> {
        for _ in 0..count {
            let started = Instant::now();
            unread = vec![model.next(&unread)?];
            println!("{} {}", unread[0], started.elapsed().as_secs_f64());
        }
        Ok(())
    })?;
    Ok(())
}
