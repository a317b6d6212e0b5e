//! Loads and saves [safetensors](https://github.com/huggingface/safetensors) files, on any device.
//!
//! ```
//! use devbuf::prelude::*;
//! use devbuf::safetensors::{Reader, Writer};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let weight = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2., 3., 4.])?.into_shape(&[2, 2])?;
//! Writer::new()
//!     .tensor("weight", &weight.view().transpose())
//!     .metadata("step", "7")
//!     .save(&path)?;
//!
//! let file = Reader::open(&path)?;
//! assert_eq!(file.metadata("step"), Some("7"));
//! assert_eq!(Vec::from_iter(file.names()), ["weight"]);
//! assert_eq!((file.dtype("weight")?, file.shape("weight")?), (f32::DTYPE, &[2, 2][..]));
//! assert_eq!(file.load::<f32, _>(&Cpu::new(), "weight")?.to_vec()?, [1., 3., 2., 4.]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The format has integers, floats of 8 to 64 bits, `Bool` and `Complex<f32>`. Its types of under a
//! byte cannot be loaded, though the rest of their file can.

mod dtype;
mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;

const _: () = assert!(
    cfg!(target_endian = "little"),
    "the format is little-endian"
);
