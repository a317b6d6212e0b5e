//! Array operations for every backend: what Thrust gives C++, under NumPy's names.
//!
//! ```
//! use devbuf::{ops, prelude::*};
//!
//! /// The `k` likeliest words, and their share of the probability.
//! fn likeliest<D: Backend>(scores: &Buffer<f32, D>, k: usize) -> Result<(Vec<i64>, f32)> {
//!     let (chances, words) = ops::top_k(&ops::softmax(scores, 0)?, k, 0)?;
//!     Ok((words.to_vec()?, chances.sum()?))
//! }
//!
//! let scores = Buffer::from_slice(&Cpu::new(), &[-200.0, 1.0, -200.0, 1.0])?;
//! assert_eq!(likeliest(&scores, 2)?, (vec![1, 3], 1.0));
//! # Ok::<(), Error>(())
//! ```
//!
//! | family | functions |
//! | --- | --- |
//! | products | [`matmul`], [`matmul_add`] |
//! | indexing | [`take`], [`take_or`], [`take_along_axis`], [`scatter`], [`scatter_add`], [`extract`], [`nonzero`], [`searchsorted`], [`bincount`] |
//! | scans | [`cumulative_sum`], [`cumulative_prod`], [`cumulative_min`], [`cumulative_max`], [`exclusive_sum`], [`segmented_sum`] |
//! | order | [`sort`], [`argsort`], [`sort_by_key`], [`top_k`], [`unique`] |
//! | statistics | [`sum`], [`mean`], [`var`], [`std`](fn@std), [`any`], [`all`], [`softmax`], [`logsumexp`], [`allclose`] |
//! | making | [`arange`], [`linspace`], [`eye`], [`from_fn`], [`concat`](fn@concat), [`stack`], [`pad`] |
//! | random | [`Random`] |
//! | inspection | [`dims`], [`item`] |
//!
//! Operands have any strides, and a new result is row-major. An `_into` form writes a buffer or view
//! of the result's shape instead. Besides the errors that it lists, each function fails if its
//! operands are in different contexts, memory runs out, or the device lacks a type or fails.
//! [The manual](crate::manual::ops) says what waits, what it costs, and how each backend does it.

mod axes;
mod check;
mod fibres;
mod gather;
mod host;
mod indexing;
mod indirect;
mod inspect;
mod joining;
mod making;
mod order;
mod output;
mod products;
mod random;
mod scan;
mod softmax;
mod statistics;
mod unique;
mod words;

pub use indexing::*;
pub use inspect::{dims, item};
pub use joining::*;
pub use making::*;
pub use order::*;
pub use products::{matmul, matmul_add, matmul_into};
pub use random::Random;
pub use scan::*;
pub use softmax::*;
pub use statistics::*;
pub use unique::unique;
