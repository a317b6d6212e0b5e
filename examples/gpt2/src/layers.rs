//! The layers that have a weight and a bias.

use devbuf::compute::Computed;
use devbuf::ops;
use devbuf::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::config::{Activation, Config};
use crate::kernels::{activate, layer_norm};

pub struct Linear<T: Float, D: Backend> {
    weight: Buffer<T, D>,
    bias: Buffer<T, D>,
}

impl<T: Float, D: Backend> Linear<T, D> {
    pub fn load(
        device: &D,
        checkpoint: &Checkpoint,
        name: &str,
        [inputs, outputs]: [usize; 2],
    ) -> anyhow::Result<Self> {
        Ok(Self {
            weight: checkpoint.load(device, &format!("{name}.weight"), &[inputs, outputs])?,
            bias: checkpoint.load(device, &format!("{name}.bias"), &[outputs])?,
        })
    }

    pub fn apply(&self, x: &Buffer<T, D>) -> Result<Buffer<T, D>> {
        let mut y = ops::matmul(x, &self.weight)?;
        y.zip_map_in_place(&self.bias, |y, bias| y + bias)?;
        Ok(y)
    }

    pub fn apply_with(&self, x: &Buffer<T, D>, activation: Activation) -> Result<Buffer<T, D>> {
        let mut y = ops::matmul(x, &self.weight)?;
        activate(&mut y, &self.bias, activation)?;
        Ok(y)
    }

    pub fn add_to(&self, x: &Buffer<T, D>, total: &mut Buffer<Computed<T>, D>) -> Result<()> {
        let y = ops::matmul(x, &self.weight)?;
        total.zip_map3_in_place(&y, &self.bias, |total, y, bias| {
            total + y.cast::<Computed<T>>() + bias.cast::<Computed<T>>()
        })
    }
}

pub struct Norm<T: Float, D: Backend> {
    gain: Buffer<T, D>,
    bias: Buffer<T, D>,
    epsilon: Computed<T>,
}

impl<T: Float, D: Backend> Norm<T, D> {
    pub fn load(
        device: &D,
        checkpoint: &Checkpoint,
        name: &str,
        config: &Config,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            gain: checkpoint.load(device, &format!("{name}.weight"), &[config.n_embd])?,
            bias: checkpoint.load(device, &format!("{name}.bias"), &[config.n_embd])?,
            epsilon: Computed::<T>::lit(config.layer_norm_epsilon),
        })
    }

    pub fn apply(&self, x: &impl AsView<Computed<T>, D>) -> Result<Buffer<T, D>> {
        let mut out = Buffer::zeros(self.gain.device(), x.as_view().shape())?;
        layer_norm(&mut out, x, &self.gain, &self.bias, self.epsilon)?;
        Ok(out)
    }
}
