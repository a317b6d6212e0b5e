//! Choosing a token from its logits, on their device.

use devbuf::ops::{self, Random, Side};
use devbuf::prelude::*;

/// Draws from the `k` likeliest tokens.
pub struct Sampler {
    pub k: usize,
    pub temperature: f32,
    pub random: Random,
}

impl Sampler {
    pub fn choose<D: Backend>(&mut self, logits: &Buffer<f32, D>) -> Result<u32> {
        let k = self.k.min(logits.len());
        if k == 1 {
            return Ok(logits.argmax()? as u32);
        }
        let (best, tokens) = ops::top_k(logits, k, 0)?;
        // Less the largest, so that a low temperature overflows nothing.
        let top = best.view().slice(0, ..1)?;
        let scaled = best.zip_map(&top, |logit, top| (logit - top) / self.temperature)?;
        let bounds = ops::cumulative_sum(&ops::softmax(&scaled, 0)?, 0)?;
        let draw = self.random.uniform(logits.device(), &[1])?;
        // The last bound is left out, since rounding can put it below the draw.
        let rank = ops::searchsorted(&bounds.view().slice(0, ..k - 1)?, &draw, Side::Right)?;
        Ok(ops::take(&tokens, &rank, 0)?.to_vec()?[0] as u32)
    }
}
