//! A caller's own compiled source.

use std::fmt;
use std::sync::Arc;

use super::binary::Binary;
use super::queue::Queue;
use crate::error::Result;

/// Compiled OpenCL C, from [`OpenCl::compile`](super::OpenCl::compile).
#[derive(Clone)]
pub struct Program<D> {
    pub(super) device: D,
    pub(super) binary: Arc<Binary>,
    pub(super) text: Arc<Text>,
}

pub(super) struct Text {
    pub(super) source: String,
    pub(super) options: String,
}

impl<D: Clone> Program<D> {
    pub(super) fn build(device: &D, queue: &Queue, source: &str, options: &str) -> Result<Self> {
        let text = Text {
            source: source.into(),
            options: format!("-cl-kernel-arg-info {options}"),
        };
        let binary = queue.program(source, &text.options)?;
        Ok(Self {
            device: device.clone(),
            binary,
            text: Arc::new(text),
        })
    }
}

impl<D: fmt::Debug> fmt::Debug for Program<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}
