//! A PTX interpreter: text is parsed once into instructions, which threads run one at a time.

mod block;
mod decode;
mod float;
mod integer;
mod ir;
mod parse;
mod shared;
mod thread;
mod tokens;

pub use block::{Launch, run};
pub use ir::{Function, Program};
pub use parse::parse;
