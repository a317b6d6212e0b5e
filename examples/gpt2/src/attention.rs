//! Causal attention over a cache of keys and values.

use devbuf::ops;
use devbuf::prelude::*;

use crate::config::Config;
use crate::kernels::causal_softmax;

/// One layer's attention, with the keys and values of the text so far.
pub struct Attention<T: Float, D: Backend> {
    /// `[2, heads, capacity, head_width]`
    cache: Buffer<T, D>,
    scale: T,
}

impl<T: Float, D: Backend> Attention<T, D> {
    pub fn new(device: &D, config: &Config, layer: usize, capacity: usize) -> Result<Self> {
        Ok(Self {
            cache: Buffer::zeros(device, &[2, config.n_head, capacity, config.head_width()])?,
            scale: T::lit(config.attention_scale(layer)),
        })
    }

    /// Takes a row of queries, keys and values for each token after the first `past`.
    pub fn attend(&mut self, rows: &Buffer<T, D>, past: usize) -> Result<Buffer<T, D>> {
        let (heads, width) = (self.cache.shape()[1], self.cache.shape()[3]);
        let (device, count) = (rows.device(), rows.shape()[0]);
        let end = past + count;

        let parts = rows.view().reshape(&[count, 3, heads, width])?;
        let (queries, new) = parts.permute(&[1, 2, 0, 3])?.split_at(0, 1)?;
        self.cache.view_mut().slice(2, past..end)?.copy_from(&new)?;
        let (keys, values) = self.cache.view().slice(2, ..end)?.split_at(0, 1)?;

        let mut weights = Buffer::zeros(device, &[1, heads, count, end])?;
        // Scaled before it is stored, or a product could overflow `f16`.
        let keys = keys.permute(&[0, 1, 3, 2])?;
        ops::matmul_add(self.scale, &queries, &keys, T::zero(), &mut weights)?;
        causal_softmax(&mut weights.view_mut().index_axis(0, 0)?, past)?;

        let mut out = Buffer::zeros(device, &[1, count, heads, width])?;
        ops::matmul_into(
            &weights,
            &values,
            &mut out.view_mut().permute(&[0, 2, 1, 3])?,
        )?;
        Ok(out.into_shape(&[count, heads * width])?)
    }
}
